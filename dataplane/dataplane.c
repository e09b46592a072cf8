#include "dataplane/dataplane.h"

#include "dataplane/core/handle.h"
#include "dataplane/counters.h"
#include "dataplane/rail/tx.h"
#include "dataplane/tag/fragment.h"

#include <stdlib.h>

enum { COPY_LIMIT = 16 << 10 };

void dataplane_init(struct dataplane *dp, const struct settings *settings, rh_peer self, uint32_t seed,
                    const struct dataplane_callbacks *callbacks)
{
    *dp = (struct dataplane){
        .settings = settings,
        .callbacks = *callbacks,
        .self = self,
        .copy_limit = MIN(settings->data.eager_limit, COPY_LIMIT),
        .next_tick = NEVER,
        .pool.limit = settings->pool.cache,
        .last_handle = (uint64_t)seed << 31,
        .round = 1,
    };
    slots_init(&dp->requests, sizeof(struct request), seed);
    matcher_init(&dp->matcher, &dp->pool);
    struct list *lists[] = {&dp->posted_for_any, &dp->callbacks_due, &dp->all, &dp->stirred,    &dp->held,
                            &dp->lively,         &dp->handling,      &dp->dry, &dp->interfaces, &dp->former};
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
    map_free(&dp->probed_rails);
    unreported_free(&dp->forgotten);
    free_values(&dp->handles);
    free_values(&dp->regions);
    free_values(&dp->handlers);
    free_values(&dp->verdicts);
    counters_free(dp);
    matcher_free(&dp->matcher);
    inbox_release(dp, dp->inbox);
    pool_drain(&dp->pool);
}

void dataplane_readable(struct link *link)
{
    intake_read(link->rail);
}

void dataplane_writable(struct link *link)
{
    link->rail->blocked = false;
    output_hurry(link->rail->endpoint);
}

void dataplane_settle(struct dataplane *dp)
{
    for (struct endpoint *endpoint; (endpoint = list_pop(&dp->stirred, struct endpoint, in_stirred));)
        endpoint_tend(endpoint);
}

void dataplane_push(struct dataplane *dp)
{
    dp->round++;
    dataplane_settle(dp); /* first, so that what it adds, such as a flush, shares the write */
    for (struct endpoint *endpoint; (endpoint = list_first(&dp->held, struct endpoint, in_held));)
        output_write(endpoint);
    dataplane_settle(dp);
}
