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
#include "dataplane/rma/target.h"
#include "dataplane/tag/receive.h"
#include "dataplane/tag/send.h"
#include "dataplane/tag/unexpected.h"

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

static bool take_ack(struct endpoint *endpoint, const struct frame *frame)
{
    struct rail *rail = rail_find(endpoint, frame->id);
    if (rail && !rail->closing.have_theirs && !rail_take_ack(rail, frame->total))
        return endpoint_reject(endpoint, "an acknowledgement of frames that were never sent");
    if (stripe_has_work(endpoint) || !endpoint->rails.lead || endpoint->dp->leaving)
        output_hurry(endpoint);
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
    return access_take_reply(request, frame);
}

/* Empty data would complete a receive whose message is still landing. */
static bool expects_data(const struct request *request, const struct frame *frame)
{
    bool fills = request->kind == REQUEST_GET ||
                 (frame->length && (request->kind == REQUEST_RECEIVE || request->kind == REQUEST_PULL));
    return fills && request->state == REQUEST_MOVING && frame->length <= request->remaining &&
           frame->length <= request->memory.total && frame->position <= request->memory.total - frame->length;
}

bool intake_begin_data(struct endpoint *endpoint, struct landing *landing)
{
    const struct frame *frame = &landing->frame;
    struct request *request = operation_find(endpoint, frame->id);
    if (!request || !expects_data(request, frame))
        return endpoint_reject(endpoint, "data that nothing had asked for");
    request->holds++;
    landing->request = request;
    landing->memory = &request->memory;
    landing->position = frame->position;
    landing->room = frame->length;
    return true;
}

static void finish_data(struct endpoint *endpoint, struct landing *landing)
{
    struct request *request = landing->request;
    if (landing->frame.length > request->remaining)
        endpoint_reject(endpoint, "the same data twice");
    else
        request->remaining -= landing->frame.length;
    operation_unhold(request);
}

/* Frames with a payload get their landing here; `whole` is the payload if all of it is in the inbox. The
 * others have their whole effect. False if the endpoint is doomed. */
static bool begin(struct rail *rail, const uint8_t *shape, const uint8_t *whole)
{
    struct endpoint *endpoint = rail->endpoint;
    struct landing *landing = &rail->intake.landing;
    const struct frame *frame = &landing->frame;
    switch ((enum frame_kind)frame->kind) {
    case FRAME_MESSAGE:
    case FRAME_ANNOUNCE:
        return arrival_begin(endpoint, landing, whole);
    case FRAME_DATA:
        return intake_begin_data(endpoint, landing);
    case FRAME_PUT:
        return serve_begin_put(endpoint, landing, shape);
    case FRAME_CLEAR:
        return send_take_clear(endpoint, frame);
    case FRAME_WITHDRAW:
        return arrival_take_withdrawal(endpoint, frame);
    case FRAME_GET:
        return serve_get(endpoint, frame, shape);
    case FRAME_ATOMIC:
        return serve_atomic(endpoint, frame);
    case FRAME_REPLY:
        return take_reply(endpoint, frame);
    case FRAME_FLUSH:
        serve_flush(endpoint, frame);
        return true;
    case FRAME_CREDIT:
    case FRAME_DEMAND:
    case FRAME_SURPLUS:
        return credit_take_frame(endpoint, frame);
    case FRAME_GOODBYE:
        if (take_reply(endpoint, &(struct frame){.word = frame->word}))
            ending_take_goodbye(endpoint);
        return false;
    case FRAME_ACK:
        return take_ack(endpoint, frame);
    case FRAME_PING:
        rail->ack_due = true;
        return true;
    case FRAME_REPORT:
        return recovery_take_report(rail, frame);
    case FRAME_FORGET:
        return recovery_take_forget(endpoint, frame);
    case FRAME_KINDS:
        break;
    }
    return false;
}

static void close_landing(struct endpoint *endpoint, struct landing *landing)
{
    landing->active = false;
    if (frame_is_ordered(&landing->frame))
        endpoint->rails.landing_ordered = false;
    if (landing->frame.kind == FRAME_PUT) {
        list_remove(&landing->in_region);
        layout_free(&landing->own, &endpoint->dp->pool);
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
    struct landing *landing = &rail->intake.landing;
    const struct frame *frame = &landing->frame;
    close_landing(endpoint, landing);
    if (!frame_is_counted(frame))
        return;
    count_taken(rail, frame);
    if (frame->kind == FRAME_MESSAGE || frame->kind == FRAME_ANNOUNCE)
        arrival_finish(endpoint, landing);
    else if (frame->kind == FRAME_DATA)
        finish_data(endpoint, landing);
    else if (frame->kind == FRAME_PUT)
        serve_finish_put(endpoint, landing);
}

void intake_abandon(struct rail *rail)
{
    struct endpoint *endpoint = rail->endpoint;
    struct intake *intake = &rail->intake;
    struct landing *landing = &intake->landing;
    pool_give(&endpoint->dp->pool, intake->stub, intake->stub_size);
    intake->stub = NULL;
    if (!landing->active)
        return;
    close_landing(endpoint, landing);
    if (landing->frame.kind == FRAME_MESSAGE || landing->frame.kind == FRAME_ANNOUNCE)
        arrival_abandon(endpoint, landing);
    else if (landing->frame.kind == FRAME_DATA)
        operation_unhold(landing->request);
}

static void count_landed(struct rail *rail, size_t length)
{
    struct landing *landing = &rail->intake.landing;
    uint64_t stored = MIN(length, landing->room);
    landing->position += stored;
    landing->room -= stored;
    landing->left -= length;
    if (landing->left == 0)
        finish(rail);
}

static COLD void drop_rest(struct landing *landing)
{
    landing->room = 0;
    if (landing->frame.kind == FRAME_PUT)
        landing->refusal = REFUSAL_FAULT;
    else
        operation_fault(landing->request);
}

static APART size_t land(struct rail *rail, const uint8_t *bytes, size_t available)
{
    struct landing *landing = &rail->intake.landing;
    size_t length = MIN(available, landing->left);
    if (landing->room && !guard_write(landing->memory, landing->position, bytes, MIN(length, landing->room)))
        drop_rest(landing);
    count_landed(rail, length);
    return length;
}

/* Returns how many bytes it used: 0 if it needs more, or has doomed the endpoint. */
static APART size_t take_frame(struct rail *rail, const uint8_t *bytes, size_t available)
{
    struct endpoint *endpoint = rail->endpoint;
    struct landing *landing = &rail->intake.landing;
    struct frame *frame = &landing->frame;
    int header = frame_decode(frame, bytes, available);
    if (header == FRAME_MALFORMED)
        endpoint_reject(endpoint, "a malformed frame");
    if (header <= 0)
        return 0;
    size_t front = (size_t)header + frame->shape;
    bool whole = available >= front + frame->length;
    if (!whole && (frame->length <= WHOLE_PAYLOAD || available < front))
        return 0;
    if (frame_is_ordered(frame) &&
        (frame->sequence != endpoint->rails.next_taken || endpoint->rails.landing_ordered)) {
        endpoint_reject(endpoint, "a frame out of order");
        return 0;
    }

    landing->left = frame->length;
    landing->room = 0;
    if (!begin(rail, bytes + header, whole ? bytes + front : NULL))
        return 0;
    landing->active = true;
    endpoint->rails.landing_ordered |= frame_is_ordered(frame);
    if (frame->length)
        rail->intake.expects_long = frame->length >= LONG_PAYLOAD;
    return front + land(rail, bytes + front, available - front);
}

typedef bool short_cut_fn(struct endpoint *endpoint, const struct frame *frame, const uint8_t *payload);

/* The same for a whole frame without flags, which needs no landing if the short cut takes it. Else 0. */
static size_t take_whole(struct rail *rail, const uint8_t *bytes, size_t available, short_cut_fn *short_cut)
{
    struct endpoint *endpoint = rail->endpoint;
    struct frame frame;
    int header = frame_decode(&frame, bytes, available);
    if (header <= 0 || frame.flags || frame.length > available - (size_t)header ||
        frame.sequence != endpoint->rails.next_taken || endpoint->rails.landing_ordered ||
        !short_cut(endpoint, &frame, bytes + header))
        return 0;
    count_taken(rail, &frame);
    if (frame.length)
        rail->intake.expects_long = frame.length >= LONG_PAYLOAD;
    return (size_t)header + frame.length;
}

static size_t take(struct rail *rail, const uint8_t *bytes, size_t available)
{
    if (rail->intake.landing.active)
        return land(rail, bytes, available);
    size_t used = 0;
    if (bytes[0] == FRAME_MESSAGE)
        used = take_whole(rail, bytes, available, arrival_short_cut);
    else if (bytes[0] == FRAME_PUT)
        used = take_whole(rail, bytes, available, serve_put_short_cut);
    return used ? used : take_frame(rail, bytes, available);
}

static bool is_readable(const struct rail *rail)
{
    return rail->state == RAIL_WORKING && !endpoint_is_over(rail->endpoint);
}

static SHORT_CUT void parse(struct rail *rail, const uint8_t *bytes, size_t available)
{
    struct intake *intake = &rail->intake;
    for (size_t used = 1; available && used && is_readable(rail); available -= used, bytes += used)
        used = take(rail, bytes, available);
    if (!available || !is_readable(rail))
        return;
    intake->stub_size = available;
    intake->stub = pool_take(&rail->endpoint->dp->pool, available);
    if (intake->stub)
        memcpy(intake->stub, bytes, available);
    else
        rail_break(rail, rh_status_text(RH_NO_MEMORY));
}

static struct inbox *free_inbox(struct dataplane *dp)
{
    if (dp->rails.inbox && dp->rails.inbox->users == 1)
        return dp->rails.inbox;
    inbox_release(dp, dp->rails.inbox);
    dp->rails.inbox = pool_take(&dp->pool, sizeof *dp->rails.inbox);
    if (dp->rails.inbox)
        dp->rails.inbox->users = 1;
    return dp->rails.inbox;
}

/* What one read is given: perhaps the landing's own memory, and then perhaps a part of the inbox. */
struct plan {
    struct iovec pieces[READ_PIECES];
    size_t count;
    size_t direct;
    size_t total;
};

static void plan_read(const struct intake *intake, uint8_t *inbox, size_t occupied, struct plan *plan)
{
    const struct landing *landing = &intake->landing;
    size_t into_inbox = intake->expects_long && !occupied && !landing->active ? PEEK : INBOX_SIZE - occupied;
    plan->count = 0;
    plan->direct = 0;
    if (landing->active && landing->room && landing->frame.length >= LONG_PAYLOAD &&
        !layout_is_fine(landing->memory) && !landing->memory->guarded) {
        struct iov_iter iter =
            layout_iter(landing->memory, landing->position, MIN(landing->left, landing->room));
        size_t wanted = iter.left;
        plan->count = iov_iter_gather(&iter, plan->pieces, READ_PIECES - 1);
        plan->direct = wanted - iter.left;
        into_inbox = plan->direct == landing->left ? PEEK : 0;
    }
    if (into_inbox)
        plan->pieces[plan->count++] = (struct iovec){inbox + occupied, into_inbox};
    plan->total = plan->direct + into_inbox;
}

/* True if the link may have more. */
static bool read_once(struct rail *rail)
{
    struct dataplane *dp = rail->endpoint->dp;
    struct intake *intake = &rail->intake;
    struct inbox *inbox = free_inbox(dp);
    if (!inbox) {
        rail_break(rail, rh_status_text(RH_NO_MEMORY));
        return false;
    }
    size_t occupied = intake->stub ? intake->stub_size : 0;
    struct plan plan;
    plan_read(intake, inbox->bytes, occupied, &plan);
    ssize_t got = rail->link->kind->read(rail->link, plan.pieces, plan.count);
    if (UNLIKELY(got == -EFAULT) && plan.direct) {
        intake->landing.memory->guarded = true; /* the socket still has the bytes */
        return true;
    }
    if (got <= 0) {
        if (got != -EAGAIN)
            rail_break(rail, got ? errno_text((int)-got) : "closed by the peer");
        return false;
    }
    rail->traffic.reads++;
    rail->traffic.bytes_received += (size_t)got;
    if (occupied) {
        memcpy(inbox->bytes, intake->stub, occupied);
        pool_give(&dp->pool, intake->stub, occupied);
        intake->stub = NULL;
    }
    size_t direct = MIN((size_t)got, plan.direct);
    if (direct)
        count_landed(rail, direct);
    parse(rail, inbox->bytes, occupied + (size_t)got - direct);
    return (size_t)got == plan.total || (intake->landing.active && rail->link->kind->lend);
}

/* No credit holds back what a peer asks for. Its answers are what is kept more after reading than before. */
static APART void count_answers(struct endpoint *endpoint, size_t kept_before)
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
    endpoint_enliven(endpoint);
    if (rail->ack_due)
        output_hurry(endpoint);
    if (rail->ack_due || rail->unacknowledged_bytes >= ACK_BYTES)
        rail_acknowledge(rail, rail);
}

void intake_read(struct rail *rail)
{
    take_in(rail, TURN_READS, false);
}

void intake_drain(struct rail *rail)
{
    take_in(rail, DRAIN_READS, true);
}
