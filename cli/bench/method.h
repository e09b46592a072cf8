/* This is the measuring method of `railhead bench` and of the programs in bench/, for any library. A round is
 * a ping-pong or a window of messages, a batch repeats a round, and a figure is the median of the batches.
 * All ranks make the same calls, on one thread. The code needs only libc, so any compiler can build it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define METHOD_BATCH_SECONDS 0.04

enum {
    METHOD_WINDOW = 64,
    METHOD_BATCHES = 15,
    RANKS_MOST = 64,
    TRANSFERS_MOST = METHOD_WINDOW * RANKS_MOST
};

struct transfer {
    bool sends;
    int peer;
    void *buffer;
    size_t size;
};

struct method {
    int rank;
    int size;
    void (*transfer)(const struct transfer *list, int count); /* It starts them, and waits for all. */
    double seconds;                                           /* All batches together take about this long. */
    int min_batches; /* So many batches run however long they take. */
    int warm_up_rounds;
    void (*show_progress)(const char *stage, int step, int steps); /* This may be NULL. */
};

/* A round of messages is two lists of transfers, one after the other. */
struct message_round {
    const struct method *method;
    int counts[2];
    struct transfer lists[2][TRANSFERS_MOST];
};

typedef void rounds_fn(void *argument, long rounds);

void method_add(struct message_round *round, int list, struct transfer transfer, int times);
rounds_fn method_exchange; /* Its argument is a struct message_round. */

/* Both return the seconds for one round: from a single batch, or by the whole method. */
double method_time(rounds_fn *run, void *argument, long rounds);
double method_measure(const struct method *method, rounds_fn *run, void *argument);

/* The method for collectives: all ranks start a batch together, and the slowest gives its time. `largest`
 * returns the largest of the ranks' values on each of them. */
double method_measure_together(rounds_fn *run, double (*largest)(void *argument, double own), void *argument);

/* Returns rank 0's value on every rank. */
double method_broadcast(const struct method *method, double value);

/* Sorts the values, and returns their median. */
double method_median(double *values, size_t count);

/* Pins the calling thread of rank 0 or 1 to every other CPU, up to `most`. It fails if there are too few. */
bool method_pin(int rank, int most);
void method_unpin(void);
