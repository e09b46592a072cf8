/* A rank is deadlocked if each of its waits can be ended only by a deadlocked rank. The search starts from
 * all stuck ranks, and removes those that another rank could still release. What remains holds a cycle.
 *
 * A program that polls may also be waiting for a timer or a file, so a cycle through it is only a stall,
 * unless mismatched tags confirm it. */
#include "base/error.h"
#include "cli/status/diagnosis.h"
#include "cli/ui/command.h"

#include <stdlib.h>

enum { EDGES_SHOWN = 8 };

static bool is_stuck(const struct rank_status *rank_status, nanos patience)
{
    if (!rank_makes_no_progress(rank_status) || rank_status->report->delivering)
        return false;
    for (size_t i = 0; i < rank_status->report->n_waits; i++)
        if (rank_status->report->waits[i]->age_ms < (uint64_t)(patience / MILLISECOND))
            return false;
    return rank_status->report->n_waits > 0;
}

/* A service rightly waits for any peer for as long as no client comes. */
static bool expects_external_peers(const struct job_snapshot *snapshot)
{
    for (uint32_t rank = 0; rank < snapshot->size; rank++) {
        const Status__Report *report = snapshot->ranks[rank].report;
        for (size_t i = 0; report && i < report->n_endpoints; i++)
            if (report->endpoints[i]->peer >= snapshot->size)
                return true;
    }
    return snapshot->open || snapshot->size == 1;
}

/* This says who blocks each kind of wait, given the ranks that still count as deadlocked. */
struct blockers {
    const struct rankset *deadlocked;
    uint32_t holding_fence; /* This deadlocked rank has not reached the fence; the job's size means none. */
    bool any_may_send;
};

static struct blockers blockers_of(const struct diagnosis *diagnosis, const struct rankset *deadlocked,
                                   bool external_peers)
{
    const struct job_snapshot *snapshot = diagnosis->snapshot;
    struct blockers blockers = {deadlocked, snapshot->size, external_peers};
    for (uint32_t rank = snapshot->size; rank-- > 0;) {
        enum state state = rank_state(&snapshot->ranks[rank]);
        if (!rankset_has(deadlocked, rank))
            blockers.any_may_send |= state != STATE_LEFT && state != STATE_LOST;
        else if (rankset_has(&diagnosis->stragglers, rank))
            blockers.holding_fence = rank;
    }
    return blockers;
}

static bool all_are_deadlocked(const struct rankset *deadlocked, const Status__Wait *wait)
{
    for (size_t i = 0; i < wait->n_peers; i++)
        if (!rankset_has(deadlocked, wait->peers[i]))
            return false;
    return wait->n_peers > 0;
}

/* Returns a deadlocked rank that blocks this wait, or else the job's size. */
static uint32_t holder_of(const struct blockers *blockers, uint32_t rank, const Status__Wait *wait)
{
    const struct rankset *deadlocked = blockers->deadlocked;
    if (wait->aim == STATUS__WAIT__AIM__PEER && rankset_has(deadlocked, wait->peer))
        return (uint32_t)wait->peer;
    if (wait->aim == STATUS__WAIT__AIM__PEERS && all_are_deadlocked(deadlocked, wait))
        return (uint32_t)wait->peers[0];
    if (wait->aim == STATUS__WAIT__AIM__FENCE)
        return blockers->holding_fence;
    if (wait->aim != STATUS__WAIT__AIM__MESSAGE || blockers->any_may_send)
        return deadlocked->size;
    uint32_t next = rankset_next(deadlocked, rank + 1);
    return next < deadlocked->size ? next : rankset_next(deadlocked, 0);
}

static bool remove_releasable(const struct job_snapshot *snapshot, const struct blockers *blockers,
                              struct rankset *deadlocked)
{
    bool removed = false;
    rankset_for_each (rank, deadlocked) {
        const Status__Report *report = snapshot->ranks[rank].report;
        for (size_t i = 0; i < report->n_waits && rankset_has(deadlocked, rank); i++) {
            if (holder_of(blockers, rank, report->waits[i]) < snapshot->size)
                continue;
            rankset_remove(deadlocked, rank);
            removed = true;
        }
    }
    return removed;
}

static const Status__Wait *first_wait(const struct job_snapshot *snapshot, uint32_t rank)
{
    return snapshot->ranks[rank].report->waits[0];
}

static const char *edge_text(const Status__Wait *wait)
{
    if (wait->aim == STATUS__WAIT__AIM__FENCE)
        return "at the fence for";
    if (wait->aim == STATUS__WAIT__AIM__PEERS)
        return "for one of several peers, such as";
    return wait->aim == STATUS__WAIT__AIM__MESSAGE ? "for any peer, such as" : "for";
}

static void report_cycle(struct diagnosis *diagnosis, const struct blockers *blockers, uint32_t rank,
                         bool certain)
{
    struct finding *finding = diagnosis_add(diagnosis, certain ? "deadlock" : "stall", certain);
    if (!finding)
        return;
    error_append(&finding->text, "rank %u", rank);
    for (unsigned edges = 0; !rankset_has(&finding->ranks, rank); edges++) {
        const Status__Wait *wait = first_wait(diagnosis->snapshot, rank);
        rankset_add(&finding->ranks, rank);
        rank = holder_of(blockers, rank, wait);
        if (edges == EDGES_SHOWN)
            error_append(&finding->text, ", and so on round");
        if (edges < EDGES_SHOWN)
            error_append(&finding->text, "%s waits %s rank %u", edges ? ", which" : "", edge_text(wait),
                         rank);
    }
    if (!certain)
        error_append(&finding->text, "; a rank that polls may be waiting for something else too");
}

/* Follows the waits from each rank. A walk that meets itself has found a new cycle. */
static void report_cycles(struct diagnosis *diagnosis, const struct blockers *blockers, bool certain)
{
    const struct job_snapshot *snapshot = diagnosis->snapshot;
    uint32_t *walks = command_allocate(snapshot->size, sizeof *walks);
    rankset_for_each (start, blockers->deadlocked) {
        uint32_t rank = start;
        for (; !walks[rank]; rank = holder_of(blockers, rank, first_wait(snapshot, rank)))
            walks[rank] = start + 1;
        if (walks[rank] == start + 1)
            report_cycle(diagnosis, blockers, rank, certain);
    }
    free(walks);
}

static struct blockers reduce(const struct diagnosis *diagnosis, struct rankset *deadlocked)
{
    bool external_peers = expects_external_peers(diagnosis->snapshot);
    struct blockers blockers;
    do
        blockers = blockers_of(diagnosis, deadlocked, external_peers);
    while (remove_releasable(diagnosis->snapshot, &blockers, deadlocked));
    return blockers;
}

static bool has_mismatch(const struct job_snapshot *snapshot, const struct rankset *ranks, nanos patience)
{
    rankset_for_each (rank, ranks) {
        const struct rank_status *rank_status = &snapshot->ranks[rank];
        for (size_t i = 0; i < rank_status->report->n_waits; i++)
            if (wait_is_mismatched(rank_status, rank_status->report->waits[i], patience))
                return true;
    }
    return false;
}

static void remove_pollers(const struct job_snapshot *snapshot, struct rankset *deadlocked)
{
    rankset_for_each (rank, deadlocked) {
        const Status__Report *report = snapshot->ranks[rank].report;
        for (size_t i = 0; i < report->n_waits; i++)
            if (report->waits[i]->tentative)
                rankset_remove(deadlocked, rank);
    }
}

void deadlock_find(struct diagnosis *diagnosis, nanos patience, struct rankset *deadlocked)
{
    const struct job_snapshot *snapshot = diagnosis->snapshot;
    struct rankset stalled = snapshot_no_ranks(snapshot);
    for (uint32_t rank = 0; rank < snapshot->size; rank++)
        if (is_stuck(&snapshot->ranks[rank], patience))
            rankset_add(&stalled, rank);
    struct blockers stall = reduce(diagnosis, &stalled);

    rankset_copy(deadlocked, &stalled);
    if (!has_mismatch(snapshot, &stalled, patience))
        remove_pollers(snapshot, deadlocked);
    struct blockers deadlock = reduce(diagnosis, deadlocked);
    bool certain = !rankset_empty(deadlocked);
    report_cycles(diagnosis, certain ? &deadlock : &stall, certain);
    rankset_free(&stalled);
}
