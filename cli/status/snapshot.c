#include "cli/status/snapshot.h"

#include "cli/ui/command.h"

#include <stdlib.h>
#include <string.h>

/* Asking after a silent peer moves a few bytes too. */
enum { TRICKLE_BYTES = 1024, SIZE_MOST = 1000000 };

static const double BUSY_PERCENT = 10;

/* Longer than a dial back, or a retransmission, takes to get round a mishap. */
#define SILENCE_MOST (500 * MILLISECOND)

struct rankset picture_no_ranks(const struct picture *picture)
{
    struct rankset ranks;
    if (!rankset_init(&ranks, picture->size))
        exit(command_fail("out of memory"));
    return ranks;
}

/* ---- Updates ---- */

static void forget_reports(struct member *member)
{
    status__report__free_unpacked(member->first, NULL);
    status__report__free_unpacked(member->report, NULL);
    member->first = NULL;
    member->report = NULL;
}

/* Whether it says more than that an answer is late. */
static bool is_final(const Status__Silence *silence)
{
    return silence && silence->fate != STATUS__FATE__UNKNOWN && silence->fate != STATUS__FATE__SILENT &&
           silence->fate != STATUS__FATE__UNREACHABLE;
}

static bool take_overview(struct picture *picture, const Status__Overview *overview)
{
    if (overview->size > SIZE_MOST || overview->rank >= overview->size)
        return false;
    picture->asked = overview->rank;
    if (picture->job)
        return overview->size == picture->size && !strcmp(overview->job, picture->job);
    picture->job = command_require_memory(strdup(overview->job));
    picture->size = overview->size;
    picture->open = overview->open;
    picture->members = command_allocate(picture->size, sizeof *picture->members);
    return true;
}

static bool take_report(struct picture *picture, ProtobufCBinaryData packed)
{
    Status__Report *report = status__report__unpack(NULL, packed.len, packed.data);
    if (!report || report->rank >= picture->size) {
        status__report__free_unpacked(report, NULL);
        return false;
    }
    struct member *member = &picture->members[report->rank];
    if (member->first)
        status__report__free_unpacked(member->report, NULL);
    else
        member->first = member->report;
    member->report = report;
    return true;
}

static bool take_silence(struct picture *picture, Status__Update *update)
{
    if (update->silence->rank >= picture->size)
        return false;
    struct member *member = &picture->members[update->silence->rank];
    status__silence__free_unpacked(member->silence, NULL);
    member->silence = update->silence;
    update->silence = NULL;
    if (is_final(member->silence))
        forget_reports(member);
    return true;
}

bool picture_update(struct picture *picture, const uint8_t *bytes, size_t length)
{
    Status__Update *update = status__update__unpack(NULL, length, bytes);
    bool sound = update != NULL;
    if (sound && update->body_case == STATUS__UPDATE__BODY_OVERVIEW)
        sound = take_overview(picture, update->overview);
    else if (sound && update->body_case == STATUS__UPDATE__BODY_REPORT)
        sound = take_report(picture, update->report);
    else if (sound && update->body_case == STATUS__UPDATE__BODY_SILENCE)
        sound = take_silence(picture, update);
    status__update__free_unpacked(update, NULL);
    return sound;
}

void picture_free(struct picture *picture)
{
    for (uint32_t rank = 0; rank < picture->size; rank++) {
        forget_reports(&picture->members[rank]);
        status__silence__free_unpacked(picture->members[rank].silence, NULL);
    }
    free(picture->members);
    free(picture->job);
    *picture = (struct picture){0};
}

static nanos span_of(const struct member *member)
{
    return member->first ? (nanos)(member->report->clock_ns - member->first->clock_ns) : 0;
}

/* ---- Paths that carry nothing ---- */

static const Status__Rail *earlier_rail(const struct member *member, const Status__Endpoint *endpoint,
                                        const Status__Rail *rail)
{
    for (size_t i = 0; member->first && i < member->first->n_endpoints; i++) {
        const Status__Endpoint *earlier = member->first->endpoints[i];
        for (size_t j = 0; earlier->peer == endpoint->peer && j < earlier->n_rails; j++)
            if (earlier->rails[j]->id == rail->id)
                return earlier->rails[j];
    }
    return NULL;
}

/* Every rail had data on its way in both reports, and none of it was acknowledged in between. */
static bool goes_unacknowledged(const struct member *member, const Status__Endpoint *endpoint)
{
    for (size_t i = 0; i < endpoint->n_rails; i++) {
        const Status__Rail *rail = endpoint->rails[i];
        const Status__Rail *earlier = earlier_rail(member, endpoint, rail);
        if (!earlier || !earlier->outstanding || !rail->outstanding || earlier->delivered != rail->delivered)
            return false;
    }
    return endpoint->n_rails > 0;
}

bool member_rails_are_stalled(const struct member *member, const Status__Endpoint *endpoint)
{
    return span_of(member) >= SILENCE_MOST && goes_unacknowledged(member, endpoint);
}

bool member_dials_in_vain(const struct member *member, const Status__Dial *dial)
{
    return dial->age_ms >= (uint64_t)(MIN(span_of(member), SILENCE_MOST) / MILLISECOND);
}

static bool is_too_early_to_tell(const struct member *member)
{
    const Status__Report *report = member->report;
    if (report->n_dials && report->dials[0]->age_ms < SILENCE_MOST / MILLISECOND)
        return true;
    for (size_t i = 0; i < report->n_endpoints && span_of(member) < SILENCE_MOST; i++)
        if (goes_unacknowledged(member, report->endpoints[i]))
            return true;
    return false;
}

bool picture_is_complete(const struct picture *picture, nanos apart)
{
    for (uint32_t rank = 0; rank < picture->size; rank++) {
        const struct member *member = &picture->members[rank];
        if (member->report ? span_of(member) < apart || is_too_early_to_tell(member)
                           : !is_final(member->silence))
            return false;
    }
    return picture->job != NULL;
}

/* ---- One rank ---- */

static double member_rate(const struct member *member, uint64_t before, uint64_t after)
{
    return span_of(member) > 0 && after > before ? (double)(after - before) / clock_seconds(span_of(member))
                                                 : 0;
}

double member_cpu_percent(const struct member *member)
{
    return member->first ? 100 * member_rate(member, member->first->cpu_ns, member->report->cpu_ns) / SECOND
                         : 0;
}

struct rates member_rates(const struct member *member)
{
    const Status__Report *first = member->first ? member->first : member->report;
    return (struct rates){member_rate(member, first->bytes_sent, member->report->bytes_sent),
                          member_rate(member, first->bytes_received, member->report->bytes_received)};
}

struct rates member_rail_rates(const struct member *member, const Status__Endpoint *endpoint,
                               const Status__Rail *rail)
{
    const Status__Rail *earlier = earlier_rail(member, endpoint, rail);
    if (!earlier)
        return (struct rates){0};
    return (struct rates){member_rate(member, earlier->bytes_sent, rail->bytes_sent),
                          member_rate(member, earlier->bytes_received, rail->bytes_received)};
}

static bool has_moved(const Status__Report *before, const Status__Report *after)
{
    return after->operations != before->operations || after->fences != before->fences ||
           after->bytes_sent + after->bytes_received >
               before->bytes_sent + before->bytes_received + TRICKLE_BYTES;
}

static enum state state_of_silence(const Status__Silence *silence)
{
    static const enum state states[] = {
        [STATUS__FATE__UNKNOWN] = STATE_UNKNOWN,
        [STATUS__FATE__LEFT] = STATE_LEFT,
        [STATUS__FATE__LOST] = STATE_LOST,
        [STATUS__FATE__ABSENT] = STATE_ABSENT,
        [STATUS__FATE__DEAD] = STATE_DEAD,
        [STATUS__FATE__SILENT] = STATE_UNRESPONSIVE,
        [STATUS__FATE__UNREACHABLE] = STATE_UNREACHABLE,
        [STATUS__FATE__DENIED] = STATE_DENIED,
    };
    return silence && (size_t)silence->fate < COUNT_OF(states) ? states[silence->fate] : STATE_UNKNOWN;
}

enum state member_state(const struct member *member)
{
    const Status__Report *report = member->report;
    if (!report)
        return state_of_silence(member->silence);
    if (report->phase != STATUS__PHASE__JOINED)
        return report->phase == STATUS__PHASE__JOINING ? STATE_STARTING : STATE_LEAVING;
    if (!member->first || has_moved(member->first, report))
        return STATE_RUNNING;
    for (size_t i = 0; i < report->n_waits; i++)
        if (!report->waits[i]->outside)
            return STATE_WAITING;
    if (report->looks != member->first->looks)
        return STATE_POLLING;
    return member_cpu_percent(member) >= BUSY_PERCENT ? STATE_COMPUTING : STATE_IDLE;
}

/* Polling is no work, but it excuses only one thread. */
bool member_is_at_a_standstill(const struct member *member)
{
    if (!member->first || has_moved(member->first, member->report))
        return false;
    double polling =
        100 * member_rate(member, member->first->polling_ns, member->report->polling_ns) / SECOND;
    return member_cpu_percent(member) - MIN(polling, 100) < BUSY_PERCENT;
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

const char *member_host(const struct member *member)
{
    return member->report ? member->report->host : member->silence ? member->silence->host : "";
}

uint32_t member_pid(const struct member *member)
{
    return member->report ? member->report->pid : member->silence ? member->silence->pid : 0;
}

const char *contact_name(const Status__Endpoint *endpoint)
{
    static const char *const names[] = {"connected", "not connected", "connecting", "unresponsive"};
    return (size_t)endpoint->contact < COUNT_OF(names) ? names[endpoint->contact]
                                                       : rh_status_text((rh_status)endpoint->verdict);
}
