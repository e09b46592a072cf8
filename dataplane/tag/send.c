#include "dataplane/tag/send.h"

#include "dataplane/core/guard.h"
#include "dataplane/core/operation.h"
#include "dataplane/rail/rail_set.h"
#include "dataplane/rail/stripe.h"
#include "dataplane/rail/tx.h"
#include "dataplane/tag/fragment.h"

#include <string.h>

/* Bytes kept, beyond which none is copied merely to complete a send sooner. */
enum { SPARE_COPIES = 1 << 20 };

/* Among a request's flags: it exists only to hold a copy, and so counts as a part of that. */
enum { SEND_INTERNAL = 1 << 30 };

bool send_can_go(const struct endpoint *endpoint, size_t length)
{
    return list_empty(&endpoint->tag.backlog) && credit_cost(length) <= endpoint->tag.credit.available;
}

bool send_can_wait(struct endpoint *endpoint)
{
    if (endpoint->tag.sends_ahead - endpoint->tag.team_sends_ahead < CREDIT_SENDS_AHEAD)
        return true;
    endpoint->dp->wants_reading = true;
    return false;
}

/* Teams have an allowance of their own, so that the program's unreceived messages do not stop them. */
static bool can_wait(struct endpoint *endpoint, const rh_op *op)
{
    return op->flags & REQUEST_OF_TEAM ? endpoint->tag.team_sends_ahead < CREDIT_TEAM_SENDS_AHEAD
                                       : send_can_wait(endpoint);
}

static void fill(uint8_t *to, const void *header, size_t header_length, const struct layout *data,
                 size_t length)
{
    if (header_length)
        memcpy(to, header, header_length);
    layout_read(data, 0, to + header_length, length - header_length);
}

static void leave_queue(struct request *request, enum request_state state)
{
    struct endpoint *endpoint = request->endpoint;
    request->state = state;
    endpoint->tag.team_sends_ahead -= (request->flags & REQUEST_OF_TEAM) != 0;
    if (endpoint->tag.sends_ahead-- >= CREDIT_SENDS_AHEAD / 2)
        endpoint->dp->event_seq++; /* somebody may have been told "busy" */
}

/* Queues the message, or its RTS with the first `length` bytes, and moves the request on. It is held once
 * more on return, so that the caller may still look at it. */
static bool emit(struct request *request, enum frame_kind kind, size_t length, struct tx_buffer **borrowed)
{
    struct endpoint *endpoint = request->endpoint;
    struct frame frame = {
        .kind = (uint8_t)kind, .length = (uint32_t)length, .word = request->immediate, .tag = request->tag};
    frame.flags = frame_flags_for(request->flags);
    frame.id = request->slot.id;
    frame.total = request->length;
    if (kind == FRAME_RTS && request->length <= endpoint->dp->settings->data.eager_limit)
        frame.flags |= FRAME_SMALL;
    if (credit_cost(length) > endpoint->tag.credit.available)
        frame.flags |= FRAME_OVERDRAFT;

    bool guarded = request->memory.guarded;
    size_t copied = guarded || length <= endpoint->dp->copy_limit ? length : request->send.header_length;
    uint8_t *to = NULL;
    if (copied == length && !(request->flags & RH_DELIVERED)) {
        to = tx_copy(endpoint, &frame);
    } else {
        frame.flags |= borrowed ? 0 : FRAME_ACK_NOW;
        struct tx_buffer *buffer = tx_zcopy(endpoint, &frame, copied, request, 0, &to);
        if (borrowed)
            *borrowed = buffer;
    }
    if (!to)
        return false;
    fill(to, request->send.own, guarded ? copied : request->send.header_length, &request->memory, copied);
    credit_spend(&endpoint->tag.credit, credit_cost_of(&frame));
    endpoint->rma.unflushed = true;
    request->send.sent = length;
    request->holds++;
    list_remove(&request->node);
    if (kind == FRAME_MESSAGE)
        leave_queue(request, REQUEST_MOVING);
    else
        request->state = REQUEST_AWAITS_CTS;
    return true;
}

/* A lone RTS carries all that the eager limit allows, to hide the wait for its answer. Among many that wait
 * is hidden anyway, and the bytes are better striped. */
static size_t head_length(const struct request *request)
{
    const struct endpoint *endpoint = request->endpoint;
    size_t generous = MIN(request->length, endpoint->dp->settings->data.eager_limit);
    bool alone =
        endpoint->tag.sends_ahead == 1 && !stripe_has_work(endpoint) && endpoint_working_rails(endpoint) < 2;
    if ((alone || generous == request->length) && !layout_is_fine(&request->memory) &&
        !request->memory.guarded && credit_cost(generous) <= endpoint->tag.credit.available)
        return generous;
    return MIN(request->length, CREDIT_SHORT_HEAD);
}

static bool is_eager(const struct request *request)
{
    return request->length <= request->endpoint->dp->settings->data.eager_limit &&
           !(request->flags & RH_MATCHED);
}

/* Holding back would keep somebody waiting for ever. */
static bool may_overdraw(const struct endpoint *endpoint)
{
    return endpoint->tag.credit.state == CREDIT_PASSING ||
           (endpoint->tag.credit.state == CREDIT_REFUSED &&
            (endpoint->rma.flushes_in_backlog || endpoint->dp->leaving));
}

/* An eager message rather waits, which keeps a merely slow receiver on the fast path. */
static bool may_send_rts(const struct request *request)
{
    const struct credit *credit = &request->endpoint->tag.credit;
    bool wanted = !is_eager(request) || credit->state == CREDIT_RTS_ONLY;
    return (wanted && credit_cost(head_length(request)) <= credit->available) ||
           may_overdraw(request->endpoint);
}

/* Returns false if the send has to wait for credit. Otherwise it may have completed. */
static bool launch(struct request *request)
{
    struct endpoint *endpoint = request->endpoint;
    size_t cost = credit_cost(is_eager(request) ? request->length : CREDIT_SHORT_HEAD);
    bool whole = is_eager(request) && cost <= endpoint->tag.credit.available;
    if (!whole && !may_send_rts(request)) {
        credit_request(endpoint, cost);
        return false;
    }
    credit_note_launched(&endpoint->tag.credit, request);
    if (!emit(request, whole ? FRAME_MESSAGE : FRAME_RTS, whole ? request->length : head_length(request),
              NULL)) {
        endpoint_fail_no_memory(endpoint);
        return false;
    }
    operation_unhold(request);
    return true;
}

void send_drain_backlog(struct endpoint *endpoint)
{
    for (struct request *first; (first = list_first(&endpoint->tag.backlog, struct request, node));) {
        if (first->kind != REQUEST_SEND)
            endpoint->dp->request_ops[first->kind].launch(first);
        else if (!launch(first))
            return;
        endpoint->rails.tx_due = true;
    }
}

/* Writes from the caller's memory first and copies what must be kept afterwards, while the receiver is at
 * work. The send is then complete without waiting for an acknowledgement, unless the link sends it by
 * reference or many peers have such copies already. */
static void launch_alone(struct request *request)
{
    struct endpoint *endpoint = request->endpoint;
    struct tx_buffer *buffer = NULL;
    if (!emit(request, FRAME_MESSAGE, request->length, &buffer)) {
        endpoint_fail_no_memory(endpoint);
        return;
    }
    tx_offer(endpoint, request->length);
    if (buffer &&
        (buffer->by_reference || endpoint->dp->kept > SPARE_COPIES || !tx_buffer_detach(endpoint, buffer)))
        rail_ask_for_ack(endpoint->rails.primary);
    operation_unhold(request);
}

static void queue_up(struct endpoint *endpoint, struct request *request)
{
    size_t length = request->length;
    bool first = list_empty(&endpoint->tag.backlog);
    operation_enter(endpoint, request, request->report == REPORT_BY_FLUSH);
    bool alone = !(request->flags & RH_DELIVERED) && is_eager(request) && send_can_go(endpoint, length) &&
                 endpoint->rails.primary && tx_is_idle(endpoint);
    list_append(&endpoint->tag.backlog, &request->node);
    endpoint->tag.sends_ahead++;
    endpoint->tag.team_sends_ahead += (request->flags & REQUEST_OF_TEAM) != 0;
    if (alone) {
        launch_alone(request);
        return;
    }
    credit_note_held_back(&endpoint->tag.credit, request);
    if (first && launch(request)) {
        tx_offer(endpoint, length);
    } else {
        endpoint->dp->wants_reading = true;
        endpoint_schedule(endpoint);
    }
}

/* Gives the request its own copy of the header, and of the data too if `with_data`. Of guarded data it copies
 * at least what an RTS carries, and notes any fault. False if memory ran out. */
static bool equip(struct endpoint *endpoint, struct request *request, const rh_op *op, struct layout *data,
                  bool with_data)
{
    size_t start = data->guarded ? CREDIT_SHORT_HEAD : op->header_length;
    size_t size = with_data ? op->header_length + data->total : start;
    uint8_t *own = size ? endpoint_keep(endpoint, size) : NULL;
    if (size && !own)
        return false;
    if (own && op->header_length)
        memcpy(own, op->header, op->header_length);
    if (own && !guard_read(data, 0, own + op->header_length, size - op->header_length))
        operation_fault(request);
    request->send.own = own;
    request->send.own_size = size;
    request->send.header_length = with_data ? 0 : op->header_length;
    request->send.fragment = NULL;
    if (with_data)
        request->memory = layout_buffer(own, size);
    else
        layout_move(&request->memory, data);
    return true;
}

static void describe(struct request *request, uint64_t tag, uint32_t immediate, size_t length)
{
    request->tag = tag;
    request->immediate = immediate;
    request->length = length;
}

/* A copied message that has to wait does so in a request of the library's own. */
static rh_status copy_to_backlog(struct endpoint *endpoint, uint64_t tag, struct layout *data,
                                 const rh_op *op)
{
    struct request *internal = request_open_silent(endpoint->dp, REQUEST_SEND, endpoint->peer);
    if (!internal)
        return RH_NO_MEMORY;
    describe(internal, tag, op->immediate, op->header_length + data->total);
    if (!equip(endpoint, internal, op, data, true)) {
        request_discard(endpoint->dp, internal);
        return RH_NO_MEMORY;
    }
    internal->flags = SEND_INTERNAL;
    endpoint_charge(endpoint, sizeof *internal);
    queue_up(endpoint, internal);
    return RH_OK;
}

static rh_status copy_out(struct endpoint *endpoint, uint64_t tag, const struct layout *data, const rh_op *op)
{
    size_t length = op->header_length + data->total;
    struct frame frame;
    frame_init(&frame, FRAME_MESSAGE, length);
    frame.flags = frame_flags_for(op->flags);
    frame.word = op->immediate;
    frame.tag = tag;
    uint8_t *to = tx_copy(endpoint, &frame);
    if (!to)
        return RH_NO_MEMORY;
    fill(to, op->header, op->header_length, data, length);
    credit_spend(&endpoint->tag.credit, credit_cost(length));
    endpoint->rma.unflushed = true;
    tx_offer(endpoint, length + frame_header_size(FRAME_MESSAGE));
    return RH_OK;
}

static rh_status send_copy(struct endpoint *endpoint, uint64_t tag, struct layout *data, const rh_op *op)
{
    if (send_can_go(endpoint, op->header_length + data->total))
        return copy_out(endpoint, tag, data, op);
    return send_can_wait(endpoint) ? copy_to_backlog(endpoint, tag, data, op) : RH_BUSY;
}

NOINLINE void send_notification(struct endpoint *endpoint, uint64_t tag, uint32_t immediate)
{
    struct layout nothing = {0};
    if (copy_to_backlog(endpoint, tag, &nothing, &(rh_op){.immediate = immediate}) != RH_OK)
        endpoint_fail_no_memory(endpoint);
    endpoint->rma.notified_late = true;
    tx_schedule(endpoint);
}

static COLD void end_unsent(struct endpoint *endpoint, struct request *request)
{
    request->state = REQUEST_MOVING;
    operation_enter(endpoint, request, false);
    operation_check(request);
}

static rh_status send_from_memory(struct endpoint *endpoint, struct request *request, struct layout *data,
                                  void *fragment, const rh_op *op)
{
    if (!can_wait(endpoint, op))
        return RH_BUSY;
    const struct dataplane *dp = endpoint->dp;
    size_t longest_copy = data->guarded ? dp->settings->data.eager_limit : dp->copy_limit;
    bool quiet = request->report == REPORT_BY_FLUSH || request->report == REPORT_TO_NOBODY;
    if ((quiet && !unreported_note_operation(&endpoint->unreported)) ||
        !equip(endpoint, request, op, data, request->length <= longest_copy))
        return RH_NO_MEMORY;
    request->send.fragment = fragment;
    if (UNLIKELY(request->status != RH_OK))
        end_unsent(endpoint, request);
    else
        queue_up(endpoint, request);
    return RH_OK;
}

/* Scattered crumbs are packed like a small message, as long as the message is eager. A team's send is not
 * done while it waits for credit, since nothing else holds a collective back. */
static bool is_copied(const struct dataplane *dp, size_t length, const struct layout *data, const rh_op *op)
{
    return !(op->flags & (SEND_FLAGS | REQUEST_OF_TEAM)) && !data->guarded &&
           (length <= dp->copy_limit || (length <= dp->settings->data.eager_limit && layout_is_fine(data)));
}

static NOINLINE rh_status send_by_request(struct endpoint *endpoint, uint64_t tag, struct layout *data,
                                          void *fragment, struct completion completion)
{
    struct dataplane *dp = endpoint->dp;
    struct request *request = request_open(dp, REQUEST_SEND, endpoint->peer, completion);
    if (!request)
        return RH_NO_MEMORY;
    describe(request, tag, completion.op->immediate, completion.op->header_length + data->total);

    /* Nobody waits for a fragment's memory, so a flush need not either. */
    if (fragment && request->report == REPORT_BY_FLUSH && !(request->flags & SEND_FLAGS))
        request->report = REPORT_TO_NOBODY;
    if (!fragment)
        guard_buffer(dp, data, data->total, RH_READ);
    bool copied = is_copied(dp, request->length, data, completion.op);
    rh_status status = copied ? send_copy(endpoint, tag, data, completion.op)
                              : send_from_memory(endpoint, request, data, fragment, completion.op);
    if (UNLIKELY(status != RH_OK)) {
        request_discard(dp, request);
        return status;
    }
    endpoint->counters.messages_sent++;
    if (copied) {
        fragment_recycle(dp, fragment);
        request_complete(dp, request);
    }
    return RH_OK;
}

rh_status send_start(struct dataplane *dp, rh_peer peer, uint64_t tag, struct layout *data, void *fragment,
                     struct completion completion)
{
    rh_status status;
    struct endpoint *endpoint = endpoint_open_for(dp, peer, &status);
    if (UNLIKELY(!endpoint))
        return status;
    const rh_op *op = completion.op;
    if (op->flags & REQUEST_OF_TEAM)
        endpoint->team.used = true;
    if (UNLIKELY(!endpoint_has_room(endpoint)) && !(op->flags & REQUEST_OF_TEAM))
        return RH_BUSY;
    size_t length = op->header_length + data->total;
    if (length > dp->copy_limit || op->flags & SEND_FLAGS || fragment || !send_can_go(endpoint, length))
        return LAYOUT_PASS(copy, data, send_by_request(endpoint, tag, &copy, fragment, completion));

    /* The message is done within this call, so a request serves only to report that. */
    struct request *request = NULL;
    if (!completion_is_unsignaled(completion) &&
        !(request = request_open(dp, REQUEST_SEND, peer, completion)))
        return RH_NO_MEMORY;
    if (UNLIKELY(copy_out(endpoint, tag, data, op) != RH_OK)) {
        if (request)
            request_discard(dp, request);
        return RH_NO_MEMORY;
    }
    endpoint->counters.messages_sent++;
    if (request) {
        describe(request, tag, op->immediate, length);
        request_complete(dp, request);
    }
    return RH_OK;
}

void send_cancel(struct request *request)
{
    struct endpoint *endpoint = request->endpoint;
    if (request->state == REQUEST_AWAITS_CTS)
        tx_urgent(endpoint, &(struct frame){.kind = FRAME_WITHDRAW, .id = request->slot.id});
    if (request->state == REQUEST_WAITING) {
        operation_finish(request, RH_CANCELLED);
        endpoint_schedule(endpoint);
    }
}

bool send_take_cts(struct endpoint *endpoint, const struct frame *frame)
{
    struct request *request = operation_find(endpoint, frame->id);
    if (!request || request->state != REQUEST_AWAITS_CTS || frame->total > request->length)
        return endpoint_reject(endpoint, "a CTS that fits no RTS");
    leave_queue(request, REQUEST_MOVING);
    if (frame->total > request->send.sent) {
        size_t header = request->send.header_length;
        request->bulk_cursor =
            (struct bulk_cursor){request->send.sent - header, frame->total - header, frame->reply, header};
        guard_buffer(endpoint->dp, &request->memory, frame->total, RH_READ); /* it may have waited long */
        stripe_add(request);
        tx_schedule(endpoint);
    }
    operation_check(request);
    return true;
}

bool send_take_refusal(struct request *request, const struct frame *frame)
{
    struct endpoint *endpoint = request->endpoint;
    if (request->state != REQUEST_AWAITS_CTS || frame->word == REFUSAL_NONE)
        return endpoint_reject(endpoint, "a reply that fits no RTS");
    leave_queue(request, REQUEST_MOVING);
    operation_refuse(request, frame->word);
    if (request->report == REPORT_TO_NOBODY && !(request->flags & REQUEST_OF_TEAM))
        operation_note_unreported(endpoint, request->status, request->refusal);
    operation_check(request);
    return true;
}

void send_end(struct request *request)
{
    if (request->state != REQUEST_MOVING)
        leave_queue(request, REQUEST_MOVING);
    if (request->send.own)
        endpoint_unkeep(request->endpoint, request->send.own, request->send.own_size);
    if (request->flags & SEND_INTERNAL)
        endpoint_refund(request->endpoint, sizeof *request);
    fragment_recycle(request->endpoint->dp, request->send.fragment);
}
