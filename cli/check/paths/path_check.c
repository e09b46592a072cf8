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

/* Far more rails and dead paths than two hosts have between them. */
enum { FINDINGS_PER_PAIR = 256, FINDINGS_MAX = RH_CONTROL_MAX / sizeof(struct finding) };

static void insist(rh_status status, const char *diagnosis)
{
    if (status != RH_OK)
        exit(command_fail("%s", *diagnosis ? diagnosis : rh_status_text(status)));
}

static struct finding *extend(struct survey *survey, size_t more)
{
    survey->findings = command_require_memory(
        reallocarray(survey->findings, survey->finding_count + more + 1, sizeof *survey->findings));
    return survey->findings + survey->finding_count;
}

struct finding *survey_note(struct survey *survey, int to, enum condition condition)
{
    struct finding *finding = extend(survey, 1);
    survey->finding_count++;
    *finding = (struct finding){.from = (uint64_t)survey->own,
                                .measures = {[MEASURE_TO] = (uint64_t)to, [MEASURE_CONDITION] = condition}};
    return finding;
}

const char *survey_label(const struct survey *survey, uint64_t delegate)
{
    const rh_peer_info *rank = &survey->ranks[survey->delegates[delegate]];
    return survey->one_host ? rank->name : rank->host;
}

static void choose_delegates(struct survey *survey)
{
    int size = rh_size(survey->rh);
    survey->delegates = command_allocate((unsigned)size, sizeof *survey->delegates);
    for (rh_peer rank = 0; rank < size; rank++) {
        int known = survey->delegate_count - 1;
        while (known >= 0 && strcmp(survey_label(survey, (uint64_t)known), survey->ranks[rank].host) != 0)
            known--;
        if (known < 0)
            survey->delegates[survey->delegate_count++] = rank;
    }
    survey->one_host = survey->delegate_count == 1;
    if (survey->one_host && size > 1)
        survey->delegates[survey->delegate_count++] = 1;
    survey->own = survey->delegate_count - 1;
    while (survey->own >= 0 && survey->delegates[survey->own] != rh_rank(survey->rh))
        survey->own--;
}

/* Those who take no part in a round wait here for those who may be waiting out a timeout of their own. */
static void fence(struct survey *survey)
{
    rh_error why;
    insist(
        rh_fence(survey->rh, survey->timeout_ms > INT32_MAX / 2 ? RH_FOREVER : 2 * survey->timeout_ms, &why),
        why.message);
}

/* In each round every delegate has one partner, so that no host's links are shared. */
static void measure(struct survey *survey, struct progress *progress)
{
    struct gauge *gauge = survey->own >= 0 ? gauge_open(survey, progress) : NULL;
    fence(survey);
    int count = survey->delegate_count;
    for (int round = 0; round < count; round++) {
        progress_show(progress, "measuring: round %d of %d", round + 1, count);
        int partner = (round - survey->own + count) % count;
        if (gauge && partner != survey->own)
            gauge_meet(gauge, partner);
        fence(survey);
    }
    if (gauge)
        gauge_close(gauge);
}

/* ---- Gathering ---- */

/* Between this machine's byte order and little-endian, either way. */
static void turn_around(struct finding *finding)
{
    finding->from = htole64(finding->from);
    for (int i = 0; i < MEASURES; i++)
        finding->measures[i] = htole64(finding->measures[i]);
}

static void send_to_root(struct survey *survey, uint64_t tag, const void *data, size_t length)
{
    rh_layout layout = rh_buffer(data, length);
    rh_request *request;
    rh_result result;
    insist(rh_control_send(survey->rh, 0, tag, &layout, NULL, &request), "");
    insist(rh_wait(survey->rh, request, survey->timeout_ms, &result), result.message);
}

static size_t receive_from(struct survey *survey, rh_peer rank, uint64_t tag, void *buffer, size_t capacity)
{
    rh_layout layout = rh_buffer(buffer, capacity);
    rh_request *request;
    rh_result result;
    insist(rh_control_recv(survey->rh, rank, tag, RH_EXACT_TAG, &layout, NULL, &request), "");
    insist(rh_wait(survey->rh, request, survey->timeout_ms, &result), result.message);
    return result.length;
}

static void hand_in(struct survey *survey)
{
    char *settings = command_require_memory(census_own());
    send_to_root(survey, TAG_SETTINGS, settings, MIN(strlen(settings), (size_t)CENSUS_MAX));
    free(settings);
    for (size_t i = 0; i < survey->finding_count; i++)
        turn_around(&survey->findings[i]);
    if (survey->own >= 0)
        send_to_root(survey, TAG_FINDINGS, survey->findings,
                     survey->finding_count * sizeof *survey->findings);
}

static void gather(struct survey *survey)
{
    int size = rh_size(survey->rh);
    char *text = command_allocate(CENSUS_MAX, 1);
    survey->settings = command_allocate((size_t)size, sizeof *survey->settings);
    survey->settings[0] = command_require_memory(census_own());
    for (rh_peer rank = 1; rank < size; rank++) {
        survey->settings[rank] =
            command_require_memory(strndup(text, receive_from(survey, rank, TAG_SETTINGS, text, CENSUS_MAX)));
        text_defuse_lines(survey->settings[rank]);
    }
    free(text);

    size_t room = MIN((size_t)survey->delegate_count * FINDINGS_PER_PAIR, (size_t)FINDINGS_MAX);
    for (int from = 1; from < survey->delegate_count; from++) {
        struct finding *findings = extend(survey, room);
        size_t length =
            receive_from(survey, survey->delegates[from], TAG_FINDINGS, findings, room * sizeof *findings);
        bool sound = length % sizeof *findings == 0;
        for (size_t i = 0; i < length / sizeof *findings; i++, survey->finding_count++) {
            turn_around(&findings[i]);
            sound &= finding_vet(&findings[i], (uint64_t)survey->delegate_count);
        }
        if (!sound)
            exit(command_fail("the findings of %s make no sense; does it run this version?",
                              survey_label(survey, (uint64_t)from)));
    }
}

static void free_survey(struct survey *survey, int size)
{
    for (int rank = 0; survey->settings && rank < size; rank++)
        free(survey->settings[rank]);
    free(survey->settings);
    free(survey->findings);
    free(survey->delegates);
    free(survey->ranks);
}

int survey_run(int timeout_ms, bool json)
{
    struct survey survey = {.timeout_ms = timeout_ms};
    rh_error why;
    size_t listed;
    insist(rh_init(NULL, &survey.rh, &why), why.message);
    insist(rh_peer_list(survey.rh, RH_ALL_PEERS, &survey.ranks, &listed), "");
    for (size_t i = 0; i < listed; i++)
        text_defuse((char *)survey.ranks[i].host);
    choose_delegates(&survey);

    bool reports = rh_rank(survey.rh) == 0;
    struct progress progress = {0};
    if (reports && !json)
        progress_start(&progress);
    measure(&survey, &progress);
    if (reports)
        gather(&survey);
    else
        hand_in(&survey);
    progress_clear(&progress);
    bool connected = !reports || report_print(&survey, json);
    fflush(stdout);

    /* A launcher ends the job at the first exit that fails, which must not come before the report. */
    fence(&survey);
    int size = rh_size(survey.rh);
    rh_finalize(survey.rh, timeout_ms, NULL); /* what it could not deliver is in the report */
    free_survey(&survey, size);
    return connected ? EXIT_SUCCESS : EXIT_FAILURE;
}
