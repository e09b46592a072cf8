#include "method.h"

#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { BATCHES_MOST = 15, BATCHES_LEAST = 3, PAGE = 4096, MIB = 1 << 20, WINDOW_BYTES_MOST = 128 * MIB };

/* A library that hangs must not hold up the whole comparison. */
enum { TEST_SECONDS_MOST = 30, EXIT_SECONDS_MOST = 5 };

static struct contender self;
static double seconds;
static cpu_set_t allowed;

/* ---- Timing ---- */

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double time_batch(rounds_fn *run, void *argument, long rounds)
{
    double start = now();
    run(argument, rounds);
    return now() - start;
}

static double from_rank_0(double value)
{
    for (int rank = 1; rank < self.size; rank++)
        if (self.rank == 0 || self.rank == rank)
            self.transfer(&(struct transfer){self.rank == 0, self.rank ? 0 : rank, &value, sizeof value}, 1);
    return value;
}

static double sum_over_ranks(double value)
{
    double sum = value;
    for (int rank = 1; rank < self.size; rank++) {
        if (self.rank == 0 || self.rank == rank)
            self.transfer(&(struct transfer){self.rank != 0, self.rank ? 0 : rank, &value, sizeof value}, 1);
        sum += value;
    }
    return from_rank_0(sum);
}

static void barrier(void)
{
    sum_over_ranks(0);
}

static int by_value(const void *one, const void *other)
{
    double difference = *(const double *)one - *(const double *)other;
    return (difference > 0) - (difference < 0);
}

/* Finding out how many rounds fill a batch is also the warm-up. One slow batch may be a hiccup. */
double method_measure(rounds_fn *run, void *argument)
{
    double batch = seconds / (double)BATCHES_MOST;
    double took = 0;
    long rounds = 1;
    run(argument, 1);
    for (int full = 0; full < 2; rounds *= full ? 1 : 2) {
        took = from_rank_0(time_batch(run, argument, rounds));
        full = took < batch / 2 ? 0 : full + 1;
    }
    double round = took / (double)rounds;
    rounds = (long)(batch / round) + 1;

    double times[BATCHES_MOST];
    size_t count = 0;
    for (; count < BATCHES_LEAST || (count < BATCHES_MOST && (double)count * round < seconds); count++)
        times[count] = time_batch(run, argument, rounds);
    qsort(times, count, sizeof *times, by_value);
    return times[count / 2] / (double)rounds * 1e6;
}

void method_print(const char *name, size_t size, double figure)
{
    if (self.rank == 0)
        printf("%s %zu %.6g\n", name, size, figure);
    fflush(stdout);
}

/* ---- The tests ---- */

/* A round is two lists of transfers, one after the other. */
struct script {
    struct transfer lists[2][TRANSFERS_MOST];
    int counts[2];
};

static struct script script;

static void add(int list, struct transfer transfer, int times)
{
    while (times-- > 0)
        script.lists[list][script.counts[list]++] = transfer;
}

static void play(void *argument, long rounds)
{
    const struct script *played = argument;
    while (rounds-- > 0) {
        self.transfer(played->lists[0], played->counts[0]);
        if (played->counts[1])
            self.transfer(played->lists[1], played->counts[1]);
    }
}

/* Each further rank sends `count` messages to rank 0, which answers each rank once. */
static double converse(void *buffer, size_t size, int count, size_t reply_size)
{
    static char bytes[RANKS_MOST];
    script.counts[0] = script.counts[1] = 0;
    for (int rank = 1; rank < self.size; rank++) {
        if (self.rank != 0 && self.rank != rank)
            continue;
        int peer = self.rank ? 0 : rank;
        add(0, (struct transfer){self.rank != 0, peer, buffer, size}, count);
        add(1, (struct transfer){self.rank == 0, peer, reply_size > 1 ? buffer : &bytes[rank], reply_size},
            1);
    }
    return method_measure(play, &script) / count / (self.size - 1);
}

double method_latency(void *buffer, size_t size)
{
    return converse(buffer, size, 1, size) / 2;
}

int method_window(size_t size)
{
    size_t fitting = WINDOW_BYTES_MOST / size;
    return fitting > WINDOW ? WINDOW : fitting ? (int)fitting : 1;
}

static void write_all_to_all(char *buffer, size_t size)
{
    script.counts[0] = script.counts[1] = 0;
    for (int step = 1; step < self.size; step++)
        add(0, (struct transfer){false, (self.rank + self.size - step) % self.size, buffer + size, size}, 1);
    for (int step = 1; step < self.size; step++)
        add(0, (struct transfer){true, (self.rank + step) % self.size, buffer, size}, 1);
}

/* A page that several processes share counts once in the sum. */
static double job_mib(void)
{
    double kib = 0;
    FILE *file = fopen("/proc/self/smaps_rollup", "re");
    if (!file)
        err(EXIT_FAILURE, "/proc/self/smaps_rollup");
    for (char line[256]; fgets(line, sizeof line, file);)
        if (!strncmp(line, "Pss:", 4))
            kib = strtod(line + 4, NULL);
    fclose(file);
    return sum_over_ranks(kib) / 1024;
}

/* Enough goes between each two ranks to touch all of any ring or buffer. */
static void measure_memory(char *buffer, size_t size)
{
    barrier();
    method_print("memory-before", size, job_mib());
    write_all_to_all(buffer, size);
    play(&script, size < PAGE ? MIB / PAGE : (long)(MIB / size) + 1);
    barrier();
    method_print("memory", size, job_mib());
}

static void run_test(const char *name, char *buffer, size_t size)
{
    if (!strcmp(name, "latency")) {
        method_print(name, size, method_latency(buffer, size));
    } else if (!strcmp(name, "window") || !strcmp(name, "fan-in")) {
        method_print(name, size, converse(buffer, size, method_window(size), 1));
    } else if (!strcmp(name, "all-to-all")) {
        write_all_to_all(buffer, size);
        method_print(name, size, method_measure(play, &script)); /* for a whole exchange */
    } else if (!strcmp(name, "memory")) {
        measure_memory(buffer, size);
    } else if (!self.own_test || !self.own_test(name, buffer, size)) {
        errx(EXIT_FAILURE, "there is no test \"%s\"", name);
    }
}

/* ---- Processes ---- */

/* Each of two ranks gets every other CPU, up to `most`. */
static void pin(int rank, int most)
{
    cpu_set_t own;
    CPU_ZERO(&own);
    int place = 0;
    for (size_t cpu = 0; cpu < CPU_SETSIZE && CPU_COUNT(&own) < most; cpu++)
        if (CPU_ISSET(cpu, &allowed) && place++ % 2 == rank)
            CPU_SET(cpu, &own);
    if (sched_setaffinity(0, sizeof own, &own))
        errx(EXIT_FAILURE, "each of two ranks needs a CPU of its own");
}

void method_widen(void)
{
    pin(self.rank, CPU_SETSIZE);
}

static void note_allowed_cpus(void)
{
    if (!CPU_COUNT(&allowed) && sched_getaffinity(0, sizeof allowed, &allowed))
        err(EXIT_FAILURE, "sched_getaffinity");
}

void method_main(const struct contender *contender, int argc, char **argv)
{
    self = *contender;
    seconds = argc > 2 ? strtod(argv[1], NULL) : 0;
    if (!(seconds > 0) || self.size < 2 || self.size > RANKS_MOST)
        errx(EXIT_FAILURE, "run it on 2 to %d ranks, with: SECONDS TEST:SIZE...", RANKS_MOST);
    note_allowed_cpus();
    for (int i = 2; i < argc; i++) {
        char *rest = argv[i];
        const char *name = strsep(&rest, ":");
        size_t size = rest ? strtoul(rest, NULL, 10) : 0;
        char *buffer = size ? aligned_alloc(PAGE, (2 * size / PAGE + 1) * PAGE) : NULL; /* see all-to-all */
        if (!buffer)
            errx(EXIT_FAILURE, "%s needs a size that fits in memory", name);
        if (self.size == 2)
            pin(self.rank, 1);
        alarm(TEST_SECONDS_MOST + (unsigned)(10 * seconds));
        memset(buffer, self.rank + 1, size);
        run_test(name, buffer, size);
        barrier(); /* so that nothing is still being sent from the buffer */
        free(buffer);
    }
    alarm(EXIT_SECONDS_MOST);
}

static int side_channel = -1;

static void await_child(void)
{
    int status;
    close(side_channel);
    if (wait(&status) > 0 && status != 0)
        _exit(EXIT_FAILURE);
}

/* It pins at once, so that a library's own threads share their rank's CPU. */
int method_fork(void)
{
    int ends[2];
    pid_t child = socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) ? -1 : fork();
    if (child < 0)
        err(EXIT_FAILURE, "cannot start rank 1");
    int rank = child == 0;
    side_channel = ends[rank];
    close(ends[!rank]);
    if (rank)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    else
        atexit(await_child);
    note_allowed_cpus();
    pin(rank, 1);
    return rank;
}

void method_swap(const void *mine, size_t length, void *theirs, size_t capacity)
{
    if (write(side_channel, mine, length) < 0 || read(side_channel, theirs, capacity) <= 0)
        errx(EXIT_FAILURE, "the other rank has gone");
}
