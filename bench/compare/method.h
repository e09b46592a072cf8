/* One method for every library. A contender's program joins its job, and hands over to method_main():
 *
 *   PROGRAM SECONDS TEST:SIZE...
 *
 * For each test, rank 0 prints a line with its name, the size and the figure, which is in microseconds for
 * one message unless the test says otherwise. That is the median of up to 15 batches, which take about
 * SECONDS together. A failure exits. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { WINDOW = 64, RANKS_MOST = 64, TRANSFERS_MOST = WINDOW * RANKS_MOST };

struct transfer {
    bool sends;
    int peer;
    void *buffer;
    size_t size;
};

struct contender {
    int rank;
    int size;

    /* Starts them all, in order, and returns when all are complete. */
    void (*transfer)(const struct transfer *list, int count);

    /* Runs a test that only this contender has, or returns false. May be NULL. */
    bool (*own_test)(const char *name, void *buffer, size_t size);
};

void method_main(const struct contender *contender, int argc, char **argv);

/* ---- For a contender's own tests. All ranks make the same calls. ---- */

typedef void rounds_fn(void *argument, long rounds);

/* Microseconds for one round. */
double method_measure(rounds_fn *run, void *argument);
double method_latency(void *buffer, size_t size);
void method_print(const char *name, size_t size, double figure);

/* Fewer than WINDOW for very large messages. */
int method_window(size_t size);

/* Lets the calling thread, and those that it starts, use half of the CPUs instead of one. */
void method_widen(void);

/* ---- For libraries without a launcher ---- */

/* Forks, and returns the rank. The parent waits for the child when it exits. */
int method_fork(void);

/* Gives the other process `mine`, and takes what it gives. */
void method_swap(const void *mine, size_t length, void *theirs, size_t capacity);
