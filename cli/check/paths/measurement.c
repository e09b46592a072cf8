#include "cli/check/paths/measurement.h"

#include "base/error.h"
#include "base/text.h"
#include "cli/ui/command.h"
#include "runtime/status.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Longer than a dial waits for an address that does not answer. */
#define SETTLING (2 * SECOND)

/* A dial must have heard nothing for the first time, and then find no path at every look for the second. A
 * single look could fall between two attempts on a path that is only slow. */
#define SILENCE (1500 * MILLISECOND)
#define CONFIRMATION SECOND

#define SAMPLE_TIME (50 * MILLISECOND)

enum { TAG_KEY = 1, TAG_PIN };
enum {
    PIECE = 1 << 20,
    FIRST_BATCH = 64 << 10,
    LAST_BATCH = 1 << 30,
    PINGS = 101,
    RAILS_MAX = 64,
    POLL_MS = 50
};

struct partner {
    rh_key key;
    rh_request *greeting; /* until its key has come */
    rh_request *notice;   /* until it says that it finds no path to this host */
    char *no_path;        /* the diagnosis, once this host has told it the same */
    nanos no_path_since;  /* or 0 */
    bool failed;
};

struct gauge {
    struct survey *survey;
    rh_context *rh;
    struct partner *partners;
    int current;
    nanos greetings_due;
    rh_region *region;
    uint64_t word; /* what is being sent or received */
    uint8_t source[PIECE];
    uint8_t target[PIECE];
};

static rh_peer peer_of(const struct gauge *gauge)
{
    return gauge->survey->delegates[gauge->current];
}

/* Takes the outcome of a call. Aborting gives every buffer back. */
static bool succeeded(struct gauge *gauge, rh_status status, const char *diagnosis)
{
    struct partner *partner = &gauge->partners[gauge->current];
    if (status == RH_OK || partner->failed)
        return !partner->failed;
    partner->failed = true;
    rh_error why;
    if (rh_peer_status(gauge->rh, peer_of(gauge), &why) != RH_OK)
        diagnosis = why.message;
    if (partner->no_path)
        diagnosis = partner->no_path;
    struct finding *finding = survey_note(gauge->survey, gauge->current, CONDITION_UNREACHABLE);
    text_copy(finding->cause, sizeof finding->cause, *diagnosis ? diagnosis : rh_status_text(status));
    if (partner->no_path)
        command_fail("%s", partner->no_path);
    rh_peer_abort(gauge->rh, peer_of(gauge));
    return false;
}

static bool completed(struct gauge *gauge, rh_status started, rh_request **request)
{
    rh_result result;
    return succeeded(gauge, started, "") &&
           succeeded(gauge, rh_wait(gauge->rh, *request, gauge->survey->timeout_ms, &result), result.message);
}

static bool tell(struct gauge *gauge, uint64_t number)
{
    rh_request *request;
    gauge->word = htole64(number);
    return completed(gauge,
                     rh_send(gauge->rh, peer_of(gauge), TAG_PIN, &gauge->word, sizeof gauge->word, &request),
                     &request);
}

static bool hear(struct gauge *gauge, uint64_t *number)
{
    rh_request *request;
    rh_status status =
        rh_recv(gauge->rh, peer_of(gauge), TAG_PIN, RH_EXACT_TAG, &gauge->word, sizeof gauge->word, &request);
    bool heard = completed(gauge, status, &request);
    *number = le64toh(gauge->word);
    return heard;
}

/* ---- Connecting ---- */

static void note_dead_paths(struct gauge *gauge)
{
    struct survey *survey = gauge->survey;
    for (rh_event event; rh_event_read(gauge->rh, 0, &event) == RH_OK;) {
        for (int to = 0; to < survey->delegate_count; to++) {
            if (event.kind != RH_EVENT_RAIL_DOWN || event.peer != survey->delegates[to])
                continue;
            struct finding *finding = survey_note(survey, to, CONDITION_DEAD);
            text_copy(finding->cause, sizeof finding->cause, event.message);
        }
    }
}

static void greet(struct gauge *gauge)
{
    struct partner *partner = &gauge->partners[gauge->current];
    rh_key key = rh_region_key(gauge->region);
    rh_peer peer = peer_of(gauge);
    rh_layout nothing = rh_buffer(NULL, 0);
    rh_status status = rh_send(gauge->rh, peer, TAG_KEY, &key, sizeof key, NULL);
    if (status == RH_OK)
        status =
            rh_control_recv(gauge->rh, peer, TAG_NO_PATH, RH_EXACT_TAG, &nothing, NULL, &partner->notice);
    if (status == RH_OK)
        status =
            rh_recv(gauge->rh, peer, TAG_KEY, RH_EXACT_TAG, &partner->key, sizeof key, &partner->greeting);
    succeeded(gauge, status, "");
}

/* One end alone cannot tell: the other may be able to call, and only be slow to. So each tells the other
 * through the control plane when it has found no path. */
static bool is_blocked(struct gauge *gauge)
{
    const struct survey *survey = gauge->survey;
    struct partner *partner = &gauge->partners[gauge->current];
    const rh_peer_info *own = &survey->ranks[rh_rank(gauge->rh)];
    const rh_peer_info *other = &survey->ranks[peer_of(gauge)];
    rh_error why;
    error_set(&why, RH_PEER_UNREACHABLE, "%s on %s: cannot reach %s on %s, nor be reached from there",
              own->name, own->host, other->name, other->host);
    if (!status_finds_no_path(gauge->rh, other->peer, SILENCE, &why)) {
        partner->no_path_since = 0;
        return false;
    }
    if (!partner->no_path_since)
        partner->no_path_since = clock_now();
    if (clock_now() < partner->no_path_since + CONFIRMATION)
        return false;
    rh_layout nothing = rh_buffer(NULL, 0);
    if (!partner->no_path &&
        rh_control_send(gauge->rh, other->peer, TAG_NO_PATH, &nothing, NULL, NULL) == RH_OK) {
        partner->no_path = command_allocate(1, CAUSE_MAX);
        text_copy(partner->no_path, CAUSE_MAX, why.message);
    }
    if (partner->notice && rh_test(gauge->rh, partner->notice, NULL) != RH_TIMEOUT)
        partner->notice = NULL;
    return partner->no_path && !partner->notice;
}

static void end_greeting(struct gauge *gauge, rh_status status, const char *diagnosis)
{
    struct partner *partner = &gauge->partners[gauge->current];
    succeeded(gauge, status, diagnosis);
    if (partner->notice && rh_cancel(gauge->rh, partner->notice) == RH_OK)
        rh_test(gauge->rh, partner->notice, NULL);
    free(partner->no_path);
    *partner = (struct partner){.key = partner->key, .failed = partner->failed};
}

/* Returns how many have yet to answer. */
static int take_greetings(struct gauge *gauge)
{
    bool last_chance = clock_now() >= gauge->greetings_due;
    int waiting = 0;
    for (gauge->current = 0; gauge->current < gauge->survey->delegate_count; gauge->current++) {
        rh_request *greeting = gauge->partners[gauge->current].greeting;
        if (!greeting)
            continue;
        rh_result result;
        rh_status status = rh_test(gauge->rh, greeting, &result);
        if (status == RH_TIMEOUT && !last_chance && !is_blocked(gauge))
            waiting++;
        else
            end_greeting(gauge, status, result.message);
    }
    return waiting;
}

struct gauge *gauge_open(struct survey *survey, struct progress *progress)
{
    struct gauge *gauge = command_allocate(1, sizeof *gauge);
    gauge->survey = survey;
    gauge->rh = survey->rh;
    gauge->partners = command_allocate((size_t)survey->delegate_count, sizeof *gauge->partners);
    rh_status status = rh_region_create(gauge->rh, gauge->target, PIECE, RH_READ | RH_WRITE, &gauge->region);
    if (status != RH_OK)
        exit(command_fail("cannot make a region: %s", rh_status_text(status)));
    for (gauge->current = 0; gauge->current < survey->delegate_count; gauge->current++)
        if (gauge->current != survey->own)
            greet(gauge);

    nanos start = clock_now();
    gauge->greetings_due = clock_deadline(start, survey->timeout_ms);
    while (!survey->one_host && clock_now() < start + SETTLING) {
        rh_poll(gauge->rh, POLL_MS);
        int waiting = take_greetings(gauge);
        note_dead_paths(gauge);
        progress_show(progress, "trying every path: %d of %d hosts have answered",
                      survey->delegate_count - waiting, survey->delegate_count);
    }
    return gauge;
}

/* ---- Measuring ---- */

static int by_time(const void *one, const void *other)
{
    return (*(const nanos *)one > *(const nanos *)other) - (*(const nanos *)one < *(const nanos *)other);
}

/* Half the median time of a small get. */
static bool measure_latency(struct gauge *gauge, uint64_t *latency)
{
    nanos times[PINGS];
    size_t count = 0;
    rh_key key = gauge->partners[gauge->current].key;
    for (nanos end = clock_now() + SAMPLE_TIME; count < PINGS && (count < 3 || clock_now() < end); count++) {
        nanos start = clock_now();
        rh_request *request;
        if (!completed(gauge,
                       rh_get(gauge->rh, peer_of(gauge), key, 0, &gauge->word, sizeof gauge->word, &request),
                       &request))
            return false;
        times[count] = clock_now() - start;
    }
    qsort(times, count, sizeof *times, by_time);
    *latency = (uint64_t)times[count / 2] / 2;
    return true;
}

static bool put_batch(struct gauge *gauge, size_t bytes)
{
    rh_key key = gauge->partners[gauge->current].key;
    for (size_t done = 0; done < bytes; done += PIECE)
        if (!succeeded(gauge,
                       rh_put(gauge->rh, peer_of(gauge), key, 0, gauge->source, MIN(bytes, PIECE), NULL), ""))
            return false;
    rh_error why;
    return succeeded(gauge, rh_flush(gauge->rh, peer_of(gauge), gauge->survey->timeout_ms, &why),
                     why.message);
}

/* Batches double until two in a row take long enough, since one may do so by mishap. The last one counts; the
 * others open TCP's window and use up any burst. */
static bool measure_bandwidth(struct gauge *gauge, uint64_t *bytes_per_second)
{
    int long_ones = 0;
    for (size_t bytes = FIRST_BATCH; long_ones < 2 && bytes <= LAST_BATCH; bytes *= 2) {
        nanos start = clock_now();
        if (!put_batch(gauge, bytes))
            return false;
        nanos time = MAX(clock_now() - start, 1);
        long_ones = time >= SAMPLE_TIME ? long_ones + 1 : 0;
        *bytes_per_second = (uint64_t)((double)bytes / clock_seconds(time));
    }
    return true;
}

static size_t list_rails(const struct gauge *gauge, rh_rail_info rails[RAILS_MAX])
{
    size_t count = 0;
    while (count < RAILS_MAX && rh_rail_describe(gauge->rh, peer_of(gauge), count, &rails[count]) == RH_OK)
        count++;
    return count;
}

static bool find_rail(const struct gauge *gauge, uint64_t id, rh_rail_info *rail)
{
    for (size_t index = 0; rh_rail_describe(gauge->rh, peer_of(gauge), index, rail) == RH_OK; index++)
        if (rail->id == id)
            return true;
    return false;
}

/* In Mbit/s, or 0 if the device does not say. */
static uint64_t device_speed(const char *interface)
{
    char text[64];
    snprintf(text, sizeof text, "/sys/class/net/%s/speed", interface);
    FILE *file = fopen(text, "re");
    if (!file)
        return 0;
    long speed = fgets(text, sizeof text, file) ? strtol(text, NULL, 10) : 0;
    fclose(file);
    return (uint64_t)MAX(speed, 0);
}

/* A rail that fails meanwhile has no figures, and an event tells of it. */
static bool measure_rail(struct gauge *gauge, const rh_rail_info *rail)
{
    uint64_t measures[MEASURES] = {[MEASURE_TO] = (uint64_t)gauge->current};
    if (rh_rail_pin(gauge->rh, peer_of(gauge), rail->id) != RH_OK)
        return true;
    if (!tell(gauge, rail->id) || !hear(gauge, &measures[MEASURE_FAR_MBITS]) ||
        !measure_latency(gauge, &measures[MEASURE_LATENCY_NS]) ||
        !measure_bandwidth(gauge, &measures[MEASURE_BYTES_PER_SECOND]))
        return false;
    rh_rail_info after;
    if (!find_rail(gauge, rail->id, &after))
        return true;
    measures[MEASURE_RETRANSMITS] = after.retransmits - rail->retransmits;
    measures[MEASURE_OWN_MBITS] = device_speed(rail->interface);

    struct finding *finding = survey_note(gauge->survey, gauge->current, CONDITION_OK);
    memcpy(finding->measures, measures, sizeof measures);
    text_copy(finding->interface, sizeof finding->interface,
              strcmp(rail->link, "tcp") == 0 ? rail->interface : rail->link);
    text_copy(finding->local, sizeof finding->local, rail->local);
    text_copy(finding->remote, sizeof finding->remote, rail->remote);
    return true;
}

/* It names each rail to the partner, and at the end none. */
static void lead(struct gauge *gauge)
{
    rh_rail_info rails[RAILS_MAX];
    size_t count = list_rails(gauge, rails);
    for (size_t i = 0; i < count; i++)
        if (!measure_rail(gauge, &rails[i]))
            return;
    tell(gauge, 0);
}

/* The answers must come back by the same rail. */
static void follow(struct gauge *gauge)
{
    for (uint64_t id; hear(gauge, &id) && id;) {
        rh_rail_info rail;
        rh_rail_pin(gauge->rh, peer_of(gauge), id);
        tell(gauge, find_rail(gauge, id, &rail) ? device_speed(rail.interface) : 0);
    }
}

/* Only the pair itself waits for a late greeting, so the others are measured meanwhile. */
void gauge_meet(struct gauge *gauge, int partner)
{
    while (take_greetings(gauge) && gauge->partners[partner].greeting)
        rh_poll(gauge->rh, POLL_MS);
    gauge->current = partner;
    bool leads = gauge->survey->own < partner;
    for (int turn = 0; turn < 2 && !gauge->partners[partner].failed; turn++, leads = !leads)
        (leads ? lead : follow)(gauge);
    note_dead_paths(gauge);
}

void gauge_close(struct gauge *gauge)
{
    rh_region_destroy(gauge->rh, gauge->region);
    free(gauge->partners);
    free(gauge);
}
