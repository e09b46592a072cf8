/* This measures what the richer operations cost, each beside the plain one that it should match:
 *
 *   railhead run -n 2 bench_api [scattered|puts|round-trip|posted|computing]...
 *
 * The two sides of a ratio take turns, so that a change in the machine's mood hits both. */
#include "base/clock.h"
#include "base/compiler.h"
#include "cli/bench/pair.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TURNS = 5, WORD = 8, PAGES = 4096, PAGE = 16 * 1024, OTHER_RECEIVES = 10000 };

/* ---- Reporting ---- */

static void print_row(const struct pair *pair, const char *name, const char *figures, const char *target,
                      bool met)
{
    if (pair->leads)
        printf("| %s | %s | %s | %s |\n", name, figures, target, met ? "met" : "MISSED");
    fflush(stdout);
}

struct comparison {
    const char *name;
    size_t size;
    double (*subject)(struct pair *pair);
    double (*baseline)(struct pair *pair);
    const char *unit;
    double target; /* It bounds the ratio: from below if under 1, and otherwise from above. */
};

static void compare(struct pair *pair, const struct comparison *comparison)
{
    double subject[TURNS];
    double baseline[TURNS];
    double ratios[TURNS];
    pair_resize(pair, comparison->size);
    for (int turn = 0; turn < TURNS; turn++) {
        subject[turn] = comparison->subject(pair);
        baseline[turn] = comparison->baseline(pair);
        ratios[turn] = subject[turn] / baseline[turn];
    }
    double ratio = method_median(ratios, TURNS);
    bool floor = comparison->target < 1;
    char figures[128];
    char target[32];
    snprintf(figures, sizeof figures, "%.4g against %.4g %s: %.2f x", method_median(subject, TURNS),
             method_median(baseline, TURNS), comparison->unit, ratio);
    snprintf(target, sizeof target, "at %s %.2f x", floor ? "least" : "most", comparison->target);
    print_row(pair, comparison->name, figures, target,
              floor ? ratio >= comparison->target : ratio <= comparison->target);
}

/* ---- Scattered pages ---- */

static void get_rounds(struct pair *pair, long rounds, const rh_remote *source, const rh_layout *buffer)
{
    for (long round = 0; pair->leads && round < rounds; round++) {
        rh_request *request;
        pair_started(pair, rh_get_with(pair->rh, pair->other, source, buffer, NULL, &request));
        pair_wait(pair, &request, 1);
    }
    pair_release_target(pair);
}

static void rounds_of_one_get(void *argument, long rounds)
{
    struct pair *pair = argument;
    rh_remote source = rh_remote_range(pair->key, 0, pair->size);
    rh_layout buffer = rh_buffer(pair->buffer, pair->size);
    get_rounds(pair, rounds, &source, &buffer);
}

/* An odd multiplier shuffles the pages, differently on each side. */
static void rounds_of_scattered_gets(void *argument, long rounds)
{
    struct pair *pair = argument;
    static rh_extent extents[PAGES];
    static struct iovec pieces[PAGES];
    for (size_t i = 0; i < PAGES; i++) {
        extents[i] = (rh_extent){i * 1237 % PAGES * PAGE, PAGE};
        pieces[i] = (struct iovec){pair->buffer + i * 2731 % PAGES * PAGE, PAGE};
    }
    rh_remote source = rh_remote_extents(pair->key, extents, PAGES);
    rh_layout buffer = rh_iovec(pieces, PAGES);
    get_rounds(pair, rounds, &source, &buffer);
}

static double scattered_bandwidth(struct pair *pair)
{
    return (double)pair->size / pair_measure(pair, rounds_of_scattered_gets) / 1e6;
}

static double contiguous_bandwidth(struct pair *pair)
{
    return (double)pair->size / pair_measure(pair, rounds_of_one_get) / 1e6;
}

static void bench_scattered(struct pair *pair)
{
    compare(pair, &(struct comparison){"get of 4,096 scattered 16 KiB pages, against one of 64 MiB",
                                       (size_t)PAGES * PAGE, scattered_bandwidth, contiguous_bandwidth,
                                       "MB/s", 0.8});
}

/* ---- Small puts ---- */

static void rounds_of_flushed_puts(void *argument, long rounds)
{
    struct pair *pair = argument;
    for (long round = 0; pair->leads && round < rounds; round++) {
        for (int i = 0; i < METHOD_WINDOW; i++)
            while (pair_busy(pair, rh_put(pair->rh, pair->other, pair->key, 0, pair->buffer, WORD, NULL)))
                continue;
        pair_started(pair, rh_flush(pair->rh, pair->other, RH_FOREVER, NULL));
    }
    pair_release_target(pair);
}

static double put_rate(struct pair *pair)
{
    return (double)METHOD_WINDOW / pair_measure(pair, rounds_of_flushed_puts) / 1e6;
}

static double message_rate(struct pair *pair)
{
    return (double)METHOD_WINDOW / pair_measure(pair, rounds_of_sends) / 1e6;
}

static void bench_puts(struct pair *pair)
{
    compare(pair, &(struct comparison){"8-byte puts completed by flush, against messages", WORD, put_rate,
                                       message_rate, "M/s", 0.8});
}

/* ---- Round trips ---- */

static void rounds_of_fetch_add(void *argument, long rounds)
{
    struct pair *pair = argument;
    rh_update add = {.kind = RH_ADD, .width = WORD, .operand = 1, .fetched = pair->buffer};
    for (long round = 0; pair->leads && round < rounds; round++) {
        rh_request *request;
        pair_started(pair, rh_atomic(pair->rh, pair->other, pair->key, 0, &add, NULL, &request));
        pair_wait(pair, &request, 1);
    }
    pair_release_target(pair);
}

static double get_time(struct pair *pair)
{
    return pair_measure(pair, rounds_of_one_get) * 1e6;
}

static double fetch_add_time(struct pair *pair)
{
    return pair_measure(pair, rounds_of_fetch_add) * 1e6;
}

static double ping_pong_time(struct pair *pair)
{
    return pair_measure(pair, rounds_of_ping_pong) * 1e6;
}

static void bench_round_trip(struct pair *pair)
{
    compare(pair, &(struct comparison){"8-byte get, against a ping-pong", WORD, get_time, ping_pong_time,
                                       "us", 1.15});
    compare(pair, &(struct comparison){"fetch-add, against a ping-pong", WORD, fetch_add_time, ping_pong_time,
                                       "us", 1.15});
}

/* ---- Many posted receives ---- */

static double ping_pong_time_among_receives(struct pair *pair)
{
    static rh_request *requests[OTHER_RECEIVES];
    for (size_t i = 0; i < OTHER_RECEIVES; i++)
        pair_started(pair,
                     rh_recv(pair->rh, pair->other, PAIR_TAG + 1 + i, RH_EXACT_TAG, NULL, 0, &requests[i]));
    double time = ping_pong_time(pair);
    for (size_t i = 0; i < OTHER_RECEIVES; i++)
        pair_started(pair, rh_cancel(pair->rh, requests[i]));
    rh_wait_all(pair->rh, requests, OTHER_RECEIVES, RH_FOREVER, NULL, NULL);
    return time;
}

static void bench_posted(struct pair *pair)
{
    compare(pair, &(struct comparison){"ping-pong with 10,000 other receives posted, against none", WORD,
                                       ping_pong_time_among_receives, ping_pong_time, "us", 1.1});
}

/* ---- A target that computes ---- */

/* The pause outlasts a spin, so that a target inside the library is asleep when each get comes. */
enum { SPELLS = 9, LATER_GETS = 51, PAUSE_US = 1000, COMPUTE_MS = 300 };

static double time_one_get(struct pair *pair)
{
    nanos start = clock_now();
    rh_request *request;
    pair_started(pair, rh_get(pair->rh, pair->other, pair->key, 0, pair->buffer, WORD, &request));
    pair_wait(pair, &request, 1);
    return clock_seconds(clock_now() - start) * 1e6;
}

/* The target takes a last message and then computes or waits. Gives the first get's time and the later
 * ones'. */
static void run_spell(struct pair *pair, bool computing, double *first, double *later)
{
    rounds_of_ping_pong(pair, 100);
    if (pair->leads) {
        *first = time_one_get(pair);
        double times[LATER_GETS];
        for (int i = 0; i < LATER_GETS; i++) {
            usleep(PAUSE_US);
            times[i] = time_one_get(pair);
        }
        *later = method_median(times, LATER_GETS);
    } else if (computing) {
        for (nanos end = clock_now() + COMPUTE_MS * MILLISECOND; clock_now() < end;)
            continue;
    }
    pair_release_target(pair);
}

static void bench_computing(struct pair *pair)
{
    double first[SPELLS] = {0};
    double later[SPELLS] = {0};
    double asleep[SPELLS] = {0};
    pair_resize(pair, WORD);
    for (int i = 0; i < SPELLS; i++) {
        run_spell(pair, false, &first[i], &asleep[i]);
        run_spell(pair, true, &first[i], &later[i]);
    }
    char figures[128];
    double usual = method_median(first, SPELLS) / 1e3;
    snprintf(figures, sizeof figures, "%.2f ms; %.2f at worst", usual, first[SPELLS - 1] / 1e3);
    print_row(pair, "first get from a target that computes", figures, "under 10 ms", usual < 10);

    double computing = method_median(later, SPELLS);
    double sleeping = method_median(asleep, SPELLS);
    snprintf(figures, sizeof figures, "%.4g against %.4g us: %.2f x", computing, sleeping,
             computing / sleeping);
    print_row(pair, "later gets, against a target asleep in a wait", figures, "about 1 x (at most 1.5)",
              computing <= 1.5 * sleeping);
}

/* ---- Choosing ---- */

static const struct benchmark {
    const char *name;
    void (*run)(struct pair *pair);
} benchmarks[] = {
    {"scattered", bench_scattered}, {"puts", bench_puts},           {"round-trip", bench_round_trip},
    {"posted", bench_posted},       {"computing", bench_computing},
};

static const struct benchmark *find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(benchmarks); i++)
        if (strcmp(name, benchmarks[i].name) == 0)
            return &benchmarks[i];
    errx(EXIT_FAILURE,
         "there is no benchmark \"%s\"; choose scattered, puts, round-trip, posted or computing", name);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        find(argv[i]);
    struct pair pair;
    if (pair_join(&pair)) {
        if (pair.leads)
            puts("| case | measured | target | |\n|---|---|---|---|");
        for (int i = 1; i < argc; i++)
            find(argv[i])->run(&pair);
        for (size_t i = 0; argc == 1 && i < COUNT_OF(benchmarks); i++)
            benchmarks[i].run(&pair);
    }
    pair_leave(&pair);
    return 0;
}
