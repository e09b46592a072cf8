/* Hosts, wires and their faults. As on Linux, a host takes a packet for any of its addresses on any
 * device. */
#include "base/text.h"

#include "base/hash.h"
#include "world.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_PORT = 32768 };

struct sim_host *sim_add_host(struct sim *sim, const char *name)
{
    struct sim_host *host = sim_allocate(sizeof *host);
    host->sim = sim;
    host->number = ++sim->last_host;
    host->last_port = FIRST_PORT;
    text_copy(host->name, sizeof host->name, name);
    list_init(&host->listeners);
    list_init(&host->streams);
    list_init(&host->carriers);
    sim_set_fabric(host, 1024);
    list_append(&sim->hosts, &host->node);
    sim_add_address(host, "lo", "127.0.0.1/8", -1);
    return host;
}

static struct map_key owner_key(const struct address *address, int wire)
{
    return map_key(bytes_hash(address->bytes, address->length), (uint64_t)wire);
}

/* Every address of the host can be reached on every wire that it is on. */
static void register_addresses(struct sim_host *host)
{
    for (size_t device = 1; device < host->address_count; device++) {
        struct sim_address *admin_socket = &host->addresses[device];
        for (size_t i = 1; i < host->address_count; i++) {
            struct map_key key = owner_key(&host->addresses[i].interface.address, admin_socket->wire);
            if ((i == device || !map_get(&host->sim->owners, key)) &&
                !map_put(&host->sim->owners, key, admin_socket))
                abort();
        }
    }
}

static void set_subnet(struct sim_address *address, const char *subnet)
{
    char literal[CHANNEL_ADDRESS_MAX];
    text_copy(literal, strcspn(subnet, "/") + 1, subnet);
    SIM_CHECK(address->host->sim, address_parse(literal, &address->interface.address));
    address->interface.prefix = (unsigned)strtoul(subnet + strlen(literal) + 1, NULL, 10);
}

void sim_add_address(struct sim_host *host, const char *device, const char *subnet, int wire)
{
    struct sim_address *added = &host->addresses[host->address_count++];
    *added = (struct sim_address){.host = host, .wire = wire, .interface = {.up = true}};
    set_subnet(added, subnet);
    text_copy(added->interface.name, sizeof added->interface.name, device);
    while (strcmp(host->addresses[added->interface.device++].interface.name, device) != 0)
        continue;
    register_addresses(host);
    streams_readdress(host, &(struct address){0});
}

static struct sim_address *first_on(struct sim_host *host, const char *device)
{
    size_t i = 0;
    while (strcmp(host->addresses[i].interface.name, device) != 0)
        SIM_CHECK(host->sim, ++i < host->address_count);
    return &host->addresses[i];
}

void sim_change_address(struct sim_host *host, const char *device, const char *subnet)
{
    sim_trace(host->sim, "%s has %s on %s now", host->name, subnet, device);
    struct sim_address *changed = first_on(host, device);
    struct address gone = changed->interface.address;
    for (size_t i = 1; i < host->address_count; i++)
        map_remove(&host->sim->owners, owner_key(&gone, host->addresses[i].wire));
    set_subnet(changed, subnet);
    register_addresses(host);
    streams_readdress(host, &gone);
}

void sim_drop_large(struct sim_host *host, const char *device, size_t bytes)
{
    sim_trace(host->sim, "%s drops segments of over %zu bytes on %s", host->name, bytes, device);
    first_on(host, device)->segment_max = bytes;
}

void sim_drop_long_flows(struct sim_host *host, const char *device, uint64_t bytes)
{
    sim_trace(host->sim, "%s drops flows after %zu bytes on %s", host->name, (size_t)bytes, device);
    first_on(host, device)->flow_max = bytes;
}

void sim_set_name(struct sim_host *host, const char *address)
{
    SIM_CHECK(host->sim, address_parse(address, &host->resolves_to));
}

struct sim_path sim_route(struct sim_host *host, const struct connect_params *params)
{
    struct sim_address *loopback = &host->addresses[0];
    struct sim_address *from = NULL;
    for (size_t i = host->address_count; i-- > 0;) {
        const struct interface *interface = &host->addresses[i].interface;
        if (address_same(&interface->address, &params->to) || address_is_loopback(&params->to))
            return (struct sim_path){loopback, loopback};
        if (interface_reaches(interface, &params->to) &&
            (!*params->device || !strcmp(params->device, interface->name)))
            from = &host->addresses[i];
    }
    return (struct sim_path){from,
                             from ? map_get(&host->sim->owners, owner_key(&params->to, from->wire)) : NULL};
}

static struct map_key cut_key(const struct sim_host *one, const struct sim_host *other)
{
    return map_key(MIN(one->number, other->number), MAX(one->number, other->number));
}

bool sim_passes(struct sim_path path)
{
    return path.to && !path.from->dropping && !path.to->dropping && !path.to->deaf &&
           !map_get(&path.from->host->sim->cuts, cut_key(path.from->host, path.to->host));
}

void sim_drop(struct sim_host *host, const char *device, bool dropping)
{
    sim_trace(host->sim, "%s %s on %s", host->name, dropping ? "drops all" : "works again",
              device ? device : "every device");
    for (size_t i = 1; i < host->address_count; i++)
        if (!device || !strcmp(device, host->addresses[i].interface.name))
            host->addresses[i].dropping = dropping;
    streams_stir(host);
}

void sim_deafen(struct sim_host *host, const char *device, bool deaf)
{
    sim_trace(host->sim, "%s %s on %s", host->name, deaf ? "hears nothing" : "hears again",
              device ? device : "every device");
    for (size_t i = 1; i < host->address_count; i++)
        if (!device || !strcmp(device, host->addresses[i].interface.name))
            host->addresses[i].deaf = deaf;
    streams_stir(host);
}

void sim_lay_tripwire(struct sim *sim, uint64_t bytes, enum sim_break how)
{
    if (sim->tripwire_count < SIM_TRIPWIRES_MAX)
        sim->tripwires[sim->tripwire_count++] = (struct sim_tripwire){bytes, how};
}

size_t sim_clear_tripwires(struct sim *sim)
{
    size_t count = sim->tripwire_count;
    sim->tripwire_count = 0;
    return count;
}

void sim_cut(struct sim_host *one, struct sim_host *other, bool cut)
{
    sim_trace(one->sim, "%s and %s are %s", one->name, other->name, cut ? "cut apart" : "joined again");
    if (!cut)
        map_remove(&one->sim->cuts, cut_key(one, other));
    else if (!map_put(&one->sim->cuts, cut_key(one, other), one))
        abort();
    streams_stir(one);
}

void sim_drop_new_calls(struct sim_host *host, bool dropping)
{
    host->drops_new_calls = dropping;
}
