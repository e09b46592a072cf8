/* The link through shared memory, over a handed-over Unix channel.
 *
 * Each side makes the ring that it writes, and passes it as the first byte on the socket. After that the
 * socket is a doorbell for a side that sleeps, and tells by closing that the other has gone. */
#pragma once

#include "config/settings.h"
#include "dataplane/link/poller.h"

/* What a context's links through shared memory have in common. It outlives them. */
struct shm_links {
    struct poller *poller;
    const struct settings *settings;
    size_t neighbours; /* processes of the job on this host */
    size_t count;
    bool avoids_cma; /* one could not be read, as happens with a device's memory */

    /* A ring could not be made, passed or mapped, so a new link would likely fail too. */
    void (*unusable)(void *user, int error);
    void *user;
};

/* Takes over the channel and adds it to the poll set. On failure the channel is closed, and the result is
 * NULL with errno set. */
struct link *shm_link_open(struct shm_links *links, struct channel *channel);
