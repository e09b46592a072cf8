#include "dataplane/dataplane.h"

#include "dataplane/core/handle.h"
#include "dataplane/rail/counters.h"
#include "dataplane/rma/flush.h"
#include "dataplane/rma/initiator.h"
#include "dataplane/rma/region.h"
#include "dataplane/rma/target.h"
#include "dataplane/tag/fragment.h"
#include "dataplane/tag/handler.h"
#include "dataplane/tag/receive.h"
#include "dataplane/tag/send.h"

#include <stdlib.h>

enum { COPY_LIMIT = 16 << 10 };

static const struct request_ops request_ops[] = {
    [REQUEST_SEND] = {.release = send_end},
    [REQUEST_RECEIVE] = {.release = receive_end},
    [REQUEST_PULL] = {.release = handler_end_pull},
    [REQUEST_PUT] = {.release = rma_end},
    [REQUEST_GET] = {.release = rma_end},
    [REQUEST_ATOMIC] = {.release = rma_end},
    [REQUEST_GET_REPLY] = {.release = rma_target_end},
    [REQUEST_FLUSH] = {.release = flush_end, .at_front = flush_advance, .launch = flush_launch},
};

void dataplane_init(struct dataplane *dp, const struct settings *settings, rh_peer self, uint32_t seed,
                    const struct dataplane_callbacks *callbacks)
{
    *dp = (struct dataplane){
        .settings = settings,
        .callbacks = *callbacks,
        .request_ops = request_ops,
        .self = self,
        .copy_limit = MIN(settings->data.eager_limit, COPY_LIMIT),
        .next_tick = NEVER,
        .pool.limit = settings->pool.cache,
        .last_handle = (uint64_t)seed << 31,
        .rails.round = 1,
    };
    handle_table_init(&dp->requests, sizeof(struct request), seed);
    matcher_init(&dp->tag.matcher, &dp->pool);
    matcher_init(&dp->tag.team_matcher, &dp->pool);
    struct list *lists[] = {&dp->tag.posted_for_any, &dp->callbacks_due, &dp->all,           &dp->scheduled,
                            &dp->rails.corked,       &dp->ticking,       &dp->tag.handling,  &dp->tag.starved,
                            &dp->rails.tallies,      &dp->replaced,      &dp->rma.allocated, &dp->team.ended,
                            &dp->team.notices};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        list_init(lists[i]);
}

static void free_values(struct map *map)
{
    size_t position = 0;
    for (void *value; (value = map_next(map, &position));)
        free(value);
    map_free(map);
}

void dataplane_free(struct dataplane *dp)
{
    dataplane_leave(dp);
    dataplane_finish_leaving(dp, NULL);
    for (void *fragment; (fragment = handle_close_any(dp, HANDLE_FRAGMENT));)
        fragment_recycle(dp, fragment);
    request_free_all(dp);
    list_for_each (endpoint, &dp->all, struct endpoint, in_all)
        endpoint_free(endpoint);
    map_free(&dp->endpoints);
    map_free(&dp->cancelled);
    map_free(&dp->rails.probed_rails);
    unreported_free(&dp->rma.forgotten);
    free_values(&dp->handles);
    list_for_each (region, &dp->rma.allocated, struct region, in_allocated)
        shared_memory_destroy(&region->shared);
    free_values(&dp->rma.regions);
    free_values(&dp->tag.handlers);
    free_values(&dp->final_statuses);
    counters_free(dp);
    matcher_free(&dp->tag.matcher);
    matcher_free(&dp->tag.team_matcher);
    rx_buffer_release(dp, dp->rails.rx_buffer);
    pool_drain(&dp->pool);
}
