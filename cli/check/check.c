/* `railhead check` joins the job, runs the schedule, and gathers every rank's results at rank 0. */
#include "cli/check/collectives.h"
#include "cli/check/paths/path_check.h"
#include "cli/check/schedule.h"
#include "cli/ui/command.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

/* After a failure, a rank lingers only long enough for rank 0 to print. */
enum { AFTER_FAILURE_MS = 3000 };

static int closing_timeout(const struct checker *checker)
{
    return checker->results.counters[FAILURES] ? MIN(checker->timeout_ms, AFTER_FAILURE_MS)
                                               : checker->timeout_ms;
}

/* A failure that only follows from an earlier one is not reported. */
static bool fence(struct checker *checker)
{
    rh_error why;
    if (rh_fence(checker->rh, closing_timeout(checker), &why) == RH_OK)
        return true;
    if (!checker->results.counters[FAILURES]++)
        command_fail("%s", why.message);
    return false;
}

/* Published values use the control plane, so the results arrive even where no rail works. */
static void publish_results(struct checker *checker)
{
    uint8_t bytes[RESULTS_BYTES];
    results_encode(&checker->results, bytes);
    rh_status status = rh_publish(checker->rh, "tally", bytes, sizeof bytes);
    if (status != RH_OK) {
        checker->results.counters[FAILURES]++;
        command_fail("%s: cannot publish: %s", rh_name(checker->rh), rh_status_text(status));
    }
}

static void gather_results(struct checker *checker)
{
    for (rh_peer peer = 1; peer < rh_size(checker->rh); peer++) {
        uint8_t bytes[RESULTS_BYTES];
        rh_result result = {0};
        if (rh_lookup(checker->rh, peer, "tally", bytes, sizeof bytes, closing_timeout(checker), &result) ==
            RH_OK)
            results_merge(&checker->results, bytes);
        else if (!checker->results.counters[FAILURES]++)
            command_fail("no result from rank %d: %s", (int)peer, result.message);
    }
}

static void exchange(struct checker *checker, nanos deadline)
{
    schedule_run(checker, deadline - (deadline - clock_now()) / 5);
    collectives_check(checker, deadline);
    progress_clear(&checker->progress);
    rh_counters counters;
    if (rh_peer_counters(checker->rh, RH_ALL_PEERS, &counters) == RH_OK)
        checker->results.counters[RAILS_FAILED] = counters.rails_failed;
    if (checker->rank == 0)
        gather_results(checker);
    else
        publish_results(checker);
}

static int check(double seconds, int timeout_ms, bool json)
{
    struct checker *checker = checker_open(timeout_ms);
    if (!checker)
        return EXIT_FAILURE;
    bool exchanging = fence(checker) && seconds > 0;
    nanos start = clock_now();
    if (checker->rank == 0 && !json)
        progress_start(&checker->progress);
    if (exchanging)
        exchange(checker, start + (nanos)(seconds * (double)SECOND));
    if (checker->rank == 0) {
        (json ? results_print_json : results_print)(&checker->results, rh_size(checker->rh),
                                                    clock_seconds(clock_now() - start));
        fflush(stdout);
    }
    /* A launcher ends the job at the first failing exit, which must not come before that report. */
    if (exchanging)
        fence(checker);
    bool clean = results_clean(&checker->results);
    return checker_close(checker, closing_timeout(checker)) && clean ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int check_main(int argc, char **argv)
{
    const char *seconds = "2";
    const char *timeout = "60";
    bool paths = false;
    bool json = false;
    const struct flag flags[] = {
        {"seconds", 's', "S", "how long to go on (2); with 0, only join, fence and leave", .text = &seconds},
        {"timeout", 't', "S", "give up on a peer when nothing completes for so long (60)", .text = &timeout},
        {"paths", 'p', NULL, "instead, measure each rail between each two hosts", .on = &paths},
        {"json", 0, NULL, "print one line of JSON", .on = &json},
        {0},
    };
    command_parse(flags, 0, argc, argv);
    double timeout_ms = command_seconds("--timeout", timeout) * 1e3;
    if (timeout_ms < 1)
        command_misused("--timeout: %s leaves no time for anything", timeout);
    if (paths)
        return path_check_run((int)MIN(timeout_ms, INT_MAX), json);
    return check(command_seconds("--seconds", seconds), (int)MIN(timeout_ms, INT_MAX), json);
}

const struct command check_command = {
    .name = "check",
    .summary = "verify traffic between every pair and among all, as a rank of a job",
    .synopsis = "[OPTION...]",
    .help = "Checks a job's network:  railhead run -n 4 railhead check\n\n"
            "Every pair of ranks exchanges numbered messages, puts, gets and atomics of mixed sizes,\n"
            "at least once, and compares every byte. Then all ranks check every collective. Rank 0\n"
            "reports what was lost, duplicated or corrupt. The exit status is 0 only if all was right.\n\n"
            "With --paths it prints a matrix of latency and bandwidth for each interface, and lists slow\n"
            "and dead paths, and settings that differ. It fails only if two hosts have no path at all.\n",
    .main = check_main,
};
