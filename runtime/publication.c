#include "runtime/publication.h"

#include "base/error.h"
#include "dataplane/handle.h"
#include "runtime/argument.h"
#include "runtime/result.h"

#include <string.h>

static rh_status check_name(const rh_context *rh, const char *function, const char *name)
{
    if (name && name[0] && strnlen(name, OOB_VALUE_NAME_MAX + 1) <= OOB_VALUE_NAME_MAX)
        return RH_OK;
    return argument_wrong(rh, function, "a name has 1 to %d bytes", OOB_VALUE_NAME_MAX);
}

struct publishing {
    struct oob *oob;
    const char *name;
    const void *value;
    size_t length;
    rh_error why;
};

static void publish(void *argument)
{
    struct publishing *errand = argument;
    errand->why.status = oob_publish(errand->oob, errand->name, errand->value, errand->length, &errand->why);
}

rh_status rh_publish(rh_context *rh, const char *name, const void *value, size_t length)
{
    if (!rh || check_name(rh, "rh_publish", name) != RH_OK)
        return RH_INVALID;
    if (!value && length)
        return argument_wrong(rh, "rh_publish", "the value is NULL");
    struct publishing errand = {.oob = rh->oob, .name = name, .value = value, .length = length};
    loop_call(&rh->loop, publish, &errand);
    if (errand.why.status != RH_OK)
        log_error(&rh->log, "rh_publish: %s", errand.why.message);
    return errand.why.status;
}

void publication_found(rh_context *rh, uint64_t ticket, const void *value, size_t length, const rh_error *why)
{
    struct request *request = request_find(&rh->dp, handle_from_id(ticket));
    if (!request || request->state == REQUEST_DONE)
        return;
    rh_error too_long;
    if (why->status == RH_OK) {
        request->length = length;
        layout_write(&request->memory, 0, value, MIN(length, request->memory.total));
    }
    if (request->length > request->memory.total) {
        error_set(&too_long, RH_TRUNCATED, "the value has %zu bytes, and the buffer only %zu", length,
                  (size_t)request->memory.total);
        why = &too_long;
    }
    request_complete_with(&rh->dp, request, why);
}

struct lookup {
    struct wait wait;
    struct request *request;
    uint64_t ticket;
    rh_peer owner;
    const char *name;
    char owner_name[CHANNEL_PEER_NAME_MAX];
};

static void start_lookup(void *argument)
{
    const struct lookup *lookup = argument;
    oob_lookup(lookup->wait.rh->oob, lookup->ticket, lookup->owner, lookup->name);
}

static void give_up_lookup(void *argument)
{
    struct lookup *lookup = argument;
    oob_lookup_cancel(lookup->wait.rh->oob, lookup->ticket);
    oob_peer_name(lookup->wait.rh->oob, lookup->owner, lookup->owner_name);
}

static bool is_found(struct wait *wait)
{
    return CONTAINER_OF(wait, struct lookup, wait)->request->state == REQUEST_DONE;
}

static rh_status look_up(struct lookup *lookup, int timeout_ms, rh_result *result)
{
    rh_context *rh = lookup->wait.rh;
    context_call(rh, start_lookup, lookup);
    if (wait_until(&lookup->wait, timeout_ms) != RH_OK)
        context_call(rh, give_up_lookup, lookup);
    if (!is_found(&lookup->wait)) {
        rh_error why;
        result_begin_timeout(rh, timeout_ms, &why);
        error_append(&why, "%s has not published \"%s\"", lookup->owner_name, lookup->name);
        request_complete_with(&rh->dp, lookup->request, &why);
    }
    return request_reap(&rh->dp, lookup->request, result);
}

rh_status rh_lookup_abi(int abi, rh_context *rh, rh_peer peer, const char *name, void *buffer,
                        size_t capacity, int timeout_ms, rh_result *result)
{
    if (!argument_context(abi, rh) || check_name(rh, "rh_lookup", name) != RH_OK)
        return result_set(result, RH_INVALID, NULL);
    struct lookup lookup = {
        {.rh = rh, .is_over = is_found, .peer = RH_ANY_PEER}, .owner = peer, .name = name};
    struct call call;
    rh_request *handle;
    call_begin(&call, rh, "rh_lookup", NULL, 0, &handle);
    call_check_peer(&call, peer, 0);
    call_take_buffer(&call, buffer, capacity);
    if (call.status == RH_OK && !(lookup.request = request_open(&rh->dp, REQUEST_FOREIGN, peer, call.order)))
        call.status = RH_NO_MEMORY;
    if (call.status != RH_OK)
        return result_set(result, call_end(&call), NULL);
    lookup.request->memory = call.memory;
    lookup.ticket = handle_id(handle);
    call.status = look_up(&lookup, timeout_ms, result);
    return call_end(&call);
}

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
    struct fencing fencing = {{.rh = rh, .is_over = is_fenced, .peer = RH_ANY_PEER}, why};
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
    if (!rh)
        return error_set(why, RH_INVALID, "rh_fence: the context is NULL");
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
