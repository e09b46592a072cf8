#include "node.h"

#include "dataplane/dump.h"
#include "dataplane/team/notice.h"
#include "world.h"

#include <stdlib.h>
#include <string.h>

#define STAND_IN_AFTER (2 * MILLISECOND)
#define WHILE_STOPPED (100 * MILLISECOND)

enum errand_kind { WANT_RAILS, RAIL_FAILED, RAIL_RELEASED, DROP_PEER, LEAVE, RELEASE_IDLE };

struct errand {
    struct list node;
    enum errand_kind kind;
    rh_peer peer;
    uint64_t rail_id;
    nanos since;
    bool stalled;
    rh_status reason;
};

static bool post(struct node *node, struct errand wanted)
{
    struct errand *errand = sim_allocate(sizeof *errand);
    *errand = wanted;
    errand->since = wanted.since ? wanted.since : sim_now(node->sim);
    list_append(&node->errands, &errand->node);
    if (!node->errands_due.place)
        sim_schedule(node->sim, &node->errands_due, (nanos)sim_random(node->sim, 200 * MICROSECOND));
    return true;
}

static void run_errand(struct node *node, const struct errand *errand)
{
    struct oob *oob = node->member->oob;
    switch (errand->kind) {
    case WANT_RAILS:
        oob_want_rails(oob, errand->peer, errand->since);
        break;
    case RAIL_FAILED:
        oob_rail_failed(oob, errand->peer,
                        &(struct rail_failure){errand->rail_id, errand->since, errand->stalled, "it broke"});
        break;
    case RAIL_RELEASED:
        oob_rail_released(oob, errand->peer, errand->rail_id);
        break;
    case DROP_PEER:
        oob_drop_peer(oob, errand->peer, errand->reason);
        break;
    case LEAVE:
        oob_leave(oob, sim_now(node->sim) + 10 * SECOND);
        break;
    case RELEASE_IDLE:
        dataplane_release_idle(node_enter(node));
        node_settle(node);
        break;
    }
}

static bool is_put_off(struct node *node, struct sim_event *event)
{
    if (node->member->oob && sim_is_stopped(node->member->process))
        sim_schedule(node->sim, event, WHILE_STOPPED);
    return event->place || !node->member->oob;
}

static void run_work_items(void *owner)
{
    struct node *node = owner;
    if (is_put_off(node, &node->errands_due))
        return;
    for (struct errand *errand; (errand = list_pop(&node->errands, struct errand, node)); free(errand))
        run_errand(node, errand);
}

/* ---- From the data plane ---- */

static bool want_rails(void *node, rh_peer peer, nanos since)
{
    return post(node, (struct errand){.kind = WANT_RAILS, .peer = peer, .since = since});
}

static bool rail_failed(void *node, rh_peer peer, const struct rail_failure *failure)
{
    return post(node, (struct errand){.kind = RAIL_FAILED,
                                      .peer = peer,
                                      .rail_id = failure->rail_id,
                                      .since = failure->since,
                                      .stalled = failure->stalled});
}

static bool rail_released(void *user, rh_peer peer, uint64_t rail_id)
{
    struct node *node = user;
    log_debug(&node->member->log, "rail %d to rank %d is released", (int)rail_id, (int)peer);
    return post(node, (struct errand){.kind = RAIL_RELEASED, .peer = peer, .rail_id = rail_id});
}

/* None does, but so a part of the traffic takes the guarded paths. */
static bool can_fault(void *user, const struct layout *memory, unsigned rights)
{
    (void)user;
    (void)rights;
    return memory->total % 5 == 0;
}

static void dropped(void *node, rh_peer peer, rh_status reason)
{
    post(node, (struct errand){.kind = DROP_PEER, .peer = peer, .reason = reason});
}

static void event(void *user, rh_event_kind kind, rh_peer peer, rh_status status, const char *message)
{
    (void)peer;
    (void)status;
    struct node *node = user;
    if (kind != RH_EVENT_RAIL_UP)
        log_debug(&node->member->log, "%s", message);
}

/* ---- From the control plane ---- */

static struct node *node_of(struct member_tenant *tenant)
{
    return CONTAINER_OF(tenant, struct node, tenant);
}

static void rail_ready(struct member_tenant *tenant, rh_peer peer, struct channel *channel)
{
    struct node *node = node_of(tenant);
    struct link *link = node_link(node, channel);
    if (node->ended) {
        link->kind->close(link);
        return;
    }
    dataplane_attach(node_enter(node), peer, link);
    node_settle(node);
}

static void peer_gone(struct member_tenant *tenant, rh_peer peer, const rh_error *why)
{
    struct node *node = node_of(tenant);
    if (node->ended)
        return;
    dataplane_end_peer(node_enter(node), peer, why);
    node_settle(node);
}

static void descriptors_short(struct member_tenant *tenant)
{
    if (!node_of(tenant)->ended)
        post(node_of(tenant), (struct errand){.kind = RELEASE_IDLE});
}

/* ---- Driving the data plane ---- */

static void tick(void *owner)
{
    struct node *node = owner;
    if (is_put_off(node, &node->tick))
        return;
    dataplane_tick(node_enter(node));
    node_settle(node);
}

static void push(void *owner)
{
    struct node *node = owner;
    if (is_put_off(node, &node->push))
        return;
    dataplane_uncork(node_enter(node));
    node_settle(node);
}

struct dataplane *node_enter(struct node *node)
{
    node->dp.now = sim_now(node->sim);
    return &node->dp;
}

static void end(struct node *node)
{
    node->ended = true;
    sim_cancel(node->sim, &node->tick);
    sim_cancel(node->sim, &node->push);
    node->departure.status = dataplane_finish_leaving(node_enter(node), &node->departure);
}

void node_settle(struct node *node)
{
    struct dataplane *dp = &node->dp;
    dataplane_run_deferred(dp);
    while (node->heed && (node->news_heeded != dp->event_seq || !list_empty(&dp->tag.handling))) {
        node->news_heeded = dp->event_seq;
        node->heed(node->user, node);
        dataplane_run_deferred(dp);
    }
    if (dp->leaving && dataplane_has_left(dp)) {
        end(node);
        post(node, (struct errand){.kind = LEAVE});
        return;
    }
    if (dp->next_tick == NEVER)
        sim_cancel(node->sim, &node->tick);
    else if (!node->tick.place || node->tick.due != dp->next_tick)
        sim_schedule(node->sim, &node->tick, MAX(dp->next_tick - dp->now, 0));
    if (!list_empty(&dp->rails.corked) && !node->push.place)
        sim_schedule(node->sim, &node->push, STAND_IN_AFTER >> sim_random(node->sim, 10));
}

/* A node has no teams, but a fuzzer may send it their frames. It keeps half of those. */
static bool refuses_team_message(void *node, rh_peer peer, uint64_t tag)
{
    (void)peer;
    (void)node;
    return tag & 1;
}

static void run_teams(void *node)
{
    for (struct notice *notice; (notice = notice_next(&((struct node *)node)->dp));)
        notice_free(notice);
}

struct node *node_open(struct member *member)
{
    struct node *node = sim_allocate(sizeof *node);
    node->tenant = (struct member_tenant){rail_ready, peer_gone, descriptors_short};
    node->member = member;
    node->sim = member->sim;
    node->rank = oob_identity(member->oob)->rank;
    node->window = 256 << 10;
    node->errands_due = (struct sim_event){.fire = run_work_items, .owner = node};
    node->tick = (struct sim_event){.fire = tick, .owner = node};
    node->push = (struct sim_event){.fire = push, .owner = node};
    list_init(&node->errands);
    dataplane_init(&node->dp, &member->settings, node->rank, (uint32_t)sim_random(node->sim, UINT32_MAX),
                   &(struct dataplane_callbacks){.user = node,
                                                 .want_rails = want_rails,
                                                 .rail_failed = rail_failed,
                                                 .rail_released = rail_released,
                                                 .dropped = dropped,
                                                 .event = event,
                                                 .region_can_fault = can_fault,
                                                 .buffer_can_fault = can_fault,
                                                 .refuses_team_message = refuses_team_message,
                                                 .run_teams = run_teams});
    member->tenant = &node->tenant;
    return node;
}

void node_kill(struct node *node)
{
    if (!node->ended)
        end(node);
    sim_cancel(node->sim, &node->errands_due);
    member_kill(node->member);
}

void node_free(struct node *node)
{
    node_kill(node);
    dataplane_free(&node->dp);
    list_for_each (errand, &node->errands, struct errand, node)
        free(errand);
    free(node);
}

void node_leave(struct node *node)
{
    log_debug(&node->member->log, "begins to leave");
    dataplane_leave(node_enter(node));
    dataplane_uncork(&node->dp);
    node_settle(node);
}

bool node_is_running(const struct node *node)
{
    return !node->ended && !node->dp.leaving && !sim_is_stopped(node->member->process);
}

void node_dump(struct node *node)
{
    struct text text = {0};
    list_for_each (endpoint, &node->dp.all, struct endpoint, in_all)
        dump_endpoint(endpoint, &text);
    char *all = text_finish(&text);
    char *rest = NULL;
    for (char *line = all ? strtok_r(all, "\n", &rest) : NULL; line; line = strtok_r(NULL, "\n", &rest))
        log_debug(&node->member->log, "%s", line);
    free(all);
}
