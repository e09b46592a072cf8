/* Bounds what a receiver holds undelivered, without ever leaving a rail unread.
 *
 * A sender spends credit on each payload that it sends unasked, and gets it back as messages are delivered.
 * Each peer starts with a guaranteed share. One that runs short demands more, which the receiver grants from
 * data.receive_budget; one that falls idle hands the surplus back. Refused, a sender holds its messages until
 * credit returns, or until the receiver is hungry, that is, waits for something. Then it announces them,
 * which costs no credit, so that the awaited message can pass the unmatched ones. */
#pragma once

#include "base/clock.h"
#include "proto/frame.h"

struct dataplane;
struct endpoint;

/* Both sides must agree on these. */
enum {
    CREDIT_SHARE = 64 << 10,
    CREDIT_PER_MESSAGE = 256,         /* what keeping one takes, besides its payload */
    CREDIT_FREE_HEAD = RH_HEADER_MAX, /* an announcement may carry this much for nothing */
    CREDIT_SENDS_AHEAD = 4096,        /* announced or held up, for one peer; the next is told "busy" */
};

enum credit_state { CREDIT_FLOWING, CREDIT_DEMANDED, CREDIT_REFUSED, CREDIT_ANNOUNCING };

struct credit {
    /* As a sender. */
    size_t available;
    enum credit_state state;
    bool spent_lately;
    nanos spent_at;

    /* As a receiver. */
    size_t window; /* all that the peer has been granted, wherever it is now */
    size_t held;
    size_t owed; /* delivered, and not yet returned */
};

static inline size_t credit_cost(enum frame_kind kind, size_t payload)
{
    return kind == FRAME_ANNOUNCE && payload <= CREDIT_FREE_HEAD ? 0 : CREDIT_PER_MESSAGE + payload;
}

static inline void credit_spend(struct credit *credit, size_t cost)
{
    credit->available -= cost;
    credit->spent_lately = true;
}

/* Whether the peer had the credit for what it has sent. */
static inline bool credit_covers(const struct credit *credit, size_t cost)
{
    return cost <= credit->window - credit->held - credit->owed;
}

void credit_init(struct credit *credit);

/* Asks for more, unless it has asked already. */
void credit_demand(struct endpoint *endpoint, size_t cost);

/* False if the peer has overdrawn. */
bool credit_hold(struct endpoint *endpoint, size_t cost);
void credit_deliver(struct endpoint *endpoint, size_t cost);

/* The application waits for a message from this peer, or from RH_ANY_PEER. */
void credit_hunger(struct dataplane *dp, rh_peer peer);

bool credit_take_frame(struct endpoint *endpoint, const struct frame *frame);

/* True while it has more to do at a later tick. */
bool credit_tick(struct endpoint *endpoint);

void credit_end(struct endpoint *endpoint);
