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

struct supplied {
    rh_context *rh;
    rh_peer peer;
    uint64_t incarnation; /* 0 until a rail has told it */
    uint64_t last_id;
    size_t opening; /* sockets whose preamble is under way */
    size_t wishes;  /* that the application has not heard */
    struct list in_owed;
    char cause[2 * RAIL_CAUSE_MAX]; /* of the last failure, as a further line */
    nanos without_since;
    nanos checked_at;
    struct event *deadline;
};

static struct supplied *supplied_for(rh_context *rh, rh_peer peer)
{
    struct supplied *supplied = map_get(&rh->supply.peers, map_key((uint64_t)peer, 0));
    if (supplied)
        return supplied;
    supplied = calloc(1, sizeof *supplied);
    if (!supplied || !map_put(&rh->supply.peers, map_key((uint64_t)peer, 0), supplied)) {
        free(supplied);
        return NULL;
    }
    supplied->rh = rh;
    supplied->peer = peer;
    list_init(&supplied->in_owed);
    return supplied;
}

static bool has_rail(const struct supplied *supplied)
{
    const struct endpoint *endpoint = endpoint_find(&supplied->rh->dp, supplied->peer);
    return endpoint && endpoint_working_rails(endpoint);
}

/* ---- Wishes ---- */

static void explain_idle(const struct ticket *ticket, const char *peer_name, rh_error *why)
{
    (void)ticket;
    (void)peer_name;
    error_append(why, "no rail is wanted");
}

static const struct ticket_kind wanted_kind = {NULL, explain_idle, .cancellable = true,
                                               .without_control = true};

static void drop_wish(struct supplied *supplied)
{
    supplied->wishes -= supplied->wishes > 0;
    if (!supplied->wishes)
        list_remove(&supplied->in_owed);
}

/* Without a control plane there are no other tickets. */
static void tell_wishes(rh_context *rh)
{
    while (!list_empty(&rh->supply.owed) && !list_empty(&rh->tickets.all)) {
        struct supplied *supplied = list_first(&rh->supply.owed, struct supplied, in_owed);
        struct ticket *ticket = list_first(&rh->tickets.all, struct ticket, node);
        drop_wish(supplied);
        if (dataplane_peer_status(&rh->dp, supplied->peer, NULL) != RH_OK)
            continue;
        ticket->request->peer = supplied->peer;
        ticket_close(ticket, &(rh_error){RH_OK, ""});
    }
}

static void add_wish(struct supplied *supplied)
{
    supplied->wishes++;
    list_append_once(&supplied->rh->supply.owed, &supplied->in_owed);
    tell_wishes(supplied->rh);
}

rh_status rh_rail_wanted_abi(int abi, rh_context *rh, const rh_op *op, rh_request **request)
{
    if (!argument_context(abi, rh))
        return RH_INVALID;
    struct call call;
    call_begin_late(&call, rh, "rh_rail_wanted", op, request);
    call_check(&call, !rh->oob, "this context finds its own rails; RH_OWN_RAILS makes one that does not");
    call_check(&call, !order_is_quiet(call.order), "it needs a request, a callback or a queue");
    call_take_buffer(&call, NULL, 0);
    if (ticket_open(&call, &wanted_kind, RH_ANY_PEER, ""))
        tell_wishes(rh);
    return call_end(&call);
}

/* ---- Doing without ---- */

static void give_up(struct supplied *supplied)
{
    rh_context *rh = supplied->rh;
    rh_error why;
    error_set(&why, RH_PEER_UNREACHABLE,
              "%s: no rail to rank %" PRId64 " for %g s; rh_rail_add() gives one%s", rh->identity.name,
              supplied->peer, clock_seconds(rh->settings.timeouts.peer), supplied->cause);
    dataplane_end_peer(&rh->dp, supplied->peer, &why);
}

/* The time passes in short steps, so that a suspension of this process counts for no more than one. */
static void check_deadline(struct supplied *supplied)
{
    rh_context *rh = supplied->rh;
    nanos now = rh->dp.now = clock_now();
    supplied->without_since += MAX(now - supplied->checked_at - 2 * DEADLINE_STEP, 0);
    supplied->checked_at = now;
    nanos left = supplied->without_since + rh->settings.timeouts.peer - now;
    struct timeval step = clock_timeval(MIN(MAX(left, 0), DEADLINE_STEP));
    rh_error why;
    if (has_rail(supplied))
        return;
    if (left <= 0) {
        give_up(supplied);
    } else if (!supplied->deadline || evtimer_add(supplied->deadline, &step)) {
        error_no_memory(&why);
        dataplane_end_peer(&rh->dp, supplied->peer, &why);
    }
}

static void on_deadline(evutil_socket_t none, short what, void *argument)
{
    (void)none;
    (void)what;
    struct supplied *supplied = argument;
    context_lock(supplied->rh);
    check_deadline(supplied);
    context_unlock(supplied->rh);
}

static void run_watch(void *argument)
{
    struct supplied *supplied = *(struct supplied **)argument;
    rh_context *rh = supplied->rh;
    context_lock(rh);
    if (!supplied->deadline)
        supplied->deadline = evtimer_new(rh->loop.base, on_deadline, supplied);
    check_deadline(supplied);
    context_unlock(rh);
}

/* The data plane is in the middle of something, so the rest is an errand. */
static bool miss_rail(struct supplied *supplied, nanos since)
{
    supplied->checked_at = clock_now();
    supplied->without_since = since ? since : supplied->checked_at;
    return loop_post(&supplied->rh->loop, run_watch, &supplied, sizeof supplied);
}

static bool want_rails(void *rh, rh_peer peer, nanos since)
{
    struct supplied *supplied = supplied_for(rh, peer);
    if (supplied && !supplied->opening && !supplied->wishes)
        add_wish(supplied);
    return supplied && miss_rail(supplied, since);
}

static bool rail_failed(void *rh, rh_peer peer, const struct rail_failure *failure)
{
    struct supplied *supplied = supplied_for(rh, peer);
    if (!supplied)
        return false;
    snprintf(supplied->cause, sizeof supplied->cause, "\n  the last rail failed: %s", failure->cause);
    add_wish(supplied);
    return miss_rail(supplied, failure->since);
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

static void event(void *rh, rh_event_kind kind, rh_peer peer, rh_status status, const char *message)
{
    events_add(rh, kind, peer, status, message);
}

struct dataplane_callbacks supply_callbacks(rh_context *rh)
{
    return (struct dataplane_callbacks){.user = rh,
                                        .want_rails = want_rails,
                                        .rail_failed = rail_failed,
                                        .rail_released = rail_released,
                                        .dropped = dropped,
                                        .event = event};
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

static void turn_down(struct supplied *supplied, const char *failure)
{
    char words[RH_DIAGNOSIS_MAX];
    snprintf(words, sizeof words, "a socket for rank %" PRId64 " is no rail: %s", supplied->peer, failure);
    snprintf(supplied->cause, sizeof supplied->cause, "\n  the last socket was no rail: %s", failure);
    events_add(supplied->rh, RH_EVENT_RAIL_DOWN, supplied->peer, RH_OK, words);
    add_wish(supplied);
}

static void hand_over(struct supplied *supplied, struct channel *channel, uint64_t incarnation)
{
    rh_context *rh = supplied->rh;
    if (supplied->incarnation && supplied->incarnation != incarnation) {
        rh_error why;
        error_set(&why, RH_PEER_LOST, "rank %" PRId64 " has been started anew", supplied->peer);
        dataplane_end_peer(&rh->dp, supplied->peer, &why);
        channel_close(channel);
        return;
    }
    supplied->incarnation = incarnation;
    struct link *link = tcp_link_open(&rh->poller, &rh->settings, &rh->log, channel);
    if (link)
        dataplane_attach(&rh->dp, supplied->peer, link);
    else
        turn_down(supplied, errno_text(errno));
    if (has_rail(supplied) && supplied->deadline)
        evtimer_del(supplied->deadline);
}

static void on_preamble(void *owner, int fd, const struct preamble_words *ours,
                        const struct preamble_words *theirs, const char *failure)
{
    struct supplied *supplied = owner;
    rh_context *rh = supplied->rh;
    context_lock(rh);
    rh->dp.now = clock_now();
    supplied->opening--;
    if (theirs) {
        uint64_t rail_id = ours->from < theirs->from ? ours->rail_id : theirs->rail_id;
        hand_over(supplied, &(struct channel){.fd = fd, .path = path_of(fd, rail_id)}, theirs->incarnation);
    } else {
        descriptor_close(fd);
        turn_down(supplied, failure);
    }
    context_unlock(rh);
}

static void run_preamble(void *setup)
{
    preamble_begin(setup);
}

static rh_status open_rail(rh_context *rh, rh_peer peer, int fd)
{
    struct supplied *supplied = supplied_for(rh, peer);
    if (!supplied)
        return RH_NO_MEMORY;
    struct preamble_setup setup = {
        .loop = rh->loop.base,
        .all = &rh->supply.preambles,
        .fd = fd,
        .ours = {(uint32_t)rh->identity.rank, (uint32_t)peer, rh->supply.incarnation, supplied->last_id += 2},
        .patience = rh->settings.timeouts.handshake,
        .done = on_preamble,
        .owner = supplied,
    };
    if (!loop_post(&rh->loop, run_preamble, &setup, sizeof setup))
        return RH_NO_MEMORY;
    supplied->opening++;
    drop_wish(supplied);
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

rh_status supply_init(rh_context *rh, rh_error *why)
{
    struct supply *supply = &rh->supply;
    const struct settings *settings = &rh->settings;
    if (settings->rank < 0 || settings->rank >= settings->size)
        return error_set(why, RH_BAD_CONFIG, "with RH_OWN_RAILS, set `size`, and a `rank` below it");
    if (settings->security == SECURITY_ENCRYPT)
        return settings_reject(settings, &settings->security, why,
                               "rails that the application supplies (RH_OWN_RAILS) cannot be encrypted");
    if (!random_fill(&supply->incarnation, sizeof supply->incarnation))
        return error_set_errno(why, errno, "cannot get random numbers");
    supply->incarnation |= 1;
    snprintf(supply->name, sizeof supply->name, "%s.%d", settings->job ? settings->job : "job",
             settings->rank);
    gethostname(supply->host, sizeof supply->host - 1);
    text_copy(rh->log.name, sizeof rh->log.name, supply->name);
    rh->identity = (struct oob_identity){.name = supply->name,
                                         .host = supply->host,
                                         .uri = supply->name,
                                         .rank = settings->rank,
                                         .size = settings->size};
    return RH_OK;
}

void supply_free(struct supply *supply)
{
    preamble_free_all(&supply->preambles);
    size_t position = 0;
    for (struct supplied *supplied; (supplied = map_next(&supply->peers, &position)); free(supplied))
        if (supplied->deadline)
            event_free(supplied->deadline);
    map_free(&supply->peers);
}
