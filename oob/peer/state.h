/* The state of the peer table, and what it needs from the layers above. */
#pragma once

#include "oob/auth/keyring.h"
#include "oob/bootstrap/bootstrap.h"
#include "oob/naming/address_table.h"
#include "oob/naming/card.h"
#include "oob/peer/peer.h"

struct peer_hooks {
    /* A zeroed peer, with the parts of all layers in place. NULL if memory ran out. */
    struct peer *(*create)(struct oob *oob);
    void (*destroy)(struct peer *peer);

    /* RH_OK, RH_PEER_LEFT or RH_PEER_LOST. */
    rh_status (*rank_status)(const struct oob *oob, rh_peer rank);

    void (*addresses_changed)(struct peer *peer);
    void (*restarted)(struct peer *peer);
    void (*failed)(struct peer *peer, const rh_error *why);
    void (*messages_ended)(struct peer *peer, const rh_error *why);
    void (*routing_stopped)(struct peer *peer);
    /* Unlike peer_end(), this also ends the session of a peer that has a final status already. */
    void (*end_session)(struct peer *peer, const rh_error *why, rh_status goodbye);
};

struct peers {
    const struct peer_hooks *hooks;
    struct map by_number;
    struct list all;
    struct blob *table; /* every rank's card; NULL until the job has started */
};
