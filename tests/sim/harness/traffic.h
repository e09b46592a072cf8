/* An application on every rank of a simulated job, and the judge of what the library does with it.
 *
 * Every operation is a task with memory of its own, on both sides. A task is judged when it completes. Its
 * memory is then blanked or freed, so that a late or repeated effect shows as well. A failure is allowed only
 * where the test has given a cause for it. */
#pragma once

#include "job.h"
#include "node.h"
#include "spread.h"

enum { TRAFFIC_RANKS_MAX = 3, TASKS_MAX = 4096 };

/* Messages have a tag below TAG_HANDLED or that one, which goes to a handler. */
enum { TAG_HANDLED = 4, TAG_NOTIFICATION, TAGS };

enum task_kind { TASK_SEND, TASK_RECEIVE, TASK_PUT, TASK_GET, TASK_ATOMIC, TASK_FLUSH };

struct task {
    /* What to do. */
    enum task_kind kind;
    int rank;
    int peer; /* a receive may have RH_ANY_PEER */
    size_t length;
    uint64_t tag;
    uint64_t mask;
    unsigned flags;
    bool quiet; /* only a flush completes it */

    /* How it goes. */
    unsigned number; /* in the order started; also its immediate data, its pattern and its region's rkey */
    struct list pending;
    rh_request *handle;
    rh_claim *claim; /* of a message, until it is received */
    bool done;
    rh_status status;
    bool cancelled;
    bool destroyed;     /* its region */
    bool landed;        /* a put or an atomic: seen at the target, and blanked there */
    struct task *taker; /* a send or a notifying put: the receive that got it, or itself for a handler */
    struct spread local;
    struct spread remote;
};

struct traffic_rank {
    struct node *node;
    struct list pending; /* tasks */
    unsigned last_handled[TRAFFIC_RANKS_MAX];
};

struct traffic_run {
    struct job *job;
    struct sim *sim;
    int size;
    bool shapes;    /* whether memory may be strided or listed */
    bool has_rogue; /* which breaks the protocol */
    struct traffic_rank ranks[TRAFFIC_RANKS_MAX];
    bool parted[TRAFFIC_RANKS_MAX][TRAFFIC_RANKS_MAX]; /* this pair's operations may fail */
    struct task *tasks[TASKS_MAX];                     /* by number, from 1 */
    unsigned count;
};

/* Gives each rank a host with so many wires, e0 and up, and starts the job. */
struct traffic_run *traffic_new(uint64_t seed, int size, int words, const char *settings);
void traffic_free(struct traffic_run *run);

void traffic_set_handler(struct traffic_run *run, int rank);

/* NULL if the rank is busy, is not running, or has lost the peer. */
struct task *traffic_start(struct traffic_run *run, struct task wanted);

/* These do nothing to a task of the wrong kind, or on a rank that is not running. */
void traffic_cancel(struct traffic_run *run, struct task *task);
void traffic_destroy_region(struct traffic_run *run, struct task *task);
void traffic_receive_claimed(struct traffic_run *run, struct task *message);

/* Excuses failures between two ranks, or between one and RH_ALL_PEERS. */
void traffic_part(struct traffic_run *run, int rank, int peer);

/* Receives all that is owed, one tag after another, and waits until every task has completed. */
void traffic_drain(struct traffic_run *run);

/* After draining: every effect has happened once and in order. */
void traffic_audit(struct traffic_run *run);

/* After draining: the data planes come to rest, with all memory and credit back. */
void traffic_await_rest(struct traffic_run *run);

/* ---- Between the files that make this up ---- */

void traffic_heed(void *user, struct node *node);
void traffic_check_landed(struct traffic_run *run, struct task *task);
void traffic_check_bounds(struct traffic_run *run, const struct node *node);
void traffic_trace(struct traffic_run *run, const struct task *task, const char *what);

static inline bool task_is_access(const struct task *task)
{
    return task->kind == TASK_PUT || task->kind == TASK_GET || task->kind == TASK_ATOMIC;
}

static inline bool task_is_excused(const struct traffic_run *run, const struct task *task)
{
    return task->peer != RH_ANY_PEER && run->parted[task->rank][task->peer];
}

/* Names the task in the trace before failing. */
#define TASK_CHECK(run, task, condition)                                                                     \
    ((condition)                                                                                             \
         ? (void)0                                                                                           \
         : (traffic_trace(run, task, "is at fault"), sim_fail((run)->sim, __FILE__, __LINE__, #condition)))
