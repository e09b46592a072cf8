#include "runtime/metrics/samples.h"

#include "dataplane/rail/counters.h"
#include "runtime/context.h"

#define ADD(metric, value, ...)                                                                              \
    add(samples, STATUS__METRIC__##metric, (uint64_t)(value), (const char *[SAMPLE_LABELS_MAX]){__VA_ARGS__})

/* The labels end at the first NULL. */
static void add(struct samples *samples, Status__Metric metric, uint64_t value,
                const char *const labels[SAMPLE_LABELS_MAX])
{
    if (samples->count == SAMPLES_MAX)
        return;
    Status__Sample *sample = samples->list[samples->count] = &samples->items[samples->count];
    status__sample__init(sample);
    sample->metric = metric;
    sample->value = value;
    sample->labels = samples->labels[samples->count++];
    for (size_t i = 0; i < SAMPLE_LABELS_MAX && labels[i]; i++)
        sample->labels[sample->n_labels++] = (char *)labels[i];
}

static void add_operations(struct samples *samples, const rh_context *rh)
{
    const struct dataplane *dp = &rh->dp;
    rh_counters all;
    counters_of_peer(dp, RH_ALL_PEERS, &all);
    ADD(OPERATIONS, all.messages_sent, "send");
    ADD(OPERATIONS, all.messages_received, "receive");
    ADD(OPERATIONS, all.puts, "put");
    ADD(OPERATIONS, all.gets, "get");
    ADD(OPERATIONS, all.atomics, "atomic");
    ADD(SERVED, dp->rma.served.puts, "put");
    ADD(SERVED, dp->rma.served.gets, "get");
    ADD(SERVED, dp->rma.served.atomics, "atomic");
    ADD(SERVED_BYTES, dp->rma.served.bytes_put, "put");
    ADD(SERVED_BYTES, dp->rma.served.bytes_got, "get");
    ADD(REFUSED, dp->rma.served.refusals, NULL);
    ADD(RESENT_FRAMES, all.frames_resent, NULL);
    ADD(BUDGET, rh->settings.data.receive_budget, "receive");
    ADD(BUDGET, rh->settings.data.replay_budget, "replay");
    ADD(BUDGET_USED, all.bytes_held, "receive");
    ADD(BUDGET_USED, all.bytes_kept, "replay");

    const struct collective_counters *collectives = &rh->collectives.counters;
    ADD(COLLECTIVES, collectives->succeeded, "success");
    ADD(COLLECTIVES, collectives->failed, "failure");
    ADD(COLLECTIVE_TIME,
        collectives->time + (collectives->running ? clock_now_coarse() - collectives->since : 0), NULL);
}

static void add_peers(struct samples *samples, const rh_context *rh)
{
    static const char *const verdicts[VERDICT_KINDS] = {"left", "unreachable", "lost", "aborted", "other"};
    size_t connected = 0;
    size_t unresponsive = 0;
    list_for_each (endpoint, &rh->dp.all, struct endpoint, in_all) {
        if (endpoint_is_over(endpoint) || endpoint_is_self(endpoint))
            continue;
        unresponsive += endpoint->health.unresponsive;
        connected += !endpoint->health.unresponsive && endpoint_working_rails(endpoint);
    }
    ADD(PEERS, connected, "connected");
    ADD(PEERS, unresponsive, "unresponsive");
    for (size_t i = 0; i < VERDICT_KINDS; i++)
        ADD(VERDICTS, rh->dp.verdicts[i], verdicts[i]);
}

static void add_links(struct samples *samples, const rh_context *rh)
{
    struct link_counters link;
    for (size_t i = 0; counters_of_link(&rh->dp, i, &link); i++) {
        ADD(SENT_BYTES, link.counters.bytes_sent, link.interface, link.link);
        ADD(RECEIVED_BYTES, link.counters.bytes_received, link.interface, link.link);
        ADD(RAILS, link.counters.rails, link.interface, link.link);
        ADD(RAILS_OPENED, link.counters.rails_opened, link.interface, link.link);
        ADD(RAIL_FAILURES, link.counters.rails_failed, link.interface, link.link);
    }
}

static void add_control_plane(struct samples *samples, const rh_context *rh)
{
    bool registered;
    struct oob_server_counters server;
    ADD(STRAYS, oob_strays(rh->oob), NULL);
    if (oob_has_server(rh->oob, &registered))
        ADD(REGISTERED, registered, NULL);
    if (!oob_server_counters(rh->oob, &server))
        return;
    ADD(SERVER_AVAILABLE, server.available, NULL);
    ADD(SERVER_SERVERS, server.servers, NULL);
    ADD(SERVER_CLIENTS, server.clients, NULL);
    ADD(SERVER_MEMBERS, server.members, NULL);
    ADD(SERVER_NAMES, server.names, NULL);
    ADD(SERVER_KEPT, server.kept, NULL);
    ADD(SERVER_BYTES, server.bytes, NULL);
    ADD(SERVER_CAPACITY, rh->settings.serve.capacity, NULL);
    ADD(SERVER_WATCHES, server.watches, NULL);
    ADD(SERVER_FOLLOWERS, server.followers, NULL);
    ADD(SERVER_CHANGES, server.changes, "success");
    ADD(SERVER_CHANGES, server.conflicts, "conflict");
    ADD(SERVER_CHANGES, server.refusals, "refusal");
    ADD(SERVER_COMMITS, server.commits, NULL);
    ADD(SERVER_COMMIT_TIME, server.commit_time, NULL);
}

void samples_take(struct samples *samples, const rh_context *rh, Status__Report *report)
{
    samples->count = 0;
    add_operations(samples, rh);
    add_peers(samples, rh);
    add_control_plane(samples, rh);
    add_links(samples, rh);
    report->samples = samples->list;
    report->n_samples = samples->count;
}
