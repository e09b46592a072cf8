#include "cli/check/paths/path_check.h"

#include "base/text.h"
#include "cli/check/paths/measurement.h"
#include "cli/check/paths/report.h"
#include "cli/check/paths/settings_diff.h"
#include "cli/check/paths/slow_rails.h"
#include "cli/ui/command.h"
#include "cli/ui/progress.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* This is far more rails and dead paths than two hosts have between them. */
enum { PATHS_PER_PAIR = 256, PATHS_MAX = RH_CONTROL_MAX / sizeof(struct path_result) };

static struct path_result *extend(struct path_check *check, size_t more)
{
    check->paths = command_require_memory(
        reallocarray(check->paths, check->path_count + more + 1, sizeof *check->paths));
    return check->paths + check->path_count;
}

struct path_result *path_check_add(struct path_check *check, int to, enum condition condition)
{
    struct path_result *path = extend(check, 1);
    check->path_count++;
    *path = (struct path_result){.from = (uint64_t)check->own,
                                 .measures = {[MEASURE_TO] = (uint64_t)to, [MEASURE_CONDITION] = condition}};
    return path;
}

const char *path_check_label(const struct path_check *check, uint64_t leader)
{
    const rh_peer_info *rank = &check->ranks[check->leaders[leader]];
    return check->one_host ? rank->name : rank->host;
}

static void choose_leaders(struct path_check *check)
{
    int size = rh_size(check->rh);
    check->leaders = command_allocate((unsigned)size, sizeof *check->leaders);
    for (rh_peer rank = 0; rank < size; rank++) {
        int known = check->leader_count - 1;
        while (known >= 0 && strcmp(path_check_label(check, (uint64_t)known), check->ranks[rank].host) != 0)
            known--;
        if (known < 0)
            check->leaders[check->leader_count++] = rank;
    }
    check->one_host = check->leader_count == 1;
    if (check->one_host && size > 1)
        check->leaders[check->leader_count++] = 1;
    check->own = check->leader_count - 1;
    while (check->own >= 0 && check->leaders[check->own] != rh_rank(check->rh))
        check->own--;
}

/* The timeout is doubled, because another rank may first be waiting out a timeout of its own. */
static void fence(struct path_check *check)
{
    rh_error why;
    command_require(
        rh_fence(check->rh, check->timeout_ms > INT32_MAX / 2 ? RH_FOREVER : 2 * check->timeout_ms, &why),
        why.message);
}

/* In each round every leader has one partner, so that no host's links are shared. */
static void measure(struct path_check *check, struct progress *progress)
{
    struct measurement *measurement = check->own >= 0 ? measurement_open(check, progress) : NULL;
    fence(check);
    int count = check->leader_count;
    for (int round = 0; round < count; round++) {
        progress_show(progress, "measuring: round %d of %d", round + 1, count);
        int partner = (round - check->own + count) % count;
        if (measurement && partner != check->own)
            measurement_run(measurement, partner);
        fence(check);
    }
    if (measurement)
        measurement_close(measurement);
}

/* ---- Gathering ---- */

/* Converts between this machine's byte order and little-endian, in either direction. */
static void swap_byte_order(struct path_result *path)
{
    path->from = htole64(path->from);
    for (int i = 0; i < MEASURES; i++)
        path->measures[i] = htole64(path->measures[i]);
}

static void send_to_root(struct path_check *check, uint64_t tag, const void *data, size_t length)
{
    rh_layout layout = rh_buffer(data, length);
    rh_request *request;
    rh_result result;
    command_require(rh_control_send(check->rh, 0, tag, &layout, NULL, &request), "");
    command_require(rh_wait(check->rh, request, check->timeout_ms, &result), result.message);
}

static size_t receive_from(struct path_check *check, rh_peer rank, uint64_t tag, void *buffer,
                           size_t capacity)
{
    rh_layout layout = rh_buffer(buffer, capacity);
    rh_request *request;
    rh_result result;
    command_require(rh_control_recv(check->rh, rank, tag, RH_EXACT_TAG, &layout, NULL, &request), "");
    command_require(rh_wait(check->rh, request, check->timeout_ms, &result), result.message);
    return result.length;
}

static void send_results(struct path_check *check)
{
    char *settings = command_require_memory(settings_diff_own());
    send_to_root(check, TAG_SETTINGS, settings, MIN(strlen(settings), (size_t)SETTINGS_TEXT_MAX));
    free(settings);
    for (size_t i = 0; i < check->path_count; i++)
        swap_byte_order(&check->paths[i]);
    if (check->own >= 0)
        send_to_root(check, TAG_PATHS, check->paths, check->path_count * sizeof *check->paths);
}

static void gather(struct path_check *check)
{
    int size = rh_size(check->rh);
    char *text = command_allocate(SETTINGS_TEXT_MAX, 1);
    check->settings = command_allocate((size_t)size, sizeof *check->settings);
    check->settings[0] = command_require_memory(settings_diff_own());
    for (rh_peer rank = 1; rank < size; rank++) {
        check->settings[rank] = command_require_memory(
            strndup(text, receive_from(check, rank, TAG_SETTINGS, text, SETTINGS_TEXT_MAX)));
        text_sanitize_lines(check->settings[rank]);
    }
    free(text);

    size_t room = MIN((size_t)check->leader_count * PATHS_PER_PAIR, (size_t)PATHS_MAX);
    for (int from = 1; from < check->leader_count; from++) {
        struct path_result *paths = extend(check, room);
        size_t length = receive_from(check, check->leaders[from], TAG_PATHS, paths, room * sizeof *paths);
        bool sound = length % sizeof *paths == 0;
        for (size_t i = 0; i < length / sizeof *paths; i++, check->path_count++) {
            swap_byte_order(&paths[i]);
            sound &= path_result_validate(&paths[i], (uint64_t)check->leader_count);
        }
        if (!sound)
            exit(command_fail("the results of %s make no sense; does it run this version?",
                              path_check_label(check, (uint64_t)from)));
    }
}

static void free_check(struct path_check *check, int size)
{
    for (int rank = 0; check->settings && rank < size; rank++)
        free(check->settings[rank]);
    free(check->settings);
    free(check->paths);
    free(check->leaders);
    free(check->ranks);
}

int path_check_run(int timeout_ms, bool json)
{
    struct path_check check = {.timeout_ms = timeout_ms};
    rh_error why;
    size_t listed;
    command_require(rh_init(NULL, &check.rh, &why), why.message);
    command_require(rh_peer_list(check.rh, RH_ALL_PEERS, &check.ranks, &listed), "");
    for (size_t i = 0; i < listed; i++)
        text_sanitize((char *)check.ranks[i].host);
    choose_leaders(&check);

    bool reports = rh_rank(check.rh) == 0;
    struct progress progress = {0};
    if (reports && !json)
        progress_start(&progress);
    measure(&check, &progress);
    if (reports)
        gather(&check);
    else
        send_results(&check);
    progress_clear(&progress);
    bool connected = !reports || report_print(&check, json);
    fflush(stdout);

    /* A launcher ends the job at the first exit that fails, which must not come before the report. */
    fence(&check);
    int size = rh_size(check.rh);
    rh_finalize(check.rh, timeout_ms, NULL); /* The report covers what cannot be delivered. */
    free_check(&check, size);
    return connected ? EXIT_SUCCESS : EXIT_FAILURE;
}
