#include "oob/sys/ud/handles.h"
#include "oob/core/map_entry.h"

#include <errno.h>
#include <stdlib.h>

#define HANDLE_LIFE (30 * SECOND) /* since the link address in it may go stale */
#define FAILURE_LIFE (5 * SECOND)

enum { IDLE_MAX = 256, HOP_LIMIT = 64 };

/* A port has one LID, so where there is a GID that alone tells. */
static struct map_key key_of(const struct ib_address *address)
{
    struct map_key key = map_key(0, address->lid);
    if (ib_address_has_gid(address))
        memcpy(&key, address->gid, GID_BYTES);
    return key;
}

void handles_init(struct handles *handles, struct adapter *adapter)
{
    *handles = (struct handles){.adapter = adapter};
    list_init(&handles->idle);
}

static void discard(struct handles *handles, struct handle *idle)
{
    if (idle->ah)
        handles->adapter->verbs.ibv_destroy_ah(idle->ah);
    map_remove(&handles->by_address, idle->key);
    list_remove(&idle->idle);
    handles->idle_count--;
    free(idle);
}

void handles_free(struct handles *handles)
{
    list_for_each (handle, &handles->idle, struct handle, idle)
        discard(handles, handle);
    map_free(&handles->by_address);
}

/* It has expired from the start. */
static struct handle *add(struct handles *handles, const struct ib_address *to)
{
    struct handle *handle = map_put_new(&handles->by_address, key_of(to), sizeof *handle);
    if (!handle)
        return NULL;
    handle->key = key_of(to);
    list_init(&handle->idle);
    return handle;
}

static bool is_stale(const struct handle *handle, const struct adapter *adapter)
{
    if (handle->gid_index != adapter->gid_index)
        return true;
    return (!handle->users || !handle->ah) && clock_now() >= handle->expires;
}

static void renew(struct handle *handle, const struct adapter *adapter, const struct ib_address *to)
{
    if (handle->ah)
        adapter->verbs.ibv_destroy_ah(handle->ah);
    struct ibv_ah_attr attributes = {.grh = {.sgid_index = adapter->gid_index, .hop_limit = HOP_LIMIT},
                                     .dlid = to->lid,
                                     .is_global = ib_address_has_gid(to),
                                     .port_num = adapter->address.port};
    memcpy(attributes.grh.dgid.raw, to->gid, GID_BYTES);
    handle->ah = adapter->verbs.ibv_create_ah(adapter->domain, &attributes);
    handle->error = handle->ah ? 0 : errno == ENOMEM ? ENOMEM : EHOSTUNREACH;
    handle->gid_index = adapter->gid_index;
    handle->expires = clock_now() + (handle->ah ? HANDLE_LIFE : FAILURE_LIFE);
}

struct handle *handles_find(const struct handles *handles, const struct ib_address *to)
{
    return map_get(&handles->by_address, key_of(to));
}

int handles_hold(struct handles *handles, const struct ib_address *to, struct handle **handle)
{
    struct handle *found = handles_find(handles, to);
    if (!found && !(found = add(handles, to)))
        return -ENOMEM;
    if (is_stale(found, handles->adapter))
        renew(found, handles->adapter, to);
    handles->idle_count -= !list_empty(&found->idle);
    list_remove(&found->idle);
    found->users++;
    *handle = found;
    int error = found->error;
    if (error)
        handles_release(handles, found);
    return -error;
}

void handles_release(struct handles *handles, struct handle *handle)
{
    if (--handle->users)
        return;
    if (handles->idle_count == IDLE_MAX)
        discard(handles, list_first(&handles->idle, struct handle, idle));
    list_append(&handles->idle, &handle->idle);
    handles->idle_count++;
}
