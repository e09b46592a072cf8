#include "oob/job/state.h"

#define PROBE_AFTER (100 * MILLISECOND) /* an orphan has usually found a new parent by then */
#define DETOUR_TIME (1500 * MILLISECOND)
#define RECHECK (50 * MILLISECOND)
#define SLOW_RECHECK (250 * MILLISECOND)

static void strike_off_returned(struct oob *oob)
{
    rankset_for_each (rank, &oob->job->failure_detector.missing) {
        if (!rankset_has(&oob->job->tree.below, rank) && !rankset_has(&oob->job->membership.gone, rank))
            continue;
        rankset_remove(&oob->job->failure_detector.missing, rank);
        control_need(peer_find(oob, rank), NEED_PROBE, false);
    }
}

static void add_newly_missing(struct oob *oob, nanos now)
{
    struct rankset *absent = &oob->job->scratch;
    rankset_copy(absent, &oob->job->tree.below);
    rankset_unite(absent, &oob->job->membership.gone);
    rankset_unite(absent, &oob->job->failure_detector.missing);
    rankset_complement(absent, absent);
    rankset_for_each (rank, absent) {
        struct peer *peer = peer_get(oob, rank);
        if (!peer)
            return;
        rankset_add(&oob->job->failure_detector.missing, rank);
        peer->member->missing_since = now;
        peer->control->heard = now - MIN(oob->job->tree.silence, oob->platform->stall_timeout);
    }
    oob->job->tree.silence = 0;
}

/* However short timeouts.peer is, a rank that has lost only its path to its parent must have time to come
 * back by another. It may notice later than the parent, by the time between two keepalives. */
static nanos least_wait(const struct oob *oob)
{
    bool has_others = oob->size - rankset_count(&oob->job->membership.gone) > 2;
    return has_others ? oob->platform->stall_timeout / 2 + DETOUR_TIME : SECOND;
}

/* Returns when to look again. */
static nanos judge(struct peer *peer, nanos now)
{
    struct oob *oob = peer->oob;
    struct dial *probe = peer->control;
    nanos missing_for = now - peer->member->missing_since;
    if (missing_for < PROBE_AFTER)
        return peer->member->missing_since + PROBE_AFTER;
    control_need(peer, NEED_PROBE, true);

    bool silent = !dial_finds_host(probe) && list_empty(&probe->queued) &&
                  now >= probe->heard + oob->settings->timeouts.peer + SILENCE_GRACE;
    if (missing_for >= DEATH_GRACE && dial_proves_death(probe))
        membership_declare(oob, peer->rank, EXIT_REASON_DIED);
    else if (silent && missing_for >= least_wait(oob))
        membership_declare(oob, peer->rank, EXIT_REASON_CUT_OFF);
    return now + (missing_for < SECOND ? RECHECK : SLOW_RECHECK);
}

static void review(void *owner)
{
    struct oob *oob = owner;
    if (!oob->joined || oob->said_goodbye || membership_root(oob) != oob->rank)
        return;
    nanos now = oob_now(oob);
    strike_off_returned(oob);
    add_newly_missing(oob, now);
    rankset_for_each (rank, &oob->job->failure_detector.missing)
        timer_hasten(&oob->job->failure_detector.timer, judge(peer_find(oob, rank), now));
}

bool failure_detector_init(struct oob *oob)
{
    timer_init(&oob->job->failure_detector.timer, &oob->timers, review, oob);
    return rankset_init(&oob->job->failure_detector.missing, oob->size);
}
