#include "cli/status/snapshot.h"

#include "cli/ui/command.h"

#include <stdlib.h>
#include <string.h>

/* Keepalives to a silent peer move a few bytes too. */
enum { KEEPALIVE_BYTES = 1024, SIZE_MOST = 1000000 };

static const double BUSY_PERCENT = 10;

/* This is longer than a reverse connection or a retransmission takes to repair a passing fault. */
#define SILENCE_MOST (500 * MILLISECOND)

struct rankset snapshot_no_ranks(const struct job_snapshot *snapshot)
{
    struct rankset ranks;
    if (!rankset_init(&ranks, snapshot->size))
        exit(command_fail("out of memory"));
    return ranks;
}

/* ---- Updates ---- */

static void forget_reports(struct rank_status *rank_status)
{
    status__report__free_unpacked(rank_status->first, NULL);
    status__report__free_unpacked(rank_status->report, NULL);
    rank_status->first = NULL;
    rank_status->report = NULL;
}

/* Returns whether the silence means more than that an answer is late. */
static bool is_final(const Status__Silence *silence)
{
    return silence && silence->cause != STATUS__CAUSE__UNKNOWN && silence->cause != STATUS__CAUSE__SILENT &&
           silence->cause != STATUS__CAUSE__UNREACHABLE;
}

static bool take_overview(struct job_snapshot *snapshot, const Status__Overview *overview)
{
    if (overview->size > SIZE_MOST || overview->rank >= overview->size)
        return false;
    snapshot->asked = overview->rank;
    if (snapshot->job)
        return overview->size == snapshot->size && !strcmp(overview->job, snapshot->job);
    snapshot->job = command_require_memory(strdup(overview->job));
    snapshot->size = overview->size;
    snapshot->open = overview->open;
    snapshot->ranks = command_allocate(snapshot->size, sizeof *snapshot->ranks);
    return true;
}

static bool take_report(struct job_snapshot *snapshot, ProtobufCBinaryData packed)
{
    Status__Report *report = status__report__unpack(NULL, packed.len, packed.data);
    if (!report || report->rank >= snapshot->size) {
        status__report__free_unpacked(report, NULL);
        return false;
    }
    struct rank_status *rank_status = &snapshot->ranks[report->rank];
    if (rank_status->first)
        status__report__free_unpacked(rank_status->report, NULL);
    else
        rank_status->first = rank_status->report;
    rank_status->report = report;
    return true;
}

static bool take_silence(struct job_snapshot *snapshot, Status__Update *update)
{
    if (update->silence->rank >= snapshot->size)
        return false;
    struct rank_status *rank_status = &snapshot->ranks[update->silence->rank];
    status__silence__free_unpacked(rank_status->silence, NULL);
    rank_status->silence = update->silence;
    update->silence = NULL;
    if (is_final(rank_status->silence))
        forget_reports(rank_status);
    return true;
}

bool snapshot_update(struct job_snapshot *snapshot, const uint8_t *bytes, size_t length)
{
    Status__Update *update = status__update__unpack(NULL, length, bytes);
    bool sound = update != NULL;
    if (sound && update->body_case == STATUS__UPDATE__BODY_OVERVIEW)
        sound = take_overview(snapshot, update->overview);
    else if (sound && update->body_case == STATUS__UPDATE__BODY_REPORT)
        sound = take_report(snapshot, update->report);
    else if (sound && update->body_case == STATUS__UPDATE__BODY_SILENCE)
        sound = take_silence(snapshot, update);
    status__update__free_unpacked(update, NULL);
    return sound;
}

void snapshot_free(struct job_snapshot *snapshot)
{
    for (uint32_t rank = 0; rank < snapshot->size; rank++) {
        forget_reports(&snapshot->ranks[rank]);
        status__silence__free_unpacked(snapshot->ranks[rank].silence, NULL);
    }
    free(snapshot->ranks);
    free(snapshot->job);
    *snapshot = (struct job_snapshot){0};
}

static nanos span_of(const struct rank_status *rank_status)
{
    return rank_status->first ? (nanos)(rank_status->report->clock_ns - rank_status->first->clock_ns) : 0;
}

/* ---- Paths that carry nothing ---- */

static const Status__Rail *earlier_rail(const struct rank_status *rank_status,
                                        const Status__Endpoint *endpoint, const Status__Rail *rail)
{
    for (size_t i = 0; rank_status->first && i < rank_status->first->n_endpoints; i++) {
        const Status__Endpoint *earlier = rank_status->first->endpoints[i];
        for (size_t j = 0; earlier->peer == endpoint->peer && j < earlier->n_rails; j++)
            if (earlier->rails[j]->id == rail->id)
                return earlier->rails[j];
    }
    return NULL;
}

/* Returns whether every rail had data in flight in both reports, and none was acknowledged in between. */
static bool goes_unacknowledged(const struct rank_status *rank_status, const Status__Endpoint *endpoint)
{
    for (size_t i = 0; i < endpoint->n_rails; i++) {
        const Status__Rail *rail = endpoint->rails[i];
        const Status__Rail *earlier = earlier_rail(rank_status, endpoint, rail);
        if (!earlier || !earlier->outstanding || !rail->outstanding || earlier->delivered != rail->delivered)
            return false;
    }
    return endpoint->n_rails > 0;
}

bool rank_rails_are_stalled(const struct rank_status *rank_status, const Status__Endpoint *endpoint)
{
    return span_of(rank_status) >= SILENCE_MOST && goes_unacknowledged(rank_status, endpoint);
}

bool rank_dial_is_stuck(const struct rank_status *rank_status, const Status__Dial *dial)
{
    return dial->age_ms >= (uint64_t)(MIN(span_of(rank_status), SILENCE_MOST) / MILLISECOND);
}

static bool is_too_early_to_tell(const struct rank_status *rank_status)
{
    const Status__Report *report = rank_status->report;
    if (report->n_dials && report->dials[0]->age_ms < SILENCE_MOST / MILLISECOND)
        return true;
    for (size_t i = 0; i < report->n_endpoints && span_of(rank_status) < SILENCE_MOST; i++)
        if (goes_unacknowledged(rank_status, report->endpoints[i]))
            return true;
    return false;
}

bool snapshot_is_complete(const struct job_snapshot *snapshot, nanos apart)
{
    for (uint32_t rank = 0; rank < snapshot->size; rank++) {
        const struct rank_status *rank_status = &snapshot->ranks[rank];
        if (rank_status->report ? span_of(rank_status) < apart || is_too_early_to_tell(rank_status)
                                : !is_final(rank_status->silence))
            return false;
    }
    return snapshot->job != NULL;
}

/* ---- One rank ---- */

static double rank_rate(const struct rank_status *rank_status, uint64_t before, uint64_t after)
{
    return span_of(rank_status) > 0 && after > before
               ? (double)(after - before) / clock_seconds(span_of(rank_status))
               : 0;
}

double rank_cpu_percent(const struct rank_status *rank_status)
{
    return rank_status->first
               ? 100 * rank_rate(rank_status, rank_status->first->cpu_ns, rank_status->report->cpu_ns) /
                     SECOND
               : 0;
}

struct rates rank_rates(const struct rank_status *rank_status)
{
    const Status__Report *first = rank_status->first ? rank_status->first : rank_status->report;
    return (struct rates){rank_rate(rank_status, first->bytes_sent, rank_status->report->bytes_sent),
                          rank_rate(rank_status, first->bytes_received, rank_status->report->bytes_received)};
}

struct rates rank_rail_rates(const struct rank_status *rank_status, const Status__Endpoint *endpoint,
                             const Status__Rail *rail)
{
    const Status__Rail *earlier = earlier_rail(rank_status, endpoint, rail);
    if (!earlier)
        return (struct rates){0};
    return (struct rates){rank_rate(rank_status, earlier->bytes_sent, rail->bytes_sent),
                          rank_rate(rank_status, earlier->bytes_received, rail->bytes_received)};
}

static bool has_moved(const Status__Report *before, const Status__Report *after)
{
    return after->operations != before->operations || after->fences != before->fences ||
           after->bytes_sent + after->bytes_received >
               before->bytes_sent + before->bytes_received + KEEPALIVE_BYTES;
}

static enum state state_of_silence(const Status__Silence *silence)
{
    static const enum state states[] = {
        [STATUS__CAUSE__UNKNOWN] = STATE_UNKNOWN,
        [STATUS__CAUSE__LEFT] = STATE_LEFT,
        [STATUS__CAUSE__LOST] = STATE_LOST,
        [STATUS__CAUSE__ABSENT] = STATE_ABSENT,
        [STATUS__CAUSE__DEAD] = STATE_DEAD,
        [STATUS__CAUSE__SILENT] = STATE_UNRESPONSIVE,
        [STATUS__CAUSE__UNREACHABLE] = STATE_UNREACHABLE,
        [STATUS__CAUSE__DENIED] = STATE_DENIED,
    };
    return silence && (size_t)silence->cause < COUNT_OF(states) ? states[silence->cause] : STATE_UNKNOWN;
}

enum state rank_state(const struct rank_status *rank_status)
{
    const Status__Report *report = rank_status->report;
    if (!report)
        return state_of_silence(rank_status->silence);
    if (report->phase != STATUS__PHASE__JOINED)
        return report->phase == STATUS__PHASE__JOINING ? STATE_STARTING : STATE_LEAVING;
    if (!rank_status->first || has_moved(rank_status->first, report))
        return STATE_RUNNING;
    for (size_t i = 0; i < report->n_waits; i++)
        if (!report->waits[i]->outside)
            return STATE_WAITING;
    if (report->looks != rank_status->first->looks)
        return STATE_POLLING;
    return rank_cpu_percent(rank_status) >= BUSY_PERCENT ? STATE_COMPUTING : STATE_IDLE;
}

/* Time spent polling does not count as work, up to one thread's worth. */
bool rank_makes_no_progress(const struct rank_status *rank_status)
{
    if (!rank_status->first || has_moved(rank_status->first, rank_status->report))
        return false;
    double polling = 100 *
                     rank_rate(rank_status, rank_status->first->polling_ns, rank_status->report->polling_ns) /
                     SECOND;
    return rank_cpu_percent(rank_status) - MIN(polling, 100) < BUSY_PERCENT;
}

const char *state_name(enum state state)
{
    static const char *const names[] = {
        "starting", "running", "waiting", "polling",      "computing",   "idle",   "leaving", "left",
        "lost",     "absent",  "dead",    "unresponsive", "unreachable", "denied", "unknown",
    };
    _Static_assert(COUNT_OF(names) == STATE_UNKNOWN + 1, "every state has a name");
    return names[state];
}

const char *rank_host(const struct rank_status *rank_status)
{
    return rank_status->report    ? rank_status->report->host
           : rank_status->silence ? rank_status->silence->host
                                  : "";
}

uint32_t rank_pid(const struct rank_status *rank_status)
{
    return rank_status->report    ? rank_status->report->pid
           : rank_status->silence ? rank_status->silence->pid
                                  : 0;
}

const char *contact_name(const Status__Endpoint *endpoint)
{
    static const char *const names[] = {"connected", "not connected", "connecting", "unresponsive"};
    return (size_t)endpoint->contact < COUNT_OF(names) ? names[endpoint->contact]
                                                       : rh_status_text((rh_status)endpoint->final_status);
}
