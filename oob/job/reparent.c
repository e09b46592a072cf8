/* This searches for a parent. It dials a widening circle of candidates, and asks the first that answers. */

#include "oob/job/state.h"

#define WIDEN_AFTER (400 * MILLISECOND)
#define ANSWER_TIME (5 * SECOND) /* for a candidate whose host is there, and may just be oversubscribed */
#define SEARCH_TIME_MIN (1500 * MILLISECOND)
#define RECHECK (100 * MILLISECOND)

enum { BREADTH_MAX = 32 };

static void add_candidate(struct oob *oob, uint32_t rank)
{
    struct peer *peer = peer_get(oob, rank);
    if (!peer)
        return;
    rankset_add(&oob->job->parent_link.candidates, rank);
    control_need(peer, NEED_PARENT_LINK, true);
}

void reparent_begin(struct oob *oob, struct peer *first)
{
    struct parent_link *link = &oob->job->parent_link;
    link->searching = true;
    link->began = oob_now(oob);
    link->heard = link->began;
    link->widen_at = link->began + WIDEN_AFTER;
    link->breadth = 1;
    if (first)
        add_candidate(oob, first->rank);
    timer_soon(&link->timer);
}

void reparent_end(struct oob *oob)
{
    struct parent_link *link = &oob->job->parent_link;
    if (link->asked && link->asked != link->parent)
        control_signal(link->asked, WIRE__MESSAGE__BODY_DETACH);
    link->searching = false;
    link->asked = NULL;
    link->avoided = NULL;
    rankset_for_each (rank, &link->candidates) {
        rankset_remove(&link->candidates, rank);
        if (peer_find(oob, rank) != link->parent)
            control_need(peer_find(oob, rank), NEED_PARENT_LINK, false);
    }
}

/* ---- Choosing candidates ---- */

/* Leaves the live ranks in the scratch set. */
static const struct rankset *live_ranks(struct oob *oob)
{
    rankset_complement(&oob->job->scratch, &oob->job->membership.gone);
    return &oob->job->scratch;
}

static bool is_untried(const struct oob *oob, uint32_t rank)
{
    const struct parent_link *link = &oob->job->parent_link;
    return !rankset_has(&link->candidates, rank) && !(link->avoided && link->avoided->rank == rank);
}

/* First the ancestors in a heap of the live ranks, which keeps the tree shallow and spreads the orphans; then
 * every lower rank. Gives the size if there are no more. Before the table, only the root is known. */
static uint32_t next_lower(struct oob *oob)
{
    if (!oob->joined)
        return is_untried(oob, 0) ? 0 : oob->size;
    const struct rankset *live = live_ranks(oob);
    for (uint32_t place = rankset_count_below(live, oob->rank); place > 0;) {
        place = (place - 1) / oob->job->tree.radix;
        if (is_untried(oob, rankset_at(live, place)))
            return rankset_at(live, place);
    }
    for (uint32_t rank = rankset_next(live, 0); rank < oob->rank; rank = rankset_next(live, rank + 1))
        if (!rankset_has(&oob->job->parent_link.candidates, rank))
            return rank;
    return oob->size;
}

/* The cut may be between two hosts only, and then a rank on any third one will do. */
static void add_any(struct oob *oob)
{
    live_ranks(oob);
    rankset_subtract(&oob->job->scratch, &oob->job->tree.below);
    rankset_subtract(&oob->job->scratch, &oob->job->parent_link.candidates);
    uint32_t count = rankset_count(&oob->job->scratch);
    uint32_t chance = 0;
    oob->platform->calls->random(oob->platform, &chance, sizeof chance);
    if (count && oob->joined)
        add_candidate(oob, rankset_at(&oob->job->scratch, chance % count));
}

struct survey {
    uint32_t hopeful;    /* candidates that are not known to be dead, and have not said no */
    bool host_answers;   /* that of a hopeful one */
    bool lower_answers;  /* that of any lower rank */
    nanos lower_heard;   /* when one of those last did */
    uint32_t lower_dead; /* by proof */
    struct peer *ready;  /* the lowest that can be asked now */
};

static struct survey survey_candidates(struct oob *oob, nanos now)
{
    struct survey survey = {0};
    rankset_subtract(&oob->job->parent_link.candidates, &oob->job->membership.gone);
    rankset_for_each (rank, &oob->job->parent_link.candidates) {
        struct peer *peer = peer_find(oob, rank);
        bool dead = dial_proves_death(peer->control);
        bool hopeful = !dead && now >= peer->member->rejected_until;
        survey.hopeful += hopeful;
        survey.host_answers |= hopeful && dial_finds_host(peer->control);
        survey.lower_answers |= rank < oob->rank && dial_finds_host(peer->control);
        if (rank < oob->rank)
            survey.lower_heard = MAX(survey.lower_heard, peer->control->heard);
        survey.lower_dead += rank < oob->rank && dead;
        if (hopeful && peer->connection && !survey.ready)
            survey.ready = peer;
    }
    return survey;
}

static void widen(struct oob *oob, const struct survey *survey, nanos now)
{
    struct parent_link *link = &oob->job->parent_link;
    bool be_patient = survey->host_answers && now < link->began + ANSWER_TIME;
    bool due = now >= link->widen_at && !be_patient;
    if (due) {
        link->breadth = MIN(2 * link->breadth, BREADTH_MAX);
        link->widen_at = now + WIDEN_AFTER;
    }
    uint32_t hopeful = survey->hopeful;
    for (uint32_t rank; hopeful < link->breadth && (rank = next_lower(oob)) < oob->size; hopeful++)
        add_candidate(oob, rank);
    if (!hopeful || (due && hopeful < 2 * BREADTH_MAX))
        add_any(oob);
}

/* ---- When nobody above answers ---- */

static void take_over(struct oob *oob, enum exit_reason reason)
{
    for (uint32_t rank = 0; rank < oob->rank; rank++)
        membership_declare(oob, rank, reason);
}

static void give_up(struct oob *oob)
{
    struct peer *root = peer_get(oob, membership_root(oob));
    rh_error cause;
    error_set(&cause, RH_PEER_UNREACHABLE, "cannot reach %s, nor most of the job, after %g s",
              peer_label(oob, membership_root(oob)).text, clock_seconds(oob->settings->timeouts.peer));
    if (root)
        dial_explain(root->control, &cause);
    tree_send_failure(oob, &cause);
    oob_fail_because(oob, cause.status, cause.message);
}

static void judge(struct oob *oob, const struct survey *survey, nanos now)
{
    struct parent_link *link = &oob->job->parent_link;
    uint32_t live = oob->size - rankset_count(&oob->job->membership.gone);
    uint32_t lower = oob->rank - rankset_count_below(&oob->job->membership.gone, oob->rank);
    if (survey->lower_dead == lower && now >= link->began + DEATH_GRACE) {
        take_over(oob, EXIT_REASON_DIED);
        return;
    }
    link->heard = MAX(link->heard, survey->lower_heard);
    if (survey->lower_answers)
        link->heard = MAX(link->heard, now - oob->platform->stall_timeout);
    nanos deadline =
        MAX(link->heard + oob->settings->timeouts.peer + SILENCE_GRACE, link->began + SEARCH_TIME_MIN);
    if (now < deadline)
        return;
    if (2 * rankset_count(&oob->job->tree.below) > live)
        take_over(oob, EXIT_REASON_CUT_OFF);
    else
        give_up(oob);
}

static void ask(struct peer *candidate, nanos now)
{
    struct oob *oob = candidate->oob;
    oob->job->parent_link.asked = candidate;
    oob->job->parent_link.asked_at = now;
    Wire__Attach attach = WIRE__ATTACH__INIT;
    attach.joined = oob->joined;
    attach.fences = oob->job->fence.ended;
    control_send(candidate, MESSAGE(ATTACH, .attach = &attach));
}

void reparent_review(struct oob *oob)
{
    struct parent_link *link = &oob->job->parent_link;
    nanos now = oob_now(oob);
    timer_hasten(&link->timer, now + RECHECK);
    if (link->asked && now >= link->asked_at + ANSWER_TIME)
        control_drop(link->asked, 0); /* it has stopped; the next connection stalls until it goes on */
    if (link->asked)
        return;

    struct survey survey = survey_candidates(oob, now);
    if (survey.ready)
        ask(survey.ready, now);
    else
        widen(oob, &survey, now);
    if (oob->joined)
        judge(oob, &survey, now);
}
