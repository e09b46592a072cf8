#include "dataplane/credit.h"

#include "dataplane/endpoint.h"
#include "dataplane/output.h"

static const nanos SURPLUS_AGE = SECOND;

void credit_init(struct credit *credit)
{
    *credit = (struct credit){.available = CREDIT_SHARE, .window = CREDIT_SHARE};
}

void credit_demand(struct endpoint *endpoint, size_t cost)
{
    if (endpoint->credit.state != CREDIT_FLOWING)
        return;
    endpoint->credit.state = CREDIT_DEMANDED;
    output_urgent(endpoint, &(struct frame){.kind = FRAME_DEMAND, .total = cost});
}

static bool is_dry(const struct endpoint *endpoint)
{
    return !list_empty(&endpoint->in_dry);
}

static APART void send_credit(struct endpoint *endpoint, uint8_t flags)
{
    struct frame frame = {.kind = FRAME_CREDIT, .flags = flags, .total = endpoint->credit.owed};
    endpoint->credit.owed = 0;
    output_control(endpoint, &frame);
    if (flags || is_dry(endpoint))
        output_hurry(endpoint);
    list_remove(&endpoint->in_dry);
}

bool credit_hold(struct endpoint *endpoint, size_t cost)
{
    struct credit *credit = &endpoint->credit;
    if (!credit_covers(credit, cost))
        return endpoint_reject(endpoint, "more than its credit allows");
    credit->held += cost;
    return true;
}

/* What a gone peer's messages take stays out of the budget until they are delivered. */
static void shrink(struct endpoint *endpoint, size_t window)
{
    window = MAX(window, CREDIT_SHARE);
    endpoint->dp->granted -= endpoint->credit.window - window;
    endpoint->credit.window = window;
}

void credit_deliver(struct endpoint *endpoint, size_t cost)
{
    struct credit *credit = &endpoint->credit;
    credit->held -= cost;
    credit->owed += cost;
    if (UNLIKELY(endpoint->state == ENDPOINT_ENDED))
        shrink(endpoint, credit->held);
    else if (credit->owed >= credit->window / 4 || (is_dry(endpoint) && cost && credit->held == 0))
        send_credit(endpoint, 0);
}

APART void credit_hunger(struct dataplane *dp, rh_peer peer)
{
    list_for_each (endpoint, &dp->dry, struct endpoint, in_dry)
        if (peer == RH_ANY_PEER || peer == endpoint->peer)
            send_credit(endpoint, FRAME_HUNGRY);
}

/* Holding back is safe only if the application has yet to ask for anything that could be held back. A handler
 * always asks, so only messages that wait for handlers are sure to return their credit. */
static bool is_hungry(const struct endpoint *endpoint)
{
    const struct dataplane *dp = endpoint->dp;
    return endpoint->credit.held == 0 || dp->matcher.any_source || !list_empty(&endpoint->posted) ||
           (dp->handlers.count && (endpoint->unmatched || list_empty(&endpoint->handled)));
}

/* Doubles the window, up to a quarter of the budget and by no more than half of what is left of it. */
static void take_demand(struct endpoint *endpoint, uint64_t cost)
{
    struct dataplane *dp = endpoint->dp;
    struct credit *credit = &endpoint->credit;
    size_t budget = dp->settings->data.receive_budget;
    size_t most = MIN(budget / 4 + CREDIT_SHARE - credit->window, (budget - dp->granted) / 2);
    size_t more = (size_t)MIN(MAX(credit->window, cost), most);
    if (more < CREDIT_PER_MESSAGE)
        more = 0;
    credit->window += more;
    credit->owed += more;
    dp->granted += more;

    bool refused = credit->owed == 0;
    bool hungry = refused && is_hungry(endpoint);
    send_credit(endpoint, FRAME_ANSWER | (hungry ? FRAME_HUNGRY : 0));
    if (refused && !hungry)
        list_append(&dp->dry, &endpoint->in_dry);
    dp->news++; /* a probe that waits must say that it is hungry */
}

static void take_credit(struct endpoint *endpoint, const struct frame *frame)
{
    struct credit *credit = &endpoint->credit;
    credit->available += frame->total;
    if (!list_empty(&endpoint->backlog))
        output_hurry(endpoint);
    if (credit->state == CREDIT_DEMANDED && !(frame->flags & FRAME_ANSWER))
        return;
    if (frame->total)
        credit->state = CREDIT_FLOWING;
    else
        credit->state = frame->flags & FRAME_HUNGRY ? CREDIT_ANNOUNCING : CREDIT_REFUSED;
}

bool credit_take_frame(struct endpoint *endpoint, const struct frame *frame)
{
    struct credit *credit = &endpoint->credit;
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
    struct credit *credit = &endpoint->credit;
    nanos now = endpoint->dp->now;
    if (credit->spent_lately || !list_empty(&endpoint->backlog))
        credit->spent_at = now;
    credit->spent_lately = false;

    /* The budget may have room by the next time. */
    if (credit->state == CREDIT_ANNOUNCING)
        credit->state = CREDIT_FLOWING;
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
    list_remove(&endpoint->in_dry);
    shrink(endpoint, endpoint->credit.held);
}
