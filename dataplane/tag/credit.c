#include "dataplane/tag/credit.h"

#include "dataplane/rail/tx.h"
#include "dataplane/tag/handler.h"

/* At worst a message has a tag of its own, and so two queues in the matcher, each in a table that is a sixth
 * full while it grows. */
_Static_assert(sizeof(struct arrival) * 5 / 4 + POOL_OVERHEAD +
                       2 * (MATCH_QUEUE_SIZE + POOL_OVERHEAD + 6 * sizeof(struct map_entry)) <=
                   CREDIT_PER_MESSAGE,
               "the credit for a message covers what holding it takes");

static const nanos SURPLUS_AGE = SECOND;

static bool hunger_covers(const struct hunger *hunger, struct masked_tag wanted)
{
    for (const struct masked_tag *known = hunger->tags; known < hunger->tags + hunger->count; known++)
        if (!(known->mask & (~wanted.mask | (known->tag ^ wanted.tag))))
            return true;
    return false;
}

static bool hunger_has(const struct hunger *hunger, uint64_t tag)
{
    return hunger_covers(hunger, (struct masked_tag){tag, RH_EXACT_TAG});
}

/* False if that is nothing new. */
static bool hunger_add(struct hunger *hunger, struct masked_tag wanted)
{
    if (hunger_covers(hunger, wanted))
        return false;
    if (hunger->count < HUNGER_TAGS)
        hunger->tags[hunger->count++] = wanted;
    else
        *hunger = (struct hunger){1, {{.mask = RH_ANY_TAG}}};
    return true;
}

void credit_demand(struct endpoint *endpoint, size_t cost)
{
    struct credit *credit = &endpoint->tag.credit;
    if (credit->state != CREDIT_FLOWING && credit->state != CREDIT_ANNOUNCING)
        return;
    credit->state = CREDIT_DEMANDED;
    credit->heard.count = 0;
    output_urgent(endpoint, &(struct frame){.kind = FRAME_DEMAND, .total = cost});
}

void credit_note_held_back(struct credit *credit, uint64_t tag)
{
    if (credit->state == CREDIT_REFUSED && hunger_has(&credit->heard, tag))
        credit->state = CREDIT_PASSING;
}

void credit_note_launched(struct credit *credit, uint64_t tag)
{
    if (credit->state == CREDIT_PASSING && hunger_has(&credit->heard, tag))
        credit->state = CREDIT_ANNOUNCING;
}

static bool is_dry(const struct endpoint *endpoint)
{
    return !list_empty(&endpoint->tag.in_dry);
}

static APART void send_credit(struct endpoint *endpoint, uint8_t flags)
{
    struct frame frame = {.kind = FRAME_CREDIT, .flags = flags, .total = endpoint->tag.credit.owed};
    endpoint->tag.credit.owed = 0;
    output_control(endpoint, &frame);
    if (flags || is_dry(endpoint))
        output_hurry(endpoint);
    list_remove(&endpoint->tag.in_dry);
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
    else if (credit->owed >= credit->window / 4 || (is_dry(endpoint) && cost && credit->held == 0))
        send_credit(endpoint, 0);
}

/* Any credit that is owed goes instead. If that is too little, the peer demands again and is told then. */
static void tell_hunger(struct endpoint *endpoint, uint64_t tag, uint64_t mask)
{
    if (!is_dry(endpoint))
        return;
    if (endpoint->tag.credit.owed)
        send_credit(endpoint, 0);
    else if (hunger_add(&endpoint->tag.credit.told, (struct masked_tag){tag, mask}))
        output_urgent(endpoint, &(struct frame){
                                    .kind = FRAME_CREDIT, .flags = FRAME_HUNGRY, .tag = tag, .value = mask});
}

APART void credit_hunger(struct dataplane *dp, const struct pattern *pattern)
{
    struct endpoint *source = endpoint_find(dp, pattern->peer);
    if (source)
        tell_hunger(source, pattern->tag, pattern->mask);
    if (pattern->peer == RH_ANY_PEER)
        list_for_each (endpoint, &dp->tag.dry, struct endpoint, tag.in_dry)
            tell_hunger(endpoint, pattern->tag, pattern->mask);
}

/* A handler always asks for more, but not before it has had what waits for it. */
APART void credit_hunger_for_handlers(struct endpoint *endpoint)
{
    if (!list_empty(&endpoint->tag.handled))
        return;
    size_t position = 0;
    for (const struct handler *handler; (handler = map_next(&endpoint->dp->tag.handlers, &position));)
        tell_hunger(endpoint, handler->tag, RH_EXACT_TAG);
}

static void hunger_for_receives(struct endpoint *endpoint, const struct list *receives)
{
    list_for_each (receive, receives, struct request, in_endpoint)
        tell_hunger(endpoint, receive->posted.pattern.tag, receive->posted.pattern.mask);
}

static void refuse(struct endpoint *endpoint)
{
    list_append(&endpoint->dp->tag.dry, &endpoint->tag.in_dry);
    endpoint->tag.credit.told.count = 0;
    hunger_for_receives(endpoint, &endpoint->tag.posted);
    hunger_for_receives(endpoint, &endpoint->dp->tag.posted_for_any);
    credit_hunger_for_handlers(endpoint);
}

/* Doubles the window, up to a quarter of the budget and by no more than half of what is left of it. */
static void take_demand(struct endpoint *endpoint, uint64_t cost)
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
    dp->news++; /* a probe that waits must say that it is hungry */
}

static void take_hunger(struct endpoint *endpoint, const struct frame *frame)
{
    struct credit *credit = &endpoint->tag.credit;
    hunger_add(&credit->heard, (struct masked_tag){frame->tag, frame->value});
    list_for_each (request, &endpoint->tag.backlog, struct request, node) {
        if (credit->state != CREDIT_REFUSED)
            return;
        if (request->kind == REQUEST_SEND)
            credit_note_held_back(credit, request->tag);
    }
}

static void take_credit(struct endpoint *endpoint, const struct frame *frame)
{
    struct credit *credit = &endpoint->tag.credit;
    credit->available += frame->total;
    if (!list_empty(&endpoint->tag.backlog))
        output_hurry(endpoint);
    if (credit->state == CREDIT_DEMANDED && !(frame->flags & FRAME_ANSWER))
        return;
    if (frame->flags & FRAME_HUNGRY)
        take_hunger(endpoint, frame);
    else
        credit->state = frame->total ? CREDIT_FLOWING : CREDIT_REFUSED;
}

bool credit_take_frame(struct endpoint *endpoint, const struct frame *frame)
{
    struct credit *credit = &endpoint->tag.credit;
    if (frame->kind == FRAME_DEMAND) {
        take_demand(endpoint, frame->total);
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
    output_urgent(endpoint,
                  &(struct frame){.kind = FRAME_SURPLUS, .total = credit->available - CREDIT_SHARE});
    credit->available = CREDIT_SHARE;
    return false;
}

void credit_end(struct endpoint *endpoint)
{
    list_remove(&endpoint->tag.in_dry);
    shrink(endpoint, endpoint->tag.credit.held);
}
