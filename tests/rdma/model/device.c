/* Devices, their ports and their addresses. */
#include "state.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct context *context_of(struct ibv_context *context)
{
    return (struct context *)context;
}

struct port *port_of(const struct ibv_context *context, uint32_t number)
{
    struct device *device = (struct device *)context->device;
    return number >= 1 && number <= (uint32_t)model.setup.ports ? &device->ports[number - 1] : NULL;
}

/* On RoCE the table has a link-local address and then an IPv4 one, each for v1 and for v2. */
union ibv_gid gid_of(const struct port *port, uint32_t index)
{
    if (index < 2)
        return (union ibv_gid){.raw = {0xfe, 0x80, [15] = (uint8_t)port->lid}};
    return (union ibv_gid){.raw = {[10] = 0xff, 0xff, 192, 0, 2, (uint8_t)port->lid}};
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
    struct ibv_device **list = allocate((DEVICES_MAX + 1) * sizeof(struct ibv_device *));
    int count = 0;
    lock();
    for (int i = 0; i < model.setup.devices; i++)
        if (!model.devices[i].failed)
            list[count++] = &model.devices[i].verbs;
    unlock();
    if (num_devices)
        *num_devices = count;
    return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
    free(list);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
    return device->name;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    lock();
    if (((struct device *)device)->failed)
        return refuse(ENODEV);
    struct context *context = allocate(sizeof *context);
    context->verbs = (struct ibv_context){
        .device = device,
        .ops = {.poll_cq = completion_poll,
                .req_notify_cq = completion_request_event,
                .post_send = queue_pair_post_send,
                .post_recv = queue_pair_post_receive},
        .async_fd = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE),
        .num_comp_vectors = 1,
    };
    LIST_INSERT_HEAD(&model.contexts, context, node);
    model.counts.open_devices++;
    unlock();
    adapter_hold();
    return &context->verbs;
}

int ibv_close_device(struct ibv_context *context)
{
    lock();
    require(!context_of(context)->users, "a device is closed after its domains, channels and queues");
    require(!context_of(context)->events_unacknowledged, "a device's events are acknowledged");
    LIST_REMOVE(context_of(context), node);
    model.counts.open_devices--;
    unlock();
    close(context->async_fd);
    free(context);
    adapter_release();
    return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    lock();
    *device_attr = (struct ibv_device_attr){.phys_port_cnt = (uint8_t)model.setup.ports,
                                            .max_qp_wr = DEPTH_MAX,
                                            .max_sge = 1,
                                            .max_qp_rd_atom = READS_MAX,
                                            .max_qp_init_rd_atom = READS_MAX};
    int error = context_of(context)->failed ? EIO : 0;
    unlock();
    return error;
}

/* As the exported function does, it fills only the fields that the struct first had. */
int ibv_query_port(struct ibv_context *context, uint8_t port_num, struct _compat_ibv_port_attr *port_attr)
{
    lock();
    const struct port *port = port_of(context, port_num);
    require(port, "a port that is queried exists");
    bool roce = model.setup.roce;
    struct ibv_port_attr attributes = {
        .state = port->active ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
        .max_mtu = IBV_MTU_4096,
        .active_mtu = roce ? IBV_MTU_1024 : IBV_MTU_4096,
        .gid_tbl_len = 2 * GIDS,
        .lid = roce ? 0 : port->lid,
        .link_layer = roce ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND,
    };
    memcpy(port_attr, &attributes, offsetof(struct ibv_port_attr, flags) + sizeof attributes.flags);
    int error = context_of(context)->failed ? EIO : 0;
    unlock();
    return error;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
    lock();
    const struct port *port = port_of(context, port_num);
    require(port && !flags && entry_size == sizeof *entry, "a GID is queried with valid arguments");
    bool roce = model.setup.roce;
    uint32_t roce_type = gid_index % 2 ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_ROCE_V1;
    int error = gid_index < (roce ? GIDS : 1) ? 0 : ENODATA;
    if (!error)
        *entry = (struct ibv_gid_entry){.gid = gid_of(port, gid_index),
                                        .gid_index = gid_index,
                                        .port_num = port_num,
                                        .gid_type = roce ? roce_type : IBV_GID_TYPE_IB};
    unlock();
    return error;
}

const char *ibv_port_state_str(enum ibv_port_state port_state)
{
    return port_state == IBV_PORT_ACTIVE ? "active" : "down";
}

/* Datagrams are not modelled. */
struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    (void)pd;
    (void)attr;
    errno = EOPNOTSUPP;
    return NULL;
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
    (void)ah;
    return EOPNOTSUPP;
}
