/* `railhead status` asks a running job for its state, and says which ranks the others wait for. */
#include "base/error.h"
#include "base/text.h"
#include "cli/status/mpi_query.h"
#include "cli/status/print.h"
#include "cli/status/query.h"
#include "cli/ui/command.h"
#include "cli/ui/json_output.h"
#include "cli/ui/quote.h"
#include "runtime/metrics/exposition.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WATCH_EVERY (2 * SECOND)
#define TIMEOUT_LEAST (100 * MILLISECOND)
#define CLEAR_SCREEN "\033[H\033[2J"

enum { EXIT_NO_ANSWER = 3 };

struct status_options {
    struct job_selector selector;
    nanos timeout;
    nanos patience;
    bool json;
    bool prometheus;
    bool all;
    bool watch;
    char job[JOB_NAME_MAX + 1]; /* A watch stays with the job that it first found on this host. */
    bool one_process;
};

static rh_status take_snapshot(struct status_options *options, struct job_snapshot *snapshot, rh_error *why)
{
    nanos deadline = clock_now() + options->timeout;
    struct query_targets targets;
    rh_status status = query_targets_find(&targets, options->selector, why);
    if (status == RH_OK && targets.mpi.count)
        query_mpi_job(&targets, deadline - clock_now(), snapshot);
    else if (status == RH_OK)
        status = query_job(&targets, deadline - clock_now(), snapshot, why);
    if (status == RH_OK && *targets.job)
        options->selector.job = memcpy(options->job, targets.job, sizeof options->job);
    if (status == RH_OK)
        options->one_process = targets.one_process;
    query_targets_free(&targets);
    return status;
}

static int show_failure(const struct status_options *options, rh_error *why)
{
    if (options->json) {
        json_print_line(json_pack("{sb so}", "ok", false, "error", json_from_text(why->message)));
        return EXIT_NO_ANSWER;
    }
    struct text quoted = {0};
    for (char *rest = why->message, *line; (line = strsep(&rest, "\n"));) {
        char *plain = quote_plain(line);
        text_add(&quoted, "%s%s", line == why->message ? "" : "\n  ", plain);
        free(plain);
    }
    command_fail("%s", quoted.data ? quoted.data : "");
    free(text_finish(&quoted));
    return EXIT_NO_ANSWER;
}

/* A job in trouble has metrics too, so this succeeds. */
static int show_metrics(struct job_snapshot *snapshot)
{
    struct metrics_source *sources = command_allocate(snapshot->size, sizeof *sources);
    for (uint32_t rank = 0; rank < snapshot->size; rank++)
        sources[rank] = (struct metrics_source){command_format("%s.%u", snapshot->job, rank),
                                                snapshot->ranks[rank].report};
    struct text page = {0};
    exposition_write(&page, sources, snapshot->size);
    char *text = command_require_memory(text_finish(&page));
    fputs(text, stdout);
    free(text);
    for (uint32_t rank = 0; rank < snapshot->size; rank++)
        free((char *)sources[rank].process);
    free(sources);
    snapshot_free(snapshot);
    return EXIT_SUCCESS;
}

static int show(const struct status_options *options, struct job_snapshot *snapshot)
{
    if (options->prometheus)
        return show_metrics(snapshot);
    struct diagnosis diagnosis;
    diagnose(&diagnosis, snapshot, options->patience);
    if (options->json)
        print_status_json(&diagnosis);
    else
        print_tables(&diagnosis, options->all);
    int status = diagnosis.healthy ? EXIT_SUCCESS : EXIT_FAILURE;
    diagnosis_free(&diagnosis);
    snapshot_free(snapshot);
    return status;
}

/* A watch ends with the job. */
static int run(struct status_options *options)
{
    for (bool seen = false;; seen = true) {
        nanos next = clock_now() + WATCH_EVERY;
        struct job_snapshot snapshot = {0};
        rh_error why;
        rh_status status = take_snapshot(options, &snapshot, &why);
        if (seen && status == RH_NOT_FOUND && options->one_process) {
            error_set(&why, status, "%s has ended; to watch any other ranks, name the job or its YAML file",
                      options->selector.word);
        } else if (seen && status == RH_NOT_FOUND) {
            fputs(options->json ? "" : "the job has ended\n", stdout);
            return EXIT_SUCCESS;
        }
        if (options->watch && !options->json)
            fputs(isatty(STDOUT_FILENO) ? CLEAR_SCREEN : seen ? "\n" : "", stdout);
        fflush(stdout);
        int outcome = status == RH_OK ? show(options, &snapshot) : show_failure(options, &why);
        if (!options->watch || (status != RH_OK && status != RH_TIMEOUT) || fflush(stdout) != 0)
            return outcome;
        poll(NULL, 0, clock_timeout_ms(clock_now(), next));
    }
}

static int status_main(int argc, char **argv)
{
    struct status_options options = {0};
    const char *timeout = "1.5";
    const char *stuck = "1";
    const struct flag flags[] = {
        {"config", 'c', "FILE", "a YAML file of settings, for the key", .text = &options.selector.file},
        {"all", 'a', NULL, "show every rank, rail and operation reported", .on = &options.all},
        {"watch", 'w', NULL, "ask every 2 s, until the job ends", .on = &options.watch},
        {"json", 0, NULL, "print one line of JSON", .on = &options.json},
        {"prometheus", 0, NULL, "print each rank's metrics, in Prometheus's text format",
         .on = &options.prometheus},
        {"timeout", 0, "S", "how long to wait for the ranks' answers (1.5)", .text = &timeout},
        {"stuck", 0, "S", "a wait counts as stuck after so long (1)", .text = &stuck},
        {0},
    };
    options.selector.word = command_parse(flags, 1, argc, argv).words[0];
    options.timeout = command_duration("--timeout", timeout);
    options.patience = command_duration("--stuck", stuck);
    options.selector.timeout = options.timeout / 2;
    if (options.timeout < TIMEOUT_LEAST)
        command_misused("--timeout: %s is less than 0.1 s", timeout);
    if (options.prometheus && (options.json || options.watch))
        command_misused("--prometheus goes with neither --json nor --watch");
    return run(&options);
}

const struct command status_command = {
    .name = "status",
    .summary = "show how a running job is, and who holds it up",
    .synopsis = "[OPTION...] [JOB | PID | URI | FILE]",
    .help =
        "Shows each rank's state, rails and oldest operations, and names the ranks that the others wait "
        "for.\n"
        "A job of your own on this host needs no arguments. For another, give any rank's URI and the key,\n"
        "or the job's YAML file.\n\n"
        "The exit status is 0 for a healthy job, 1 for one in trouble, and 3 if no rank answers.\n",
    .main = status_main,
};
