#include "cli/status/diagnosis.h"

#include "base/containers/map.h"
#include "base/error.h"
#include "cli/ui/command.h"

#include <inttypes.h>
#include <stdlib.h>

enum { CUTS_SHOWN = 8, MISMATCHES_SHOWN = 8 };

struct finding *diagnosis_add(struct diagnosis *diagnosis, const char *kind, bool trouble)
{
    diagnosis->healthy &= !trouble;
    if (diagnosis->count == FINDINGS_MOST)
        return NULL;
    struct finding *finding = &diagnosis->findings[diagnosis->count++];
    *finding =
        (struct finding){.kind = kind, .trouble = trouble, .ranks = snapshot_no_ranks(diagnosis->snapshot)};
    return finding;
}

static void name_rank(const struct job_snapshot *snapshot, uint32_t rank, rh_error *text)
{
    const struct rank_status *rank_status = &snapshot->ranks[rank];
    error_append(text, "rank %u", rank);
    if (*rank_host(rank_status))
        error_append(text, " on %.64s (pid %u)", rank_host(rank_status), rank_pid(rank_status));
}

static void name_ranks(const struct job_snapshot *snapshot, const struct rankset *ranks, rh_error *text)
{
    if (rankset_count(ranks) == 1)
        name_rank(snapshot, rankset_next(ranks, 0), text);
    else
        rankset_describe(ranks, text);
}

/* ---- Ranks that do not answer ---- */

static const struct {
    enum state state;
    const char *meaning;
} troubles[] = {
    {STATE_UNRESPONSIVE, "the host answers but the process does not, as when it is stopped or in a debugger"},
    {STATE_DEAD, "the process is no longer there"},
    {STATE_LOST, "died or cut off; the job has gone on without"},
    {STATE_UNREACHABLE, "the host does not answer"},
    {STATE_DENIED, "the process there has another key, level of security or version"},
    {STATE_ABSENT, "not started, or unable to reach rank 0"},
    {STATE_UNKNOWN, "no word in time"},
    {STATE_STARTING, "waiting for the job to start"},
};

static void find_troubled_ranks(struct diagnosis *diagnosis)
{
    const struct job_snapshot *snapshot = diagnosis->snapshot;
    for (size_t i = 0; i < COUNT_OF(troubles); i++) {
        struct finding *finding = NULL;
        for (uint32_t rank = 0; rank < snapshot->size; rank++) {
            if (rank_state(&snapshot->ranks[rank]) != troubles[i].state)
                continue;
            finding = finding ? finding : diagnosis_add(diagnosis, state_name(troubles[i].state), true);
            rankset_add(&finding->ranks, rank);
        }
        if (!finding)
            continue;
        name_ranks(snapshot, &finding->ranks, &finding->text);
        error_append(&finding->text, ": %s", troubles[i].meaning);
    }
}

/* ---- Live ranks that cannot reach each other ---- */

static bool is_rank(const struct job_snapshot *snapshot, int64_t peer)
{
    return (uint64_t)peer < snapshot->size;
}

static bool has_reported(const struct job_snapshot *snapshot, int64_t peer)
{
    return is_rank(snapshot, peer) && snapshot->ranks[peer].report;
}

static struct finding *add_cut(struct diagnosis *diagnosis, uint32_t rank, int64_t peer, const char *name,
                               const char *contact)
{
    const struct job_snapshot *snapshot = diagnosis->snapshot;
    struct finding *finding = diagnosis_add(diagnosis, "cut", true);
    rankset_add(&finding->ranks, rank);
    name_rank(snapshot, rank, &finding->text);
    error_append(&finding->text, " does not get through to ");
    if (!has_reported(snapshot, peer)) {
        error_append(&finding->text, "%s (%s)", name, contact);
        return finding;
    }
    rankset_add(&finding->ranks, peer);
    name_rank(snapshot, (uint32_t)peer, &finding->text);
    error_append(&finding->text, ", though both run (%s)", contact);
    return finding;
}

static bool is_dialled(const Status__Report *report, int64_t peer)
{
    for (size_t i = 0; i < report->n_dials; i++)
        if (report->dials[i]->peer == peer)
            return true;
    return false;
}

static bool is_cut(const Status__Endpoint *endpoint)
{
    if (endpoint->contact == STATUS__CONTACT__ENDED)
        return endpoint->final_status != RH_PEER_LEFT && endpoint->final_status != RH_PEER_ABORTED;
    return endpoint->contact == STATUS__CONTACT__UNRESPONSIVE;
}

/* A rank that does not answer has a finding of its own. */
static void check_dial(struct diagnosis *diagnosis, uint32_t rank, const Status__Dial *dial)
{
    const struct job_snapshot *snapshot = diagnosis->snapshot;
    if (!rank_dial_is_stuck(&snapshot->ranks[rank], dial) ||
        (is_rank(snapshot, dial->peer) && !has_reported(snapshot, dial->peer)))
        return;
    struct finding *finding = add_cut(diagnosis, rank, dial->peer, dial->name, "connecting");
    error_append(&finding->attempts, "%s", dial->attempts);
}

static void check_endpoint(struct diagnosis *diagnosis, uint32_t rank, const Status__Endpoint *endpoint)
{
    const struct rank_status *rank_status = &diagnosis->snapshot->ranks[rank];
    bool stalled = rank_rails_are_stalled(rank_status, endpoint);
    if (!has_reported(diagnosis->snapshot, endpoint->peer) ||
        is_dialled(rank_status->report, endpoint->peer) || !(stalled || is_cut(endpoint)))
        return;
    struct finding *finding =
        add_cut(diagnosis, rank, endpoint->peer, endpoint->name, contact_name(endpoint));
    error_append(&finding->attempts, "%s", endpoint->cause);
    for (size_t i = 0; stalled && i < endpoint->n_rails; i++)
        error_append(&finding->attempts,
                     "\n%s  nothing that is sent is acknowledged (a firewall may be dropping it)",
                     endpoint->rails[i]->remote);
}

static void find_cuts(struct diagnosis *diagnosis)
{
    size_t most = diagnosis->count + CUTS_SHOWN;
    for (uint32_t rank = 0; rank < diagnosis->snapshot->size; rank++) {
        const Status__Report *report = diagnosis->snapshot->ranks[rank].report;
        for (size_t i = 0; report && i < report->n_dials && diagnosis->count < most; i++)
            check_dial(diagnosis, rank, report->dials[i]);
        for (size_t i = 0; report && i < report->n_endpoints && diagnosis->count < most; i++)
            check_endpoint(diagnosis, rank, report->endpoints[i]);
    }
}

/* ---- Receives and messages whose tags differ ---- */

bool wait_is_mismatched(const struct rank_status *rank_status, const Status__Wait *wait, nanos patience)
{
    return wait->n_awaited && wait->n_arrived && wait->age_ms >= (uint64_t)(patience / MILLISECOND) &&
           rank_makes_no_progress(rank_status);
}

static void name_envelopes(Status__Unmatched *const *envelopes, size_t count, rh_error *text)
{
    for (size_t i = 0; i < count; i++) {
        error_append(text, "%stag 0x%" PRIx64 " from ", i ? " and " : "", envelopes[i]->tag);
        if (envelopes[i]->peer < 0)
            error_append(text, "any peer");
        else
            error_append(text, "peer %" PRId64, envelopes[i]->peer);
    }
}

static void report_mismatch(struct diagnosis *diagnosis, uint32_t rank, const Status__Wait *wait,
                            bool trouble)
{
    struct finding *finding = diagnosis_add(diagnosis, "mismatch", trouble);
    if (!finding)
        return;
    rankset_add(&finding->ranks, rank);
    name_rank(diagnosis->snapshot, rank, &finding->text);
    error_append(&finding->text, " waits for ");
    name_envelopes(wait->awaited, wait->n_awaited, &finding->text);
    error_append(&finding->text, ", but has received ");
    name_envelopes(wait->arrived, wait->n_arrived, &finding->text);
    error_append(&finding->text, ", which no receive matches");
}

/* A message may simply be early, so a mismatch is trouble only in a rank that can never go on. */
static void find_mismatches(struct diagnosis *diagnosis, nanos patience, const struct rankset *deadlocked,
                            bool trouble)
{
    size_t most = diagnosis->count + MISMATCHES_SHOWN;
    for (uint32_t rank = 0; rank < diagnosis->snapshot->size; rank++) {
        const struct rank_status *rank_status = &diagnosis->snapshot->ranks[rank];
        if (!rank_status->report || rankset_has(deadlocked, rank) != trouble)
            continue;
        for (size_t i = 0; i < rank_status->report->n_waits && diagnosis->count < most; i++)
            if (wait_is_mismatched(rank_status, rank_status->report->waits[i], patience))
                report_mismatch(diagnosis, rank, rank_status->report->waits[i], trouble);
    }
}

/* ---- Who holds up whom ---- */

static void find_stragglers(struct diagnosis *diagnosis)
{
    const struct job_snapshot *snapshot = diagnosis->snapshot;
    for (uint32_t rank = 0; rank < snapshot->size; rank++) {
        const struct rank_status *rank_status = &snapshot->ranks[rank];
        if (rank_status->first && rank_status->report->at_fence &&
            rank_status->first->fences == rank_status->report->fences)
            diagnosis->fence = MAX(diagnosis->fence, rank_status->report->fences + 1);
    }
    for (uint32_t rank = 0; diagnosis->fence && rank < snapshot->size; rank++) {
        const struct rank_status *rank_status = &snapshot->ranks[rank];
        const Status__Report *report = rank_status->report;
        if (report ? report->fences + (report->at_fence ? 1 : 0) < diagnosis->fence
                   : rank_state(rank_status) != STATE_LEFT && rank_state(rank_status) != STATE_LOST)
            rankset_add(&diagnosis->stragglers, rank);
    }
}

static void report_fence(struct diagnosis *diagnosis)
{
    struct finding *finding =
        rankset_empty(&diagnosis->stragglers) ? NULL : diagnosis_add(diagnosis, "fence", false);
    if (!finding)
        return;
    rankset_copy(&finding->ranks, &diagnosis->stragglers);
    error_append(&finding->text, "fence %" PRIu64 " waits for ", diagnosis->fence);
    name_ranks(diagnosis->snapshot, &finding->ranks, &finding->text);
}

static const Status__Team *team_in(const Status__Report *report, uint64_t id)
{
    for (size_t i = 0; report && i < report->n_teams; i++)
        if (report->teams[i]->id == id)
            return report->teams[i];
    return NULL;
}

/* A rank whose list of teams is cut short may be anywhere in the others. */
static bool has_entered(const Status__Report *report, const Status__Team *awaited)
{
    const Status__Team *own = team_in(report, awaited->id);
    return own ? own->started >= awaited->running : report && report->team_count > report->n_teams;
}

static void report_collective(struct diagnosis *diagnosis, const Status__Team *team)
{
    const struct job_snapshot *snapshot = diagnosis->snapshot;
    struct rankset absent = snapshot_no_ranks(snapshot);
    rankset_unpack(&absent, team->members.data, team->members.len);
    rankset_for_each (rank, &absent)
        if (has_entered(snapshot->ranks[rank].report, team))
            rankset_remove(&absent, rank);
    struct finding *finding = rankset_empty(&absent) ? NULL : diagnosis_add(diagnosis, "collective", false);
    if (finding) {
        rankset_copy(&finding->ranks, &absent);
        error_append(&finding->text, "team %s: collective %" PRIu64 ", %s, waits for ", team->name,
                     team->running, team->call);
        name_ranks(snapshot, &absent, &finding->text);
    }
    rankset_free(&absent);
}

static void find_collectives(struct diagnosis *diagnosis)
{
    struct map seen = {0};
    for (uint32_t rank = 0; rank < diagnosis->snapshot->size; rank++) {
        const struct rank_status *rank_status = &diagnosis->snapshot->ranks[rank];
        for (size_t i = 0; rank_status->report && i < rank_status->report->n_teams; i++) {
            Status__Team *team = rank_status->report->teams[i];
            const Status__Team *earlier = team_in(rank_status->first, team->id);
            if (team->opening && earlier && earlier->running == team->running &&
                !map_get(&seen, map_key(team->id, 0)) && map_put(&seen, map_key(team->id, 0), team))
                report_collective(diagnosis, team);
        }
    }
    map_free(&seen);
}

/* Returns the rank for which this one has long waited, or else this one. */
static uint32_t awaited_by(const struct job_snapshot *snapshot, uint32_t rank, nanos patience)
{
    const Status__Report *report = snapshot->ranks[rank].report;
    for (size_t i = 0; report && i < report->n_waits; i++) {
        const Status__Wait *wait = report->waits[i];
        if (wait->tentative && !rank_makes_no_progress(&snapshot->ranks[rank]))
            continue;
        if (wait->aim == STATUS__WAIT__AIM__PEER && (uint64_t)wait->peer < snapshot->size &&
            wait->age_ms >= (uint64_t)(patience / MILLISECOND))
            return (uint32_t)wait->peer;
    }
    return rank;
}

/* Finds where each rank's chain of waits ends. Every pass doubles how far it has been followed. */
static uint32_t *find_chain_ends(const struct job_snapshot *snapshot, nanos patience)
{
    uint32_t *ends = command_allocate(snapshot->size, sizeof *ends);
    for (uint32_t rank = 0; rank < snapshot->size; rank++)
        ends[rank] = awaited_by(snapshot, rank, patience);
    for (uint32_t reach = 1; reach < snapshot->size; reach *= 2)
        for (uint32_t rank = 0; rank < snapshot->size; rank++)
            ends[rank] = ends[ends[rank]];
    return ends;
}

static void report_holdup(struct diagnosis *diagnosis, uint32_t end, const struct rankset *behind)
{
    const struct job_snapshot *snapshot = diagnosis->snapshot;
    struct finding *finding = diagnosis_add(diagnosis, "holdup", false);
    if (!finding)
        return;
    rankset_add(&finding->ranks, end);
    name_rank(snapshot, end, &finding->text);
    error_append(&finding->text, ", which is %s, holds up ", state_name(rank_state(&snapshot->ranks[end])));
    rankset_describe(behind, &finding->text);
}

static void find_holdups(struct diagnosis *diagnosis, nanos patience, const struct rankset *deadlocked)
{
    const struct job_snapshot *snapshot = diagnosis->snapshot;
    uint32_t *ends = find_chain_ends(snapshot, patience);
    struct rankset holders = snapshot_no_ranks(snapshot);
    struct rankset behind = snapshot_no_ranks(snapshot);
    for (uint32_t rank = 0; rank < snapshot->size; rank++)
        if (ends[rank] != rank && awaited_by(snapshot, ends[rank], patience) == ends[rank])
            rankset_add(&holders, ends[rank]);
    rankset_subtract(&holders, deadlocked);
    rankset_for_each (end, &holders) {
        rankset_clear(&behind);
        for (uint32_t rank = 0; rank < snapshot->size && diagnosis->count < FINDINGS_MOST; rank++)
            if (ends[rank] == end && rank != end)
                rankset_add(&behind, rank);
        report_holdup(diagnosis, end, &behind);
    }
    rankset_free(&holders);
    rankset_free(&behind);
    free(ends);
}

void diagnose(struct diagnosis *diagnosis, const struct job_snapshot *snapshot, nanos patience)
{
    _Static_assert(COUNT_OF(troubles) + CUTS_SHOWN < FINDINGS_MOST, "the first two steps always have room");
    diagnosis->snapshot = snapshot;
    diagnosis->fence = 0;
    diagnosis->stragglers = snapshot_no_ranks(snapshot);
    diagnosis->healthy = true;
    diagnosis->count = 0;
    struct rankset deadlocked = snapshot_no_ranks(snapshot);
    find_troubled_ranks(diagnosis);
    find_cuts(diagnosis);
    find_stragglers(diagnosis);
    deadlock_find(diagnosis, patience, &deadlocked);
    find_mismatches(diagnosis, patience, &deadlocked, true);
    find_mismatches(diagnosis, patience, &deadlocked, false);
    report_fence(diagnosis);
    find_collectives(diagnosis);
    find_holdups(diagnosis, patience, &deadlocked);
    rankset_free(&deadlocked);
}

void diagnosis_free(struct diagnosis *diagnosis)
{
    for (size_t i = 0; i < diagnosis->count; i++)
        rankset_free(&diagnosis->findings[i].ranks);
    rankset_free(&diagnosis->stragglers);
}
