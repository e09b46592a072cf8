/* Messages and announcements as they come in. One that finds its receive lands straight in that receive's
 * memory. Any other becomes an arrival, which holds its credit and waits for a receive, for its handler, or
 * under a claim. Arrivals belong to the data plane. */
#pragma once

#include "dataplane/core/endpoint.h"

/* A message, without its bytes. */
struct envelope {
    uint64_t tag;
    uint64_t length;
    uint64_t id; /* the sender's, while it waits for a clear-to-send; else 0 */
    uint32_t immediate;
    uint32_t available; /* bytes that have come */
};

enum arrival_place { ARRIVAL_LOOSE, ARRIVAL_UNMATCHED, ARRIVAL_HANDLED, ARRIVAL_CLAIMED };

struct arrival {
    struct endpoint *endpoint;
    struct envelope envelope;
    enum arrival_place place;
    bool small; /* a handler gets it whole */
    bool being_pulled;
    uint32_t cost;
    uint32_t capacity; /* of `bytes` */
    struct list in_announced;
    union {
        struct unmatched unmatched;
        struct list in_handled;
    };

    const uint8_t *data; /* in one of the next three */
    struct inbox *inbox;
    uint8_t *pulled;
    uint8_t bytes[];
};

/* The next two in one, for a whole message that finds its receive. False if it did nothing. */
bool arrival_short_cut(struct endpoint *endpoint, const struct frame *frame, const uint8_t *payload);

bool arrival_begin(struct endpoint *endpoint, struct landing *landing, const uint8_t *whole);
void arrival_finish(struct endpoint *endpoint, struct landing *landing);
void arrival_abandon(struct endpoint *endpoint, struct landing *landing);

/* Finds a loose arrival its receive, its handler, or its place among the unmatched. */
void arrival_route(struct arrival *arrival);

/* The same, passing over any handler. */
void arrival_match(struct arrival *arrival);

/* Takes it from where it waits. */
void arrival_loosen(struct arrival *arrival);

/* Returns its credit and memory. */
void arrival_free(struct arrival *arrival);

/* Tells the sender how much of an announced message to send, and under which id. */
void arrival_clear(struct arrival *arrival, uint64_t wanted, uint64_t reply);

/* Whether the rest of it can no longer come. */
bool arrival_is_orphan(const struct arrival *arrival);

bool arrival_take_withdrawal(struct endpoint *endpoint, const struct frame *frame);

/* When the peer is gone: drops what can never be whole. */
void arrival_drop_partial(struct endpoint *endpoint);

/* When this process leaves: drops all that waits, and tells the senders who wait too. */
void arrival_drop_all(struct dataplane *dp);
