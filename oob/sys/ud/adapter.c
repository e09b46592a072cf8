#include "oob/sys/ud/adapter.h"

#include "base/error.h"

#include <errno.h>
#include <fcntl.h>

static bool query_gid(const struct adapter *adapter, int index, struct ibv_gid_entry *entry)
{
    return !adapter->verbs._ibv_query_gid_ex(adapter->context, adapter->address.port, (uint32_t)index, entry,
                                             0, sizeof *entry);
}

/* `wanted` is an index, or -1 for the best. */
static rh_status choose_gid(struct adapter *adapter, int wanted, rh_error *why)
{
    int best = 0;
    for (int index = 0; index < adapter->gid_count; index++) {
        struct ibv_gid_entry entry;
        if ((wanted >= 0 && index != wanted) || !query_gid(adapter, index, &entry) ||
            gid_merit(&entry) <= best)
            continue;
        best = gid_merit(&entry);
        struct in6_addr ip;
        memcpy(&ip, entry.gid.raw, GID_BYTES);
        memcpy(adapter->address.gid, &ip, GID_BYTES);
        adapter->gid_index = (uint8_t)index;
        adapter->gid_type = entry.gid_type;
        adapter->over_ipv4 = entry.gid_type == IBV_GID_TYPE_ROCE_V2 && IN6_IS_ADDR_V4MAPPED(&ip);
    }
    if (best)
        return RH_OK;
    if (wanted >= 0)
        return error_set(why, RH_BAD_CONFIG, "port %u of %s has no GID at index %d (ud.gid_index)",
                         adapter->address.port, adapter->name, wanted);
    return error_set(why, RH_SYSTEM, "port %u of %s has no GID; give its network interface an address",
                     adapter->address.port, adapter->name);
}

bool adapter_follow_gid(struct adapter *adapter)
{
    for (int step = 0; step < adapter->gid_count; step++) {
        int index = (adapter->gid_index + step) % adapter->gid_count;
        struct ibv_gid_entry entry;
        if (query_gid(adapter, index, &entry) && entry.gid_type == adapter->gid_type &&
            !memcmp(entry.gid.raw, adapter->address.gid, GID_BYTES)) {
            adapter->gid_index = (uint8_t)index;
            return step > 0;
        }
    }
    return false;
}

static rh_status try_port(struct adapter *adapter, uint8_t number, const struct settings *settings,
                          rh_error *why)
{
    struct ibv_port_attr port;
    rh_status status = verbs_query_active_port(&adapter->verbs, adapter->context, number, &port, why);
    if (status != RH_OK)
        return status;
    bool ethernet = port.link_layer == IBV_LINK_LAYER_ETHERNET;
    adapter->mtu = (size_t)128 << port.active_mtu;
    adapter->address = (struct ib_address){.lid = ethernet ? 0 : port.lid, .port = number};
    bool needs_gid = ethernet || port.flags & IBV_QPF_GRH_REQUIRED || settings->ud.gid_index >= 0;
    adapter->gid_count = needs_gid ? MIN(port.gid_tbl_len, UINT8_MAX + 1) : 0;
    return needs_gid ? choose_gid(adapter, settings->ud.gid_index, why) : RH_OK;
}

static rh_status choose_port(struct adapter *adapter, const struct settings *settings, rh_error *why)
{
    struct ibv_device_attr device;
    int error = adapter->verbs.ibv_query_device(adapter->context, &device);
    if (error)
        return error_set_errno(why, error, "cannot query %s", adapter->name);
    if (settings->ud.port > device.phys_port_cnt || !device.phys_port_cnt)
        return error_set(why, RH_BAD_CONFIG, "%s has no port %d (ud.port); its last is %u", adapter->name,
                         settings->ud.port, device.phys_port_cnt);
    if (settings->ud.port)
        return try_port(adapter, (uint8_t)settings->ud.port, settings, why);
    rh_status status = try_port(adapter, 1, settings, why);
    for (int number = 2; number <= device.phys_port_cnt && status != RH_OK; number++)
        if (try_port(adapter, (uint8_t)number, settings, NULL) == RH_OK)
            status = RH_OK;
    return status;
}

static rh_status try_device(struct adapter *adapter, struct ibv_device *device,
                            const struct settings *settings, rh_error *why)
{
    adapter_close(adapter);
    text_copy(adapter->name, sizeof adapter->name, adapter->verbs.ibv_get_device_name(device));
    if (device->transport_type != IBV_TRANSPORT_IB)
        return error_set(why, RH_NOT_FOUND, "%s is neither InfiniBand nor RoCE", adapter->name);
    adapter->context = adapter->verbs.ibv_open_device(device);
    if (!adapter->context || fcntl(adapter->context->async_fd, F_SETFL, O_NONBLOCK))
        return error_set_errno(why, errno, "cannot open %s", adapter->name);
    rh_status status = choose_port(adapter, settings, why);
    if (status != RH_OK)
        return status;
    adapter->domain = adapter->verbs.ibv_alloc_pd(adapter->context);
    return adapter->domain ? RH_OK : error_set_errno(why, errno, "cannot use %s", adapter->name);
}

static rh_status report_missing(const struct verbs *verbs, struct ibv_device **devices, int count,
                                const char *wanted, rh_error *why)
{
    if (!count)
        return error_set(why, RH_NOT_FOUND, "this host has no InfiniBand or RoCE device (see ibv_devices)");
    error_set(why, RH_BAD_CONFIG, "this host has no device \"%s\" (ud.device); it has", wanted);
    for (int i = 0; i < count; i++)
        error_append(why, "%s %s", i ? "," : "", verbs->ibv_get_device_name(devices[i]));
    return RH_BAD_CONFIG;
}

/* Takes the first that works. If none does, the first one's trouble is told. */
rh_status adapter_open(struct adapter *adapter, const struct settings *settings, rh_error *why)
{
    *adapter = (struct adapter){0};
    const struct verbs *verbs = &adapter->verbs;
    rh_status status = verbs_load(&adapter->verbs, why);
    if (status != RH_OK)
        return status;
    int count = 0;
    struct ibv_device **devices = verbs->ibv_get_device_list(&count);
    if (!devices)
        return errno == ENOMEM ? error_no_memory(why) : report_missing(verbs, NULL, 0, NULL, why);

    const char *wanted = settings->ud.device;
    bool tried = false;
    for (int i = 0; i < count && !adapter->domain; i++) {
        if (wanted && strcmp(wanted, verbs->ibv_get_device_name(devices[i])) != 0)
            continue;
        rh_status outcome = try_device(adapter, devices[i], settings, tried ? NULL : why);
        status = tried && outcome != RH_OK ? status : outcome;
        tried = true;
    }
    if (!tried)
        status = report_missing(verbs, devices, count, wanted, why);
    verbs->ibv_free_device_list(devices);
    return status;
}

bool adapter_take_events(struct adapter *adapter, bool *gids_changed)
{
    struct ibv_async_event event;
    while (!adapter->verbs.ibv_get_async_event(adapter->context, &event)) {
        *gids_changed |= event.event_type == IBV_EVENT_GID_CHANGE;
        adapter->verbs.ibv_ack_async_event(&event);
    }
    return errno == EAGAIN;
}

void adapter_close(struct adapter *adapter)
{
    if (adapter->domain)
        adapter->verbs.ibv_dealloc_pd(adapter->domain);
    if (adapter->context)
        adapter->verbs.ibv_close_device(adapter->context);
    adapter->domain = NULL;
    adapter->context = NULL;
}
