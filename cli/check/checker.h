/* One rank of `railhead check`, on one thread.
 *
 * A rank visits one partner at a time, so its memory does not grow with the job. In a visit both run the
 * same exercises, each a batch of numbered parcels in both directions at once.
 *
 * Every rank has the same book of random bytes, and a parcel is a passage from it, chosen by a hash of who
 * sends it, when, and its number. So the receiver knows every byte that it should get.
 *
 * A function that returns false has said why the partner cannot be checked further. Wrong data is only
 * counted, and the check goes on. */
#pragma once

#include "base/clock.h"
#include "base/compiler.h"
#include "cli/check/buffer.h"
#include "cli/check/results.h"
#include "cli/ui/progress.h"

enum { PAYLOADS_MAX = 256, BUFFERS = PAYLOADS_MAX + 1 };

/* A tag is TRAFFIC, the visit, the step within it, and a number. The two highest numbers are no parcel's. */
#define TAG_TRAFFIC ((uint64_t)1 << 63)
#define TAG_ANY_NUMBER (~(uint64_t)UINT16_MAX)
enum { NUMBER_END = UINT16_MAX, NUMBER_HANDLED = UINT16_MAX - 1 };

/* What peers may write. */
struct target_memory {
    uint64_t wide;
    uint32_t narrow;
    uint8_t bytes[];
};

struct batch {
    const char *name;
    uint64_t tag; /* with number 0 */
    unsigned count;
    size_t largest; /* payload */
    bool shaped;    /* not only plain buffers */

    bool seen[PAYLOADS_MAX];
    unsigned next;    /* the lowest number that would be in order */
    unsigned pending; /* operations that have yet to call back */
};

struct checker {
    rh_context *rh;
    int rank;
    rh_limits limits;
    int timeout_ms;
    struct results results;
    nanos progress_at;
    struct progress progress;

    size_t largest; /* payload of any batch */
    size_t arena;   /* the size of the outbox, the inbox and the landing's bytes */
    uint8_t *pattern;
    uint8_t *send_arena;
    struct target_memory *target; /* its bytes are the inbox */
    rh_key pattern_key;
    rh_key target_key;
    rh_queue *queue;

    /* The visit under way. */
    rh_peer partner;
    uint64_t step_tag;
    rh_key partner_pattern;
    rh_key partner_target;
    bool failed;
    struct batch batch;
    struct buffer out[BUFFERS];
    struct buffer in[BUFFERS];
};

/* Joins the job. NULL after a failure, which it has reported. */
struct checker *checker_open(int timeout_ms);

/* Leaves the job and frees the checker. False if something could not be delivered. */
bool checker_close(struct checker *checker, int timeout_ms);

/* Counts a fault in the traffic from the partner, and describes the first few. */
void checker_fault(struct checker *checker, enum counter counter, const char *format, ...) PRINTF_LIKE(3, 4);

/* Reports why the partner cannot be checked. Always false. */
bool checker_fail(struct checker *checker, rh_status status, const char *diagnosis);

/* Notes that something completed, which ends a stall. */
void checker_progress(struct checker *checker);

/* Takes the status of a call that starts an operation. */
bool checker_started(struct checker *checker, rh_status status);

/* The same for one that may be busy. True means: call it again. Afterwards, look at checker->failed. */
bool checker_retry(struct checker *checker, rh_status status);

/* Takes the status and diagnosis of a call that waited. */
bool checker_waited(struct checker *checker, rh_status status, const char *diagnosis);

bool checker_wait(struct checker *checker, rh_request *request, rh_result *result);
bool checker_flush(struct checker *checker);

/* Waits until nothing in the batch is pending. */
bool checker_await_callbacks(struct checker *checker);

/* The tag of the visit's next step. Both partners take the same steps. */
uint64_t checker_step(struct checker *checker);

/* Swaps a few bytes with the partner, as one step. With none, it is a barrier for the two. */
bool checker_swap(struct checker *checker, const void *mine, void *theirs, size_t length);
