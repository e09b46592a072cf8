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

struct change_errand {
    rh_context *rh;
    const char *function;
    const char *name;
    const void *value;
    size_t length;
    bool withdraws;
    uint64_t ticket; /* or 0 */
    rh_status status;
};

static rh_status check_change(const struct change_errand *change)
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
    struct change_errand *change = argument;
    struct oob *oob = change->rh->oob;
    rh_error why;
    change->status = change->withdraws ? oob_withdraw(oob, change->name, &why)
                                       : oob_publish(oob, change->name, change->value, change->length, &why);
    if (change->status == RH_OK && change->ticket)
        oob_await_server(oob, change->ticket, change->name);
    if (change->status != RH_OK && change->status != RH_NOT_FOUND)
        log_error(&change->rh->log, "%s: %s", change->function, why.message);
}

static rh_status make_change(struct change_errand *change)
{
    if (check_change(change) != RH_OK)
        return RH_INVALID;
    loop_call(&change->rh->loop, run_change, change);
    if (change->status != RH_OK)
        log_queue_settle(change->rh->log_queue);
    return change->status;
}

static void explain_change(const struct ticket *ticket, const char *peer_name, rh_error *why)
{
    (void)peer_name;
    error_append(why, "the server has not answered for \"%s\"", ticket->text);
    oob_explain_server(ticket->rh->oob, why);
}

static const struct ticket_kind change_kind = {.explain = explain_change};

static rh_status start_change(struct change_errand *change, const rh_op *op, rh_request **request)
{
    struct call call;
    call_begin(&call, change->rh, change->function, op, 0, request);
    call_check(&call, !order_is_quiet(call.order), "it needs a request, a callback or a queue");
    struct ticket *ticket = ticket_open(&call, &change_kind, RH_ANY_PEER, change->name);
    if (!ticket)
        return call_end(&call);
    change->ticket = ticket->number;
    context_call(change->rh, run_change, change);
    ticket = change->status == RH_OK ? NULL : ticket_find(change->rh, change->ticket);
    if (ticket) {
        ticket_discard(&call, ticket);
        call.status = change->status;
        change->rh->log_is_due = true;
    }
    return call_end(&call);
}

rh_status rh_publish(rh_context *rh, const char *name, const void *value, size_t length)
{
    return make_change(&(struct change_errand){
        .rh = rh, .function = "rh_publish", .name = name, .value = value, .length = length});
}

rh_status rh_publish_with_abi(int abi, rh_context *rh, const char *name, const void *value, size_t length,
                              const rh_op *op, rh_request **request)
{
    struct change_errand change = {
        .rh = rh, .function = "rh_publish_with", .name = name, .value = value, .length = length};
    if (!argument_context(abi, rh) || check_change(&change) != RH_OK)
        return RH_INVALID;
    return start_change(&change, op, request);
}

rh_status rh_withdraw(rh_context *rh, const char *name)
{
    return make_change(
        &(struct change_errand){.rh = rh, .function = "rh_withdraw", .name = name, .withdraws = true});
}

rh_status rh_withdraw_with_abi(int abi, rh_context *rh, const char *name, const rh_op *op,
                               rh_request **request)
{
    struct change_errand change = {.rh = rh, .function = "rh_withdraw_with", .name = name, .withdraws = true};
    if (!argument_context(abi, rh) || check_change(&change) != RH_OK)
        return RH_INVALID;
    return start_change(&change, op, request);
}

static void run_await_all(void *argument)
{
    const struct change_errand *change = argument;
    oob_await_server(change->rh->oob, change->ticket, "");
}

static void explain_all(const struct ticket *ticket, const char *peer_name, rh_error *why)
{
    (void)peer_name;
    error_append(why, "the server may lack the values that it was to keep");
    oob_explain_server(ticket->rh->oob, why);
}

void publication_deliver(rh_context *rh, int timeout_ms)
{
    static const struct ticket_kind kind = {.explain = explain_all};
    if (!rh->oob || !rh->settings.server_keeps)
        return;
    struct call call;
    rh_request *request;
    rh_result result;
    call_begin(&call, rh, "exit", NULL, 0, &request);
    struct ticket *ticket = ticket_open(&call, &kind, RH_ANY_PEER, "");
    if (ticket)
        context_call(rh, run_await_all, &(struct change_errand){.rh = rh, .ticket = ticket->number});
    /* A wait of no time would give no diagnosis. */
    if (call_end(&call) == RH_OK && rh_wait(rh, request, MAX(timeout_ms, 1), &result) == RH_TIMEOUT)
        log_error(&rh->log, "exiting: %s", result.message);
}

/* ---- Watches, of which a lookup is one ---- */

struct watch_errand {
    struct oob *oob;
    uint64_t ticket;
    rh_peer owner;
    uint64_t seen;
    char name[OOB_VALUE_NAME_MAX + 1];
};

static void run_watch(void *argument)
{
    const struct watch_errand *errand = argument;
    oob_lookup(errand->oob, errand->ticket, errand->owner, errand->name, errand->seen);
}

static void run_cancel(void *argument)
{
    const struct watch_errand *errand = argument;
    oob_lookup_cancel(errand->oob, errand->ticket);
}

static void release_watch(struct ticket *ticket, rh_status status)
{
    struct watch_errand errand = {.oob = ticket->rh->oob, .ticket = ticket->number};
    if (status == RH_CANCELLED)
        loop_post(&ticket->rh->loop, run_cancel, &errand, sizeof errand);
}

static void explain_watch(const struct ticket *ticket, const char *peer_name, rh_error *why)
{
    const char *deed = ticket->seen ? "changed" : "published";
    if (ticket->request->peer != RH_ANY_PEER) {
        error_append(why, "%s has not %s \"%s\"", peer_name, deed, ticket->text);
        return;
    }
    error_append(why, "nobody is known to have %s \"%s\"", deed, ticket->text);
    oob_explain_server(ticket->rh->oob, why);
}

static const struct ticket_kind watch_kind = {release_watch, explain_watch, .cancellable = true};

/* Gives the ticket's number. */
static uint64_t start_watch(struct call *call, rh_peer owner, const char *name, uint64_t seen)
{
    rh_context *rh = call->rh;
    call_check_peer(call, owner, RH_ANY_PEER);
    struct ticket *ticket = ticket_open(call, &watch_kind, owner, name);
    if (!ticket)
        return 0;
    ticket->seen = seen;
    struct watch_errand errand = {rh->oob, ticket->number, owner, seen, ""};
    text_copy(errand.name, sizeof errand.name, name);
    if (!loop_post(&rh->loop, run_watch, &errand, sizeof errand))
        ticket_discard(call, ticket);
    return errand.ticket;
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
    call_check(&call, !order_is_quiet(call.order), "a watch needs a request, a callback or a queue");
    call_take_layout(&call, buffer);
    start_watch(&call, peer, name, seen);
    return call_end(&call);
}

struct lookup {
    struct wait wait;
    uint64_t ticket;
    rh_peer owner;
    const char *name;
    int timeout_ms;
    rh_error why;
};

static bool is_found(struct wait *wait)
{
    return !ticket_find(wait->rh, CONTAINER_OF(wait, struct lookup, wait)->ticket);
}

/* This runs on the loop's thread, behind the question. So a value that is known already is found even with no
 * time to wait. */
static void time_out(void *argument)
{
    struct lookup *lookup = argument;
    rh_context *rh = lookup->wait.rh;
    bool will_be_due = oob_lookup_time_out(rh->oob, lookup->ticket, lookup->owner, lookup->name);
    context_lock(rh);
    struct ticket *ticket = ticket_find(rh, lookup->ticket);
    if (ticket) {
        result_begin_timeout(rh, lookup->timeout_ms, &lookup->why);
        ticket_describe(ticket, &lookup->why);
    }
    if (ticket && !will_be_due)
        ticket_close(ticket, &lookup->why);
    context_unlock(rh);
}

/* Without a completion, so that a poll between two tries sleeps until the next is worth making. */
static void end_quietly(struct call *call, const struct lookup *lookup, rh_result *result)
{
    ticket_discard(call, ticket_find(call->rh, lookup->ticket));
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
                            .ticket = start_watch(&call, peer, name, 0),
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
        rh->dp.news += !list_empty(&rh->waiters.all);
    } else {
        error_set(why, status, "another thread is still in its fence");
    }
    context_unlock(rh);
    return status;
}
