/* The life of a team, and the order in which its parts make progress. */
#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "collective/admission.h"
#include "collective/notice.h"
#include "collective/operation.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { POOL_LIMIT = 64 << 10 };

/* ---- Ids and handles ---- */

uint64_t team_id_from(uint64_t origin, uint64_t number, uint64_t variant)
{
    return (hash_add(hash_add(origin, number), variant) | (uint64_t)1 << 63) & TAG_OF_TEAM;
}

uint64_t team_successor_id(const struct team *team)
{
    return team_id_from(team->id, NOT_REVOKED, 0);
}

struct team *team_find(const struct teams *teams, uint64_t id)
{
    return map_get(&teams->by_id, map_key(id, 0));
}

struct team *team_from_handle(const struct teams *teams, const rh_team *handle)
{
    struct team *team = team_find(teams, (uintptr_t)handle);
    return team && !team->destroyed && !team->forming ? team : NULL;
}

rh_team *team_handle(const struct team *team)
{
    return (rh_team *)(uintptr_t)team->id; // NOLINT(performance-no-int-to-ptr)
}

int team_rank_of(const struct team *team, rh_peer peer)
{
    for (int rank = 0; rank < team->size; rank++)
        if (team->peers[rank] == peer)
            return rank;
    return -1;
}

bool teams_have_member(const struct teams *teams, rh_peer peer)
{
    list_for_each (team, &teams->all, struct team, in_all)
        if (team_rank_of(team, peer) >= 0)
            return true;
    return false;
}

/* ---- Making ---- */

struct team *team_new(struct teams *teams, uint64_t id, const char *name, int rank, int size,
                      uint64_t completed)
{
    size_t count = (size_t)size;
    struct team *team =
        calloc(1, sizeof *team + count * (sizeof(struct member) + sizeof(rh_peer) + 2 * sizeof(uint32_t)));
    if (!team || !map_put(&teams->by_id, map_key(id, 0), team)) {
        free(team);
        return NULL;
    }
    team->teams = teams;
    team->id = id;
    text_copy(team->name, sizeof team->name, name);
    team->rank = rank;
    team->size = size;
    team->members = (struct member *)(team + 1);
    team->peers = (rh_peer *)(team->members + count);
    team->listed = (uint32_t *)(team->peers + count);
    for (int other = 0; other < size; other++)
        team->peers[other] = other == rank ? teams->self : RH_ANY_PEER;
    team->started = team->entered = team->has_result = completed;
    team->revoked_from = team->partners_know = NOT_REVOKED;
    team__outcome__init(&team->agreement.outcome);
    team__losses__init(&team->agreement.losses);
    team->agreement.outcome.losses = &team->agreement.losses;
    team->agreement.losses.members = team->listed + count;
    list_init(&team->operations);
    list_init(&team->in_due);
    list_append(&teams->all, &team->in_all);
    run_init(&team->run, &teams->env, id, team->peers, rank, size);
    return team;
}

/* That a member has left the parent says nothing of its other teams. */
void team_inherit(struct team *team, int rank, const struct team *parent, int parent_rank)
{
    enum condition condition = parent->members[parent_rank].condition;
    team->peers[rank] = parent->peers[parent_rank];
    if (condition >= MEMBER_EXCLUDED && condition != MEMBER_LEFT)
        team_note_condition(team, rank, condition);
}

void team_open(struct team *team)
{
    for (int rank = 0; rank < team->size; rank++)
        if (team->peers[rank] == RH_ANY_PEER)
            team_note_condition(team, rank, MEMBER_UNREACHABLE);
    team_review_members(team);
    notices_replay(team);
    team_schedule(team);
}

struct team *team_of_job(struct teams *teams)
{
    struct team *team = team_find(teams, teams->job_id);
    if (team || !(team = team_new(teams, teams->job_id, "job", (int)teams->self, teams->job_size, 0)))
        return team;
    for (int rank = 0; rank < team->size; rank++)
        team->peers[rank] = rank;
    team_open(team);
    return team;
}

struct team *team_create(struct teams *teams, const char *name, uint64_t identity, const rh_peer *peers,
                         int size)
{
    int own = 0;
    while (peers[own] != teams->self)
        own++;
    uint64_t origin = hash_add(identity, bytes_hash(name, strlen(name)));
    uint64_t *namesakes = map_get(&teams->namesakes, map_key(origin, 0));
    if (!namesakes && (!(namesakes = calloc(1, sizeof *namesakes)) ||
                       !map_put(&teams->namesakes, map_key(origin, 0), namesakes))) {
        free(namesakes);
        return NULL;
    }
    struct team *team = team_new(teams, team_id_from(origin, *namesakes, 0), name, own, size, 0);
    if (!team)
        return NULL;
    ++*namesakes;
    memcpy(team->peers, peers, (size_t)size * sizeof *peers);
    team_open(team);
    return team;
}

/* ---- Ending ---- */

void team_free(struct team *team)
{
    list_for_each (operation, &team->operations, struct operation, node)
        operation_free(operation);
    for (int rank = 0; rank < team->size; rank++)
        team__notice__free_unpacked(team->members[rank].promise, NULL);
    run_free(&team->run);
    map_remove(&team->teams->by_id, map_key(team->id, 0));
    list_remove(&team->in_all);
    list_remove(&team->in_due);
    free(team);
}

void team_renounce(struct team *parent, uint64_t id, enum condition condition, bool tell_all)
{
    Team__Notice departure = TEAM__NOTICE__INIT;
    departure.kind = TEAM__KIND__DEPART;
    departure.team = id;
    departure.condition = condition;
    tombstone_add(parent->teams, &departure);
    for (int rank = 0; tell_all && rank < parent->size; rank++) {
        if (parent->members[rank].condition == MEMBER_LEFT) /* perhaps for the very team that this is about */
            notice_send(parent->teams, parent->peers[rank], &departure);
        else
            notice_tell(parent, rank, &departure);
    }
}

static void bury(struct team *team)
{
    struct draft end;
    agreement_draft_end(&end, team);
    for (int rank = 0; !team_has_concluded(team) && rank < team->size; rank++)
        if (butterfly_connects(team->run.butterfly, team->rank, rank))
            notice_tell(team, rank, &end.notice);
    tombstone_add(team->teams, &end.notice);
    team_free(team);
}

/* The survivors count on this process, so it makes their team only to leave it. */
static void retire(struct team *team)
{
    if (team->agreement.state == AGREEMENT_DECIDED && !team->shrunk && !team_goes_on_without_us(team)) {
        struct team *successor = team_make_successor(team);
        if (successor)
            team_destroy(successor);
        else
            team_renounce(team, team_successor_id(team), MEMBER_LEFT, true);
    }
    bury(team);
}

rh_status team_destroy(struct team *team)
{
    if (team->id == team->teams->job_id)
        return RH_OK;
    if (!list_empty(&team->operations))
        return RH_BUSY;
    team->destroyed = true;
    team_schedule(team);
    return RH_OK;
}

/* ---- Progress ---- */

static NOINLINE void recover(struct team *team)
{
    team_spread_revocation(team);
    const struct operation *oldest = operation_oldest(team);
    if (team->teams->leaving || (oldest && oldest->phase < PHASE_ABORTED))
        return;
    agreement_progress(team);
    operations_progress(team);
}

static void team_progress(struct team *team)
{
    if (UNLIKELY(team->forming))
        return;
    operations_progress(team);
    if (UNLIKELY(team->revoked_from != NOT_REVOKED))
        recover(team);
    if (UNLIKELY(team->destroyed) && (team->revoked_from == NOT_REVOKED || team_has_concluded(team)))
        retire(team);
}

void teams_progress(struct teams *teams)
{
    if (UNLIKELY(!list_empty(&teams->joins) || !list_empty(&teams->applicants)))
        admission_progress(teams);
    for (struct team *team; (team = list_pop(&teams->due, struct team, in_due));)
        team_progress(team);
}

void teams_end_transfer(struct lane *lane, rh_peer peer, rh_status status)
{
    struct team *team = CONTAINER_OF(lane->run, struct team, run);
    run_end_transfer(lane, peer, status);
    if (!run_is_busy(&team->run) || team->run.failure != RH_OK)
        team_schedule(team);
}

void teams_review_peers(struct teams *teams)
{
    list_for_each (team, &teams->all, struct team, in_all)
        if (!team->forming)
            team_review_members(team);
}

/* ---- Operations by their owners ---- */

static struct operation *operation_of(const struct teams *teams, const void *owner)
{
    list_for_each (team, &teams->all, struct team, in_all)
        list_for_each (operation, &team->operations, struct operation, node)
            if (operation->owner == owner)
                return operation;
    return NULL;
}

bool teams_cancel(struct teams *teams, const void *owner)
{
    struct operation *operation = operation_of(teams, owner);
    if (!operation)
        return admission_cancel(teams, owner);
    operation->cancelled = true;
    team_revoke(operation->team, operation->number, "member %d has cancelled a collective",
                operation->team->rank);
    return true;
}

bool teams_explain(const struct teams *teams, const void *owner, struct team **team, rh_error *why)
{
    const struct operation *operation = operation_of(teams, owner);
    *team = operation ? operation->team : NULL;
    if (!operation)
        return admission_explain(teams, owner, why);
    error_append(why, "team %s: ", operation->team->name);
    if (operation->summary.kind != CALL_SHRINK)
        error_append(why, "collective %" PRIu64 ", ", operation->number);
    call_describe(&operation->summary, why);
    error_append(why, "%s ", operation->summary.kind != CALL_SHRINK ? "," : "");
    if (operation->phase == PHASE_QUEUED)
        error_append(why, "is behind an earlier one");
    else if (operation->phase >= PHASE_ABORTED)
        error_append(why, run_is_busy(&operation->team->run)
                              ? "has failed, and waits for its transfers to end"
                              : "waits for the survivors to agree");
    else if (operation->phase == PHASE_WORKING && run_is_opening(&operation->team->run))
        error_append(why, "waits for all members to start it");
    else
        error_append(why, "is under way");
    return true;
}

/* ---- All teams ---- */

void teams_init(struct teams *teams, const struct transport *transport, uint64_t job, rh_peer self, int size)
{
    *teams = (struct teams){.env = {.transport = *transport, .instructions = reduction_instructions()},
                            .pool.limit = POOL_LIMIT,
                            .self = self,
                            .job_size = size,
                            .job_id = team_id_from(job, 0, 0)};
    struct list *lists[] = {&teams->all,   &teams->due,   &teams->tombstones_by_age,
                            &teams->early, &teams->joins, &teams->applicants};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        list_init(lists[i]);
}

void teams_leave(struct teams *teams)
{
    teams->leaving = true;
    list_for_each (team, &teams->all, struct team, in_all)
        team_revoke(team, 0, "this process is leaving");
}

void teams_free(struct teams *teams)
{
    list_for_each (team, &teams->all, struct team, in_all)
        team_free(team);
    size_t position = 0;
    for (void *count; (count = map_next(&teams->namesakes, &position));)
        free(count);
    map_free(&teams->namesakes);
    map_free(&teams->by_id);
    notices_free(teams);
    admission_free(teams);
    pool_drain(&teams->pool);
    run_env_free(&teams->env);
}
