#include "dataplane/rail/rail_set.h"

#include "dataplane/link/self.h"
#include "dataplane/rail/counters.h"
#include "dataplane/rail/stripe.h"
#include "dataplane/rail/tx.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RELEASE_BATCH = 8 };

/* Younger rails may be about to get their first frame. */
static const nanos RELEASE_AGE = 20 * MILLISECOND;

void endpoint_want_rails(struct endpoint *endpoint, nanos since)
{
    struct dataplane *dp = endpoint->dp;
    if (endpoint->rails.wanted)
        return;
    endpoint->rails.wanted = true;
    endpoint_arm_timer(endpoint);
    if (!endpoint_is_self(endpoint)) {
        if (!dp->callbacks.want_rails(dp->callbacks.user, endpoint->peer, since))
            endpoint_fail_no_memory(endpoint);
        return;
    }
    struct link *link = self_link_open();
    if (link)
        dataplane_attach(dp, endpoint->peer, link);
    if (list_empty(&endpoint->rails.all))
        endpoint_fail_no_memory(endpoint);
}

bool endpoint_has_output(const struct endpoint *endpoint)
{
    list_for_each (rail, &endpoint->rails.all, struct rail, node)
        if (rail->given > rail->acknowledged)
            return true;
    return !list_empty(&endpoint->rails.parked) || stripe_has_work(endpoint);
}

static bool any_has_data(const struct list *buffers, const struct rail *rail)
{
    list_for_each (buffer, buffers, struct tx_buffer, node)
        if (tx_buffer_has_data(buffer, rail_acknowledged_in(rail, buffer)))
            return true;
    return false;
}

bool endpoint_has_undelivered(struct endpoint *endpoint)
{
    bool has_data = false;
    list_for_each (rail, &endpoint->rails.all, struct rail, node)
        has_data |= !rail_keep_unread(rail) || any_has_data(&rail->kept, rail);
    if (has_data)
        return true;
    list_for_each (request, &endpoint->rails.bulk, struct request, node)
        if (request->kind != REQUEST_GET_REPLY && !(request->flags & REQUEST_OF_TEAM))
            return true;
    return endpoint->tag.sends_ahead > endpoint->tag.team_sends_ahead ||
           any_has_data(&endpoint->rails.parked, NULL) || any_has_data(&endpoint->rails.resend, NULL);
}

static NOINLINE void seek_room(struct endpoint *endpoint)
{
    list_for_each (rail, &endpoint->rails.all, struct rail, node)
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

/* ---- A new rail ---- */

static bool admits(const struct endpoint *endpoint, uint64_t rail_id)
{
    return rail_id > endpoint->rails.refused_until[rail_id_series(rail_id)] && !rail_find(endpoint, rail_id);
}

static void repeat_fins(struct endpoint *endpoint)
{
    list_for_each (rail, &endpoint->rails.all, struct rail, node)
        rail->closing.fin_due = rail->state == RAIL_CLOSED;
}

static void refuse(struct dataplane *dp, rh_peer peer, struct link *link, const char *why)
{
    struct rail_failure failure = {.rail_id = link->path.rail_id};
    text_copy(failure.cause, sizeof failure.cause, why ? why : "");
    if (why && !rail_id_is_rdma(failure.rail_id))
        dp->callbacks.rail_failed(dp->callbacks.user, peer, &failure);
    link->kind->close(link);
}

static void tell_of_rail(struct endpoint *endpoint, const struct link *link)
{
    struct dataplane *dp = endpoint->dp;
    char message[RH_DIAGNOSIS_MAX];
    snprintf(message, sizeof message, "%s %s rail to %s is up: %s (%s) to %s",
             rail_id_is_rdma(link->path.rail_id) ? "an" : "a", link->kind->name, endpoint_name(endpoint),
             link->path.local, link->path.interface, link->path.remote);
    if (!endpoint_is_self(endpoint))
        dp->callbacks.event(dp->callbacks.user, RH_EVENT_RAIL_UP, endpoint->peer, RH_OK, message);
}

/* For a link that comes after this process has closed its session with the peer, which may have missed the
 * goodbye. */
static void repeat_goodbye(struct link *link)
{
    uint8_t bytes[FRAME_FIXED];
    frame_encode(&(struct frame){.kind = FRAME_GOODBYE}, bytes);
    link->kind->write(link, &(struct iovec){bytes, sizeof bytes}, 1);
}

void dataplane_attach(struct dataplane *dp, rh_peer peer, struct link *link)
{
    rh_status status;
    struct endpoint *endpoint = endpoint_for(dp, peer, &status);
    if (endpoint ? endpoint_is_over(endpoint) : status != RH_NO_MEMORY) {
        if (dp->leaving && dataplane_peer_status(dp, peer, NULL) == RH_PEER_LEFT)
            repeat_goodbye(link);
        refuse(dp, peer, link, NULL);
        return;
    }
    if (endpoint && !admits(endpoint, link->path.rail_id)) {
        refuse(dp, peer, link, "the peer gave it up before it was handed over");
        return;
    }
    struct rail *rail = endpoint && counters_prepare(dp, link) ? rail_new(endpoint, link) : NULL;
    if (!rail) {
        refuse(dp, peer, link, rh_status_text(RH_NO_MEMORY));
        return;
    }
    char *name = link->path.peer_name[0] ? strdup(link->path.peer_name) : NULL;
    if (name) {
        free(endpoint->name);
        endpoint->name = name;
    }
    endpoint->rails.wanted |= !rail_id_is_rdma(rail->id);
    endpoint->rails.ever_connected = true;
    endpoint->health.heard = true;
    endpoint_arm_timer(endpoint);
    counters_open_rail(rail);
    repeat_fins(endpoint);
    tx_review_primary(endpoint);
    tx_schedule(endpoint);
    tell_of_rail(endpoint, link);
}

/* ---- Idle rails ---- */

/* When its rails were last used; NEVER if they cannot be released now. */
static nanos idle_since(struct endpoint *endpoint)
{
    if (endpoint->state != ENDPOINT_OPEN || endpoint_is_self(endpoint) ||
        endpoint_working_rails(endpoint) <= endpoint->rails.rdma_count)
        return NEVER;
    nanos since = endpoint_has_output(endpoint) ? NEVER : 0;
    list_for_each (rail, &endpoint->rails.all, struct rail, node) {
        rail_ask_for_ack(rail);
        since = MAX(since, rail->cursor || rail_is_mid_frame(rail) ? NEVER : rail->used_at);
    }
    return since;
}

/* The RAIL_FIN is the last frame on the rail. If it gets lost, the peer merely dials again. An RDMA rail
 * holds no descriptor, and stays. */
static void release(struct endpoint *endpoint)
{
    list_for_each (rail, &endpoint->rails.all, struct rail, node) {
        if (rail->state != RAIL_WORKING || rail_id_is_rdma(rail->id))
            continue;
        rail_say(rail,
                 &(struct frame){
                     .kind = FRAME_RAIL_FIN, .flags = FRAME_RELEASED, .id = rail->id, .total = rail->taken});
        rail_write(rail);
        rail->closing.released = true;
        rail_break(rail, "released");
    }
}

void dataplane_release_idle(struct dataplane *dp)
{
    for (int released = 0; released < RELEASE_BATCH; released++) {
        struct endpoint *oldest = NULL;
        nanos oldest_since = dp->now - RELEASE_AGE;
        list_for_each (endpoint, &dp->all, struct endpoint, in_all) {
            nanos since = idle_since(endpoint);
            if (since <= oldest_since) {
                oldest = endpoint;
                oldest_since = since;
            }
        }
        if (!oldest)
            return;
        release(oldest);
    }
}
