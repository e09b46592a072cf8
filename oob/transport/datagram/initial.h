/* This carries the handshake's bytes in datagrams, before there are keys. The dialler asks, and repeats
 * itself. The callee only ever answers, with one datagram for one and never a larger, so it is no use to
 * someone who forges a return address. It does no I/O, and reads no clock. */
#pragma once

#include "base/clock.h"
#include "oob/transport/datagram/packet.h"

#include <sys/types.h>

struct initial_bytes {
    uint8_t *bytes;
    size_t length;
    size_t taken; /* by the reader; or for those sent, by the other side */
};

struct initial {
    size_t mtu; /* the smaller of the two, once both are known */
    uint32_t token;
    struct initial_bytes sent;
    struct initial_bytes received;

    /* The dialler's. */
    uint8_t cookie[COOKIE_BYTES];
    bool has_cookie;
    bool awaits_reply; /* to what it last wrote */
    size_t promised;   /* how much the callee has written */
    nanos due;
    nanos asking_since; /* or NEVER */
    unsigned tries;
};

/* The token is 0 for a dialler. */
void initial_init(struct initial *initial, size_t mtu, uint32_t token);

/* May be called more than once. */
void initial_free(struct initial *initial);

/* As on a stream. They give a count or a negated errno. */
ssize_t initial_write(struct initial *initial, const void *bytes, size_t length);
ssize_t initial_read(struct initial *initial, void *bytes, size_t capacity);

static inline bool initial_is_readable(const struct initial *initial)
{
    return initial->received.taken < initial->received.length;
}

/* ---- The dialler ---- */

/* Once `due` has come: what to send. Returns the length to pad the datagram to, which is the room for its
 * answer. */
size_t initial_ask(struct initial *initial, nanos now, struct slice *slice);

void initial_take_cookie(struct initial *initial, const struct slice *slice);
void initial_take_answer(struct initial *initial, const struct slice *slice);

/* ---- The callee ---- */

/* Returns whether it told anything new. */
bool initial_take_slice(struct initial *initial, const struct slice *slice);

/* To a datagram of this length. Returns whether the answer holds all that the dialler lacks. */
bool initial_answer(const struct initial *initial, size_t length, struct slice *slice);
