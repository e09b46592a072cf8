/* Ranks start operations of every kind and size at random, over several rails and with little memory, while
 * the network breaks in every way that it can. traffic.h has the judge. */
#include "traffic.h"

#include "dataplane/core/endpoint.h"

#include <stdio.h>

enum { STEPS = 70, WIRES_MAX = 3, OUTAGES_MAX = 2 };

enum outage_kind { OUTAGE_DROP, OUTAGE_DEAF, OUTAGE_STOP, OUTAGE_KINDS };

/* A fault that lasts for a while. */
struct outage {
    struct storm *storm;
    enum outage_kind kind;
    int rank;
    const char *device;
    struct sim_event end;
};

struct storm {
    struct traffic_run *run;
    struct sim *sim;
    int words;
    bool handlers;
    unsigned receiving; /* how keen ranks are to post receives */
    unsigned striking;  /* how often the network breaks */
    struct outage outages[OUTAGES_MAX];
};

static unsigned pick(struct storm *storm, unsigned bound)
{
    return (unsigned)sim_random(storm->sim, bound);
}

static int pick_rank(struct storm *storm)
{
    return (int)pick(storm, (unsigned)storm->run->size);
}

/* Mostly small, and often within a byte of a limit. */
static size_t pick_length(struct storm *storm)
{
    const struct dataplane *dp = &storm->run->ranks[0].node->dp;
    size_t limits[] = {1, CREDIT_SHORT_HEAD, dp->copy_limit, dp->settings->data.eager_limit};
    unsigned kind = pick(storm, 16);
    if (kind < COUNT_OF(limits))
        return limits[kind] - 1 + pick(storm, 3);
    return pick(storm, kind < 10 ? 300 : kind < 13 ? 8 << 10 : kind < 15 ? 48 << 10 : 160 << 10);
}

/* ---- The application ---- */

static struct task pick_task(struct storm *storm, enum task_kind kind)
{
    int size = storm->run->size;
    struct task task = {.kind = kind, .rank = pick_rank(storm), .length = pick_length(storm)};
    task.peer = (task.rank + (pick(storm, 20) ? 1 + (int)pick(storm, (unsigned)size - 1) : 0)) % size;
    task.quiet = kind != TASK_RECEIVE && kind != TASK_FLUSH && !pick(storm, 3);
    if (kind == TASK_SEND) {
        task.tag = pick(storm, TAG_HANDLED + storm->handlers);
        task.flags = pick(storm, 6) ? 0 : RH_MATCHED;
    } else if (kind == TASK_RECEIVE) {
        task.peer = pick(storm, 4) ? task.peer : RH_ANY_PEER;
        task.tag = pick(storm, 8) ? pick(storm, TAG_HANDLED) : TAG_NOTIFICATION;
        task.mask = task.tag < TAG_HANDLED ? RH_EXACT_TAG << pick(storm, 3) : RH_EXACT_TAG;
        task.length = pick(storm, 2) ? task.length : 64 << 10;
    } else if (kind == TASK_PUT && pick(storm, 2)) {
        task.tag = TAG_NOTIFICATION;
        task.flags = RH_NOTIFY;
    } else if (kind >= TASK_ATOMIC) {
        task.length = kind == TASK_FLUSH ? 0 : 4U << pick(storm, 2);
    }
    return task;
}

/* Enough to use up a peer's credit. */
static void flood(struct storm *storm)
{
    struct task task = pick_task(storm, TASK_SEND);
    task.length = 2000 + pick(storm, 20000);
    for (unsigned count = pick(storm, 24); count > 0; count--)
        traffic_start(storm->run, task);
}

static void meddle(struct storm *storm)
{
    struct traffic_run *run = storm->run;
    if (!run->count)
        return;
    unsigned recent = 1U << pick(storm, 6);
    struct task *task = run->tasks[run->count - pick(storm, MIN(run->count, recent))];
    traffic_cancel(run, task);
    traffic_destroy_region(run, task);
    traffic_receive_claimed(run, task);
}

static void act(struct storm *storm)
{
    static const enum task_kind kinds[] = {TASK_SEND,   TASK_SEND,   TASK_SEND, TASK_SEND,
                                           TASK_SEND,   TASK_PUT,    TASK_PUT,  TASK_GET,
                                           TASK_ATOMIC, TASK_ATOMIC, TASK_GET,  TASK_FLUSH};
    unsigned choice = pick(storm, COUNT_OF(kinds) + 3 + storm->receiving);
    if (choice < COUNT_OF(kinds))
        traffic_start(storm->run, pick_task(storm, kinds[choice]));
    else if (choice >= COUNT_OF(kinds) + 3)
        traffic_start(storm->run, pick_task(storm, TASK_RECEIVE));
    else if (pick(storm, 8))
        meddle(storm);
    else
        flood(storm);
}

/* ---- The network ---- */

static void switch_outage(struct outage *outage, bool on)
{
    struct job *job = outage->storm->run->job;
    if (outage->kind == OUTAGE_DROP)
        sim_drop(job->hosts[outage->rank], outage->device, on);
    else if (outage->kind == OUTAGE_DEAF)
        sim_deafen(job->hosts[outage->rank], outage->device, on);
    else if (job->ranks[outage->rank]->oob)
        member_stop(job->ranks[outage->rank], on);
}

static void end_outage(void *outage)
{
    switch_outage(outage, false);
}

static void begin_outage(struct storm *storm, struct outage *outage)
{
    static const char *const devices[] = {NULL, "e0", "e1", "e2"};
    if (outage->end.place)
        return;
    *outage = (struct outage){.storm = storm, .end = {.fire = end_outage, .owner = outage}};
    outage->kind = pick(storm, OUTAGE_KINDS);
    outage->rank = pick_rank(storm);
    outage->device = devices[pick(storm, (unsigned)storm->words + 1)];
    switch_outage(outage, true);
    sim_schedule(storm->sim, &outage->end, (4 * SECOND) >> pick(storm, 6));
}

static void strike(struct storm *storm)
{
    struct node *node = storm->run->ranks[pick_rank(storm)].node;
    unsigned fault = pick(storm, 8);
    if (fault < 3) {
        sim_lay_tripwire(storm->sim, pick(storm, 1U << pick(storm, 18)), pick(storm, SIM_BREAKS));
    } else if (fault < 5) {
        sim_reset(node->member->host, 60);
    } else if (fault < 7) {
        begin_outage(storm, &storm->outages[fault - 5]);
    } else if (node_is_running(node)) {
        dataplane_release_idle(node_enter(node));
        node_settle(node);
    }
}

static void idle_value(struct storm *storm)
{
    for (size_t i = 0; i < OUTAGES_MAX; i++)
        SIM_AWAIT(storm->sim, 10 * SECOND, !storm->outages[i].end.place);
}

/* ---- Runs ---- */

static void blow(struct storm *storm, int steps)
{
    while (steps--) {
        act(storm);
        if (pick(storm, 100) < storm->striking)
            strike(storm);
        unsigned pause = pick(storm, 20);
        if (pause >= 10)
            sim_run(storm->sim, pick(storm, pause < 19 ? 300 * MICROSECOND : 500 * MILLISECOND));
    }
}

/* The budgets go below what a user may set, so that a few operations reach them. */
static void begin(struct storm *storm, uint64_t seed)
{
    static const char *const settings[] = {
        "data.eager_limit=1KiB data.fragment_size=4KiB",
        "data.eager_limit=32KiB data.fragment_size=32KiB",
        "data.eager_limit=32KiB network.streams=2",
        "data.eager_limit=20KiB network.standby=e1",
        "data.eager_limit=96KiB",
    };
    *storm = (struct storm){.words = 1 + (int)(seed % WIRES_MAX)};
    storm->run = traffic_new(seed, seed % 4 ? 2 : 3, storm->words, settings[seed % COUNT_OF(settings)]);
    storm->sim = storm->run->sim;
    storm->run->shapes = true;
    storm->handlers = !pick(storm, 3);
    storm->receiving = 4 * pick(storm, 3);
    storm->striking = 3U << pick(storm, 4);
    for (int rank = 0; rank < storm->run->size; rank++) {
        struct node *node = storm->run->ranks[rank].node;
        node->window >>= 2 * pick(storm, 3);
        node->member->settings.data.receive_budget = (size_t)1 << (10 + pick(storm, 11));
        node->member->settings.data.replay_budget = (size_t)1 << (18 + pick(storm, 4));
        if (storm->handlers)
            traffic_set_handler(storm->run, rank);
    }
}

static void end(struct storm *storm)
{
    idle_value(storm);
    traffic_drain(storm->run);
    traffic_await_rest(storm->run);
    traffic_audit(storm->run);
    traffic_free(storm->run);
}

static void all_live(uint64_t seed)
{
    struct storm storm;
    begin(&storm, seed);
    blow(&storm, STEPS);
    end(&storm);
}

static void cut_off(struct storm *storm, int rank, int peer)
{
    idle_value(storm);
    traffic_part(storm->run, rank, peer);
    sim_cut(storm->run->job->hosts[rank], storm->run->job->hosts[peer], true);
}

static void abort_peer(struct storm *storm, struct node *node, int peer)
{
    struct endpoint *endpoint = endpoint_find(node_enter(node), peer);
    traffic_part(storm->run, node->rank, peer);
    if (endpoint)
        endpoint_fail(endpoint, RH_PEER_ABORTED, "was aborted");
    node_settle(node);
}

static void one_ends(uint64_t seed)
{
    struct storm storm;
    begin(&storm, seed);
    blow(&storm, (int)pick(&storm, STEPS));
    struct traffic_run *run = storm.run;
    struct node *node = run->ranks[pick_rank(&storm)].node;
    if (!node_is_running(node))
        idle_value(&storm);
    unsigned fate = pick(&storm, 4);
    if (fate == 0 && run->size == 3) {
        cut_off(&storm, 1, 2);
    } else if (fate == 0) {
        abort_peer(&storm, node, 1 - node->rank);
    } else {
        traffic_part(run, node->rank, RH_ALL_PEERS);
        (fate == 1 ? node_kill : node_leave)(node);
    }
    blow(&storm, STEPS / 3);
    end(&storm);
}

static void every_operation_takes_effect_once_and_in_order(void **state)
{
    (void)state;
    sim_for_seeds(SIM_SEEDS_OF(2000), all_live);
}

static void every_operation_completes_when_a_peer_dies_leaves_or_is_cut_off(void **state)
{
    (void)state;
    sim_for_seeds(SIM_SEEDS_OF(1000), one_ends);
}

int main(int count, char **arguments)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_operation_takes_effect_once_and_in_order),
        cmocka_unit_test(every_operation_completes_when_a_peer_dies_leaves_or_is_cut_off),
    };
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
