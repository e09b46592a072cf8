/* The public calls that look at single rails, and steer traffic onto one. */
#include "dataplane/core/endpoint.h"
#include "dataplane/rail/tx.h"
#include "runtime/progress/argument.h"

_Static_assert((int)RH_ADDRESS_MAX == (int)CHANNEL_ADDRESS_MAX, "an address is never cut");

static const struct rail *working_rail(const struct endpoint *endpoint, size_t index)
{
    if (!endpoint)
        return NULL;
    list_for_each (rail, &endpoint->rails.all, struct rail, node)
        if (rail->state == RAIL_WORKING && index-- == 0)
            return rail;
    return NULL;
}

static void describe(const struct rail *rail, rh_rail_info *info)
{
    struct link *link = rail->link;
    struct link_health health = link->kind->health(link);
    *info = (rh_rail_info){.id = rail->id,
                           .link = link->kind->name,
                           .bytes_sent = rail->traffic.bytes_sent,
                           .bytes_received = rail->traffic.bytes_received,
                           .retransmits = health.retransmits};
    text_copy(info->interface, sizeof info->interface, link->path.interface);
    text_copy(info->local, sizeof info->local, link->path.local);
    text_copy(info->remote, sizeof info->remote, link->path.remote);
}

rh_status rh_rail_describe_abi(int abi, rh_context *rh, rh_peer peer, size_t index, rh_rail_info *info)
{
    if (!argument_context(abi, rh))
        return RH_INVALID;
    if (!info)
        return argument_wrong(rh, "rh_rail_describe", "there is nowhere to put the description");
    context_lock(rh);
    rh_status status = argument_peer(rh, "rh_rail_describe", peer, 0);
    const struct rail *rail = status == RH_OK ? working_rail(endpoint_find(&rh->dp, peer), index) : NULL;
    if (rail)
        describe(rail, info);
    context_unlock(rh);
    return status == RH_OK && !rail ? RH_NOT_FOUND : status;
}

static rh_status pin(struct endpoint *endpoint, uint64_t id)
{
    const struct rail *rail = endpoint && id ? rail_find(endpoint, id) : NULL;
    if (id && (!rail || rail->state != RAIL_WORKING))
        return RH_NOT_FOUND;
    if (endpoint) {
        endpoint->rails.pinned = id;
        tx_review_primary(endpoint);
        dataplane_run_deferred(endpoint->dp);
    }
    return RH_OK;
}

rh_status rh_rail_pin(rh_context *rh, rh_peer peer, uint64_t id)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    context_lock(rh);
    rh_status status = argument_peer(rh, "rh_rail_pin", peer, 0);
    if (status == RH_OK)
        status = pin(endpoint_find(&rh->dp, peer), id);
    context_unlock(rh);
    return status;
}
