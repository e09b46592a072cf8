/* One UDP socket as a datagram socket. Bound to the wildcard, it serves both IP versions and every interface:
 * each datagram says which address it came to, and each answer names the address and device to leave by. */
#include "base/compiler.h"
#include "base/descriptor.h"
#include "oob/sys/system.h"

#include <errno.h>
#include <event2/event.h>
#include <linux/errqueue.h>
#include <stdlib.h>
#include <string.h>

enum { SOCKET_BUFFER_BYTES = 4 * 1024 * 1024, SEND_TRIES = 3 };

struct udp {
    struct datagram_socket socket;
    int fd;
    int family;
    uint16_t port;
    struct event *event;
    uint8_t input[];
};

union control {
    struct cmsghdr header;
    uint8_t bytes[256];
};

static struct udp *inside(struct datagram_socket *socket)
{
    return CONTAINER_OF(socket, struct udp, socket);
}

/* An IPv6 socket takes IPv4 addresses in this form. */
static struct address mapped(struct address address)
{
    if (address.length != 4)
        return address;
    struct address wide = {.length = 16, .bytes = {[10] = 0xff, [11] = 0xff}, .port = address.port};
    memcpy(wide.bytes + 12, address.bytes, 4);
    return wide;
}

static void attach(struct msghdr *message, int level, int type, const void *data, size_t length)
{
    struct cmsghdr *header = message->msg_control;
    *header = (struct cmsghdr){.cmsg_len = CMSG_LEN(length), .cmsg_level = level, .cmsg_type = type};
    memcpy(CMSG_DATA(header), data, length);
    message->msg_controllen = CMSG_SPACE(length);
}

/* The version of the destination decides, also on an IPv6 socket. */
static void name_source(struct msghdr *message, const struct datagram_path *path)
{
    if (path->local.length == 4) {
        struct in_pktinfo info = {.ipi_ifindex = (int)path->device};
        memcpy(&info.ipi_spec_dst, path->local.bytes, 4);
        attach(message, IPPROTO_IP, IP_PKTINFO, &info, sizeof info);
    } else if (path->local.length == 16) {
        struct in6_pktinfo info = {.ipi6_ifindex = path->device};
        memcpy(&info.ipi6_addr, path->local.bytes, 16);
        attach(message, IPPROTO_IPV6, IPV6_PKTINFO, &info, sizeof info);
    }
}

/* The error that came back for one datagram also fails the socket's next call, whatever that sends where. */
static int send_datagram(struct datagram_socket *socket, const struct datagram_path *path,
                         const uint8_t *bytes, size_t length)
{
    struct udp *self = inside(socket);
    struct address remote = self->family == AF_INET6 ? mapped(path->remote) : path->remote;
    struct sockaddr_storage to;
    union control control = {0};
    struct msghdr message = {.msg_name = &to,
                             .msg_namelen = address_to_socket(&remote, &to),
                             .msg_iov = &(struct iovec){(void *)bytes, length},
                             .msg_iovlen = 1,
                             .msg_control = &control};
    name_source(&message, path);
    for (int tries = 0; tries < SEND_TRIES; tries++)
        if (sendmsg(self->fd, &message, 0) >= 0 || errno == EAGAIN || errno == ENOBUFS || errno == ENOMEM)
            return 0;
    /* EPERM is a local firewall, which may as well be dropping only some. */
    if (errno == EPERM || errno == ECONNREFUSED)
        return 0;
    return errno == EINVAL ? -ENETUNREACH : -errno;
}

static void read_control(const struct cmsghdr *header, struct datagram *datagram)
{
    int level = header->cmsg_level;
    int type = header->cmsg_type;
    if (level == IPPROTO_IP && type == IP_PKTINFO) {
        struct in_pktinfo info;
        memcpy(&info, CMSG_DATA(header), sizeof info);
        struct sockaddr_in local = {.sin_family = AF_INET, .sin_addr = info.ipi_addr};
        datagram->path.local = address_from_socket((struct sockaddr *)&local);
        datagram->path.device = (uint32_t)info.ipi_ifindex;
    } else if (level == IPPROTO_IPV6 && type == IPV6_PKTINFO) {
        struct in6_pktinfo info;
        memcpy(&info, CMSG_DATA(header), sizeof info);
        struct sockaddr_in6 local = {.sin6_family = AF_INET6, .sin6_addr = info.ipi6_addr};
        datagram->path.local = address_from_socket((struct sockaddr *)&local);
        datagram->path.device = info.ipi6_ifindex;
    } else if ((level == IPPROTO_IP && type == IP_RECVERR) ||
               (level == IPPROTO_IPV6 && type == IPV6_RECVERR)) {
        struct sock_extended_err error;
        memcpy(&error, CMSG_DATA(header), sizeof error);
        datagram->error = (int)error.ee_errno;
    }
}

/* One that is too long comes out empty, and so does an error that only tells a path's MTU. */
static bool read_queue(struct udp *self, int flags, struct datagram *datagram)
{
    struct sockaddr_storage from = {0};
    union control control;
    struct msghdr message = {.msg_name = &from,
                             .msg_namelen = sizeof from,
                             .msg_iov = &(struct iovec){self->input, self->socket.mtu},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t length = recvmsg(self->fd, &message, flags);
    if (length < 0)
        return false;
    *datagram = (struct datagram){.path.remote = address_from_socket((struct sockaddr *)&from),
                                  .bytes = self->input,
                                  .length = (size_t)length};
    for (struct cmsghdr *header = CMSG_FIRSTHDR(&message); header; header = CMSG_NXTHDR(&message, header))
        read_control(header, datagram);
    datagram->path.local.port = self->port;
    if (flags & MSG_ERRQUEUE ? !datagram->error || datagram->error == EMSGSIZE
                             : message.msg_flags & MSG_TRUNC)
        datagram->length = 0;
    return true;
}

static bool receive(struct datagram_socket *socket, struct datagram *datagram)
{
    return read_queue(inside(socket), 0, datagram) || read_queue(inside(socket), MSG_ERRQUEUE, datagram);
}

static void on_event(evutil_socket_t fd, short events, void *argument)
{
    (void)fd;
    (void)events;
    struct datagram_socket *socket = argument;
    socket->ready(socket->owner);
}

static void close_udp(struct datagram_socket *socket)
{
    struct udp *self = inside(socket);
    if (self->event)
        event_free(self->event);
    descriptor_close(self->fd);
    free(self);
}

/* Routers may fragment, since a path can be narrower than both its ends. The kernel caps the buffers. */
static bool set_options(const struct udp *self)
{
    if (set_option(self->fd, SOL_SOCKET, SO_RCVBUF, SOCKET_BUFFER_BYTES) ||
        set_option(self->fd, SOL_SOCKET, SO_SNDBUF, SOCKET_BUFFER_BYTES) ||
        set_option(self->fd, IPPROTO_IP, IP_RECVERR, 1) ||
        set_option(self->fd, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DONT))
        return false;
    if (self->family == AF_INET)
        return !set_option(self->fd, IPPROTO_IP, IP_PKTINFO, 1);
    return !set_option(self->fd, IPPROTO_IPV6, IPV6_V6ONLY, 0) &&
           !set_option(self->fd, IPPROTO_IPV6, IPV6_RECVERR, 1) &&
           !set_option(self->fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1);
}

static int open_socket(struct udp *self, struct address at)
{
    self->family = at.length == 4 ? AF_INET : AF_INET6;
    self->fd = descriptor_socket(self->family, SOCK_DGRAM);
    if (self->fd < 0 && errno == EAFNOSUPPORT && address_is_wildcard(&at)) {
        at.length = 4;
        self->family = AF_INET;
        self->fd = descriptor_socket(AF_INET, SOCK_DGRAM);
    }
    struct sockaddr_storage storage;
    socklen_t length = address_to_socket(&at, &storage);
    return self->fd < 0 || !set_options(self) || bind(self->fd, (struct sockaddr *)&storage, length) ? -errno
                                                                                                     : 0;
}

static const struct datagram_socket_calls calls = {
    .send = send_datagram, .receive = receive, .close = close_udp};

int udp_open(struct platform *platform, const struct address *at, size_t mtu, struct datagram_socket **socket)
{
    struct udp *self = calloc(1, sizeof *self + mtu);
    if (!self)
        return -ENOMEM;
    self->socket = (struct datagram_socket){.calls = &calls, .mtu = mtu};
    self->port = at->port;
    int error = open_socket(self, *at);
    if (!error) {
        self->event =
            event_new(system_of(platform)->loop, self->fd, EV_READ | EV_PERSIST, on_event, &self->socket);
        error = self->event && !event_add(self->event, NULL) ? 0 : -ENOMEM;
    }
    if (error)
        close_udp(&self->socket);
    else
        *socket = &self->socket;
    return error;
}
