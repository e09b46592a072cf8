/* The status, for programs. docs/status.md lists the fields. */
#include "cli/status/attempts.h"
#include "cli/status/print.h"
#include "cli/ui/quote.h"

#include <inttypes.h>
#include <stdio.h>

static const char *comma(size_t index)
{
    return index ? ", " : "";
}

static const char *truth(bool holds)
{
    return holds ? "true" : "false";
}

static void print_ranks(const char *before, const struct rankset *ranks)
{
    size_t index = 0;
    printf("%s[", before);
    rankset_for_each (rank, ranks)
        printf("%s%u", comma(index++), rank);
    putchar(']');
}

static void print_peer(const char *before, int64_t peer)
{
    if (peer < 0)
        printf("%s\"peer\": null", before);
    else
        printf("%s\"peer\": %" PRId64, before, peer);
}

/* As text, because many readers of JSON hold no 64 bits in a number. */
static void print_tag(uint64_t tag)
{
    printf(", \"tag\": \"0x%" PRIx64 "\"", tag);
}

static void print_traffic(uint64_t sent, uint64_t received, struct rates rates)
{
    printf(", \"bytes_sent\": %" PRIu64 ", \"bytes_received\": %" PRIu64
           ", \"sent_per_s\": %.0f, \"received_per_s\": %.0f",
           sent, received, rates.sent, rates.received);
}

static void print_endpoint(const struct rank_status *rank_status, const Status__Endpoint *endpoint)
{
    print_peer("{", endpoint->peer);
    quote_json(", \"name\": ", endpoint->name);
    quote_json(", \"contact\": ", contact_name(endpoint));
    printf(", \"reconnects\": %" PRIu64 ", \"rails\": [", endpoint->reconnects);
    for (size_t i = 0; i < endpoint->n_rails; i++) {
        const Status__Rail *rail = endpoint->rails[i];
        fputs(comma(i), stdout);
        quote_json("{\"link\": ", rail->link);
        quote_json(", \"interface\": ", rail->interface);
        quote_json(", \"local\": ", rail->local);
        quote_json(", \"remote\": ", rail->remote);
        print_traffic(rail->bytes_sent, rail->bytes_received, rank_rail_rates(rank_status, endpoint, rail));
        printf(", \"retransmits\": %" PRIu64 "}", rail->retransmits);
    }
    printf("]}");
}

static void end_with_age(uint64_t age_ms, const char *text)
{
    printf(", \"seconds\": %.3f", (double)age_ms / 1000);
    quote_json(", \"text\": ", text);
    putchar('}');
}

static void print_envelopes(const char *name, Status__Unmatched *const *envelopes, size_t count)
{
    printf(", \"%s\": [", name);
    for (size_t i = 0; i < count; i++) {
        print_peer(i ? ", {" : "{", envelopes[i]->peer);
        print_tag(envelopes[i]->tag);
        putchar('}');
    }
    putchar(']');
}

static void print_attempts(const char *text)
{
    struct attempt_line line;
    printf(", \"addresses\": [");
    for (size_t i = 0; attempts_next(&text, &line); i++) {
        fputs(comma(i), stdout);
        quote_json("{\"address\": ", line.address);
        quote_json(", \"outcome\": ", line.outcome);
        putchar('}');
    }
    putchar(']');
}

static void print_dials(const Status__Report *report)
{
    printf(", \"dials\": [");
    for (size_t i = 0; i < report->n_dials; i++) {
        const Status__Dial *dial = report->dials[i];
        print_peer(i ? ", {" : "{", dial->peer);
        quote_json(", \"name\": ", dial->name);
        print_attempts(dial->attempts);
        printf(", \"seconds\": %.3f}", (double)dial->age_ms / 1000);
    }
    putchar(']');
}

static void print_wait(const Status__Wait *wait)
{
    static const char *const aims[] = {"anything", "peer", "any message", "fence", "peers"};
    printf("{\"for\": \"%s\"", aims[(size_t)wait->aim < COUNT_OF(aims) ? wait->aim : 0]);
    print_peer(", ", wait->peer);
    printf(", \"peers\": [");
    for (size_t i = 0; i < wait->n_peers; i++)
        printf("%s%" PRId64, comma(i), wait->peers[i]);
    printf("], \"polls\": %s", truth(wait->tentative));
    print_envelopes("awaited", wait->awaited, wait->n_awaited);
    print_envelopes("arrived", wait->arrived, wait->n_arrived);
    end_with_age(wait->age_ms, wait->text);
}

static void print_operations(const Status__Report *report)
{
    printf(", \"waits\": [");
    for (size_t i = 0; i < report->n_waits; i++) {
        fputs(comma(i), stdout);
        print_wait(report->waits[i]);
    }
    printf("], \"pending_count\": %" PRIu64 ", \"pending\": [", report->pending_count);
    for (size_t i = 0; i < report->n_pending; i++) {
        const Status__Operation *operation = report->pending[i];
        fputs(comma(i), stdout);
        quote_json("{\"kind\": ", operation->kind);
        print_peer(", ", operation->peer);
        print_tag(operation->tag);
        end_with_age(operation->age_ms, operation->text);
    }
    printf("], \"unmatched_count\": %" PRIu64, report->unmatched_count);
    print_envelopes("unmatched", report->unmatched, report->n_unmatched);
    print_dials(report);
}

static void print_report(const struct rank_status *rank_status)
{
    const Status__Report *report = rank_status->report;
    printf(", \"cpu_percent\": %.1f, \"fences\": %" PRIu64 ", \"at_fence\": %s, \"rail_count\": %" PRIu64
           ", \"reconnects\": %" PRIu64,
           rank_cpu_percent(rank_status), report->fences, truth(report->at_fence), report->rail_count,
           report->reconnects);
    print_traffic(report->bytes_sent, report->bytes_received, rank_rates(rank_status));
    print_operations(report);
    printf(", \"peers\": [");
    for (size_t i = 0; i < report->n_endpoints; i++) {
        fputs(comma(i), stdout);
        print_endpoint(rank_status, report->endpoints[i]);
    }
    putchar(']');
}

static void print_rank(const struct rank_status *rank_status, uint32_t rank)
{
    printf("%s{\"rank\": %u, \"state\": \"%s\"", comma(rank), rank, state_name(rank_state(rank_status)));
    if (*rank_host(rank_status)) {
        quote_json(", \"host\": ", rank_host(rank_status));
        printf(", \"pid\": %u", rank_pid(rank_status));
    }
    if (rank_status->report)
        print_report(rank_status);
    else
        quote_json(", \"cause\": ", rank_status->silence ? rank_status->silence->text : "");
    putchar('}');
}

void print_status_json(const struct diagnosis *diagnosis)
{
    const struct job_snapshot *snapshot = diagnosis->snapshot;
    printf("{\"ok\": %s", truth(diagnosis->healthy));
    quote_json(", \"job\": ", snapshot->job);
    printf(", \"size\": %u, \"asked\": %u, \"findings\": [", snapshot->size, snapshot->asked);
    for (size_t i = 0; i < diagnosis->count; i++) {
        const struct finding *finding = &diagnosis->findings[i];
        printf("%s{\"kind\": \"%s\", \"trouble\": %s", comma(i), finding->kind, truth(finding->trouble));
        print_ranks(", \"ranks\": ", &finding->ranks);
        quote_json(", \"text\": ", finding->text.message);
        print_attempts(finding->attempts.message);
        putchar('}');
    }
    printf("], \"ranks\": [");
    for (uint32_t rank = 0; rank < snapshot->size; rank++)
        print_rank(&snapshot->ranks[rank], rank);
    printf("]}\n");
}
