/* railhead check: joins, runs the schedule, and gathers every rank's tally at rank 0. */
#include "cli/check/paths/path_check.h"
#include "cli/check/schedule.h"
#include "cli/ui/command.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

/* After a failure, a rank lingers only long enough for rank 0 to print. */
enum { AFTER_FAILURE_MS = 3000 };

static int parting_timeout(const struct checker *checker)
{
    return checker->tally.figures[FAILURES] ? MIN(checker->timeout_ms, AFTER_FAILURE_MS)
                                            : checker->timeout_ms;
}

/* A failure that only follows from an earlier one is not reported. */
static bool fence(struct checker *checker)
{
    rh_error why;
    if (rh_fence(checker->rh, parting_timeout(checker), &why) == RH_OK)
        return true;
    if (!checker->tally.figures[FAILURES]++)
        command_fail("%s", why.message);
    return false;
}

static void count_failed_rails(struct checker *checker)
{
    rh_counters counters;
    if (rh_peer_counters(checker->rh, RH_ALL_PEERS, &counters) == RH_OK)
        checker->tally.figures[RAILS_FAILED] = counters.rails_failed;
}

/* Publication goes by the control plane, so a tally arrives even where a rail does not. */
static void publish_tally(struct checker *checker)
{
    uint8_t bytes[TALLY_BYTES];
    tally_encode(&checker->tally, bytes);
    rh_status status = rh_publish(checker->rh, "tally", bytes, sizeof bytes);
    if (status != RH_OK) {
        checker->tally.figures[FAILURES]++;
        command_fail("%s: cannot publish: %s", rh_name(checker->rh), rh_status_text(status));
    }
}

static void gather_tallies(struct checker *checker)
{
    for (rh_peer peer = 1; peer < rh_size(checker->rh); peer++) {
        uint8_t bytes[TALLY_BYTES];
        rh_result result = {0};
        if (rh_lookup(checker->rh, peer, "tally", bytes, sizeof bytes, parting_timeout(checker), &result) ==
            RH_OK)
            tally_merge(&checker->tally, bytes);
        else if (!checker->tally.figures[FAILURES]++)
            command_fail("no result from rank %d: %s", (int)peer, result.message);
    }
}

static void exchange(struct checker *checker, nanos deadline)
{
    schedule_run(checker, deadline);
    progress_clear(&checker->progress);
    count_failed_rails(checker);
    if (checker->rank == 0)
        gather_tallies(checker);
    else
        publish_tally(checker);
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
        (json ? tally_print_json : tally_print)(&checker->tally, rh_size(checker->rh),
                                                clock_seconds(clock_now() - start));
        fflush(stdout);
    }
    /* A launcher ends the job at the first failing exit, which must not come before that report. */
    if (exchanging)
        fence(checker);
    bool clean = tally_clean(&checker->tally);
    return checker_close(checker, parting_timeout(checker)) && clean ? EXIT_SUCCESS : EXIT_FAILURE;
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
        return survey_run((int)MIN(timeout_ms, INT_MAX), json);
    return check(command_seconds("--seconds", seconds), (int)MIN(timeout_ms, INT_MAX), json);
}

const struct command check_command = {
    .name = "check",
    .summary = "verify traffic between every pair, as a rank of a job",
    .synopsis = "[OPTION...]",
    .help = "Checks a job's network:  railhead run -n 4 railhead check\n\n"
            "Every pair of ranks exchanges numbered messages, puts, gets and atomics of mixed sizes,\n"
            "at least once, and compares every byte. Rank 0 reports what was lost, duplicated or\n"
            "corrupt. The exit status is 0 only if all was right.\n\n"
            "With --paths it prints a matrix of latency and bandwidth for each interface, and lists slow\n"
            "and dead paths, and settings that differ. It fails only if two hosts have no path at all.\n",
    .main = check_main,
};
