/* A control connection: whole messages, in order, to and from one authenticated peer, until it ends. This is
 * all that the protocols above see of a control transport. Messages are lost when a connection ends, and
 * those protocols make up for it. Callbacks never come from inside one of these calls. */
#pragma once

#include "oob/core/timer.h"

enum { CONTROL_MESSAGE_MAX = 1 << 30 };

struct connection {
    const struct connection_calls *calls;
    struct list node;   /* in the list given at its making, until it is freed */
    size_t backlog;     /* bytes that have not left yet */
    bool needs_process; /* what was sent may not arrive if this process ends now; no kernel sees to it */
    bool closed;        /* by its owner; kept only by those that outlast that */
    uint32_t key;       /* as in its socket; 0 if it has none of its own */

    /* Set by the owner, who closes the connection after `ended`. `error` is an errno value, or 0 if the other
     * end closed it. */
    void (*received)(void *owner, const uint8_t *message, size_t length);
    void (*ended)(void *owner, int error);
    void *owner;
};

struct connection_calls {
    /* Takes a reference. A failure ends the connection. */
    void (*send)(struct connection *connection, struct blob *message);

    /* Stops the callbacks. It frees itself once its backlog has left, or cannot. */
    void (*close)(struct connection *connection);

    /* At once, and not from a callback. */
    void (*destroy)(struct connection *connection);

    /* Something suggests that the peer has died, so it ends unless the peer shortly answers. NULL where a
     * death ends it anyway. */
    void (*doubt)(struct connection *connection);

    /* Whether something that was sent has yet to reach the other host. NULL where only its process can
     * say. */
    bool (*in_transit)(struct connection *connection);
};

/* Takes over a socket whose handshake has ended, and closes it if memory runs out. */
struct connection *tcp_connection_new(struct timers *timers, struct socket *socket, struct list *all);
