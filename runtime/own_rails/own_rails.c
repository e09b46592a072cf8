#include "runtime/own_rails/own_rails.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "base/random.h"
#include "dataplane/link/tcp.h"
#include "oob/core/address.h"
#include "runtime/progress/argument.h"

#include <errno.h>
#include <event2/event.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define DEADLINE_STEP (250 * MILLISECOND)

struct own_peer {
    rh_context *rh;
    rh_peer peer;
    uint64_t incarnation; /* 0 until a rail has told it */
    uint64_t last_id;
    size_t opening;      /* sockets whose rail hello is under way */
    size_t wanted_peers; /* that the application has not heard */
    struct list in_owed;
    char cause[2 * RAIL_CAUSE_MAX]; /* of the last failure, as a further line */
    nanos without_since;
    nanos checked_at;
    struct event *deadline;
};

static struct own_peer *own_peer_for(rh_context *rh, rh_peer peer)
{
    struct own_peer *own_peer = map_get(&rh->own_rails.peers, map_key((uint64_t)peer, 0));
    if (own_peer)
        return own_peer;
    own_peer = calloc(1, sizeof *own_peer);
    if (!own_peer || !map_put(&rh->own_rails.peers, map_key((uint64_t)peer, 0), own_peer)) {
        free(own_peer);
        return NULL;
    }
    own_peer->rh = rh;
    own_peer->peer = peer;
    list_init(&own_peer->in_owed);
    return own_peer;
}

static bool has_rail(const struct own_peer *own_peer)
{
    const struct endpoint *endpoint = endpoint_find(&own_peer->rh->dp, own_peer->peer);
    return endpoint && endpoint_working_rails(endpoint);
}

/* ---- Wishes ---- */

static void explain_idle(const struct control_op *control_op, const char *peer_name, rh_error *why)
{
    (void)control_op;
    (void)peer_name;
    error_append(why, "no rail is wanted");
}

static const struct control_op_kind wanted_kind = {NULL, explain_idle, .cancellable = true,
                                                   .without_control = true};

static void drop_wanted(struct own_peer *own_peer)
{
    own_peer->wanted_peers -= own_peer->wanted_peers > 0;
    if (!own_peer->wanted_peers)
        list_remove(&own_peer->in_owed);
}

/* Without a control plane there are no other control operations. */
static void report_wanted(rh_context *rh)
{
    while (!list_empty(&rh->own_rails.owed) && !list_empty(&rh->control_ops.all)) {
        struct own_peer *own_peer = list_first(&rh->own_rails.owed, struct own_peer, in_owed);
        struct control_op *control_op = list_first(&rh->control_ops.all, struct control_op, node);
        drop_wanted(own_peer);
        if (dataplane_peer_status(&rh->dp, own_peer->peer, NULL) != RH_OK)
            continue;
        control_op->request->peer = own_peer->peer;
        control_op_close(control_op, &(rh_error){RH_OK, ""});
    }
}

static void add_wanted(struct own_peer *own_peer)
{
    own_peer->wanted_peers++;
    list_append_once(&own_peer->rh->own_rails.owed, &own_peer->in_owed);
    report_wanted(own_peer->rh);
}

rh_status rh_rail_wanted_abi(int abi, rh_context *rh, const rh_op *op, rh_request **request)
{
    if (!argument_context(abi, rh))
        return RH_INVALID;
    struct call call;
    call_begin_late(&call, rh, "rh_rail_wanted", op, request);
    call_check(&call, !rh->oob, "this context finds its own rails; RH_OWN_RAILS makes one that does not");
    call_check(&call, !completion_is_unsignaled(call.completion),
               "it needs a request, a callback or a queue");
    call_take_buffer(&call, NULL, 0);
    if (control_op_open(&call, &wanted_kind, RH_ANY_PEER, ""))
        report_wanted(rh);
    return call_end(&call);
}

/* ---- Doing without ---- */

static void give_up(struct own_peer *own_peer)
{
    rh_context *rh = own_peer->rh;
    rh_error why;
    error_set(&why, RH_PEER_UNREACHABLE,
              "%s: no rail to rank %" PRId64 " for %g s; rh_rail_add() gives one%s", rh->identity.name,
              own_peer->peer, clock_seconds(rh->settings.timeouts.peer), own_peer->cause);
    dataplane_end_peer(&rh->dp, own_peer->peer, &why);
}

/* The time passes in short steps, so that a suspension of this process counts for no more than one. */
static void check_deadline(struct own_peer *own_peer)
{
    rh_context *rh = own_peer->rh;
    nanos now = rh->dp.now = clock_now();
    own_peer->without_since += MAX(now - own_peer->checked_at - 2 * DEADLINE_STEP, 0);
    own_peer->checked_at = now;
    nanos left = own_peer->without_since + rh->settings.timeouts.peer - now;
    struct timeval step = clock_timeval(MIN(MAX(left, 0), DEADLINE_STEP));
    rh_error why;
    if (has_rail(own_peer))
        return;
    if (left <= 0) {
        give_up(own_peer);
    } else if (!own_peer->deadline || evtimer_add(own_peer->deadline, &step)) {
        error_no_memory(&why);
        dataplane_end_peer(&rh->dp, own_peer->peer, &why);
    }
}

static void on_deadline(evutil_socket_t none, short what, void *argument)
{
    (void)none;
    (void)what;
    struct own_peer *own_peer = argument;
    context_lock(own_peer->rh);
    check_deadline(own_peer);
    context_unlock(own_peer->rh);
}

static void run_watch(void *argument)
{
    struct own_peer *own_peer = *(struct own_peer **)argument;
    rh_context *rh = own_peer->rh;
    context_lock(rh);
    if (!own_peer->deadline)
        own_peer->deadline = evtimer_new(rh->event_thread.base, on_deadline, own_peer);
    check_deadline(own_peer);
    context_unlock(rh);
}

/* The data plane is in the middle of something, so the rest is a work item. */
static bool miss_rail(struct own_peer *own_peer, nanos since)
{
    own_peer->checked_at = clock_now();
    own_peer->without_since = since ? since : own_peer->checked_at;
    return event_thread_post(&own_peer->rh->event_thread, run_watch, &own_peer, sizeof own_peer);
}

static bool want_rails(void *rh, rh_peer peer, nanos since)
{
    struct own_peer *own_peer = own_peer_for(rh, peer);
    if (own_peer && !own_peer->opening && !own_peer->wanted_peers)
        add_wanted(own_peer);
    return own_peer && miss_rail(own_peer, since);
}

static bool rail_failed(void *rh, rh_peer peer, const struct rail_failure *failure)
{
    struct own_peer *own_peer = own_peer_for(rh, peer);
    if (!own_peer)
        return false;
    snprintf(own_peer->cause, sizeof own_peer->cause, "\n  the last rail failed: %s", failure->cause);
    add_wanted(own_peer);
    return miss_rail(own_peer, failure->since);
}

/* Nothing here releases rails, and a peer that is dropped sees its rails close. */
static bool rail_released(void *rh, rh_peer peer, uint64_t rail_id)
{
    return rail_failed(rh, peer, &(struct rail_failure){.rail_id = rail_id, .cause = "the peer released it"});
}

static void dropped(void *rh, rh_peer peer, rh_status reason)
{
    (void)rh;
    (void)peer;
    (void)reason;
}

struct dataplane_callbacks own_rails_callbacks(rh_context *rh)
{
    return (struct dataplane_callbacks){.user = rh,
                                        .want_rails = want_rails,
                                        .rail_failed = rail_failed,
                                        .rail_released = rail_released,
                                        .dropped = dropped,
                                        .event = events_add};
}

/* ---- The hand-over ---- */

static struct path path_of(int fd, uint64_t rail_id)
{
    struct sockaddr_storage here = {0};
    struct sockaddr_storage there = {0};
    getsockname(fd, (struct sockaddr *)&here, &(socklen_t){sizeof here});
    getpeername(fd, (struct sockaddr *)&there, &(socklen_t){sizeof there});
    struct address local = address_from_socket((struct sockaddr *)&here);
    struct address remote = address_from_socket((struct sockaddr *)&there);
    struct path path = {.rail_id = rail_id, .interface = "own"};
    path.same_host = here.ss_family == AF_UNIX || address_is_loopback(&remote);
    text_copy(path.local, sizeof path.local, local.length ? address_format(&local).text : "this end");
    text_copy(path.remote, sizeof path.remote,
              remote.length ? address_format(&remote).text : "the other end");
    return path;
}

static void turn_down(struct own_peer *own_peer, const char *failure)
{
    char words[RH_DIAGNOSIS_MAX];
    snprintf(words, sizeof words, "a socket for rank %" PRId64 " is no rail: %s", own_peer->peer, failure);
    snprintf(own_peer->cause, sizeof own_peer->cause, "\n  the last socket was no rail: %s", failure);
    events_add(own_peer->rh, RH_EVENT_RAIL_DOWN, own_peer->peer, RH_OK, words);
    add_wanted(own_peer);
}

static void hand_over(struct own_peer *own_peer, struct channel *channel, uint64_t incarnation)
{
    rh_context *rh = own_peer->rh;
    if (own_peer->incarnation && own_peer->incarnation != incarnation) {
        rh_error why;
        error_set(&why, RH_PEER_LOST, "rank %" PRId64 " has been started anew", own_peer->peer);
        dataplane_end_peer(&rh->dp, own_peer->peer, &why);
        channel_close(channel);
        return;
    }
    own_peer->incarnation = incarnation;
    struct link *link = tcp_link_open(&rh->poller, &rh->settings, &rh->log, channel);
    if (link)
        dataplane_attach(&rh->dp, own_peer->peer, link);
    else
        turn_down(own_peer, errno_text(errno));
    if (has_rail(own_peer) && own_peer->deadline)
        evtimer_del(own_peer->deadline);
}

static void on_rail_hello(void *owner, int fd, const struct rail_hello_words *ours,
                          const struct rail_hello_words *theirs, const char *failure)
{
    struct own_peer *own_peer = owner;
    rh_context *rh = own_peer->rh;
    context_lock(rh);
    rh->dp.now = clock_now();
    own_peer->opening--;
    if (theirs) {
        uint64_t rail_id = ours->from < theirs->from ? ours->rail_id : theirs->rail_id;
        hand_over(own_peer, &(struct channel){.fd = fd, .path = path_of(fd, rail_id)}, theirs->incarnation);
    } else {
        descriptor_close(fd);
        turn_down(own_peer, failure);
    }
    context_unlock(rh);
}

static void run_rail_hello(void *setup)
{
    rail_hello_begin(setup);
}

static rh_status open_rail(rh_context *rh, rh_peer peer, int fd)
{
    struct own_peer *own_peer = own_peer_for(rh, peer);
    if (!own_peer)
        return RH_NO_MEMORY;
    struct rail_hello_setup setup = {
        .loop = rh->event_thread.base,
        .all = &rh->own_rails.rail_hellos,
        .fd = fd,
        .ours = {(uint32_t)rh->identity.rank, (uint32_t)peer, rh->own_rails.incarnation,
                 own_peer->last_id += 2},
        .stall_timeout = rh->settings.timeouts.handshake,
        .done = on_rail_hello,
        .owner = own_peer,
    };
    if (!event_thread_post(&rh->event_thread, run_rail_hello, &setup, sizeof setup))
        return RH_NO_MEMORY;
    own_peer->opening++;
    drop_wanted(own_peer);
    return RH_OK;
}

static bool is_stream(int fd)
{
    int type = 0;
    return !getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) && type == SOCK_STREAM;
}

rh_status rh_rail_add(rh_context *rh, rh_peer peer, int fd)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    struct call call;
    call_begin_late(&call, rh, "rh_rail_add", NULL, NULL);
    call_check(&call, !rh->oob, "this context finds its own rails; RH_OWN_RAILS makes one that does not");
    call_check_peer(&call, peer, 0);
    call_check(&call, peer != rh->identity.rank, "a process needs no rail to itself");
    call_check(&call, is_stream(fd), "the descriptor is not a stream socket");
    if (call.status == RH_INVALID)
        return call_end(&call);
    fd = descriptor_adopt(fd);
    if (fd < 0) {
        call.status = RH_SYSTEM;
        return call_end(&call);
    }
    if (call.status == RH_OK)
        call.status = dataplane_peer_status(&rh->dp, peer, NULL);
    if (call.status == RH_OK)
        call.status = open_rail(rh, peer, fd);
    if (call.status != RH_OK)
        descriptor_close(fd);
    return call_end(&call);
}

/* ---- Beginning and end ---- */

rh_status own_rails_init(rh_context *rh, rh_error *why)
{
    struct own_rails *own_rails = &rh->own_rails;
    const struct settings *settings = &rh->settings;
    if (settings->rank < 0 || settings->rank >= settings->size)
        return error_set(why, RH_BAD_CONFIG, "with RH_OWN_RAILS, set `size`, and a `rank` below it");
    if (settings->security == SECURITY_ENCRYPT)
        return settings_reject(settings, &settings->security, why,
                               "rails that the application supplies (RH_OWN_RAILS) cannot be encrypted");
    if (!random_fill(&own_rails->incarnation, sizeof own_rails->incarnation))
        return error_set_errno(why, errno, "cannot get random numbers");
    own_rails->incarnation |= 1;
    snprintf(own_rails->name, sizeof own_rails->name, "%s.%d", settings->job ? settings->job : "job",
             settings->rank);
    gethostname(own_rails->host, sizeof own_rails->host - 1);
    text_copy(rh->log.name, sizeof rh->log.name, own_rails->name);
    rh->identity = (struct oob_identity){.name = own_rails->name,
                                         .host = own_rails->host,
                                         .uri = own_rails->name,
                                         .rank = settings->rank,
                                         .size = settings->size};
    return RH_OK;
}

void own_rails_free(struct own_rails *own_rails)
{
    rail_hello_free_all(&own_rails->rail_hellos);
    size_t position = 0;
    for (struct own_peer *own_peer; (own_peer = map_next(&own_rails->peers, &position)); free(own_peer))
        if (own_peer->deadline)
            event_free(own_peer->deadline);
    map_free(&own_rails->peers);
}
