#include "cli/check/paths/report.h"

#include "cli/check/paths/settings_diff.h"
#include "cli/check/paths/slow_rails.h"
#include "cli/ui/command.h"
#include "cli/ui/json_output.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CELL_WIDTH = 17 };

static const char *const condition_names[CONDITIONS] = {"ok", "slow", "dead", "unreachable"};

static enum condition condition_of(const struct path_result *path)
{
    return (enum condition)path->measures[MEASURE_CONDITION];
}

static double microseconds(const struct path_result *path)
{
    return (double)path->measures[MEASURE_LATENCY_NS] / 1e3;
}

static double megabytes(const struct path_result *path)
{
    return (double)path->measures[MEASURE_BYTES_PER_SECOND] / 1e6;
}

/* ---- For people ---- */

/* A cell shows the slowest of several rails, or else why there is no rail. */
static bool is_more_telling(const struct path_result *path, const struct path_result *than)
{
    if (!than || path_is_rail(path) != path_is_rail(than))
        return !than || path_is_rail(path);
    return path_is_rail(path) ? megabytes(path) < megabytes(than) : condition_of(path) > condition_of(than);
}

static void print_cell(const struct path_result *path)
{
    char text[64] = "-";
    if (path && path_is_rail(path))
        snprintf(text, sizeof text, "%s%.1f / %.*f", condition_of(path) == CONDITION_SLOW ? "! " : "",
                 microseconds(path), megabytes(path) < 100, megabytes(path));
    else if (path)
        snprintf(text, sizeof text, "! %s", condition_names[condition_of(path)]);
    printf(" %*s", CELL_WIDTH, text);
}

static void print_matrix(const struct path_check *check, const struct path_result *first)
{
    const char *interface = first->interface;
    size_t count = (size_t)check->leader_count;
    const struct path_result **cells = command_allocate(count * count, sizeof(struct path_result *));
    for (const struct path_result *path = check->paths; path < check->paths + check->path_count; path++) {
        const struct path_result **cell = &cells[path->from * count + path->measures[MEASURE_TO]];
        if ((!path_is_rail(path) || strcmp(path->interface, interface) == 0) && is_more_telling(path, *cell))
            *cell = path;
    }
    int width = 0;
    for (size_t i = 0; i < count; i++)
        width = MAX(width, (int)strlen(path_check_label(check, i)));

    printf("%s%s: latency (us) / bandwidth (MB/s), from each row to each column\n%*s",
           first->measures[MEASURE_IS_RDMA] ? "rdma " : "", interface, width, "");
    for (size_t to = 0; to < count; to++)
        printf(" %*.*s", CELL_WIDTH, CELL_WIDTH, path_check_label(check, to));
    for (size_t from = 0; from < count; from++) {
        printf("\n%-*s", width, path_check_label(check, from));
        for (size_t to = 0; to < count; to++)
            print_cell(cells[from * count + to]);
    }
    printf("\n\n");
    free(cells);
}

static void print_problem(const struct path_check *check, const struct path_result *path)
{
    printf("%s: %s -> %s", condition_names[condition_of(path)], path_check_label(check, path->from),
           path_check_label(check, path->measures[MEASURE_TO]));
    if (path_is_rail(path))
        printf(" by %s, to %s", path->interface, path->remote);
    printf(": %s\n", path->cause);
}

static void print_for_people(const struct path_check *check, const size_t *totals, char *differences)
{
    for (size_t i = 0; i < check->path_count; i++)
        if (path_is_first_of_interface(check->paths, i))
            print_matrix(check, &check->paths[i]);
    for (size_t i = 0; i < check->path_count; i++)
        if (condition_of(&check->paths[i]) != CONDITION_OK)
            print_problem(check, &check->paths[i]);
    size_t differing = 0;
    for (char *line; (line = strsep(&differences, "\n")) && *line; differing++)
        printf("differs: %s\n", line);
    printf(
        "%s: hosts %d, rails measured %zu, slow %zu, dead %zu, unreachable %zu, settings that differ %zu\n",
        totals[CONDITION_UNREACHABLE] ? "FAILED" : "ok", check->one_host ? 1 : check->leader_count,
        totals[CONDITION_OK] + totals[CONDITION_SLOW], totals[CONDITION_SLOW], totals[CONDITION_DEAD],
        totals[CONDITION_UNREACHABLE], differing);
}

/* ---- JSON ---- */

static json_t *path_json(const struct path_check *check, const struct path_result *path)
{
    json_t *object = json_pack("{so so ss}", "from", json_from_text(path_check_label(check, path->from)),
                               "to", json_from_text(path_check_label(check, path->measures[MEASURE_TO])),
                               "state", condition_names[condition_of(path)]);
    if (path_is_rail(path))
        json_extend(object, json_pack("{so sb so so so so sI}", "interface", json_from_text(path->interface),
                                      "rdma", path->measures[MEASURE_IS_RDMA] != 0, "local",
                                      json_from_text(path->local), "remote", json_from_text(path->remote),
                                      "latency_us", json_from_double(microseconds(path), 1), "mb_per_s",
                                      json_from_double(megabytes(path), 1), "retransmits",
                                      (json_int_t)path->measures[MEASURE_RETRANSMITS]));
    if (condition_of(path) != CONDITION_OK)
        json_extend(object, json_pack("{so}", "cause", json_from_text(path->cause)));
    return object;
}

static void print_json(const struct path_check *check, const size_t *totals, char *differences)
{
    json_t *paths = json_array();
    json_t *differing = json_array();
    for (size_t i = 0; i < check->path_count; i++)
        json_append(paths, path_json(check, &check->paths[i]));
    for (char *line; (line = strsep(&differences, "\n")) && *line;)
        json_append(differing, json_from_text(line));
    json_print_line(json_pack("{si si so so si si si sb}", "ranks", rh_size(check->rh), "hosts",
                              check->one_host ? 1 : check->leader_count, "paths", paths, "differing",
                              differing, "slow", (int)totals[CONDITION_SLOW], "dead",
                              (int)totals[CONDITION_DEAD], "unreachable", (int)totals[CONDITION_UNREACHABLE],
                              "ok", totals[CONDITION_UNREACHABLE] == 0));
}

bool report_print(struct path_check *check, bool json)
{
    slow_rails_mark(check->paths, check->path_count);
    size_t totals[CONDITIONS] = {0};
    for (size_t i = 0; i < check->path_count; i++)
        totals[condition_of(&check->paths[i])]++;
    struct text lines = {0};
    settings_diff_compare(check, &lines);
    char *differences = text_finish(&lines);
    (json ? print_json : print_for_people)(check, totals, differences);
    free(differences);
    return totals[CONDITION_UNREACHABLE] == 0;
}
