#include "oob/status/probe.h"

#include "base/error.h"
#include "oob/auth/handshake_io.h"
#include "oob/naming/card.h"
#include "proto/control.pb-c.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_TURN (50 * MILLISECOND)

/* The first sockets wait for as long as it takes. Any further routes take turns with the others. */
enum { SOCKETS_KEPT = 16, SOCKETS_MOST = 32, DOUBLINGS_MOST = 5 };

struct probe {
    struct probe_params params;
    struct platform *platform;
    struct list targets;
    struct list queue;  /* trials that wait for a socket */
    struct list active; /* those that have one, oldest first */
    nanos turn_ends;
    struct timer review;
};

/* One address, or a name until it has resolved. */
struct target {
    struct list node;
    struct probe *probe;
    struct address to;
    struct resolution *resolution;
    struct list trials; /* the first leaves the route to the kernel */
    bool widened;       /* it has a trial for each other route too */
    bool doubtful;      /* it may well lead to another host */
    char label[CHANNEL_ADDRESS_MAX];
};

/* One route to a target. */
struct trial {
    struct list in_target;
    struct list node; /* in the queue, among the active, or in neither once it has failed */
    struct target *target;
    struct connect_params params;
    struct handshake_io io;
    unsigned turns;
    bool connected;
    Status__Cause cause;
    char words[160];
};

static void note(struct trial *trial, Status__Cause cause, const char *words)
{
    trial->cause = cause;
    text_copy(trial->words, sizeof trial->words, words);
}

static void fail(struct trial *trial, Status__Cause cause, const char *words)
{
    note(trial, cause, words);
    handshake_io_close(&trial->io);
    list_remove(&trial->node);
    timer_soon(&trial->target->probe->review);
}

static void break_off(struct trial *trial, int error)
{
    if (error == ECONNREFUSED)
        fail(trial, STATUS__CAUSE__DEAD, "connection refused: nothing listens there");
    else if (error == EMFILE || error == ENFILE || error == ENOMEM)
        fail(trial, STATUS__CAUSE__UNKNOWN, errno_text(error));
    else
        fail(trial, STATUS__CAUSE__UNREACHABLE, errno_text(error));
}

static void target_free(struct target *target)
{
    if (target->resolution)
        target->probe->platform->calls->resolve_cancel(target->resolution);
    list_for_each (trial, &target->trials, struct trial, in_target) {
        handshake_io_close(&trial->io);
        list_remove(&trial->node);
        free(trial);
    }
    list_remove(&target->node);
    free(target);
}

static void free_targets(struct probe *probe)
{
    list_for_each (target, &probe->targets, struct target, node)
        target_free(target);
    timer_stop(&probe->review);
}

/* ---- One trial ---- */

static void take_answer(struct trial *trial)
{
    struct probe *probe = trial->target->probe;
    struct iovec body = handshake_body(&trial->io.handshake);
    Wire__Answer *answer = wire__answer__unpack(NULL, body.iov_len, body.iov_base);
    struct socket *socket = NULL;
    if (!answer)
        fail(trial, STATUS__CAUSE__DENIED, "its answer could not be read");
    else if (answer->reply == WIRE__REPLY__ACCEPTED)
        socket = handshake_io_take(&trial->io);
    else
        fail(trial, answer->reply == WIRE__REPLY__NOT_ME ? STATUS__CAUSE__DEAD : STATUS__CAUSE__DENIED,
             answer->text);
    wire__answer__free_unpacked(answer, NULL);
    if (!socket)
        return;
    free_targets(probe);
    probe->params.ended(probe->params.owner, socket);
}

static int send_hello(struct trial *trial)
{
    const struct probe_params *params = &trial->target->probe->params;
    Wire__Hello hello = WIRE__HELLO__INIT;
    hello.purpose = WIRE__PURPOSE__STATUS;
    hello.callee_job = (char *)params->job;
    hello.callee_rank = params->rank;
    hello.callee_incarnation = params->incarnation;
    return handshake_io_send_proof(&trial->io, &hello.base);
}

static void on_ready(void *owner)
{
    struct trial *trial = owner;
    int result = trial->connected ? handshake_io_read(&trial->io) : handshake_io_send_nonce(&trial->io);
    trial->connected |= result >= 0;
    if (result == HANDSHAKE_NONCE)
        result = send_hello(trial);

    char words[sizeof trial->words];
    if (result < 0) {
        break_off(trial, -result);
    } else if (result == HANDSHAKE_MORE) {
        note(trial, STATUS__CAUSE__SILENT, "the host takes the call, but the process does not answer");
    } else if (result == HANDSHAKE_PROVEN) {
        take_answer(trial);
    } else if (handshake_is_refusal(result)) {
        handshake_describe_refusal(&trial->io.handshake, (enum handshake_result)result, words, sizeof words);
        fail(trial, STATUS__CAUSE__DENIED, words);
    } else {
        fail(trial, STATUS__CAUSE__DEAD, "what listens there is not Railhead");
    }
}

static int connect_to(struct trial *trial)
{
    const struct probe *probe = trial->target->probe;
    struct platform *platform = probe->platform;
    struct socket *socket = NULL;
    int error = platform->calls->connect(platform, &trial->params, &socket);
    if (error)
        return error;
    socket->ready = on_ready;
    socket->owner = trial;
    handshake_io_begin(&trial->io, platform, socket, probe->params.keys, true);
    return platform->calls->watch(socket, SOCKET_WRITABLE);
}

/* ---- Targets, and the routes to them ---- */

static struct trial *add_trial(struct target *target, struct connect_params params)
{
    struct trial *trial = calloc(1, sizeof *trial);
    if (!trial)
        return NULL;
    trial->target = target;
    trial->params = params;
    note(trial, STATUS__CAUSE__UNREACHABLE, "not tried yet");
    list_append(&target->trials, &trial->in_target);
    list_append(&target->probe->queue, &trial->node);
    return trial;
}

static struct trial *first_trial(const struct target *target)
{
    return list_first(&target->trials, struct trial, in_target);
}

static bool has_device(const struct target *target, const char *device)
{
    list_for_each (trial, &target->trials, struct trial, in_target)
        if (!strcmp(trial->params.device, device))
            return true;
    return false;
}

/* A routing rule may ask for a source address or for a device, and a link-local address means nothing without
 * a device. */
static void add_routes_from(struct target *target, const struct interface *interface)
{
    const struct address *own = &interface->address;
    bool link_local = address_is_link_local(&target->to);
    if (!interface->up || own->length != target->to.length || address_is_loopback(own) ||
        address_is_link_local(own) != link_local)
        return;
    struct connect_params params = {.to = target->to};
    if (!link_local)
        add_trial(target, (struct connect_params){.to = target->to, .from = *own});
    text_copy(params.device, sizeof params.device, interface->name);
    if (!has_device(target, params.device))
        add_trial(target, params);
}

/* A host that accepts or refuses has been reached, so another route would tell no more. */
static bool wants_other_routes(const struct target *target, bool turn_ended)
{
    const struct trial *plain = first_trial(target);
    if (target->widened || !target->to.length || address_is_loopback(&target->to) || !plain->turns ||
        plain->connected || plain->cause != STATUS__CAUSE__UNREACHABLE)
        return false;
    return turn_ended || list_empty(&plain->node);
}

static void widen(struct probe *probe, bool turn_ended)
{
    struct interfaces interfaces = {0};
    list_for_each (target, &probe->targets, struct target, node) {
        if (!wants_other_routes(target, turn_ended))
            continue;
        target->widened = true;
        if (!interfaces.items && probe->platform->calls->interfaces(probe->platform, &interfaces))
            continue;
        for (size_t i = 0; i < interfaces.count; i++)
            add_routes_from(target, &interfaces.items[i]);
    }
    free(interfaces.items);
}

static void on_resolved(void *owner, const struct resolved *resolved)
{
    struct target *target = owner;
    target->resolution = NULL;
    if (resolved->failure) {
        struct trial *trial = first_trial(target);
        char words[sizeof trial->words];
        snprintf(words, sizeof words, "the name does not resolve: %s", resolved->failure);
        fail(trial, STATUS__CAUSE__UNREACHABLE, words);
        return;
    }
    for (size_t i = 0; i < resolved->count; i++)
        probe_add(target->probe, "", address_to_call(resolved->addresses[i], target->to.port));
    timer_soon(&target->probe->review);
    target_free(target);
}

static void resolve(struct target *target, const char *host)
{
    struct platform *platform = target->probe->platform;
    struct trial *trial = first_trial(target);
    snprintf(target->label, sizeof target->label, "%.56s:%u", host, target->to.port);
    list_remove(&trial->node);
    note(trial, STATUS__CAUSE__UNREACHABLE, "the name has not resolved");
    int error = platform->calls->resolve(platform, host, on_resolved, target, &target->resolution);
    if (error)
        break_off(trial, -error);
}

static void add_target(struct probe *probe, const char *host, struct address address, bool doubtful)
{
    struct target *target = malloc(sizeof *target);
    if (!target)
        return;
    *target = (struct target){.probe = probe, .to = address, .doubtful = doubtful};
    list_init(&target->trials);
    list_append(&probe->targets, &target->node);
    if (!add_trial(target, (struct connect_params){.to = address}))
        target_free(target);
    else if (address.length)
        text_copy(target->label, sizeof target->label, address_format(&address).text);
    else
        resolve(target, host);
}

void probe_add(struct probe *probe, const char *host, struct address address)
{
    add_target(probe, host, address, false);
}

static bool is_own(const struct interfaces *interfaces, const struct address *address)
{
    return address_is_loopback(address) || interfaces_find(interfaces, address);
}

/* A contact without a device was advertised, and may be any address at all. */
static bool has_foreign_interface(const Wire__Card *card, const struct interfaces *interfaces)
{
    for (size_t i = 0; i < card->n_contacts; i++) {
        struct address address = contact_address(card, card->contacts[i]);
        if (card->contacts[i]->device && address.length && !is_own(interfaces, &address))
            return true;
    }
    return false;
}

/* An address that this host has too leads to another host only by mistake. But hosts that were cloned from
 * one snapshot claim the same network, and look just like one host whose addresses have changed. */
void probe_add_card(struct probe *probe, const Wire__Card *card, const struct interfaces *interfaces)
{
    bool same_network = card->network == probe->platform->host.network;
    bool here = same_network && !has_foreign_interface(card, interfaces);
    for (size_t i = 0; i < card->n_contacts; i++) {
        struct address address = contact_address(card, card->contacts[i]);
        bool own = is_own(interfaces, &address);
        if (!own || same_network || !card->network)
            add_target(probe, card->contacts[i]->host, address, same_network && own != here);
    }
}

void probe_add_uri(struct probe *probe, const struct uri *uri)
{
    for (size_t i = 0; i < uri->count; i++)
        probe_add(probe, uri->locations[i].host, uri->locations[i].address);
}

/* ---- Taking turns ---- */

static void requeue_stalled(struct probe *probe)
{
    size_t place = 0;
    list_for_each (trial, &probe->active, struct trial, node) {
        if (place++ < SOCKETS_KEPT || trial->connected)
            continue;
        handshake_io_close(&trial->io);
        list_remove(&trial->node);
        list_append(&probe->queue, &trial->node);
    }
}

/* Each time round, a turn lasts twice as long, so that a slow path gets through in the end. */
static void start_trials(struct probe *probe, nanos now)
{
    while (!list_empty(&probe->queue) && list_length(&probe->active) < SOCKETS_MOST) {
        struct trial *trial = list_pop(&probe->queue, struct trial, node);
        list_append(&probe->active, &trial->node);
        probe->turn_ends = now + (FIRST_TURN << MIN(trial->turns, DOUBLINGS_MOST));
        trial->turns++;
        note(trial, STATUS__CAUSE__UNREACHABLE, "no answer");
        int error = connect_to(trial);
        if (error)
            break_off(trial, -error);
    }
}

static bool is_under_way(const struct probe *probe)
{
    list_for_each (target, &probe->targets, struct target, node)
        if (target->resolution || wants_other_routes(target, true))
            return true;
    return !list_empty(&probe->active);
}

static void review(void *owner)
{
    struct probe *probe = owner;
    nanos now = timers_now(probe->params.timers);
    bool turn_ended = now >= probe->turn_ends;
    widen(probe, turn_ended);
    if (turn_ended && !list_empty(&probe->queue) && list_length(&probe->active) == SOCKETS_MOST)
        requeue_stalled(probe);
    start_trials(probe, now);
    if (!is_under_way(probe))
        probe->params.ended(probe->params.owner, NULL);
    else if (now < probe->turn_ends)
        timer_hasten(&probe->review, probe->turn_ends);
}

struct probe *probe_new(const struct probe_params *params)
{
    struct probe *probe = malloc(sizeof *probe);
    if (!probe)
        return NULL;
    *probe = (struct probe){.params = *params, .platform = params->timers->platform};
    list_init(&probe->targets);
    list_init(&probe->queue);
    list_init(&probe->active);
    timer_init(&probe->review, params->timers, review, probe);
    timer_soon(&probe->review);
    return probe;
}

void probe_free(struct probe *probe)
{
    if (probe)
        free_targets(probe);
    free(probe);
}

/* A path that leads nowhere says the least about the process, and one on which it fails to answer the
 * most. */
static int weight_of(Status__Cause cause)
{
    static const int weights[] = {[STATUS__CAUSE__UNREACHABLE] = 1,
                                  [STATUS__CAUSE__DEAD] = 2,
                                  [STATUS__CAUSE__DENIED] = 3,
                                  [STATUS__CAUSE__SILENT] = 4};
    return weights[cause];
}

/* Of routes that lead nowhere, one that is still open says more than one that the kernel turned down. */
static const struct trial *most_telling(const struct target *target)
{
    const struct trial *best = first_trial(target);
    list_for_each (trial, &target->trials, struct trial, in_target)
        if (weight_of(trial->cause) > weight_of(best->cause) ||
            (trial->cause == best->cause && trial->io.socket && list_empty(&best->node)))
            best = trial;
    return best;
}

static bool has_untried(const struct probe *probe)
{
    list_for_each (trial, &probe->queue, struct trial, node)
        if (!trial->turns)
            return true;
    return false;
}

Status__Cause probe_explain(const struct probe *probe, rh_error *why)
{
    Status__Cause cause = STATUS__CAUSE__UNKNOWN;
    list_for_each (target, &probe->targets, struct target, node) {
        const struct trial *trial = most_telling(target);
        if (target->doubtful && trial->cause != STATUS__CAUSE__SILENT)
            continue;
        error_append(why, "%s%s: %s", *why->message ? "\n" : "", target->label, trial->words);
        if (weight_of(trial->cause) > weight_of(cause))
            cause = trial->cause;
    }
    return cause != STATUS__CAUSE__SILENT && has_untried(probe) ? STATUS__CAUSE__UNKNOWN : cause;
}
