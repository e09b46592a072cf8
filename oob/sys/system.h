/* The parts of the real platform, for the files that make it up. */
#pragma once

#include "oob/core/platform.h"
#include "oob/transport/datagram_socket.h"

struct system {
    struct platform platform;
    struct event_base *loop;
    struct event *alarm;
    struct tls_rules *tls_rules; /* NULL until they are needed */
};

static inline struct system *system_of(struct platform *platform)
{
    return (struct system *)platform;
}

static inline int set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value);
}

/* False, with errno, if descriptors or memory are short. */
bool host_describe(struct host_facts *host);

int interfaces_watch(struct platform *platform, struct socket **socket);

int resolver_start(struct platform *platform, const char *host, resolved_fn *done, void *owner,
                   struct resolution **resolution);
void resolver_cancel(struct resolution *resolution);
void resolver_block(struct platform *platform, const char *host, struct resolved *resolved);

int udp_open(struct platform *platform, const struct address *at, size_t mtu,
             struct datagram_socket **socket);
rh_status ud_open(struct platform *platform, const struct settings *settings, struct datagram_socket **socket,
                  rh_error *why);

int socket_listen(struct platform *platform, const struct address *at, const char *device,
                  struct socket **listener);
int socket_listen_unix_domain(struct platform *platform, uint64_t name, struct socket **listener);
int socket_inherit(struct platform *platform, int fd, struct socket **listener);
int socket_accept(struct socket *listener, struct socket **socket);
int socket_connect(struct platform *platform, const struct connect_params *params, struct socket **socket);
int socket_watch(struct socket *socket, unsigned events);
ssize_t socket_read(struct socket *socket, void *bytes, size_t capacity);
ssize_t socket_write(struct socket *socket, const struct iovec *pieces, size_t count);
void socket_close(struct socket *socket);
int socket_start_tls(struct socket *socket, const uint8_t secret[TLS_SECRET_BYTES], bool dialler);
int socket_shake_tls(struct socket *socket);
int socket_prove_user(struct platform *platform, const char *token, struct socket **proof);
int socket_check_user(struct socket *socket, const char *token);
void socket_hand_over(struct socket *socket, struct channel *channel);

/* What TCP knows of a connection, in tcp_state.c. */
bool socket_in_transit(struct socket *socket);
size_t socket_segment_size(struct socket *socket);
bool socket_lacks_segment(struct socket *socket);
uint32_t socket_timestamp_sent(struct socket *socket);
void socket_set_hop_limit(int fd, const struct address *to);
void socket_read_syn(struct socket *socket);

/* Takes over a descriptor from base/descriptor.h, also on failure. A negated errno in its place is passed on.
 */
int socket_wrap(struct platform *platform, int fd, struct socket **socket);
int socket_descriptor(struct socket *socket);
