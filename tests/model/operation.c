#include "model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* An operation that a flush has completed has no result. */
static void conclude(struct operation *operation, const rh_result *result)
{
    must(!operation->done);
    if (result) {
        if (result->status != operation->status)
            fprintf(stderr, "%s: %s\n", rh_status_text(result->status), result->message);
        must(result->status == operation->status && result->user == operation);
        must(result->status == RH_CANCELLED ||
             (result->peer == operation->peer && result->length == operation->length));
        must(!operation->tag || (result->tag == operation->tag && result->immediate == operation->immediate));
    }
    must(!operation->content || holds(operation->remote_iov, operation->area, operation->content));
    free(operation->content);
    free(operation->area);
    operation->done = true;
}

static void on_completion(rh_context *rh, const rh_result *result)
{
    struct operation *operation = result->user;
    must(rh == operation->worker->rh);
    conclude(operation, result);
}

struct operation *operation_new(struct worker *worker, rh_peer peer, size_t length, unsigned ways)
{
    must(worker->count < OPERATIONS_MAX);
    struct operation *operation = &worker->operations[worker->count++];
    enum way way = roll(&worker->dice, ways);
    *operation = (struct operation){
        .worker = worker,
        .way = way,
        .op.callback = way == BY_CALLBACK ? on_completion : NULL,
        .op.queue = way == BY_QUEUE ? worker->queue : NULL,
        .op.user = operation,
        .remote_iov = roll_shape(&worker->dice, length),
        .area = malloc(2 * length + 1),
        .peer = peer,
        .length = length,
    };
    operation->layout = layout_of(operation->remote_iov, operation->area, &operation->list);
    return operation;
}

void operation_expect(struct operation *operation, const uint8_t *bytes)
{
    operation->content =
        memcpy(malloc(operation->remote_iov.length + 1), bytes, operation->remote_iov.length);
}

rh_request **operation_handle(struct operation *operation)
{
    return operation->way == BY_REQUEST ? &operation->request : NULL;
}

bool must_retry(const struct worker *worker, rh_status status)
{
    must(status == RH_OK || (status == RH_BUSY && rh_poll(worker->rh, PATIENCE) == RH_OK));
    return status == RH_BUSY;
}

static void wait_for(struct worker *worker, rh_request **requests, size_t count, rh_result *results)
{
    size_t index;
    switch (roll(&worker->dice, 3)) {
    case 0:
        rh_wait_all(worker->rh, requests, count, PATIENCE, results, NULL);
        break;
    case 1:
        for (size_t i = 0; i < count; i++)
            if (rh_test(worker->rh, requests[i], &results[i]) == RH_TIMEOUT)
                rh_wait(worker->rh, requests[i], PATIENCE, &results[i]);
        break;
    default:
        for (size_t i = 0; i < count; i++)
            rh_wait_any(worker->rh, requests, count, PATIENCE, &index, &results[i]);
    }
}

static void finish_requests(struct worker *worker)
{
    rh_request *requests[OPERATIONS_MAX];
    size_t count = 0;
    for (size_t i = 0; i < worker->count; i++)
        if (worker->operations[i].way == BY_REQUEST)
            requests[count++] = worker->operations[i].request;
    rh_result *results = malloc(count * sizeof *results + 1);
    wait_for(worker, requests, count, results);
    for (size_t i = 0; i < count; i++) {
        if (results[i].status == RH_TIMEOUT)
            give_up(results[i].message, __FILE__, __LINE__);
        conclude(results[i].user, &results[i]);
    }
    free(results);
}

static void read_queue(struct worker *worker)
{
    rh_result results[4];
    size_t count;
    must(rh_queue_read(worker->rh, worker->queue, results, COUNT_OF(results), PATIENCE, &count) == RH_OK);
    for (size_t i = 0; i < count; i++)
        conclude(results[i].user, &results[i]);
}

static void flush(struct worker *worker)
{
    rh_error why;
    bool all = roll(&worker->dice, 2);
    for (int peer = 0; peer < (all ? 1 : RANKS); peer++)
        if (rh_flush(worker->rh, all ? RH_ALL_PEERS : peer, PATIENCE, &why) != RH_OK)
            give_up(why.message, __FILE__, __LINE__);
    for (size_t i = 0; i < worker->count; i++)
        if (worker->operations[i].way == BY_FLUSH)
            conclude(&worker->operations[i], NULL);
}

void operations_finish(struct worker *worker)
{
    bool flush_first = roll(&worker->dice, 2);
    if (flush_first)
        flush(worker);
    finish_requests(worker);
    if (!flush_first)
        flush(worker);
    for (struct operation *operation = worker->operations; worker->count; operation++, worker->count--) {
        while (!operation->done && operation->way == BY_QUEUE)
            read_queue(worker);
        while (!operation->done)
            must(rh_poll(worker->rh, PATIENCE) == RH_OK);
        free(operation->list);
    }
}
