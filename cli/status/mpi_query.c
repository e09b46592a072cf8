#include "cli/status/mpi_query.h"

#include "base/error.h"
#include "cli/mpi/announcements.h"
#include "cli/status/query.h"
#include "cli/ui/command.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* A query takes a thread and a few descriptors. */
enum { AT_ONCE_MOST = 128 };

struct endpoint_query {
    struct query_targets targets;
    struct query_target target;
    nanos timeout;
    pthread_t thread;
    bool started;
    struct job_snapshot snapshot;
    rh_error why;
};

static void *ask(void *argument)
{
    struct endpoint_query *query = argument;
    query->why.status = query_job(&query->targets, query->timeout, &query->snapshot, &query->why);
    return NULL;
}

/* ---- From an endpoint's peer numbers to ranks ---- */

/* A peer that the report does not name gets a number beyond the job's. */
static int64_t rank_of(const Status__Report *report, int64_t peer, uint32_t size)
{
    if (peer <= 0)
        return peer < 0 ? peer : report->rank;
    const char *name = "";
    for (size_t i = 0; i < report->n_endpoints; i++)
        name = report->endpoints[i]->peer == peer ? report->endpoints[i]->name : name;
    for (size_t i = 0; i < report->n_dials; i++)
        name = report->dials[i]->peer == peer ? report->dials[i]->name : name;
    int rank = endpoint_rank(name);
    return rank >= 0 && (uint32_t)rank < size ? rank : size + peer;
}

#define RENUMBER(report, list, count, size)                                                                  \
    for (size_t index = 0; index < (count); index++)                                                         \
    (list)[index]->peer = rank_of(report, (list)[index]->peer, size)

static void renumber(Status__Report *report, uint32_t rank, uint32_t size)
{
    if (!report)
        return;
    report->rank = rank;
    for (size_t i = 0; i < report->n_waits; i++) {
        Status__Wait *wait = report->waits[i];
        for (size_t j = 0; j < wait->n_peers; j++)
            wait->peers[j] = rank_of(report, wait->peers[j], size);
        RENUMBER(report, wait->awaited, wait->n_awaited, size);
        RENUMBER(report, wait->arrived, wait->n_arrived, size);
    }
    RENUMBER(report, report->waits, report->n_waits, size);
    RENUMBER(report, report->pending, report->n_pending, size);
    RENUMBER(report, report->unmatched, report->n_unmatched, size);

    /* The others were looked up in these two lists. */
    for (size_t i = 0; i < report->n_dials; i++)
        report->dials[i]->peer = endpoint_rank(report->dials[i]->name);
    for (size_t i = 0; i < report->n_endpoints; i++)
        report->endpoints[i]->peer = endpoint_rank(report->endpoints[i]->name);
}

/* ---- Joining the answers ---- */

static void take_silence(struct job_snapshot *snapshot, uint32_t rank, Status__Cause cause, const char *text)
{
    Status__Silence silence = STATUS__SILENCE__INIT;
    silence.rank = rank;
    silence.cause = cause;
    silence.text = (char *)text;
    uint8_t *bytes = command_allocate(status__silence__get_packed_size(&silence) + 1, 1);
    snapshot->ranks[rank].silence =
        status__silence__unpack(NULL, status__silence__pack(&silence, bytes), bytes);
    free(bytes);
}

static void take_answer(struct job_snapshot *snapshot, uint32_t rank, const struct discovery_rank *known,
                        struct endpoint_query *query)
{
    if (query->why.status == RH_OK && query->snapshot.size == 1) {
        struct rank_status *taken = &snapshot->ranks[rank];
        *taken = *query->snapshot.ranks;
        *query->snapshot.ranks = (struct rank_status){0};
        renumber(taken->first, rank, snapshot->size);
        renumber(taken->report, rank, snapshot->size);
    } else if (known->finalized) {
        take_silence(snapshot, rank, STATUS__CAUSE__LEFT, "it has called MPI_Finalize");
    } else if (!known->uri) {
        take_silence(snapshot, rank, STATUS__CAUSE__ABSENT, "it has opened no endpoint");
    } else {
        const char *outcome = strchr(query->why.message, '\n');
        take_silence(snapshot, rank,
                     query->why.status == RH_NOT_FOUND ? STATUS__CAUSE__DEAD : STATUS__CAUSE__SILENT,
                     outcome ? outcome + 1 : query->why.message);
    }
    snapshot_free(&query->snapshot);
}

static void begin(struct endpoint_query *query, const struct query_targets *targets, const char *uri,
                  nanos timeout)
{
    *query = (struct endpoint_query){{&query->target, 1, .settings = targets->settings}, .timeout = timeout};
    if (!uri || uri_parse(uri, &query->target.uri, &query->why) != RH_OK)
        return;
    int error = pthread_create(&query->thread, NULL, ask, query);
    query->started = !error;
    if (error)
        error_set_errno(&query->why, error, "cannot start a thread to ask it");
}

void query_mpi_job(const struct query_targets *targets, nanos timeout, struct job_snapshot *snapshot)
{
    const struct discovery_ranks *known = &targets->mpi;
    *snapshot = (struct job_snapshot){command_require_memory(strdup(targets->job)), .size = known->count};
    snapshot->ranks = command_allocate(snapshot->size, sizeof *snapshot->ranks);
    struct endpoint_query *queries = command_allocate(AT_ONCE_MOST, sizeof *queries);
    for (uint32_t first = 0; first < known->count; first += AT_ONCE_MOST) {
        uint32_t count = MIN(known->count - first, AT_ONCE_MOST);
        for (uint32_t i = 0; i < count; i++)
            begin(&queries[i], targets, known->items[first + i].uri, timeout);
        for (uint32_t i = 0; i < count; i++) {
            if (queries[i].started)
                pthread_join(queries[i].thread, NULL);
            take_answer(snapshot, first + i, &known->items[first + i], &queries[i]);
            free(queries[i].target.uri);
        }
    }
    free(queries);
}
