#include "base/compiler.h"
#include "base/descriptor.h"
#include "oob/sys/local_socket.h"
#include "oob/sys/system.h"

#include <errno.h>
#include <event2/event.h>
#include <event2/event_struct.h>
#include <inttypes.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_CHECK (250 * MILLISECOND)

struct system_socket {
    struct socket socket;
    struct system *system;
    struct channel channel;
    struct event event;
    struct event buffered_input; /* of input that a TLS session has taken off the socket */
    struct event check;          /* on what has been written */
    unsigned watched;
    bool timed_out;
};

static struct system_socket *inside(struct socket *socket)
{
    return CONTAINER_OF(socket, struct system_socket, socket);
}

/* Keepalives draw acknowledgements from an idle peer's kernel, so that no heartbeat has to wake a process.
 * The user timeout also ends a connection whose reader has stopped with a full window. That costs nothing:
 * its successor stalls in the handshake, which never fills a window, and so shows that the host is there. */
static int set_timeout(int fd, nanos stall_timeout)
{
    return set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) ||
           set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, (int)MAX(stall_timeout / SECOND / 2, 1)) ||
           set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 1) || set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1) ||
           set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, (int)(stall_timeout / MILLISECOND));
}

/* Before Linux 5.7 this takes a privilege, and fails with EPERM without it. */
static int bind_device(int fd, const char *device)
{
    if (!device || !*device)
        return 0;
    return setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, device, (socklen_t)strlen(device));
}

/* A link-local address means nothing without its device. */
static socklen_t scoped(const struct address *address, const char *device, struct sockaddr_storage *storage)
{
    socklen_t length = address_to_socket(address, storage);
    if (address->length == 16 && address_is_link_local(address) && device)
        ((struct sockaddr_in6 *)storage)->sin6_scope_id = if_nametoindex(device);
    return length;
}

static int bind_address(int fd, const struct address *address, const char *device)
{
    struct sockaddr_storage storage;
    socklen_t length = scoped(address, device, &storage);
    return bind(fd, (struct sockaddr *)&storage, length);
}

static int open_for(const struct address *address)
{
    return descriptor_socket(address->length == 4 ? AF_INET : AF_INET6, SOCK_STREAM);
}

static void check_in(struct system_socket *self, nanos time)
{
    const struct timeval pause = clock_timeval(time);
    event_add(&self->check, &pause);
}

/* The kernel's own count starts again with a write into the silence. So one end could take twice as long as
 * the other to notice a cut, and be given up by the job before it looks for another way in. */
static void check_silence(evutil_socket_t fd, short events, void *argument)
{
    (void)fd;
    (void)events;
    struct system_socket *self = argument;
    struct tcp_info info = {0};
    socklen_t length = sizeof info;
    if (getsockopt(self->channel.fd, IPPROTO_TCP, TCP_INFO, &info, &length) || !info.tcpi_unacked)
        return;
    nanos silence = MIN(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) * MILLISECOND;
    self->timed_out = silence >= self->system->platform.stall_timeout;
    if (!self->timed_out)
        check_in(self, self->system->platform.stall_timeout - silence);
    else if (self->watched)
        self->socket.ready(self->socket.owner);
}

static int wrap(struct system *system, int fd, const struct address *remote, struct socket **socket)
{
    struct sockaddr_storage local = {0};
    socklen_t length = sizeof local;
    if (getsockname(fd, (struct sockaddr *)&local, &length))
        return close_on_error(fd);
    struct system_socket *made = calloc(1, sizeof *made);
    if (!made)
        return close_on_error(fd);
    made->socket.local = address_from_socket((struct sockaddr *)&local);
    made->socket.unix_domain = local.ss_family == AF_UNIX;
    made->socket.remote = *remote;
    made->system = system;
    made->channel.fd = fd;
    evtimer_assign(&made->check, system->loop, check_silence, made);
    *socket = &made->socket;
    return 0;
}

int socket_wrap(struct platform *platform, int fd, struct socket **socket)
{
    return fd < 0 ? fd : wrap(system_of(platform), fd, &(struct address){0}, socket);
}

int socket_descriptor(struct socket *socket)
{
    return inside(socket)->channel.fd;
}

/* IP_FREEBIND, because an IPv6 address cannot otherwise be bound while it is checked for duplicates.
 *
 * A process's first listener has no device, and allows SO_REUSEPORT only once it has the port. So it fails on
 * a port that another process has, and yet lets those with a device join it. */
int socket_listen(struct platform *platform, const struct address *at, const char *device,
                  struct socket **listener)
{
    int fd = open_for(at);
    if (fd < 0 || set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) || set_option(fd, IPPROTO_IP, IP_FREEBIND, 1) ||
        (at->length == 16 && set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1)) ||
        (device && set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1)) || bind_device(fd, device) ||
        bind_address(fd, at, device) || listen(fd, INT32_MAX))
        return close_on_error(fd);
    if (!address_is_loopback(at))
        set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1);
    set_option(fd, IPPROTO_TCP, TCP_SAVE_SYN, 1);
    return socket_wrap(platform, fd, listener);
}

#define UNIX_DOMAIN_NAME "railhead/%016" PRIx64
#define USER_PROOF_NAME "railhead/user/%s"

int socket_listen_unix_domain(struct platform *platform, uint64_t name, struct socket **listener)
{
    char text[LOCAL_NAME_MAX];
    snprintf(text, sizeof text, UNIX_DOMAIN_NAME, name);
    return socket_wrap(platform, local_socket_listen(text), listener);
}

static int connect_unix_domain(struct platform *platform, const struct connect_params *params,
                               struct socket **socket)
{
    char name[LOCAL_NAME_MAX];
    snprintf(name, sizeof name, UNIX_DOMAIN_NAME, params->unix_domain);
    int fd = local_socket_connect(name);
    return fd < 0 ? fd : wrap(system_of(platform), fd, &params->to, socket);
}

/* The kernel tells a caller who made a Unix socket listen, with no need for an accept. */
int socket_prove_user(struct platform *platform, const char *token, struct socket **proof)
{
    char name[LOCAL_NAME_MAX];
    snprintf(name, sizeof name, USER_PROOF_NAME, token);
    return socket_wrap(platform, local_socket_listen(name), proof);
}

int socket_check_user(struct socket *socket, const char *token)
{
    if (socket->unix_domain)
        return local_socket_is_own_users(socket_descriptor(socket)) ? 0 : -EACCES;
    char name[LOCAL_NAME_MAX];
    snprintf(name, sizeof name, USER_PROOF_NAME, token);
    int fd = local_socket_connect(name);
    if (fd < 0)
        return fd;
    bool own = local_socket_is_own_users(fd);
    descriptor_close(fd);
    return own ? 0 : -EACCES;
}

int socket_inherit(struct platform *platform, int fd, struct socket **listener)
{
    int listening = 0;
    int protocol = 0;
    socklen_t length = sizeof(int);
    if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &length) ||
        getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &length))
        return -errno;
    if (!listening || protocol != IPPROTO_TCP)
        return -EINVAL;
    fd = descriptor_adopt(fd);
    if (fd < 0)
        return -errno;
    set_option(fd, IPPROTO_TCP, TCP_SAVE_SYN, 1);
    return socket_wrap(platform, fd, listener);
}

int socket_accept(struct socket *listener, struct socket **socket)
{
    struct system *system = inside(listener)->system;
    struct sockaddr_storage storage = {0};
    socklen_t length = sizeof storage;
    int fd = descriptor_accept(inside(listener)->channel.fd, (struct sockaddr *)&storage, &length);
    if (fd < 0 || (!listener->unix_domain && set_timeout(fd, system->platform.stall_timeout)))
        return close_on_error(fd);
    struct address remote =
        listener->unix_domain ? address_loopback(0) : address_from_socket((struct sockaddr *)&storage);
    int error = wrap(system, fd, &remote, socket);
    if (!error && !listener->unix_domain)
        socket_read_syn(*socket);
    return error;
}

/* SO_REUSEADDR, so that a port which the kernel picks for a dialler stays open to a listener. */
int socket_connect(struct platform *platform, const struct connect_params *params, struct socket **socket)
{
    if (params->unix_domain)
        return connect_unix_domain(platform, params, socket);
    int fd = open_for(&params->to);
    if (fd < 0 || set_timeout(fd, platform->stall_timeout) || set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) ||
        (params->segment && set_option(fd, IPPROTO_TCP, TCP_MAXSEG, params->segment)) ||
        (bind_device(fd, params->device) && errno != EPERM))
        return close_on_error(fd);
    set_option(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1); /* it only saves ports, and emulators lack it */
    socket_set_hop_limit(fd, &params->to);
    if (params->from.length && bind_address(fd, &params->from, params->device))
        return close_on_error(fd);
    struct sockaddr_storage storage;
    socklen_t length = scoped(&params->to, params->device, &storage);
    if (connect(fd, (struct sockaddr *)&storage, length) && errno != EINPROGRESS && errno != EINTR)
        return close_on_error(fd);
    int error = wrap(system_of(platform), fd, &params->to, socket);
    if (!error)
        (*socket)->timestamp = socket_timestamp_sent(*socket);
    return error;
}

static void on_event(evutil_socket_t fd, short events, void *argument)
{
    (void)fd;
    (void)events;
    struct socket *socket = argument;
    socket->ready(socket->owner);
}

/* By a timeout, so that other sockets come first. */
static void signal_buffered_input(struct system_socket *self)
{
    if (!self->channel.tls)
        return;
    if (!(self->watched & SOCKET_READABLE) || !channel_holds_input(&self->channel))
        event_del(&self->buffered_input);
    else if (event_add(&self->buffered_input, &(struct timeval){0}))
        event_active(&self->buffered_input, EV_TIMEOUT, 0);
}

int socket_watch(struct socket *socket, unsigned events)
{
    struct system_socket *self = inside(socket);
    if (events == self->watched)
        return 0;
    if (self->watched)
        event_del(&self->event);
    self->watched = 0;
    signal_buffered_input(self);
    if (!events)
        return 0;
    int flags =
        EV_PERSIST | (events & SOCKET_READABLE ? EV_READ : 0) | (events & SOCKET_WRITABLE ? EV_WRITE : 0);
    if (event_assign(&self->event, self->system->loop, self->channel.fd, (short)flags, on_event, socket) ||
        event_add(&self->event, NULL))
        return -ENOMEM;
    self->watched = events;
    signal_buffered_input(self);
    return 0;
}

ssize_t socket_read(struct socket *socket, void *bytes, size_t capacity)
{
    if (inside(socket)->timed_out)
        return -ETIMEDOUT;
    ssize_t moved = channel_read(&inside(socket)->channel, &(struct iovec){bytes, capacity}, 1);
    signal_buffered_input(inside(socket));
    return moved;
}

ssize_t socket_write(struct socket *socket, const struct iovec *pieces, size_t count)
{
    struct system_socket *self = inside(socket);
    if (self->timed_out)
        return -ETIMEDOUT;
    if (!evtimer_pending(&self->check, NULL))
        check_in(self, FIRST_CHECK);
    return channel_write(&self->channel, pieces, count);
}

int socket_start_tls(struct socket *socket, const uint8_t secret[TLS_SECRET_BYTES], bool dialler)
{
    struct system_socket *self = inside(socket);
    struct system *system = self->system;
    evtimer_assign(&self->buffered_input, system->loop, on_event, socket);
    if (!system->tls_rules)
        system->tls_rules = tls_rules_new();
    if (system->tls_rules)
        self->channel.tls = tls_new(system->tls_rules, self->channel.fd, secret, dialler);
    return self->channel.tls ? 0 : -ENOMEM;
}

int socket_shake_tls(struct socket *socket)
{
    return tls_handshake_step(inside(socket)->channel.tls);
}

static void unwrap(struct socket *socket, struct channel *channel)
{
    channel->fd = inside(socket)->channel.fd;
    channel->tls = inside(socket)->channel.tls;
    socket_watch(socket, 0);
    event_del(&inside(socket)->check);
    free(inside(socket));
}

void socket_close(struct socket *socket)
{
    struct channel channel;
    unwrap(socket, &channel);
    channel_close(&channel);
}

void socket_hand_over(struct socket *socket, struct channel *channel)
{
    unwrap(socket, channel);
    set_option(channel->fd, IPPROTO_TCP, TCP_USER_TIMEOUT, 0);
    set_option(channel->fd, SOL_SOCKET, SO_KEEPALIVE, 0);
}
