#include "contender.h"

#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BATCHES_LEAST = 3, PAGE = 4096, MIB = 1 << 20, WINDOW_BYTES_MOST = 128 * MIB };

/* A library that hangs must not hold up the whole comparison. */
enum { TEST_SECONDS_MOST = 30, EXIT_SECONDS_MOST = 5 };

static struct contender self;
static struct method method;

/* ---- Timing ---- */

static double sum_over_ranks(double value)
{
    double sum = value;
    for (int rank = 1; rank < self.size; rank++) {
        if (self.rank == 0 || self.rank == rank)
            self.transfer(&(struct transfer){self.rank != 0, self.rank ? 0 : rank, &value, sizeof value}, 1);
        sum += value;
    }
    return method_broadcast(&method, sum);
}

static void barrier(void)
{
    sum_over_ranks(0);
}

double contender_measure(rounds_fn *run, void *argument)
{
    return method_measure(&method, run, argument) * 1e6;
}

void contender_print(const char *name, size_t size, double figure)
{
    if (self.rank == 0)
        printf("%s %zu %.6g\n", name, size, figure);
    fflush(stdout);
}

/* ---- The tests ---- */

static struct message_round script;

/* Each further rank sends `count` messages to rank 0, which answers each rank once. */
static double converse(void *buffer, size_t size, int count, size_t reply_size)
{
    static char bytes[RANKS_MOST];
    script.counts[0] = script.counts[1] = 0;
    for (int rank = 1; rank < self.size; rank++) {
        if (self.rank != 0 && self.rank != rank)
            continue;
        int peer = self.rank ? 0 : rank;
        method_add(&script, 0, (struct transfer){self.rank != 0, peer, buffer, size}, count);
        method_add(
            &script, 1,
            (struct transfer){self.rank == 0, peer, reply_size > 1 ? buffer : &bytes[rank], reply_size}, 1);
    }
    return contender_measure(method_exchange, &script) / count / (self.size - 1);
}

double contender_latency(void *buffer, size_t size)
{
    return converse(buffer, size, 1, size) / 2;
}

int contender_window(size_t size)
{
    size_t fitting = WINDOW_BYTES_MOST / size;
    return fitting > METHOD_WINDOW ? METHOD_WINDOW : fitting ? (int)fitting : 1;
}

static void write_all_to_all(char *buffer, size_t size)
{
    script.counts[0] = script.counts[1] = 0;
    for (int step = 1; step < self.size; step++)
        method_add(&script, 0,
                   (struct transfer){false, (self.rank + self.size - step) % self.size, buffer + size, size},
                   1);
    for (int step = 1; step < self.size; step++)
        method_add(&script, 0, (struct transfer){true, (self.rank + step) % self.size, buffer, size}, 1);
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
    contender_print("memory-before", size, job_mib());
    write_all_to_all(buffer, size);
    method_exchange(&script, size < PAGE ? MIB / PAGE : (long)(MIB / size) + 1);
    barrier();
    contender_print("memory", size, job_mib());
}

static void run_test(const char *name, char *buffer, size_t size)
{
    if (!strcmp(name, "latency")) {
        contender_print(name, size, contender_latency(buffer, size));
    } else if (!strcmp(name, "window") || !strcmp(name, "fan-in")) {
        contender_print(name, size, converse(buffer, size, contender_window(size), 1));
    } else if (!strcmp(name, "all-to-all")) {
        write_all_to_all(buffer, size);
        contender_print(name, size, contender_measure(method_exchange, &script)); /* for a whole exchange */
    } else if (!strcmp(name, "memory")) {
        measure_memory(buffer, size);
    } else if (!self.own_test || !self.own_test(name, buffer, size)) {
        errx(EXIT_FAILURE, "there is no test \"%s\"", name);
    }
}

/* ---- Processes ---- */

static void pin(int rank)
{
    if (!method_pin(rank, 1))
        errx(EXIT_FAILURE, "each of two ranks needs a CPU of its own");
}

void contender_main(const struct contender *contender, int argc, char **argv)
{
    self = *contender;
    double seconds = argc > 2 ? strtod(argv[1], NULL) : 0;
    if (!(seconds > 0) || self.size < 2 || self.size > RANKS_MOST)
        errx(EXIT_FAILURE, "run it on 2 to %d ranks, with: SECONDS TEST:SIZE...", RANKS_MOST);
    method =
        (struct method){self.rank, self.size, self.transfer, seconds, BATCHES_LEAST, .warm_up_rounds = 1};
    script.method = &method;
    for (int i = 2; i < argc; i++) {
        char *rest = argv[i];
        const char *name = strsep(&rest, ":");
        size_t size = rest ? strtoul(rest, NULL, 10) : 0;
        char *buffer = size ? aligned_alloc(PAGE, (2 * size / PAGE + 1) * PAGE) : NULL; /* see all-to-all */
        if (!buffer)
            errx(EXIT_FAILURE, "%s needs a size that fits in memory", name);
        if (self.size == 2)
            pin(self.rank);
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
int contender_fork(void)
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
    pin(rank);
    return rank;
}

void contender_swap(const void *mine, size_t length, void *theirs, size_t capacity)
{
    if (write(side_channel, mine, length) < 0 || read(side_channel, theirs, capacity) <= 0)
        errx(EXIT_FAILURE, "the other rank has gone");
}
