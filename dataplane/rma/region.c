#include "dataplane/rma/region.h"

#include "dataplane/core/handle.h"
#include "dataplane/core/operation.h"
#include "dataplane/rail/tx.h"
#include "dataplane/rma/target.h"

#include <stdlib.h>

rh_status region_create(struct dataplane *dp, uint64_t rkey, void *base, size_t length, unsigned rights)
{
    if (map_get(&dp->rma.regions, map_key(rkey, 0)))
        return RH_BUSY;
    if (dp->rma.regions.count >= (size_t)dp->settings->limits.regions)
        return RH_LIMIT;
    struct region *region = malloc(sizeof *region);
    if (!region || !map_put(&dp->rma.regions, map_key(rkey, 0), region)) {
        free(region);
        return RH_NO_MEMORY;
    }
    *region = (struct region){
        .base = (uintptr_t)base, .length = length, .serial = ++dp->rma.regions_made, .rights = rights};
    if (rights & RH_BY_ADDRESS) {
        region->lowest_offset = region->base;
        region->length += region->base;
        region->base = 0;
    }
    struct layout memory = layout_buffer(base, length);
    region->guarded =
        length && dp->callbacks.region_can_fault(dp->callbacks.user, &memory, rights & (RH_READ | RH_WRITE));
    list_init(&region->rx_frames);
    list_init(&region->get_replies);
    return RH_OK;
}

rh_status region_allocate(struct dataplane *dp, uint64_t rkey, size_t length, unsigned rights, void **base)
{
    rh_status status = region_create(dp, rkey, NULL, 0, rights);
    if (status != RH_OK)
        return status;
    struct region *region = map_get(&dp->rma.regions, map_key(rkey, 0));
    int error = shared_memory_create(&region->shared, rkey, length, rights);
    if (error) {
        region_destroy(dp, rkey);
        errno = -error;
        return error == -ENOMEM ? RH_NO_MEMORY : RH_SYSTEM;
    }
    *base = region->shared.base;
    region->base = (uintptr_t)*base;
    region->length = length;
    list_append(&dp->rma.allocated, &region->in_allocated);
    return RH_OK;
}

bool region_is_allocated(const struct dataplane *dp, const struct layout *memory)
{
    list_for_each (region, &dp->rma.allocated, struct region, in_allocated)
        if (layout_start(memory) >= region->base && layout_end(memory) <= region->base + region->length)
            return true;
    return false;
}

/* A file that was passed on a rail which has since failed may not have arrived. */
static NOINLINE void share(struct endpoint *endpoint, const struct region *region)
{
    struct rail *rail = endpoint->rails.primary;
    struct map_key key = map_key(region->serial, 0);
    if (!rail || !rail->link->kind->share || region->shared.fd < 0 ||
        map_get(&endpoint->rma.shared, key) == handle_from_id(rail->id))
        return;
    if (map_put(&endpoint->rma.shared, key, handle_from_id(rail->id)) &&
        !rail->link->kind->share(rail->link, region->shared.fd))
        map_put(&endpoint->rma.shared, key, handle_from_id(~rail->id));
}

static void unshare_and_free(struct dataplane *dp, struct region *region)
{
    uint64_t rkey = region->shared.rkey;
    shared_memory_destroy(&region->shared);
    list_remove(&region->in_allocated);
    list_for_each (endpoint, &dp->all, struct endpoint, in_all)
        if (map_remove(&endpoint->rma.shared, map_key(region->serial, 0)))
            tx_urgent(endpoint,
                      &(struct frame){.kind = FRAME_WITHDRAW, .flags = FRAME_OF_REGION, .id = rkey});
}

/* Only a list of extents can reach below its frame's offset. */
static bool begins_too_low(const struct region *region, const struct frame *frame)
{
    bool has_extents = frame->kind != FRAME_ATOMIC && frame->iov_size && !(frame->flags & FRAME_STRIDED);
    return region->lowest_offset && (has_extents || frame->offset < region->lowest_offset);
}

struct region *region_admit(struct endpoint *endpoint, const struct frame *frame, unsigned rights,
                            uint64_t end_offset, enum refusal *refusal)
{
    struct region *region = map_get(&endpoint->dp->rma.regions, map_key(frame->rkey, 0));
    if (!region)
        *refusal = REFUSAL_NO_REGION;
    else if ((region->rights & rights) != rights)
        *refusal = REFUSAL_RIGHTS;
    else if (end_offset > region->length || begins_too_low(region, frame))
        *refusal = REFUSAL_BOUNDS;
    else
        *refusal = REFUSAL_NONE;
    if (!*refusal && region->shared.header)
        share(endpoint, region);
    return *refusal ? NULL : region;
}

static void cut_short(struct request *get_reply)
{
    get_reply->holds++;
    rma_target_stop(get_reply, REFUSAL_NO_REGION);
    tx_buffer_detach_all(get_reply);
    operation_unhold(get_reply);
}

bool region_is_being_read(const struct dataplane *dp, uint64_t rkey)
{
    const struct region *region = map_get(&dp->rma.regions, map_key(rkey, 0));
    return region && !list_empty(&region->get_replies);
}

rh_status region_destroy(struct dataplane *dp, uint64_t rkey)
{
    struct region *region = map_remove(&dp->rma.regions, map_key(rkey, 0));
    if (!region)
        return RH_INVALID;
    for (struct rx_frame *rx_frame; (rx_frame = list_pop(&region->rx_frames, struct rx_frame, in_region));) {
        rail_drop_payload(CONTAINER_OF(rx_frame, struct rail, rx.rx_frame));
        rx_frame->refusal = REFUSAL_NO_REGION;
    }
    for (struct request *get_reply; (get_reply = list_pop(&region->get_replies, struct request, in_region));)
        cut_short(get_reply);
    if (region->shared.header)
        unshare_and_free(dp, region);
    free(region);
    return RH_OK;
}
