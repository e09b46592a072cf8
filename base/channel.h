/* What the control plane hands to the data plane: a connected, authenticated, non-blocking socket, with what
 * came with it. It has one owner at a time, who reads, writes and closes it only through here. */
#pragma once

#include "base/clock.h"
#include "base/tls/tls.h"

#include <railhead.h>
#include <stdbool.h>
#include <sys/types.h>

enum { CHANNEL_ADDRESS_MAX = 64, CHANNEL_PEER_NAME_MAX = 192 };

enum path_priority { PATH_STANDBY = -1, PATH_NORMAL = 0, PATH_PREFERRED = 1 };

/* Set in the id of a rail that the two processes set up over another, and the control plane never sees. */
#define RAIL_ID_RDMA (UINT64_C(1) << 52)

static inline bool rail_id_is_rdma(uint64_t rail_id)
{
    return rail_id & RAIL_ID_RDMA;
}

/* The ids of one series only ever grow. */
enum { RAIL_ID_SERIES = 3 };

static inline size_t rail_id_series(uint64_t rail_id)
{
    return rail_id_is_rdma(rail_id) ? 2 : (size_t)(rail_id & 1);
}

/* Both ends of a channel agree on `rail_id` and `priority`. */
struct path {
    /* Never 0 and never reused between two processes. For a channel, its lowest bit says which of the two
     * chose it. */
    uint64_t rail_id;
    uint32_t key; /* the serial number of the one that was proven, or 0 */
    enum path_priority priority;
    uint64_t group; /* equal for rails that take one way to one host, or 0 if that is not known */
    bool proxied;   /* what acknowledges its bytes is not the peer's host */
    bool same_host;
    bool shares_memory; /* the socket is a Unix one, and only sets up rings */
    char interface[RH_INTERFACE_MAX];
    char local[CHANNEL_ADDRESS_MAX]; /* such as 10.0.0.1:7000 */
    char remote[CHANNEL_ADDRESS_MAX];
    char peer_name[CHANNEL_PEER_NAME_MAX]; /* such as "train.3 on node2" */
};

enum { RAIL_CAUSE_MAX = 96 };

/* What the data plane says in return, when it has closed a rail. */
struct rail_failure {
    uint64_t rail_id;
    nanos since;  /* when its path last worked */
    bool stalled; /* it was not reset, but nothing got through */
    char cause[RAIL_CAUSE_MAX];
};

struct channel {
    int fd;
    struct tls *tls; /* NULL unless it is encrypted */
    struct path path;
};

/* These return the number of bytes moved, or a negated errno: -EAGAIN when none can move now. A read gives 0
 * at the end of the stream. Neither raises SIGPIPE or is interrupted. What a write has left must be offered
 * again before anything else. */
ssize_t channel_read(const struct channel *channel, const struct iovec *pieces, size_t count);
ssize_t channel_write(const struct channel *channel, const struct iovec *pieces, size_t count);

/* Whether a read has something to give that the descriptor does not show. */
static inline bool channel_holds_input(const struct channel *channel)
{
    return channel->tls && tls_holds_input(channel->tls);
}

void channel_close(struct channel *channel);
