/* A conduit before it has keys: a socket that is good for a handshake. */
#include "oob/transport/datagram/connection.h"

#include <errno.h>

#define LINGER SECOND /* for a dialler to fetch the rest of a refusal */

enum { TRIES_LEAST = 4, LINGERING_MAX = 256 };

static struct conduit *inside(struct socket *socket)
{
    return CONTAINER_OF(socket, struct conduit, socket);
}

static bool is_ready(const struct conduit *conduit)
{
    const struct opening *opening = &conduit->opening;
    if (conduit->closed || conduit->exchange || !conduit->watched)
        return false;
    return conduit->error || (conduit->watched & SOCKET_READABLE && opening_is_readable(opening)) ||
           (conduit->watched & SOCKET_WRITABLE && (opening->has_cookie || !conduit->dialled));
}

static void notify(struct conduit *conduit)
{
    while (is_ready(conduit))
        conduit->socket.ready(conduit->socket.owner);
}

static void send_reset(struct conduit *conduit)
{
    hub_send(conduit->hub, &conduit->track, &(struct packet){.header = conduit_header(conduit, PACKET_RESET)},
             0);
}

/* ---- The callee ---- */

void prelude_answer(struct conduit *conduit)
{
    if (!conduit->question)
        return;
    struct packet packet = {.header = conduit_header(conduit, PACKET_GREETING)};
    conduit->owes = !opening_answer(&conduit->opening, conduit->question, &packet.slice);
    conduit->question = 0;
    hub_send(conduit->hub, &conduit->track, &packet, 0);
}

/* A late copy of a first greeting can make new state under an old number. The token keeps the dialler from
 * going on with that, where its proof would seem to be of another key. */
static void take_question(struct conduit *conduit, const struct slice *slice, size_t length)
{
    if (slice->token && slice->token != conduit->opening.token) {
        if (!conduit->exchange)
            send_reset(conduit);
        return;
    }
    conduit->question = length;
    bool is_read = !conduit->exchange && !conduit->closed;
    opening_take_question(&conduit->opening, is_read ? slice : &(struct slice){.have = slice->have});
    notify(conduit);
    prelude_answer(conduit);
}

/* ---- The dialler ---- */

static void ask(struct conduit *conduit)
{
    struct opening *opening = &conduit->opening;
    nanos now = hub_now(conduit->hub);
    if (conduit->error || now < opening->due)
        return;
    if (opening->tries >= TRIES_LEAST &&
        now - opening->asking_since >= conduit->hub->timers->platform->patience) {
        conduit->error = ETIMEDOUT;
        return;
    }
    struct packet packet = {.header = conduit_header(conduit, PACKET_GREETING)};
    size_t length = opening_ask(opening, now, &packet.slice);
    conduit->error = -hub_send(conduit->hub, &conduit->track, &packet, length);
}

/* The owner hears at once, since the next datagram may need the keys that this one leads to. */
void prelude_take(struct conduit *conduit, const struct packet *packet, size_t length)
{
    if (!conduit->dialled) {
        if (packet->header.kind == PACKET_GREETING)
            take_question(conduit, &packet->slice, length);
    } else if (!conduit->exchange) {
        if (packet->header.kind == PACKET_COOKIE)
            opening_take_cookie(&conduit->opening, &packet->slice);
        else
            opening_take_answer(&conduit->opening, &packet->slice);
        notify(conduit);
    }
}

/* Its owner no longer counts it, so it has a limit and a deadline of its own. */
static void linger(struct conduit *conduit)
{
    struct hub *hub = conduit->hub;
    list_append_once(&hub->lingering, &conduit->lingering);
    if (conduit->owes && !conduit->error && hub_now(hub) < conduit->lingers_until &&
        list_length(&hub->lingering) <= LINGERING_MAX)
        conduit_tend_at(conduit, conduit->lingers_until);
    else
        hub_forget(conduit);
}

void prelude_tend(struct conduit *conduit)
{
    if (conduit->closed) {
        linger(conduit);
        return;
    }
    if (conduit->dialled)
        ask(conduit);
    notify(conduit);
    if (conduit->dialled && !conduit->closed && !conduit->exchange && !conduit->error)
        conduit_tend_at(conduit, conduit->opening.due);
}

/* ---- As a socket ---- */

static int watch(struct socket *socket, unsigned events)
{
    struct conduit *conduit = inside(socket);
    conduit->watched = events;
    if (is_ready(conduit))
        timer_soon(&conduit->timer);
    return 0;
}

static ssize_t read_bytes(struct socket *socket, void *bytes, size_t capacity)
{
    struct conduit *conduit = inside(socket);
    ssize_t moved = opening_read(&conduit->opening, bytes, capacity);
    return moved < 0 && conduit->error ? -conduit->error : moved;
}

static ssize_t write_bytes(struct socket *socket, const struct iovec *pieces, size_t count)
{
    struct conduit *conduit = inside(socket);
    if (conduit->error)
        return -conduit->error;
    ssize_t total = 0;
    for (size_t i = 0; i < count; i++) {
        ssize_t moved = opening_write(&conduit->opening, pieces[i].iov_base, pieces[i].iov_len);
        if (moved < 0)
            return moved;
        total += moved;
    }
    if (conduit->dialled)
        timer_soon(&conduit->timer);
    return total;
}

static void close_socket(struct socket *socket)
{
    struct conduit *conduit = inside(socket);
    if (conduit->dialled && conduit->opening.sent.length)
        send_reset(conduit);
    conduit->closed = true;
    conduit->lingers_until = hub_now(conduit->hub) + LINGER;
    timer_soon(&conduit->timer);
}

static const struct socket_calls calls = {watch, read_bytes, write_bytes, close_socket};

void prelude_begin(struct conduit *conduit, size_t mtu)
{
    conduit->socket =
        (struct socket){.local = conduit->track.local, .remote = conduit->track.remote, .calls = &calls};
    opening_init(&conduit->opening, mtu, conduit->dialled ? 0 : conduit->hub->last_token++ % UINT32_MAX + 1);
    if (conduit->dialled)
        timer_soon(&conduit->timer);
}
