#include "dataplane/health.h"

#include "dataplane/endpoint.h"
#include "dataplane/explain.h"
#include "dataplane/output.h"

#include <stdio.h>

static const nanos SLOW_TICK = 500 * MILLISECOND;

/* With another rail to go to, a stall need only outlast one retransmission, which Linux makes after 200 ms
 * at the soonest. A lone rail gets time for several, since its replacement would take the same path. */
static const nanos PATIENCE_WITH_SPARE = 350 * MILLISECOND;
static const nanos PATIENCE_ALONE = 2 * SECOND;

static const nanos CONNECT_AFTER = 500 * MILLISECOND; /* for a receive, so that a cut-off sender is noticed */
static const nanos PING_AFTER = SECOND;
static const nanos UNRESPONSIVE_AFTER = 5 * SECOND;

static nanos patience(const struct rail *rail)
{
    const struct endpoint *endpoint = rail->endpoint;
    nanos base = endpoint_working_rails(endpoint) > 1 ? PATIENCE_WITH_SPARE : PATIENCE_ALONE;
    return MIN(base, endpoint->dp->settings->timeouts.peer / 2) + 4 * rail->health.round_trip;
}

/* Goes by what the peer's kernel takes, not by what the peer does: a stopped process stalls no rail. */
static nanos check_rail(struct rail *rail)
{
    nanos now = rail->endpoint->dp->now;
    if (rail->unacknowledged_bytes) {
        rail_acknowledge(rail, rail);
        output_hurry(rail->endpoint);
    }
    if (!rail->health.in_doubt)
        return NEVER;
    struct link_health health = rail->link->kind->health(rail->link);
    if (!health.outstanding || health.delivered != rail->health.delivered || !rail->health.stuck_since)
        rail->health.stuck_since = health.outstanding ? now : 0;
    rail->health.delivered = health.delivered;
    rail->health.round_trip = health.round_trip;
    rail->health.in_doubt = !health.idle || rail->cursor;
    if (rail->health.stuck_since && now - rail->health.stuck_since >= patience(rail))
        rail_break(rail, "nothing gets through");
    if (!rail->health.in_doubt)
        return NEVER;
    return health.outstanding ? HEALTH_TICK : SLOW_TICK;
}

static void tell(struct endpoint *endpoint, bool unresponsive)
{
    struct dataplane *dp = endpoint->dp;
    rh_error why = {0};
    endpoint->health.unresponsive = unresponsive;
    if (unresponsive)
        explain_silence(endpoint, dp->now - endpoint->health.waiting_since, &why);
    else
        snprintf(why.message, sizeof why.message, "%s answers again", endpoint_name(endpoint));
    dp->callbacks.event(dp->callbacks.user,
                        unresponsive ? RH_EVENT_PEER_UNRESPONSIVE : RH_EVENT_PEER_RESPONSIVE, endpoint->peer,
                        RH_OK, why.message);
}

static nanos check_answers(struct endpoint *endpoint)
{
    nanos now = endpoint->dp->now;
    if (endpoint->health.heard) {
        if (endpoint->health.unresponsive)
            tell(endpoint, false);
        endpoint->health.heard = false;
        endpoint->health.heard_at = now;
        endpoint->health.pinged = false;
        endpoint->health.waiting_since = 0;
    }
    if (!endpoint->health.pinged && !endpoint_has_output(endpoint)) {
        endpoint->health.waiting_since = 0;
        return NEVER;
    }
    if (!endpoint->health.waiting_since)
        endpoint->health.waiting_since = now;
    nanos left = endpoint->health.waiting_since + UNRESPONSIVE_AFTER - now;
    if (left <= 0 && !endpoint->health.unresponsive)
        tell(endpoint, true);
    return left > 0 ? left : NEVER;
}

static nanos check_connection(struct endpoint *endpoint)
{
    nanos now = endpoint->dp->now;
    if (endpoint->ever_connected || endpoint->wants_rails || list_empty(&endpoint->posted))
        return NEVER;
    if (!endpoint->health.posted_at)
        endpoint->health.posted_at = now;
    if (now - endpoint->health.posted_at < CONNECT_AFTER)
        return CONNECT_AFTER;
    endpoint_want_rails(endpoint, endpoint->health.posted_at);
    return NEVER;
}

/* Returns how soon it wants the next tick. */
static nanos check(struct endpoint *endpoint)
{
    nanos soonest = credit_tick(endpoint) ? SLOW_TICK : NEVER;
    list_for_each (rail, &endpoint->rails, struct rail, node) {
        nanos wanted = rail->state == RAIL_WORKING ? check_rail(rail) : NEVER;
        soonest = MIN(soonest, wanted);
    }
    nanos for_answers = check_answers(endpoint);
    nanos for_connection = check_connection(endpoint);
    output_review_lead(endpoint);
    if (endpoint->dp->leaving) {
        endpoint_stir(endpoint);
        return HEALTH_TICK;
    }
    return MIN(soonest, MIN(for_answers, for_connection));
}

void dataplane_tick(struct dataplane *dp)
{
    nanos soonest = NEVER;
    dp->next_tick = NEVER;
    list_for_each (endpoint, &dp->lively, struct endpoint, in_lively) {
        nanos wanted = endpoint_is_over(endpoint) ? NEVER : check(endpoint);
        if (wanted == NEVER)
            list_remove(&endpoint->in_lively);
        soonest = MIN(soonest, wanted);
    }
    if (soonest != NEVER)
        dp->next_tick = MIN(dp->next_tick, dp->now + soonest);
}

static void attend(struct endpoint *endpoint, nanos since)
{
    nanos quiet_since = MAX(since, endpoint->health.heard_at);
    if (endpoint->state != ENDPOINT_OPEN || endpoint_is_self(endpoint) || endpoint->health.heard ||
        endpoint->health.pinged || endpoint->dp->now - quiet_since < PING_AFTER)
        return;
    if (!endpoint->lead && endpoint->ever_connected && !endpoint->wants_rails)
        return; /* released for want of descriptors, which are not to be spent on a ping */
    endpoint->health.pinged = true;
    if (!endpoint->health.waiting_since)
        endpoint->health.waiting_since = quiet_since;
    endpoint_want_rails(endpoint, quiet_since);
    endpoint_enliven(endpoint);
    if (endpoint->lead)
        rail_say(endpoint->lead, &(struct frame){.kind = FRAME_PING});
    output_hurry(endpoint);
}

void dataplane_attend(struct dataplane *dp, rh_peer peer, nanos since)
{
    rh_status status;
    struct endpoint *one = peer >= 0 ? endpoint_for(dp, peer, &status) : NULL;
    if (one)
        attend(one, since);
    if (peer != RH_ALL_PEERS)
        return;
    list_for_each (endpoint, &dp->all, struct endpoint, in_all)
        if (!list_empty(&endpoint->flushable) || !list_empty(&endpoint->moving) ||
            !list_empty(&endpoint->posted))
            attend(endpoint, since);
}
