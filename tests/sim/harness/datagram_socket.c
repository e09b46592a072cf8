/* UDP sockets and UD queue pairs. A host's LID is its number, and its fabric goes through its first device.
 * Only UDP says when nobody is there, as ICMP does. */
#include "base/error.h"
#include "oob/transport/datagram_socket.h"
#include "world.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define LATENCY (40 * MICROSECOND)

enum { WAITING_MAX = 256 };

struct sim_carrier {
    struct carrier carrier;
    struct list node;
    struct sim_process *process;
    struct address at; /* none if it is a queue pair */
    struct list waiting;
    size_t waiting_count;
    struct sim_datagram *lent;
    struct sim_event wake;
};

struct sim_datagram {
    struct list node;
    struct sim_event arrival;
    struct sim_path path;
    struct address to;
    struct fabric_address to_fabric;
    struct datagram datagram;
    uint8_t bytes[];
};

static struct sim_carrier *inside(struct carrier *carrier)
{
    return CONTAINER_OF(carrier, struct sim_carrier, carrier);
}

static void wake(void *owner)
{
    struct sim_carrier *self = owner;
    if (self->process->stopped || list_empty(&self->waiting))
        return;
    self->process->sim->counters.wakes++;
    self->carrier.ready(self->carrier.owner);
    if (!list_empty(&self->waiting))
        sim_schedule(self->process->sim, &self->wake, MICROSECOND);
}

void carriers_stir(struct sim_host *host)
{
    list_for_each (carrier, &host->carriers, struct sim_carrier, node)
        if (!carrier->wake.place && !list_empty(&carrier->waiting))
            sim_schedule(host->sim, &carrier->wake, 2 * MICROSECOND);
}

/* ---- On the wire ---- */

static struct sim_carrier *find(struct sim_host *host, const struct address *at,
                                const struct fabric_address *fabric)
{
    list_for_each (carrier, &host->carriers, struct sim_carrier, node) {
        bool address =
            address_is_wildcard(&carrier->at) || address_is_wildcard(at) || address_same(&carrier->at, at);
        if (at->length ? address && carrier->at.port == at->port
                       : fabric_same(&carrier->carrier.fabric, fabric))
            return carrier;
    }
    return NULL;
}

static void launch(struct sim_datagram *flying)
{
    struct sim *sim = flying->path.from->host->sim;
    nanos delay = LATENCY;
    if (sim_random(sim, 100) < sim->weather.reordered)
        delay += (nanos)sim_random(sim, (uint64_t)sim->weather.delay + 1);
    list_append(&sim->flying, &flying->node);
    sim_schedule(sim, &flying->arrival, delay);
}

static void send_back(struct sim_datagram *flying)
{
    struct track *track = &flying->datagram.track;
    flying->path = (struct sim_path){flying->path.to, flying->path.from};
    flying->to = track->remote;
    flying->datagram.error = ECONNREFUSED;
    launch(flying);
}

static void arrive(void *owner)
{
    struct sim_datagram *flying = owner;
    struct sim_host *host = flying->path.to->host;
    list_remove(&flying->node);
    bool passes = sim_passes(flying->path) && !host->drops_datagrams &&
                  sim_random(host->sim, 100) >= host->sim->weather.lost;
    struct sim_carrier *carrier = passes ? find(host, &flying->to, &flying->to_fabric) : NULL;
    if (passes && !carrier && flying->to.length && !flying->datagram.error) {
        send_back(flying);
    } else if (carrier && carrier->waiting_count < WAITING_MAX &&
               flying->datagram.length <= carrier->carrier.mtu) {
        list_append(&carrier->waiting, &flying->node);
        carrier->waiting_count++;
        carriers_stir(host);
    } else {
        free(flying);
    }
}

void carriers_free(struct sim *sim)
{
    list_for_each (flying, &sim->flying, struct sim_datagram, node)
        free(flying);
}

/* ---- As a carrier ---- */

static struct sim_path path_for(struct sim_host *host, const struct track *track)
{
    struct route route = {.to = track->remote};
    list_for_each (other, &host->sim->hosts, struct sim_host, node)
        if (!track->remote.length && other->number == track->fabric.lid)
            route.to = other->addresses[1].interface.address;
    for (size_t i = 0; i < host->address_count; i++)
        if (track->device && host->addresses[i].interface.device == track->device)
            text_copy(route.device, sizeof route.device, host->addresses[i].interface.name);
    return sim_route(host, &route);
}

static struct track track_back(const struct sim_carrier *self, const struct track *track,
                               struct sim_path path)
{
    if (!track->remote.length)
        return (struct track){.fabric = self->carrier.fabric};
    struct address source = track->local.length ? track->local : path.from->interface.address;
    return (struct track){.remote = address_with_port(source, self->at.port),
                          .local = track->remote,
                          .device = path.to->interface.device};
}

static int send_datagram(struct carrier *carrier, const struct track *track, const uint8_t *bytes,
                         size_t length)
{
    struct sim_carrier *self = inside(carrier);
    struct sim *sim = self->process->sim;
    SIM_CHECK(sim, length <= carrier->mtu);
    struct sim_path path = path_for(self->process->host, track);
    if (!path.from)
        return -ENETUNREACH;
    if (!path.to || self->process->dead)
        return 0;
    sim->counters.datagrams++;
    sim->counters.bytes += length;
    sim->counters.fabric_datagrams += !track->remote.length;
    struct track back = track_back(self, track, path);
    if (sim->tap && !sim->tap(sim->tap_owner, &back, track, bytes, length))
        return 0;
    for (int copies = sim_random(sim, 100) < sim->weather.doubled ? 2 : 1; copies > 0; copies--) {
        struct sim_datagram *flying = sim_allocate(sizeof *flying + length);
        *flying = (struct sim_datagram){.arrival = {.fire = arrive, .owner = flying},
                                        .path = path,
                                        .to = track->remote,
                                        .to_fabric = track->fabric,
                                        .datagram = {back, flying->bytes, length, 0}};
        memcpy(flying->bytes, bytes, length);
        launch(flying);
    }
    return 0;
}

static bool receive(struct carrier *carrier, struct datagram *datagram)
{
    struct sim_carrier *self = inside(carrier);
    free(self->lent);
    self->lent = list_pop(&self->waiting, struct sim_datagram, node);
    if (!self->lent)
        return false;
    self->waiting_count--;
    *datagram = self->lent->datagram;
    return true;
}

static int hold(struct carrier *carrier, const struct track *track)
{
    (void)track;
    inside(carrier)->process->tracks++;
    return 0;
}

static void release(struct carrier *carrier, const struct track *track)
{
    (void)track;
    inside(carrier)->process->tracks--;
}

static void close_carrier(struct carrier *carrier)
{
    struct sim_carrier *self = inside(carrier);
    while (receive(carrier, &(struct datagram){0}))
        continue;
    sim_cancel(self->process->sim, &self->wake);
    list_remove(&self->node);
    self->process->open_sockets--;
    free(self);
}

static const struct carrier_calls calls = {send_datagram, receive, hold, release, close_carrier};

static struct sim_carrier *carrier_new(struct platform *platform, size_t mtu)
{
    struct sim_carrier *self = sim_allocate(sizeof *self);
    *self = (struct sim_carrier){.carrier = {.calls = &calls, .mtu = mtu},
                                 .process = process_of(platform),
                                 .wake = {.fire = wake, .owner = self}};
    list_init(&self->waiting);
    list_append(&self->process->host->carriers, &self->node);
    self->process->open_sockets++;
    return self;
}

int carrier_open_udp(struct platform *platform, const struct address *at, size_t mtu,
                     struct carrier **carrier)
{
    if (find(process_of(platform)->host, at, NULL))
        return -EADDRINUSE;
    struct sim_carrier *self = carrier_new(platform, mtu);
    self->at = *at;
    *carrier = &self->carrier;
    return 0;
}

rh_status carrier_open_ud(struct platform *platform, const struct settings *settings,
                          struct carrier **carrier, rh_error *why)
{
    struct sim_host *host = process_of(platform)->host;
    if (!host->fabric_mtu)
        return error_set(why, RH_NOT_FOUND, "this host has no InfiniBand or RoCE device");
    *carrier = &carrier_new(platform, host->fabric_mtu)->carrier;
    (*carrier)->fabric = (struct fabric_address){.queue_pair = ++host->last_queue_pair,
                                                 .qkey = (uint32_t)settings->ud.qkey,
                                                 .lid = (uint16_t)host->number,
                                                 .port = 1};
    return RH_OK;
}

/* ---- Faults ---- */

void sim_set_weather(struct sim *sim, struct sim_weather weather)
{
    sim_trace(sim, "of all datagrams %u%% are lost, %u%% doubled and %u%% late", weather.lost,
              weather.doubled, weather.reordered);
    sim->weather = weather;
}

void sim_set_fabric(struct sim_host *host, size_t mtu)
{
    host->fabric_mtu = mtu;
}

void sim_drop_datagrams(struct sim_host *host, bool dropping)
{
    sim_trace(host->sim, "%s %s datagrams", host->name, dropping ? "drops" : "takes");
    host->drops_datagrams = dropping;
}

void sim_tap(struct sim *sim, sim_tap_fn *tap, void *owner)
{
    sim->tap = tap;
    sim->tap_owner = owner;
}

size_t sim_conduits(const struct platform *process)
{
    return process_of(process)->tracks;
}
