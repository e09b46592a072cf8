#include "dataplane/rma/region.h"

#include "dataplane/core/operation.h"
#include "dataplane/rma/target.h"

#include <stdlib.h>

rh_status region_create(struct dataplane *dp, uint64_t token, void *base, size_t length, unsigned rights)
{
    if (map_get(&dp->rma.regions, map_key(token, 0)))
        return RH_BUSY;
    if (dp->rma.regions.count >= (size_t)dp->settings->limits.regions)
        return RH_LIMIT;
    struct region *region = malloc(sizeof *region);
    if (!region || !map_put(&dp->rma.regions, map_key(token, 0), region)) {
        free(region);
        return RH_NO_MEMORY;
    }
    *region = (struct region){
        .base = (uintptr_t)base, .length = length, .serial = ++dp->rma.regions_made, .rights = rights};
    struct layout memory = layout_buffer(base, length);
    region->guarded = length && dp->callbacks.region_can_fault(dp->callbacks.user, &memory, rights);
    list_init(&region->landings);
    list_init(&region->serves);
    return RH_OK;
}

struct region *region_admit(struct dataplane *dp, uint64_t token, unsigned rights, uint64_t reach,
                            enum refusal *refusal)
{
    struct region *region = map_get(&dp->rma.regions, map_key(token, 0));
    if (!region)
        *refusal = REFUSAL_NO_REGION;
    else if ((region->rights & rights) != rights)
        *refusal = REFUSAL_RIGHTS;
    else if (reach > region->length)
        *refusal = REFUSAL_BOUNDS;
    else
        *refusal = REFUSAL_NONE;
    return *refusal ? NULL : region;
}

/* Frames that have been framed must go out whole, and perhaps again, so they get a copy. */
static void detach_all(struct endpoint *endpoint, struct list *segments, const struct request *serve)
{
    list_for_each (segment, segments, struct segment, node)
        if (segment->lender == serve && !segment_detach(endpoint, segment))
            endpoint_doom_no_memory(endpoint);
}

/* Only closing the link ends a loan. The frames go again on the next rail, from their copies. */
static void recall_loans(struct rail *rail, const struct request *serve)
{
    list_for_each (segment, &rail->kept, struct segment, node)
        if (segment->lender == serve && segment->lent)
            rail_break(rail, "a region was destroyed while the peer was reading it");
}

static void cut_short(struct request *serve)
{
    struct endpoint *endpoint = serve->endpoint;
    struct outflow *outflow = &serve->outflow;
    if (outflow->next < outflow->end)
        serve_refuse(endpoint, outflow->id, outflow->end - outflow->next, REFUSAL_NO_REGION);
    list_remove(&serve->node);
    serve->holds++;
    list_for_each (rail, &endpoint->rails.all, struct rail, node) {
        recall_loans(rail, serve);
        detach_all(endpoint, &rail->kept, serve);
    }
    detach_all(endpoint, &endpoint->rails.resend, serve);
    operation_unhold(serve);
}

bool region_is_being_read(const struct dataplane *dp, uint64_t token)
{
    const struct region *region = map_get(&dp->rma.regions, map_key(token, 0));
    return region && !list_empty(&region->serves);
}

rh_status region_destroy(struct dataplane *dp, uint64_t token)
{
    struct region *region = map_remove(&dp->rma.regions, map_key(token, 0));
    if (!region)
        return RH_INVALID;
    for (struct landing *landing; (landing = list_pop(&region->landings, struct landing, in_region));) {
        landing->room = 0;
        landing->refusal = REFUSAL_NO_REGION;
    }
    for (struct request *serve; (serve = list_pop(&region->serves, struct request, in_region));)
        cut_short(serve);
    free(region);
    return RH_OK;
}
