#include "oob/listen/state.h"

#include "base/hash.h"

#include <stdlib.h>
#include <string.h>

#define FAIR_CHANCE SECOND /* a caller is not dropped for want of room before it has had this */
#define COMPLAINT_PERIOD (60 * SECOND)

enum { CALLERS_MAX = 256, OVERLOAD_CALLERS = 8, COMPLAINTS_PER_PERIOD = 10 };

struct caller {
    struct list node;
    struct oob *oob;
    struct handshake_io io;
    uint32_t device; /* 0 if unknown */
    enum path_priority priority;
    nanos since; /* its call, or its latest step */
};

static void caller_free(struct caller *caller)
{
    handshake_io_close(&caller->io);
    list_remove(&caller->node);
    caller->oob->listening->callers.count--;
    free(caller);
}

static void turn_away(struct caller *caller)
{
    caller->oob->listening->callers.strays++;
    caller_free(caller);
}

/* Of those that have had `time`. Returns when the next one will have. */
static nanos turn_away_slow(struct oob *oob, nanos time)
{
    list_for_each (caller, &oob->listening->callers.all, struct caller, node) {
        if (oob_now(oob) < caller->since + time)
            return caller->since + time;
        turn_away(caller);
    }
    return NEVER;
}

static void on_deadline(void *owner)
{
    struct oob *oob = owner;
    timer_set(&oob->listening->callers.deadline, turn_away_slow(oob, oob->settings->timeouts.handshake));
}

void callers_init(struct oob *oob)
{
    list_init(&oob->listening->callers.all);
    timer_init(&oob->listening->callers.deadline, &oob->timers, on_deadline, oob);
}

void callers_free(struct oob *oob)
{
    list_for_each (caller, &oob->listening->callers.all, struct caller, node)
        caller_free(caller);
}

bool callers_have_room(struct oob *oob)
{
    if (oob->listening->callers.count >= CALLERS_MAX)
        turn_away_slow(oob, FAIR_CHANCE);
    return oob->listening->callers.count < CALLERS_MAX;
}

bool callers_overload(const struct oob *oob)
{
    return oob->listening->callers.count >= OVERLOAD_CALLERS || oob->listening->resume.due != NEVER;
}

void callers_make_room(struct oob *oob)
{
    turn_away_slow(oob, FAIR_CHANCE);
    oob->listening->hooks->shed_connections(oob);
    if (!oob->leaving)
        oob->callbacks.descriptors_short(oob->callbacks.user);
}

void callers_complain(struct oob *oob, const rh_error *why)
{
    struct callers *callers = &oob->listening->callers;
    uint64_t hash = bytes_hash(why->message, strlen(why->message));
    if (oob_now(oob) >= callers->next_complaint) {
        callers->next_complaint = oob_now(oob) + COMPLAINT_PERIOD;
        callers->complaints = 0;
    } else if (hash == callers->last_complaint || callers->complaints >= COMPLAINTS_PER_PERIOD) {
        return;
    }
    callers->complaints++;
    callers->last_complaint = hash;
    log_warn(oob->log, "%s", why->message);
}

static void reject(struct caller *caller, enum handshake_result result)
{
    char words[128];
    handshake_describe_refusal(&caller->io.handshake, result, words, sizeof words);
    struct address from = address_with_port(caller->io.socket->remote, 0);
    rh_error why;
    error_set(&why, RH_DENIED, "refused a caller from %s: %s",
              from.length ? address_format(&from).text : "the fabric", words);

    /* Once all ranks are there, such a caller is none of them, and no concern of the job's user. Another
     * version is, since it tells of an upgrade that is half done. */
    if (!caller->oob->joined || oob_is_open(caller->oob) || result == HANDSHAKE_VERSION)
        callers_complain(caller->oob, &why);
    caller->oob->listening->hooks->rejected(caller->oob, &why);
    handshake_io_send_rejection(&caller->io);
    turn_away(caller);
}

/* An address at which this process has reached it says more, since it has the port too. */
static void note_call(struct peer *peer, const struct socket *socket)
{
    peer->proxied |= socket->proxied;
    if (!peer->proxied && !peer->direct.length && !socket->calls && !socket->unix_domain)
        peer->direct = socket->remote;
    if (!socket->remote.length || (peer->proven.port && address_same(&peer->proven, &socket->remote)))
        return;
    peer->proven = address_with_port(socket->remote, 0);
    peer->proven_from = socket->local;
}

static void answer_hello(struct caller *caller, const Wire__Hello *hello)
{
    struct oob *oob = caller->oob;
    struct socket *socket = caller->io.socket;
    struct device_pair devices = {
        .local = socket->unix_domain ? DEVICE_SHM : caller->device,
        .remote = hello->device,
        .priority = priority_of_both(hello->priority, caller->priority),
    };
    struct admission admission;

    Wire__Answer answer = oob->listening->hooks->admit(oob, hello, devices, &admission);
    socket->proxied = proxy_is_between(socket, hello);
    answer.proxied = socket->proxied;
    int error = handshake_io_send_proof(&caller->io, &answer.base);

    struct dial *dial = admission.dial;
    if (dial && error) {
        dial_forget(dial, hello->id);
    } else if (dial) {
        note_call(dial->peer, socket);
        dial_deliver(dial, hello->id, devices, handshake_io_take(&caller->io));
    }
}

static bool medium_serves(enum medium medium, Wire__Purpose purpose)
{
    if (medium == MEDIUM_OWN_SOCKET || purpose == WIRE__PURPOSE__SOCKET)
        return medium == MEDIUM_OWN_SOCKET && purpose == WIRE__PURPOSE__SOCKET;
    return medium == MEDIUM_TCP ||
           purpose == (medium == MEDIUM_UNIX ? WIRE__PURPOSE__RAIL : WIRE__PURPOSE__CONTROL);
}

static void take_hello(struct caller *caller)
{
    struct iovec body = handshake_body(&caller->io.handshake);
    Wire__Hello *hello = wire__hello__unpack(NULL, body.iov_len, body.iov_base);
    if (!hello || !medium_serves(caller->io.handshake.medium, hello->purpose))
        caller->oob->listening->callers.strays++;
    else if (hello->purpose == WIRE__PURPOSE__STATUS)
        caller->oob->listening->hooks->status_asked(caller->oob, &caller->io, hello);
    else
        answer_hello(caller, hello);
    wire__hello__free_unpacked(hello, NULL);
    caller_free(caller);
}

/* Each of a handshake's few steps gets the whole time, since one on an overloaded host can take seconds. */
static void note_step(struct caller *caller)
{
    caller->since = oob_now(caller->oob);
    list_remove(&caller->node);
    list_append(&caller->oob->listening->callers.all, &caller->node);
}

static void on_ready(void *owner)
{
    struct caller *caller = owner;
    bool securing = caller->io.securing;
    int result = handshake_io_read(&caller->io);
    if (result == HANDSHAKE_NONCE || securing != caller->io.securing)
        note_step(caller);
    if (result == HANDSHAKE_NONCE)
        result = handshake_io_send_nonce(&caller->io);
    if (result == HANDSHAKE_MORE)
        return;
    if (result == HANDSHAKE_PROVEN)
        take_hello(caller);
    else if (handshake_is_refusal(result))
        reject(caller, (enum handshake_result)result);
    else if (result < 0 && caller->io.handshake.received)
        caller_free(caller); /* as the loser of a peer's race does */
    else
        turn_away(caller);
}

void caller_accept(struct oob *oob, struct socket *socket, const struct interface *device)
{
    struct caller *caller = calloc(1, sizeof *caller);
    if (!caller) {
        (socket->calls ? socket->calls->close : oob->platform->calls->close)(socket);
        return;
    }
    caller->oob = oob;
    const struct interface *interface = device ? device : interfaces_find(&oob->interfaces, &socket->local);
    caller->device = interface ? interface->device : 0;
    caller->priority = interface ? interface->priority : PATH_NORMAL;
    caller->since = oob_now(oob);
    socket->ready = on_ready;
    socket->owner = caller;
    handshake_io_begin(&caller->io, oob->platform, socket, oob->keys, false);
    list_append(&oob->listening->callers.all, &caller->node);
    oob->listening->callers.count++;
    timer_hasten(&oob->listening->callers.deadline, caller->since + oob->settings->timeouts.handshake);
    if (caller->io.calls.watch(socket, SOCKET_READABLE))
        caller_free(caller);
}
