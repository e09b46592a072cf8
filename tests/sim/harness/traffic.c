/* Starting tasks. */
#include "traffic.h"

#include "dataplane/core/handle.h"
#include "dataplane/rma/cancel.h"
#include "dataplane/rma/flush.h"
#include "dataplane/rma/initiator.h"
#include "dataplane/rma/region.h"
#include "dataplane/tag/handler.h"
#include "dataplane/tag/receive.h"
#include "dataplane/tag/send.h"
#include "world.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct traffic_run *traffic_new(uint64_t seed, int size, int words, const char *settings)
{
    struct traffic_run *run = sim_allocate(sizeof *run);
    run->job = job_new(seed, size, size, settings);
    run->sim = run->job->sim;
    run->size = size;
    for (int rank = 0; rank < size; rank++) {
        for (int wire = 1; wire < words; wire++) {
            char device[16];
            char subnet[32];
            snprintf(device, sizeof device, "e%d", wire);
            snprintf(subnet, sizeof subnet, "10.%d.0.%d/16", wire, rank + 1);
            sim_add_address(run->job->hosts[rank], device, subnet, wire);
        }
    }
    job_start(run->job);
    for (int rank = 0; rank < size; rank++) {
        struct node *node = node_open(run->job->ranks[rank]);
        node->heed = traffic_heed;
        node->user = run;
        run->ranks[rank].node = node;
        list_init(&run->ranks[rank].pending);
    }
    return run;
}

static void task_free(struct task *task)
{
    spread_free(&task->local);
    spread_free(&task->remote);
    free(task);
}

void traffic_free(struct traffic_run *run)
{
    for (int rank = 0; rank < run->size; rank++)
        node_free(run->ranks[rank].node);
    for (unsigned number = 1; number <= run->count; number++)
        task_free(run->tasks[number]);
    job_free(run->job);
    free(run);
}

void traffic_trace(struct traffic_run *run, const struct task *task, const char *what)
{
    static const char *const kinds[] = {"send to",  "receive from", "put to",
                                        "get from", "atomic on",    "flush of"};
    sim_trace(run->sim, "train.%d: #%u %s: %s %d, %zu bytes, tag %d%s%s", task->rank, task->number, what,
              kinds[task->kind], task->peer, task->length, (int)task->tag, task->quiet ? ", quiet" : "",
              task->flags & RH_MATCHED  ? ", matched"
              : task->flags & RH_NOTIFY ? ", notifying"
                                        : "");
}

/* traffic_heed() takes the messages itself. */
static void never_called(rh_context *rh, const rh_message *message, void *user)
{
    (void)rh;
    (void)message;
    (void)user;
    abort();
}

void traffic_set_handler(struct traffic_run *run, int rank)
{
    struct node *node = run->ranks[rank].node;
    SIM_CHECK(run->sim, handler_set(node_enter(node), TAG_HANDLED, never_called, NULL) == RH_OK);
    node_settle(node);
}

/* An atomic adds its pattern to a blank word, so it is judged like a put. Every other one fetches. */
static rh_status start_atomic(struct dataplane *dp, struct task *task, struct target *target,
                              struct completion completion)
{
    rh_update update = {.kind = RH_ADD, .width = (unsigned)task->length};
    memcpy(&update.operand, spread_pattern(task->number), task->length);
    update.fetched = task->number % 2 ? task->local.bytes : NULL;
    if (update.fetched)
        spread_fill(&task->local, task->number);
    return rma_atomic(dp, target, &update, completion);
}

static rh_status start_access(struct traffic_run *run, struct task *task, struct layout *memory,
                              struct completion completion)
{
    struct dataplane *dp = &run->ranks[task->rank].node->dp;
    struct dataplane *owner = &run->ranks[task->peer].node->dp;
    task->remote = spread_new(run->shapes && task->kind != TASK_ATOMIC ? run->sim : NULL, task->length);
    if (task->kind == TASK_GET)
        spread_fill(&task->remote, task->number);
    region_create(owner, task->number, task->remote.bytes, task->remote.size, RH_READ | RH_WRITE);

    struct target target = {task->peer, task->number, spread_offsets(&task->remote, &dp->pool), 0};
    target.end_offset = layout_end(&target.offsets);
    rh_status status = task->kind == TASK_PUT   ? rma_put(dp, &target, memory, completion)
                       : task->kind == TASK_GET ? rma_get(dp, &target, memory, completion)
                                                : start_atomic(dp, task, &target, completion);
    layout_free(&target.offsets, &dp->pool);
    if (status != RH_OK)
        region_destroy(owner, task->number);
    return status;
}

static rh_status start(struct traffic_run *run, struct dataplane *dp, struct task *task,
                       struct layout *memory)
{
    rh_op op = {.flags = task->flags, .immediate = task->number, .notify_tag = task->tag};
    struct completion completion = {&op, task->quiet ? NULL : &task->handle};
    if (task->kind == TASK_SEND || task->kind == TASK_PUT)
        spread_fill(&task->local, task->number);
    if (task->kind == TASK_SEND)
        return send_start(dp, task->peer, task->tag, memory, NULL, completion);
    if (task->kind == TASK_RECEIVE && task->claim)
        return receive_claimed(dp, task->claim, memory, completion);
    if (task->kind == TASK_RECEIVE)
        return receive_start(dp, &(struct pattern){task->peer, task->tag, task->mask, false}, memory,
                             completion);
    if (task_is_access(task))
        return start_access(run, task, memory, completion);
    task->handle = handle_from_id(dataplane_flush(dp, task->peer)->slot.id);
    return RH_OK;
}

struct task *traffic_start(struct traffic_run *run, struct task wanted)
{
    struct node *node = run->ranks[wanted.rank].node;
    if (!node_is_running(node))
        return NULL;
    SIM_CHECK(run->sim, run->count + 1 < TASKS_MAX);
    struct dataplane *dp = node_enter(node);
    struct task *task = sim_allocate(sizeof *task);
    *task = wanted;
    task->number = run->count + 1;
    task->local = spread_new(run->shapes && task->kind != TASK_ATOMIC ? run->sim : NULL, task->length);
    struct layout memory = spread_memory(&task->local, &dp->pool);
    rh_status status = start(run, dp, task, &memory);
    layout_free(&memory, &dp->pool);
    task->claim = NULL;
    if (status == RH_OK) {
        traffic_trace(run, task, "starts");
        run->tasks[++run->count] = task;
        list_append(&run->ranks[task->rank].pending, &task->pending);
    } else {
        TASK_CHECK(run, task, status == RH_BUSY || task_is_excused(run, task));
        task_free(task);
        task = NULL;
    }
    node_settle(node);
    traffic_check_bounds(run, node);
    return task;
}

void traffic_cancel(struct traffic_run *run, struct task *task)
{
    struct node *node = run->ranks[task->rank].node;
    if (task->kind >= TASK_ATOMIC || task->done || task->quiet || !node_is_running(node))
        return;
    traffic_trace(run, task, "is cancelled");
    task->cancelled = true;
    struct request *request = request_find(node_enter(node), task->handle);
    if (task->kind == TASK_SEND)
        send_cancel(request);
    else if (task->kind == TASK_RECEIVE)
        receive_cancel(&node->dp, request);
    else
        TASK_CHECK(run, task,
                   rma_cancel(request) && (request->state == REQUEST_DONE || task_is_excused(run, task)));
    node_settle(node);
}

void traffic_destroy_region(struct traffic_run *run, struct task *task)
{
    if (!task_is_access(task) || task->done || task->destroyed ||
        !node_is_running(run->ranks[task->peer].node))
        return;
    if (task->quiet && task->flags & RH_NOTIFY)
        return; /* nobody could tell whether its notification is owed */
    struct node *owner = run->ranks[task->peer].node;
    traffic_trace(run, task, "loses its region");
    task->destroyed = true;
    SIM_CHECK(run->sim, region_destroy(node_enter(owner), task->number) == RH_OK);
    spread_fill(&task->remote, SPREAD_BLANK);
    node_settle(owner);
}

void traffic_receive_claimed(struct traffic_run *run, struct task *message)
{
    if (!message->claim || !node_is_running(run->ranks[message->peer].node))
        return;
    struct task receive = {.kind = TASK_RECEIVE,
                           .rank = message->peer,
                           .peer = message->rank,
                           .length = message->length,
                           .tag = TAG_HANDLED,
                           .mask = RH_EXACT_TAG,
                           .claim = message->claim};
    message->claim = NULL;
    traffic_start(run, receive);
}

void traffic_part(struct traffic_run *run, int rank, int peer)
{
    for (int other = 0; other < run->size; other++) {
        if (peer == RH_ALL_PEERS || peer == other) {
            run->parted[rank][other] = true;
            run->parted[other][rank] = true;
        }
    }
}
