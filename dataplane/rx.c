#include "dataplane/rx.h"

#include "base/error.h"
#include "dataplane/close.h"
#include "dataplane/core/guard.h"
#include "dataplane/core/operation.h"
#include "dataplane/rail/recovery.h"
#include "dataplane/rail/stripe.h"
#include "dataplane/rail/tx.h"
#include "dataplane/rma/flush.h"
#include "dataplane/rma/initiator.h"
#include "dataplane/rma/mapped.h"
#include "dataplane/rma/target.h"
#include "dataplane/tag/receive.h"
#include "dataplane/tag/send.h"
#include "dataplane/tag/unexpected.h"
#include "dataplane/team/notice.h"

#include <errno.h>
#include <string.h>

enum {
    WHOLE_PAYLOAD = 16 << 10, /* a frame with no more than this is begun only when all of it is here */
    LONG_PAYLOAD = 24 << 10,  /* from here on, another read is cheaper than a copy */
    PEEK = 256,               /* enough for the next header */
    READ_PIECES = 256,
    TURN_READS = 16,
    DRAIN_READS = 4096,
    ACK_BYTES = 256 << 10,
    ANSWERS_MAX = 64 << 20, /* bytes, beyond data.replay_budget */
};

_Static_assert((int)FRAME_SETUP_MAX <= (int)WHOLE_PAYLOAD, "such a frame is taken where it lies");

static bool take_ack(struct endpoint *endpoint, const struct frame *frame)
{
    struct rail *rail = rail_find(endpoint, frame->id);
    if (rail && !rail->closing.have_theirs && !rail_take_ack(rail, frame->total))
        return endpoint_reject(endpoint, "an acknowledgement of frames that were never sent");
    if (stripe_has_work(endpoint) || !endpoint->rails.primary || endpoint->dp->leaving)
        tx_schedule(endpoint);
    return true;
}

static bool take_reply(struct endpoint *endpoint, const struct frame *frame)
{
    if (frame->word >= REFUSAL_KINDS)
        return endpoint_reject(endpoint, "an unknown refusal");
    if (frame->id == 0) {
        operation_note_unreported(endpoint, operation_status_of(frame->word), frame->word);
        return true;
    }
    struct request *request = operation_find(endpoint, frame->id);
    if (!request)
        return endpoint_reject(endpoint, "a reply to nothing");
    if (request->kind == REQUEST_SEND)
        return send_take_refusal(request, frame);
    if (request->kind == REQUEST_FLUSH)
        return flush_take_reply(request);
    if (request->kind == REQUEST_RECEIVE || request->kind == REQUEST_PULL)
        return receive_take_refusal(request, frame);
    return rma_take_reply(request, frame);
}

static bool take_withdrawal(struct endpoint *endpoint, const struct frame *frame)
{
    if (frame->flags & FRAME_OF_GET)
        return rma_target_cancel_get(endpoint, frame);
    if (!(frame->flags & FRAME_OF_REGION))
        return unexpected_take_cancel(endpoint, frame);
    mapped_remove(endpoint, frame->id);
    return true;
}

/* Empty data would complete a receive whose message is still being read. */
static bool expects_data(const struct request *request, const struct frame *frame)
{
    bool fills = request->kind == REQUEST_GET ||
                 (frame->length && (request->kind == REQUEST_RECEIVE || request->kind == REQUEST_PULL));
    return fills && request->state == REQUEST_MOVING && frame->length <= request->remaining &&
           frame->length <= request->memory.total && frame->position <= request->memory.total - frame->length;
}

bool rx_begin_data(struct endpoint *endpoint, struct rx_frame *rx_frame)
{
    const struct frame *frame = &rx_frame->frame;
    struct request *request = operation_find(endpoint, frame->id);
    if (!request || !expects_data(request, frame))
        return endpoint_reject(endpoint, "data that nothing had asked for");
    request->holds++;
    rx_frame->request = request;
    rx_frame->memory = &request->memory;
    rx_frame->position = frame->position;
    rx_frame->room = request->flags & REQUEST_CANCELLED ? 0 : frame->length;
    return true;
}

static void finish_data(struct endpoint *endpoint, struct rx_frame *rx_frame)
{
    struct request *request = rx_frame->request;
    if (rx_frame->frame.length > request->remaining)
        endpoint_reject(endpoint, "the same data twice");
    else
        request->remaining -= rx_frame->frame.length;
    operation_unhold(request);
}

/* For a frame with a payload, this says where that goes; `whole` is the payload if all of it is in the
 * receive buffer. The others have their whole effect. False if the endpoint has failed. */
static bool begin(struct rail *rail, const uint8_t *remote_iov, const uint8_t *whole)
{
    struct endpoint *endpoint = rail->endpoint;
    struct rx_frame *rx_frame = &rail->rx.rx_frame;
    const struct frame *frame = &rx_frame->frame;
    switch ((enum frame_kind)frame->kind) {
    case FRAME_MESSAGE:
    case FRAME_RTS:
        return tag_rx_begin(endpoint, rx_frame, whole);
    case FRAME_DATA:
        return rx_begin_data(endpoint, rx_frame);
    case FRAME_PUT:
        return rma_target_begin_put(endpoint, rx_frame, remote_iov);
    case FRAME_CTS:
        return send_take_cts(endpoint, frame);
    case FRAME_WITHDRAW:
        return take_withdrawal(endpoint, frame);
    case FRAME_GET:
        return rma_target_get(endpoint, frame, remote_iov);
    case FRAME_ATOMIC:
        return rma_target_atomic(endpoint, frame, remote_iov);
    case FRAME_REPLY:
        return take_reply(endpoint, frame);
    case FRAME_FLUSH:
        rma_target_flush(endpoint, frame);
        return true;
    case FRAME_CREDIT:
    case FRAME_CREDIT_REQUEST:
    case FRAME_CREDIT_RETURN:
        return credit_take_frame(endpoint, frame);
    case FRAME_NOTICE:
        return notice_rx_begin(endpoint, rx_frame);
    case FRAME_EXPEL:
        endpoint->team.has_expelled_us = true;
        dataplane_note_peer_change(endpoint->dp);
        return true;
    case FRAME_RDMA_SETUP:
        if (endpoint->dp->callbacks.take_setup)
            endpoint->dp->callbacks.take_setup(endpoint->dp->callbacks.user, endpoint->peer,
                                               &rail->link->path, whole, frame->length);
        return true;
    case FRAME_GOODBYE:
        if (take_reply(endpoint, &(struct frame){.word = frame->word}))
            close_take_goodbye(endpoint);
        return false;
    case FRAME_ACK:
        return take_ack(endpoint, frame);
    case FRAME_PING:
        rail->ack_due = true;
        return true;
    case FRAME_RAIL_FIN:
        return recovery_take_fin(rail, frame);
    case FRAME_RAIL_FIN_ACK:
        return recovery_take_fin_ack(endpoint, frame);
    case FRAME_KINDS:
        break;
    }
    return false;
}

static void close_frame(struct endpoint *endpoint, struct rx_frame *rx_frame)
{
    rx_frame->active = false;
    if (frame_is_ordered(&rx_frame->frame))
        endpoint->rails.in_ordered_frame = false;
    if (rx_frame->frame.kind == FRAME_PUT) {
        list_remove(&rx_frame->in_region);
        layout_free(&rx_frame->own, &endpoint->dp->pool);
    }
}

static void count_taken(struct rail *rail, const struct frame *frame)
{
    rail->taken++;
    rail->unacknowledged_bytes += FRAME_HEADER_MAX + frame->length;
    rail->ack_due |= (frame->flags & FRAME_ACK_NOW) != 0;
    rail->endpoint->rails.next_taken += frame_is_ordered(frame);
}

static void finish(struct rail *rail)
{
    struct endpoint *endpoint = rail->endpoint;
    struct rx_frame *rx_frame = &rail->rx.rx_frame;
    const struct frame *frame = &rx_frame->frame;
    close_frame(endpoint, rx_frame);
    if (!frame_is_counted(frame))
        return;
    count_taken(rail, frame);
    if (frame->kind == FRAME_MESSAGE || frame->kind == FRAME_RTS)
        tag_rx_finish(endpoint, rx_frame);
    else if (frame->kind == FRAME_DATA)
        finish_data(endpoint, rx_frame);
    else if (frame->kind == FRAME_PUT)
        rma_target_finish_put(endpoint, rx_frame);
    else if (frame->kind == FRAME_NOTICE)
        notice_rx_finish(rx_frame);
}

void rx_abandon(struct rail *rail)
{
    struct endpoint *endpoint = rail->endpoint;
    struct rx *rx = &rail->rx;
    struct rx_frame *rx_frame = &rx->rx_frame;
    pool_give(&endpoint->dp->pool, rx->partial, rx->partial_size);
    rx->partial = NULL;
    if (!rx_frame->active)
        return;
    close_frame(endpoint, rx_frame);
    if (rx_frame->frame.kind == FRAME_MESSAGE || rx_frame->frame.kind == FRAME_RTS)
        tag_rx_abandon(endpoint, rx_frame);
    else if (rx_frame->frame.kind == FRAME_DATA)
        operation_unhold(rx_frame->request);
    else if (rx_frame->frame.kind == FRAME_NOTICE)
        notice_free(rx_frame->notice);
}

static void count_stored(struct rail *rail, size_t length)
{
    struct rx_frame *rx_frame = &rail->rx.rx_frame;
    uint64_t stored = MIN(length, rx_frame->room);
    rx_frame->position += stored;
    rx_frame->room -= stored;
    rx_frame->left -= length;
    if (rx_frame->left == 0)
        finish(rail);
}

static COLD void drop_rest(struct rx_frame *rx_frame)
{
    rx_frame->room = 0;
    if (rx_frame->frame.kind == FRAME_PUT)
        rx_frame->refusal = REFUSAL_FAULT;
    else
        operation_fault(rx_frame->request);
}

static NOINLINE size_t store(struct rail *rail, const uint8_t *bytes, size_t available)
{
    struct rx_frame *rx_frame = &rail->rx.rx_frame;
    size_t length = MIN(available, rx_frame->left);
    if (rx_frame->room &&
        !guard_write(rx_frame->memory, rx_frame->position, bytes, MIN(length, rx_frame->room)))
        drop_rest(rx_frame);
    count_stored(rail, length);
    return length;
}

/* Returns how many bytes it used: 0 if it needs more, or has failed the endpoint. */
static NOINLINE size_t take_frame(struct rail *rail, const uint8_t *bytes, size_t available)
{
    struct endpoint *endpoint = rail->endpoint;
    struct rx_frame *rx_frame = &rail->rx.rx_frame;
    struct frame *frame = &rx_frame->frame;
    int header = frame_decode(frame, bytes, available);
    if (header == FRAME_MALFORMED)
        endpoint_reject(endpoint, "a malformed frame");
    if (header <= 0)
        return 0;
    size_t front = (size_t)header + frame->iov_size;
    bool whole = available >= front + frame->length;
    if (!whole && (frame->length <= WHOLE_PAYLOAD || available < front))
        return 0;
    if (frame_is_ordered(frame) &&
        (frame->sequence != endpoint->rails.next_taken || endpoint->rails.in_ordered_frame)) {
        endpoint_reject(endpoint, "a frame out of order");
        return 0;
    }

    rx_frame->left = frame->length;
    rx_frame->room = 0;
    if (!begin(rail, bytes + header, whole ? bytes + front : NULL))
        return 0;
    rx_frame->active = true;
    endpoint->rails.in_ordered_frame |= frame_is_ordered(frame);
    if (frame->length)
        rail->rx.expects_long = frame->length >= LONG_PAYLOAD;
    return front + store(rail, bytes + front, available - front);
}

typedef bool fast_path_fn(struct endpoint *endpoint, const struct frame *frame, const uint8_t *payload);

/* The same for a whole, plain frame, which needs no rx_frame if the fast path takes it. Else 0. */
static size_t take_whole(struct rail *rail, const uint8_t *bytes, size_t available, fast_path_fn *fast_path)
{
    struct endpoint *endpoint = rail->endpoint;
    struct frame frame;
    int header = frame_decode(&frame, bytes, available);
    if (header <= 0 || frame.flags & ~FRAME_OF_TEAM || frame.length > available - (size_t)header ||
        frame.sequence != endpoint->rails.next_taken || endpoint->rails.in_ordered_frame ||
        !fast_path(endpoint, &frame, bytes + header))
        return 0;
    count_taken(rail, &frame);
    if (frame.length)
        rail->rx.expects_long = frame.length >= LONG_PAYLOAD;
    return (size_t)header + frame.length;
}

static size_t take(struct rail *rail, const uint8_t *bytes, size_t available)
{
    if (rail->rx.rx_frame.active)
        return store(rail, bytes, available);
    size_t used = 0;
    if (bytes[0] == FRAME_MESSAGE)
        used = take_whole(rail, bytes, available, tag_rx_fast_path);
    else if (bytes[0] == FRAME_PUT)
        used = take_whole(rail, bytes, available, rma_target_put_fast_path);
    return used ? used : take_frame(rail, bytes, available);
}

static bool is_readable(const struct rail *rail)
{
    return rail->state == RAIL_WORKING && !endpoint_is_over(rail->endpoint);
}

static NOINLINE FLATTEN void parse(struct rail *rail, const uint8_t *bytes, size_t available)
{
    struct rx *rx = &rail->rx;
    for (size_t used = 1; available && used && is_readable(rail); available -= used, bytes += used)
        used = take(rail, bytes, available);
    if (!available || !is_readable(rail))
        return;
    rx->partial_size = available;
    rx->partial = pool_take(&rail->endpoint->dp->pool, available);
    if (rx->partial)
        memcpy(rx->partial, bytes, available);
    else
        rail_break(rail, rh_status_text(RH_NO_MEMORY));
}

static struct rx_buffer *free_rx_buffer(struct dataplane *dp)
{
    if (dp->rails.rx_buffer && dp->rails.rx_buffer->users == 1)
        return dp->rails.rx_buffer;
    rx_buffer_release(dp, dp->rails.rx_buffer);
    dp->rails.rx_buffer = pool_take(&dp->pool, sizeof *dp->rails.rx_buffer);
    if (dp->rails.rx_buffer)
        dp->rails.rx_buffer->users = 1;
    return dp->rails.rx_buffer;
}

/* What one read is given: perhaps the payload's destination, and then perhaps a part of the receive
 * buffer. */
struct read_plan {
    struct iovec pieces[READ_PIECES];
    size_t count;
    size_t direct;
    size_t total;
};

static void plan_read(const struct rx *rx, uint8_t *rx_buffer, size_t occupied, struct read_plan *plan)
{
    const struct rx_frame *rx_frame = &rx->rx_frame;
    size_t buffered = rx->expects_long && !occupied && !rx_frame->active ? PEEK : RX_BUFFER_SIZE - occupied;
    plan->count = 0;
    plan->direct = 0;
    if (rx_frame->active && rx_frame->room && rx_frame->frame.length >= LONG_PAYLOAD &&
        !layout_is_fine(rx_frame->memory) && !rx_frame->memory->guarded) {
        struct iov_iter iter =
            layout_iter(rx_frame->memory, rx_frame->position, MIN(rx_frame->left, rx_frame->room));
        size_t wanted = iter.left;
        plan->count = iov_iter_gather(&iter, plan->pieces, READ_PIECES - 1);
        plan->direct = wanted - iter.left;
        buffered = plan->direct == rx_frame->left ? PEEK : 0;
    }
    if (buffered)
        plan->pieces[plan->count++] = (struct iovec){rx_buffer + occupied, buffered};
    plan->total = plan->direct + buffered;
}

/* A fetch can stall as a write can. */
static void note_unread(struct rail *rail, int error)
{
    if (error == EINPROGRESS) {
        rail->health.in_doubt = true;
        endpoint_arm_timer(rail->endpoint);
    } else if (rail->link->failure) {
        rail_break(rail, rail->link->failure);
    } else {
        rail_break(rail, error ? errno_text(error) : "closed by the peer");
    }
}

/* True if the link may have more. */
static NOINLINE bool read_stream(struct rail *rail)
{
    struct dataplane *dp = rail->endpoint->dp;
    struct rx *rx = &rail->rx;
    struct rx_buffer *rx_buffer = free_rx_buffer(dp);
    if (!rx_buffer) {
        rail_break(rail, rh_status_text(RH_NO_MEMORY));
        return false;
    }
    size_t occupied = rx->partial ? rx->partial_size : 0;
    struct read_plan plan;
    plan_read(rx, rx_buffer->bytes, occupied, &plan);
    rail->link->reads_into_region = plan.direct && rx->rx_frame.frame.kind == FRAME_PUT;
    rail->link->may_read_later =
        rail->link->reads_into_region || (plan.direct && rx->rx_frame.frame.kind == FRAME_DATA);
    ssize_t got = rail->link->kind->read(rail->link, plan.pieces, plan.count);
    if (UNLIKELY(got == -EFAULT) && plan.direct) {
        rx->rx_frame.memory->guarded = true; /* the socket still has the bytes */
        return true;
    }
    if (got <= 0) {
        if (got != -EAGAIN)
            note_unread(rail, (int)-got);
        return false;
    }
    rail->traffic.reads++;
    rail->traffic.bytes_received += (size_t)got;
    if (occupied) {
        memcpy(rx_buffer->bytes, rx->partial, occupied);
        pool_give(&dp->pool, rx->partial, occupied);
        rx->partial = NULL;
    }
    size_t direct = MIN((size_t)got, plan.direct);
    if (direct)
        count_stored(rail, direct);
    parse(rail, rx_buffer->bytes, occupied + (size_t)got - direct);
    return (size_t)got == plan.total || rail->in_place;
}

/* Frames that were not all taken stay in the link, where the peer finds them to send again. Nothing may point
 * to them afterwards, not even a message for a handler. */
static bool read_once(struct rail *rail)
{
    const uint8_t *frames;
    ssize_t length = rail->in_place ? rail->in_place->peek(rail->link, &frames) : 0;
    if (length < 0 && length != -EAGAIN)
        rail_break(rail, errno_text((int)-length));
    if (length <= 0)
        return !length && read_stream(rail);
    if (UNLIKELY(rail_is_mid_frame(rail)))
        return endpoint_reject(rail->endpoint, "a frame inside another");
    struct dataplane *dp = rail->endpoint->dp;
    bool dispatch_follows = dp->dispatch_follows;
    rail->traffic.reads++;
    rail->traffic.bytes_received += (size_t)length;
    dp->dispatch_follows = false;
    parse(rail, frames, (size_t)length);
    dp->dispatch_follows = dispatch_follows;
    if (is_readable(rail))
        rail->in_place->consume(rail->link);
    return true;
}

/* No credit holds back what a peer asks for. Its answers are what is kept more after reading than before. */
static NOINLINE void count_answers(struct endpoint *endpoint, size_t kept_before)
{
    size_t own = kept_before - MIN(endpoint->answers, kept_before);
    endpoint->answers = endpoint->kept - MIN(own, endpoint->kept);
    if (endpoint->answers > endpoint->dp->settings->data.replay_budget + ANSWERS_MAX)
        endpoint_reject(endpoint, "ever more requests, and acknowledged none of the answers");
}

static void take_in(struct rail *rail, int reads, bool until_empty)
{
    struct endpoint *endpoint = rail->endpoint;
    uint64_t before = rail->traffic.reads;
    size_t kept = endpoint->kept;
    for (bool more = true; more && reads-- && is_readable(rail);) {
        uint64_t done = rail->traffic.reads;
        more = read_once(rail) || (until_empty && rail->traffic.reads > done);
    }
    if (endpoint->kept != kept)
        count_answers(endpoint, kept);
    if (rail->traffic.reads == before || !is_readable(rail))
        return;
    rail->used_at = endpoint->dp->now;
    endpoint->health.heard = true;
    endpoint_arm_timer(endpoint);
    if (rail->ack_due)
        tx_schedule(endpoint);
    if (rail->ack_due || rail->unacknowledged_bytes >= ACK_BYTES)
        rail_acknowledge(rail, rail);
}

FLATTEN void rx_read(struct rail *rail)
{
    take_in(rail, TURN_READS, false);
}

NOINLINE void rx_drain(struct rail *rail)
{
    take_in(rail, DRAIN_READS, true);
}
