/* The link over a verbs reliable connection. It is opened, connected to the other end's, and probed, and only
 * then attached. Until then its opener closes it, through its kind. The driver's lock guards all but
 * rdma_link_connect(). */
#pragma once

#include "base/tls/traffic_key.h"
#include "dataplane/link/rdma/rc_pair.h"

/* What a context's links have in common. */
struct rdma_links {
    struct poller *poller;
    const struct settings *settings;
    bool avoids_references; /* since registering met the limit on locked memory */

    void (*started_copying)(struct rdma_links *links);
    void (*probed)(
        void *owner); /* the link is proven or has failed; only this may call back in, to attach it */
    void (*closing)(void *owner);
};

struct rdma_link_setup {
    struct rdma_links *links;
    void *owner;
    struct rdma_device *device;
    const struct rdma_port *port;
    size_t ring_size; /* a power of two, and the same at both ends */
    bool sealed;
};

/* What one end tells the other, over a rail that is encrypted or stays within the host. */
struct rdma_link_terms {
    struct rc_address address;
    uint8_t secret[TRAFFIC_SECRET_BYTES]; /* for what this end seals */
};

/* The caller fills in the link's path. NULL, with errno set, on failure. */
struct link *rdma_link_open(const struct rdma_link_setup *setup, struct rdma_link_terms *own);

/* These return 0 or an errno value. The first may block, and is called without the lock. The second follows
 * it. The end that connects last sends the first probe, and the other answers with its own. */
int rdma_link_connect(struct link *link, const struct rdma_port *port, const struct rdma_link_terms *theirs);
int rdma_link_start(struct link *link, const struct rdma_link_terms *theirs, bool probes_first);

/* Whether a full packet has gone each way. If one cannot, `link->failure` says why. */
bool rdma_link_is_proven(struct link *link);

/* Right after it is attached, for what has come meanwhile. */
void rdma_link_wake(struct link *link);
