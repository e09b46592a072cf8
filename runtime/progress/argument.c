#include "runtime/progress/argument.h"

#include "dataplane/core/queue.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

static const char needs_control[] = "it needs the control plane, which RH_OWN_RAILS leaves out";

static PRINTF_LIKE(3, 0) void log_wrong(const rh_context *rh, const char *function, const char *format,
                                        va_list arguments)
{
    char text[RH_DIAGNOSIS_MAX];
    vsnprintf(text, sizeof text, format, arguments);
    log_error(&rh->log, "%s: %s", function, text);
}

rh_status argument_wrong(const rh_context *rh, const char *function, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_wrong(rh, function, format, arguments);
    va_end(arguments);
    log_queue_settle(rh->log_queue);
    return RH_INVALID;
}

rh_status argument_wrong_locked(rh_context *rh, const char *function, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_wrong(rh, function, format, arguments);
    va_end(arguments);
    rh->log_is_due = true;
    return RH_INVALID;
}

static NOINLINE rh_status check_outside_peer(rh_context *rh, const char *function, rh_peer peer)
{
    if (context_knows(rh, peer))
        return RH_OK;
    return argument_wrong_locked(rh, function, "there is no peer %" PRId64 "; the job has ranks 0 to %d%s",
                                 peer, rh->identity.size - 1,
                                 rh->tombstones.count ? ", and a process that has ended is forgotten" : "");
}

rh_status argument_peer(rh_context *rh, const char *function, rh_peer peer, rh_peer also)
{
    bool is_rank = (uint64_t)peer < (uint64_t)rh->identity.size;
    return is_rank || (also && peer == also) ? RH_OK : check_outside_peer(rh, function, peer);
}

bool argument_control(const rh_context *rh, const char *function)
{
    if (!context_is_usable(rh))
        return false;
    if (!rh->oob)
        argument_wrong(rh, function, "%s", needs_control);
    return rh->oob;
}

void call_check(struct call *call, bool holds, const char *otherwise)
{
    if (UNLIKELY(!holds) && call->status == RH_OK)
        call->status = argument_wrong_locked(call->rh, call->function, "%s", otherwise);
}

void call_check_control(struct call *call)
{
    call_check(call, call->rh->oob, needs_control);
}

static void check_op(struct call *call, const rh_op *op, unsigned flags)
{
    call_check(call, !(op->flags & ~flags), "a flag does not apply to this operation");
    call_check(call, !op->callback || !op->queue,
               "an operation reports to a callback or a queue, not to both");
    call_check(call, !op->queue || queue_find(&call->rh->dp, op->queue), "there is no such queue");
    call_check(call, !op->immediate || flags & (RH_MATCHED | RH_NOTIFY),
               "this operation carries no immediate");
    call_check(call, !op->header_length || flags & RH_MATCHED, "this operation carries no header");
    call_check(call, !op->header_length || op->header, "the header is NULL");
    call_check(call, op->header_length <= RH_HEADER_MAX, "the header is longer than RH_HEADER_MAX");
}

void call_begin(struct call *call, rh_context *rh, const char *function, const rh_op *op, unsigned flags,
                rh_request **request)
{
    call->rh = rh;
    call->function = function;
    call->retried = false;
    call->completion = op ? (struct completion){op, request} : completion_plain(request);
    call->memory.pieces = NULL;
    call->memory.guarded = false;
    call->target.offsets.pieces = NULL;
    context_lock_to_start(rh);
    call->status = rh->dp.leaving ? RH_CANCELLED : RH_OK;
    if (op)
        check_op(call, op, flags);
}

void call_begin_late(struct call *call, rh_context *rh, const char *function, const rh_op *op,
                     rh_request **request)
{
    call_begin(call, rh, function, op, 0, request);
    if (call->status != RH_CANCELLED || rh->leave.given)
        return;
    call->status = RH_OK;
    check_op(call, call->completion.op, 0);
}

void call_check_peer(struct call *call, rh_peer peer, rh_peer also)
{
    if (call->status == RH_OK)
        call->status = argument_peer(call->rh, call->function, peer, also);
}

void call_take_buffer(struct call *call, const void *base, size_t length)
{
    call_check(call, base || !length, "the buffer is NULL");
    call_check(call, argument_is_buffer(base, length), "the length is impossible");
    layout_set_range(&call->memory, (uintptr_t)base, length);
}

static bool begin_list(struct call *call, struct layout *layout, size_t count)
{
    call_check(call, count <= UINT32_MAX, "the number of pieces is impossible");
    if (call->status == RH_OK && !layout_list(layout, &call->rh->dp.pool, count))
        call->status = RH_NO_MEMORY;
    return call->status == RH_OK;
}

static NOINLINE void take_pieces(struct call *call, const rh_layout *layout)
{
    bool possible = true;
    if (!layout->pieces) {
        call_check(call, layout->base || !layout->count || layout->stride, "the list of pieces is NULL");
        possible = layout_strided(&call->memory, (uintptr_t)layout->base, layout->length, layout->stride,
                                  layout->count);
        call_check(call, !possible || layout->base || !call->memory.total, "the buffer is NULL");
    } else if (begin_list(call, &call->memory, layout->count)) {
        for (size_t i = 0; i < layout->count && possible; i++) {
            const struct iovec *piece = &layout->pieces[i];
            call_check(call, piece->iov_base || !piece->iov_len, "a piece is NULL");
            possible = layout_add(&call->memory, (uintptr_t)piece->iov_base, piece->iov_len);
        }
    }
    if (call->status == RH_OK)
        call_check(call, possible && call->memory.total <= PTRDIFF_MAX, "the layout's size is impossible");
}

void call_take_layout(struct call *call, const rh_layout *layout)
{
    call_check(call, layout, "the layout is NULL");
    if (call->status != RH_OK)
        return;
    if (!layout->pieces && layout->count == 1 && argument_is_buffer(layout->base, layout->length)) {
        layout_set_range(&call->memory, (uintptr_t)layout->base, layout->length);
        return;
    }
    struct call copy = {.rh = call->rh, .function = call->function}; /* for the reason given at LAYOUT_PASS */
    take_pieces(&copy, layout);
    call->status = copy.status;
    layout_move(&call->memory, &copy.memory);
}

/* Offsets that wrap are for the target to refuse, like any others that are out of bounds. */
void call_take_range(struct call *call, rh_peer peer, const rh_key *key, uint64_t offset)
{
    struct target *target = &call->target;
    bool wraps = __builtin_add_overflow(offset, call->memory.total, &target->end_offset);
    target->end_offset |= wraps ? UINT64_MAX : 0;
    layout_set_range(&target->offsets, wraps ? 0 : offset, call->memory.total);
    target->peer = peer;
    target->rkey = frame_rkey_of(key);
}

void call_take_remote(struct call *call, rh_peer peer, const rh_remote *remote)
{
    struct target *target = &call->target;
    call_check(call, remote, "the remote side is NULL");
    if (call->status != RH_OK)
        return;
    if (!remote->extents && remote->count == 1 && remote->length == call->memory.total) {
        call_take_range(call, peer, &remote->key, remote->offset);
        return;
    }
    bool fits = true;
    uint64_t total = 0;
    if (!remote->extents) {
        call_check(call, !__builtin_mul_overflow(remote->length, remote->count, &total),
                   "the remote size is impossible");
        fits =
            layout_strided(&target->offsets, remote->offset, remote->length, remote->stride, remote->count);
    } else if (begin_list(call, &target->offsets, remote->count)) {
        for (size_t i = 0; i < remote->count; i++) {
            const rh_extent *extent = &remote->extents[i];
            call_check(call, !__builtin_add_overflow(total, extent->length, &total),
                       "the remote size is impossible");
            fits = fits && layout_add(&target->offsets, extent->offset, extent->length);
        }
    }
    if (call->status == RH_OK && total != call->memory.total)
        call->status = argument_wrong_locked(
            call->rh, call->function, "the local side has %" PRIu64 " bytes, and the remote side %" PRIu64,
            call->memory.total, total);
    if (call->status != RH_OK)
        return;
    if (!fits) {
        layout_free(&target->offsets, &call->rh->dp.pool);
        target->offsets = layout_range(0, total);
    }
    target->peer = peer;
    target->rkey = frame_rkey_of(&remote->key);
    target->end_offset = fits ? layout_end(&target->offsets) : UINT64_MAX;
}

bool call_retries(struct call *call)
{
    struct dataplane *dp = &call->rh->dp;
    if (!UNLIKELY(dp->wants_reading) || call->retried)
        return false;
    call->retried = true;
    wait_look(call->rh);
    if (call->status != RH_BUSY)
        return false;
    call->status = RH_OK;
    return true;
}

rh_status call_end(struct call *call)
{
    struct pool *pool = &call->rh->dp.pool;
    layout_free(&call->memory, pool);
    layout_free(&call->target.offsets, pool);
    context_unlock(call->rh);
    if (call->status != RH_OK && call->completion.handle)
        *call->completion.handle = NULL;
    return call->status;
}
