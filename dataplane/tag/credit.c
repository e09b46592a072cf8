#include "dataplane/tag/credit.h"

#include "dataplane/rail/tx.h"
#include "dataplane/tag/handler.h"

/* At worst a message has a tag of its own, and so two queues in the matcher, each in a table that is a sixth
 * full while it grows. */
_Static_assert(sizeof(struct unexpected) * 5 / 4 + POOL_OVERHEAD +
                       2 * (MATCH_QUEUE_SIZE + POOL_OVERHEAD + 6 * sizeof(struct map_entry)) <=
                   CREDIT_PER_MESSAGE,
               "the credit for a message covers what holding it takes");

static const nanos SURPLUS_AGE = SECOND;

static bool awaited_tags_covers(const struct awaited_tags *awaited_tags, struct masked_tag wanted)
{
    for (const struct masked_tag *known = awaited_tags->tags;
         known < awaited_tags->tags + awaited_tags->count; known++)
        if (known->of_team == wanted.of_team && !(known->mask & (~wanted.mask | (known->tag ^ wanted.tag))))
            return true;
    return awaited_tags->any;
}

static bool awaited_tags_has(const struct awaited_tags *awaited_tags, const struct request *send)
{
    return awaited_tags_covers(awaited_tags,
                               (struct masked_tag){send->tag, RH_EXACT_TAG, send->flags & REQUEST_OF_TEAM});
}

/* False if that is nothing new. */
static bool awaited_tags_add(struct awaited_tags *awaited_tags, struct masked_tag wanted)
{
    if (awaited_tags_covers(awaited_tags, wanted))
        return false;
    if (awaited_tags->count < AWAITED_TAGS_MAX)
        awaited_tags->tags[awaited_tags->count++] = wanted;
    else
        awaited_tags->any = true;
    return true;
}

static void awaited_tags_clear(struct awaited_tags *awaited_tags)
{
    awaited_tags->count = 0;
    awaited_tags->any = false;
}

void credit_request(struct endpoint *endpoint, size_t cost)
{
    struct credit *credit = &endpoint->tag.credit;
    if (credit->state != CREDIT_FLOWING && credit->state != CREDIT_RTS_ONLY)
        return;
    credit->state = CREDIT_REQUESTED;
    awaited_tags_clear(&credit->heard);
    tx_urgent(endpoint, &(struct frame){.kind = FRAME_CREDIT_REQUEST, .total = cost});
}

void credit_note_held_back(struct credit *credit, const struct request *send)
{
    if (credit->state == CREDIT_REFUSED && awaited_tags_has(&credit->heard, send))
        credit->state = CREDIT_PASSING;
}

void credit_note_launched(struct credit *credit, const struct request *send)
{
    if (credit->state == CREDIT_PASSING && awaited_tags_has(&credit->heard, send))
        credit->state = CREDIT_RTS_ONLY;
}

static bool is_starved(const struct endpoint *endpoint)
{
    return !list_empty(&endpoint->tag.in_starved);
}

static NOINLINE void send_credit(struct endpoint *endpoint, uint8_t flags)
{
    struct frame frame = {.kind = FRAME_CREDIT, .flags = flags, .total = endpoint->tag.credit.owed};
    endpoint->tag.credit.owed = 0;
    tx_control(endpoint, &frame);
    if (flags || is_starved(endpoint))
        tx_schedule(endpoint);
    list_remove(&endpoint->tag.in_starved);
}

bool credit_hold(struct endpoint *endpoint, size_t cost)
{
    struct credit *credit = &endpoint->tag.credit;
    if (!credit_covers(credit, cost))
        return endpoint_reject(endpoint, "more than its credit allows");
    credit->held += cost;
    return true;
}

/* What a gone peer's messages take stays out of the budget until they are delivered. */
static void shrink(struct endpoint *endpoint, size_t window)
{
    window = MAX(window, CREDIT_SHARE);
    endpoint->dp->tag.granted -= endpoint->tag.credit.window - window;
    endpoint->tag.credit.window = window;
}

void credit_deliver(struct endpoint *endpoint, size_t cost)
{
    struct credit *credit = &endpoint->tag.credit;
    credit->held -= cost;
    credit->owed += cost;
    if (UNLIKELY(endpoint->state == ENDPOINT_ENDED))
        shrink(endpoint, credit->held);
    else if (credit->owed >= credit->window / 4 || (is_starved(endpoint) && cost && credit->held == 0))
        send_credit(endpoint, 0);
}

/* Any credit that is owed goes instead. If that is too little, the peer asks again and is told then. */
static void tell_awaited_tags(struct endpoint *endpoint, const struct pattern *pattern)
{
    if (!is_starved(endpoint))
        return;
    struct frame frame = {.kind = FRAME_CREDIT, .tag = pattern->tag, .value = pattern->mask};
    frame.flags = FRAME_RECEIVER_WAITS | (pattern->of_team ? FRAME_OF_TEAM : 0);
    if (endpoint->tag.credit.owed)
        send_credit(endpoint, 0);
    else if (awaited_tags_add(&endpoint->tag.credit.told,
                              (struct masked_tag){pattern->tag, pattern->mask, pattern->of_team}))
        tx_urgent(endpoint, &frame);
}

NOINLINE void credit_await(struct dataplane *dp, const struct pattern *pattern)
{
    struct endpoint *source = endpoint_find(dp, pattern->peer);
    if (source)
        tell_awaited_tags(source, pattern);
    if (pattern->peer == RH_ANY_PEER)
        list_for_each (endpoint, &dp->tag.starved, struct endpoint, tag.in_starved)
            tell_awaited_tags(endpoint, pattern);
}

/* A handler always asks for more, but not before it has had what waits for it. */
NOINLINE void credit_await_for_handlers(struct endpoint *endpoint)
{
    if (!list_empty(&endpoint->tag.handled))
        return;
    size_t position = 0;
    for (const struct handler *handler; (handler = map_next(&endpoint->dp->tag.handlers, &position));)
        tell_awaited_tags(endpoint, &(struct pattern){.tag = handler->tag, .mask = RH_EXACT_TAG});
}

static void await_for_receives(struct endpoint *endpoint, const struct list *receives)
{
    list_for_each (receive, receives, struct request, in_endpoint)
        tell_awaited_tags(endpoint, &receive->posted.pattern);
}

static void refuse(struct endpoint *endpoint)
{
    list_append(&endpoint->dp->tag.starved, &endpoint->tag.in_starved);
    awaited_tags_clear(&endpoint->tag.credit.told);
    await_for_receives(endpoint, &endpoint->tag.posted);
    await_for_receives(endpoint, &endpoint->dp->tag.posted_for_any);
    credit_await_for_handlers(endpoint);
}

/* Doubles the window, up to a quarter of the budget and by no more than half of what is left of it. */
static void take_request(struct endpoint *endpoint, uint64_t cost)
{
    struct dataplane *dp = endpoint->dp;
    struct credit *credit = &endpoint->tag.credit;
    size_t budget = dp->settings->data.receive_budget;
    size_t most = MIN(budget / 4 + CREDIT_SHARE - credit->window, (budget - dp->tag.granted) / 2);
    size_t more = (size_t)MIN(MAX(credit->window, cost), most);
    if (more < CREDIT_PER_MESSAGE)
        more = 0;
    credit->window += more;
    credit->owed += more;
    dp->tag.granted += more;

    bool refused = credit->owed == 0;
    send_credit(endpoint, FRAME_ANSWER);
    if (refused)
        refuse(endpoint);
    dp->event_seq++; /* a probe that waits must say which tags it awaits */
}

static void take_awaited_tags(struct endpoint *endpoint, const struct frame *frame)
{
    struct credit *credit = &endpoint->tag.credit;
    awaited_tags_add(&credit->heard,
                     (struct masked_tag){frame->tag, frame->value, frame->flags & FRAME_OF_TEAM});
    list_for_each (request, &endpoint->tag.backlog, struct request, node) {
        if (credit->state != CREDIT_REFUSED)
            return;
        if (request->kind == REQUEST_SEND)
            credit_note_held_back(credit, request);
    }
}

static void take_credit(struct endpoint *endpoint, const struct frame *frame)
{
    struct credit *credit = &endpoint->tag.credit;
    credit->available += frame->total;
    if (!list_empty(&endpoint->tag.backlog))
        tx_schedule(endpoint);
    if (credit->state == CREDIT_REQUESTED && !(frame->flags & FRAME_ANSWER))
        return;
    if (frame->flags & FRAME_RECEIVER_WAITS)
        take_awaited_tags(endpoint, frame);
    else
        credit->state = frame->total ? CREDIT_FLOWING : CREDIT_REFUSED;
}

bool credit_take_frame(struct endpoint *endpoint, const struct frame *frame)
{
    struct credit *credit = &endpoint->tag.credit;
    if (frame->kind == FRAME_CREDIT_REQUEST) {
        take_request(endpoint, frame->total);
    } else if (frame->kind == FRAME_CREDIT) {
        take_credit(endpoint, frame);
    } else {
        if (frame->total > credit->window - MAX(credit->held + credit->owed, CREDIT_SHARE))
            return endpoint_reject(endpoint, "back credit that it never had");
        shrink(endpoint, credit->window - frame->total);
    }
    return true;
}

bool credit_tick(struct endpoint *endpoint)
{
    struct credit *credit = &endpoint->tag.credit;
    nanos now = endpoint->dp->now;
    if (credit->spent_lately || !list_empty(&endpoint->tag.backlog))
        credit->spent_at = now;
    credit->spent_lately = false;
    if (credit->available <= CREDIT_SHARE)
        return false;
    if (now - credit->spent_at < SURPLUS_AGE)
        return true;
    tx_urgent(endpoint,
              &(struct frame){.kind = FRAME_CREDIT_RETURN, .total = credit->available - CREDIT_SHARE});
    credit->available = CREDIT_SHARE;
    return false;
}

void credit_end(struct endpoint *endpoint)
{
    list_remove(&endpoint->tag.in_starved);
    shrink(endpoint, endpoint->tag.credit.held);
}
