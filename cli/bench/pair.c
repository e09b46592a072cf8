#include "cli/bench/pair.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

enum { WARM_UP_ROUNDS = 20, PAGE = 4096, LEAVE_TIMEOUT_MS = 30000 };

static struct pair *joined;

static void transfer(const struct transfer *list, int count)
{
    rh_context *rh = joined->rh;
    rh_request *requests[METHOD_WINDOW];
    for (int i = 0; i < count; i++, list++)
        while (pair_busy(
            joined, list->sends ? rh_send(rh, list->peer, PAIR_TAG, list->buffer, list->size, &requests[i])
                                : rh_recv(rh, list->peer, PAIR_TAG, RH_EXACT_TAG, list->buffer, list->size,
                                          &requests[i])))
            continue;
    pair_wait(joined, requests, count);
}

static void show_progress(const char *stage, int step, int steps)
{
    progress_show(&joined->progress, "%zu bytes: %s %d of %d", joined->size, stage, step, steps);
}

bool pair_join(struct pair *pair)
{
    rh_context *rh;
    rh_error why;
    if (rh_init(NULL, &rh, &why) != RH_OK)
        errx(EXIT_FAILURE, "%s", why.message);
    if (rh_size(rh) < 2) {
        rh_finalize(rh, LEAVE_TIMEOUT_MS, NULL);
        errx(EXIT_FAILURE, "it takes two ranks; start it with: railhead run -n 2 ...");
    }
    int rank = rh_rank(rh);
    *pair = (struct pair){.rh = rh, .leads = rank == 0, .other = rank == 0 ? 1 : 0};
    pair->method = (struct method){rank,           2,
                                   transfer,       METHOD_BATCH_SECONDS * (double)METHOD_BATCHES,
                                   METHOD_BATCHES, WARM_UP_ROUNDS,
                                   show_progress};
    joined = pair;
    if (rank < 2)
        method_pin(rank, 1); /* With one CPU this fails, and both ranks stay on it. */
    return rank < 2;
}

void pair_leave(struct pair *pair)
{
    rh_error why;
    if (rh_fence(pair->rh, RH_FOREVER, &why) != RH_OK ||
        rh_finalize(pair->rh, LEAVE_TIMEOUT_MS, &why) != RH_OK)
        errx(EXIT_FAILURE, "%s", why.message);
    free(pair->buffer);
}

void pair_started(struct pair *pair, rh_status status)
{
    if (status == RH_OK)
        return;
    rh_error why;
    errx(EXIT_FAILURE, "%s",
         rh_peer_status(pair->rh, pair->other, &why) != RH_OK ? why.message : rh_status_text(status));
}

/* No deadline suits every size and link. The library ends the wait if the peer fails. */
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

void pair_resize(struct pair *pair, size_t size)
{
    if (pair->region)
        pair_started(pair, rh_region_destroy(pair->rh, pair->region));
    free(pair->buffer);
    pair->size = size;
    pair->buffer = aligned_alloc(PAGE, (size / PAGE + 1) * PAGE);
    if (!pair->buffer)
        errx(EXIT_FAILURE, "there is no memory for a buffer of that size");
    memset(pair->buffer, pair->leads ? 1 : 2, size);

    pair_started(pair, rh_region_create(pair->rh, pair->buffer, size, RH_READ | RH_WRITE, &pair->region));
    rh_key key = rh_region_key(pair->region);
    transfer((struct transfer[]){{false, (int)pair->other, &pair->key, sizeof key},
                                 {true, (int)pair->other, &key, sizeof key}},
             2);
}

void pair_release_target(struct pair *pair)
{
    char done = 0;
    transfer(&(struct transfer){pair->leads, (int)pair->other, &done, sizeof done}, 1);
}

/* ---- Rounds ---- */

static void exchange(struct pair *pair, long rounds, int count, void *reply, size_t reply_size)
{
    static struct message_round round;
    round.method = &pair->method;
    round.counts[0] = round.counts[1] = 0;
    method_add(&round, 0, (struct transfer){pair->leads, (int)pair->other, pair->buffer, pair->size}, count);
    method_add(&round, 1, (struct transfer){!pair->leads, (int)pair->other, reply, reply_size}, 1);
    method_exchange(&round, rounds);
}

void rounds_of_ping_pong(void *pair, long rounds)
{
    exchange(pair, rounds, 1, joined->buffer, joined->size);
}

void rounds_of_sends(void *pair, long rounds)
{
    static char reply;
    exchange(pair, rounds, METHOD_WINDOW, &reply, sizeof reply);
}

static void put_or_get(struct pair *pair, long rounds, bool put)
{
    for (long round = 0; pair->leads && round < rounds; round++) {
        rh_request *requests[METHOD_WINDOW];
        for (int i = 0; i < METHOD_WINDOW; i++)
            while (pair_busy(
                pair,
                put ? rh_put(pair->rh, pair->other, pair->key, 0, pair->buffer, pair->size, &requests[i])
                    : rh_get(pair->rh, pair->other, pair->key, 0, pair->buffer, pair->size, &requests[i])))
                continue;
        pair_wait(pair, requests, METHOD_WINDOW);
    }
    pair_release_target(pair);
}

void rounds_of_puts(void *pair, long rounds)
{
    put_or_get(pair, rounds, true);
}

void rounds_of_gets(void *pair, long rounds)
{
    put_or_get(pair, rounds, false);
}

double pair_measure(struct pair *pair, rounds_fn *run)
{
    double seconds = method_measure(&pair->method, run, pair);
    progress_clear(&pair->progress);
    return seconds;
}
