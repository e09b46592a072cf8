#include "dataplane/rail/recovery.h"

#include "base/error.h"
#include "dataplane/close.h"
#include "dataplane/counters.h"
#include "dataplane/explain.h"
#include "dataplane/liveness.h"
#include "dataplane/rail/tx.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    RELEASE_BATCH = 8,
    FUTILE_RAILS = 64, /* more than fail at once; so many await their counts only if new ones carry nothing */
};

/* Younger rails may be about to get their first frame. */
static const nanos RELEASE_AGE = 20 * MILLISECOND;

/* A silent path was last known to work up to one keepalive probe before it failed. */
static const nanos PROBE_ALLOWANCE = 700 * MILLISECOND;

/* Longer than a probed rail is ever silent while it works. */
static const nanos PROBED_SILENCE_MAX = 1500 * MILLISECOND;

/* A failure takes no longer than this to notice, beyond a rail's patience, unless this process was suspended.
 */
static const nanos NOTICE_TIME = 2 * SECOND;

void recovery_close_link(struct rail *rail)
{
    if (rail->endpoint->lead == rail)
        rail->endpoint->lead = NULL;
    rail->state = RAIL_CLOSED;
    if (!rail->link)
        return;
    intake_abandon(rail);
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
    return MAX(since, now - health_longest_patience(rail) - NOTICE_TIME);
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
    endpoint->wants_rails = true;
    if (!dp->callbacks.rail_failed(dp->callbacks.user, endpoint->peer, &failure))
        endpoint_doom_no_memory(endpoint);
    dp->callbacks.event(dp->callbacks.user, RH_EVENT_RAIL_DOWN, endpoint->peer, RH_OK, message);
}

/* The control plane sees a peer that answers every call, so it would go on dialling for ever. */
static void give_up_if_futile(struct endpoint *endpoint)
{
    size_t count = 0;
    nanos since = NEVER;
    list_for_each (rail, &endpoint->rails, struct rail, node) {
        if (rail->state == RAIL_CLOSED && !rail->closing.have_theirs && !rail->closing.released) {
            count++;
            since = MIN(since, rail->closing.at);
        }
    }
    if (count >= FUTILE_RAILS && endpoint->dp->now - since >= endpoint->dp->settings->timeouts.peer)
        endpoint_doom(
            endpoint, RH_PEER_UNREACHABLE,
            "cannot be reached: %zu rails in a row connected, and failed before they carried anything",
            count);
}

/* Acknowledgements and reports are said afresh, so only blocks with counted frames are worth keeping. */
static void drop_uncounted(struct rail *rail)
{
    rail->cursor = NULL;
    list_for_each (segment, &rail->kept, struct segment, node)
        if (!segment->frames)
            segment_free(rail->endpoint, segment);
}

static void close_broken(struct rail *rail)
{
    struct endpoint *endpoint = rail->endpoint;
    struct dataplane *dp = endpoint->dp;
    if (endpoint_is_self(endpoint)) {
        endpoint_doom_no_memory(endpoint); /* nothing else breaks this link, and nobody would replace it */
    } else if (rail->closing.released) {
        endpoint->wants_rails = false;
        if (!dp->callbacks.rail_released(dp->callbacks.user, endpoint->peer, rail->id))
            endpoint_doom_no_memory(endpoint);
    } else {
        tell_of_failure(rail);
    }
    recovery_close_link(rail);
    drop_uncounted(rail);
    rail->closing.at = dp->now;
    rail->closing.report_due = true;
    endpoint_enliven(endpoint);
    give_up_if_futile(endpoint);
}

/* An outage or a suspension between two failures counts for no more than it takes a rail to stall. */
static void note_resent(struct rail *rail, const struct segment *segment, bool moved)
{
    struct endpoint *endpoint = rail->endpoint;
    struct dataplane *dp = endpoint->dp;
    nanos patience = health_longest_patience(rail);
    if (!endpoint->stuck.segment || (segment == endpoint->stuck.segment && moved)) {
        endpoint->stuck.segment = segment;
        endpoint->stuck.since = dp->now - (rail->closing.stalled ? patience : 0);
        endpoint->stuck.resent_for = 0;
    } else if (segment == endpoint->stuck.segment) {
        endpoint->stuck.resent_for += MIN(dp->now - endpoint->stuck.resent_at, patience + patience / 4);
    } else {
        return;
    }
    endpoint->stuck.resent_at = dp->now;
    if (endpoint->stuck.resent_for >= dp->settings->timeouts.peer)
        endpoint_doom(endpoint, RH_PEER_UNREACHABLE,
                      "cannot be reached: no data has got through for %g s; " STUCK_WORDS,
                      clock_seconds(dp->settings->timeouts.peer));
}

/* The ordered frames go ahead of any that were parked meanwhile. */
static void queue_again(struct rail *rail)
{
    struct endpoint *endpoint = rail->endpoint;
    struct list ordered;
    list_init(&ordered);
    for (struct segment *segment; (segment = list_first(&rail->kept, struct segment, node));) {
        size_t taken = (size_t)MIN(rail->acknowledged - rail->freed, segment->frames);
        rail->freed += taken;
        if (taken == segment->frames) {
            segment_free(endpoint, segment);
            continue;
        }
        note_resent(rail, segment, taken > 0);
        segment_rewind(segment, taken);
        endpoint->counters.frames_resent += segment->frames;
        list_remove(&segment->node);
        list_append(segment->bulk ? &endpoint->resend : &ordered, &segment->node);
    }
    list_splice_after(&endpoint->parked, &ordered);
    rail->given = rail->acknowledged;
    rail->ordered_until = 0;
    endpoint->hurried = true;
}

static void say_on_all(struct endpoint *endpoint, const struct frame *frame)
{
    list_for_each (carrier, &endpoint->rails, struct rail, node)
        if (carrier->state == RAIL_WORKING)
            rail_say(carrier, frame);
    endpoint->hurried = true;
}

static void tend_closed(struct rail *rail)
{
    if (rail->closing.have_theirs && !list_empty(&rail->kept))
        queue_again(rail);
    if (rail->closing.they_have_mine) {
        rail_free(rail);
        return;
    }
    if (!rail->closing.report_due)
        return;
    rail->closing.report_due = false;
    say_on_all(rail->endpoint, &(struct frame){.kind = FRAME_REPORT,
                                               .flags = rail->closing.have_theirs ? FRAME_HAVE_YOURS : 0,
                                               .id = rail->id,
                                               .total = rail->taken});
}

void recovery_tend(struct endpoint *endpoint)
{
    list_for_each (rail, &endpoint->rails, struct rail, node) {
        /* What the link still holds may say why it closed: a goodbye, or a release. */
        if (rail->write_error && rail->state == RAIL_WORKING) {
            intake_drain(rail);
            rail_break(rail, errno_text(rail->write_error));
        }
        if (rail->state == RAIL_BROKEN && !endpoint_is_over(endpoint))
            close_broken(rail);
    }
    list_for_each (rail, &endpoint->rails, struct rail, node)
        if (rail->state == RAIL_CLOSED)
            tend_closed(rail);
}

static bool admits(const struct endpoint *endpoint, uint64_t rail_id)
{
    return rail_id > endpoint->refused_until[rail_id & 1] && !rail_find(endpoint, rail_id);
}

static void repeat_reports(struct endpoint *endpoint)
{
    list_for_each (rail, &endpoint->rails, struct rail, node)
        rail->closing.report_due = rail->state == RAIL_CLOSED;
}

/* Either this side never had the rail, or the report is a late repeat and the peer ignores the answer. */
static void answer_for_unknown(struct rail *carrier, uint64_t id)
{
    uint64_t *refused_until = &carrier->endpoint->refused_until[id & 1];
    *refused_until = MAX(*refused_until, id);
    rail_say(carrier, &(struct frame){.kind = FRAME_REPORT, .flags = FRAME_HAVE_YOURS, .id = id});
}

bool recovery_take_report(struct rail *carrier, const struct frame *frame)
{
    struct endpoint *endpoint = carrier->endpoint;
    struct rail *rail = rail_find(endpoint, frame->id);
    output_hurry(endpoint);
    if (frame->flags & FRAME_HAVE_YOURS)
        rail_say(carrier, &(struct frame){.kind = FRAME_FORGET, .id = frame->id});
    else if (!rail)
        answer_for_unknown(carrier, frame->id);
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
    rail->closing.report_due = true;
    return true;
}

bool recovery_take_forget(struct endpoint *endpoint, const struct frame *frame)
{
    struct rail *rail = rail_find(endpoint, frame->id);
    if (!rail)
        return true;
    if (!rail->closing.have_theirs)
        return endpoint_reject(endpoint, "word to forget a rail before its count");
    rail->closing.they_have_mine = true;
    endpoint_stir(endpoint);
    return true;
}

static void refuse(struct dataplane *dp, rh_peer peer, struct link *link, const char *why)
{
    struct rail_failure failure = {.rail_id = link->path.rail_id};
    text_copy(failure.cause, sizeof failure.cause, why ? why : "");
    if (why)
        dp->callbacks.rail_failed(dp->callbacks.user, peer, &failure);
    link->kind->close(link);
}

static void tell_of_rail(struct endpoint *endpoint, const struct link *link)
{
    struct dataplane *dp = endpoint->dp;
    char message[RH_DIAGNOSIS_MAX];
    snprintf(message, sizeof message, "a %s rail to %s is up: %s (%s) to %s", link->kind->name,
             endpoint_name(endpoint), link->path.local, link->path.interface, link->path.remote);
    if (!endpoint_is_self(endpoint))
        dp->callbacks.event(dp->callbacks.user, RH_EVENT_RAIL_UP, endpoint->peer, RH_OK, message);
}

void dataplane_attach(struct dataplane *dp, rh_peer peer, struct link *link)
{
    rh_status status;
    struct endpoint *endpoint = endpoint_for(dp, peer, &status);
    if (endpoint ? endpoint_is_over(endpoint) : status != RH_NO_MEMORY) {
        if (dp->leaving && dataplane_peer_status(dp, peer, NULL) == RH_PEER_LEFT)
            ending_repeat_goodbye(link);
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
    endpoint->wants_rails = true;
    endpoint->ever_connected = true;
    endpoint->health.heard = true;
    endpoint_enliven(endpoint);
    counters_open_rail(rail);
    repeat_reports(endpoint);
    output_review_lead(endpoint);
    output_hurry(endpoint);
    tell_of_rail(endpoint, link);
}

/* When its rails were last used; NEVER if they cannot be released now. */
static nanos idle_since(struct endpoint *endpoint)
{
    if (endpoint->state != ENDPOINT_OPEN || endpoint_is_self(endpoint) || !endpoint_working_rails(endpoint))
        return NEVER;
    nanos since = endpoint_has_output(endpoint) ? NEVER : 0;
    list_for_each (rail, &endpoint->rails, struct rail, node) {
        rail_ask_for_ack(rail);
        since = MAX(since, rail->cursor || intake_is_mid_frame(rail) ? NEVER : rail->used_at);
    }
    return since;
}

/* The report is the last thing on the rail. If it gets lost, the peer merely dials again. */
static void release(struct endpoint *endpoint)
{
    list_for_each (rail, &endpoint->rails, struct rail, node) {
        if (rail->state != RAIL_WORKING)
            continue;
        rail_say(rail,
                 &(struct frame){
                     .kind = FRAME_REPORT, .flags = FRAME_RELEASED, .id = rail->id, .total = rail->taken});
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
