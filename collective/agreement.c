/* The agreement on who survives a revoked team, and on the last collective whose result all of those have. It
 * starts by itself, and a team has only one.
 *
 * This is single-decree Paxos. The coordinator is the lowest member that one trusts, and its rank is its
 * ballot. It gathers a promise from every member that it trusts, proposes the outcome with the highest ballot
 * among them or else a new one, and decides when all have accepted. Members are never trusted again once they
 * are lost, so coordinators only follow one another upwards. */
#include "base/error.h"
#include "collective/notice.h"
#include "collective/operation.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Any two majorities share a member. A smaller side is safe only if no other can be going on: all the rest
 * have ended, or all will hear of their expulsion from this process before they could decide without it. It
 * is not enough that most of the living are here, since the dead may have voted with the others first. */
static bool has_quorum(const struct team *team)
{
    const struct transport *transport = team_transport(team);
    int trusted = 0;
    int ended = 0;
    int fenced = 0;
    for (int rank = 0; rank < team->size; rank++) {
        rh_peer peer = team->peers[rank];
        if (team_trusts(team, rank))
            trusted++;
        else if (peer != RH_ANY_PEER && transport->condition(transport->user, peer, NULL) == MEMBER_FENCED)
            fenced++;
        ended += team->members[rank].condition >= MEMBER_LEFT;
    }
    int missing = team->size - trusted;
    return trusted > missing || (trusted == missing && team_trusts(team, 0)) || ended == missing ||
           fenced == missing;
}

static void keep_outcome(struct agreement *agreement, const Team__Outcome *outcome)
{
    agreement->has_outcome = true;
    agreement->outcome.completed = outcome->completed;
    agreement->outcome.coordinator = outcome->coordinator;
    agreement->losses.n_members = outcome->losses ? outcome->losses->n_members : 0;
    if (agreement->losses.n_members)
        memmove(agreement->losses.members, outcome->losses->members,
                agreement->losses.n_members * sizeof(uint32_t));
}

/* ---- The end ---- */

void agreement_draft_end(struct draft *draft, struct team *team)
{
    bool decided = team->agreement.state == AGREEMENT_DECIDED;
    notice_begin(draft, team, decided ? TEAM__KIND__DECIDE : TEAM__KIND__DEPART);
    draft->notice.outcome = decided ? &team->agreement.outcome : NULL;
    draft->notice.number = team->has_result;
    draft->notice.condition =
        team->agreement.state == AGREEMENT_IDLE ? MEMBER_LEFT : team->agreement.departure;
}

static void tell_end(struct team *team, int rank)
{
    struct draft draft;
    agreement_draft_end(&draft, team);
    notice_tell(team, rank, &draft.notice);
}

/* A team that the others make without hearing of this would wait for this process for ever. */
static void renounce_later_teams(struct team *team)
{
    enum condition condition = team->agreement.departure;
    uint64_t made = operation_uncertain_team(team);
    if (made)
        team_renounce(team, made, condition, true);
    if (team->agreement.state == AGREEMENT_RESIGNED)
        team_renounce(team, team_successor_id(team), condition, team->agreement.has_outcome);
}

static void conclude(struct team *team, enum agreement_state state)
{
    struct agreement *agreement = &team->agreement;
    if (agreement->state == AGREEMENT_FOLLOWING && state == AGREEMENT_RESIGNED)
        team->members[agreement->coordinator].asked = true;
    agreement->state = state;
    team_revoke(team, 0, "the members have agreed to go on");
    team->partners_know = 0;
    team_transport(team)->cancel(team_transport(team)->user, team->id, TAG_OF_TEAM);
    struct draft draft;
    agreement_draft_end(&draft, team);
    for (int rank = 0; rank < team->size; rank++) {
        bool is_partner = butterfly_connects(team->run.butterfly, team->rank, rank);
        if (team->members[rank].asked || (state == AGREEMENT_RESIGNED && is_partner))
            notice_tell(team, rank, &draft.notice);
    }
    if (team_goes_on_without_us(team))
        renounce_later_teams(team);
}

void agreement_resign(struct team *team, enum condition condition, const char *format, ...)
{
    if (team_has_concluded(team))
        return;
    char cause[RH_DIAGNOSIS_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    error_set(&team->cause, RH_EXPELLED, "%s", cause);
    team->agreement.departure = condition;
    conclude(team, AGREEMENT_RESIGNED);
}

static void resign_without_quorum(struct team *team)
{
    int trusted = 0;
    for (int rank = 0; rank < team->size; rank++)
        trusted += team_trusts(team, rank);
    agreement_resign(team, MEMBER_EXCLUDED,
                     "this process reaches only %d of the %d members, and the others may be going on without "
                     "it\n  %s",
                     trusted, team->size, team->cause.message);
}

static void decide(struct team *team)
{
    const struct transport *transport = team_transport(team);
    const Team__Losses *losses = &team->agreement.losses;
    for (int rank = 0; rank < team->size; rank++)
        team->members[rank].survives = true;
    for (size_t i = 0; i < losses->n_members; i++)
        team->members[loss_rank(losses->members[i])].survives = false;
    bool survives = team->members[team->rank].survives;
    if (!survives)
        error_set(&team->cause, RH_EXPELLED, "the other members go on without this process");
    team->agreement.departure = MEMBER_EXCLUDED;
    conclude(team, AGREEMENT_DECIDED);
    for (size_t i = 0; survives && i < losses->n_members; i++) {
        int rank = loss_rank(losses->members[i]);
        enum condition condition = loss_condition(losses->members[i]);
        team_note_condition(team, rank, condition);
        if ((condition == MEMBER_EXPELLED || condition == MEMBER_FENCED) && team->peers[rank] != RH_ANY_PEER)
            transport->drop_from_job(transport->user, team->peers[rank]);
    }
}

/* ---- The coordinator ---- */

static const Team__Outcome *highest_accepted(const struct team *team)
{
    const Team__Outcome *highest = team->agreement.has_outcome ? &team->agreement.outcome : NULL;
    for (int rank = 0; rank < team->size; rank++) {
        const Team__Outcome *outcome =
            team->members[rank].promise ? team->members[rank].promise->outcome : NULL;
        if (outcome && (!highest || outcome->coordinator > highest->coordinator))
            highest = outcome;
    }
    return highest;
}

/* Returns the survivor that is in the most pairs which cannot reach each other, or -1. */
static int most_cut_off(struct team *team)
{
    uint32_t *cuts = memset(team->listed, 0, (size_t)team->size * sizeof *cuts);
    for (int rank = 0; rank < team->size; rank++) {
        const struct member *member = &team->members[rank];
        const Team__Losses *losses = member->survives && member->promise ? member->promise->losses : NULL;
        for (size_t i = 0; losses && i < losses->n_members; i++) {
            int other = loss_rank(losses->members[i]);
            bool is_cut =
                loss_condition(losses->members[i]) == MEMBER_UNREACHABLE && team->members[other].survives;
            cuts[rank] += is_cut;
            cuts[other] += is_cut;
        }
    }
    int worst = 0;
    for (int rank = 1; rank < team->size; rank++)
        worst = cuts[rank] >= cuts[worst] ? rank : worst;
    return cuts[worst] ? worst : -1;
}

static void make_outcome(struct team *team)
{
    struct agreement *agreement = &team->agreement;
    for (int rank = 0; rank < team->size; rank++)
        team->members[rank].survives = team_trusts(team, rank);
    for (int rank; (rank = most_cut_off(team)) >= 0;)
        team->members[rank].survives = false;
    agreement->has_outcome = true;
    agreement->outcome.completed = UINT64_MAX;
    agreement->losses.n_members = 0;
    for (int rank = 0; rank < team->size; rank++) {
        const struct member *member = &team->members[rank];
        if (member->survives)
            agreement->outcome.completed = MIN(
                agreement->outcome.completed, member->promise ? member->promise->progress : team->has_result);
        else
            agreement->losses.members[agreement->losses.n_members++] =
                loss_of(rank, MAX(member->condition, MEMBER_EXCLUDED));
    }
}

static void propose(struct team *team)
{
    struct agreement *agreement = &team->agreement;
    const Team__Outcome *accepted = highest_accepted(team);
    if (accepted)
        keep_outcome(agreement, accepted);
    else
        make_outcome(team);
    agreement->outcome.coordinator = (uint32_t)team->rank;
    agreement->state = AGREEMENT_PROPOSING;
    struct draft draft;
    notice_begin(&draft, team, TEAM__KIND__PROPOSE);
    draft.notice.outcome = &agreement->outcome;
    for (int rank = 0; rank < team->size; rank++)
        if (team_trusts(team, rank))
            notice_tell(team, rank, &draft.notice);
}

static void begin_coordinating(struct team *team)
{
    team->agreement.state = AGREEMENT_GATHERING;
    struct draft draft;
    notice_begin(&draft, team, TEAM__KIND__PREPARE);
    for (int rank = 0; rank < team->size; rank++) {
        if (rank == team->rank || !team_trusts(team, rank))
            continue;
        team_watch(team, rank);
        if (!team->members[rank].promise)
            notice_tell(team, rank, &draft.notice);
    }
}

static bool all_have_answered(const struct team *team)
{
    bool gathering = team->agreement.state == AGREEMENT_GATHERING;
    for (int rank = team->size - 1; rank > team->rank; rank--)
        if (team_trusts(team, rank) &&
            !(gathering ? team->members[rank].promise != NULL : team->members[rank].accepted))
            return false;
    return true;
}

static void coordinate(struct team *team)
{
    while (!team_has_concluded(team) && all_have_answered(team)) {
        if (!has_quorum(team))
            resign_without_quorum(team);
        else if (team->agreement.state == AGREEMENT_GATHERING)
            propose(team);
        else
            decide(team);
    }
}

/* ---- The others ---- */

static void tell_coordinator(struct team *team, Team__Kind kind)
{
    struct agreement *agreement = &team->agreement;
    struct draft draft;
    notice_begin(&draft, team, kind);
    draft.notice.outcome = kind == TEAM__KIND__PROMISE && agreement->has_outcome ? &agreement->outcome : NULL;
    notice_tell(team, agreement->coordinator, &draft.notice);
    agreement->accept_due = false;
}

/* A coordinator that resigns has passed on all that its side knows. If that is no quorum, every further
 * member would only find the same. */
static void turn_to(struct team *team, int coordinator)
{
    struct agreement *agreement = &team->agreement;
    if (agreement->state == AGREEMENT_IDLE) {
        run_stop(&team->run);
    } else if (team->members[agreement->coordinator].condition == MEMBER_EXCLUDED && !has_quorum(team)) {
        resign_without_quorum(team);
        return;
    }
    agreement->coordinator = coordinator;
    if (coordinator == team->rank) {
        begin_coordinating(team);
        return;
    }
    agreement->state = AGREEMENT_FOLLOWING;
    team_watch(team, coordinator);
    tell_coordinator(team, TEAM__KIND__PROMISE);
}

/* While this process is expelling a member, it may yet hear that the member has expelled it first. */
void agreement_progress(struct team *team)
{
    struct agreement *agreement = &team->agreement;
    if (team_has_concluded(team) || team->expelling)
        return;
    int coordinator = 0;
    while (!team_trusts(team, coordinator))
        coordinator++;
    if (agreement->state == AGREEMENT_IDLE || coordinator != agreement->coordinator)
        turn_to(team, coordinator);
    if (agreement->state == AGREEMENT_FOLLOWING && agreement->accept_due)
        tell_coordinator(team, TEAM__KIND__ACCEPT);
    if (coordinator == team->rank)
        coordinate(team);
}

void agreement_take_prepare(struct team *team, int from)
{
    team->members[from].asked = true;
    if (team_has_concluded(team))
        tell_end(team, from);
}

void agreement_take_promise(struct team *team, int from, Team__Notice *promise)
{
    team__notice__free_unpacked(team->members[from].promise, NULL);
    team->members[from].promise = promise;
    agreement_take_prepare(team, from);
}

void agreement_take_proposal(struct team *team, int from, const Team__Outcome *outcome)
{
    struct agreement *agreement = &team->agreement;
    if (agreement->state != AGREEMENT_FOLLOWING || from != agreement->coordinator || !team_trusts(team, from))
        return;
    keep_outcome(agreement, outcome);
    agreement->accept_due = true;
}

void agreement_take_decision(struct team *team, int from, const Team__Outcome *outcome)
{
    if (team_has_concluded(team))
        return;
    keep_outcome(&team->agreement, outcome);
    team->members[from].asked = false;
    if (team->agreement.state == AGREEMENT_FOLLOWING && team->agreement.coordinator != from)
        team->members[team->agreement.coordinator].asked = true;
    decide(team);
}
