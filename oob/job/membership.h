/* Which ranks are gone, and how. That knowledge only grows, so neighbours simply pass on what is new to them,
 * and exchange all of it when they attach. */
#pragma once

#include "oob/core/rankset.h"
#include "oob/core/timer.h"
#include "proto/control.pb-c.h"

struct oob;
struct peer;

enum fate { FATE_LEFT, FATE_DIED, FATE_CUT_OFF, FATE_COUNT };

/* Proof of death waits this long for a goodbye that is on its way. */
#define DEATH_GRACE (400 * MILLISECOND)

/* Silence waits this much beyond timeouts.peer, so that a pair's own diagnosis comes first. */
#define SILENCE_GRACE (300 * MILLISECOND)

struct membership_state {
    struct rankset by_fate[FATE_COUNT];
    struct rankset gone;
    struct rankset for_parent; /* not yet passed on */
    struct rankset for_children;
    uint64_t fence;        /* the latest that a rank is known to have called as it began to leave */
    struct rankset called; /* those that had */
    nanos children_due;
    struct timer timer;
};

bool membership_init(struct oob *oob);
void membership_free(struct oob *oob);

/* RH_OK, RH_PEER_LEFT or RH_PEER_LOST. */
rh_status membership_status(const struct oob *oob, rh_peer rank);

/* The lowest live rank. */
uint32_t membership_root(const struct oob *oob);

/* Ends all dealings with a rank, used or not, and closes its control connection. */
void peer_depart(struct oob *oob, rh_peer rank, const rh_error *why);

/* Each does nothing if the rank is gone already. The first is for hearsay, from a neighbour or NULL; the
 * second is for this rank's own final status of lost. */
void membership_record(struct oob *oob, uint32_t rank, enum fate fate, const struct peer *source);
void membership_declare(struct oob *oob, uint32_t rank, enum fate fate);

/* Ranks that called the fence in progress, and then began to leave. NULL if there are none. */
const struct rankset *membership_called_fence(const struct oob *oob);

/* Records this rank's own leaving, and tells every neighbour. */
void membership_say_goodbye(struct oob *oob);

void membership_take(struct peer *peer, const Wire__Membership *membership);
void membership_send_all(struct peer *peer);

/* These pass on what is due, now. */
void membership_send_up(struct oob *oob);
void membership_send_down(struct oob *oob);
