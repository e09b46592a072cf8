#include "oob/status/probe.h"

#include "base/error.h"
#include "oob/greeting.h"
#include "proto/control.pb-c.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

struct probe {
    struct probe_order order;
    struct platform *platform;
    struct list trials;
    struct timer review;
};

/* One address, or a name until it has resolved. */
struct trial {
    struct list node;
    struct probe *probe;
    struct address to;
    struct resolution *resolution;
    struct greeting greeting;
    bool connected;
    Status__Fate fate;
    char label[CHANNEL_ADDRESS_MAX];
    char words[160];
};

static void note(struct trial *trial, Status__Fate fate, const char *words)
{
    trial->fate = fate;
    text_copy(trial->words, sizeof trial->words, words);
}

static void fail(struct trial *trial, Status__Fate fate, const char *words)
{
    note(trial, fate, words);
    greeting_close(&trial->greeting);
    timer_soon(&trial->probe->review);
}

static void break_off(struct trial *trial, int error)
{
    if (error == ECONNREFUSED)
        fail(trial, STATUS__FATE__DEAD, "connection refused: nothing listens there");
    else if (error == EMFILE || error == ENFILE || error == ENOMEM)
        fail(trial, STATUS__FATE__UNKNOWN, errno_text(error));
    else
        fail(trial, STATUS__FATE__UNREACHABLE, errno_text(error));
}

static void trial_free(struct trial *trial)
{
    if (trial->resolution)
        trial->probe->platform->calls->resolve_cancel(trial->resolution);
    greeting_close(&trial->greeting);
    list_remove(&trial->node);
    free(trial);
}

static void free_trials(struct probe *probe)
{
    list_for_each (trial, &probe->trials, struct trial, node)
        trial_free(trial);
    timer_stop(&probe->review);
}

static void take_answer(struct trial *trial)
{
    struct probe *probe = trial->probe;
    struct iovec body = handshake_body(&trial->greeting.handshake);
    Wire__Answer *answer = wire__answer__unpack(NULL, body.iov_len, body.iov_base);
    struct socket *socket = NULL;
    if (!answer)
        fail(trial, STATUS__FATE__DENIED, "its answer could not be read");
    else if (answer->reply == WIRE__REPLY__ACCEPTED)
        socket = greeting_take(&trial->greeting);
    else
        fail(trial, answer->reply == WIRE__REPLY__NOT_ME ? STATUS__FATE__DEAD : STATUS__FATE__DENIED,
             answer->text);
    wire__answer__free_unpacked(answer, NULL);
    if (!socket)
        return;
    free_trials(probe);
    probe->order.ended(probe->order.owner, socket);
}

static int send_hello(struct trial *trial)
{
    const struct probe_order *order = &trial->probe->order;
    Wire__Hello hello = WIRE__HELLO__INIT;
    hello.purpose = WIRE__PURPOSE__STATUS;
    hello.callee_job = (char *)order->job;
    hello.callee_rank = order->rank;
    hello.callee_incarnation = order->incarnation;
    return greeting_send_proof(&trial->greeting, &hello.base);
}

static void on_ready(void *owner)
{
    struct trial *trial = owner;
    int result = trial->connected ? greeting_read(&trial->greeting) : greeting_send_nonce(&trial->greeting);
    trial->connected = true;
    if (result == HANDSHAKE_NONCE)
        result = send_hello(trial);

    char words[sizeof trial->words];
    if (result < 0) {
        break_off(trial, -result);
    } else if (result == HANDSHAKE_MORE) {
        note(trial, STATUS__FATE__SILENT, "the host takes the call, but the process does not answer");
    } else if (result == HANDSHAKE_PROVEN) {
        take_answer(trial);
    } else if (handshake_is_refusal(result)) {
        handshake_describe_refusal(&trial->greeting.handshake, (enum handshake_result)result, words,
                                   sizeof words);
        fail(trial, STATUS__FATE__DENIED, words);
    } else {
        fail(trial, STATUS__FATE__DEAD, "what listens there is not Railhead");
    }
}

static int connect_to(struct trial *trial)
{
    struct platform *platform = trial->probe->platform;
    struct socket *socket = NULL;
    int error = platform->calls->connect(platform, &(struct route){.to = trial->to}, &socket);
    if (error)
        return error;
    socket->ready = on_ready;
    socket->owner = trial;
    greeting_begin(&trial->greeting, platform, socket, trial->probe->order.keys, true);
    return platform->calls->watch(socket, SOCKET_WRITABLE);
}

static void on_resolved(void *owner, const struct resolved *resolved)
{
    struct trial *trial = owner;
    trial->resolution = NULL;
    if (resolved->failure) {
        char words[sizeof trial->words];
        snprintf(words, sizeof words, "the name does not resolve: %s", resolved->failure);
        fail(trial, STATUS__FATE__UNREACHABLE, words);
        return;
    }
    for (size_t i = 0; i < resolved->count; i++)
        probe_add(trial->probe, "", address_to_call(resolved->addresses[i], trial->to.port));
    timer_soon(&trial->probe->review);
    trial_free(trial);
}

void probe_add(struct probe *probe, const char *host, struct address address)
{
    struct trial *trial = calloc(1, sizeof *trial);
    if (!trial)
        return;
    trial->probe = probe;
    trial->to = address;
    list_append(&probe->trials, &trial->node);
    if (address.length)
        text_copy(trial->label, sizeof trial->label, address_format(&address).text);
    else
        snprintf(trial->label, sizeof trial->label, "%.56s:%u", host, address.port);
    note(trial, STATUS__FATE__UNREACHABLE, address.length ? "no answer" : "the name has not resolved");
    int error = address.length ? connect_to(trial)
                               : probe->platform->calls->resolve(probe->platform, host, on_resolved, trial,
                                                                 &trial->resolution);
    if (error)
        break_off(trial, -error);
}

void probe_add_uri(struct probe *probe, const struct uri *uri)
{
    for (size_t i = 0; i < uri->count; i++)
        probe_add(probe, uri->locations[i].host, uri->locations[i].address);
}

static void review(void *owner)
{
    struct probe *probe = owner;
    list_for_each (trial, &probe->trials, struct trial, node)
        if (trial->resolution || trial->greeting.socket)
            return;
    probe->order.ended(probe->order.owner, NULL);
}

struct probe *probe_new(const struct probe_order *order)
{
    struct probe *probe = malloc(sizeof *probe);
    if (!probe)
        return NULL;
    probe->order = *order;
    probe->platform = order->timers->platform;
    list_init(&probe->trials);
    timer_init(&probe->review, order->timers, review, probe);
    timer_soon(&probe->review);
    return probe;
}

void probe_free(struct probe *probe)
{
    if (probe)
        free_trials(probe);
    free(probe);
}

/* A path that leads nowhere says the least about the process, and one on which it fails to answer the
 * most. */
static int weight_of(Status__Fate fate)
{
    static const int weights[] = {[STATUS__FATE__UNREACHABLE] = 1,
                                  [STATUS__FATE__DEAD] = 2,
                                  [STATUS__FATE__DENIED] = 3,
                                  [STATUS__FATE__SILENT] = 4};
    return weights[fate];
}

Status__Fate probe_explain(const struct probe *probe, rh_error *why)
{
    Status__Fate fate = STATUS__FATE__UNKNOWN;
    list_for_each (trial, &probe->trials, struct trial, node) {
        error_append(why, "%s%s: %s", *why->message ? "\n" : "", trial->label, trial->words);
        if (weight_of(trial->fate) > weight_of(fate))
            fate = trial->fate;
    }
    return fate;
}
