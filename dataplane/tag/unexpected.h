/* Messages and RTS frames as they come in. One that finds its receive goes straight into that receive's
 * memory. Any other becomes an unexpected message, which holds its credit and waits for a receive, for its
 * handler, or under a claim. Unexpected messages belong to the data plane. */
#pragma once

#include "dataplane/core/endpoint.h"

/* A message, without its bytes. */
struct envelope {
    uint64_t tag;
    uint64_t length;
    uint64_t id; /* the sender's, while it waits for a CTS; else 0 */
    uint32_t immediate;
    uint32_t available; /* bytes that have come */
};

enum unexpected_place { UNEXPECTED_UNLINKED, UNEXPECTED_UNMATCHED, UNEXPECTED_HANDLED, UNEXPECTED_CLAIMED };

struct unexpected {
    struct endpoint *endpoint;
    struct envelope envelope;
    enum unexpected_place place;
    bool small; /* a handler gets it whole */
    bool being_pulled;
    bool of_team;
    uint32_t cost;
    uint32_t capacity; /* of `bytes` */
    struct list in_rendezvous;
    union {
        struct unmatched unmatched;
        struct list in_handled;
    };

    const uint8_t *data; /* in one of the next three */
    struct rx_buffer *rx_buffer;
    uint8_t *pulled;
    uint8_t bytes[];
};

/* The next two in one, for a whole message that finds its receive. False if it did nothing. */
bool tag_rx_fast_path(struct endpoint *endpoint, const struct frame *frame, const uint8_t *payload);

bool tag_rx_begin(struct endpoint *endpoint, struct rx_frame *rx_frame, const uint8_t *whole);
void tag_rx_finish(struct endpoint *endpoint, struct rx_frame *rx_frame);
void tag_rx_abandon(struct endpoint *endpoint, struct rx_frame *rx_frame);

/* For one that is in no queue, finds its receive, its handler, or its place among the unmatched. */
void unexpected_route(struct unexpected *unexpected);

/* The same, passing over any handler. */
void unexpected_match(struct unexpected *unexpected);

/* Takes it from where it waits. */
void unexpected_unlink(struct unexpected *unexpected);

/* Returns its credit and memory. */
void unexpected_free(struct unexpected *unexpected);

/* The same, after telling a sender who waits why it is dropped. */
void unexpected_refuse(struct unexpected *unexpected, enum refusal refusal);

/* Tells the sender by a CTS how much of its message to send, and under which id. */
void unexpected_send_cts(struct unexpected *unexpected, uint64_t wanted, uint64_t reply);

/* Whether the rest of it can no longer come. */
bool unexpected_is_orphan(const struct unexpected *unexpected);

bool unexpected_take_cancel(struct endpoint *endpoint, const struct frame *frame);

/* When the peer is gone: drops what can never be whole. */
void unexpected_drop_partial(struct endpoint *endpoint);

/* When this process leaves: drops all that waits, and tells the senders who wait too. */
void unexpected_drop_all(struct dataplane *dp);
