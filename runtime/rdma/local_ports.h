/* This host's RDMA devices that the settings allow, and their active ports. One thread uses it. */
#pragma once

#include "base/verbs/port.h"
#include "config/settings.h"
#include "dataplane/link/rdma/device.h"

enum { RDMA_DEVICES_MAX = 32, RDMA_PORTS_MAX = 64 };

/* As both processes know it. */
struct named_port {
    struct rdma_port port;
    uint32_t unit; /* equal for the addresses of one physical port */
};

struct local_ports {
    const struct settings *settings;
    struct verbs verbs;
    struct rdma_device *devices[RDMA_DEVICES_MAX]; /* with gaps; the owner releases them */
    struct named_port items[RDMA_PORTS_MAX];
    size_t count;
};

/* Whether the settings name RDMA themselves, so that its absence is worth a word. */
bool rdma_is_asked_for(const struct settings *settings);

/* Whether it is worth loading libibverbs. */
bool rdma_may_be_used(const struct settings *settings);

/* Loads the library, and opens the devices that are not open yet. It fails unless some device is open then;
 * with RH_NOT_FOUND if the host's devices are all of other kinds. */
rh_status local_ports_open(struct local_ports *ports, rh_error *why);

/* Lists the ports anew, and returns whether they have changed. `why` is about the first that is not active.
 */
bool local_ports_scan(struct local_ports *ports, rh_error *why);

const struct named_port *local_ports_find(const struct local_ports *ports, const struct rdma_port *address);
struct rdma_device *local_ports_device(const struct local_ports *ports, const struct named_port *port);
