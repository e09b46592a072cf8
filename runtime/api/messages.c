/* The public calls for messages, handlers and fragments. */
#include "base/error.h"
#include "dataplane/core/handle.h"
#include "dataplane/tag/fragment.h"
#include "dataplane/tag/handler.h"
#include "dataplane/tag/receive.h"
#include "dataplane/tag/send.h"
#include "runtime/progress/argument.h"
#include "runtime/progress/result.h"

#include <inttypes.h>

static void send_checked(struct call *call, rh_peer peer, uint64_t tag, void *fragment)
{
    call_check_peer(call, peer, 0);
    while (call->status == RH_OK) {
        call->status = send_start(&call->rh->dp, peer, tag, &call->memory, fragment, call->completion);
        if (!call_retries(call))
            break;
    }
}

FLATTEN rh_status rh_send(rh_context *rh, rh_peer peer, uint64_t tag, const void *data, size_t length,
                          rh_request **request)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    struct call call;
    call_begin(&call, rh, "rh_send", NULL, 0, request);
    call_take_buffer(&call, data, length);
    send_checked(&call, peer, tag, NULL);
    return call_end(&call);
}

FLATTEN rh_status rh_send_with_abi(int abi, rh_context *rh, rh_peer peer, uint64_t tag, const rh_layout *data,
                                   const rh_op *op, rh_request **request)
{
    if (!argument_context(abi, rh))
        return RH_INVALID;
    struct call call;
    call_begin(&call, rh, "rh_send_with", op, SEND_FLAGS, request);
    call_take_layout(&call, data);
    send_checked(&call, peer, tag, NULL);
    return call_end(&call);
}

static void check_reports(struct call *call)
{
    call_check(call, !completion_is_unsignaled(call->completion),
               "a receive needs a request, a callback or a queue");
}

static rh_status receive_checked(struct call *call, const struct pattern *pattern)
{
    check_reports(call);
    call_check_peer(call, pattern->peer, RH_ANY_PEER);
    if (call->status == RH_OK)
        call->status = receive_start(&call->rh->dp, pattern, &call->memory, call->completion);
    return call_end(call);
}

FLATTEN rh_status rh_recv(rh_context *rh, rh_peer peer, uint64_t tag, uint64_t mask, void *buffer,
                          size_t capacity, rh_request **request)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    struct call call;
    call_begin(&call, rh, "rh_recv", NULL, 0, request);
    call_take_buffer(&call, buffer, capacity);
    return receive_checked(&call, &(struct pattern){peer, tag, mask, false});
}

FLATTEN rh_status rh_recv_with_abi(int abi, rh_context *rh, rh_peer peer, uint64_t tag, uint64_t mask,
                                   const rh_layout *buffer, const rh_op *op, rh_request **request)
{
    if (!argument_context(abi, rh))
        return RH_INVALID;
    struct call call;
    call_begin(&call, rh, "rh_recv_with", op, 0, request);
    call_take_layout(&call, buffer);
    return receive_checked(&call, &(struct pattern){peer, tag, mask, false});
}

rh_status rh_recv_claimed_abi(int abi, rh_context *rh, rh_claim *claim, const rh_layout *buffer,
                              const rh_op *op, rh_request **request)
{
    if (!argument_context(abi, rh))
        return RH_INVALID;
    struct call call;
    call_begin(&call, rh, "rh_recv_claimed", op, 0, request);
    call_check(&call, handle_find(&rh->dp, HANDLE_CLAIM, claim), "there is no such claim; it may be used up");
    bool unreported = !buffer && completion_is_unsignaled(call.completion);
    if (!unreported)
        check_reports(&call);
    if (buffer)
        call_take_layout(&call, buffer);
    if (call.status == RH_OK)
        call.status = buffer ? receive_claimed(&rh->dp, claim, &call.memory, call.completion)
                             : receive_discard(&rh->dp, claim, call.completion);
    return call_end(&call);
}

struct probe {
    struct wait wait;
    struct pattern pattern;
};

static bool probe_is_over(struct wait *wait)
{
    const struct probe *probe = CONTAINER_OF(wait, struct probe, wait);
    return receive_probe(&wait->rh->dp, &probe->pattern, NULL, NULL) != RH_TIMEOUT;
}

static COLD void explain_probe(rh_context *rh, const struct pattern *pattern, int timeout_ms,
                               rh_result *result)
{
    const struct endpoint *endpoint = endpoint_find(&rh->dp, pattern->peer);
    rh_error why;
    result_begin_timeout(rh, timeout_ms, &why);
    if (pattern->mask == RH_ANY_TAG)
        error_append(&why, "no message has come");
    else
        error_append(&why, "no message with tag %#" PRIx64 " has come", pattern->tag);
    if (endpoint)
        error_append(&why, " from %s", endpoint_name(endpoint));
    else if (pattern->peer != RH_ANY_PEER)
        error_append(&why, " from rank %" PRId64, pattern->peer);
    result_explain_dialling(rh, pattern->peer, &why);
    result_set(result, RH_TIMEOUT, why.message);
}

rh_status rh_probe_abi(int abi, rh_context *rh, rh_peer peer, uint64_t tag, uint64_t mask, int timeout_ms,
                       rh_claim **claim, rh_result *result)
{
    if (!argument_context(abi, rh))
        return result_set(result, RH_INVALID, NULL);
    struct probe probe = {{.rh = rh, .is_over = probe_is_over, .peer = peer, .aim = WAIT_TO_PROBE},
                          {peer, tag, mask, false}};
    context_lock(rh);
    rh_status status = argument_peer(rh, "rh_probe", peer, RH_ANY_PEER);
    if (status == RH_OK)
        status = wait_until(&probe.wait, timeout_ms);
    result_set(result, status, NULL);
    if (status == RH_TIMEOUT && timeout_ms && result)
        explain_probe(rh, &probe.pattern, timeout_ms, result);
    if (status == RH_OK && (status = receive_probe(&rh->dp, &probe.pattern, claim, result)) != RH_OK) {
        rh_error why;
        result_set(result, status, dataplane_peer_status(&rh->dp, peer, &why) == status ? why.message : NULL);
    }
    context_unlock(rh);
    return status;
}

rh_status rh_handler_set(rh_context *rh, uint64_t tag, rh_handler_fn *handler, void *user)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    context_lock(rh);
    rh_status status = handler_set(&rh->dp, tag, handler, user);
    context_unlock(rh);
    return status;
}

rh_status rh_fragment_take(rh_context *rh, rh_fragment **fragment, void **data)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    struct call call;
    call_begin(&call, rh, "rh_fragment_take", NULL, 0, NULL);
    call_check(&call, fragment && data, "there is nowhere to put the fragment");
    while (call.status == RH_OK) {
        call.status = fragment_take(&rh->dp, fragment, data);
        if (!call_retries(&call))
            break;
    }
    return call_end(&call);
}

rh_status rh_fragment_give(rh_context *rh, rh_fragment *fragment)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    context_lock(rh);
    rh_status status = fragment_give(&rh->dp, fragment);
    context_unlock(rh);
    return status == RH_OK ? RH_OK : argument_wrong(rh, "rh_fragment_give", "there is no such fragment");
}

rh_status rh_fragment_send_abi(int abi, rh_context *rh, rh_peer peer, uint64_t tag, rh_fragment *fragment,
                               size_t length, const rh_op *op, rh_request **request)
{
    if (!argument_context(abi, rh))
        return RH_INVALID;
    struct call call;
    call_begin(&call, rh, "rh_fragment_send", op, SEND_FLAGS, request);
    void *data = handle_find(&rh->dp, HANDLE_FRAGMENT, fragment);
    call_check(&call, data, "there is no such fragment");
    call_check(&call, length <= rh->settings.data.fragment_size, "the length is more than a fragment holds");
    call_take_buffer(&call, data, length);
    send_checked(&call, peer, tag, data);
    if (call.status == RH_OK)
        handle_close(&rh->dp, HANDLE_FRAGMENT, fragment);
    return call_end(&call);
}

rh_status rh_context_limits_abi(int abi, rh_context *rh, rh_limits *limits)
{
    if (!argument_context(abi, rh))
        return RH_INVALID;
    if (!limits)
        return argument_wrong(rh, "rh_context_limits", "there is nowhere to put the limits");
    *limits = (rh_limits){rh->dp.copy_limit, rh->settings.data.eager_limit, rh->settings.data.fragment_size};
    return RH_OK;
}
