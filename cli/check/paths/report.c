#include "cli/check/paths/report.h"

#include "cli/check/paths/settings_diff.h"
#include "cli/check/paths/slow_rails.h"
#include "cli/ui/command.h"
#include "cli/ui/quote.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CELL_WIDTH = 17 };

static const char *const condition_names[CONDITIONS] = {"ok", "slow", "dead", "unreachable"};

static enum condition condition_of(const struct finding *finding)
{
    return (enum condition)finding->measures[MEASURE_CONDITION];
}

static double microseconds(const struct finding *finding)
{
    return (double)finding->measures[MEASURE_LATENCY_NS] / 1e3;
}

static double megabytes(const struct finding *finding)
{
    return (double)finding->measures[MEASURE_BYTES_PER_SECOND] / 1e6;
}

/* ---- For people ---- */

/* Of several rails the slowest, and without any, why there is none. */
static bool says_more(const struct finding *finding, const struct finding *than)
{
    if (!than || finding_is_rail(finding) != finding_is_rail(than))
        return !than || finding_is_rail(finding);
    return finding_is_rail(finding) ? megabytes(finding) < megabytes(than)
                                    : condition_of(finding) > condition_of(than);
}

static void print_cell(const struct finding *finding)
{
    char text[64] = "-";
    if (finding && finding_is_rail(finding))
        snprintf(text, sizeof text, "%s%.1f / %.*f", condition_of(finding) == CONDITION_SLOW ? "! " : "",
                 microseconds(finding), megabytes(finding) < 100, megabytes(finding));
    else if (finding)
        snprintf(text, sizeof text, "! %s", condition_names[condition_of(finding)]);
    printf(" %*s", CELL_WIDTH, text);
}

static void print_matrix(const struct survey *survey, const char *interface)
{
    size_t count = (size_t)survey->delegate_count;
    const struct finding **cells = command_allocate(count * count, sizeof(struct finding *));
    for (const struct finding *finding = survey->findings; finding < survey->findings + survey->finding_count;
         finding++) {
        const struct finding **cell = &cells[finding->from * count + finding->measures[MEASURE_TO]];
        if ((!finding_is_rail(finding) || strcmp(finding->interface, interface) == 0) &&
            says_more(finding, *cell))
            *cell = finding;
    }
    int width = 0;
    for (size_t i = 0; i < count; i++)
        width = MAX(width, (int)strlen(survey_label(survey, i)));

    printf("%s: latency (us) / bandwidth (MB/s), from each row to each column\n%*s", interface, width, "");
    for (size_t to = 0; to < count; to++)
        printf(" %*.*s", CELL_WIDTH, CELL_WIDTH, survey_label(survey, to));
    for (size_t from = 0; from < count; from++) {
        printf("\n%-*s", width, survey_label(survey, from));
        for (size_t to = 0; to < count; to++)
            print_cell(cells[from * count + to]);
    }
    printf("\n\n");
    free(cells);
}

static void print_trouble(const struct survey *survey, const struct finding *finding)
{
    printf("%s: %s -> %s", condition_names[condition_of(finding)], survey_label(survey, finding->from),
           survey_label(survey, finding->measures[MEASURE_TO]));
    if (finding_is_rail(finding))
        printf(" by %s, to %s", finding->interface, finding->remote);
    printf(": %s\n", finding->cause);
}

static void print_for_people(const struct survey *survey, const size_t *totals, char *differences)
{
    for (size_t i = 0; i < survey->finding_count; i++)
        if (finding_opens_interface(survey->findings, i))
            print_matrix(survey, survey->findings[i].interface);
    for (size_t i = 0; i < survey->finding_count; i++)
        if (condition_of(&survey->findings[i]) != CONDITION_OK)
            print_trouble(survey, &survey->findings[i]);
    size_t differing = 0;
    for (char *line; (line = strsep(&differences, "\n")) && *line; differing++)
        printf("differs: %s\n", line);
    printf(
        "%s: hosts %d, rails measured %zu, slow %zu, dead %zu, unreachable %zu, settings that differ %zu\n",
        totals[CONDITION_UNREACHABLE] ? "FAILED" : "ok", survey->one_host ? 1 : survey->delegate_count,
        totals[CONDITION_OK] + totals[CONDITION_SLOW], totals[CONDITION_SLOW], totals[CONDITION_DEAD],
        totals[CONDITION_UNREACHABLE], differing);
}

/* ---- JSON ---- */

static void print_finding(const struct survey *survey, const struct finding *finding)
{
    quote_json("{\"from\": ", survey_label(survey, finding->from));
    quote_json(", \"to\": ", survey_label(survey, finding->measures[MEASURE_TO]));
    quote_json(", \"state\": ", condition_names[condition_of(finding)]);
    if (finding_is_rail(finding)) {
        quote_json(", \"interface\": ", finding->interface);
        quote_json(", \"local\": ", finding->local);
        quote_json(", \"remote\": ", finding->remote);
        printf(", \"latency_us\": %.1f, \"mb_per_s\": %.1f, \"retransmits\": %" PRIu64, microseconds(finding),
               megabytes(finding), finding->measures[MEASURE_RETRANSMITS]);
    }
    if (condition_of(finding) != CONDITION_OK)
        quote_json(", \"cause\": ", finding->cause);
    putchar('}');
}

static void print_json(const struct survey *survey, const size_t *totals, char *differences)
{
    printf("{\"ranks\": %d, \"hosts\": %d, \"paths\": [", rh_size(survey->rh),
           survey->one_host ? 1 : survey->delegate_count);
    for (size_t i = 0; i < survey->finding_count; i++) {
        fputs(i ? ", " : "", stdout);
        print_finding(survey, &survey->findings[i]);
    }
    printf("], \"differing\": [");
    const char *comma = "";
    for (char *line; (line = strsep(&differences, "\n")) && *line; comma = ", ")
        quote_json(comma, line);
    printf("], \"slow\": %zu, \"dead\": %zu, \"unreachable\": %zu, \"ok\": %s}\n", totals[CONDITION_SLOW],
           totals[CONDITION_DEAD], totals[CONDITION_UNREACHABLE],
           totals[CONDITION_UNREACHABLE] ? "false" : "true");
}

bool report_print(struct survey *survey, bool json)
{
    judge_rails(survey->findings, survey->finding_count);
    size_t totals[CONDITIONS] = {0};
    for (size_t i = 0; i < survey->finding_count; i++)
        totals[condition_of(&survey->findings[i])]++;
    struct text lines = {0};
    census_compare(survey, &lines);
    char *differences = text_finish(&lines);
    (json ? print_json : print_for_people)(survey, totals, differences);
    free(differences);
    return totals[CONDITION_UNREACHABLE] == 0;
}
