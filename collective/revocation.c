/* Learning that members are lost, and revoking their team.
 *
 * A revocation names the first collective that fails. Earlier ones may still finish, because the member that
 * revoked had done its part in them. It spreads along the butterfly, and so reaches every member that waits:
 * whoever that member waits for is either gone, or passes the revocation on to it. */
#include "base/error.h"
#include "collective/notice.h"

#include <stdarg.h>
#include <stdio.h>

void team_revoke(struct team *team, uint64_t from, const char *format, ...)
{
    if (team->cause.status == RH_OK) {
        char cause[RH_DIAGNOSIS_MAX];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(cause, sizeof cause, format, arguments);
        va_end(arguments);
        error_set(&team->cause, RH_REVOKED, "%s", cause);
    }
    team->revoked_from = MIN(team->revoked_from, MIN(from, team->entered + 1));
    team_schedule(team);
}

static void revoke_for(struct team *team, uint64_t from, int rank)
{
    static const char *const words[] = {
        [MEMBER_DOUBTED] = "cannot be reached by another member",
        [MEMBER_UNREACHABLE] = "cannot be reached",
        [MEMBER_EXCLUDED] = "takes no further part",
        [MEMBER_EXPELLED] = "was expelled",
        [MEMBER_FENCED] = "was expelled",
        [MEMBER_LEFT] = "has left",
        [MEMBER_DEAD] = "has died",
    };
    const struct transport *transport = team_transport(team);
    rh_error detail = {0};
    if (team->cause.status == RH_OK && team->peers[rank] != RH_ANY_PEER)
        transport->condition(transport->user, team->peers[rank], &detail);
    team_revoke(team, from, "member %d %s%s%s", rank, words[team->members[rank].condition],
                detail.message[0] ? "\n  " : "", detail.message);
}

void team_revoke_for_loss(struct team *team, uint64_t from)
{
    for (int rank = 0; rank < team->size; rank++) {
        if (team->members[rank].condition != MEMBER_WELL) {
            revoke_for(team, from, rank);
            return;
        }
    }
}

void team_spread_revocation(struct team *team)
{
    if (team->partners_know == team->revoked_from)
        return;
    team->partners_know = team->revoked_from;
    struct draft draft;
    notice_begin(&draft, team, TEAM__KIND__REVOKE);
    for (int rank = 0; rank < team->size; rank++)
        if (butterfly_connects(team->run.butterfly, team->rank, rank))
            notice_tell(team, rank, &draft.notice);
}

/* Makes what is said of a member true, so that no transfer with it holds this process up. */
static void give_up(struct team *team, int rank)
{
    const struct transport *transport = team_transport(team);
    struct member *member = &team->members[rank];
    rh_peer peer = team->peers[rank];
    bool expelled = member->condition == MEMBER_EXPELLED || member->condition == MEMBER_FENCED;
    bool may_hold_up = member->condition == MEMBER_EXCLUDED && run_is_busy(&team->run);
    if ((!expelled && !may_hold_up && member->condition != MEMBER_DEAD) || peer == RH_ANY_PEER ||
        transport->condition(transport->user, peer, NULL) != MEMBER_WELL)
        return;
    team->expelling += expelled && !member->expelling;
    member->expelling |= expelled;
    transport->give_up(transport->user, peer, expelled ? MEMBER_EXPELLED : member->condition);
}

/* Leaving is how every team ends, so by itself that revokes nothing. */
void team_note_condition(struct team *team, int rank, enum condition condition)
{
    struct member *member = &team->members[rank];
    if (rank == team->rank && condition >= MEMBER_EXCLUDED)
        agreement_resign(team, condition == MEMBER_EXCLUDED ? condition : MEMBER_FENCED,
                         "the other members go on without this process");
    if (rank == team->rank || condition <= member->condition)
        return;
    team->lost += member->condition == MEMBER_WELL;
    member->condition = condition;
    team_schedule(team);
    if (condition != MEMBER_LEFT)
        revoke_for(team, NOT_REVOKED, rank);
    give_up(team, rank);
}

void team_note_losses(struct team *team, const Team__Losses *losses)
{
    for (size_t i = 0; losses && i < losses->n_members; i++) {
        enum condition condition = loss_condition(losses->members[i]);
        team_note_condition(team, loss_rank(losses->members[i]),
                            condition == MEMBER_UNREACHABLE ? MEMBER_DOUBTED : condition);
    }
}

void team_review_members(struct team *team)
{
    const struct transport *transport = team_transport(team);
    for (int rank = 0; rank < team->size; rank++) {
        if (rank == team->rank || team->peers[rank] == RH_ANY_PEER)
            continue;
        enum condition condition = transport->condition(transport->user, team->peers[rank], NULL);
        struct member *member = &team->members[rank];
        if (condition == MEMBER_WELL)
            continue;
        if (member->expelling)
            team_schedule(team);
        team->expelling -= member->expelling;
        member->expelling = false;
        if (condition == PEER_HAS_EXPELLED_US)
            agreement_resign(team, MEMBER_FENCED, "member %d has expelled this process", rank);
        else
            team_note_condition(team, rank, condition);
    }
}

void team_expel(struct team *team, int rank)
{
    if (team_goes_on_without_us(team))
        return;
    team_revoke(team, 0, "member %d was expelled by member %d", rank, team->rank);
    team_note_condition(team, rank, MEMBER_EXPELLED);
}

bool team_has_lost(const struct team *team, int rank)
{
    return team->agreement.state == AGREEMENT_DECIDED ? !team->members[rank].survives
                                                      : team->members[rank].condition != MEMBER_WELL;
}

rh_status team_status(const struct team *team, rh_error *why)
{
    if (team->cause.status != RH_OK)
        return error_set(why, team->cause.status, "team %s has failed: %s", team->name, team->cause.message);
    if (team->lost)
        return error_set(why, RH_REVOKED, "team %s has failed: a member has left", team->name);
    return error_clear(why);
}
