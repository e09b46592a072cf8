/* Judging each task as it completes. */
#include "traffic.h"

#include "dataplane/rma/flush.h"
#include "dataplane/tag/handler.h"

#include <string.h>

void traffic_check_landed(struct traffic_run *run, struct task *task)
{
    if (task->landed || task->destroyed)
        return;
    TASK_CHECK(run, task, spread_holds(&task->remote, task->number, task->length));
    spread_fill(&task->remote, SPREAD_BLANK);
    task->landed = true;
}

/* The task that sent a message, which must have been meant for this rank and not have come before. */
static struct task *sender_of(struct traffic_run *run, int rank, const rh_message *message)
{
    SIM_CHECK(run->sim, message->immediate >= 1 && message->immediate <= run->count);
    struct task *sent = run->tasks[message->immediate];
    TASK_CHECK(run, sent, sent->rank == message->peer && sent->peer == rank && sent->tag == message->tag);
    TASK_CHECK(run, sent, message->length == (sent->kind == TASK_SEND ? sent->length : 0));
    TASK_CHECK(run, sent,
               (sent->status != RH_CANCELLED || sent->kind == TASK_PUT) && sent->status != RH_REFUSED);
    return sent;
}

static void judge_receive(struct traffic_run *run, struct task *task, const rh_result *result)
{
    rh_message message = {
        .peer = result->peer, .tag = result->tag, .immediate = result->immediate, .length = result->length};
    struct task *sent = sender_of(run, task->rank, &message);
    TASK_CHECK(run, sent, sent->taker == (sent->tag == TAG_HANDLED ? sent : NULL));
    sent->taker = task;
    TASK_CHECK(run, task, !((task->tag ^ sent->tag) & task->mask));
    TASK_CHECK(run, task, (result->status == RH_TRUNCATED) == (result->length > task->length));
    TASK_CHECK(run, task, spread_holds(&task->local, sent->number, MIN(result->length, task->length)));
    if (sent->kind == TASK_PUT)
        traffic_check_landed(run, sent);
}

static void judge_handled(struct traffic_run *run, int rank, const rh_message *message)
{
    struct task *sent = sender_of(run, rank, message);
    unsigned *last = &run->ranks[rank].last_handled[sent->rank];
    traffic_trace(run, sent, "reaches its handler");
    TASK_CHECK(run, sent, sent->number > *last);
    *last = sent->number;
    sent->taker = sent;
    sent->claim = message->claim;
    size_t eager_limit = run->ranks[sent->rank].node->dp.settings->data.eager_limit;
    TASK_CHECK(run, sent, !message->claim || sent->length > eager_limit);
    TASK_CHECK(run, sent, message->claim || message->available == sent->length);
    TASK_CHECK(run, sent, !memcmp(message->data, spread_pattern(sent->number), message->available));
}

static void judge_access(struct traffic_run *run, struct task *task)
{
    if (task->kind == TASK_GET)
        TASK_CHECK(run, task, spread_holds(&task->local, task->number, task->length));
    else
        traffic_check_landed(run, task);
    if (task->kind == TASK_ATOMIC)
        TASK_CHECK(run, task, spread_holds(&task->local, SPREAD_BLANK, 0));
}

static void retire(struct task *task, rh_status status)
{
    task->done = true;
    task->status = status;
    list_remove(&task->pending);
    spread_fill(&task->local, SPREAD_BLANK);
    spread_free(&task->local);
}

/* A flush answers for the quiet tasks before it. Its failure may also be that of a later one. */
static void judge_flush(struct traffic_run *run, struct task *flush, rh_status status)
{
    uint64_t messages = 0;
    bool refusable = false;
    for (unsigned number = 1; number <= run->count; number++) {
        struct task *task = run->tasks[number];
        if (task->rank != flush->rank || task->peer != flush->peer)
            continue;
        refusable |= task->quiet && task->destroyed;
        if (number >= flush->number)
            continue;
        TASK_CHECK(run, task, task->done || task->quiet || !task_is_access(task));
        messages += task->kind == TASK_SEND && !task->cancelled;
        if (task->done || !task->quiet)
            continue;
        if (task_is_access(task) && !task->destroyed && !task_is_excused(run, task))
            judge_access(run, task);
        retire(task, RH_OK);
    }
    if (task_is_excused(run, flush))
        return;
    TASK_CHECK(run, flush, status == RH_OK || (status == RH_REFUSED && refusable));
    const struct endpoint *far = endpoint_find(&run->ranks[flush->peer].node->dp, flush->rank);
    TASK_CHECK(run, flush, messages <= (far ? far->counters.messages_received : 0));
}

static bool has_cause(const struct traffic_run *run, const struct task *task, const rh_result *result)
{
    if (result->status == RH_CANCELLED)
        return task->cancelled ? !task->taker || task->kind == TASK_PUT
                               : run->ranks[task->rank].node->dp.leaving;
    if (result->status == RH_REFUSED)
        return task->destroyed;
    return (result->status != RH_PROTOCOL || run->has_rogue) && run->parted[task->rank][result->peer];
}

static void judge(struct traffic_run *run, struct task *task, const rh_result *result)
{
    traffic_trace(run, task, result->status == RH_OK ? "is done" : result->message);
    if (task->kind == TASK_FLUSH)
        judge_flush(run, task, flush_outcome(&run->ranks[task->rank].node->dp, task->peer, NULL));
    else if (result->status != RH_OK && result->status != RH_TRUNCATED)
        TASK_CHECK(run, task, has_cause(run, task, result));
    else if (task->kind == TASK_RECEIVE)
        judge_receive(run, task, result);
    else if (task_is_access(task))
        judge_access(run, task);
    retire(task, result->status);
}

void traffic_heed(void *user, struct node *node)
{
    struct traffic_run *run = user;
    struct dataplane *dp = &node->dp;
    for (struct handler_call call; handler_next(dp, &call); handler_done(dp, &call))
        judge_handled(run, node->rank, &call.message);

    /* A flush retires only tasks that come before it. */
    list_for_each (task, &run->ranks[node->rank].pending, struct task, pending) {
        struct request *request = task->quiet ? NULL : request_find(dp, task->handle);
        TASK_CHECK(run, task, request || task->quiet);
        if (!request || request->state != REQUEST_DONE)
            continue;
        rh_result result;
        request_reap(dp, request, &result);
        judge(run, task, &result);
    }
    traffic_check_bounds(run, node);
}
