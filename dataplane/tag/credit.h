/* Bounds what a receiver holds undelivered, without ever leaving a rail unread.
 *
 * A sender spends credit on each message and RTS, as much as holding it can cost, and gets it back on
 * delivery. Each peer starts with a guaranteed share. One that runs short requests more, which the receiver
 * grants from data.receive_budget; one that falls idle hands the surplus back. Refused, a sender holds its
 * messages until credit returns, and is told which tags the receiver waits for. If it holds such a message,
 * it sends an RTS for each up to that one, overdrawing if it must, so that the awaited message can pass the
 * others. */
#pragma once

#include "base/clock.h"
#include "proto/frame.h"

struct dataplane;
struct endpoint;
struct pattern;
struct request;

/* Both sides must agree on these. */
enum {
    CREDIT_SHARE = 64 << 10,
    CREDIT_PER_MESSAGE = 704,          /* see the assertion in credit.c */
    CREDIT_SHORT_HEAD = RH_HEADER_MAX, /* an RTS carries at least this, and an overdraft no more */
    CREDIT_SENDS_AHEAD = 4096,         /* awaiting a CTS or credit, for one peer; the next is told "busy" */
    CREDIT_TEAM_SENDS_AHEAD = 2048,    /* the same for teams, each of which has at most one in each lane */
};

enum credit_state {
    CREDIT_FLOWING,
    CREDIT_REQUESTED,
    CREDIT_REFUSED,
    CREDIT_PASSING,  /* refused, and the backlog has an awaited message */
    CREDIT_RTS_ONLY, /* that one has passed; others get an RTS while the credit lasts */
};

enum { AWAITED_TAGS_MAX = 8 };

/* The tags that a receiver has said it waits for, since it last refused. Too many count as any tag. */
struct awaited_tags {
    size_t count;
    bool any;
    struct masked_tag {
        uint64_t tag;
        uint64_t mask;
        bool of_team;
    } tags[AWAITED_TAGS_MAX];
};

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

    struct awaited_tags heard;
    struct awaited_tags told;
};

#define CREDIT_AT_START ((struct credit){.available = CREDIT_SHARE, .window = CREDIT_SHARE})

/* The pool rounds a size up by a quarter at most. */
static inline size_t credit_cost(size_t payload)
{
    return CREDIT_PER_MESSAGE + payload + payload / 4;
}

static inline size_t credit_cost_of(const struct frame *frame)
{
    return frame->kind == FRAME_RTS && frame->flags & FRAME_OVERDRAFT ? 0 : credit_cost(frame->length);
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

/* Asks for more, unless it has asked already. */
void credit_request(struct endpoint *endpoint, size_t cost);

/* A send has joined the backlog, or leaves it. */
void credit_note_held_back(struct credit *credit, const struct request *send);
void credit_note_launched(struct credit *credit, const struct request *send);

/* False if the peer had too little. */
bool credit_hold(struct endpoint *endpoint, size_t cost);
void credit_deliver(struct endpoint *endpoint, size_t cost);

/* These tell peers that were refused what the application waits for: such a message, or any for its
 * handlers. */
void credit_await(struct dataplane *dp, const struct pattern *pattern);
void credit_await_for_handlers(struct endpoint *endpoint);

bool credit_take_frame(struct endpoint *endpoint, const struct frame *frame);

/* True while it has more to do at a later tick. */
bool credit_tick(struct endpoint *endpoint);

void credit_end(struct endpoint *endpoint);
