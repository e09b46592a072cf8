#include "cli/bench/method.h"

#include "base/clock.h"

#include <err.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

enum { BATCHES = 15, WARM_UP_ROUNDS = 20, PAGE = 4096, SMALL_MAX = 65536, LEAVE_TIMEOUT_MS = 30000 };
#define BATCH_SECONDS 0.04

static _Noreturn void fail(const char *diagnosis)
{
    errx(EXIT_FAILURE, "%s", diagnosis);
}

/* To the rank'th of the CPUs that this process may use. The library's thread stays free. */
static void pin(int rank)
{
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) != 0)
        return;
    int skip = rank % CPU_COUNT(&cpus);
    size_t cpu = 0;
    while (!CPU_ISSET(cpu, &cpus) || skip-- > 0)
        cpu++;
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
}

bool pair_join(struct pair *pair)
{
    rh_context *rh;
    rh_error why;
    if (rh_init(NULL, &rh, &why) != RH_OK)
        fail(why.message);
    if (rh_size(rh) < 2) {
        rh_finalize(rh, LEAVE_TIMEOUT_MS, NULL);
        fail("it takes two ranks; start it with: railhead run -n 2 ...");
    }
    int rank = rh_rank(rh);
    *pair = (struct pair){.rh = rh, .leads = rank == 0, .other = rank == 0 ? 1 : 0};
    if (rank < 2)
        pin(rank);
    return rank < 2;
}

void pair_leave(struct pair *pair)
{
    rh_error why;
    if (rh_fence(pair->rh, RH_FOREVER, &why) != RH_OK ||
        rh_finalize(pair->rh, LEAVE_TIMEOUT_MS, &why) != RH_OK)
        fail(why.message);
    free(pair->buffer);
}

void pair_started(struct pair *pair, rh_status status)
{
    if (status == RH_OK)
        return;
    rh_error why;
    fail(rh_peer_status(pair->rh, pair->other, &why) != RH_OK ? why.message : rh_status_text(status));
}

/* No deadline suits every size and link. The library ends the wait if the peer goes, and warns if it
 * stops. */
void pair_wait(struct pair *pair, rh_request **requests, int count)
{
    if (count == 1)
        pair_started(pair, rh_wait(pair->rh, requests[0], RH_FOREVER, NULL));
    else
        pair_started(pair, rh_wait_all(pair->rh, requests, (size_t)count, RH_FOREVER, NULL, NULL));
}

bool pair_busy(struct pair *pair, rh_status status)
{
    if (status == RH_BUSY)
        rh_poll(pair->rh, 0);
    else
        pair_started(pair, status);
    return status == RH_BUSY;
}

void pair_send(struct pair *pair, const void *data, size_t size, int count)
{
    rh_request *requests[METHOD_WINDOW];
    for (int i = 0; i < count; i++)
        while (pair_busy(pair, rh_send(pair->rh, pair->other, METHOD_TAG, data, size, &requests[i])))
            continue;
    pair_wait(pair, requests, count);
}

void pair_receive(struct pair *pair, void *buffer, size_t size, int count)
{
    rh_request *requests[METHOD_WINDOW];
    for (int i = 0; i < count; i++)
        pair_started(pair,
                     rh_recv(pair->rh, pair->other, METHOD_TAG, RH_EXACT_TAG, buffer, size, &requests[i]));
    pair_wait(pair, requests, count);
}

void pair_resize(struct pair *pair, size_t size)
{
    if (pair->region)
        pair_started(pair, rh_region_destroy(pair->rh, pair->region));
    free(pair->buffer);
    pair->size = size;
    pair->buffer = aligned_alloc(PAGE, (size / PAGE + 1) * PAGE);
    if (!pair->buffer)
        fail("there is no memory for a buffer of that size");
    memset(pair->buffer, pair->leads ? 1 : 2, size);

    pair_started(pair, rh_region_create(pair->rh, pair->buffer, size, RH_READ | RH_WRITE, &pair->region));
    rh_key key = rh_region_key(pair->region);
    if (!pair->leads)
        pair_receive(pair, &pair->key, sizeof pair->key, 1);
    pair_send(pair, &key, sizeof key, 1);
    if (pair->leads)
        pair_receive(pair, &pair->key, sizeof pair->key, 1);
}

/* From the leader to the other. */
static void tell(struct pair *pair, void *data, size_t size)
{
    if (pair->leads)
        pair_send(pair, data, size, 1);
    else
        pair_receive(pair, data, size, 1);
}

void pair_release_target(struct pair *pair)
{
    char done = 0;
    tell(pair, &done, sizeof done);
}

/* ---- Rounds ---- */

static void converse(struct pair *pair, long rounds, int count, char *reply, size_t reply_size)
{
    for (long round = 0; round < rounds; round++) {
        if (pair->leads) {
            pair_send(pair, pair->buffer, pair->size, count);
            pair_receive(pair, reply, reply_size, 1);
        } else {
            pair_receive(pair, pair->buffer, pair->size, count);
            pair_send(pair, reply, reply_size, 1);
        }
    }
}

void rounds_of_ping_pong(struct pair *pair, long rounds)
{
    converse(pair, rounds, 1, pair->buffer, pair->size);
}

void rounds_of_sends(struct pair *pair, long rounds)
{
    char reply = 0;
    converse(pair, rounds, METHOD_WINDOW, &reply, sizeof reply);
}

static rh_status start_transfer(struct pair *pair, bool put, rh_request **request)
{
    if (put)
        return rh_put(pair->rh, pair->other, pair->key, 0, pair->buffer, pair->size, request);
    return rh_get(pair->rh, pair->other, pair->key, 0, pair->buffer, pair->size, request);
}

static void transfer(struct pair *pair, long rounds, bool put)
{
    for (long round = 0; pair->leads && round < rounds; round++) {
        rh_request *requests[METHOD_WINDOW];
        for (int i = 0; i < METHOD_WINDOW; i++)
            while (pair_busy(pair, start_transfer(pair, put, &requests[i])))
                continue;
        pair_wait(pair, requests, METHOD_WINDOW);
    }
    pair_release_target(pair);
}

void rounds_of_puts(struct pair *pair, long rounds)
{
    transfer(pair, rounds, true);
}

void rounds_of_gets(struct pair *pair, long rounds)
{
    transfer(pair, rounds, false);
}

/* ---- Timing ---- */

double method_time(struct pair *pair, method_rounds_fn *run, long rounds)
{
    nanos start = clock_now();
    run(pair, rounds);
    return clock_seconds(clock_now() - start) / (double)rounds;
}

static int by_value(const void *a, const void *b)
{
    double x = *(const double *)a;
    double y = *(const double *)b;
    return (x > y) - (x < y);
}

double method_median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, by_value);
    return values[count / 2];
}

double method_measure(struct pair *pair, method_rounds_fn *run)
{
    for (int i = 0; i < WARM_UP_ROUNDS; i++) {
        progress_show(&pair->progress, "%zu bytes: warming up, round %d of %d", pair->size, i + 1,
                      WARM_UP_ROUNDS);
        run(pair, 1);
    }
    double probe = method_time(pair, run, pair->size > SMALL_MAX ? 2 : 200);
    long rounds = (long)(BATCH_SECONDS / probe) + 1;
    tell(pair, &rounds, sizeof rounds);

    double times[BATCHES];
    for (int i = 0; i < BATCHES; i++) {
        progress_show(&pair->progress, "%zu bytes: batch %d of %d", pair->size, i + 1, BATCHES);
        times[i] = method_time(pair, run, rounds);
    }
    progress_clear(&pair->progress);
    return method_median(times, BATCHES);
}
