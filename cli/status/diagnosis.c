#include "cli/status/diagnosis.h"

#include "base/error.h"
#include "cli/ui/command.h"

#include <inttypes.h>
#include <stdlib.h>

enum { CUTS_SHOWN = 8, MISMATCHES_SHOWN = 8 };

struct remark *diagnosis_add(struct diagnosis *diagnosis, const char *kind, bool trouble)
{
    diagnosis->healthy &= !trouble;
    if (diagnosis->count == FINDINGS_MOST)
        return NULL;
    struct remark *finding = &diagnosis->findings[diagnosis->count++];
    *finding =
        (struct remark){.kind = kind, .trouble = trouble, .ranks = picture_no_ranks(diagnosis->picture)};
    return finding;
}

static void name_rank(const struct picture *picture, uint32_t rank, rh_error *text)
{
    const struct member *member = &picture->members[rank];
    error_append(text, "rank %u", rank);
    if (*member_host(member))
        error_append(text, " on %.64s (pid %u)", member_host(member), member_pid(member));
}

static void name_ranks(const struct picture *picture, const struct rankset *ranks, rh_error *text)
{
    if (rankset_count(ranks) == 1)
        name_rank(picture, rankset_next(ranks, 0), text);
    else
        rankset_describe(ranks, text);
}

/* ---- Ranks that are not there ---- */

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
    const struct picture *picture = diagnosis->picture;
    for (size_t i = 0; i < COUNT_OF(troubles); i++) {
        struct remark *finding = NULL;
        for (uint32_t rank = 0; rank < picture->size; rank++) {
            if (member_state(&picture->members[rank]) != troubles[i].state)
                continue;
            finding = finding ? finding : diagnosis_add(diagnosis, state_name(troubles[i].state), true);
            rankset_add(&finding->ranks, rank);
        }
        if (!finding)
            continue;
        name_ranks(picture, &finding->ranks, &finding->text);
        error_append(&finding->text, ": %s", troubles[i].meaning);
    }
}

/* ---- Pairs that live, and cannot talk ---- */

static bool is_rank(const struct picture *picture, int64_t peer)
{
    return (uint64_t)peer < picture->size;
}

static bool has_reported(const struct picture *picture, int64_t peer)
{
    return is_rank(picture, peer) && picture->members[peer].report;
}

static struct remark *add_cut(struct diagnosis *diagnosis, uint32_t rank, int64_t peer, const char *name,
                              const char *contact)
{
    const struct picture *picture = diagnosis->picture;
    struct remark *finding = diagnosis_add(diagnosis, "cut", true);
    rankset_add(&finding->ranks, rank);
    name_rank(picture, rank, &finding->text);
    error_append(&finding->text, " does not get through to ");
    if (!has_reported(picture, peer)) {
        error_append(&finding->text, "%s (%s)", name, contact);
        return finding;
    }
    rankset_add(&finding->ranks, peer);
    name_rank(picture, (uint32_t)peer, &finding->text);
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
        return endpoint->verdict != RH_PEER_LEFT && endpoint->verdict != RH_PEER_ABORTED;
    return endpoint->contact == STATUS__CONTACT__UNRESPONSIVE;
}

/* A rank that does not answer has a finding of its own. */
static void judge_dial(struct diagnosis *diagnosis, uint32_t rank, const Status__Dial *dial)
{
    const struct picture *picture = diagnosis->picture;
    if (!member_dials_in_vain(&picture->members[rank], dial) ||
        (is_rank(picture, dial->peer) && !has_reported(picture, dial->peer)))
        return;
    struct remark *finding = add_cut(diagnosis, rank, dial->peer, dial->name, "connecting");
    error_append(&finding->attempts, "%s", dial->attempts);
}

static void judge_endpoint(struct diagnosis *diagnosis, uint32_t rank, const Status__Endpoint *endpoint)
{
    const struct member *member = &diagnosis->picture->members[rank];
    bool stalled = member_rails_are_stalled(member, endpoint);
    if (!has_reported(diagnosis->picture, endpoint->peer) || is_dialled(member->report, endpoint->peer) ||
        !(stalled || is_cut(endpoint)))
        return;
    struct remark *finding = add_cut(diagnosis, rank, endpoint->peer, endpoint->name, contact_name(endpoint));
    error_append(&finding->attempts, "%s", endpoint->cause);
    for (size_t i = 0; stalled && i < endpoint->n_rails; i++)
        error_append(&finding->attempts,
                     "\n%s  nothing that is sent is acknowledged (a firewall may be dropping it)",
                     endpoint->rails[i]->remote);
}

static void find_cuts(struct diagnosis *diagnosis)
{
    size_t most = diagnosis->count + CUTS_SHOWN;
    for (uint32_t rank = 0; rank < diagnosis->picture->size; rank++) {
        const Status__Report *report = diagnosis->picture->members[rank].report;
        for (size_t i = 0; report && i < report->n_dials && diagnosis->count < most; i++)
            judge_dial(diagnosis, rank, report->dials[i]);
        for (size_t i = 0; report && i < report->n_endpoints && diagnosis->count < most; i++)
            judge_endpoint(diagnosis, rank, report->endpoints[i]);
    }
}

/* ---- Receives and messages whose tags differ ---- */

bool wait_is_mismatched(const struct member *member, const Status__Wait *wait, nanos patience)
{
    return wait->n_awaited && wait->n_arrived && wait->age_ms >= (uint64_t)(patience / MILLISECOND) &&
           member_is_at_a_standstill(member);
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
    struct remark *finding = diagnosis_add(diagnosis, "mismatch", trouble);
    if (!finding)
        return;
    rankset_add(&finding->ranks, rank);
    name_rank(diagnosis->picture, rank, &finding->text);
    error_append(&finding->text, " waits for ");
    name_envelopes(wait->awaited, wait->n_awaited, &finding->text);
    error_append(&finding->text, ", but has received ");
    name_envelopes(wait->arrived, wait->n_arrived, &finding->text);
    error_append(&finding->text, ", which no receive matches");
}

/* A message may simply be early, so a mismatch is trouble only in a rank that can never go on. */
static void find_mismatches(struct diagnosis *diagnosis, nanos patience, const struct rankset *doomed,
                            bool trouble)
{
    size_t most = diagnosis->count + MISMATCHES_SHOWN;
    for (uint32_t rank = 0; rank < diagnosis->picture->size; rank++) {
        const struct member *member = &diagnosis->picture->members[rank];
        if (!member->report || rankset_has(doomed, rank) != trouble)
            continue;
        for (size_t i = 0; i < member->report->n_waits && diagnosis->count < most; i++)
            if (wait_is_mismatched(member, member->report->waits[i], patience))
                report_mismatch(diagnosis, rank, member->report->waits[i], trouble);
    }
}

/* ---- Who holds up whom ---- */

static void find_tardy(struct diagnosis *diagnosis)
{
    const struct picture *picture = diagnosis->picture;
    for (uint32_t rank = 0; rank < picture->size; rank++) {
        const struct member *member = &picture->members[rank];
        if (member->first && member->report->at_fence && member->first->fences == member->report->fences)
            diagnosis->fence = MAX(diagnosis->fence, member->report->fences + 1);
    }
    for (uint32_t rank = 0; diagnosis->fence && rank < picture->size; rank++) {
        const struct member *member = &picture->members[rank];
        const Status__Report *report = member->report;
        if (report ? report->fences + (report->at_fence ? 1 : 0) < diagnosis->fence
                   : member_state(member) != STATE_LEFT && member_state(member) != STATE_LOST)
            rankset_add(&diagnosis->tardy, rank);
    }
}

static void report_fence(struct diagnosis *diagnosis)
{
    struct remark *finding =
        rankset_empty(&diagnosis->tardy) ? NULL : diagnosis_add(diagnosis, "fence", false);
    if (!finding)
        return;
    rankset_copy(&finding->ranks, &diagnosis->tardy);
    error_append(&finding->text, "fence %" PRIu64 " waits for ", diagnosis->fence);
    name_ranks(diagnosis->picture, &finding->ranks, &finding->text);
}

/* The rank for which this one has long waited, or itself. */
static uint32_t awaited_by(const struct picture *picture, uint32_t rank, nanos patience)
{
    const Status__Report *report = picture->members[rank].report;
    for (size_t i = 0; report && i < report->n_waits; i++) {
        const Status__Wait *wait = report->waits[i];
        if (wait->tentative && !member_is_at_a_standstill(&picture->members[rank]))
            continue;
        if (wait->aim == STATUS__WAIT__AIM__PEER && (uint64_t)wait->peer < picture->size &&
            wait->age_ms >= (uint64_t)(patience / MILLISECOND))
            return (uint32_t)wait->peer;
    }
    return rank;
}

/* Where each rank's chain of waits ends. Every pass doubles how far it has been followed. */
static uint32_t *find_chain_ends(const struct picture *picture, nanos patience)
{
    uint32_t *ends = command_allocate(picture->size, sizeof *ends);
    for (uint32_t rank = 0; rank < picture->size; rank++)
        ends[rank] = awaited_by(picture, rank, patience);
    for (uint32_t reach = 1; reach < picture->size; reach *= 2)
        for (uint32_t rank = 0; rank < picture->size; rank++)
            ends[rank] = ends[ends[rank]];
    return ends;
}

static void report_holdup(struct diagnosis *diagnosis, uint32_t end, const struct rankset *behind)
{
    const struct picture *picture = diagnosis->picture;
    struct remark *finding = diagnosis_add(diagnosis, "holdup", false);
    if (!finding)
        return;
    rankset_add(&finding->ranks, end);
    name_rank(picture, end, &finding->text);
    error_append(&finding->text, ", which is %s, holds up ",
                 state_name(member_state(&picture->members[end])));
    rankset_describe(behind, &finding->text);
}

static void find_holdups(struct diagnosis *diagnosis, nanos patience, const struct rankset *doomed)
{
    const struct picture *picture = diagnosis->picture;
    uint32_t *ends = find_chain_ends(picture, patience);
    struct rankset holders = picture_no_ranks(picture);
    struct rankset behind = picture_no_ranks(picture);
    for (uint32_t rank = 0; rank < picture->size; rank++)
        if (ends[rank] != rank && awaited_by(picture, ends[rank], patience) == ends[rank])
            rankset_add(&holders, ends[rank]);
    rankset_subtract(&holders, doomed);
    rankset_for_each (end, &holders) {
        rankset_clear(&behind);
        for (uint32_t rank = 0; rank < picture->size && diagnosis->count < FINDINGS_MOST; rank++)
            if (ends[rank] == end && rank != end)
                rankset_add(&behind, rank);
        report_holdup(diagnosis, end, &behind);
    }
    rankset_free(&holders);
    rankset_free(&behind);
    free(ends);
}

void diagnose(struct diagnosis *diagnosis, const struct picture *picture, nanos patience)
{
    _Static_assert(COUNT_OF(troubles) + CUTS_SHOWN < FINDINGS_MOST, "the first two steps always have room");
    diagnosis->picture = picture;
    diagnosis->fence = 0;
    diagnosis->tardy = picture_no_ranks(picture);
    diagnosis->healthy = true;
    diagnosis->count = 0;
    struct rankset doomed = picture_no_ranks(picture);
    find_troubled_ranks(diagnosis);
    find_cuts(diagnosis);
    find_tardy(diagnosis);
    deadlock_find(diagnosis, patience, &doomed);
    find_mismatches(diagnosis, patience, &doomed, true);
    find_mismatches(diagnosis, patience, &doomed, false);
    report_fence(diagnosis);
    find_holdups(diagnosis, patience, &doomed);
    rankset_free(&doomed);
}

void diagnosis_free(struct diagnosis *diagnosis)
{
    for (size_t i = 0; i < diagnosis->count; i++)
        rankset_free(&diagnosis->findings[i].ranks);
    rankset_free(&diagnosis->tardy);
}
