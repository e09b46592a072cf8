#include "runtime/metrics/exposition.h"

#include "base/clock.h"
#include "runtime/metrics/samples.h"

#include <inttypes.h>
#include <string.h>

/* A name that ends in _total is a counter's, and one with _seconds has its samples in nanoseconds. */
struct metric {
    const char *name;
    const char *help;
    const char *labels[SAMPLE_LABELS_MAX];
};

#define METRIC(id, name, help, ...) [STATUS__METRIC__##id] = {"railhead_" name, help, {__VA_ARGS__}}

/* clang-format off */
static const struct metric metrics[] = {
    METRIC(SENT_BYTES, "sent_bytes_total", "Bytes written to rails, with headers and retransmissions.", "interface", "link"),
    METRIC(RECEIVED_BYTES, "received_bytes_total", "Bytes read from rails.", "interface", "link"),
    METRIC(RAILS, "rails", "Rails that work now.", "interface", "link"),
    METRIC(RAILS_OPENED, "rails_opened_total", "Rails that were opened.", "interface", "link"),
    METRIC(RAIL_FAILURES, "rail_failures_total", "Rails that failed.", "interface", "link"),
    METRIC(RESENT_FRAMES, "resent_frames_total", "Frames sent again after a rail failed.", NULL),
    METRIC(OPERATIONS, "operations_total", "Operations of this process.", "kind"),
    METRIC(SERVED, "served_operations_total", "Accesses to this process's regions that came by a rail. A long one counts for each fragment.", "kind"),
    METRIC(SERVED_BYTES, "served_bytes_total", "Bytes of those accesses.", "kind"),
    METRIC(REFUSED, "refused_operations_total", "Accesses to this process's regions that it refused.", NULL),
    METRIC(PEERS, "peers", "Peers that have a rail, and peers that do not answer.", "state"),
    METRIC(VERDICTS, "peer_verdicts_total", "Peers that have gone, by their final status.", "verdict"),
    METRIC(STRAYS, "strays_total", "Callers that failed the handshake.", NULL),
    METRIC(BUDGET, "budget_bytes", "The settings data.receive_budget and data.replay_budget.", "budget"),
    METRIC(BUDGET_USED, "budget_used_bytes", "How much of each budget is in use.", "budget"),
    METRIC(COLLECTIVES, "collectives_total", "Operations on teams that have completed.", "outcome"),
    METRIC(COLLECTIVE_TIME, "collective_seconds_total", "Time during which an operation on a team was unfinished.", NULL),
    METRIC(REGISTERED, "registered", "Whether this process is registered with a server that is available.", NULL),
    METRIC(SERVER_AVAILABLE, "server_available", "Whether this server can use its store.", NULL),
    METRIC(SERVER_SERVERS, "server_servers", "Servers that share the directory.", NULL),
    METRIC(SERVER_CLIENTS, "server_clients", "Members that have a session with this server.", NULL),
    METRIC(SERVER_MEMBERS, "server_members", "Members in the directory.", NULL),
    METRIC(SERVER_NAMES, "server_names", "Names in the directory.", NULL),
    METRIC(SERVER_KEPT, "server_kept_values", "Values that outlive their publishers.", NULL),
    METRIC(SERVER_BYTES, "server_used_bytes", "How much of serve.capacity is in use.", NULL),
    METRIC(SERVER_CAPACITY, "server_capacity_bytes", "The setting serve.capacity.", NULL),
    METRIC(SERVER_WATCHES, "server_watches", "Lookups and watches that wait at this server.", NULL),
    METRIC(SERVER_FOLLOWERS, "server_followers", "Followers of prefixes at this server.", NULL),
    METRIC(SERVER_CHANGES, "server_changes_total", "Publishes and withdrawals that this server has answered.", "outcome"),
    METRIC(SERVER_COMMITS, "server_commits_total", "Transactions that this server has given its store.", NULL),
    METRIC(SERVER_COMMIT_TIME, "server_commit_seconds_total", "Time that the store took for them.", NULL),
};
/* clang-format on */

static void write_label(struct text *out, char before, const char *name, const char *value)
{
    char clean[256];
    text_copy(clean, sizeof clean, value);
    text_sanitize(clean);
    text_add(out, "%c%s=\"", before, name);
    text_add_escaped(out, clean);
    text_add(out, "\"");
}

static void write_heading(struct text *out, const char *name, const char *help)
{
    text_add(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
             strstr(name, "_total") ? "counter" : "gauge");
}

static void write_sample(struct text *out, const char *process, const Status__Sample *sample)
{
    const struct metric *metric = &metrics[sample->metric];
    text_add(out, "%s", metric->name);
    write_label(out, '{', "process", process);
    for (size_t i = 0; i < MIN(sample->n_labels, SAMPLE_LABELS_MAX) && metric->labels[i]; i++)
        write_label(out, ',', metric->labels[i], sample->labels[i]);
    if (strstr(metric->name, "_seconds"))
        text_add(out, "} %" PRIu64 ".%09" PRIu64 "\n", sample->value / SECOND, sample->value % SECOND);
    else
        text_add(out, "} %" PRIu64 "\n", sample->value);
}

static void write_family(struct text *out, size_t id, const struct metrics_source *sources, size_t count)
{
    bool begun = false;
    for (const struct metrics_source *source = sources; source < sources + count; source++) {
        for (size_t i = 0; source->report && i < source->report->n_samples; i++) {
            if ((size_t)source->report->samples[i]->metric != id)
                continue;
            if (!begun)
                write_heading(out, metrics[id].name, metrics[id].help);
            begun = true;
            write_sample(out, source->process, source->report->samples[i]);
        }
    }
}

void exposition_write(struct text *out, const struct metrics_source *sources, size_t count)
{
    write_heading(out, "railhead_up", "Whether the process answers, and its control plane has not failed.");
    for (const struct metrics_source *source = sources; source < sources + count; source++) {
        text_add(out, "railhead_up");
        write_label(out, '{', "process", source->process);
        text_add(out, "} %d\n", source->report && !*source->report->failure);
    }
    for (size_t id = 0; id < COUNT_OF(metrics); id++)
        write_family(out, id, sources, count);
}
