#include "dataplane/rail/recovery.h"

#include "base/error.h"
#include "dataplane/core/explain.h"
#include "dataplane/rail/counters.h"
#include "dataplane/rail/tx.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* More than fail at once; so many await their counts only if new ones carry nothing. */
enum { FUTILE_RAILS = 64 };

/* A silent path was last known to work up to one keepalive probe before it failed. */
static const nanos PROBE_ALLOWANCE = 700 * MILLISECOND;

/* Longer than a probed rail is ever silent while it works. */
static const nanos PROBED_SILENCE_MAX = 1500 * MILLISECOND;

/* A failure takes no longer than this to notice, beyond a rail's stall timeout, unless this process was
 * suspended. */
static const nanos NOTICE_TIME = 2 * SECOND;

void recovery_close_link(struct rail *rail)
{
    if (rail->endpoint->rails.primary == rail)
        rail->endpoint->rails.primary = NULL;
    rail->state = RAIL_CLOSED;
    if (!rail->link)
        return;
    rail->endpoint->rails.rdma_count -= rail_id_is_rdma(rail->id);
    keepalive_leave(rail);
    counters_close_rail(rail);
    rail->link->kind->close(rail->link);
    rail->link = NULL;
}

static nanos last_worked_at(const struct rail *rail, nanos silence)
{
    nanos now = rail->endpoint->dp->now;
    nanos since = rail->health.stuck_since ? rail->health.stuck_since : now;
    if (rail->keepalive.watched_since && !rail->link->path.proxied)
        since = MIN(since, MAX(now - silence + PROBE_ALLOWANCE, rail->keepalive.watched_since));
    return MAX(since, now - rail_longest_timeout(rail) - NOTICE_TIME);
}

static void tell_of_failure(struct rail *rail)
{
    struct endpoint *endpoint = rail->endpoint;
    struct dataplane *dp = endpoint->dp;
    const struct path *path = &rail->link->path;
    char message[RH_DIAGNOSIS_MAX];
    snprintf(message, sizeof message, "the rail to %s at %s (%s) failed: %s", endpoint_name(endpoint),
             path->remote, path->interface, rail->closing.cause);
    nanos silence = rail->link->kind->health(rail->link).silence;
    struct rail_failure failure = {rail->id, last_worked_at(rail, silence), rail->closing.stalled, ""};
    text_copy(failure.cause, sizeof failure.cause, rail->closing.cause);
    if (rail->keepalive.probed && (failure.stalled || silence > PROBED_SILENCE_MAX))
        keepalive_suspect_group(rail, failure.since);

    counters_fail_rail(rail);
    bool was_dialled = !rail_id_is_rdma(rail->id);
    endpoint->rails.wanted |= was_dialled;
    if (was_dialled && !dp->callbacks.rail_failed(dp->callbacks.user, endpoint->peer, &failure))
        endpoint_fail_no_memory(endpoint);
    dp->callbacks.event(dp->callbacks.user, RH_EVENT_RAIL_DOWN, endpoint->peer, RH_OK, message);
}

/* The control plane sees a peer that answers every call, so it would go on dialling for ever. */
static void give_up_if_futile(struct endpoint *endpoint)
{
    size_t count = 0;
    nanos since = NEVER;
    list_for_each (rail, &endpoint->rails.all, struct rail, node) {
        if (rail->state == RAIL_CLOSED && !rail->closing.have_theirs && !rail->closing.released) {
            count++;
            since = MIN(since, rail->closing.at);
        }
    }
    if (count >= FUTILE_RAILS && endpoint->dp->now - since >= endpoint->dp->settings->timeouts.peer)
        endpoint_fail(
            endpoint, RH_PEER_UNREACHABLE,
            "cannot be reached: %zu rails in a row connected, and failed before they carried anything",
            count);
}

/* ACK and RAIL_FIN frames are made afresh, so only blocks with counted frames are worth keeping. */
static void drop_uncounted(struct rail *rail)
{
    rail->cursor = NULL;
    list_for_each (buffer, &rail->kept, struct tx_buffer, node)
        if (!buffer->frames)
            tx_buffer_free(rail->endpoint, buffer);
}

void recovery_close_broken(struct rail *rail)
{
    struct endpoint *endpoint = rail->endpoint;
    struct dataplane *dp = endpoint->dp;
    if (endpoint_is_self(endpoint)) {
        endpoint_fail_no_memory(endpoint); /* nothing else breaks this link, and nobody would replace it */
    } else if (!rail->closing.released) {
        tell_of_failure(rail);
    } else if (!rail_id_is_rdma(rail->id)) {
        endpoint->rails.wanted = false;
        if (!dp->callbacks.rail_released(dp->callbacks.user, endpoint->peer, rail->id))
            endpoint_fail_no_memory(endpoint);
    }
    rail_keep_unread(rail);
    recovery_close_link(rail);
    drop_uncounted(rail);
    rail->closing.at = dp->now;
    rail->closing.fin_due = true;
    endpoint_arm_timer(endpoint);
    give_up_if_futile(endpoint);
}

/* An outage or a suspension between two failures counts for no more than it takes a rail to stall. */
static void note_resent(struct rail *rail, const struct tx_buffer *buffer, bool moved)
{
    struct endpoint *endpoint = rail->endpoint;
    struct dataplane *dp = endpoint->dp;
    nanos stall_timeout = rail_longest_timeout(rail);
    if (!endpoint->rails.stuck.buffer || (buffer == endpoint->rails.stuck.buffer && moved)) {
        endpoint->rails.stuck.buffer = buffer;
        endpoint->rails.stuck.since = dp->now - (rail->closing.stalled ? stall_timeout : 0);
        endpoint->rails.stuck.resent_for = 0;
    } else if (buffer == endpoint->rails.stuck.buffer) {
        endpoint->rails.stuck.resent_for +=
            MIN(dp->now - endpoint->rails.stuck.resent_at, stall_timeout + stall_timeout / 4);
    } else {
        return;
    }
    endpoint->rails.stuck.resent_at = dp->now;
    if (endpoint->rails.stuck.resent_for >= dp->settings->timeouts.peer)
        endpoint_fail(endpoint, RH_PEER_UNREACHABLE,
                      "cannot be reached: no data has got through for %g s; " STUCK_WORDS,
                      clock_seconds(dp->settings->timeouts.peer));
}

/* The ordered frames go ahead of any that were parked meanwhile. */
static void queue_again(struct rail *rail)
{
    struct endpoint *endpoint = rail->endpoint;
    struct list ordered;
    list_init(&ordered);
    for (struct tx_buffer *buffer; (buffer = list_first(&rail->kept, struct tx_buffer, node));) {
        size_t taken = rail_acknowledged_in(rail, buffer);
        if (taken == buffer->frames) {
            tx_buffer_free(endpoint, buffer);
            continue;
        }
        note_resent(rail, buffer, taken > 0);
        tx_buffer_rewind(buffer, taken);
        endpoint->counters.frames_resent += buffer->frames;
        list_remove(&buffer->node);
        list_append(buffer->bulk ? &endpoint->rails.resend : &ordered, &buffer->node);
    }
    list_splice_after(&endpoint->rails.parked, &ordered);
    rail->given = rail->acknowledged;
    rail->ordered_until = 0;
    endpoint->rails.tx_due = true;
}

static void say_on_all(struct endpoint *endpoint, const struct frame *frame)
{
    list_for_each (via, &endpoint->rails.all, struct rail, node)
        if (via->state == RAIL_WORKING)
            rail_say(via, frame);
    endpoint->rails.tx_due = true;
}

static void progress_closed(struct rail *rail)
{
    if (rail->closing.have_theirs && !list_empty(&rail->kept))
        queue_again(rail);
    if (rail->closing.they_have_mine) {
        rail_free(rail);
        return;
    }
    if (!rail->closing.fin_due)
        return;
    rail->closing.fin_due = false;
    struct frame fin = {.kind = FRAME_RAIL_FIN, .id = rail->id, .total = rail->taken};
    if (rail->closing.have_theirs)
        fin.flags |= FRAME_HAVE_YOURS;
    if (rail->closing.released && (rail->endpoint->rails.rdma_count || rail_id_is_rdma(rail->id)))
        fin.flags |= FRAME_RELEASED; /* it may overtake the one on the rail itself */
    say_on_all(rail->endpoint, &fin);
}

void recovery_progress(struct endpoint *endpoint)
{
    list_for_each (rail, &endpoint->rails.all, struct rail, node)
        if (rail->state == RAIL_CLOSED)
            progress_closed(rail);
}

/* Either this side never had the rail, or the RAIL_FIN is a late repeat and the peer ignores the answer. */
static void answer_for_unknown(struct rail *via, uint64_t id)
{
    uint64_t *refused_until = &via->endpoint->rails.refused_until[rail_id_series(id)];
    *refused_until = MAX(*refused_until, id);
    rail_say(via, &(struct frame){.kind = FRAME_RAIL_FIN, .flags = FRAME_HAVE_YOURS, .id = id});
}

bool recovery_take_fin(struct rail *via, const struct frame *frame)
{
    struct endpoint *endpoint = via->endpoint;
    struct rail *rail = rail_find(endpoint, frame->id);
    tx_schedule(endpoint);
    if (frame->flags & FRAME_HAVE_YOURS)
        rail_say(via, &(struct frame){.kind = FRAME_RAIL_FIN_ACK, .id = frame->id});
    else if (!rail)
        answer_for_unknown(via, frame->id);
    if (!rail)
        return true;

    if (!rail->closing.have_theirs) {
        if (frame->total < rail->acknowledged || !rail_take_ack(rail, frame->total))
            return endpoint_reject(endpoint, "an impossible final count");
        rail->closing.have_theirs = true;
        rail->closing.released |= (frame->flags & FRAME_RELEASED) != 0;
        rail_break(rail, "the peer found it broken");
    }
    rail->closing.they_have_mine |= (frame->flags & FRAME_HAVE_YOURS) != 0;
    rail->closing.fin_due = true;
    return true;
}

bool recovery_take_fin_ack(struct endpoint *endpoint, const struct frame *frame)
{
    struct rail *rail = rail_find(endpoint, frame->id);
    if (!rail)
        return true;
    if (!rail->closing.have_theirs)
        return endpoint_reject(endpoint, "word to forget a rail before its count");
    rail->closing.they_have_mine = true;
    endpoint_schedule(endpoint);
    return true;
}
