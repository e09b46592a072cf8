/* This file prints the status as JSON. docs/status.md lists the fields. */
#include "base/compiler.h"
#include "cli/status/attempts.h"
#include "cli/status/print.h"
#include "cli/ui/json_output.h"

#include <inttypes.h>

/* A faulty rank may report more than Jansson's signed integers hold. */
static json_int_t integer(uint64_t value)
{
    return (json_int_t)MIN(value, (uint64_t)INT64_MAX);
}

static json_t *peer_json(int64_t peer)
{
    return peer < 0 ? json_null() : json_integer(peer);
}

/* A tag is a string, because many readers of JSON cannot hold 64 bits in a number. */
static json_t *tag_json(uint64_t tag)
{
    return json_sprintf("0x%" PRIx64, tag);
}

static json_t *seconds_json(uint64_t age_ms)
{
    return json_from_double((double)age_ms / 1000, 3);
}

static json_t *traffic_json(uint64_t sent, uint64_t received, struct rates rates)
{
    return json_pack("{sI sI sI sI}", "bytes_sent", integer(sent), "bytes_received", integer(received),
                     "sent_per_s", (json_int_t)MIN(rates.sent + 0.5, 1e18), "received_per_s",
                     (json_int_t)MIN(rates.received + 0.5, 1e18));
}

static json_t *endpoint_json(const struct rank_status *rank_status, const Status__Endpoint *endpoint)
{
    json_t *rails = json_array();
    for (size_t i = 0; i < endpoint->n_rails; i++) {
        const Status__Rail *rail = endpoint->rails[i];
        json_t *item = json_pack("{so so so so}", "link", json_from_text(rail->link), "interface",
                                 json_from_text(rail->interface), "local", json_from_text(rail->local),
                                 "remote", json_from_text(rail->remote));
        json_extend(item, traffic_json(rail->bytes_sent, rail->bytes_received,
                                       rank_rail_rates(rank_status, endpoint, rail)));
        json_extend(
            item, json_pack("{sI sb}", "retransmits", integer(rail->retransmits), "standby", rail->standby));
        json_append(rails, item);
    }
    return json_pack("{so so ss sI so}", "peer", peer_json(endpoint->peer), "name",
                     json_from_text(endpoint->name), "contact", contact_name(endpoint), "reconnects",
                     integer(endpoint->reconnects), "rails", rails);
}

static json_t *envelopes_json(Status__Unmatched *const *envelopes, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_append(array, json_pack("{so so}", "peer", peer_json(envelopes[i]->peer), "tag",
                                     tag_json(envelopes[i]->tag)));
    return array;
}

static json_t *addresses_json(const char *attempts)
{
    json_t *array = json_array();
    for (struct attempt_line line; attempts_next(&attempts, &line);)
        json_append(array, json_pack("{so so}", "address", json_from_text(line.address), "outcome",
                                     json_from_text(line.outcome)));
    return array;
}

static json_t *dial_json(const Status__Dial *dial)
{
    return json_pack("{so so so so}", "peer", peer_json(dial->peer), "name", json_from_text(dial->name),
                     "addresses", addresses_json(dial->attempts), "seconds", seconds_json(dial->age_ms));
}

static json_t *wait_json(const Status__Wait *wait)
{
    static const char *const aims[] = {"anything", "peer", "any message", "fence", "peers"};
    json_t *peers = json_array();
    for (size_t i = 0; i < wait->n_peers; i++)
        json_append(peers, json_integer(wait->peers[i]));
    return json_pack("{ss so so sb so so so so}", "for",
                     aims[(size_t)wait->aim < COUNT_OF(aims) ? wait->aim : 0], "peer", peer_json(wait->peer),
                     "peers", peers, "polls", wait->tentative, "awaited",
                     envelopes_json(wait->awaited, wait->n_awaited), "arrived",
                     envelopes_json(wait->arrived, wait->n_arrived), "seconds", seconds_json(wait->age_ms),
                     "text", json_from_text(wait->text));
}

static json_t *operation_json(const Status__Operation *operation)
{
    return json_pack("{so so so so so}", "kind", json_from_text(operation->kind), "peer",
                     peer_json(operation->peer), "tag", tag_json(operation->tag), "seconds",
                     seconds_json(operation->age_ms), "text", json_from_text(operation->text));
}

static void add_report(json_t *object, const struct rank_status *rank_status)
{
    const Status__Report *report = rank_status->report;
    json_t *waits = json_array();
    json_t *pending = json_array();
    json_t *dials = json_array();
    json_t *peers = json_array();
    for (size_t i = 0; i < report->n_waits; i++)
        json_append(waits, wait_json(report->waits[i]));
    for (size_t i = 0; i < report->n_pending; i++)
        json_append(pending, operation_json(report->pending[i]));
    for (size_t i = 0; i < report->n_dials; i++)
        json_append(dials, dial_json(report->dials[i]));
    for (size_t i = 0; i < report->n_endpoints; i++)
        json_append(peers, endpoint_json(rank_status, report->endpoints[i]));
    json_extend(object, json_pack("{so sI sb sI sI}", "cpu_percent",
                                  json_from_double(rank_cpu_percent(rank_status), 1), "fences",
                                  integer(report->fences), "at_fence", report->at_fence, "rail_count",
                                  integer(report->rail_count), "reconnects", integer(report->reconnects)));
    json_extend(object, traffic_json(report->bytes_sent, report->bytes_received, rank_rates(rank_status)));
    json_extend(object, json_pack("{so sI so sI so so so}", "waits", waits, "pending_count",
                                  integer(report->pending_count), "pending", pending, "unmatched_count",
                                  integer(report->unmatched_count), "unmatched",
                                  envelopes_json(report->unmatched, report->n_unmatched), "dials", dials,
                                  "peers", peers));
}

static json_t *rank_json(const struct rank_status *rank_status, uint32_t rank)
{
    json_t *object =
        json_pack("{sI ss}", "rank", integer(rank), "state", state_name(rank_state(rank_status)));
    if (*rank_host(rank_status))
        json_extend(object, json_pack("{so sI}", "host", json_from_text(rank_host(rank_status)), "pid",
                                      integer(rank_pid(rank_status))));
    if (rank_status->report)
        add_report(object, rank_status);
    else
        json_extend(object,
                    json_pack("{so}", "cause",
                              json_from_text(rank_status->silence ? rank_status->silence->text : "")));
    return object;
}

static json_t *finding_json(const struct finding *finding)
{
    json_t *ranks = json_array();
    rankset_for_each (rank, &finding->ranks)
        json_append(ranks, json_integer(rank));
    return json_pack("{ss sb so so so}", "kind", finding->kind, "trouble", finding->trouble, "ranks", ranks,
                     "text", json_from_text(finding->text.message), "addresses",
                     addresses_json(finding->attempts.message));
}

void print_status_json(const struct diagnosis *diagnosis)
{
    const struct job_snapshot *snapshot = diagnosis->snapshot;
    json_t *findings = json_array();
    json_t *ranks = json_array();
    for (size_t i = 0; i < diagnosis->count; i++)
        json_append(findings, finding_json(&diagnosis->findings[i]));
    for (uint32_t rank = 0; rank < snapshot->size; rank++)
        json_append(ranks, rank_json(&snapshot->ranks[rank], rank));
    json_print_line(json_pack("{sb so sI sI so so}", "ok", diagnosis->healthy, "job",
                              json_from_text(snapshot->job), "size", integer(snapshot->size), "asked",
                              integer(snapshot->asked), "findings", findings, "ranks", ranks));
}
