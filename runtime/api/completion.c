/* The public calls that wait for operations. Waits hold handles and not requests, so a request that two
 * threads wait for is reaped by one, and is an error to the other. */
#include "runtime/api/completion.h"

#include "base/error.h"
#include "dataplane/core/explain.h"
#include "dataplane/core/queue.h"
#include "dataplane/rma/cancel.h"
#include "dataplane/rma/flush.h"
#include "dataplane/tag/receive.h"
#include "dataplane/tag/send.h"
#include "runtime/progress/argument.h"
#include "runtime/progress/result.h"

struct request_wait {
    struct wait wait;
    rh_request *const *handles;
    size_t count;
    size_t at; /* the one that ended the wait, or else the first that holds it up */
};

static bool is_pending(const struct request *request)
{
    return request && request->state != REQUEST_DONE;
}

static rh_peer awaited_peer(const struct request *request)
{
    return request->kind == REQUEST_EXTERNAL ? RH_ANY_PEER : request->peer;
}

static FLATTEN bool all_are_done(struct wait *wait)
{
    struct request_wait *all = CONTAINER_OF(wait, struct request_wait, wait);
    for (; all->at < all->count; all->at++) {
        const struct request *request = request_find(&wait->rh->dp, all->handles[all->at]);
        if (is_pending(request)) {
            wait->peer = awaited_peer(request);
            wait->awaited = all->handles[all->at];
            return false;
        }
    }
    return true;
}

static bool any_is_done(struct wait *wait)
{
    struct request_wait *any = CONTAINER_OF(wait, struct request_wait, wait);
    for (any->at = 0; any->at < any->count; any->at++)
        if (any->handles[any->at] && !is_pending(request_find(&wait->rh->dp, any->handles[any->at])))
            return true;
    for (any->at = 0; !any->handles[any->at];)
        any->at++;
    wait->peer = awaited_peer(request_find(&wait->rh->dp, any->handles[any->at]));
    return false;
}

/* A test comes by far too often to be worth a diagnosis. */
static COLD rh_status time_out(const struct request_wait *waiting, int timeout_ms, rh_result *result)
{
    rh_context *rh = waiting->wait.rh;
    awaited_note_timeout(&waiting->wait, waiting->wait.awaited, timeout_ms);
    if (!result || timeout_ms == 0)
        return result_set(result, RH_TIMEOUT, NULL);
    const struct request *request = request_find(&rh->dp, waiting->handles[waiting->at]);
    rh_peer peer = request->peer;
    rh_error why;
    result_begin_timeout(rh, timeout_ms, &why);
    if (collectives_explain(rh, request, &peer, &why)) {
        result_explain_dialling(rh, peer, &why);
    } else if (!control_op_explain(rh, request, &why)) {
        explain_wait(request, &why);
        result_explain_dialling(rh, peer, &why);
    }
    result_set(result, RH_TIMEOUT, why.message);
    result->peer = peer;
    return RH_TIMEOUT;
}

static COLD rh_status no_such_request(rh_context *rh, const char *function, rh_result *result)
{
    static const char cause[] = "there is no such request; its end may have been reported already";
    return result_set(result, argument_wrong_locked(rh, function, cause), cause);
}

static rh_status reap(rh_context *rh, const char *function, const rh_request *handle, rh_result *result)
{
    struct request *request = request_find(&rh->dp, handle);
    return request ? request_reap(&rh->dp, request, result) : no_such_request(rh, function, result);
}

static NOINLINE FLATTEN rh_status await_one(rh_context *rh, rh_request *handle, int timeout_ms,
                                            rh_result *result)
{
    struct request_wait one = {{.rh = rh, .is_over = all_are_done}, &handle, 1, 0};
    return wait_prepared(&one.wait, timeout_ms) == RH_OK ? reap(rh, "rh_wait", handle, result)
                                                         : time_out(&one, timeout_ms, result);
}

FLATTEN rh_status rh_wait_abi(int abi, rh_context *rh, rh_request *request, int timeout_ms, rh_result *result)
{
    if (!argument_context(abi, rh))
        return result_set(result, RH_INVALID, NULL);
    context_lock(rh);
    wait_prepare(rh);
    struct request *found = request_find(&rh->dp, request);
    rh_status status = found && found->state == REQUEST_DONE ? request_reap(&rh->dp, found, result)
                                                             : await_one(rh, request, timeout_ms, result);
    context_unlock(rh);
    return status;
}

/* Returns how many there are, or -1 if one is wrong. */
static ssize_t count_requests(const rh_context *rh, rh_request *const *requests, size_t count)
{
    ssize_t found = 0;
    for (size_t i = 0; i < count; i++) {
        if (!requests || (requests[i] && !request_find(&rh->dp, requests[i])))
            return -1;
        found += requests[i] != NULL;
    }
    return found;
}

rh_status rh_wait_any_abi(int abi, rh_context *rh, rh_request **requests, size_t count, int timeout_ms,
                          size_t *index, rh_result *result)
{
    if (!argument_context(abi, rh))
        return result_set(result, RH_INVALID, NULL);
    struct request_wait any = {{.rh = rh, .is_over = any_is_done}, requests, count, 0};
    rh_status status;
    context_lock(rh);
    if (count_requests(rh, requests, count) <= 0) {
        status = no_such_request(rh, "rh_wait_any", result);
    } else if (wait_until(&any.wait, timeout_ms) != RH_OK) {
        status = time_out(&any, timeout_ms, result);
    } else {
        status = reap(rh, "rh_wait_any", requests[any.at], result);
        requests[any.at] = NULL;
        if (index)
            *index = any.at;
    }
    context_unlock(rh);
    return status;
}

static rh_status reap_all(rh_context *rh, rh_request **requests, size_t count, rh_result *results,
                          rh_error *why)
{
    rh_status first = error_clear(why);
    rh_result spare;
    for (size_t i = 0; i < count; i++) {
        rh_result *result = results ? &results[i] : why ? &spare : NULL;
        rh_status status =
            requests[i] ? reap(rh, "rh_wait_all", requests[i], result) : result_set(result, RH_OK, NULL);
        requests[i] = NULL;
        if (first == RH_OK && status != RH_OK)
            first = error_set(why, status, "%s", result ? result->message : "");
    }
    return first;
}

static COLD rh_status time_out_all(const struct request_wait *all, int timeout_ms, rh_result *results,
                                   rh_error *why)
{
    rh_result spare;
    rh_result *result = results ? &results[all->at] : why ? &spare : NULL;
    time_out(all, timeout_ms, result);
    return error_set(why, RH_TIMEOUT, "%s", result ? result->message : "");
}

FLATTEN rh_status rh_wait_all_abi(int abi, rh_context *rh, rh_request **requests, size_t count,
                                  int timeout_ms, rh_result *results, rh_error *why)
{
    if (!argument_context(abi, rh))
        return error_set(why, RH_INVALID, "rh_wait_all: the context is NULL");
    struct request_wait all = {{.rh = rh, .is_over = all_are_done}, requests, count, 0};
    context_lock(rh);
    rh_status status = count_requests(rh, requests, count) < 0 ? no_such_request(rh, "rh_wait_all", NULL)
                                                               : wait_until(&all.wait, timeout_ms);
    for (size_t i = 0; status != RH_OK && results && i < count; i++)
        result_set(&results[i], status, NULL);
    if (status == RH_OK)
        status = reap_all(rh, requests, count, results, why);
    else if (status == RH_TIMEOUT)
        time_out_all(&all, timeout_ms, results, why);
    else
        error_set(why, status, "rh_wait_all: there is no such request");
    context_unlock(rh);
    return status;
}

rh_status rh_cancel(rh_context *rh, rh_request *request)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    context_lock(rh);
    struct request *found = request_find_to_cancel(&rh->dp, request);
    rh_status status = found ? RH_OK : no_such_request(rh, "rh_cancel", NULL);
    if (found && (found->kind == REQUEST_PUT || found->kind == REQUEST_GET))
        status = rma_cancel(found) ? RH_OK : RH_NO_MEMORY;
    else if (found && found->kind == REQUEST_RECEIVE)
        receive_cancel(&rh->dp, found);
    else if (found && found->kind == REQUEST_SEND)
        send_cancel(found);
    else if (found && teams_cancel(&rh->collectives.teams, found))
        collectives_schedule(rh);
    else if (found)
        control_op_cancel(rh, found);
    context_unlock(rh);
    return status;
}

struct flush_wait {
    struct wait wait;
    struct request *flush;
};

static bool is_flushed(struct wait *wait)
{
    return CONTAINER_OF(wait, struct flush_wait, wait)->flush->state == REQUEST_DONE;
}

static COLD void explain_flush(rh_context *rh, rh_peer peer, int timeout_ms, rh_error *why)
{
    result_begin_timeout(rh, timeout_ms, why);
    list_for_each (endpoint, &rh->dp.all, struct endpoint, in_all) {
        if ((peer == RH_ALL_PEERS || peer == endpoint->peer) && !list_empty(&endpoint->flushable)) {
            explain_endpoint(endpoint, why);
            if (timeout_ms)
                result_explain_dialling(rh, endpoint->peer, why);
            return;
        }
    }
}

rh_status completion_await_flush(rh_context *rh, rh_peer peer, int timeout_ms)
{
    struct flush_wait flushing = {{.rh = rh, .is_over = is_flushed, .peer = peer, .aim = WAIT_TO_FLUSH},
                                  dataplane_flush(&rh->dp, peer)};
    if (!flushing.flush)
        return RH_NO_MEMORY;
    rh_status status = wait_until(&flushing.wait, timeout_ms);
    request_abandon(&rh->dp, flushing.flush);
    return status;
}

static rh_status flush(rh_context *rh, rh_peer peer, int timeout_ms, rh_error *why)
{
    bool has_control = !list_empty(&rh->control_tx.quiet);
    uint64_t last_order = rh->control_tx.last_order;
    bool has_collectives = peer == RH_ALL_PEERS && !list_empty(&rh->collectives.unsignaled);
    nanos began = has_control || has_collectives ? clock_now() : 0;
    if (has_collectives && collectives_await_unsignaled(rh, timeout_ms, why) != RH_OK)
        return RH_TIMEOUT;
    int left_ms =
        has_collectives ? clock_timeout_ms(clock_now(), clock_deadline(began, timeout_ms)) : timeout_ms;
    rh_status status = completion_await_flush(rh, peer, left_ms);
    if (status == RH_NO_MEMORY)
        return error_no_memory(why);
    if (status != RH_OK) {
        explain_flush(rh, peer, timeout_ms, why);
        return status;
    }
    if (has_control && control_tx_await(rh, peer, last_order, timeout_ms, began, why) != RH_OK)
        return RH_TIMEOUT;
    status = flush_outcome(&rh->dp, peer, why);
    return status == RH_OK ? control_tx_outcome(rh, peer, why) : status;
}

rh_status rh_flush(rh_context *rh, rh_peer peer, int timeout_ms, rh_error *why)
{
    if (!context_is_usable(rh))
        return error_set(why, RH_INVALID, "rh_flush: the context is NULL");
    context_lock(rh);
    rh_status status = argument_peer(rh, "rh_flush", peer, RH_ALL_PEERS) == RH_OK
                           ? flush(rh, peer, timeout_ms, why)
                           : error_set(why, RH_INVALID, "rh_flush: there is no such peer");
    context_unlock(rh);
    return status;
}

rh_status rh_queue_create(rh_context *rh, rh_queue **queue)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    if (!queue)
        return argument_wrong(rh, "rh_queue_create", "there is nowhere to put the queue");
    context_lock(rh);
    rh_status status = queue_create(&rh->dp, queue);
    context_unlock(rh);
    return status;
}

rh_status rh_queue_destroy(rh_context *rh, rh_queue *queue)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    context_lock(rh);
    rh_status status = queue_destroy(&rh->dp, queue);
    context_unlock(rh);
    return status == RH_INVALID ? argument_wrong(rh, "rh_queue_destroy", "there is no such queue") : status;
}

struct queue_wait {
    struct wait wait;
    rh_queue *handle;
};

static bool has_completion(struct wait *wait)
{
    const struct queue *queue =
        queue_find(&wait->rh->dp, CONTAINER_OF(wait, struct queue_wait, wait)->handle);
    return !queue || !list_empty(&queue->done);
}

rh_status rh_queue_read_abi(int abi, rh_context *rh, rh_queue *queue, rh_result *results, size_t capacity,
                            int timeout_ms, size_t *count)
{
    if (!argument_context(abi, rh))
        return RH_INVALID;
    if (!results || !capacity || !count)
        return argument_wrong(rh, "rh_queue_read", "there is nowhere to put the completions");
    struct queue_wait reading = {{.rh = rh, .is_over = has_completion, .peer = RH_ALL_PEERS}, queue};
    context_lock(rh);
    rh_status status = wait_until(&reading.wait, timeout_ms);
    if (status == RH_TIMEOUT)
        awaited_note_timeout(&reading.wait, NULL, timeout_ms);
    struct queue *found = queue_find(&rh->dp, queue);
    *count = found ? queue_read(&rh->dp, found, results, capacity) : 0;
    context_unlock(rh);
    return found ? status : argument_wrong(rh, "rh_queue_read", "there is no such queue");
}

bool completion_describe(const struct wait *wait, struct awaited *awaited)
{
    if (wait->is_over == has_completion) {
        awaited->queue = CONTAINER_OF(wait, struct queue_wait, wait)->handle;
        return true;
    }
    if (wait->is_over != all_are_done && wait->is_over != any_is_done)
        return false;
    const struct request_wait *waiting = CONTAINER_OF(wait, struct request_wait, wait);
    awaited->handles = waiting->handles;
    awaited->count = waiting->count;
    awaited->needs_all = wait->is_over == all_are_done;
    return true;
}
