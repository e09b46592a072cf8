/* The send window decides which unacknowledged chunks go again and when, and how many may be out. */
#pragma once

#include "base/clock.h"
#include "oob/core/blob.h"
#include "oob/transport/datagram/packet.h"

enum { WINDOW_LEAST = 8, WINDOW_FIRST = 16, WINDOW_MOST = ACK_SPAN };

struct flight {
    enum chunk_kind kind;
    enum { FLIGHT_OUT, FLIGHT_LOST, FLIGHT_ARRIVED } state;
    struct blob *message; /* a reference, or NULL */
    uint32_t offset;      /* of the chunk's bytes in it */
    uint32_t length;
    uint64_t number; /* of the datagram that it last went in */
    nanos sent;
};

struct window {
    struct flight flights[WINDOW_MOST];
    uint32_t first; /* the oldest that has not been taken */
    uint32_t next;
    unsigned out; /* flights in that state */

    unsigned size;
    unsigned arrivals;   /* since it last grew */
    uint64_t latest;     /* the number of the last datagram with a chunk */
    uint64_t yielded_at; /* the same when it last shrank */

    nanos round_trip; /* 0 until it is measured */
    nanos variation;
    nanos last_sent;
    unsigned timeouts; /* in a row */
};

void window_init(struct window *window);
void window_free(struct window *window);

static inline bool window_is_empty(const struct window *window)
{
    return window->first == window->next;
}

static inline struct flight *window_flight(struct window *window, uint32_t sequence)
{
    return &window->flights[sequence % WINDOW_MOST];
}

/* Whether a chunk should go again now, and which. */
bool window_pick_repeat(struct window *window, nanos now, uint32_t *sequence);

/* The second takes its own reference to the message, and gives the chunk's sequence number. */
bool window_has_room(const struct window *window);
uint32_t window_add(struct window *window, struct flight flight);

/* Follows each pick and each addition. */
void window_sent(struct window *window, uint32_t sequence, uint64_t number, nanos now);

void window_take_ack(struct window *window, const struct ack *ack, nanos now);

/* How long an answer may take, and when the oldest chunk goes again for want of one. */
nanos window_timeout(const struct window *window);
nanos window_due(const struct window *window);
