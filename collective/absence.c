/* Asking the members who has not started a collective. The library answers for a program that is busy. */
#include "collective/notice.h"
#include "collective/operation.h"

void team_ask_members(struct team *team)
{
    Team__Notice query = TEAM__NOTICE__INIT;
    query.kind = TEAM__KIND__QUERY;
    query.team = team->id;
    query.number = ++team->query;
    for (int rank = 0; rank < team->size; rank++) {
        team->members[rank].presence = rank == team->rank ? PRESENCE_PRESENT : PRESENCE_UNKNOWN;
        notice_tell(team, rank, &query);
    }
}

void absence_answer(struct teams *teams, const struct team *team, rh_peer peer, const Team__Notice *query)
{
    Team__Notice answer = TEAM__NOTICE__INIT;
    answer.kind = TEAM__KIND__ANSWER;
    answer.team = query->team;
    answer.number = query->number;
    answer.rank = team ? (uint32_t)team->rank : 0;
    answer.size = team ? (uint32_t)team->size : 0;
    answer.progress = team ? team->started : 0;
    notice_send(teams, peer, &answer);
}

/* The agreement of a revoked team needs only that a member has made the team. */
void absence_take_answer(struct team *team, int from, const Team__Notice *answer)
{
    const struct operation *oldest = operation_oldest(team);
    uint64_t needed = oldest && oldest->number < team->revoked_from ? oldest->number : 0;
    if (answer->number == team->query)
        team->members[from].presence =
            answer->size && answer->progress >= needed ? PRESENCE_PRESENT : PRESENCE_ABSENT;
}

bool team_has_all_answers(const struct team *team)
{
    for (int rank = 0; rank < team->size; rank++)
        if (team->members[rank].presence == PRESENCE_UNKNOWN && team_trusts(team, rank))
            return false;
    return true;
}

bool team_finds_absent(const struct team *team, int rank)
{
    return team->members[rank].presence != PRESENCE_PRESENT && team_trusts(team, rank);
}
