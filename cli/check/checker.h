/* A checker is the state of one rank of `railhead check`, which has one thread. A rank pairs with one partner
 * at a time, so its memory does not grow with the job. In a pairing both ranks run the same tests, each of
 * which is a batch of numbered payloads in both directions at once.
 *
 * Every rank has the same pattern of random bytes. A payload is a slice of the pattern, chosen by a hash of
 * its sender, step and number, so the receiver knows every byte that it should get.
 *
 * A function that returns false has reported why the partner cannot be checked further. Wrong data is only
 * counted, and the check goes on. */
#pragma once

#include "base/clock.h"
#include "base/compiler.h"
#include "cli/check/buffer.h"
#include "cli/check/results.h"
#include "cli/ui/progress.h"

enum { PAYLOADS_MAX = 256, BUFFERS = PAYLOADS_MAX + 1 };

/* A tag holds TAG_TRAFFIC, the pairing, the step within it, and a number. The top two numbers are
 * reserved. */
#define TAG_TRAFFIC ((uint64_t)1 << 63)
#define TAG_ANY_NUMBER (~(uint64_t)UINT16_MAX)
enum { NUMBER_END = UINT16_MAX, NUMBER_HANDLED = UINT16_MAX - 1 };

/* Peers may write to this memory. */
struct target_memory {
    uint64_t wide;
    uint32_t narrow;
    uint8_t bytes[];
};

struct batch {
    const char *name;
    uint64_t tag; /* This is the tag of payload 0. */
    unsigned count;
    size_t largest; /* No payload is longer. */
    bool shaped;    /* The batch also uses strided and iovec layouts. */

    bool seen[PAYLOADS_MAX];
    unsigned next;    /* This is the lowest number that would be in order. */
    unsigned pending; /* So many operations have yet to call back. */
};

struct checker {
    rh_context *rh;
    int rank;
    rh_limits limits;
    int timeout_ms;
    struct results results;
    nanos progress_at;
    struct progress progress;

    size_t largest; /* No payload of any batch is longer. */
    size_t arena;   /* This is the size of `send_arena` and of `target->bytes`. */
    uint8_t *pattern;
    uint8_t *send_arena;
    struct target_memory *target; /* Its bytes are also the receive arena. */
    rh_key pattern_key;
    rh_key target_key;
    rh_queue *queue;

    /* These describe the current pairing. */
    rh_peer partner; /* During the collectives this is RH_ALL_PEERS. */
    uint64_t step_tag;
    rh_key partner_pattern;
    rh_key partner_target;
    bool failed;
    struct batch batch;
    struct buffer out[BUFFERS];
    struct buffer in[BUFFERS];
};

/* Joins the job. After a failure it reports the cause and returns NULL. */
struct checker *checker_open(int timeout_ms);

/* Leaves the job and frees the checker. Returns false if something could not be delivered. */
bool checker_close(struct checker *checker, int timeout_ms);

/* Counts a fault in the traffic from the partner, and describes the first few. */
void checker_fault(struct checker *checker, enum counter counter, const char *format, ...) PRINTF_LIKE(3, 4);

/* Reports why the partner cannot be checked, and returns false. */
bool checker_fail(struct checker *checker, rh_status status, const char *diagnosis);

/* Records that an operation has completed, which ends a stall. */
void checker_progress(struct checker *checker);

/* Checks the status of a call that starts an operation. */
bool checker_started(struct checker *checker, rh_status status);

/* Returns true if the call was busy and must be repeated. Afterwards the caller looks at checker->failed. */
bool checker_retry(struct checker *checker, rh_status status);

/* Checks the status and diagnosis of a call that waited. */
bool checker_waited(struct checker *checker, rh_status status, const char *diagnosis);

bool checker_wait(struct checker *checker, rh_request *request, rh_result *result);
bool checker_flush(struct checker *checker);

/* Waits until nothing in the batch is pending. */
bool checker_await_callbacks(struct checker *checker);

/* Returns the tag of the pairing's next step. Both partners take the same steps. */
uint64_t checker_step(struct checker *checker);

/* Swaps a few bytes with the partner, as one step. With no bytes, it is a barrier for the two. */
bool checker_swap(struct checker *checker, const void *mine, void *theirs, size_t length);
