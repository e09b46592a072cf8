/* These are the tests that every library runs, by the method of cli/bench/method.h. A
 * contender's program joins its job, and hands over to contender_main():
 *
 *   PROGRAM SECONDS TEST:SIZE...
 *
 * For each test, rank 0 prints a line with its name, the size and the figure, which is in microseconds for
 * one message unless the test says otherwise. That is the median of up to 15 batches, which take about
 * SECONDS together. A failure exits. */
#pragma once

#include "../../cli/bench/method.h"

struct contender {
    int rank;
    int size;

    /* Starts them all, in order, and returns when all are complete. */
    void (*transfer)(const struct transfer *list, int count);

    /* Runs a test that only this contender has, or returns false. May be NULL. */
    bool (*own_test)(const char *name, void *buffer, size_t size);
};

void contender_main(const struct contender *contender, int argc, char **argv);

/* ---- For a contender's own tests. All ranks make the same calls. ---- */

/* Microseconds for one round. */
double contender_measure(rounds_fn *run, void *argument);
double contender_latency(void *buffer, size_t size);
void contender_print(const char *name, size_t size, double figure);

/* Fewer than METHOD_WINDOW for very large messages. */
int contender_window(size_t size);

/* ---- For libraries without a launcher ---- */

/* Forks, and returns the rank. The parent waits for the child when it exits. */
int contender_fork(void);

/* Gives the other process `mine`, and takes what it gives. */
void contender_swap(const void *mine, size_t length, void *theirs, size_t capacity);
