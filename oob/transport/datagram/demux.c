#include "oob/transport/datagram/connection.h"

#include <errno.h>
#include <stdlib.h>

enum { DATAGRAMS_PER_TURN = 64 };

int hub_send(struct hub *hub, const struct track *track, const struct packet *packet, size_t length)
{
    uint8_t datagram[MTU_MOST];
    memset(datagram, 0, length);
    struct cursor cursor = cursor_over(datagram, sizeof datagram);
    packet_write(&cursor, packet);
    return hub->carrier->calls->send(hub->carrier, track, datagram,
                                     MAX(sizeof datagram - cursor.left, length));
}

/* ---- Conduits ---- */

static void tend(void *owner)
{
    struct conduit *conduit = owner;
    if (conduit->exchange)
        conduit_tend(conduit);
    else
        prelude_tend(conduit);
}

static struct conduit *find(const struct hub *hub, uint64_t number, bool dialled)
{
    return map_get(&hub->by_name, map_key(number, dialled));
}

static int add(struct hub *hub, const struct track *track, uint64_t number, bool dialled,
               struct conduit **added)
{
    struct carrier *carrier = hub->carrier;
    struct conduit *conduit = calloc(1, sizeof *conduit);
    int error = conduit && map_put(&hub->by_name, map_key(number, dialled), conduit) ? 0 : -ENOMEM;
    if (!error && carrier->calls->hold)
        error = carrier->calls->hold(carrier, track);
    if (error) {
        map_remove(&hub->by_name, map_key(number, dialled));
        free(conduit);
        return error;
    }
    *conduit = (struct conduit){.hub = hub, .number = number, .dialled = dialled, .track = *track};
    list_append(&hub->conduits, &conduit->node);
    list_init(&conduit->stirred);
    list_init(&conduit->lingering);
    timer_init(&conduit->timer, hub->timers, tend, conduit);
    *added = conduit;
    return 0;
}

void hub_forget(struct conduit *conduit)
{
    struct hub *hub = conduit->hub;
    if (hub->carrier->calls->release)
        hub->carrier->calls->release(hub->carrier, &conduit->track);
    map_remove(&hub->by_name, map_key(conduit->number, conduit->dialled));
    list_remove(&conduit->node);
    list_remove(&conduit->stirred);
    list_remove(&conduit->lingering);
    timer_stop(&conduit->timer);
    opening_free(&conduit->opening);
    seal_free(&conduit->seal);
    free(conduit);
}

int hub_connect(struct hub *hub, const struct track *track, struct socket **socket)
{
    struct platform *platform = hub->timers->platform;
    struct conduit *conduit = NULL;
    uint64_t number = 0;
    int error = platform->calls->random(platform, &number, sizeof number);
    if (!error)
        error = add(hub, track, number, true, &conduit);
    if (error)
        return error;
    prelude_begin(conduit, hub->carrier->mtu);
    *socket = &conduit->socket;
    return 0;
}

/* ---- Datagrams for no conduit. Each gets at most one answer, and never a larger. ---- */

static void send_reset(struct hub *hub, const struct track *track, const struct header *cause)
{
    hub_send(hub, track, &(struct packet){.header = {PACKET_RESET, !cause->from_dialler, cause->conduit}}, 0);
}

static void send_cookie(struct hub *hub, const struct track *track, uint64_t number)
{
    struct packet packet = {.header = {PACKET_COOKIE, false, number},
                            .slice.mtu = (uint16_t)hub->carrier->mtu};
    if (cookie_make(&hub->secret, track, number, hub_now(hub), packet.slice.cookie))
        hub_send(hub, track, &packet, 0);
}

/* Gives the conduit that the greeting begins, or NULL. */
static struct conduit *meet(struct hub *hub, const struct track *from, const struct packet *packet)
{
    struct track track = *from;
    uint64_t number = packet->header.conduit;
    enum welcome welcome = packet->slice.token ? WELCOME_NEVER : hub->owner.welcome(hub->owner.owner, &track);
    if (welcome == WELCOME_NEVER) {
        send_reset(hub, &track, &packet->header);
        return NULL;
    }
    if (!packet->slice.total ||
        !cookie_is_good(&hub->secret, &track, number, hub_now(hub), packet->slice.cookie)) {
        send_cookie(hub, &track, number);
        return NULL;
    }
    struct conduit *conduit = NULL;
    if (welcome == WELCOME_LATER || add(hub, &track, number, false, &conduit))
        return NULL;
    prelude_begin(conduit, MIN(hub->carrier->mtu, packet->slice.mtu));
    hub->owner.called(hub->owner.owner, &conduit->socket);
    return conduit;
}

/* ---- Receiving ---- */

/* Neither a reset nor an error from the network proves anything, so one that has keys asks the peer first. */
static void take_bad_news(struct conduit *conduit, int error)
{
    if (conduit->exchange)
        exchange_doubt(conduit->exchange, error, hub_now(conduit->hub));
    else
        conduit->error = error;
}

/* These two give the conduit that is to be tended, or NULL. */
static struct conduit *take_returned(struct hub *hub, const struct datagram *datagram)
{
    struct cursor cursor = cursor_over(datagram->bytes, datagram->length);
    struct header header;
    struct conduit *conduit =
        header_read(&cursor, &header) ? find(hub, header.conduit, header.from_dialler) : NULL;
    if (conduit && (!conduit->exchange || datagram->error == ECONNREFUSED))
        take_bad_news(conduit, datagram->error);
    return conduit;
}

static struct conduit *take(struct hub *hub, const struct datagram *datagram)
{
    struct packet packet;
    if (!packet_read(datagram->bytes, datagram->length, &packet))
        return NULL;
    const struct header *header = &packet.header;
    struct conduit *conduit = find(hub, header->conduit, !header->from_dialler);
    if (!conduit && header->kind == PACKET_GREETING && header->from_dialler)
        conduit = meet(hub, &datagram->track, &packet);
    else if (!conduit && header->kind == PACKET_SEALED)
        send_reset(hub, &datagram->track, header);
    if (!conduit)
        return NULL;

    if (header->kind == PACKET_RESET)
        take_bad_news(conduit, conduit->dialled && !conduit->opening.has_cookie ? ECONNREFUSED : ECONNRESET);
    else if (header->kind != PACKET_SEALED)
        prelude_take(conduit, &packet, datagram->length);
    else if (conduit->exchange)
        conduit_take(conduit, packet.number, datagram->bytes, datagram->length);
    return conduit;
}

/* Conduits are tended after the whole turn, so that one receipt answers several datagrams. */
static void on_ready(void *owner)
{
    struct hub *hub = owner;
    struct datagram datagram;
    for (int turn = 0; turn < DATAGRAMS_PER_TURN && hub->carrier->calls->receive(hub->carrier, &datagram);
         turn++) {
        struct conduit *conduit = datagram.error ? take_returned(hub, &datagram) : take(hub, &datagram);
        if (conduit)
            list_append_once(&hub->stirred, &conduit->stirred);
    }
    for (struct conduit *conduit; (conduit = list_pop(&hub->stirred, struct conduit, stirred));)
        tend(conduit);
}

int hub_new(struct timers *timers, struct carrier *carrier, const struct hub_owner *owner, struct hub **hub)
{
    struct cookie_secret secret;
    int error = timers->platform->calls->random(timers->platform, &secret, sizeof secret);
    struct hub *made = error ? NULL : malloc(sizeof *made);
    if (!made) {
        carrier->calls->close(carrier);
        return error ? error : -ENOMEM;
    }
    *made = (struct hub){.timers = timers, .carrier = carrier, .owner = *owner, .secret = secret};
    list_init(&made->conduits);
    list_init(&made->stirred);
    list_init(&made->lingering);
    list_init(&made->requests);
    carrier->ready = on_ready;
    carrier->owner = made;
    *hub = made;
    return 0;
}

void hub_free(struct hub *hub)
{
    if (!hub)
        return;
    list_for_each (conduit, &hub->conduits, struct conduit, node)
        hub_forget(conduit);
    map_free(&hub->by_name);
    hub->carrier->calls->close(hub->carrier);
    free(hub);
}
