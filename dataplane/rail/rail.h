/* One link to a peer, with the frames that were given to it and the count of those taken from it. This file
 * is its writing side; rx.h reads it, and recovery.h closes it. It belongs to its endpoint. */
#pragma once

#include "dataplane/rail/keepalive.h"
#include "dataplane/rail/rx_buffer.h"
#include "dataplane/rail/tx_buffer.h"

#define HEALTH_TICK (50 * MILLISECOND)

/* A lone rail may stall for several retransmissions, since its replacement would take the same path. */
#define TIMEOUT_ALONE (2 * SECOND)

enum rail_state {
    RAIL_WORKING,
    RAIL_BROKEN, /* neither read nor written; dataplane_run_deferred() closes it */
    RAIL_CLOSED, /* lives on until both sides have both final counts */
};

struct traffic {
    uint64_t bytes_sent;
    uint64_t bytes_received;
    uint64_t writes;
    uint64_t reads;
};

struct rail {
    struct list node;
    struct endpoint *endpoint;
    struct link *link; /* NULL once closed */
    uint64_t id;
    enum rail_state state;
    struct traffic traffic;
    nanos used_at;

    const struct link_in_place *in_place; /* its link's, or NULL */
    struct {
        uint8_t *start;
        uint8_t *at;
        uint8_t *end;
    } reserved; /* in the link; all NULL, or else it has some frames */

    /* Sending. These numbers count frames from the rail's start. */
    struct list kept;
    struct tx_buffer *cursor; /* the first that is not wholly written */
    uint64_t acknowledged;
    uint64_t given;
    uint64_t ordered_until; /* just after the last ordered frame */
    uint64_t asked_until;   /* an acknowledgement is on its way for these */
    bool blocked;           /* until the link has room */
    bool awaiting_room;
    bool said_goodbye;
    int write_error;

    /* Receiving. */
    struct rx rx;
    uint64_t taken;
    size_t unacknowledged_bytes;
    bool ack_due;

    struct {
        size_t in_flight;
        double rate; /* bytes per second; 0 until measured */
        nanos measured_at;
        nanos busy_since;
        nanos sample_time;
        size_t sample_bytes;
    } bulk;

    struct {
        bool in_doubt; /* written to since the link last said that all had arrived */
        bool pinged;   /* and no acknowledgement has come since */
        uint64_t delivered;
        nanos stuck_since;
        nanos round_trip;
    } health;

    struct keepalive keepalive;

    struct {
        bool released;
        bool have_theirs;
        bool they_have_mine;
        bool fin_due;
        bool stalled;
        nanos at;
        char cause[RAIL_CAUSE_MAX];
    } closing;
};

/* NULL if memory ran out. */
struct rail *rail_new(struct endpoint *endpoint, struct link *link);

/* The link must be closed. */
void rail_free(struct rail *rail);

struct rail *rail_find(const struct endpoint *endpoint, uint64_t id);

void rail_append(struct rail *rail, struct tx_buffer *buffer);

/* For a rail that writes in place: commits what is reserved, and reserves anew. False if the frame has to go
 * to a transmit buffer, because the link is full or earlier ones wait there. */
bool rail_reserve(struct rail *rail, size_t size);

/* Copies the frames that lie only in the link, and are not acknowledged, to transmit buffers. If that fails,
 * so does the endpoint. */
bool rail_keep_unread(struct rail *rail);

/* Queues a frame that is not counted. */
void rail_say(struct rail *rail, const struct frame *frame);

/* Queues, on `via`, the count of frames taken from `rail`. */
void rail_acknowledge(struct rail *rail, struct rail *via);

/* Queues a frame that the peer answers with an acknowledgement. */
void rail_ping(struct rail *rail);

/* Queues a ping if frames wait for an acknowledgement that nobody has asked for. */
void rail_ask_for_ack(struct rail *rail);

/* False if the count is impossible. */
bool rail_take_ack(struct rail *rail, uint64_t count);

/* Writes until all is written or the link is full. */
void rail_write(struct rail *rail);

/* Stops writing until the link's watcher says that there is room. */
void rail_block(struct rail *rail);

/* Tells the watcher that room is of no interest, unless the rail has blocked again. */
void rail_rest(struct rail *rail);

/* Marks it for closing. Only the first cause is kept. */
void rail_break(struct rail *rail, const char *cause);

/* The same, to stop the peer or the adapter from reaching the program's memory. */
void rail_revoke(struct rail *rail);

/* The rest of the payload that it is reading is stored nowhere. That holds once the deferred work has run. */
void rail_drop_payload(struct rail *rail);

/* For how long it may stall before it is closed, when there is no other. */
nanos rail_longest_timeout(const struct rail *rail);

/* How many frames of one of its transmit buffers are acknowledged. With NULL, none are. */
static inline size_t rail_acknowledged_in(const struct rail *rail, const struct tx_buffer *buffer)
{
    uint64_t before = buffer->end - buffer->frames;
    return rail && rail->acknowledged > before ? (size_t)MIN(rail->acknowledged - before, buffer->frames) : 0;
}

static inline bool rail_is_mid_frame(const struct rail *rail)
{
    return rail->rx.rx_frame.active || rail->rx.partial;
}

static inline bool rail_holds_order(const struct rail *rail)
{
    return rail->ordered_until > rail->acknowledged;
}
