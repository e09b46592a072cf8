#include "runtime/rdma/local_ports.h"

#include "base/error.h"
#include "runtime/rdma/rdma.h"

#include <glob.h>
#include <stdio.h>

enum { ADDRESSES_PER_PORT = 4, PORT_NAME_MAX = IBV_SYSFS_NAME_MAX + 4 };

bool rdma_is_asked_for(const struct settings *settings)
{
    return settings_given(settings, &settings->links) || settings->rdma.devices.count;
}

bool rdma_may_be_used(const struct settings *settings)
{
    if (!(settings->links & LINK_RDMA))
        return false;
    glob_t found;
    bool has_device = glob("/sys/class/infiniband/*", GLOB_NOSORT, NULL, &found) == 0;
    globfree(&found);
    return has_device || rdma_is_asked_for(settings);
}

/* An entry of rdma.devices is a device, or a device and a port. Port 0 stands for any. */
static bool is_allowed(const struct settings *settings, const char *device, int port)
{
    const struct string_list *allowed = &settings->rdma.devices;
    char name[PORT_NAME_MAX];
    size_t length = (size_t)snprintf(name, sizeof name, port ? "%s:%d" : "%s:", device, port);
    for (size_t i = 0; i < allowed->count; i++)
        if (!strcmp(allowed->items[i], device) ||
            !strncmp(allowed->items[i], name, port ? length + 1 : length))
            return true;
    return !allowed->count;
}

/* Where it is open, or else where it can be; NULL if there are too many. */
static struct rdma_device **place_for(struct local_ports *ports, const char *name)
{
    struct rdma_device **gap = NULL;
    for (size_t i = RDMA_DEVICES_MAX; i-- > 0;) {
        if (!ports->devices[i])
            gap = &ports->devices[i];
        else if (!strcmp(ports->devices[i]->name, name))
            return &ports->devices[i];
    }
    return gap;
}

static void explain_absence(const struct local_ports *ports, int count, rh_error *why)
{
    if (!count)
        error_set(why, RH_SYSTEM,
                  "libibverbs finds no device that it has a driver for; see ibv_devices and /dev/infiniband");
    else if (ports->settings->rdma.devices.count)
        error_set(why, RH_BAD_CONFIG, "rdma.devices names no InfiniBand or RoCE device of this host");
    else
        error_set(why, RH_NOT_FOUND, "this host's devices are neither InfiniBand nor RoCE");
}

rh_status local_ports_open(struct local_ports *ports, rh_error *why)
{
    const struct verbs *verbs = &ports->verbs;
    if (verbs_load(&ports->verbs, why) != RH_OK)
        return why->status = RH_SYSTEM;
    int count = 0;
    struct ibv_device **listed = verbs->ibv_get_device_list(&count);
    explain_absence(ports, listed ? count : 0, why);
    bool any = false;
    for (int i = 0; listed && i < count; i++) {
        const char *name = verbs->ibv_get_device_name(listed[i]);
        struct rdma_device **place = place_for(ports, name);
        if (!place || listed[i]->transport_type != IBV_TRANSPORT_IB || !is_allowed(ports->settings, name, 0))
            continue;
        if (!*place)
            *place = rdma_device_open(verbs, listed[i], why);
        any = any || *place;
    }
    if (listed)
        verbs->ibv_free_device_list(listed);
    return any ? error_clear(why) : why->status;
}

static size_t list_port(const struct local_ports *ports, const struct rdma_device *device, int number,
                        struct rdma_port found[ADDRESSES_PER_PORT], rh_error *why)
{
    return rdma_port_list(&ports->verbs, device->context, (uint8_t)number, ports->settings->rdma.gid_index,
                          found, ADDRESSES_PER_PORT, why);
}

static bool scan_port(struct local_ports *ports, size_t place, int number, rh_error *why)
{
    struct rdma_port found[ADDRESSES_PER_PORT];
    size_t count = list_port(ports, ports->devices[place], number, found, why->status ? NULL : why);
    bool changed = false;
    for (size_t i = 0; i < count && ports->count < RDMA_PORTS_MAX; i++) {
        struct named_port *item = &ports->items[ports->count++];
        struct named_port now = {found[i], (uint32_t)place << 8 | (uint32_t)number};
        changed |= item->unit != now.unit || item->port.mtu != now.port.mtu ||
                   !rdma_port_same_address(&item->port, &now.port);
        *item = now;
    }
    return changed;
}

bool local_ports_scan(struct local_ports *ports, rh_error *why)
{
    size_t before = ports->count;
    bool changed = false;
    ports->count = 0;
    error_clear(why);
    for (size_t place = 0; place < RDMA_DEVICES_MAX; place++) {
        const struct rdma_device *device = ports->devices[place];
        for (int number = 1; device && number <= device->port_count; number++)
            if (is_allowed(ports->settings, device->name, number))
                changed |= scan_port(ports, place, number, why);
    }
    if (!ports->count && why->status == RH_OK)
        error_set(why, RH_BAD_CONFIG, "rdma.devices names no port of this host");
    return changed || ports->count != before;
}

const struct named_port *local_ports_find(const struct local_ports *ports, const struct rdma_port *address)
{
    for (size_t i = 0; i < ports->count; i++)
        if (rdma_port_same_address(&ports->items[i].port, address))
            return &ports->items[i];
    return NULL;
}

struct rdma_device *local_ports_device(const struct local_ports *ports, const struct named_port *port)
{
    return ports->devices[port->unit >> 8];
}

/* ---- For people ---- */

#define ROW "%-16s  %-25s  %-4s  "

static void describe_port(const struct local_ports *ports, const struct rdma_device *device, int number,
                          struct text *text)
{
    char name[PORT_NAME_MAX];
    snprintf(name, sizeof name, "%s:%d", device->name, number);
    struct rdma_port found[ADDRESSES_PER_PORT];
    rh_error why = {.message = "rdma.devices leaves it out"};
    size_t count =
        is_allowed(ports->settings, device->name, number) ? list_port(ports, device, number, found, &why) : 0;
    if (!count)
        text_add(text, ROW "%s\n", name, "", "no", why.message);
    for (size_t i = 0; i < count; i++)
        text_add(text, ROW "%s, MTU %d\n", name, rdma_port_address(&found[i]).text, "yes",
                 fabric_name(found[i].fabric), 128 << found[i].mtu);
}

void rdma_describe_host(const struct settings *settings, struct text *text)
{
    if (!rdma_may_be_used(settings))
        return;
    struct local_ports ports = {.settings = settings};
    rh_error why;
    if (local_ports_open(&ports, &why) != RH_OK)
        text_add(text, "RDMA is not used: %s\n", why.message);
    else
        text_add(text, ROW "why\n", "RDMA port", "address", "used");
    for (size_t place = 0; place < RDMA_DEVICES_MAX && ports.devices[place]; place++) {
        for (int number = 1; number <= ports.devices[place]->port_count; number++)
            describe_port(&ports, ports.devices[place], number, text);
        rdma_device_release(ports.devices[place]);
    }
}
