/* The thread that sets up RDMA rails, and the peers that it has to look at. */
#include "runtime/rdma/state.h"

#include "base/error.h"
#include "base/random.h"

#include <errno.h>
#include <event2/event.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void connector_lock(struct connector *connector)
{
    context_lock(connector->rh);
    connector->rh->dp.now = clock_now();
}

void connector_warn(struct connector *connector, enum warning warning, const char *format, ...)
{
    char line[RH_DIAGNOSIS_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    log_write(&connector->rh->log, connector->warned & 1U << warning ? RH_LOG_DEBUG : RH_LOG_WARN, "%s",
              line);
    connector->warned |= 1U << warning;
}

/* ---- Peers ---- */

static void free_peer(struct rdma_peer *peer)
{
    setup_end(peer);
    list_for_each (received, &peer->inbox, struct received_setup, node) {
        rdma__setup__free_unpacked(received->setup, NULL);
        free(received);
    }
    list_remove(&peer->in_waiting);
    free(peer->ports);
    free(peer);
}

static void set_due(struct rdma_peer *peer, nanos due)
{
    if (due == NEVER)
        return;
    peer->due = list_empty(&peer->in_waiting) ? due : MIN(peer->due, due);
    list_append_once(&peer->connector->waiting, &peer->in_waiting);
}

/* Moves the peers that are due to the list, and returns when the next of the others is. */
static nanos take_due(struct connector *connector, struct list *due)
{
    nanos soonest = NEVER;
    list_for_each (peer, &connector->waiting, struct rdma_peer, in_waiting) {
        if (peer->due > connector->rh->dp.now) {
            soonest = MIN(soonest, peer->due);
            continue;
        }
        list_remove(&peer->in_waiting);
        list_append(due, &peer->in_waiting);
    }
    return soonest;
}

/* The lock is let go between peers, since each may have taken milliseconds. */
static void review_peers(struct connector *connector)
{
    struct list due;
    list_init(&due);
    connector_lock(connector);
    connector->is_posted = false;
    nanos soonest = take_due(connector, &due);
    for (struct rdma_peer *peer; (peer = list_pop(&due, struct rdma_peer, in_waiting));) {
        nanos next = setup_review(peer);
        set_due(peer, next);
        soonest = MIN(soonest, next);
        if (!peer->endpoint)
            free_peer(peer);
        context_unlock(connector->rh);
        connector_lock(connector);
    }
    const struct timeval pause = clock_timeval(MAX(soonest - connector->rh->dp.now, 0));
    context_unlock(connector->rh);
    if (soonest != NEVER)
        event_add(connector->peer_timer, &pause);
}

static void on_peer_timer(evutil_socket_t fd, short what, void *connector)
{
    (void)fd;
    (void)what;
    review_peers(connector);
}

/* By the timer, so that the devices' events get their turn. */
static void review_soon(void *argument)
{
    const struct connector *connector = *(struct connector **)argument;
    event_add(connector->peer_timer, &(struct timeval){0});
}

void connector_wake(struct rdma_peer *peer)
{
    struct connector *connector = peer->connector;
    set_due(peer, 0);
    if (!connector->is_posted && !connector->is_stopping)
        connector->is_posted = event_thread_post(&connector->thread, review_soon, &connector, sizeof(void *));
}

void connector_wake_all(struct connector *connector)
{
    size_t position = 0;
    for (struct rdma_peer *peer; (peer = map_next(&connector->peers, &position));)
        connector_wake(peer);
}

/* ---- From the links ---- */

static void started_copying(struct rdma_links *links)
{
    connector_warn(CONTAINER_OF(links, struct connector, links), WARNING_COPYING,
                   "large RDMA transfers are copied from now on, since their memory cannot be registered; "
                   "raise the limit on locked memory (ulimit -l)");
}

static void probed(void *owner)
{
    struct rdma_path *path = owner;
    if (!setup_attach_if_proven(path))
        connector_wake(path->peer);
}

static void closing(void *owner)
{
    struct rdma_path *path = owner;
    path_rest(path, path->peer->connector->rh->dp.now);
    connector_wake(path->peer);
}

/* ---- Starting and ending ---- */

static void start_watching(void *argument)
{
    device_watch_start(*(struct connector **)argument);
}

static void free_connector(struct connector *connector)
{
    list_for_each (peer, &connector->waiting, struct rdma_peer, in_waiting)
        free_peer(peer);
    map_free(&connector->peers);
    device_watch_free(connector);
    if (connector->peer_timer)
        event_free(connector->peer_timer);
    event_thread_free(&connector->thread);
    free(connector);
}

static rh_status start_thread(struct connector *connector, rh_error *why)
{
    rh_status status = event_thread_init(&connector->thread, why);
    if (status != RH_OK)
        return status;
    if (!random_fill(&connector->nonce, sizeof connector->nonce))
        return error_set_errno(why, errno, "cannot get random numbers");
    connector->peer_timer = evtimer_new(connector->thread.base, on_peer_timer, connector);
    if (!connector->peer_timer ||
        !event_thread_post(&connector->thread, start_watching, &connector, sizeof(void *)))
        return error_no_memory(why);
    return event_thread_start(&connector->thread, why);
}

static struct connector *start(rh_context *rh)
{
    struct connector *connector = calloc(1, sizeof *connector);
    if (!connector)
        return NULL;
    connector->rh = rh;
    connector->links =
        (struct rdma_links){&rh->poller, &rh->settings, false, started_copying, probed, closing};
    connector->ports.settings = &rh->settings;
    list_init(&connector->waiting);
    rh_error why;
    if (start_thread(connector, &why) == RH_OK)
        return connector;
    log_warn(&rh->log, "TCP carries the data in place of RDMA: %s", why.message);
    free_connector(connector);
    return NULL;
}

void rdma_stop(rh_context *rh)
{
    struct connector *connector = rh->rdma.connector;
    if (!connector)
        return;
    context_lock(rh);
    connector->is_stopping = true;
    context_unlock(rh);
    event_thread_stop(&connector->thread);
}

/* Every peer has ended with its endpoint, and waits to be freed. */
void rdma_free(rh_context *rh)
{
    if (rh->rdma.connector)
        free_connector(rh->rdma.connector);
}

/* ---- From the runtime ---- */

static struct rdma_peer *peer_of(const rh_context *rh, rh_peer number)
{
    return rh->rdma.connector ? map_get(&rh->rdma.connector->peers, map_key((uint64_t)number, 0)) : NULL;
}

void rdma_meet(rh_context *rh, rh_peer number, const struct path *path)
{
    if (!rh->rdma.considered && rdma_may_be_used(&rh->settings))
        rh->rdma.connector = start(rh);
    rh->rdma.considered = true;
    struct connector *connector = rh->rdma.connector;
    struct endpoint *endpoint = endpoint_find(&rh->dp, number);
    if (!connector || connector->has_no_device || !endpoint || endpoint_is_over(endpoint) ||
        peer_of(rh, number))
        return;
    struct rdma_peer *peer = malloc(sizeof *peer);
    if (!peer || !map_put(&connector->peers, map_key((uint64_t)number, 0), peer)) {
        free(peer);
        return;
    }
    *peer = (struct rdma_peer){.connector = connector, .endpoint = endpoint, .same_host = path->same_host};
    list_init(&peer->paths);
    list_init(&peer->inbox);
    list_init(&peer->in_waiting);
    connector_wake(peer);
}

bool rdma_is_being_set_up(const rh_context *rh, rh_peer number)
{
    const struct rdma_peer *peer = peer_of(rh, number);
    if (!peer || peer->connector->has_no_device)
        return false;
    list_for_each (path, &peer->paths, struct rdma_path, node)
        if (path->link && path->state != PATH_UP)
            return true;
    return !peer->ports;
}

/* A message that is dropped leaves the two on TCP. */
void rdma_take_setup(void *rh, rh_peer number, const struct path *via, const uint8_t *bytes, size_t length)
{
    struct rdma_peer *peer = peer_of(rh, number);
    Rdma__Setup *setup = peer ? setup_unpack(bytes, length) : NULL;
    struct received_setup *received = setup ? malloc(sizeof *received) : NULL;
    if (!received) {
        rdma__setup__free_unpacked(setup, NULL);
        return;
    }
    *received =
        (struct received_setup){.setup = setup, .key = via->key, .key_changes = peer->connector->key_changes};
    list_append(&peer->inbox, &received->node);
    connector_wake(peer);
}

void rdma_end_peer(void *rh, rh_peer number)
{
    struct rdma_peer *peer = peer_of(rh, number);
    if (!peer)
        return;
    map_remove(&peer->connector->peers, map_key((uint64_t)number, 0));
    peer->endpoint = NULL;
    connector_wake(peer);
}

void rdma_note_key_change(rh_context *rh)
{
    if (rh->rdma.connector)
        rh->rdma.connector->key_changes++;
}

void rdma_prepare_for_fork(rh_context *rh)
{
    struct connector *connector = rh->rdma.connector;
    if (!connector || !connector->fork_is_unsafe || connector->has_forked)
        return;
    connector->has_forked = true;
    log_warn(&rh->log,
             "TCP carries the data in place of RDMA from now on: this process forks, and that is not "
             "safe for RDMA before Linux 5.12 and rdma-core 35, unless RDMAV_FORK_SAFE=1 is set");
    list_for_each (endpoint, &rh->dp.all, struct endpoint, in_all)
        list_for_each (rail, &endpoint->rails.all, struct rail, node)
            if (rail_id_is_rdma(rail->id))
                rail_break(rail, "this process forks");
    rh->dp.now = clock_now();
    dataplane_run_deferred(&rh->dp);
    connector_wake_all(connector);
}
