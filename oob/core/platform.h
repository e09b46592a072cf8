/* A platform gives the control plane its clock, random numbers, sockets, name resolution and facts about the
 * host. The real one is in sys/; the tests have a simulated one. Nothing else in oob/ makes a system call.
 *
 * One thread uses a platform. Callbacks come from its loop, never from inside one of these calls. A call that
 * can fail returns a negated errno. */
#pragma once

#include "base/channel.h"
#include "oob/core/blob.h"
#include "oob/core/interfaces.h"

enum { HOST_LABEL_MAX = 65, HOST_CPU_BYTES = 128, RESOLVED_MAX = 64, USER_TOKEN_LENGTH = 32 };

struct host_facts {
    char name[HOST_LABEL_MAX];
    uint32_t pid;     /* of this process */
    uint64_t machine; /* equal for processes that share a kernel */
    uint64_t network; /* equal for those that also share a loopback interface */
    uint8_t cpus[HOST_CPU_BYTES];
    int cpu_quota; /* in whole CPUs, or 0 for none */
    size_t descriptor_limit;
};

static inline int host_cpu_count(const uint8_t cpus[HOST_CPU_BYTES])
{
    int count = 0;
    for (size_t i = 0; i < HOST_CPU_BYTES; i++)
        count += __builtin_popcount(cpus[i]);
    return count;
}

enum { SOCKET_READABLE = 1 << 0, SOCKET_WRITABLE = 1 << 1 };

/* The platform makes it and fills in the addresses. Its owner sets the callback, which comes for as long as
 * something that it watches for holds, or the socket has failed. */
struct socket {
    struct address local;
    struct address remote;
    bool unix_domain; /* a Unix socket, whose `remote` is the loopback address and `local` none */
    const struct socket_calls *calls; /* NULL unless demux.h made the socket */
    void (*ready)(void *owner);
    void *owner;
    uint32_t key;           /* the serial number of the one that its handshake proved */
    uint32_t timestamp;     /* TCP's, of the first segment as this end saw it; 0 if unknown */
    bool has_our_hop_limit; /* that segment had, if this end accepted it */
    bool proxied; /* its handshake showed that something on the way acknowledges for the other host */
};

/* By its addresses, which a proxy on this host would have too. */
static inline bool socket_stays_on_host(const struct socket *socket)
{
    return address_is_loopback(&socket->remote) || address_same(&socket->local, &socket->remote);
}

/* As the platform's calls of the same names. */
struct socket_calls {
    int (*watch)(struct socket *socket, unsigned events);
    ssize_t (*read)(struct socket *socket, void *bytes, size_t capacity);
    ssize_t (*write)(struct socket *socket, const struct iovec *pieces, size_t count);
    void (*close)(struct socket *socket);
};

struct connect_params {
    struct address to;
    struct address from;           /* or no address, to leave it to the routing table */
    char device[RH_INTERFACE_MAX]; /* or empty */
    uint16_t segment;              /* the most bytes in a TCP segment, both ways; 0 leaves it to the kernel */
    uint64_t unix_domain;          /* the name given to listen_unix_domain(), or 0 for TCP */
};

struct resolved {
    const char *failure; /* static text, or NULL */
    size_t count;
    struct address addresses[RESOLVED_MAX];
};

struct datagram_socket;
struct resolution;
typedef void resolved_fn(void *owner, const struct resolved *resolved);

struct platform {
    const struct platform_calls *calls;
    struct host_facts host;

    /* Set by the platform's user. A connection fails once the other host's kernel has acknowledged nothing
     * for `stall_timeout`, be it busy or idle. */
    nanos stall_timeout;
    void (*alarm)(void *owner);
    void *owner;
};

struct platform_calls {
    nanos (*now)(struct platform *platform);
    void (*set_alarm)(struct platform *platform, nanos at); /* in place of the last; it rings once */
    int (*random)(struct platform *platform, void *bytes, size_t length);
    int (*interfaces)(struct platform *platform, struct interfaces *interfaces);

    /* A socket that has something to read when they may have changed. */
    int (*watch_interfaces)(struct platform *platform, struct socket **socket);

    /* A copy that may be shared with the platform's other users; NULL if memory ran out. */
    struct blob *(*share)(struct platform *platform, const void *bytes, size_t length);

    /* `done` comes once, unless cancelled before. resolve_now() blocks, and is for use before the loop
     * runs. */
    int (*resolve)(struct platform *platform, const char *host, resolved_fn *done, void *owner,
                   struct resolution **resolution);
    void (*resolve_cancel)(struct resolution *resolution);
    void (*resolve_now)(struct platform *platform, const char *host, struct resolved *resolved);

    /* A wildcard stands for its own IP version only. One with a device may share its port with this process's
     * other listeners, and then gets the calls that come in by that device. */
    int (*listen)(struct platform *platform, const struct address *at, const char *device,
                  struct socket **listener);
    /* On a Unix socket that leaves no file. NULL where there is no such thing. */
    int (*listen_unix_domain)(struct platform *platform, uint64_t name, struct socket **listener);

    int (*inherit)(struct platform *platform, int fd, struct socket **listener);
    int (*accept)(struct socket *listener, struct socket **socket);

    /* The socket turns writable when the attempt ends, and the first write tells how. */
    int (*connect)(struct platform *platform, const struct connect_params *params, struct socket **socket);

    int (*watch)(struct socket *socket, unsigned events);
    ssize_t (*read)(struct socket *socket, void *bytes, size_t capacity);
    ssize_t (*write)(struct socket *socket, const struct iovec *pieces, size_t count);
    void (*close)(struct socket *socket);

    /* As tls_new() and tls_handshake_step(). Once that has ended, reads and writes go through the session. */
    int (*start_tls)(struct socket *socket, const uint8_t secret[TLS_SECRET_BYTES], bool dialler);
    int (*shake_tls)(struct socket *socket);

    /* Shows every process on this host that this user stands behind the token, until `proof` is closed. */
    int (*prove_user)(struct platform *platform, const char *token, struct socket **proof);

    /* 0 if this process's own user stands behind the token, -EACCES if another does, and -ECONNREFUSED if
     * nobody does. For a Unix socket, its other end counts in place of the token. */
    int (*check_user)(struct socket *socket, const char *token);

    /* Whether the other host has yet to acknowledge something. */
    bool (*in_transit)(struct socket *socket);

    /* Of a new TCP connection: how many bytes fill a segment, and whether one that was sent either way is
     * missing although a later one has arrived. */
    size_t (*segment_size)(struct socket *socket);
    bool (*lacks_segment)(struct socket *socket);

    /* Frees the socket but leaves it open, with no `stall_timeout`, and gives the channel all but its
     * path. */
    void (*hand_over)(struct socket *socket, struct channel *channel);

    /* The IPv6 wildcard stands for both versions. The second gives RH_NOT_FOUND if the host has no fabric. */
    int (*open_udp)(struct platform *platform, const struct address *at, size_t mtu,
                    struct datagram_socket **socket);
    rh_status (*open_ud)(struct platform *platform, const struct settings *settings,
                         struct datagram_socket **socket, rh_error *why);

    void (*destroy)(struct platform *platform);
};

struct event_base;
struct oob;
struct oob_setup;

/* The real one, on a libevent loop. NULL, with errno, if descriptors or memory are short. */
struct platform *platform_new(struct event_base *loop);

/* Replaces the file with one line, so that a reader sees the old one or the new. Not for the loop, since it
 * may block. */
int uri_file_write(const char *path, const char *uri);

/* oob_open() on any platform, which it takes over whatever the outcome. */
rh_status oob_open_on(struct platform *platform, const struct oob_setup *setup, struct oob **oob,
                      rh_error *why);
