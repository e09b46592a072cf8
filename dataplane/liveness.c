/* What happens with time: late acknowledgements, rails that have stalled, and peers that do not answer. Only
 * endpoints that were used lately are looked at, so an idle process is not woken. */
#include "dataplane/core/endpoint.h"
#include "dataplane/core/explain.h"
#include "dataplane/expel.h"
#include "dataplane/rail/rail_set.h"
#include "dataplane/rail/tx.h"

#include <stdio.h>

static const nanos SLOW_TICK = 500 * MILLISECOND;

/* With another rail to go to, a stall need only outlast one retransmission, which Linux makes after 200 ms at
 * the soonest. */
static const nanos TIMEOUT_WITH_SPARE = 350 * MILLISECOND;

/* For so long, at least, an idle flow may have had no keepalive, and a firewall may have forgotten it. */
static const nanos DORMANT_AFTER = 1500 * MILLISECOND;

/* A tick that is later than this shows that the process did not get to run. */
static const nanos LATENESS_MAX = 500 * MILLISECOND;

static const nanos CONNECT_AFTER = 500 * MILLISECOND; /* for a receive, so that a cut-off sender is noticed */
static const nanos PING_AFTER = SECOND;
static const nanos UNRESPONSIVE_AFTER = 5 * SECOND;
static const nanos WAITS_JOIN = 3 * SECOND; /* two that are no further apart count as one */

enum {
    PINGS_PER_SECOND = 16,    /* with more peers to ask, each is asked less often */
    PROGRESS_BYTES = 4 << 10, /* through a proxy; more than pings alone bring */
};

/* ---- Rails ---- */

/* A new connection takes the same path as a lone rail, but a firewall knows of that one. */
static nanos stall_timeout(const struct rail *rail, nanos silence)
{
    const struct endpoint *endpoint = rail->endpoint;
    nanos idled = silence - (endpoint->dp->now - rail->health.stuck_since);
    bool dormant = idled > DORMANT_AFTER && !rail->keepalive.probed;
    if (endpoint_working_rails(endpoint) == 1 && !dormant)
        return rail_longest_timeout(rail);
    nanos least = rail->link->path.proxied ? TIMEOUT_ALONE : TIMEOUT_WITH_SPARE;
    return MIN(least + 4 * rail->health.round_trip, rail_longest_timeout(rail));
}

/* Goes by what the peer's kernel takes, not by what the peer does, so that a stopped process stalls no rail.
 * What a proxy takes proves nothing. There the peer's acknowledgements count, and what they may be behind. */
static struct link_health measure(const struct rail *rail)
{
    struct link_health health = rail->link->kind->health(rail->link);
    if (rail->link->path.proxied) {
        health.outstanding = rail->given > rail->acknowledged || rail->health.pinged;
        health.idle = !health.outstanding;
        health.delivered = rail->acknowledged + rail->traffic.bytes_received / PROGRESS_BYTES;
    }
    return health;
}

static nanos check_rail(struct rail *rail)
{
    nanos now = rail->endpoint->dp->now;
    if (rail->unacknowledged_bytes) {
        rail_acknowledge(rail, rail);
        tx_schedule(rail->endpoint);
    }
    if (!rail->health.in_doubt)
        return NEVER;
    struct link_health health = measure(rail);
    if (!health.outstanding || health.delivered != rail->health.delivered || !rail->health.stuck_since)
        rail->health.stuck_since = health.outstanding ? now : 0;
    if (!health.outstanding && !rail->keepalive.probed)
        rail->keepalive.watched_since = 0;
    rail->health.delivered = health.delivered;
    rail->health.round_trip = health.round_trip;
    rail->health.in_doubt = !health.idle || rail->cursor;
    if (rail->health.stuck_since && now - rail->health.stuck_since >= stall_timeout(rail, health.silence)) {
        rail->closing.stalled = true;
        rail_break(rail, "nothing gets through");
    }
    if (!rail->health.in_doubt)
        return NEVER;
    return health.outstanding ? HEALTH_TICK : SLOW_TICK;
}

/* ---- Peers ---- */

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
    if (endpoint->rails.stuck.buffer && endpoint->rails.stuck.resent_for) {
        endpoint->health.waiting_since = endpoint->rails.stuck.since;
    } else if (endpoint->health.heard) {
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

/* Returns how soon to ask again. */
static nanos ping_if_quiet(struct endpoint *endpoint, nanos since)
{
    struct dataplane *dp = endpoint->dp;
    nanos pause = PING_AFTER * (nanos)(1 + dp->attended / PINGS_PER_SECOND);
    nanos left = MAX(since, endpoint->health.heard_at) + pause - dp->now;
    if (endpoint->health.heard || endpoint->health.pinged || left > 0)
        return left > 0 ? left : pause;
    if (!endpoint->rails.primary && endpoint->rails.ever_connected && !endpoint->rails.wanted)
        return NEVER; /* released for want of descriptors, which are not to be spent on a ping */
    endpoint->health.pinged = true;
    if (!endpoint->health.waiting_since)
        endpoint->health.waiting_since = dp->now - PING_AFTER;
    endpoint_want_rails(endpoint, dp->now - PING_AFTER);
    endpoint_arm_timer(endpoint);
    if (endpoint->rails.primary)
        rail_ping(endpoint->rails.primary);
    return pause;
}

static bool can_answer(const struct endpoint *endpoint)
{
    return endpoint->state == ENDPOINT_OPEN && !endpoint_is_self(endpoint);
}

static bool has_pending(const struct endpoint *endpoint)
{
    return can_answer(endpoint) && (!list_empty(&endpoint->tag.posted) || !list_empty(&endpoint->flushable) ||
                                    !list_empty(&endpoint->moving));
}

/* A program that neither waits nor polls has no need to know whether its peers answer, unless other
 * members of a team wait for what it finds. */
static nanos check_pending(struct endpoint *endpoint)
{
    struct dataplane *dp = endpoint->dp;
    if (!has_pending(endpoint)) {
        endpoint->health.pending_since = 0;
        return NEVER;
    }
    if (!endpoint->health.pending_since)
        endpoint->health.pending_since = dp->now;
    nanos since = endpoint->health.pending_since;
    if (!endpoint->rails.ever_connected && dp->now - since < CONNECT_AFTER)
        return CONNECT_AFTER;
    if (!endpoint->rails.ever_connected)
        endpoint_want_rails(endpoint, since);
    if (dp->waiting || endpoint->team.used || dp->now - dp->waited_at < WAITS_JOIN)
        return ping_if_quiet(endpoint, since);
    dp->unattended = true;
    return NEVER;
}

/* Returns how soon it wants the next tick. */
static nanos check(struct endpoint *endpoint)
{
    nanos soonest = credit_tick(endpoint) ? SLOW_TICK : NEVER;
    list_for_each (rail, &endpoint->rails.all, struct rail, node) {
        nanos wanted = rail->state == RAIL_WORKING ? check_rail(rail) : NEVER;
        soonest = MIN(soonest, wanted);
    }
    nanos for_answers = check_answers(endpoint);
    nanos for_pending = check_pending(endpoint);
    nanos for_expulsion = expel_check(endpoint);
    soonest = MIN(soonest, for_expulsion);
    tx_review_primary(endpoint);
    if (endpoint->dp->leaving) {
        endpoint_schedule(endpoint);
        return HEALTH_TICK;
    }
    return MIN(soonest, MIN(for_answers, for_pending));
}

static void postpone(nanos *time, nanos lateness, nanos now)
{
    if (*time)
        *time = MIN(*time + lateness, now);
}

/* Time in which this process was suspended, or starved, counts against nobody. */
static void excuse(struct endpoint *endpoint, nanos lateness)
{
    nanos now = endpoint->dp->now;
    postpone(&endpoint->health.waiting_since, lateness, now);
    postpone(&endpoint->health.pending_since, lateness, now);
    postpone(&endpoint->rails.stuck.since, lateness, now);
    list_for_each (rail, &endpoint->rails.all, struct rail, node) {
        postpone(&rail->health.stuck_since, lateness, now);
        postpone(&rail->closing.at, lateness, now);
    }
}

void dataplane_tick(struct dataplane *dp)
{
    nanos lateness = dp->now - MIN(dp->next_tick, dp->now);
    nanos soonest = NEVER;
    size_t attended = 0;
    dp->next_tick = NEVER;
    list_for_each (endpoint, &dp->ticking, struct endpoint, in_ticking) {
        if (lateness > LATENESS_MAX)
            excuse(endpoint, lateness);
        nanos wanted = endpoint_is_over(endpoint) ? NEVER : check(endpoint);
        if (wanted == NEVER)
            list_remove(&endpoint->in_ticking);
        soonest = MIN(soonest, wanted);
        attended += has_pending(endpoint);
    }
    dp->attended = attended;
    if (soonest != NEVER)
        dp->next_tick = MIN(dp->next_tick, dp->now + soonest);
}

void dataplane_attend_all(struct dataplane *dp)
{
    dp->unattended = false;
    list_for_each (endpoint, &dp->all, struct endpoint, in_all)
        if (has_pending(endpoint))
            endpoint_arm_timer(endpoint);
}

void dataplane_attend(struct dataplane *dp, rh_peer peer, nanos since)
{
    rh_status status;
    struct endpoint *endpoint = endpoint_for(dp, peer, &status);
    if (!endpoint || !can_answer(endpoint))
        return;
    if (!endpoint->health.waited_at || since - endpoint->health.waited_at > WAITS_JOIN)
        endpoint->health.waited_since = since;
    endpoint->health.waited_at = dp->now;
    ping_if_quiet(endpoint, endpoint->health.waited_since);
}
