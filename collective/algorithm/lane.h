/* What an algorithm is made of.
 *
 * An algorithm cuts its work into segments, and takes each through numbered steps. A step starts transfers,
 * and the next step follows when all of them have ended. A few lanes work on different segments at once, so
 * that transfers overlap with arithmetic. Each lane has its own tag and its own scratch memory. All members
 * give a segment to the same lane, so that messages match by their order alone. */
#pragma once

#include "collective/algorithm/butterfly.h"
#include "collective/algorithm/collective.h"
#include "collective/transport.h"

enum {
    LANES_MAX = 8,
    TAG_WATCH = 15,        /* beside the lanes' numbers, in the low bits of a tag; no message has it */
    SCRATCH_MAX = 8 << 20, /* for all lanes, unless a single one needs more */
};

#define TAG_OF_TEAM (~(uint64_t)TAG_WATCH)

struct lane {
    struct run *run;
    uint64_t tag;
    size_t segment;
    int step;
    unsigned pending; /* transfers */
    uint8_t *scratch;

    /* What to combine before the next step. */
    struct {
        uint8_t *result;
        const uint8_t *own;
        const uint8_t *received;
        size_t length;
    } due;
};

/* It depends only on what all members know. */
struct plan {
    size_t segments;
    size_t scratch; /* for each lane */
};

struct algorithm {
    struct plan (*plan)(const struct run *run);

    /* False if the segment is finished, and then it has started nothing. */
    bool (*step)(struct lane *lane);

    /* Whether a member outside the butterfly may wait for this one. NULL if none does. */
    bool (*talks_to)(const struct run *run, int rank);
};

/* What the runs of all teams share. */
struct run_env {
    struct transport transport;
    enum instruction_set instructions;
    uint8_t *spare; /* scratch memory that no run is using */
    size_t spare_size;
};

/* One member's part in one collective at a time. run.h drives it. */
struct run {
    /* Fixed for the team. */
    struct run_env *env;
    const rh_peer *peers;
    int rank;
    int size;
    struct butterfly butterfly;

    struct collective collective;
    struct reducer reducer;
    uint64_t signature;
    bool differs; /* some member has another signature, or a count that its partner does not expect */

    const struct algorithm *algorithm;
    size_t segments;
    size_t lane_count;
    size_t busy_lanes;
    struct lane lanes[LANES_MAX];
    uint8_t *scratch;
    size_t scratch_size;

    rh_status failure; /* the first; no step follows it */
    rh_peer failed_peer;
};

/* These do nothing for an empty buffer. */
void lane_send(struct lane *lane, int rank, const void *data, size_t length);
void lane_receive(struct lane *lane, int rank, void *buffer, size_t length);

/* Receives a member's operand, and combines it with `own` before the next step. It passes through the lane's
 * scratch memory only if `result` is `own`. */
void lane_receive_operand(struct lane *lane, int rank, uint8_t *result, const uint8_t *own, size_t length);

/* Takes what the transport has said of a transfer that it was asked to start. */
void lane_note_start(struct lane *lane, rh_peer peer, rh_status status);

/* memcpy() that allows NULL for no bytes, and the same memory on both sides. */
void copy_unless_same(void *to, const void *from, size_t length);

static inline size_t pieces_in(size_t length, size_t piece)
{
    return length / piece + (length % piece != 0);
}

/* Piece number `index` of a span, which is empty beyond its end. */
static inline struct span span_piece(struct span span, size_t index, size_t piece)
{
    size_t start = index * piece < span.length ? index * piece : span.length;
    return (struct span){span.offset + start, span.length - start < piece ? span.length - start : piece};
}
