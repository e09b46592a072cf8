/* A simulated cluster for the collective module alone, on one thread. A seed decides the order of all events.
 *
 * Its transport promises no more than collective/transport.h does. So a process finds out that a peer is lost
 * only if it has something under way with that peer, and only after a while. */
#pragma once

#include "collective/team.h"
#include "reference/part.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* The owner of an operation. */
struct outcome {
    bool done;
    uint64_t number;
    rh_error why;
};

struct process {
    struct world *world;
    int number; /* as a peer, everywhere */
    struct teams teams;
    bool dead;
    bool stopped;
    struct list postponed; /* events, while it is stopped */
    struct list transfers; /* that are pending */
    struct list unexpected;
    struct link *links; /* to each process */

    /* Its program, which runs after each event until it returns false. */
    bool (*program)(struct process *process);
    void *state;

    unsigned steps; /* the longest chain of messages that has led here */
    size_t bytes_sent;
    size_t messages_sent;
};

struct link {
    uint64_t busy_until;
    uint8_t known; /* enum condition */
    bool cut;
    bool suspected;
};

struct world {
    uint64_t seed;
    uint64_t random;
    uint64_t now;
    size_t events_run;
    int size;
    struct process *processes;
    bool deaths_are_proven; /* else a dead process only seems unreachable */
    size_t eager_limit;

    struct event **heap;
    size_t event_count;
};

/* The first `ranks` of the processes are the job. */
struct world *world_new(int size, int ranks, uint64_t seed);
void world_free(struct world *world);
uint64_t world_random(struct world *world, uint64_t bound);

/* Runs so many events at most. Returns false once none is left. */
bool world_run(struct world *world, size_t events);
#define world_settle(world) assert_false(world_run(world, 100000000))

/* Lets a process act on what the test has called. */
void process_progress(struct process *process);

void process_kill(struct process *process);
void process_set_stopped(struct process *process, bool stopped);
void world_cut(struct world *world, int one, int other);

/* Starts the part's collective. */
void part_start(const struct part *part, struct team *team, struct outcome *outcome);

#define world_check(world, condition)                                                                        \
    do {                                                                                                     \
        if (!(condition))                                                                                    \
            fail_msg("with seed %llu, this does not hold: %s", (unsigned long long)(world)->seed,            \
                     #condition);                                                                            \
    } while (0)

/* ---- Between world.c and transport.c ---- */

struct event {
    uint64_t due;
    struct list node;
    struct process *at;
    int peer;
    void (*fire)(struct event *event); /* it frees the event, or keeps it */
};

/* Events from one peer keep their order. With a `peer` of -1, it just happens after a while. */
void world_post(struct event *event, struct process *at, int peer, void (*fire)(struct event *event));

struct transport transport_of(struct process *process);

/* Has each of two processes find out that they are cut off, if it is waiting for the other. */
void transport_sever(struct process *one, struct process *other);
void transport_free(struct process *process);
