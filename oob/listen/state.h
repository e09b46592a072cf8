/* The state of listening and accepting, and what that needs from the layers above. */
#pragma once

#include "oob/dial/state.h"
#include "oob/listen/accept.h"
#include "oob/listen/listen.h"

struct admission {
    Wire__Reply reply;
    rh_error why;
    struct dial *dial; /* if accepted: the one that now holds the connection */
};

struct accept_hooks {
    /* Whether a caller that has proven the key gets in. The answer points into `admission` and the control
     * plane. */
    Wire__Answer (*admit)(struct oob *oob, const Wire__Hello *hello, struct device_pair devices,
                          struct admission *admission);

    /* It takes the handshake's socket, or leaves it to be closed. */
    void (*status_asked)(struct oob *oob, struct handshake_io *io, const Wire__Hello *hello);

    void (*rejected)(struct oob *oob, const rh_error *why);
    void (*shed_connections)(struct oob *oob);
};

struct listening {
    const struct accept_hooks *hooks;
    struct callers callers;
    struct list listeners;
    uint16_t port;
    struct timer resume;    /* after a pause for want of room */
    struct address on_host; /* where this host's processes call */
    Wire__Card *card;
    Wire__Card brief_card; /* for handshakes; it points into the other */
    char *uri;             /* as it was at the start, since any thread may read it */
};
