#include "dataplane/core/endpoint.h"

#include "dataplane/close.h"
#include "dataplane/link/self.h"
#include "dataplane/liveness.h"
#include "dataplane/rail/recovery.h"
#include "dataplane/rail/stripe.h"
#include "dataplane/rail/tx.h"
#include "dataplane/tag/send.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* Beyond data.replay_budget, so that a frozen peer cannot stop the sends to the others. With the buffers that
 * sending takes, this is within the 256 KiB that the manual states. */
enum { GUARANTEED_ROOM = 192 << 10 };

static void init_lists(struct endpoint *endpoint)
{
    struct list *lists[] = {
        &endpoint->backlog,   &endpoint->parked,      &endpoint->resend,    &endpoint->bulk,
        &endpoint->announced, &endpoint->handled,     &endpoint->posted,    &endpoint->flushable,
        &endpoint->moving,    &endpoint->rails,       &endpoint->in_dry,    &endpoint->in_stirred,
        &endpoint->in_held,   &endpoint->in_handling, &endpoint->in_lively,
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
    credit_init(&endpoint->credit);
    list_append(&dp->all, &endpoint->in_all);
    return endpoint;
}

struct endpoint *endpoint_find(const struct dataplane *dp, rh_peer peer)
{
    return map_get(&dp->endpoints, map_key((uint64_t)peer, 0));
}

const struct verdict *endpoint_verdict_of_unused(const struct dataplane *dp, rh_peer peer)
{
    static const struct verdict unknown = {.status = RH_NO_MEMORY};
    const struct verdict *verdict = map_get(&dp->verdicts, map_key((uint64_t)peer, 0));
    return !verdict && dp->verdict_lost ? &unknown : verdict;
}

struct endpoint *endpoint_for(struct dataplane *dp, rh_peer peer, rh_status *status)
{
    if (dp->recent && dp->recent->peer == peer)
        return dp->recent;
    struct endpoint *endpoint = endpoint_find(dp, peer);
    if (!endpoint) {
        const struct verdict *verdict = endpoint_verdict_of_unused(dp, peer);
        *status = verdict ? verdict->status : RH_NO_MEMORY;
        endpoint = verdict ? NULL : create(dp, peer);
    }
    dp->recent = endpoint;
    return endpoint;
}

struct endpoint *endpoint_open_for(struct dataplane *dp, rh_peer peer, rh_status *status)
{
    struct endpoint *endpoint = endpoint_for(dp, peer, status);
    if (endpoint && UNLIKELY(endpoint->state != ENDPOINT_OPEN)) {
        *status = endpoint_is_over(endpoint) ? endpoint->verdict.status : RH_PEER_LEFT;
        return NULL;
    }
    return endpoint;
}

struct endpoint *endpoint_in_use(struct dataplane *dp, rh_peer peer)
{
    if (UNLIKELY(!dp->recent || dp->recent->peer != peer))
        dp->recent = endpoint_find(dp, peer);
    return dp->recent && dp->recent->state == ENDPOINT_OPEN && !dp->leaving ? dp->recent : NULL;
}

void endpoint_free(struct endpoint *endpoint)
{
    unreported_free(&endpoint->unreported);
    free(endpoint->verdict.message);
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
    list_for_each (rail, &endpoint->rails, struct rail, node)
        count += rail->state == RAIL_WORKING;
    return count;
}

void endpoint_want_rails(struct endpoint *endpoint, nanos since)
{
    struct dataplane *dp = endpoint->dp;
    if (endpoint->wants_rails)
        return;
    endpoint->wants_rails = true;
    endpoint_enliven(endpoint);
    if (!endpoint_is_self(endpoint)) {
        if (!dp->callbacks.want_rails(dp->callbacks.user, endpoint->peer, since))
            endpoint_doom_no_memory(endpoint);
        return;
    }
    struct link *link = self_link_open();
    if (link)
        dataplane_attach(dp, endpoint->peer, link);
    if (list_empty(&endpoint->rails))
        endpoint_doom_no_memory(endpoint);
}

bool endpoint_has_output(const struct endpoint *endpoint)
{
    list_for_each (rail, &endpoint->rails, struct rail, node)
        if (rail->given > rail->acknowledged)
            return true;
    return !list_empty(&endpoint->parked) || stripe_has_work(endpoint);
}

static bool any_has_data(const struct list *segments, uint64_t skip)
{
    list_for_each (segment, segments, struct segment, node) {
        size_t skipped = (size_t)MIN(skip, segment->frames);
        if (segment_has_data(segment, skipped))
            return true;
        skip -= skipped;
    }
    return false;
}

bool endpoint_has_undelivered(const struct endpoint *endpoint)
{
    list_for_each (rail, &endpoint->rails, struct rail, node)
        if (any_has_data(&rail->kept, rail->acknowledged - rail->freed))
            return true;
    list_for_each (request, &endpoint->bulk, struct request, node)
        if (request->kind != REQUEST_SERVE)
            return true;
    return endpoint->sends_ahead || any_has_data(&endpoint->parked, 0) || any_has_data(&endpoint->resend, 0);
}

static void read_back(struct endpoint *endpoint)
{
    struct rail *rail = list_first(&endpoint->rails, struct rail, node);
    if (!rail || rail->traffic.bytes_sent == rail->traffic.bytes_received)
        return;
    intake_read(rail);
    if (rail->blocked)
        dataplane_writable(rail->link);
    endpoint_stir(endpoint);
}

APART void endpoint_tend(struct endpoint *endpoint)
{
    if (endpoint_is_self(endpoint))
        read_back(endpoint);
    if (!endpoint_is_over(endpoint))
        recovery_tend(endpoint);
    if (endpoint->dp->leaving)
        ending_continue_leaving(endpoint);
    if (endpoint_is_over(endpoint)) {
        ending_carry_out(endpoint);
        return;
    }
    send_drain_backlog(endpoint);
    output_elect(endpoint);
    if (!endpoint->wants_rails && endpoint_has_output(endpoint))
        endpoint_want_rails(endpoint, 0);
    if (endpoint->hurried)
        output_write(endpoint);
}

void endpoint_doom(struct endpoint *endpoint, rh_status status, const char *format, ...)
{
    char text[RH_DIAGNOSIS_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    rh_error why = {.status = status};
    snprintf(why.message, sizeof why.message, "%s %s", endpoint_name(endpoint), text);
    ending_decide(endpoint, &why, true);
}

void endpoint_doom_no_memory(struct endpoint *endpoint)
{
    endpoint_doom(endpoint, RH_NO_MEMORY, "was given up, because this process ran out of memory");
}

bool endpoint_reject(struct endpoint *endpoint, const char *what)
{
    endpoint_doom(endpoint, RH_PROTOCOL, "broke the protocol: it sent %s", what);
    return false;
}

void endpoint_charge(struct endpoint *endpoint, size_t bytes)
{
    endpoint->kept += bytes;
    endpoint->dp->kept += bytes;
}

void endpoint_refund(struct endpoint *endpoint, size_t bytes)
{
    endpoint->dp->news += endpoint->kept >= GUARANTEED_ROOM; /* somebody may have been told "busy" */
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

static APART void seek_room(struct endpoint *endpoint)
{
    list_for_each (rail, &endpoint->rails, struct rail, node)
        rail_ask_for_ack(rail);
    endpoint->dp->wants_reading = true;
}

bool endpoint_has_room(struct endpoint *endpoint)
{
    if (endpoint_is_within_budget(endpoint))
        return true;
    seek_room(endpoint);
    return false;
}

void endpoint_enliven(struct endpoint *endpoint)
{
    struct dataplane *dp = endpoint->dp;
    list_append_once(&dp->lively, &endpoint->in_lively);
    dp->next_tick = MIN(dp->next_tick, dp->now + HEALTH_TICK);
}
