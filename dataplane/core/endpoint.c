#include "dataplane/core/endpoint.h"

#include "base/error.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Beyond data.replay_budget, so that a frozen peer cannot stop the sends to the others. With the buffers that
 * sending takes, this is within the 256 KiB that the manual states. */
enum { GUARANTEED_ROOM = 192 << 10 };

static void init_lists(struct endpoint *endpoint)
{
    struct list *lists[] = {
        &endpoint->tag.backlog,     &endpoint->rails.parked,    &endpoint->rails.resend,
        &endpoint->rails.bulk,      &endpoint->tag.rendezvous,  &endpoint->tag.handled,
        &endpoint->tag.posted,      &endpoint->flushable,       &endpoint->moving,
        &endpoint->rails.all,       &endpoint->tag.in_starved,  &endpoint->in_scheduled,
        &endpoint->rails.in_corked, &endpoint->tag.in_handling, &endpoint->in_ticking,
    };
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        list_init(lists[i]);
}

static COLD struct endpoint *create(struct dataplane *dp, rh_peer peer)
{
    struct endpoint *endpoint = calloc(1, sizeof *endpoint);
    if (!endpoint || !map_put(&dp->endpoints, map_key((uint64_t)peer, 0), endpoint)) {
        free(endpoint);
        return NULL;
    }
    endpoint->dp = dp;
    endpoint->peer = peer;
    if (asprintf(&endpoint->name, "rank %" PRId64, peer) < 0)
        endpoint->name = NULL;
    init_lists(endpoint);
    endpoint->tag.credit = CREDIT_AT_START;
    list_append(&dp->all, &endpoint->in_all);
    if (dp->leaving)
        endpoint_schedule(endpoint); /* to be closed like the others, since leaving waits for it too */
    return endpoint;
}

struct endpoint *endpoint_find(const struct dataplane *dp, rh_peer peer)
{
    return map_get(&dp->endpoints, map_key((uint64_t)peer, 0));
}

const struct final_status *endpoint_final_status_of_unused(const struct dataplane *dp, rh_peer peer)
{
    static const struct final_status unknown = {.status = RH_NO_MEMORY};
    const struct final_status *final_status = map_get(&dp->final_statuses, map_key((uint64_t)peer, 0));
    return !final_status && dp->final_status_lost ? &unknown : final_status;
}

static NOINLINE struct endpoint *find_or_create(struct dataplane *dp, rh_peer peer, rh_status *status)
{
    struct endpoint *endpoint = endpoint_find(dp, peer);
    if (!endpoint) {
        const struct final_status *final_status = endpoint_final_status_of_unused(dp, peer);
        *status = final_status ? final_status->status : RH_NO_MEMORY;
        endpoint = final_status ? NULL : create(dp, peer);
    }
    dp->recent = endpoint;
    return endpoint;
}

struct endpoint *endpoint_for(struct dataplane *dp, rh_peer peer, rh_status *status)
{
    return dp->recent && dp->recent->peer == peer ? dp->recent : find_or_create(dp, peer, status);
}

struct endpoint *endpoint_open_for(struct dataplane *dp, rh_peer peer, rh_status *status)
{
    struct endpoint *endpoint = endpoint_for(dp, peer, status);
    if (endpoint && UNLIKELY(endpoint->state != ENDPOINT_OPEN)) {
        *status = endpoint_is_over(endpoint) ? endpoint->final_status.status : RH_PEER_LEFT;
        return NULL;
    }
    return endpoint;
}

void endpoint_free(struct endpoint *endpoint)
{
    unreported_free(&endpoint->unreported);
    free(endpoint->final_status.message);
    free(endpoint->name);
    free(endpoint);
}

const char *endpoint_name(const struct endpoint *endpoint)
{
    return endpoint->name ? endpoint->name : "a peer";
}

size_t endpoint_working_rails(const struct endpoint *endpoint)
{
    size_t count = 0;
    list_for_each (rail, &endpoint->rails.all, struct rail, node)
        count += rail->state == RAIL_WORKING;
    return count;
}

void endpoint_decide(struct endpoint *endpoint, const rh_error *why, bool ours)
{
    if (endpoint_is_over(endpoint))
        return;
    endpoint->state = ENDPOINT_ENDING;
    endpoint->final_status = (struct final_status){why->status, strdup(why->message)};
    endpoint->final_status_is_ours = ours;
    endpoint_schedule(endpoint);
}

rh_status dataplane_peer_status(struct dataplane *dp, rh_peer peer, rh_error *why)
{
    const struct endpoint *endpoint = endpoint_find(dp, peer);
    const struct final_status *final_status =
        endpoint ? &endpoint->final_status : endpoint_final_status_of_unused(dp, peer);
    if (!final_status || final_status->status == RH_OK)
        return error_clear(why);
    return error_set(why, final_status->status, "%s",
                     final_status->message ? final_status->message : rh_status_text(final_status->status));
}

void endpoint_fail(struct endpoint *endpoint, rh_status status, const char *format, ...)
{
    char text[RH_DIAGNOSIS_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    rh_error why = {.status = status};
    snprintf(why.message, sizeof why.message, "%s %s", endpoint_name(endpoint), text);
    endpoint_decide(endpoint, &why, true);
}

void endpoint_fail_no_memory(struct endpoint *endpoint)
{
    endpoint_fail(endpoint, RH_NO_MEMORY, "was given up, because this process ran out of memory");
}

bool endpoint_reject(struct endpoint *endpoint, const char *what)
{
    endpoint_fail(endpoint, RH_PROTOCOL, "broke the protocol: it sent %s", what);
    return false;
}

void endpoint_charge(struct endpoint *endpoint, size_t bytes)
{
    endpoint->kept += bytes;
    endpoint->dp->kept += bytes;
}

void endpoint_refund(struct endpoint *endpoint, size_t bytes)
{
    endpoint->dp->event_seq += endpoint->kept >= GUARANTEED_ROOM; /* somebody may have been told "busy" */
    endpoint->kept -= bytes;
    endpoint->dp->kept -= bytes;
}

void *endpoint_keep(struct endpoint *endpoint, size_t size)
{
    void *memory = pool_take(&endpoint->dp->pool, size);
    if (memory)
        endpoint_charge(endpoint, pool_footprint(size));
    return memory;
}

void endpoint_unkeep(struct endpoint *endpoint, void *memory, size_t size)
{
    pool_give(&endpoint->dp->pool, memory, size);
    endpoint_refund(endpoint, pool_footprint(size));
}

bool endpoint_is_within_budget(const struct endpoint *endpoint)
{
    const struct dataplane *dp = endpoint->dp;
    return endpoint->kept < GUARANTEED_ROOM || (dp->kept < dp->settings->data.replay_budget &&
                                                endpoint->kept < dp->settings->data.replay_budget / 2);
}

void endpoint_arm_timer(struct endpoint *endpoint)
{
    struct dataplane *dp = endpoint->dp;
    list_append_once(&dp->ticking, &endpoint->in_ticking);
    dp->next_tick = MIN(dp->next_tick, dp->now + HEALTH_TICK);
}
