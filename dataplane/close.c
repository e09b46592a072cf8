#include "dataplane/close.h"

#include "base/error.h"
#include "dataplane/core/explain.h"
#include "dataplane/core/operation.h"
#include "dataplane/loss.h"
#include "dataplane/rail/rail_set.h"
#include "dataplane/rail/recovery.h"
#include "dataplane/rail/tx.h"
#include "dataplane/rma/flush.h"
#include "dataplane/rma/mapped.h"
#include "dataplane/rx.h"
#include "dataplane/tag/receive.h"
#include "dataplane/tag/unexpected.h"

#include <stdlib.h>
#include <string.h>

/* How long a goodbye waits for its answer. All that was sent has arrived by then; the wait is for the peer's
 * sake, so that it learns which of its own frames did, even if a rail has to be replaced for that. */
static const nanos CLOSING_GRACE = 300 * MILLISECOND;

/* Taking the first again each time, because one request's end can end the flushes behind it. */
static void fail_all(struct list *requests, rh_status status)
{
    for (struct request *request; (request = list_first(requests, struct request, in_endpoint));)
        operation_finish(request, status);
}

static void tell_of_end(struct dataplane *dp, rh_peer peer)
{
    rh_error why;
    dataplane_peer_status(dp, peer, &why);
    dp->event_seq++;
    dataplane_note_peer_change(dp);
    if (dp->leaving)
        return;
    dp->verdicts[MIN((unsigned)why.status - RH_PEER_LEFT, VERDICT_KINDS - 1U)]++;
    dp->callbacks.event(dp->callbacks.user, RH_EVENT_PEER_GONE, peer, why.status, why.message);
}

static void tell_of_loss(const struct endpoint *endpoint, size_t count)
{
    struct dataplane *dp = endpoint->dp;
    rh_error why;
    error_set(&why, endpoint->final_status.status,
              "%s has gone, and may have missed %zu %s whose send had completed", endpoint_name(endpoint),
              count, count == 1 ? "message" : "messages");
    dp->callbacks.event(dp->callbacks.user, RH_EVENT_MESSAGES_LOST, endpoint->peer, why.status, why.message);
}

void close_endpoint(struct endpoint *endpoint)
{
    struct dataplane *dp = endpoint->dp;
    if (endpoint->state == ENDPOINT_ENDED)
        return;
    flush_note_end(endpoint, endpoint_has_undelivered(endpoint));
    size_t lost = loss_count_messages(endpoint);
    endpoint->state = ENDPOINT_ENDED;
    endpoint->rails.primary = NULL;
    list_for_each (rail, &endpoint->rails.all, struct rail, node) {
        recovery_close_link(rail);
        rx_abandon(rail);
        rail_free(rail);
    }
    tx_buffer_free_all(endpoint, &endpoint->rails.parked);
    tx_buffer_free_all(endpoint, &endpoint->rails.resend);
    endpoint->tag.interrupted = NULL;
    fail_all(&endpoint->tag.posted, endpoint->final_status.status);
    fail_all(&endpoint->moving, endpoint->final_status.status);
    fail_all(&endpoint->flushable, endpoint->final_status.status);
    unexpected_drop_partial(endpoint);
    credit_end(endpoint);
    mapped_end(endpoint);
    list_remove(&endpoint->rails.in_corked);
    list_remove(&endpoint->in_ticking);

    if (dp->callbacks.ended)
        dp->callbacks.ended(dp->callbacks.user, endpoint->peer);
    if (endpoint->final_status_is_ours && !endpoint_is_self(endpoint))
        dp->callbacks.dropped(dp->callbacks.user, endpoint->peer, endpoint->final_status.status);
    tell_of_end(dp, endpoint->peer);
    if (lost && !dp->leaving && !endpoint_was_given_up(endpoint))
        tell_of_loss(endpoint, lost);
}

static void end_unused_peer(struct dataplane *dp, rh_peer peer, const rh_error *why)
{
    struct map_key key = map_key((uint64_t)peer, 0);
    if (dp->leaving || map_get(&dp->final_statuses, key))
        return;
    size_t size = strlen(why->message) + 1;
    struct final_status *final_status = malloc(sizeof *final_status + size);
    if (!final_status || !map_put(&dp->final_statuses, key, final_status)) {
        free(final_status);
        dp->final_status_lost = true;
    } else {
        *final_status = (struct final_status){why->status, memcpy(final_status + 1, why->message, size)};
    }
    tell_of_end(dp, peer);
}

void dataplane_end_peer(struct dataplane *dp, rh_peer peer, const rh_error *why)
{
    struct endpoint *endpoint = endpoint_find(dp, peer);
    if (!endpoint) {
        end_unused_peer(dp, peer, why);
        return;
    }
    list_for_each (rail, &endpoint->rails.all, struct rail, node)
        rx_drain(rail);
    endpoint_decide(endpoint, why, false);
}

static void part(struct endpoint *endpoint)
{
    rh_error why;
    error_set(&why, RH_PEER_LEFT, "this process has left the job");
    endpoint_decide(endpoint, &why, false);
}

/* The peer stops reading at the first goodbye that it meets, so each follows the counts of all rails. Those
 * would pass a refused access off as done, if its reply could no longer be sent or is still on another
 * rail. */
static void say_goodbye(struct endpoint *endpoint)
{
    list_for_each (via, &endpoint->rails.all, struct rail, node) {
        if (via->state != RAIL_WORKING || via->said_goodbye)
            continue;
        via->said_goodbye = true;
        list_for_each (rail, &endpoint->rails.all, struct rail, node)
            rail_acknowledge(rail, via);
        rail_say(via, &(struct frame){.kind = FRAME_GOODBYE, .word = endpoint->rma.quiet_refusal});
        rail_write(via);
    }
}

void close_take_goodbye(struct endpoint *endpoint)
{
    say_goodbye(endpoint);
    if (endpoint->state == ENDPOINT_CLOSING)
        part(endpoint);
    else
        endpoint_fail(endpoint, RH_PEER_LEFT, "has left the job");
}

static bool closing_is_over(const struct endpoint *endpoint)
{
    bool expects_rail = endpoint->rails.ever_connected && endpoint->rails.wanted;
    return endpoint_is_self(endpoint) || (!expects_rail && !endpoint_working_rails(endpoint)) ||
           endpoint->dp->now - endpoint->health.closing_since >= CLOSING_GRACE;
}

static void drain(struct endpoint *endpoint)
{
    list_for_each (rail, &endpoint->rails.all, struct rail, node)
        rail_ask_for_ack(rail);
    if (endpoint_has_output(endpoint))
        return;
    endpoint->state = ENDPOINT_CLOSING;
    endpoint->health.closing_since = endpoint->dp->now;
    endpoint_arm_timer(endpoint);
}

void close_continue(struct endpoint *endpoint)
{
    if (endpoint->state == ENDPOINT_OPEN && list_empty(&endpoint->moving) && list_empty(&endpoint->flushable))
        endpoint->state = ENDPOINT_DRAINING;
    if (endpoint->state == ENDPOINT_DRAINING)
        drain(endpoint);
    if (endpoint->state != ENDPOINT_CLOSING)
        return;
    if (closing_is_over(endpoint))
        part(endpoint);
    else
        say_goodbye(endpoint);
}

void dataplane_leave(struct dataplane *dp)
{
    dp->leaving = true;
    dp->team.due = true;
    receive_cancel_all(dp);
    unexpected_drop_all(dp);
    list_for_each (endpoint, &dp->all, struct endpoint, in_all)
        tx_schedule(endpoint);
}

bool dataplane_has_left(const struct dataplane *dp)
{
    list_for_each (endpoint, &dp->all, struct endpoint, in_all)
        if (endpoint->state != ENDPOINT_ENDED)
            return false;
    return true;
}

rh_status dataplane_finish_leaving(struct dataplane *dp, rh_error *why)
{
    rh_error outcome = dp->rma.undelivered;
    list_for_each (endpoint, &dp->all, struct endpoint, in_all) {
        bool unfinished = endpoint->state == ENDPOINT_OPEN || endpoint_has_undelivered(endpoint);
        if (!endpoint_is_over(endpoint) && unfinished && outcome.status == RH_OK) {
            error_set(&outcome, RH_TIMEOUT, "left before all was delivered: ");
            explain_endpoint(endpoint, &outcome);
        }
        part(endpoint);
    }
    dataplane_run_deferred(dp);
    return error_set(why, outcome.status, "%s", outcome.message);
}
