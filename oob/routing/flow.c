#include "oob/routing/state.h"

#include <stdlib.h>
#include <string.h>

#define FIRST_RETRY (400 * MILLISECOND)
#define QUEUE_PAUSE (2 * MILLISECOND)
#define STALL_TIME (5 * SECOND)

enum {
    SEGMENT_BYTES = 32 * 1024,
    WINDOW_BYTES = 8 * SEGMENT_BYTES,
    OWN_BACKLOG_MAX =
        4 * SEGMENT_BYTES, /* keeps fences and membership updates from queueing behind user messages */

    OWN_MESSAGE_MAX = 2 * OOB_VALUE_MAX,

    RETRIES_BEFORE_DIALLING = 2,
    RETRY_DOUBLINGS_MAX = 3,
};

struct queued_message {
    struct list node;
    uint64_t offset;
    struct blob *bytes;
    bool is_query;
};

/* ---- Sending ---- */

static bool is_congested(const struct flow *flow)
{
    const struct peer *hop = route_first_hop(flow->peer);
    return flow != &flow->peer->routing->flows[LANE_OWN] && hop && hop->connection &&
           hop->connection->backlog > OWN_BACKLOG_MAX;
}

static void send_next_segment(struct flow *flow)
{
    struct queued_message *queued = flow->cursor;
    if (!queued || queued->offset > flow->sent)
        queued = list_first(&flow->messages, struct queued_message, node);
    while (queued->offset + queued->bytes->length <= flow->sent)
        queued = CONTAINER_OF(queued->node.next, struct queued_message, node);
    flow->cursor = queued;
    size_t start = flow->sent - queued->offset;
    Wire__Segment segment = WIRE__SEGMENT__INIT;
    segment.offset = flow->sent;
    segment.data.data = queued->bytes->bytes + start;
    segment.data.len = MIN(queued->bytes->length - start, SEGMENT_BYTES);
    segment.total = start ? 0 : (uint32_t)queued->bytes->length;
    flow->sent += segment.data.len;
    route_emit(flow, &segment, queued->bytes);
}

static void send_ack(struct flow *flow)
{
    Wire__Segment ack = WIRE__SEGMENT__INIT;
    ack.ack = true;
    ack.offset = flow->received;
    ack.gap = flow->gap == GAP_SEEN;
    flow->ack_due = false;
    if (ack.gap)
        flow->gap = GAP_TOLD;
    route_emit(flow, &ack, NULL);
}

/* A relay may be stopped, or the tree in pieces. Either way the peer may be reached directly. */
static void update_need(struct peer *peer)
{
    bool stuck = false;
    for (int lane = 0; lane < LANE_COUNT; lane++) {
        const struct flow *flow = &peer->routing->flows[lane];
        stuck |=
            flow->retries >= RETRIES_BEFORE_DIALLING || (flow_is_busy(flow) && (peer->needs & NEED_FLOW));
    }
    control_need(peer, NEED_FLOW, stuck && peer->number != peer->oob->rank && !peer->session);
}

static void set_stalled(struct peer *peer, bool stalled)
{
    struct oob *oob = peer->oob;
    if (stalled == peer->routing->stalled || peer->final_status != RH_OK || !oob->callbacks.peer_stalled)
        return;
    peer->routing->stalled = stalled;
    rh_error words;
    error_set(&words, RH_OK, "%s %s", peer_name(peer).text,
              stalled ? "has not answered control messages for 5 s; still waiting" : "answers again");
    oob->callbacks.peer_stalled(oob->callbacks.user, peer->number, stalled, words.message);
}

/* Returns when to look again. A receiver that has no room still answers. */
static nanos watch_for_stall(struct flow *flow, nanos now)
{
    flow->unanswered_since = flow_is_busy(flow) ? MIN(flow->unanswered_since, now) : NEVER;
    if (flow->unanswered_since == NEVER)
        return NEVER;
    if (now < flow->unanswered_since + STALL_TIME)
        return flow->unanswered_since + STALL_TIME;
    set_stalled(flow->peer, true);
    return NEVER;
}

static void review(void *owner)
{
    struct flow *flow = owner;
    struct peer *peer = flow->peer;
    if (!peer->oob->joined || peer->oob->said_goodbye)
        return;
    if (flow->ack_due)
        send_ack(flow);
    nanos now = oob_now(peer->oob);
    if (now >= flow->retry_at) {
        flow->retries++;
        flow->retry_at = NEVER;
        if (!peer->connection || (!peer->connection->backlog && !peer->oob->router->hooks->is_clogged(peer)))
            flow->sent = flow->acknowledged;
    }
    while (flow->sent < MIN(flow->queued, flow->acknowledged + WINDOW_BYTES)) {
        if (is_congested(flow)) {
            timer_hasten(&flow->timer, now + (QUEUE_PAUSE << 2 * MIN(flow->retries, RETRY_DOUBLINGS_MAX)));
            break;
        }
        send_next_segment(flow);
    }
    if (flow_is_busy(flow) && flow->retry_at == NEVER)
        flow->retry_at = now + (FIRST_RETRY << MIN(flow->retries, RETRY_DOUBLINGS_MAX));
    timer_hasten(&flow->timer, flow->retry_at);
    timer_hasten(&flow->timer, watch_for_stall(flow, now));
    update_need(peer);
}

static void enqueue(struct flow *flow, struct blob *bytes, bool is_query)
{
    struct queued_message *queued = bytes ? malloc(sizeof *queued) : NULL;
    if (!queued) {
        blob_release(bytes);
        oob_out_of_memory(flow->peer->oob);
        return;
    }
    *queued = (struct queued_message){.offset = flow->queued, .bytes = bytes, .is_query = is_query};
    list_append(&flow->messages, &queued->node);
    flow->queries += is_query;
    flow->queued += bytes->length;
    timer_soon(&flow->timer);
}

void flows_send(struct peer *peer, const Wire__Routed *routed)
{
    bool is_query =
        routed->body_case == WIRE__ROUTED__BODY_GET || routed->body_case == WIRE__ROUTED__BODY_CANCEL;
    if (membership_status(peer->oob, peer->number) == RH_OK && !peer->oob->failure)
        enqueue(&peer->routing->flows[LANE_OWN], blob_pack(&routed->base), is_query);
}

/* The table has the whole of the first edition. */
void flows_send_card(struct peer *peer)
{
    struct oob *oob = peer->oob;
    Wire__Card *card = oob->listening->card;
    bool is_known = !card->edition && (!peer->session || card->n_contacts <= HANDSHAKE_CONTACTS_MAX);
    if (is_known || peer->routing->editions_sent > card->edition || peer->number == oob->rank)
        return;
    peer->routing->editions_sent = card->edition + 1;
    flows_send(peer, ROUTED(CARD, .card = card));
}

uint64_t flows_send_user_message(struct peer *peer, struct blob *user_message)
{
    enqueue(&peer->routing->flows[LANE_USER], blob_hold(user_message), false);
    return peer->routing->flows[LANE_USER].queued;
}

static void acknowledge(struct flow *flow, uint64_t offset)
{
    flow->acknowledged = offset;
    flow->sent = MAX(flow->sent, offset);
    flow->retries = 0;
    flow->retry_at = NEVER;
    flow->cursor = NULL;
    list_for_each (queued, &flow->messages, struct queued_message, node) {
        if (queued->offset + queued->bytes->length > offset)
            break;
        list_remove(&queued->node);
        flow->queries -= queued->is_query;
        blob_release(queued->bytes);
        free(queued);
    }
    leave_progress(flow->peer->oob);
}

static void take_ack(struct flow *flow, const Wire__Segment *ack)
{
    flow->unanswered_since = NEVER;
    set_stalled(flow->peer, false);
    if (ack->offset > flow->acknowledged && ack->offset <= flow->queued)
        acknowledge(flow, ack->offset);
    if (ack->gap && ack->offset == flow->acknowledged)
        flow->sent = flow->acknowledged;
    user_messages_progress(flow->peer);
    flow->peer->oob->router->hooks->acknowledged(flow->peer);
}

/* ---- Receiving ---- */

/* False if it has to come again. */
static bool open_message(struct peer *origin, const uint8_t *bytes, size_t length)
{
    bool taken = true;
    Wire__Routed *routed = wire__routed__unpack(NULL, length, bytes);
    if (!routed) {
        rh_error why;
        error_set(&why, RH_PROTOCOL, "%s: cannot read a control message from %s", origin->oob->label,
                  peer_name(origin).text);
        peer_end(origin, &why);
    } else {
        taken = origin->oob->router->hooks->received(origin, routed);
    }
    wire__routed__free_unpacked(routed, NULL);
    return taken;
}

static bool is_user_lane(const struct flow *flow)
{
    return flow == &flow->peer->routing->flows[LANE_USER];
}

static void drop_partial(struct flow *flow)
{
    if (flow->partial && is_user_lane(flow))
        user_messages_unreserve(flow->peer->oob, flow->partial->length);
    blob_release(flow->partial);
    flow->partial = NULL;
}

/* A routed message that finds no room is as good as lost, and comes again. */
static bool begin_message(struct flow *flow, size_t length)
{
    struct oob *oob = flow->peer->oob;
    bool user_message = is_user_lane(flow);
    if (length < (user_message ? USER_MESSAGE_HEADER : 1) ||
        length > (user_message ? USER_MESSAGE_HEADER + USER_MESSAGE_MAX : OWN_MESSAGE_MAX))
        return false;
    flow->turned_away = user_message && !user_messages_reserve(oob, length);
    if (flow->turned_away)
        return false;
    flow->partial = blob_new(length);
    flow->filled = 0;
    if (!flow->partial && user_message)
        user_messages_unreserve(oob, length);
    return flow->partial;
}

static void take_data(struct flow *flow, const Wire__Segment *segment)
{
    if (!segment->data.len || (!flow->partial && !begin_message(flow, segment->total)) ||
        segment->data.len > flow->partial->length - flow->filled)
        return;
    struct blob *message = flow->partial;
    memcpy(message->bytes + flow->filled, segment->data.data, segment->data.len);
    flow->filled += segment->data.len;
    flow->received += segment->data.len;
    flow->gap = GAP_NONE;
    flow->turned_away = false;
    if (flow->filled < message->length)
        return;
    flow->partial = NULL;
    if (is_user_lane(flow)) {
        user_messages_deliver(flow->peer, message);
        return;
    }
    if (open_message(flow->peer, message->bytes, message->length)) {
        blob_release(message);
        return;
    }
    /* As if its last segment had found no room. */
    flow->partial = message;
    flow->filled -= segment->data.len;
    flow->received -= segment->data.len;
    flow->turned_away = true;
}

void flows_resume(struct peer *peer, enum lane lane)
{
    struct flow *flow = &peer->routing->flows[lane];
    if (!flow->turned_away)
        return;
    flow->turned_away = false;
    flow->gap = GAP_SEEN;
    flow->ack_due = true;
    timer_soon(&flow->timer);
}

void flows_take_segment(struct peer *origin, const Wire__Segment *segment)
{
    struct flow *flow = &origin->routing->flows[segment->lane];
    timer_soon(&flow->timer);
    if (segment->ack) {
        take_ack(flow, segment);
        return;
    }
    if (is_user_lane(flow) && origin->messages_ended)
        return;
    flow->ack_due = true;
    if (segment->offset == flow->received)
        take_data(flow, segment);
    else if (segment->offset > flow->received && flow->gap == GAP_NONE && !flow->turned_away)
        flow->gap = GAP_SEEN;
}

bool flows_are_busy(const struct oob *oob)
{
    list_for_each (peer, &oob->peers->all, struct peer, node)
        if (flow_is_busy(&peer->routing->flows[LANE_OWN]))
            return true;
    return false;
}

void flows_init(struct peer *peer)
{
    list_init(&peer->routing->deliveries);
    for (struct flow *flow = peer->routing->flows; flow < peer->routing->flows + LANE_COUNT; flow++) {
        *flow = (struct flow){.peer = peer, .retry_at = NEVER, .unanswered_since = NEVER};
        list_init(&flow->messages);
        timer_init(&flow->timer, &peer->oob->timers, review, flow);
    }
}

void flow_stop(struct flow *flow)
{
    acknowledge(flow, flow->queued);
    drop_partial(flow);
    flow->ack_due = false;
    flow->turned_away = false;
    timer_stop(&flow->timer);
}

void flows_stop(struct peer *peer)
{
    for (int lane = 0; lane < LANE_COUNT; lane++)
        flow_stop(&peer->routing->flows[lane]);
}

void flows_rewind(struct peer *peer)
{
    for (struct flow *flow = peer->routing->flows; flow < peer->routing->flows + LANE_COUNT; flow++) {
        if (!flow_is_busy(flow))
            continue;
        flow->sent = flow->acknowledged;
        timer_soon(&flow->timer);
    }
}
