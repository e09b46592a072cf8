#include "method.h"

#include <sched.h>
#include <stdlib.h>
#include <time.h>

void method_add(struct message_round *round, int list, struct transfer transfer, int times)
{
    while (times-- > 0)
        round->lists[list][round->counts[list]++] = transfer;
}

void method_exchange(void *argument, long rounds)
{
    const struct message_round *round = argument;
    while (rounds-- > 0)
        for (int list = 0; list < 2 && round->counts[list]; list++)
            round->method->transfer(round->lists[list], round->counts[list]);
}

double method_broadcast(const struct method *method, double value)
{
    bool sends = method->rank == 0;
    for (int rank = 1; rank < method->size; rank++)
        if (sends || method->rank == rank)
            method->transfer(&(struct transfer){sends, sends ? rank : 0, &value, sizeof value}, 1);
    return value;
}

double method_time(rounds_fn *run, void *argument, long rounds)
{
    struct timespec start;
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    run(argument, rounds);
    clock_gettime(CLOCK_MONOTONIC, &end);
    return ((double)(end.tv_sec - start.tv_sec) + (double)(end.tv_nsec - start.tv_nsec) / 1e9) /
           (double)rounds;
}

static int by_value(const void *one, const void *other)
{
    double difference = *(const double *)one - *(const double *)other;
    return (difference > 0) - (difference < 0);
}

double method_median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, by_value);
    return values[count / 2];
}

double method_measure(const struct method *method, rounds_fn *run, void *argument)
{
    for (int i = 0; i < method->warm_up_rounds; i++) {
        if (method->show_progress)
            method->show_progress("warming up, round", i + 1, method->warm_up_rounds);
        run(argument, 1);
    }
    /* The rounds double until they fill half a batch twice in a row, since once may be an accident. */
    double batch = method->seconds / (double)METHOD_BATCHES;
    double round = 0;
    for (long rounds = 1, full = 0; full < 2; rounds *= full ? 1 : 2) {
        round = method_broadcast(method, method_time(run, argument, rounds));
        full = round * (double)rounds < batch / 2 ? 0 : full + 1;
    }
    double times[METHOD_BATCHES];
    int count = 0;
    for (; count < METHOD_BATCHES && (count < method->min_batches || count * round < method->seconds);
         count++) {
        if (method->show_progress)
            method->show_progress("batch", count + 1, METHOD_BATCHES);
        times[count] = method_time(run, argument, (long)(batch / round) + 1);
    }
    return method_median(times, (size_t)count);
}

double method_measure_together(rounds_fn *run, double (*largest)(void *argument, double own), void *argument)
{
    enum { TRIALS = 2, TRIAL_ROUNDS = 5 };
    double times[TRIALS + METHOD_BATCHES];
    for (int i = 0; i < TRIALS + METHOD_BATCHES; i++) {
        long rounds = i < TRIALS ? TRIAL_ROUNDS : (long)(METHOD_BATCH_SECONDS / times[TRIALS - 1]) + 1;
        largest(argument, 0);
        times[i] = largest(argument, method_time(run, argument, rounds));
    }
    return method_median(times + TRIALS, METHOD_BATCHES);
}

static cpu_set_t allowed; /* These are the CPUs from before the first pinning. */

void method_unpin(void)
{
    if (CPU_COUNT(&allowed))
        sched_setaffinity(0, sizeof allowed, &allowed);
}

bool method_pin(int rank, int most)
{
    if (!CPU_COUNT(&allowed) && sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return false;
    cpu_set_t own = {0};
    int place = 0;
    for (size_t cpu = 0; cpu < CPU_SETSIZE && CPU_COUNT(&own) < most; cpu++)
        if (CPU_ISSET(cpu, &allowed) && place++ % 2 == rank)
            CPU_SET(cpu, &own);
    return sched_setaffinity(0, sizeof own, &own) == 0;
}
