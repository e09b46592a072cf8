#include "dataplane/rma/initiator.h"

#include "dataplane/core/guard.h"
#include "dataplane/core/operation.h"
#include "dataplane/core/remote_iov.h"
#include "dataplane/rail/rail_set.h"
#include "dataplane/rail/stripe.h"
#include "dataplane/rail/tx.h"
#include "dataplane/rma/atomic.h"
#include "dataplane/rma/mapped.h"
#include "dataplane/tag/send.h"

#include <string.h>

static struct endpoint *admit(struct dataplane *dp, rh_peer peer, struct completion completion,
                              rh_status *status)
{
    struct endpoint *endpoint = endpoint_open_for(dp, peer, status);
    if (!endpoint)
        return NULL;
    if (endpoint->rma.accesses >= ACCESSES_AHEAD || !endpoint_has_room(endpoint)) {
        dp->wants_reading = true;
        *status = RH_BUSY;
        return NULL;
    }
    if (completion_is_unsignaled(completion) && UNLIKELY(!unreported_note_access(&endpoint->unreported))) {
        *status = RH_NO_MEMORY;
        return NULL;
    }
    return endpoint;
}

static struct request *open_access(struct endpoint *endpoint, enum request_kind kind, uint64_t length,
                                   struct completion completion)
{
    struct request *request = request_open(endpoint->dp, kind, endpoint->peer, completion);
    if (!request)
        return NULL;
    request->state = REQUEST_MOVING;
    request->length = length;
    request->remaining = length;
    request->put.target.pieces = NULL;
    request->put.region_serial = 0;
    endpoint->rma.accesses++;
    operation_enter(endpoint, request, true);
    return request;
}

/* From here on the operation has started, so running out of memory fails it along with the peer. */
static uint8_t *emit(struct endpoint *endpoint, struct frame *frame)
{
    uint8_t *to = tx_copy(endpoint, frame);
    if (!to)
        endpoint_fail_no_memory(endpoint);
    endpoint->rma.unflushed |= frame->kind == FRAME_MESSAGE || frame->id == 0;
    return to;
}

/* The notification follows the put among the ordered frames, and is dropped if the put is refused. */
static void notify_in_step(struct endpoint *endpoint, const rh_op *op)
{
    emit(endpoint,
         &(struct frame){
             .kind = FRAME_MESSAGE, .flags = FRAME_AFTER_PUT, .word = op->immediate, .tag = op->notify_tag});
    credit_spend(&endpoint->tag.credit, credit_cost(0));
}

static NOINLINE void put_in_bulk(struct request *request, struct target *target, struct layout *data)
{
    request->bulk_cursor = (struct bulk_cursor){.end = data->total, .id = request->slot.id};
    request->put.rkey = target->rkey;
    request->put.end_offset = target->end_offset;
    layout_move(&request->put.target, &target->offsets);
    layout_move(&request->memory, data);
    guard_buffer(request->endpoint->dp, &request->memory, request->length, RH_READ);
    stripe_add(request);
}

/* A copied put is cut into as many frames as its list of extents needs. */
static void put_in_order(struct endpoint *endpoint, uint64_t id, const struct target *target,
                         const struct layout *data)
{
    uint64_t position = 0;
    do {
        struct frame frame;
        frame_init(&frame, FRAME_PUT, 0);
        frame.id = id;
        frame.rkey = target->rkey;
        frame.end_offset = target->end_offset;
        frame.length = (uint32_t)remote_iov_plan(&frame, &target->offsets, position, data->total - position);
        uint8_t *to = emit(endpoint, &frame);
        if (!to)
            return;
        if (frame.iov_size)
            remote_iov_encode(&frame, &target->offsets, position, frame.length, to);
        layout_read(data, position, to + frame.iov_size, frame.length);
        position += frame.length;
    } while (position < data->total);
}

rh_status rma_put(struct dataplane *dp, struct target *target, struct layout *data,
                  struct completion completion)
{
    rh_status status;
    if (dp->rma.mapped_count && mapped_transfer(dp, REQUEST_PUT, target, data, completion, &status))
        return status;
    struct endpoint *endpoint = admit(dp, target->peer, completion, &status);
    if (!endpoint)
        return status;
    uint64_t length = data->total;
    bool copied = length <= dp->copy_limit;
    bool notifies = completion.op->flags & RH_NOTIFY;
    bool is_one_frame = copied && target->offsets.count <= FRAME_IOV_MAX / FRAME_EXTENT_SIZE;
    bool notifies_later = notifies && !(is_one_frame && send_can_go(endpoint, 0));
    if (notifies_later && !send_can_wait(endpoint))
        return RH_BUSY;

    struct request *request = NULL;
    if (!is_one_frame || notifies_later || !completion_is_unsignaled(completion)) {
        request = open_access(endpoint, REQUEST_PUT, length, completion);
        if (!request)
            return RH_NO_MEMORY;
        request->flags = notifies_later ? RH_NOTIFY : 0;
        request->tag = completion.op->notify_tag;
        request->immediate = completion.op->immediate;
    }
    if (copied)
        put_in_order(endpoint, request ? request->slot.id : 0, target, data);
    else
        put_in_bulk(request, target, data);
    if (notifies && !notifies_later)
        notify_in_step(endpoint, completion.op);
    endpoint->counters.puts++;
    tx_offer(endpoint, FRAME_HEADER_MAX + length);
    return RH_OK;
}

NOINLINE rh_status rma_get(struct dataplane *dp, struct target *source, struct layout *buffer,
                           struct completion completion)
{
    rh_status status;
    if (dp->rma.mapped_count && mapped_transfer(dp, REQUEST_GET, source, buffer, completion, &status))
        return status;
    struct endpoint *endpoint = admit(dp, source->peer, completion, &status);
    if (!endpoint)
        return status;
    if (completion.op->flags & RH_NOTIFY && !send_can_wait(endpoint))
        return RH_BUSY;
    struct request *request = open_access(endpoint, REQUEST_GET, buffer->total, completion);
    if (!request)
        return RH_NO_MEMORY;
    request->tag = completion.op->notify_tag;
    request->immediate = completion.op->immediate;
    layout_move(&request->memory, buffer);
    guard_buffer(dp, &request->memory, request->length, RH_WRITE);

    size_t queued = 0;
    uint64_t position = 0;
    do {
        struct frame frame;
        frame_init(&frame, FRAME_GET, 0);
        frame.id = request->slot.id;
        frame.rkey = source->rkey;
        frame.end_offset = source->end_offset;
        frame.position = position;
        frame.total = remote_iov_plan(&frame, &source->offsets, position, request->length - position);
        uint8_t *to = emit(endpoint, &frame);
        if (!to)
            break;
        if (frame.iov_size)
            remote_iov_encode(&frame, &source->offsets, position, frame.total, to);
        position += frame.total;
        queued += FRAME_HEADER_MAX + frame.iov_size;
    } while (position < request->length);
    endpoint->counters.gets++;
    tx_offer(endpoint, queued);
    return RH_OK;
}

rh_status rma_atomic(struct dataplane *dp, const struct target *target, const rh_update *update,
                     struct completion completion)
{
    rh_status status;
    if (dp->rma.mapped_count && mapped_atomic(dp, target, update, completion, &status))
        return status;
    struct endpoint *endpoint = admit(dp, target->peer, completion, &status);
    if (!endpoint)
        return status;
    struct frame frame;
    frame_init(&frame, FRAME_ATOMIC, 0);
    frame.flags = update->fetched ? FRAME_FETCH : 0;
    frame.word = update->kind | update->width << 8;
    frame.id = 0;
    frame.rkey = target->rkey;
    frame.offset = target->offsets.base;
    frame.value = update->operand;
    frame.expected = update->expected;
    if (update->fetched || !completion_is_unsignaled(completion)) {
        struct request *request = open_access(endpoint, REQUEST_ATOMIC, update->width, completion);
        if (!request)
            return RH_NO_MEMORY;
        request->memory = layout_buffer(update->fetched, update->fetched ? update->width : 0);
        frame.id = request->slot.id;
    }
    emit(endpoint, &frame);
    endpoint->counters.atomics++;
    tx_offer(endpoint, FRAME_HEADER_MAX);
    return RH_OK;
}

static uint8_t *put_array(uint8_t *to, const void *array, size_t count, unsigned width)
{
    accumulation_reorder(memcpy(to, array, count * width), count, width);
    return to + count * width;
}

/* The old elements come back as the data of a get. */
rh_status rma_accumulate(struct dataplane *dp, const struct target *target,
                         const struct accumulation *accumulation, struct completion completion)
{
    rh_status status;
    struct endpoint *endpoint = admit(dp, target->peer, completion, &status);
    if (!endpoint)
        return status;
    unsigned width = accumulation_width(accumulation);
    size_t length = accumulation->count * width;
    struct request *request =
        open_access(endpoint, accumulation->fetched ? REQUEST_GET : REQUEST_ATOMIC, length, completion);
    if (!request)
        return RH_NO_MEMORY;
    request->memory = layout_buffer(accumulation->fetched, accumulation->fetched ? length : 0);
    request->flags |= accumulation->fetched ? REQUEST_FETCHES_ARRAY : 0;
    request->immediate = accumulation->fetched ? width : 0;

    struct frame frame;
    frame_init(&frame, FRAME_ATOMIC, 0);
    frame.flags = FRAME_ARRAY | (accumulation->fetched ? FRAME_FETCH : 0);
    frame.iov_size = (uint16_t)accumulation_wire_length(accumulation);
    frame.word = accumulation->kind | accumulation->type << 8;
    frame.id = request->slot.id;
    frame.rkey = target->rkey;
    frame.offset = target->offsets.base;
    frame.value = accumulation->count;
    frame.expected = 0;
    uint8_t *to = emit(endpoint, &frame);
    if (to && accumulation_has_operands(accumulation))
        to = put_array(to, accumulation->operands, accumulation->count, width);
    if (to && accumulation_has_expected(accumulation))
        put_array(to, accumulation->expected, accumulation->count, width);
    endpoint->counters.atomics++;
    tx_offer(endpoint, FRAME_HEADER_MAX + frame.iov_size);
    return RH_OK;
}

void rma_stop_putting(struct request *request)
{
    if (list_empty(&request->node))
        return;
    request->remaining -= MIN(request->remaining, request->bulk_cursor.end - request->bulk_cursor.next);
    list_remove(&request->node);
}

/* A number can pass to another region between two frames, and then neither has all of the put. */
static enum refusal refusal_in(struct request *request, const struct frame *reply)
{
    if (request->kind != REQUEST_PUT || reply->word != REFUSAL_NONE)
        return reply->word;
    if (!request->put.region_serial)
        request->put.region_serial = reply->value;
    return reply->value == request->put.region_serial ? REFUSAL_NONE : REFUSAL_NO_REGION;
}

bool rma_take_reply(struct request *request, const struct frame *frame)
{
    bool answerable = request->kind == REQUEST_PUT || request->kind == REQUEST_ATOMIC ||
                      (request->kind == REQUEST_GET && frame->word != REFUSAL_NONE);
    if (!answerable || frame->total > request->remaining)
        return endpoint_reject(request->endpoint, "a reply that does not fit its request");
    request->remaining -= frame->total;
    enum refusal refusal = refusal_in(request, frame);
    if (refusal != REFUSAL_NONE) {
        operation_refuse(request, refusal);
        rma_stop_putting(request); /* the target would refuse the rest as well */
    } else if (request->kind == REQUEST_ATOMIC) {
        atomic_store_fetched(&request->memory, frame->value);
    }
    operation_check(request);
    return true;
}

void rma_end(struct request *request)
{
    struct endpoint *endpoint = request->endpoint;
    if (endpoint->rma.accesses-- >= ACCESSES_AHEAD / 2)
        endpoint->dp->event_seq++; /* somebody may have been told "busy" */
    layout_free(&request->put.target, &endpoint->dp->pool);
    if (UNLIKELY(request->flags & REQUEST_CANCELLED))
        map_remove(&endpoint->dp->cancelled, map_key(request->put.cancelled_id, 0));
    if (UNLIKELY(request->flags & REQUEST_FETCHES_ARRAY) && request->status == RH_OK)
        accumulation_reorder(layout_pointer(request->memory.base), request->memory.total / request->immediate,
                             request->immediate);
    if (request->flags & RH_NOTIFY && request->status == RH_OK)
        send_notification(endpoint, request->tag, request->immediate);
}
