/* The public calls for published values and the fence, which the control plane carries out. */
#include "runtime/api/publication.h"

#include "base/error.h"
#include "runtime/progress/argument.h"
#include "runtime/progress/result.h"

#include <string.h>

static rh_status check_name(const rh_context *rh, const char *function, const char *name)
{
    if (name && name[0] && strnlen(name, OOB_VALUE_NAME_MAX + 1) <= OOB_VALUE_NAME_MAX)
        return RH_OK;
    return argument_wrong(rh, function, "a name has 1 to %d bytes", OOB_VALUE_NAME_MAX);
}

/* ---- Changes ---- */

struct change_work {
    rh_context *rh;
    const char *function;
    const char *name;
    const void *value;
    size_t length;
    bool withdraws;
    const uint64_t *expected; /* or NULL */
    uint64_t request_id;      /* or 0 */
    rh_status status;
};

static rh_status check_change(const struct change_work *change)
{
    if (!argument_control(change->rh, change->function) ||
        check_name(change->rh, change->function, change->name) != RH_OK)
        return RH_INVALID;
    return change->value || !change->length
               ? RH_OK
               : argument_wrong(change->rh, change->function, "the value is NULL");
}

static void run_change(void *argument)
{
    struct change_work *change = argument;
    struct oob *oob = change->rh->oob;
    rh_error why;
    struct oob_value value = {.data = change->value, .length = change->length};
    if (change->expected)
        change->status = oob_change_if(oob, change->request_id, change->name, *change->expected,
                                       change->withdraws ? NULL : &value, &why);
    else if (change->withdraws)
        change->status = oob_withdraw(oob, change->name, &why);
    else
        change->status = oob_publish(oob, change->name, change->value, change->length, &why);
    if (change->status == RH_OK && change->request_id && !change->expected)
        oob_await_server(oob, change->request_id, change->name);
    if (change->status != RH_OK && change->status != RH_NOT_FOUND)
        log_error(&change->rh->log, "%s: %s", change->function, why.message);
}

static rh_status make_change(struct change_work *change)
{
    if (check_change(change) != RH_OK)
        return RH_INVALID;
    event_thread_call(&change->rh->event_thread, run_change, change);
    if (change->status != RH_OK)
        log_queue_settle(change->rh->log_queue);
    return change->status;
}

static void explain_change(const struct control_op *control_op, const char *peer_name, rh_error *why)
{
    (void)peer_name;
    error_append(why, "the server has not answered for \"%s\"", control_op->text);
    oob_explain_server(control_op->rh->oob, why);
}

static const struct control_op_kind change_kind = {.explain = explain_change};

static rh_status start_change(struct change_work *change, const rh_op *op, rh_request **request)
{
    struct call call;
    call_begin(&call, change->rh, change->function, op, 0, request);
    call_check(&call, !completion_is_unsignaled(call.completion),
               "it needs a request, a callback or a queue");
    struct control_op *control_op = control_op_open(&call, &change_kind, RH_ANY_PEER, change->name);
    if (!control_op)
        return call_end(&call);
    change->request_id = control_op->number;
    context_call(change->rh, run_change, change);
    control_op = change->status == RH_OK ? NULL : control_op_find(change->rh, change->request_id);
    if (control_op) {
        control_op_discard(&call, control_op);
        call.status = change->status;
        change->rh->log_is_due = true;
    }
    return call_end(&call);
}

rh_status rh_publish(rh_context *rh, const char *name, const void *value, size_t length)
{
    return make_change(&(struct change_work){
        .rh = rh, .function = "rh_publish", .name = name, .value = value, .length = length});
}

rh_status rh_publish_with_abi(int abi, rh_context *rh, const char *name, const void *value, size_t length,
                              const rh_op *op, rh_request **request)
{
    struct change_work change = {
        .rh = rh, .function = "rh_publish_with", .name = name, .value = value, .length = length};
    if (!argument_context(abi, rh) || check_change(&change) != RH_OK)
        return RH_INVALID;
    return start_change(&change, op, request);
}

rh_status rh_withdraw(rh_context *rh, const char *name)
{
    return make_change(
        &(struct change_work){.rh = rh, .function = "rh_withdraw", .name = name, .withdraws = true});
}

rh_status rh_withdraw_with_abi(int abi, rh_context *rh, const char *name, const rh_op *op,
                               rh_request **request)
{
    struct change_work change = {.rh = rh, .function = "rh_withdraw_with", .name = name, .withdraws = true};
    if (!argument_context(abi, rh) || check_change(&change) != RH_OK)
        return RH_INVALID;
    return start_change(&change, op, request);
}

rh_status rh_publish_if(rh_context *rh, const char *name, uint64_t expected, const void *value, size_t length,
                        const rh_op *op, rh_request **request)
{
    struct change_work change = {.rh = rh,
                                 .function = "rh_publish_if",
                                 .name = name,
                                 .value = value,
                                 .length = length,
                                 .expected = &expected};
    return check_change(&change) == RH_OK ? start_change(&change, op, request) : RH_INVALID;
}

rh_status rh_withdraw_if(rh_context *rh, const char *name, uint64_t expected, const rh_op *op,
                         rh_request **request)
{
    struct change_work change = {
        .rh = rh, .function = "rh_withdraw_if", .name = name, .withdraws = true, .expected = &expected};
    return check_change(&change) == RH_OK ? start_change(&change, op, request) : RH_INVALID;
}

static void run_await_all(void *argument)
{
    const struct change_work *change = argument;
    oob_await_server(change->rh->oob, change->request_id, "");
}

static void explain_all(const struct control_op *control_op, const char *peer_name, rh_error *why)
{
    (void)peer_name;
    error_append(why, "the server may lack the values that it was to keep");
    oob_explain_server(control_op->rh->oob, why);
}

void publication_deliver(rh_context *rh, int timeout_ms)
{
    static const struct control_op_kind kind = {.explain = explain_all};
    if (!rh->oob || !rh->settings.server_keeps)
        return;
    struct call call;
    rh_request *request;
    rh_result result;
    call_begin(&call, rh, "exit", NULL, 0, &request);
    struct control_op *control_op = control_op_open(&call, &kind, RH_ANY_PEER, "");
    if (control_op)
        context_call(rh, run_await_all, &(struct change_work){.rh = rh, .request_id = control_op->number});
    /* A wait of no time would give no diagnosis. */
    if (call_end(&call) == RH_OK && rh_wait(rh, request, MAX(timeout_ms, 1), &result) == RH_TIMEOUT)
        log_error(&rh->log, "exiting: %s", result.message);
}

/* ---- Watches, of which a lookup is one ---- */

struct watch_work {
    struct oob *oob;
    uint64_t request_id;
    rh_peer owner;
    uint64_t seen;
    char name[OOB_VALUE_NAME_MAX + 1];
};

static void run_watch(void *argument)
{
    const struct watch_work *work = argument;
    oob_lookup(work->oob, work->request_id, work->owner, work->name, work->seen);
}

static void run_cancel(void *argument)
{
    const struct watch_work *work = argument;
    oob_lookup_cancel(work->oob, work->request_id);
}

static void release_watch(struct control_op *control_op, rh_status status)
{
    struct watch_work work = {.oob = control_op->rh->oob, .request_id = control_op->number};
    if (status == RH_CANCELLED)
        event_thread_post(&control_op->rh->event_thread, run_cancel, &work, sizeof work);
}

static void explain_watch(const struct control_op *control_op, const char *peer_name, rh_error *why)
{
    const char *deed = control_op->seen ? "changed" : "published";
    if (control_op->request->peer != RH_ANY_PEER) {
        error_append(why, "%s has not %s \"%s\"", peer_name, deed, control_op->text);
        return;
    }
    error_append(why, "nobody is known to have %s \"%s\"", deed, control_op->text);
    oob_explain_server(control_op->rh->oob, why);
}

static const struct control_op_kind watch_kind = {release_watch, explain_watch, .cancellable = true};

/* Gives the control operation's number. */
static uint64_t start_watch(struct call *call, rh_peer owner, const char *name, uint64_t seen)
{
    rh_context *rh = call->rh;
    call_check_peer(call, owner, RH_ANY_PEER);
    struct control_op *control_op = control_op_open(call, &watch_kind, owner, name);
    if (!control_op)
        return 0;
    control_op->seen = seen;
    struct watch_work work = {rh->oob, control_op->number, owner, seen, ""};
    text_copy(work.name, sizeof work.name, name);
    if (!event_thread_post(&rh->event_thread, run_watch, &work, sizeof work))
        control_op_discard(call, control_op);
    return work.request_id;
}

rh_status rh_watch_abi(int abi, rh_context *rh, rh_peer peer, const char *name, uint64_t seen,
                       const rh_layout *buffer, const rh_op *op, rh_request **request)
{
    if (!argument_context(abi, rh))
        return RH_INVALID;
    struct call call;
    call_begin(&call, rh, "rh_watch", op, 0, request);
    if (call.status == RH_OK)
        call.status = check_name(rh, "rh_watch", name);
    call_check(&call, !completion_is_unsignaled(call.completion),
               "a watch needs a request, a callback or a queue");
    call_take_layout(&call, buffer);
    start_watch(&call, peer, name, seen);
    return call_end(&call);
}

struct lookup {
    struct wait wait;
    uint64_t request_id;
    rh_peer owner;
    const char *name;
    int timeout_ms;
    rh_error why;
};

static bool is_found(struct wait *wait)
{
    return !control_op_find(wait->rh, CONTAINER_OF(wait, struct lookup, wait)->request_id);
}

/* This runs on the event thread, behind the question. So a value that is known already is found even with no
 * time to wait. */
static void time_out(void *argument)
{
    struct lookup *lookup = argument;
    rh_context *rh = lookup->wait.rh;
    bool will_be_due = oob_lookup_time_out(rh->oob, lookup->request_id, lookup->owner, lookup->name);
    context_lock(rh);
    struct control_op *control_op = control_op_find(rh, lookup->request_id);
    if (control_op) {
        result_begin_timeout(rh, lookup->timeout_ms, &lookup->why);
        control_op_describe(control_op, &lookup->why);
    }
    if (control_op && !will_be_due)
        control_op_close(control_op, &lookup->why);
    context_unlock(rh);
}

/* Without a completion, so that a poll between two tries sleeps until the next is worth making. */
static void end_quietly(struct call *call, const struct lookup *lookup, rh_result *result)
{
    control_op_discard(call, control_op_find(call->rh, lookup->request_id));
    call->status = result_set(result, RH_TIMEOUT, lookup->why.message);
    if (result)
        result->peer = lookup->owner;
}

rh_status rh_lookup_abi(int abi, rh_context *rh, rh_peer peer, const char *name, void *buffer,
                        size_t capacity, int timeout_ms, rh_result *result)
{
    if (!argument_context(abi, rh) || check_name(rh, "rh_lookup", name) != RH_OK)
        return result_set(result, RH_INVALID, NULL);
    struct call call;
    rh_request *handle;
    call_begin(&call, rh, "rh_lookup", NULL, 0, &handle);
    call_take_buffer(&call, buffer, capacity);
    struct lookup lookup = {.wait = {.rh = rh, .is_over = is_found, .peer = RH_ANY_PEER},
                            .request_id = start_watch(&call, peer, name, 0),
                            .owner = peer,
                            .name = name,
                            .timeout_ms = timeout_ms};
    if (call.status != RH_OK)
        return result_set(result, call_end(&call), NULL);
    struct request *request = request_find(&rh->dp, handle);
    lookup.wait.awaited = handle;
    if (wait_until(&lookup.wait, timeout_ms) != RH_OK)
        context_call(rh, time_out, &lookup);
    if (is_found(&lookup.wait))
        call.status = request_reap(&rh->dp, request, result);
    else
        end_quietly(&call, &lookup, result);
    return call_end(&call);
}

/* ---- The fence ---- */

struct fencing {
    struct wait wait;
    rh_error *why;
};

static void start_fence(void *oob)
{
    oob_fence(oob);
}

static void explain_fence(void *argument)
{
    const struct fencing *fencing = argument;
    oob_explain_fence(fencing->wait.rh->oob, fencing->why);
}

static bool is_fenced(struct wait *wait)
{
    return wait->rh->fence.given;
}

static bool fence_is_free(struct wait *wait)
{
    return !wait->rh->fence_has_caller;
}

static rh_status fence(rh_context *rh, int timeout_ms, rh_error *why)
{
    struct fencing fencing = {{.rh = rh, .is_over = is_fenced, .peer = RH_ANY_PEER, .aim = WAIT_AT_FENCE},
                              why};
    if (!rh->fence.asked) {
        rh->fence.asked = true;
        context_call(rh, start_fence, rh->oob);
    }
    if (wait_until(&fencing.wait, timeout_ms) == RH_OK) {
        rh->fence.asked = false;
        rh->fence.given = false;
        return error_set(why, rh->fence.why.status, "%s", rh->fence.why.message);
    }
    result_begin_timeout(rh, timeout_ms, why);
    error_append(why, "the fence is ");
    if (why)
        context_call(rh, explain_fence, &fencing);
    return RH_TIMEOUT;
}

/* Each call is a fence of its own, so threads take turns. */
rh_status rh_fence(rh_context *rh, int timeout_ms, rh_error *why)
{
    if (!argument_control(rh, "rh_fence"))
        return error_set(why, RH_INVALID, "rh_fence: the context is NULL, or has no control plane");
    nanos deadline = clock_deadline(clock_now(), timeout_ms);
    context_lock(rh);
    rh_status status =
        wait_until(&(struct wait){.rh = rh, .is_over = fence_is_free, .peer = RH_ANY_PEER}, timeout_ms);
    if (status == RH_OK) {
        rh->fence_has_caller = true;
        status = fence(rh, clock_timeout_ms(clock_now(), deadline), why);
        rh->fence_has_caller = false;
        rh->dp.event_seq += !list_empty(&rh->waiters.all);
    } else {
        error_set(why, status, "another thread is still in its fence");
    }
    context_unlock(rh);
    return status;
}

struct lost_query {
    const struct oob *oob;
    int *ranks;
    size_t capacity;
    size_t *count;
};

static void list_lost(void *argument)
{
    const struct lost_query *query = argument;
    *query->count = oob_fence_lost(query->oob, query->ranks, query->capacity);
}

rh_status rh_fence_lost(rh_context *rh, int *ranks, size_t capacity, size_t *count)
{
    if (!argument_control(rh, "rh_fence_lost"))
        return RH_INVALID;
    if (!count || (capacity && !ranks))
        return argument_wrong(rh, "rh_fence_lost", "there is nowhere to put the list");
    event_thread_call(&rh->event_thread, list_lost, &(struct lost_query){rh->oob, ranks, capacity, count});
    return RH_OK;
}
