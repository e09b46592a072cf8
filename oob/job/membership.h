/* This tracks which ranks are gone, and why. That knowledge only grows, so neighbours simply pass on what is
 * new to them, and exchange all of it when they attach. */
#pragma once

#include "oob/peer/peer.h"

enum exit_reason {
    EXIT_REASON_LEFT,
    EXIT_REASON_DIED,
    EXIT_REASON_CUT_OFF,
    EXIT_REASON_EXPELLED,
    EXIT_REASONS
};

/* Proof of death waits this long for a goodbye that is on its way. */
#define DEATH_GRACE (400 * MILLISECOND)

/* Silence waits this much beyond timeouts.peer, so that a pair's own diagnosis comes first. */
#define SILENCE_GRACE (300 * MILLISECOND)

struct membership_state {
    struct rankset by_reason[EXIT_REASONS];
    struct rankset gone;
    struct rankset for_parent; /* not yet passed on */
    struct rankset for_children;
    uint64_t fence;        /* the latest that a rank is known to have called as it began to leave */
    struct rankset called; /* those that had */
    nanos children_due;
    struct timer timer;
};

bool membership_init(struct oob *oob);

/* RH_OK, RH_PEER_LEFT or RH_PEER_LOST. */
rh_status membership_status(const struct oob *oob, rh_peer rank);

/* The lowest live rank. */
uint32_t membership_root(const struct oob *oob);

/* Ends all dealings with a rank, used or not, and closes its control connection. */
void membership_drop_peer(struct oob *oob, rh_peer rank, const rh_error *why);

/* Each does nothing if the rank is gone already. The first is for what `source`, which may be NULL, has
 * reported. The second is for when this rank itself decides that the other is lost. */
void membership_record(struct oob *oob, uint32_t rank, enum exit_reason reason, const struct peer *source);
void membership_declare(struct oob *oob, uint32_t rank, enum exit_reason reason);

/* Ranks that called the fence in progress, and then began to leave. NULL if there are none. */
const struct rankset *membership_called_fence(const struct oob *oob);

/* Records this rank's own leaving, and tells every neighbour. */
void membership_say_goodbye(struct oob *oob);

void membership_take(struct peer *peer, const Wire__Membership *membership);
void membership_send_all(struct peer *peer);

/* These pass on what is due, now. */
void membership_send_up(struct oob *oob);
void membership_send_down(struct oob *oob);
