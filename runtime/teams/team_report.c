#include "runtime/teams/team_report.h"

#include "collective/operation.h"

#include <stdlib.h>

static ProtobufCBinaryData pack_members(const struct team *team)
{
    ProtobufCBinaryData packed = {0};
    struct rankset ranks;
    if (!rankset_init(&ranks, (uint32_t)team->teams->job_size))
        return packed;
    for (int rank = 0; rank < team->size; rank++)
        if (team->peers[rank] >= 0 && team->peers[rank] < team->teams->job_size)
            rankset_add(&ranks, team->peers[rank]);
    packed.data = rankset_pack(&ranks, &packed.len);
    packed.len = packed.data ? packed.len : 0;
    rankset_free(&ranks);
    return packed;
}

static void add_team(struct team_report *draft, const struct team *team, size_t index)
{
    Status__Team *shown = draft->list[index] = &draft->items[index];
    status__team__init(shown);
    shown->id = team->id;
    shown->name = (char *)team->name;
    shown->started = team->started;
    const struct operation *oldest = operation_oldest(team);
    if (!oldest || oldest->phase >= PHASE_ABORTED)
        return;
    call_describe(&oldest->summary, &draft->calls[index]);
    shown->running = oldest->number;
    shown->opening = oldest->phase == PHASE_WORKING && run_is_opening(&team->run);
    shown->call = draft->calls[index].message;
    shown->members = pack_members(team);
}

void team_report_add(struct team_report *draft, const struct teams *teams, Status__Report *report)
{
    report->teams = draft->list;
    for (int idle = 0; idle < 2; idle++)
        list_for_each (team, &teams->all, struct team, in_all)
            if (list_empty(&team->operations) == idle && report->team_count++ < TEAMS_REPORTED)
                add_team(draft, team, report->n_teams++);
}

void team_report_free(struct team_report *draft)
{
    for (size_t i = 0; i < TEAMS_REPORTED; i++)
        free(draft->items[i].members.data);
}
