/* This runs the dialler's side of one handshake, from connect() to the answer. */
#include "oob/dial/state.h"

#include <errno.h>
#include <stdio.h>

#define FIRST_RETRY (4 * MILLISECOND)
#define RETRY_MAX (250 * MILLISECOND)     /* while there is no connection at all */
#define LOST_PATH_RETRY_MAX SECOND        /* while there is, for a path that has worked */
#define DEAD_PATH_RETRY_MAX (30 * SECOND) /* and for one that never has */
#define ABSENTEE_RETRY_MAX (3 * SECOND)
#define REDIAL_PAUSE (10 * MILLISECOND)   /* keeps a connection that breaks at once from taking a core */
#define INSPECT_AFTER (350 * MILLISECOND) /* twice this gives TCP three retransmissions on a short path */
#define DEFERRAL (2 * SECOND)             /* longer than an attempt that gets no answer */

static struct oob *oob_of(const struct candidate *candidate)
{
    return candidate->dial->peer->oob;
}

static const struct dial_hooks *hooks_of(const struct candidate *candidate)
{
    return oob_of(candidate)->dialling->hooks;
}

void attempt_free_slot(struct candidate *candidate)
{
    struct dialling *dialling = oob_of(candidate)->dialling;
    dialling->slots += candidate->has_slot;
    candidate->has_slot = false;
    struct dial *next = list_first(&dialling->queue, struct dial, queued);
    if (next && dialling->slots)
        timer_soon(&next->timer);
}

void attempt_abandon(struct candidate *candidate)
{
    if (candidate->resolution)
        oob_of(candidate)->platform->calls->resolve_cancel(candidate->resolution);
    candidate->resolution = NULL;
    if (candidate->circuit)
        hooks_of(candidate)->relay_abandon(candidate->circuit);
    candidate->circuit = NULL;
    handshake_io_close(&candidate->io);
    candidate->attempt = ATTEMPT_NONE;
    attempt_free_slot(candidate);
}

/* A rank of an open job calls all the others when it starts, so they need not hurry to call it. */
static nanos retry_limit(const struct candidate *candidate)
{
    const struct peer *peer = candidate->dial->peer;
    if (peer->session && !peer->session->met && peer->number < peer->oob->size)
        return ABSENTEE_RETRY_MAX;
    if (list_empty(&candidate->dial->established) && candidate->source != SOURCE_OBVIOUS &&
        !candidate->worked)
        return LOST_PATH_RETRY_MAX;
    if (list_empty(&candidate->dial->established))
        return *candidate->host ? 2 * RETRY_MAX : RETRY_MAX;
    return candidate->worked ? LOST_PATH_RETRY_MAX : DEAD_PATH_RETRY_MAX;
}

static void conclude(struct candidate *candidate, enum outcome outcome, const char *words)
{
    struct dial *dial = candidate->dial;
    struct oob *oob = oob_of(candidate);
    attempt_abandon(candidate);
    if (outcome != candidate->outcome && (outcome == OUTCOME_REFUSED || outcome == OUTCOME_OTHER_PROCESS))
        control_doubt(dial->peer);
    if (outcome != candidate->outcome)
        log_debug(oob->log, "dialling %s at %s: %s", peer_name(dial->peer).text,
                  candidate_label(candidate).text, words);
    candidate->outcome = outcome;
    text_copy(candidate->words, sizeof candidate->words, words);
    text_sanitize(candidate->words);
    candidate->backoff = MIN(MAX(2 * candidate->backoff, FIRST_RETRY), retry_limit(candidate));
    candidate->due = oob_now(oob) + candidate->backoff;
    dial->next_start = 0;
    timer_soon(&dial->timer);
    if (dial->purpose == WIRE__PURPOSE__CONTROL)
        hooks_of(candidate)->attempt_ended(dial->peer);
    else if (outcome == OUTCOME_REFUSED && dial_proves_local_death(dial))
        peer_report_death(oob, dial->peer->number);
}

/* A refusal while nothing works says more about the peer than about the path. */
static void report_dead_path(struct candidate *candidate)
{
    struct dial *dial = candidate->dial;
    bool expected = candidate->worked || (candidate->source == SOURCE_OBVIOUS && !candidate->last_resort);
    if (dial->purpose != WIRE__PURPOSE__RAIL || candidate->reported || !expected ||
        (candidate->outcome == OUTCOME_REFUSED && list_empty(&dial->established)))
        return;
    candidate->reported = true;
    const struct oob_callbacks *callbacks = &oob_of(candidate)->callbacks;
    char why[RH_DIAGNOSIS_MAX];
    snprintf(why, sizeof why, "no path to %s at %s: %s", peer_name(dial->peer).text,
             candidate_label(candidate).text, candidate->words);
    callbacks->path_dead(callbacks->user, dial->peer->number, why);
}

/* While there are other rails, one attempt at a time finds out whether a path to a host has come back, and
 * the dials for its other processes wait for that. */
static void reschedule_alike(const struct candidate *candidate, nanos due)
{
    const struct peer *peer = candidate->dial->peer;
    if (candidate->dial->purpose != WIRE__PURPOSE__RAIL || !peer->card || !peer->card->network)
        return;
    list_for_each (neighbour, &peer->oob->peers->all, struct peer, node) {
        if (neighbour == peer || list_empty(&neighbour->rails->established) || !neighbour->card ||
            neighbour->card->network != peer->card->network)
            continue;
        list_for_each (other, &neighbour->rails->candidates, struct candidate, node) {
            if (!candidate_has_failed(other) || other->worked > candidate->worked ||
                other->source != candidate->source || !address_same(&other->params.to, &candidate->params.to))
                continue;
            other->due = due;
            timer_hasten(&neighbour->rails->timer, due);
        }
    }
}

/* TCP takes the place of shared memory for good, but would be no help while the keys differ. */
static void fail(struct candidate *candidate, enum outcome outcome, const char *words)
{
    if (candidate->params.unix_domain && outcome != OUTCOME_OTHER_KEY &&
        oob_of(candidate)->settings->links & LINK_TCP) {
        conclude(candidate, OUTCOME_SKIPPED, words);
        return;
    }
    nanos backoff = candidate->backoff;
    conclude(candidate, outcome, words);
    report_dead_path(candidate);
    bool is_settled =
        outcome > OUTCOME_OTHER_PROCESS || (outcome != OUTCOME_FAILED && candidate_is_proven(candidate));
    if (!is_settled && source_advance(candidate)) {
        candidate->outcome = OUTCOME_FAILED;
        candidate->backoff = backoff;
        candidate->due = 0;
    } else if (candidate_has_failed(candidate) && !list_empty(&candidate->dial->established)) {
        reschedule_alike(candidate, candidate->due + DEFERRAL);
    }
}

void attempt_time_out(struct candidate *candidate)
{
    fail(candidate, OUTCOME_FAILED,
         candidate->transport == CONTROL_UD ? "no answer" : "no answer " NO_ANSWER_ADVICE);
}

/* An attempt that stalled shows that the host was there, until the kernel began to count towards its
 * timeout. */
static void break_off(struct candidate *candidate, int error)
{
    struct oob *oob = oob_of(candidate);
    struct dial *dial = candidate->dial;
    bool accepted = candidate->attempt >= ATTEMPT_HANDSHAKE;
    nanos alive = oob_now(oob) - (error == ECONNRESET ? 0 : oob->platform->stall_timeout);
    if (accepted && alive > candidate->began + SECOND && !proxy_may_accept(candidate))
        dial->heard = MAX(dial->heard, alive);
    candidate->broke_off = accepted;
    candidate->refused = error == ECONNREFUSED;

    if (error == EMFILE || error == ENFILE) {
        conclude(candidate, OUTCOME_FAILED,
                 "not tried: this process has no descriptor to spare (see ulimit -n)");
        hooks_of(candidate)->short_of_descriptors(oob);
    } else if (error == EXDEV) {
        fail(candidate, OUTCOME_FAILED,
             "its route leaves by an interface that the network settings leave out");
    } else if (error == ECONNREFUSED && candidate->transport != CONTROL_TCP) {
        fail(candidate, OUTCOME_FAILED, "refused: nothing takes datagrams there");
    } else if (error == ECONNREFUSED) {
        fail(candidate, OUTCOME_REFUSED, "connection refused: nothing listens there");
    } else if (error == ETIMEDOUT && accepted && candidate->transport == CONTROL_TCP) {
        fail(candidate, OUTCOME_FAILED, "the call is accepted, and then nothing gets through");
    } else if (error == ETIMEDOUT) {
        attempt_time_out(candidate);
    } else if (error == ECONNRESET || error == ECONNABORTED || error == EPIPE) {
        conclude(candidate, OUTCOME_FAILED, "the connection was closed during the handshake");
    } else {
        fail(candidate, OUTCOME_FAILED, errno_text(error));
    }
}

static nanos inspect_segments(struct candidate *candidate, nanos now)
{
    const struct platform_calls *calls = oob_of(candidate)->platform->calls;
    const struct handshake_io *io = &candidate->io;
    if (!io->handshake.padded_length || io->handshake.received)
        return NEVER;
    if (now < candidate->inspect_at)
        return candidate->inspect_at;
    bool lacks = calls->lacks_segment(io->socket);
    if (!lacks || !candidate->lacked_segment) {
        candidate->lacked_segment = lacks;
        candidate->inspect_at = now + MAX(INSPECT_AFTER, (now - candidate->began) / 2);
        return candidate->inspect_at;
    }
    static const char words[] = "small packets get through, and large ones vanish " MTU_ADVICE;
    candidate->broke_off = true;
    if (mtu_lower(candidate, io->handshake.padded_length - 1)) {
        conclude(candidate, OUTCOME_FAILED, words);
        candidate->due = 0;
    } else {
        fail(candidate, OUTCOME_FAILED, words);
    }
    return NEVER;
}

/* Where the peer's host has accepted there is no deadline, since a stopped process is not an unreachable one.
 * A proxy may sit on a call that it could not pass on. */
nanos attempt_inspect(struct candidate *candidate, nanos now)
{
    if (candidate->attempt < ATTEMPT_HANDSHAKE || candidate->relayed)
        return NEVER;
    const struct oob *oob = oob_of(candidate);
    const struct settings *settings = oob->settings;
    nanos allowed =
        MAX(oob->platform->stall_timeout, MIN(settings->timeouts.handshake, settings->timeouts.peer / 3));
    nanos deadline = MAX(candidate->began, candidate->answered) + allowed;
    if (now >= deadline && proxy_may_accept(candidate)) {
        fail(candidate, OUTCOME_FAILED, PROXY_WORDS);
        return NEVER;
    }
    nanos next = inspect_segments(candidate, now);
    return now < deadline ? MIN(next, deadline) : next;
}

static void learn_of_path(struct candidate *candidate, struct socket *socket, const Wire__Answer *answer)
{
    struct peer *peer = candidate->dial->peer;
    if (candidate->transport != CONTROL_UD) {
        peer->proven = candidate->params.to;
        peer->proven_from = candidate->local;
    }
    if (!socket || socket->calls || socket->unix_domain)
        return;
    socket->proxied = answer->proxied;
    proxy_learn(candidate, answer->proxied);
    mtu_confirm(candidate);
    if (candidate_has_failed(candidate))
        reschedule_alike(candidate, 0);
}

static void succeed(struct candidate *candidate, const Wire__Answer *answer)
{
    struct dial *dial = candidate->dial;
    struct socket *socket = handshake_io_take(&candidate->io);
    struct connection *circuit =
        candidate->relayed ? hooks_of(candidate)->relay_open(candidate->circuit) : NULL;
    candidate->circuit = NULL;
    hooks_of(candidate)->accepted(dial->peer, answer);
    candidate->worked = true;
    candidate->refused = false;
    learn_of_path(candidate, socket, answer);
    dial_establish(dial, candidate->id, candidate->devices);
    conclude(candidate, OUTCOME_REACHED, "connected");
    candidate->backoff = 0;
    candidate->due = oob_now(oob_of(candidate)) + REDIAL_PAUSE;
    if (circuit)
        control_adopt(dial->peer, circuit, true);
    else
        dial_deliver(dial, candidate->id, candidate->devices, socket);
}

/* That the process lives does not keep it from being unreachable, if no transport for control reaches it. */
static void report_back(struct candidate *discovery, const Wire__Answer *answer)
{
    if (answer->card)
        candidates_discovered(discovery->dial, answer->card);
    conclude(discovery, OUTCOME_REACHED,
             "the process answers, but control messages do not go this way (see `control`)");
    if (transport_order_discovers(discovery))
        discovery->due = oob_now(oob_of(discovery)) + DISCOVERY_PAUSE;
}

static void heed(struct candidate *candidate, const Wire__Answer *answer)
{
    struct peer *peer = candidate->dial->peer;
    if (answer->reply == WIRE__REPLY__NOT_ME) {
        fail(candidate, OUTCOME_OTHER_PROCESS, answer->text);
        if (!*peer->job)
            peer->oob->dialling->hooks->named(peer, answer);
        return;
    }
    if (hooks_of(candidate)->is_outdated(peer, answer)) {
        conclude(candidate, OUTCOME_FAILED, "the answer came from an earlier start of the process");
        return;
    }
    if (candidate->discovering && answer->reply == WIRE__REPLY__LATER) {
        report_back(candidate, answer);
        return;
    }
    candidate->dial->heard = oob_now(peer->oob);
    candidate->broke_off = false;
    if (answer->device) {
        candidate->devices.remote = answer->device;
        candidate->devices.priority = priority_of_both(answer->priority, PATH_NORMAL);
    }
    if (answer->reply == WIRE__REPLY__ACCEPTED) {
        succeed(candidate, answer);
        return;
    }
    conclude(candidate, OUTCOME_REACHED, answer->text);
    if (answer->reply == WIRE__REPLY__REFUSED || answer->reply == WIRE__REPLY__EXPELLED)
        hooks_of(candidate)->refused(candidate->dial, answer); /* which may free the candidate */
}

void attempt_take_answer(struct candidate *candidate, const Wire__Answer *answer)
{
    if (answer && (!answer->card || card_is_sound(answer->card)))
        heed(candidate, answer);
    else
        fail(candidate, OUTCOME_FAILED, "its answer could not be read");
}

void attempt_relay_failed(struct candidate *candidate, const char *words)
{
    fail(candidate, OUTCOME_FAILED, words);
}

static void read_answer(struct candidate *candidate)
{
    struct iovec body = handshake_body(&candidate->io.handshake);
    Wire__Answer *answer = wire__answer__unpack(NULL, body.iov_len, body.iov_base);
    attempt_take_answer(candidate, answer);
    wire__answer__free_unpacked(answer, NULL);
}

static void take_refusal(struct candidate *candidate, enum handshake_result result)
{
    char words[sizeof candidate->words];
    handshake_describe_refusal(&candidate->io.handshake, result, words, sizeof words);
    if (result == HANDSHAKE_UNKNOWN_USER) /* which is also how a callee looks that has just hung up */
        fail(candidate, OUTCOME_FAILED, words);
    else
        fail(candidate, result == HANDSHAKE_VERSION ? OUTCOME_OTHER_VERSION : OUTCOME_OTHER_KEY, words);
}

/* A handshake that moves, however slowly, shows that the peer is there. As in dial_finds_host(), that does
 * not hold where the last attempt met another process, or for a discovery attempt. Nor is it progress to get
 * as far as one that broke off, as quickly. */
static void note_progress(struct candidate *candidate)
{
    nanos now = oob_now(oob_of(candidate));
    if (candidate->outcome < OUTCOME_OTHER_PROCESS && !candidate->discovering &&
        (!candidate->broke_off || now > candidate->began + SECOND))
        candidate->dial->heard = now;
}

static void take_message(struct candidate *candidate)
{
    int result = handshake_io_read(&candidate->io);
    if (result < 0) {
        break_off(candidate, -result);
    } else if (result == HANDSHAKE_NONCE) {
        candidate->attempt = ATTEMPT_READY;
        note_progress(candidate);
        transport_order_answered(candidate);
        timer_soon(&candidate->dial->timer);
    } else if (result == HANDSHAKE_PROVEN && candidate->attempt == ATTEMPT_COMMITTED) {
        read_answer(candidate);
    } else if (handshake_is_refusal(result)) {
        take_refusal(candidate, (enum handshake_result)result);
    } else if (result != HANDSHAKE_MORE) {
        fail(candidate, OUTCOME_FAILED, "what listens there is not Railhead");
    }
}

static void on_ready(void *owner)
{
    struct candidate *candidate = owner;
    if (candidate->attempt != ATTEMPT_CONNECTING) {
        take_message(candidate);
        return;
    }
    int error = handshake_io_send_nonce(&candidate->io);
    if (error) {
        break_off(candidate, -error);
        return;
    }
    nanos now = oob_now(oob_of(candidate));
    candidate->attempt = ATTEMPT_HANDSHAKE;
    candidate->lacked_segment = false;
    candidate->inspect_at = now + INSPECT_AFTER + 2 * (now - candidate->began);
    timer_hasten(&candidate->dial->timer, candidate->inspect_at);
}

void attempt_commit(struct candidate *candidate)
{
    candidate->attempt = ATTEMPT_COMMITTED;
    candidate->began = oob_now(oob_of(candidate));
    candidate->id = dial_new_id(candidate->dial);
    uint64_t established_ids[ESTABLISHED_MAX];
    Wire__Hello hello =
        hooks_of(candidate)->make_hello(candidate->dial, candidate->id, candidate->devices, established_ids);
    hello.discovery = candidate->discovering;
    if (candidate->relayed) {
        candidate->circuit = hooks_of(candidate)->relay_call(candidate, &hello);
        if (!candidate->circuit)
            attempt_relay_failed(candidate, "not tried: the server has not answered");
        return;
    }
    proxy_describe_end(candidate->io.socket, &hello);
    int error = handshake_io_send_proof(&candidate->io, &hello.base);
    if (error)
        break_off(candidate, -error);
}

static void on_resolved(void *owner, const struct resolved *resolved)
{
    struct candidate *candidate = owner;
    candidate->resolution = NULL;
    if (resolved->failure) {
        char words[sizeof candidate->words];
        snprintf(words, sizeof words, "the name does not resolve: %s", resolved->failure);
        fail(candidate, OUTCOME_FAILED, words);
        return;
    }
    candidate->backoff = retry_limit(candidate);
    conclude(candidate, OUTCOME_RESOLVED, "resolved");
    candidates_resolved(candidate, resolved);
}

/* Of all loopback addresses, every process's socket has the one. */
static int connect_datagrams(const struct candidate *candidate, struct socket **socket)
{
    const struct oob *oob = candidate->dial->peer->oob;
    const struct connect_params *params = &candidate->params;
    if (candidate->transport == CONTROL_UD)
        return demux_connect(oob->dialling->datagrams.ud, &(struct datagram_path){.ib = candidate->ib},
                             socket);
    struct datagram_path path = {
        .remote = address_is_loopback(&params->to) ? address_loopback(params->to.port) : params->to,
        .local = params->from,
        .device = *params->device ? candidate->devices.local : 0};
    return demux_connect(oob->dialling->datagrams.udp, &path, socket);
}

static int connect_to(struct candidate *candidate)
{
    struct oob *oob = oob_of(candidate);
    struct socket *socket = NULL;
    mtu_choose(candidate);
    int error = candidate->transport == CONTROL_TCP
                    ? oob->platform->calls->connect(oob->platform, &candidate->params, &socket)
                    : connect_datagrams(candidate, &socket);
    if (error)
        return error;
    candidate->local = socket->local;
    socket->ready = on_ready;
    socket->owner = candidate;
    handshake_io_begin(&candidate->io, oob->platform, socket, oob->keys, true);
    if (candidate->dial->purpose == WIRE__PURPOSE__SOCKET)
        candidate->io.handshake.medium = MEDIUM_OWN_SOCKET;

    /* TCP joins a socket to itself if the kernel picks the very port that nobody listens on yet. */
    if (!socket->calls && address_same(&socket->local, &socket->remote) &&
        socket->local.port == socket->remote.port)
        return -ECONNREFUSED;
    const struct interface *from = interfaces_find(&oob->interfaces, &socket->local);
    if (from && !from->allowed && !candidate->given && !socket_stays_on_host(socket))
        return -EXDEV;
    if (from && !candidate->devices.local) {
        candidate->devices.local = from->device;
        candidate->devices.priority = priority_of_both(candidate->devices.priority, from->priority);
        if (candidate->is_detour && !interface_reaches(from, &candidate->params.to))
            candidate->devices.priority = PATH_STANDBY;
    }
    return candidate->io.calls.watch(socket, SOCKET_WRITABLE);
}

void attempt_begin(struct candidate *candidate)
{
    struct platform *platform = oob_of(candidate)->platform;
    candidate->attempts++;
    candidate->discovering = transport_order_discovers(candidate);
    candidate->began = oob_now(oob_of(candidate));
    if (candidate->relayed) {
        candidate->attempt = ATTEMPT_READY;
        timer_soon(&candidate->dial->timer);
        return;
    }
    candidate->attempt = *candidate->host ? ATTEMPT_RESOLVING : ATTEMPT_CONNECTING;
    int error = *candidate->host ? platform->calls->resolve(platform, candidate->host, on_resolved, candidate,
                                                            &candidate->resolution)
                                 : connect_to(candidate);
    if (error)
        break_off(candidate, -error);
}
