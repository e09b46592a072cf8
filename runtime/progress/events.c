#include "runtime/progress/events.h"

#include "runtime/context.h"
#include "runtime/progress/argument.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct kept_event {
    struct list node;
    rh_event_kind kind;
    rh_status status;
    rh_peer peer;
    char message[];
};

static rh_log_level level_of(rh_event_kind kind, rh_status status)
{
    if (kind == RH_EVENT_RAIL_UP || kind == RH_EVENT_PEER_MET || status == RH_PEER_LEFT)
        return RH_LOG_DEBUG;
    bool asked_for = status == RH_PEER_ABORTED;
    return kind == RH_EVENT_RAIL_DOWN || asked_for ? RH_LOG_INFO : RH_LOG_WARN;
}

/* Calls fail for this cause, and many programs abort next, so its line must be out by then. */
static bool tells_of_failure(rh_event_kind kind, rh_status status)
{
    return (kind == RH_EVENT_PEER_GONE || kind == RH_EVENT_MESSAGES_LOST) &&
           level_of(kind, status) == RH_LOG_WARN;
}

static void discard(struct events *events, struct kept_event *event)
{
    list_remove(&event->node);
    events->count--;
    free(event);
}

static int weight_of(rh_event_kind kind)
{
    return kind == RH_EVENT_MESSAGES_LOST ? 2 : kind == RH_EVENT_PEER_GONE;
}

static struct kept_event *least_missed(const struct events *events)
{
    struct kept_event *least = list_first(&events->unread, struct kept_event, node);
    list_for_each (event, &events->unread, struct kept_event, node) {
        if (weight_of(event->kind) < weight_of(least->kind))
            least = event;
        if (weight_of(least->kind) == 0)
            break;
    }
    return least;
}

void events_add(void *context, rh_event_kind kind, rh_peer peer, rh_status status, const char *message)
{
    rh_context *rh = context;
    struct events *events = &rh->events;
    if (!events->unlogged)
        log_write(&rh->log, level_of(kind, status), "%s", message);
    if (tells_of_failure(kind, status))
        rh->log_is_due = true;
    rh->dp.event_seq += events->wanted;
    size_t size = strlen(message) + 1;
    struct kept_event *event = malloc(sizeof *event + size);
    events->dropped += !event || events->count == EVENTS_MAX;
    if (!event)
        return;
    if (events->count == EVENTS_MAX)
        discard(events, least_missed(events));
    *event = (struct kept_event){.kind = kind, .status = status, .peer = peer};
    memcpy(event->message, message, size);
    list_append(&events->unread, &event->node);
    events->count++;
}

void events_free(struct events *events)
{
    list_for_each (event, &events->unread, struct kept_event, node)
        free(event);
}

static bool has_event(struct wait *wait)
{
    return wait->rh->events.count || wait->rh->events.dropped;
}

static void take_event(struct events *events, rh_event *event)
{
    if (events->dropped) {
        *event = (rh_event){.kind = RH_EVENT_OVERFLOW, .peer = RH_ANY_PEER};
        snprintf(event->message, sizeof event->message, "%zu events were dropped", events->dropped);
        events->dropped = 0;
        return;
    }
    struct kept_event *oldest = list_first(&events->unread, struct kept_event, node);
    *event = (rh_event){.kind = oldest->kind, .status = oldest->status, .peer = oldest->peer};
    text_copy(event->message, sizeof event->message, oldest->message);
    discard(events, oldest);
}

rh_status rh_event_read_abi(int abi, rh_context *rh, int timeout_ms, rh_event *event)
{
    if (!argument_context(abi, rh))
        return RH_INVALID;
    if (!event)
        return argument_wrong(rh, "rh_event_read", "there is nowhere to put the event");
    context_lock(rh);
    rh->events.wanted = true;
    rh_status status =
        wait_until(&(struct wait){.rh = rh, .is_over = has_event, .peer = RH_ANY_PEER}, timeout_ms);
    if (status == RH_OK)
        take_event(&rh->events, event);
    context_unlock(rh);
    return status;
}
