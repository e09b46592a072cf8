#include "cli/check/paths/measurement.h"

#include "base/channel.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/ui/command.h"
#include "runtime/status.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* This is longer than a dial waits for an address that does not answer. */
#define CONNECT_TIME (2 * SECOND)

/* A pair counts as blocked when a dial has heard nothing for SILENCE, and then finds no path throughout
 * CONFIRMATION. A single check could fall between two attempts on a path that is only slow. */
#define SILENCE (1500 * MILLISECOND)
#define CONFIRMATION SECOND

/* RDMA rails follow the first TCP rail. This is longer than their probe waits for an answer. */
#define RDMA_SETUP_TIME (5 * SECOND)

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
    rh_request *key_request;     /* This is pending until the partner's key arrives. */
    rh_request *no_path_request; /* This is pending until the partner reports that it finds no path. */
    char *no_path;               /* This holds the diagnosis, once this host has reported the same. */
    nanos no_path_since;         /* This is 0 while there may be a path. */
    nanos rdma_due;
    bool failed;
};

struct measurement {
    struct path_check *check;
    rh_context *rh;
    struct partner *partners;
    int current;
    nanos keys_due;
    rh_region *region;
    uint64_t word; /* Numbers are sent from here, and received here. */
    uint8_t source[PIECE];
    uint8_t target[PIECE];
};

static rh_peer peer_of(const struct measurement *measurement)
{
    return measurement->check->leaders[measurement->current];
}

/* Checks the outcome of a call. After a failure it aborts the peer, which gives every buffer back. */
static bool succeeded(struct measurement *measurement, rh_status status, const char *diagnosis)
{
    struct partner *partner = &measurement->partners[measurement->current];
    if (status == RH_OK || partner->failed)
        return !partner->failed;
    partner->failed = true;
    rh_error why;
    if (rh_peer_status(measurement->rh, peer_of(measurement), &why) != RH_OK)
        diagnosis = why.message;
    if (partner->no_path)
        diagnosis = partner->no_path;
    struct path_result *path =
        path_check_add(measurement->check, measurement->current, CONDITION_UNREACHABLE);
    text_copy(path->cause, sizeof path->cause, *diagnosis ? diagnosis : rh_status_text(status));
    if (partner->no_path)
        command_fail("%s", partner->no_path);
    rh_peer_abort(measurement->rh, peer_of(measurement));
    return false;
}

static bool completed(struct measurement *measurement, rh_status started, rh_request **request)
{
    rh_result result;
    return succeeded(measurement, started, "") &&
           succeeded(measurement, rh_wait(measurement->rh, *request, measurement->check->timeout_ms, &result),
                     result.message);
}

static bool send_number(struct measurement *measurement, uint64_t number)
{
    rh_request *request;
    measurement->word = htole64(number);
    return completed(measurement,
                     rh_send(measurement->rh, peer_of(measurement), TAG_PIN, &measurement->word,
                             sizeof measurement->word, &request),
                     &request);
}

static bool receive_number(struct measurement *measurement, uint64_t *number)
{
    rh_request *request;
    rh_status status = rh_recv(measurement->rh, peer_of(measurement), TAG_PIN, RH_EXACT_TAG,
                               &measurement->word, sizeof measurement->word, &request);
    bool received = completed(measurement, status, &request);
    *number = le64toh(measurement->word);
    return received;
}

/* ---- Connecting ---- */

static void record_dead_paths(struct measurement *measurement)
{
    struct path_check *check = measurement->check;
    for (rh_event event; rh_event_read(measurement->rh, 0, &event) == RH_OK;) {
        for (int to = 0; to < check->leader_count; to++) {
            if (event.kind != RH_EVENT_RAIL_DOWN || event.peer != check->leaders[to])
                continue;
            struct path_result *path = path_check_add(check, to, CONDITION_DEAD);
            text_copy(path->cause, sizeof path->cause, event.message);
        }
    }
}

static void start_key_exchange(struct measurement *measurement)
{
    struct partner *partner = &measurement->partners[measurement->current];
    rh_key key = rh_region_key(measurement->region);
    rh_peer peer = peer_of(measurement);
    rh_layout nothing = rh_buffer(NULL, 0);
    rh_status status = rh_send(measurement->rh, peer, TAG_KEY, &key, sizeof key, NULL);
    if (status == RH_OK)
        status = rh_control_recv(measurement->rh, peer, TAG_NO_PATH, RH_EXACT_TAG, &nothing, NULL,
                                 &partner->no_path_request);
    if (status == RH_OK)
        status = rh_recv(measurement->rh, peer, TAG_KEY, RH_EXACT_TAG, &partner->key, sizeof key,
                         &partner->key_request);
    succeeded(measurement, status, "");
}

/* One end alone cannot tell, since the other may be able to connect and only be slow. So each tells the other
 * through the control plane when it has found no path. */
static bool is_blocked(struct measurement *measurement)
{
    const struct path_check *check = measurement->check;
    struct partner *partner = &measurement->partners[measurement->current];
    const rh_peer_info *own = &check->ranks[rh_rank(measurement->rh)];
    const rh_peer_info *other = &check->ranks[peer_of(measurement)];
    rh_error why;
    error_set(&why, RH_PEER_UNREACHABLE, "%s on %s: cannot reach %s on %s, nor be reached from there",
              own->name, own->host, other->name, other->host);
    if (!status_finds_no_path(measurement->rh, other->peer, SILENCE, &why)) {
        partner->no_path_since = 0;
        return false;
    }
    if (!partner->no_path_since)
        partner->no_path_since = clock_now();
    if (clock_now() < partner->no_path_since + CONFIRMATION)
        return false;
    rh_layout nothing = rh_buffer(NULL, 0);
    if (!partner->no_path &&
        rh_control_send(measurement->rh, other->peer, TAG_NO_PATH, &nothing, NULL, NULL) == RH_OK) {
        partner->no_path = command_allocate(1, CAUSE_MAX);
        text_copy(partner->no_path, CAUSE_MAX, why.message);
    }
    if (partner->no_path_request && rh_test(measurement->rh, partner->no_path_request, NULL) != RH_TIMEOUT)
        partner->no_path_request = NULL;
    return partner->no_path && !partner->no_path_request;
}

static void end_key_exchange(struct measurement *measurement, rh_status status, const char *diagnosis)
{
    struct partner *partner = &measurement->partners[measurement->current];
    succeeded(measurement, status, diagnosis);
    if (partner->no_path_request && rh_cancel(measurement->rh, partner->no_path_request) == RH_OK)
        rh_test(measurement->rh, partner->no_path_request, NULL);
    free(partner->no_path);
    *partner = (struct partner){
        .key = partner->key, .rdma_due = clock_now() + RDMA_SETUP_TIME, .failed = partner->failed};
}

/* Returns how many partners have yet to send their keys. */
static int take_keys(struct measurement *measurement)
{
    bool last_chance = clock_now() >= measurement->keys_due;
    int waiting = 0;
    for (measurement->current = 0; measurement->current < measurement->check->leader_count;
         measurement->current++) {
        rh_request *key_request = measurement->partners[measurement->current].key_request;
        if (!key_request)
            continue;
        rh_result result;
        rh_status status = rh_test(measurement->rh, key_request, &result);
        if (status == RH_TIMEOUT && !last_chance && !is_blocked(measurement))
            waiting++;
        else
            end_key_exchange(measurement, status, result.message);
    }
    return waiting;
}

struct measurement *measurement_open(struct path_check *check, struct progress *progress)
{
    struct measurement *measurement = command_allocate(1, sizeof *measurement);
    measurement->check = check;
    measurement->rh = check->rh;
    measurement->partners = command_allocate((size_t)check->leader_count, sizeof *measurement->partners);
    rh_status status = rh_region_create(measurement->rh, measurement->target, PIECE, RH_READ | RH_WRITE,
                                        &measurement->region);
    if (status != RH_OK)
        exit(command_fail("cannot make a region: %s", rh_status_text(status)));
    for (measurement->current = 0; measurement->current < check->leader_count; measurement->current++)
        if (measurement->current != check->own)
            start_key_exchange(measurement);

    nanos start = clock_now();
    measurement->keys_due = clock_deadline(start, check->timeout_ms);
    while (!check->one_host && clock_now() < start + CONNECT_TIME) {
        rh_poll(measurement->rh, POLL_MS);
        int waiting = take_keys(measurement);
        record_dead_paths(measurement);
        progress_show(progress, "trying every path: %d of %d hosts have answered",
                      check->leader_count - waiting, check->leader_count);
    }
    return measurement;
}

static void await_own_rdma_rails(struct measurement *measurement)
{
    nanos due = measurement->partners[measurement->current].rdma_due;
    while (status_expects_rdma_rails(measurement->rh, peer_of(measurement)) && clock_now() < due)
        rh_poll(measurement->rh, POLL_MS);
}

/* Only the end that offers the rails knows that no more will come, so each tells the other when it is done.
 */
static void await_rdma_rails(struct measurement *measurement)
{
    uint64_t nothing;
    await_own_rdma_rails(measurement);
    if (send_number(measurement, 0) && receive_number(measurement, &nothing))
        await_own_rdma_rails(measurement);
}

/* ---- Measuring ---- */

/* The latency is half the median time of a small get. */
static bool measure_latency(struct measurement *measurement, uint64_t *latency)
{
    uint64_t times[PINGS];
    size_t count = 0;
    rh_key key = measurement->partners[measurement->current].key;
    for (nanos end = clock_now() + SAMPLE_TIME; count < PINGS && (count < 3 || clock_now() < end); count++) {
        nanos start = clock_now();
        rh_request *request;
        if (!completed(measurement,
                       rh_get(measurement->rh, peer_of(measurement), key, 0, &measurement->word,
                              sizeof measurement->word, &request),
                       &request))
            return false;
        times[count] = (uint64_t)(clock_now() - start);
    }
    qsort(times, count, sizeof *times, measure_compare);
    *latency = times[count / 2] / 2;
    return true;
}

static bool put_batch(struct measurement *measurement, size_t bytes)
{
    rh_key key = measurement->partners[measurement->current].key;
    for (size_t done = 0; done < bytes; done += PIECE)
        if (!succeeded(measurement,
                       rh_put(measurement->rh, peer_of(measurement), key, 0, measurement->source,
                              MIN(bytes, PIECE), NULL),
                       ""))
            return false;
    rh_error why;
    return succeeded(measurement,
                     rh_flush(measurement->rh, peer_of(measurement), measurement->check->timeout_ms, &why),
                     why.message);
}

/* Batches double until two in a row take long enough, since one may do so by accident. Only the last one
 * counts; the others open TCP's window and use up any burst allowance. */
static bool measure_bandwidth(struct measurement *measurement, uint64_t *bytes_per_second)
{
    int long_ones = 0;
    for (size_t bytes = FIRST_BATCH; long_ones < 2 && bytes <= LAST_BATCH; bytes *= 2) {
        nanos start = clock_now();
        if (!put_batch(measurement, bytes))
            return false;
        nanos time = MAX(clock_now() - start, 1);
        long_ones = time >= SAMPLE_TIME ? long_ones + 1 : 0;
        *bytes_per_second = (uint64_t)((double)bytes / clock_seconds(time));
    }
    return true;
}

static size_t list_rails(const struct measurement *measurement, rh_rail_info rails[RAILS_MAX])
{
    size_t count = 0;
    while (count < RAILS_MAX &&
           rh_rail_describe(measurement->rh, peer_of(measurement), count, &rails[count]) == RH_OK)
        count++;
    return count;
}

static bool find_rail(const struct measurement *measurement, uint64_t id, rh_rail_info *rail)
{
    for (size_t index = 0; rh_rail_describe(measurement->rh, peer_of(measurement), index, rail) == RH_OK;
         index++)
        if (rail->id == id)
            return true;
    return false;
}

static double number_in(const char *path)
{
    char text[64];
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    double number = fgets(text, sizeof text, file) ? strtod(text, NULL) : 0;
    fclose(file);
    return MAX(number, 0);
}

/* Returns the speed in Mbit/s, or 0 if the device does not report one. */
static uint64_t device_speed(const rh_rail_info *rail)
{
    char path[128];
    const char *colon = strrchr(rail->interface, ':');
    if (rail_id_is_rdma(rail->id) && colon) {
        snprintf(path, sizeof path, "/sys/class/infiniband/%.*s/ports/%s/rate",
                 (int)(colon - rail->interface), rail->interface, colon + 1);
        return (uint64_t)(number_in(path) * 1000);
    }
    snprintf(path, sizeof path, "/sys/class/net/%s/speed", rail->interface);
    return (uint64_t)number_in(path);
}

/* A rail that fails meanwhile gets no figures, and an event reports it. */
static bool measure_rail(struct measurement *measurement, const rh_rail_info *rail)
{
    uint64_t measures[MEASURES] = {[MEASURE_TO] = (uint64_t)measurement->current};
    if (rh_rail_pin(measurement->rh, peer_of(measurement), rail->id) != RH_OK)
        return true;
    if (!send_number(measurement, rail->id) || !receive_number(measurement, &measures[MEASURE_FAR_MBITS]) ||
        !measure_latency(measurement, &measures[MEASURE_LATENCY_NS]) ||
        !measure_bandwidth(measurement, &measures[MEASURE_BYTES_PER_SECOND]))
        return false;
    rh_rail_info after;
    if (!find_rail(measurement, rail->id, &after))
        return true;
    measures[MEASURE_RETRANSMITS] = after.retransmits - rail->retransmits;
    measures[MEASURE_OWN_MBITS] = device_speed(rail);
    measures[MEASURE_IS_RDMA] = rail_id_is_rdma(rail->id);

    struct path_result *path = path_check_add(measurement->check, measurement->current, CONDITION_OK);
    memcpy(path->measures, measures, sizeof measures);
    text_copy(path->interface, sizeof path->interface,
              strcmp(rail->link, "tcp") == 0 || measures[MEASURE_IS_RDMA] ? rail->interface : rail->link);
    text_copy(path->local, sizeof path->local, rail->local);
    text_copy(path->remote, sizeof path->remote, rail->remote);
    return true;
}

/* Sends the partner the id of each rail in turn, and then 0. */
static void measure_rails(struct measurement *measurement)
{
    rh_rail_info rails[RAILS_MAX];
    size_t count = list_rails(measurement, rails);
    for (size_t i = 0; i < count; i++)
        if (!measure_rail(measurement, &rails[i]))
            return;
    send_number(measurement, 0);
}

/* The answers must come back by the same rail. */
static void answer_measurements(struct measurement *measurement)
{
    for (uint64_t id; receive_number(measurement, &id) && id;) {
        rh_rail_info rail;
        rh_rail_pin(measurement->rh, peer_of(measurement), id);
        send_number(measurement, find_rail(measurement, id, &rail) ? device_speed(&rail) : 0);
    }
}

/* Only the pair itself waits for a late key, so other pairs are measured meanwhile. */
void measurement_run(struct measurement *measurement, int partner)
{
    while (take_keys(measurement) && measurement->partners[partner].key_request)
        rh_poll(measurement->rh, POLL_MS);
    measurement->current = partner;
    if (!measurement->partners[partner].failed)
        await_rdma_rails(measurement);
    bool measures_now = measurement->check->own < partner;
    for (int turn = 0; turn < 2 && !measurement->partners[partner].failed;
         turn++, measures_now = !measures_now)
        (measures_now ? measure_rails : answer_measurements)(measurement);
    record_dead_paths(measurement);
}

void measurement_close(struct measurement *measurement)
{
    rh_region_destroy(measurement->rh, measurement->region);
    free(measurement->partners);
    free(measurement);
}
