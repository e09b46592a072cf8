/* Workers, several to each rank, that run random rounds of every operation and compare each result with what
 * a plain model predicts.
 *
 * The model needs no knowledge of timing. Each worker has a lane of tags, in which the order of sending and
 * of posting decides what matches; and a slice of each rank's region, of which it keeps a shadow. */
#pragma once

#include "job.h"

#include <stdatomic.h>

enum {
    RANKS = 3,
    LANES = 3,
    WORKERS = RANKS * LANES,
    OPERATIONS_MAX = 256, /* in a round */
    LENGTH_MAX = 48 << 10,
    CELLS = 3,
    CELL_SIZE = 2 * LENGTH_MAX,
    WORDS = 2,
};

/* A tag is a purpose, the sender's number, and a few bits for receives to choose by. */
enum purpose { FOR_RECEIVE = 1, FOR_HANDLER, FOR_NOTICE, FOR_RECEIPT, FOR_NOBODY };
enum { CHOICE_BITS = 0x3 };

static inline uint64_t tag_for(enum purpose purpose, int sender, unsigned choice)
{
    return (uint64_t)purpose << 56 | (uint64_t)sender << 8 | choice;
}

static inline int sender_of(uint64_t tag)
{
    return (int)(tag >> 8 & 0xff);
}

/* ---- Chance ---- */

struct dice {
    uint64_t state;
};

unsigned roll(struct dice *dice, unsigned sides);
size_t roll_length(struct dice *dice);

/* Every payload is a stretch of one run of noise, and is known by where that starts. */
enum { NOISE_STARTS = 1 << 16 };
extern const uint8_t *noise;

/* ---- Operations ---- */

/* Blocks with a gap as long as themselves after each; the last may be short. */
struct remote_iov {
    size_t length;
    size_t block;
    bool listed;
};

struct remote_iov roll_shape(struct dice *dice, size_t length);
void scatter(struct remote_iov remote_iov, uint8_t *area, const uint8_t *bytes);
void gather(struct remote_iov remote_iov, const uint8_t *area, uint8_t *bytes);
bool holds(struct remote_iov remote_iov, const uint8_t *area, const uint8_t *bytes);

/* These fill in a list, which is the caller's to free. */
rh_layout layout_of(struct remote_iov remote_iov, uint8_t *area, struct iovec **list);
rh_remote remote_of(struct remote_iov remote_iov, rh_key key, uint64_t offset, rh_extent **list);

enum way { BY_REQUEST, BY_CALLBACK, BY_QUEUE, BY_FLUSH, WAYS };

/* Its memory is freed the moment that it completes, so that AddressSanitizer sees any later use. */
struct operation {
    struct worker *worker;
    enum way way;
    rh_op op;
    rh_request *request;
    atomic_bool done;

    struct remote_iov remote_iov;
    uint8_t *area;
    struct iovec *list;
    rh_layout layout;

    /* What the model predicts. */
    rh_status status;
    rh_peer peer;
    size_t length;
    uint64_t tag; /* if not 0, with the immediate data */
    uint32_t immediate;
    uint8_t *content; /* of the area, if not NULL */
};

/* One worker's part of one rank's region. */
struct slice {
    uint8_t cells[CELLS][CELL_SIZE];
    uint64_t words[WORDS];
};

struct region {
    struct slice slices[WORKERS];
    _Atomic uint64_t sum; /* to which all add */
};

struct worker {
    int number;
    int rank;
    rh_context *rh;
    struct dice dice;
    rh_queue *queue;
    struct operation operations[OPERATIONS_MAX];
    size_t count;
    struct slice shadows[RANKS];
    uint64_t added[RANKS];
    uint16_t handled_sent[RANKS];
};

struct world {
    uint64_t seed;
    rh_limits limits;
    struct worker workers[WORKERS];
    struct region regions[RANKS];
    rh_key keys[RANKS];
    uint16_t handled[RANKS][WORKERS]; /* by each rank's handler */
};

extern struct world *world;

/* With memory of some remote iov, and one of the first `ways` ways to report. */
struct operation *operation_new(struct worker *worker, rh_peer peer, size_t length, unsigned ways);
void operation_expect(struct operation *operation, const uint8_t *bytes);

/* The argument for the call that starts it. */
rh_request **operation_handle(struct operation *operation);

/* True if the call was told "busy", and may now be tried again. */
bool must_retry(const struct worker *worker, rh_status status);

/* Waits for all that the round has started, and checks each. */
void operations_finish(struct worker *worker);

/* ---- The parts of a round ---- */

void messages_prepare(int number);
void messages_send(struct worker *worker, unsigned round, int to);
void messages_receive(struct worker *worker, unsigned round, int from);

/* Handlers answer with a receipt, so that a round outlasts the checks that they make. */
void receipt_expect(struct worker *worker, int from);
void receipt_send(rh_context *rh, int to_worker);

void accesses_prepare(int number);
void accesses_start(struct worker *worker, int target);
void accesses_check(int number);
