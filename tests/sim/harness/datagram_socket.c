/* UDP sockets and UD queue pairs. A host's LID is its number, and its fabric goes through its first device.
 * Only UDP says when nobody is there, as ICMP does. */
#include "oob/transport/datagram_socket.h"
#include "base/error.h"
#include "world.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define LATENCY (40 * MICROSECOND)

enum { WAITING_MAX = 256 };

struct sim_carrier {
    struct datagram_socket datagram_socket;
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
    struct sim_path hop;
    struct address to;
    struct ib_address to_fabric;
    struct datagram datagram;
    uint8_t bytes[];
};

static struct sim_carrier *inside(struct datagram_socket *datagram_socket)
{
    return CONTAINER_OF(datagram_socket, struct sim_carrier, datagram_socket);
}

static void wake(void *owner)
{
    struct sim_carrier *self = owner;
    if (self->process->stopped || list_empty(&self->waiting))
        return;
    self->process->sim->counters.wakes++;
    self->datagram_socket.ready(self->datagram_socket.owner);
    if (!list_empty(&self->waiting))
        sim_schedule(self->process->sim, &self->wake, MICROSECOND);
}

void carriers_stir(struct sim_host *host)
{
    list_for_each (datagram_socket, &host->carriers, struct sim_carrier, node)
        if (!datagram_socket->wake.place && !list_empty(&datagram_socket->waiting))
            sim_schedule(host->sim, &datagram_socket->wake, 2 * MICROSECOND);
}

/* ---- On the wire ---- */

static struct sim_carrier *find(struct sim_host *host, const struct address *at, const struct ib_address *ib)
{
    list_for_each (datagram_socket, &host->carriers, struct sim_carrier, node) {
        bool address = address_is_wildcard(&datagram_socket->at) || address_is_wildcard(at) ||
                       address_same(&datagram_socket->at, at);
        if (at->length ? address && datagram_socket->at.port == at->port
                       : ib_address_same(&datagram_socket->datagram_socket.ib, ib))
            return datagram_socket;
    }
    return NULL;
}

static void launch(struct sim_datagram *flying)
{
    struct sim *sim = flying->hop.from->host->sim;
    nanos delay = LATENCY;
    if (sim_random(sim, 100) < sim->weather.reordered)
        delay += (nanos)sim_random(sim, (uint64_t)sim->weather.delay + 1);
    list_append(&sim->flying, &flying->node);
    sim_schedule(sim, &flying->arrival, delay);
}

static void send_back(struct sim_datagram *flying)
{
    struct datagram_path *path = &flying->datagram.path;
    flying->hop = (struct sim_path){flying->hop.to, flying->hop.from};
    flying->to = path->remote;
    flying->datagram.error = ECONNREFUSED;
    launch(flying);
}

static void arrive(void *owner)
{
    struct sim_datagram *flying = owner;
    struct sim_host *host = flying->hop.to->host;
    list_remove(&flying->node);
    bool passes = sim_passes(flying->hop) && !host->drops_datagrams &&
                  sim_random(host->sim, 100) >= host->sim->weather.lost;
    struct sim_carrier *datagram_socket = passes ? find(host, &flying->to, &flying->to_fabric) : NULL;
    if (passes && !datagram_socket && flying->to.length && !flying->datagram.error) {
        send_back(flying);
    } else if (datagram_socket && datagram_socket->waiting_count < WAITING_MAX &&
               flying->datagram.length <= datagram_socket->datagram_socket.mtu) {
        list_append(&datagram_socket->waiting, &flying->node);
        datagram_socket->waiting_count++;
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

/* ---- As a datagram socket ---- */

static struct sim_path path_for(struct sim_host *host, const struct datagram_path *path)
{
    struct connect_params params = {.to = path->remote};
    list_for_each (other, &host->sim->hosts, struct sim_host, node)
        if (!path->remote.length && other->number == path->ib.lid)
            params.to = other->addresses[1].interface.address;
    for (size_t i = 0; i < host->address_count; i++)
        if (path->device && host->addresses[i].interface.device == path->device)
            text_copy(params.device, sizeof params.device, host->addresses[i].interface.name);
    return sim_route(host, &params);
}

static struct datagram_path track_back(const struct sim_carrier *self, const struct datagram_path *path,
                                       struct sim_path hop)
{
    if (!path->remote.length)
        return (struct datagram_path){.ib = self->datagram_socket.ib};
    struct address source = path->local.length ? path->local : hop.from->interface.address;
    return (struct datagram_path){.remote = address_with_port(source, self->at.port),
                                  .local = path->remote,
                                  .device = hop.to->interface.device};
}

static int send_datagram(struct datagram_socket *datagram_socket, const struct datagram_path *path,
                         const uint8_t *bytes, size_t length)
{
    struct sim_carrier *self = inside(datagram_socket);
    struct sim *sim = self->process->sim;
    SIM_CHECK(sim, length <= datagram_socket->mtu);
    struct sim_path hop = path_for(self->process->host, path);
    if (!hop.from)
        return -ENETUNREACH;
    if (!hop.to || self->process->dead)
        return 0;
    sim->counters.datagrams++;
    sim->counters.bytes += length;
    sim->counters.fabric_datagrams += !path->remote.length;
    struct datagram_path back = track_back(self, path, hop);
    if (sim->tap && !sim->tap(sim->tap_owner, &back, path, bytes, length))
        return 0;
    for (int copies = sim_random(sim, 100) < sim->weather.doubled ? 2 : 1; copies > 0; copies--) {
        struct sim_datagram *flying = sim_allocate(sizeof *flying + length);
        *flying = (struct sim_datagram){.arrival = {.fire = arrive, .owner = flying},
                                        .hop = hop,
                                        .to = path->remote,
                                        .to_fabric = path->ib,
                                        .datagram = {back, flying->bytes, length, 0}};
        memcpy(flying->bytes, bytes, length);
        launch(flying);
    }
    return 0;
}

static bool receive(struct datagram_socket *datagram_socket, struct datagram *datagram)
{
    struct sim_carrier *self = inside(datagram_socket);
    free(self->lent);
    self->lent = list_pop(&self->waiting, struct sim_datagram, node);
    if (!self->lent)
        return false;
    self->waiting_count--;
    *datagram = self->lent->datagram;
    return true;
}

static int hold(struct datagram_socket *datagram_socket, const struct datagram_path *path)
{
    (void)path;
    inside(datagram_socket)->process->tracks++;
    return 0;
}

static void release(struct datagram_socket *datagram_socket, const struct datagram_path *path)
{
    (void)path;
    inside(datagram_socket)->process->tracks--;
}

static void close_carrier(struct datagram_socket *datagram_socket)
{
    struct sim_carrier *self = inside(datagram_socket);
    while (receive(datagram_socket, &(struct datagram){0}))
        continue;
    sim_cancel(self->process->sim, &self->wake);
    list_remove(&self->node);
    self->process->open_sockets--;
    free(self);
}

static const struct datagram_socket_calls calls = {send_datagram, receive, hold, release, close_carrier};

static struct sim_carrier *carrier_new(struct platform *platform, size_t mtu)
{
    struct sim_carrier *self = sim_allocate(sizeof *self);
    *self = (struct sim_carrier){.datagram_socket = {.calls = &calls, .mtu = mtu},
                                 .process = process_of(platform),
                                 .wake = {.fire = wake, .owner = self}};
    list_init(&self->waiting);
    list_append(&self->process->host->carriers, &self->node);
    self->process->open_sockets++;
    return self;
}

int carrier_open_udp(struct platform *platform, const struct address *at, size_t mtu,
                     struct datagram_socket **datagram_socket)
{
    if (find(process_of(platform)->host, at, NULL))
        return -EADDRINUSE;
    struct sim_carrier *self = carrier_new(platform, mtu);
    self->at = *at;
    *datagram_socket = &self->datagram_socket;
    return 0;
}

rh_status carrier_open_ud(struct platform *platform, const struct settings *settings,
                          struct datagram_socket **datagram_socket, rh_error *why)
{
    struct sim_host *host = process_of(platform)->host;
    if (!host->fabric_mtu)
        return error_set(why, RH_NOT_FOUND, "this host has no InfiniBand or RoCE device");
    *datagram_socket = &carrier_new(platform, host->fabric_mtu)->datagram_socket;
    (*datagram_socket)->ib = (struct ib_address){.queue_pair = ++host->last_queue_pair,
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
