#include "dataplane/dump.h"

#include "dataplane/core/explain.h"
#include "dataplane/rail/counters.h"

#include <inttypes.h>

static const char *state_of(const struct endpoint *endpoint)
{
    if (endpoint_is_over(endpoint))
        return rh_status_text(endpoint->final_status.status);
    if (endpoint->state != ENDPOINT_OPEN)
        return "closing";
    if (endpoint->health.unresponsive)
        return "unresponsive";
    if (endpoint_working_rails(endpoint))
        return "connected";
    return endpoint->rails.wanted ? "connecting" : "not connected";
}

static void dump_rail(const struct rail *rail, struct text *text)
{
    static const char *const priorities[] = {", standby", "", ", preferred"};
    struct link *link = rail->link;
    text_add(text, "  rail %" PRIu64 ": ", rail->id);
    if (!link) {
        text_add(text, "closed (%s), %s\n", rail->closing.cause,
                 rail->closing.have_theirs ? "the peer's count is known" : "waits for the peer's count");
        return;
    }
    struct link_health health = link->kind->health(link);
    text_add(text, "%s on %s, %s -> %s%s%s\n", link->kind->name, link->path.interface, link->path.local,
             link->path.remote, rail == rail->endpoint->rails.primary ? ", primary" : "",
             priorities[rail_priority(rail) + 1]);
    text_add(text, "    bytes      %" PRIu64 " out, %" PRIu64 " in\n", rail->traffic.bytes_sent,
             rail->traffic.bytes_received);
    text_add(text, "    frames     %" PRIu64 " out (%" PRIu64 " unacknowledged%s), %" PRIu64 " in\n",
             rail->given, rail->given - rail->acknowledged, rail->blocked ? ", link full" : "", rail->taken);
    text_add(text, "    measured   round trip %.1f us, ", (double)health.round_trip / (double)MICROSECOND);
    if (rail->bulk.rate > 0)
        text_add(text, "bandwidth %.1f MB/s", rail->bulk.rate / 1e6);
    else
        text_add(text, "bandwidth unknown until bulk data has gone out");
    text_add(text, ", %" PRIu64 " retransmits\n    options    ", health.retransmits);
    link->kind->describe(link, text);
    text_add(text, "\n");
}

void dump_endpoint(const struct endpoint *endpoint, struct text *text)
{
    rh_counters counters;
    counters_of_peer(endpoint->dp, endpoint->peer, &counters);
    text_add(text, "peer %" PRId64 " (%s): %s\n", endpoint->peer, endpoint_name(endpoint),
             state_of(endpoint));
    if (endpoint->final_status.message)
        text_add(text, "  final status %s\n", endpoint->final_status.message);
    text_add(text, "  bytes        %" PRIu64 " out, %" PRIu64 " in\n", counters.bytes_sent,
             counters.bytes_received);
    text_add(text,
             "  retries      %" PRIu64 " rails opened, %" PRIu64 " failed, %" PRIu64 " frames sent again\n",
             counters.rails_opened, counters.rails_failed, counters.frames_resent);
    text_add(text, "  outgoing     %zu sends ahead, %zu one-sided, %zu bytes kept, %zu of credit\n",
             endpoint->tag.sends_ahead, endpoint->rma.accesses, endpoint->kept,
             endpoint->tag.credit.available);
    text_add(text,
             "  incoming     %zu receives posted, %zu unmatched, %zu for handlers, %zu of %zu bytes held\n",
             list_length(&endpoint->tag.posted), endpoint->tag.unmatched, list_length(&endpoint->tag.handled),
             endpoint->tag.credit.held, endpoint->tag.credit.window);
    if (!list_empty(&endpoint->flushable) || !list_empty(&endpoint->moving)) {
        rh_error oldest = {0};
        explain_endpoint(endpoint, &oldest);
        text_add(text, "  oldest       %s\n", oldest.message);
    }
    list_for_each (rail, &endpoint->rails.all, struct rail, node)
        dump_rail(rail, text);
}
