/* Judging a run as a whole: progress, order, effects that came late, and memory. */
#include "traffic.h"

#include "dataplane/core/endpoint.h"

/* Longer than timeouts.peer, so that a final status has time to come. */
#define PROGRESS_WITHIN (45 * SECOND)

/* What one peer may have beyond data.replay_budget: its guaranteed room, the message that crossed that
 * limit, and the copied answers to its gets. */
enum { KEPT_FOR_EACH = (256 << 10) + SPREAD_MAX + (1 << 20) };

void traffic_check_bounds(struct traffic_run *run, const struct node *node)
{
    const struct dataplane *dp = &node->dp;
    size_t held = 0;
    list_for_each (endpoint, &dp->all, struct endpoint, in_all)
        held += endpoint->tag.credit.held;
    SIM_CHECK(run->sim, held <= dp->settings->data.receive_budget + (size_t)run->size * CREDIT_SHARE);
    SIM_CHECK(run->sim, dp->kept <= dp->settings->data.replay_budget + (size_t)run->size * KEPT_FOR_EACH);
}

static void dump_all(struct traffic_run *run)
{
    for (int rank = 0; rank < run->size; rank++)
        node_dump(run->ranks[rank].node);
}

/* Runs until there is news anywhere, which must be before the deadline. */
static void await_news(struct traffic_run *run, const struct task *awaited, nanos deadline)
{
    uint64_t before = 0;
    for (int rank = 0; rank < run->size; rank++)
        before += run->ranks[rank].node->dp.event_seq;
    for (uint64_t event_seq = before; event_seq == before;) {
        bool is_in_time = sim_step(run->sim, deadline);
        if (!is_in_time)
            dump_all(run);
        TASK_CHECK(run, awaited, is_in_time);
        event_seq = 0;
        for (int rank = 0; rank < run->size; rank++)
            event_seq += run->ranks[rank].node->dp.event_seq;
    }
}

static bool is_present(const struct traffic_run *run, int rank)
{
    return node_is_running(run->ranks[rank].node);
}

/* A rank that leaves still delivers all that it has sent. */
static bool is_owed(const struct traffic_run *run, const struct task *task)
{
    bool speaks = task->kind == TASK_SEND || task->flags & RH_NOTIFY;
    return speaks && !task->taker && task->status == RH_OK && is_present(run, task->peer) &&
           (!task_is_excused(run, task) || run->ranks[task->rank].node->dp.leaving);
}

/* Only receives for this one tag are posted, so its messages must pass all the others. */
static void deliver(struct traffic_run *run, struct task *message)
{
    nanos deadline = sim_now(run->sim) + PROGRESS_WITHIN;
    struct task wanted = {.kind = TASK_RECEIVE,
                          .rank = message->peer,
                          .peer = message->rank,
                          .length = message->kind == TASK_SEND ? message->length : 0,
                          .tag = message->tag,
                          .mask = RH_EXACT_TAG};
    struct task *receive = NULL;
    while (is_owed(run, message)) {
        if (message->tag == TAG_HANDLED || (receive && !receive->done)) {
            await_news(run, message, deadline);
            continue;
        }
        receive = traffic_start(run, wanted);
        TASK_CHECK(run, message, receive || !is_owed(run, message));
    }
}

static void await_task(struct traffic_run *run, const struct task *task)
{
    for (nanos deadline = sim_now(run->sim) + PROGRESS_WITHIN; !task->done;)
        await_news(run, task, deadline);
}

/* Parted ranks may still be connected, and then a send may wait for a receive that nobody owes it. */
static void abort_parted(struct traffic_run *run, int rank)
{
    struct node *node = run->ranks[rank].node;
    for (int peer = 0; peer < run->size; peer++) {
        struct endpoint *endpoint = endpoint_find(node_enter(node), peer);
        if (endpoint && run->parted[rank][peer] && is_present(run, peer))
            endpoint_fail(endpoint, RH_PEER_ABORTED, "was aborted");
    }
    node_settle(node);
}

static void finish(struct traffic_run *run, int rank)
{
    abort_parted(run, rank);
    for (int peer = 0; peer < run->size; peer++)
        traffic_start(run, (struct task){.kind = TASK_FLUSH, .rank = rank, .peer = peer});
    for (struct task *task; (task = list_last(&run->ranks[rank].pending, struct task, pending));) {
        if (task->kind == TASK_RECEIVE)
            traffic_cancel(run, task);
        await_task(run, task);
    }
}

void traffic_drain(struct traffic_run *run)
{
    unsigned count = run->count;
    uint64_t first = sim_random(run->sim, TAGS);
    for (uint64_t tag = first; tag < first + TAGS; tag++)
        for (unsigned number = 1; number <= count; number++)
            if (run->tasks[number]->tag == tag % TAGS)
                deliver(run, run->tasks[number]);
    for (unsigned number = 1; number <= count; number++)
        traffic_receive_claimed(run, run->tasks[number]);
    for (int rank = 0; rank < run->size; rank++) {
        const struct node *node = run->ranks[rank].node;
        SIM_AWAIT(run->sim, PROGRESS_WITHIN, node->ended || !node->dp.leaving);
        SIM_CHECK(run->sim, !node->dp.leaving || node->departure.status == RH_OK);
    }
    for (int rank = 0; rank < run->size; rank++)
        if (is_present(run, rank))
            finish(run, rank);
}

/* An earlier message that the same receive would have taken must have gone to an earlier one. */
static void check_order(struct traffic_run *run, const struct task *sent)
{
    for (unsigned number = 1; number < sent->number; number++) {
        const struct task *earlier = run->tasks[number];
        if (earlier->kind != TASK_SEND || earlier->rank != sent->rank || earlier->peer != sent->peer ||
            (earlier->tag ^ sent->taker->tag) & sent->taker->mask)
            continue;
        if (earlier->taker)
            TASK_CHECK(run, sent, earlier->taker->number < sent->taker->number);
        else
            TASK_CHECK(run, earlier, earlier->status == RH_CANCELLED || task_is_excused(run, earlier));
    }
}

void traffic_audit(struct traffic_run *run)
{
    for (unsigned number = 1; number <= run->count; number++) {
        const struct task *task = run->tasks[number];
        if (task->kind == TASK_SEND && task->taker && task->tag != TAG_HANDLED)
            check_order(run, task);
        if (task->landed || task->destroyed)
            TASK_CHECK(run, task, spread_holds(&task->remote, SPREAD_BLANK, 0));
    }
}

static bool is_at_rest(const struct traffic_run *run)
{
    for (int rank = 0; rank < run->size; rank++) {
        const struct node *node = run->ranks[rank].node;
        if (is_present(run, rank) && (node->dp.next_tick != NEVER || node->dp.kept))
            return false;
    }
    return true;
}

static void check_at_rest(struct traffic_run *run, const struct endpoint *endpoint)
{
    const struct endpoint *far = endpoint_find(&run->ranks[endpoint->peer].node->dp, endpoint->dp->self);
    if (run->parted[endpoint->dp->self][endpoint->peer] || !far)
        return;
    SIM_CHECK(run->sim, endpoint->state == ENDPOINT_OPEN);
    SIM_CHECK(run->sim, endpoint->tag.credit.available + far->tag.credit.held + far->tag.credit.owed ==
                            far->tag.credit.window);
    SIM_CHECK(run->sim, endpoint->tag.credit.available <= CREDIT_SHARE);
    SIM_CHECK(run->sim, !endpoint->rma.accesses && !endpoint->rma.get_replies);
    SIM_CHECK(run->sim,
              endpoint->tag.sends_ahead == list_length(&endpoint->tag.backlog) + far->tag.rts_count);
    SIM_CHECK(run->sim, endpoint->rails.next_sent == far->rails.next_taken);
}

void traffic_await_rest(struct traffic_run *run)
{
    for (nanos deadline = sim_now(run->sim) + PROGRESS_WITHIN;
         !is_at_rest(run) && sim_step(run->sim, deadline);)
        continue;
    if (!is_at_rest(run))
        dump_all(run);
    SIM_CHECK(run->sim, is_at_rest(run));
    for (int rank = 0; rank < run->size; rank++)
        list_for_each (endpoint, &run->ranks[rank].node->dp.all, struct endpoint, in_all)
            check_at_rest(run, endpoint);
}
