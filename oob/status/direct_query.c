
#include "oob/status/probe.h"
#include "oob/status/state.h"
#include "oob/status/status_wire.h"

#include <stdlib.h>

/* The job's own connections come first. */
enum { CALLS_MOST = 128, DESCRIPTORS_PER_CALL = 16 };

struct call {
    struct list node;
    struct direct_query *query;
    uint32_t rank;
    struct probe *probe;
    struct connection *connection; /* once the probe has got through */
};

/* The caller passes it to card_free(). NULL if the rank's addresses are not known here. */
static Wire__Card *card_of(const struct oob *oob, uint32_t rank)
{
    const struct peer *peer = peer_find(oob, rank);
    if (peer && peer->card)
        return card_copy(peer->card);
    return address_table_card(oob->peers->table, rank);
}

static void send_silence(const struct direct_query *query, uint32_t rank, Status__Cause cause,
                         const char *text)
{
    Wire__Card *card = card_of(query->oob, rank);
    Status__Silence silence = STATUS__SILENCE__INIT;
    silence.rank = rank;
    silence.cause = cause;
    silence.text = (char *)text;
    if (card) {
        silence.host = card->host;
        silence.pid = card->pid;
    }
    status_wire_send(query->client, UPDATE(SILENCE, .silence = &silence));
    card_free(card);
}

static void send_progress(const struct call *call)
{
    rh_error why = {0};
    if (call->connection) {
        send_silence(call->query, call->rank, STATUS__CAUSE__SILENT,
                     "it took the call, and has not reported");
        return;
    }
    Status__Cause cause = probe_explain(call->probe, &why);
    send_silence(call->query, call->rank, cause, why.message);
}

void direct_query_pass(const struct direct_query *query, const uint8_t *report, size_t length)
{
    status_wire_send(query->client, UPDATE(REPORT, .report = {length, (uint8_t *)report}));
}

static void call_more(struct direct_query *query);

static void call_free(struct call *call)
{
    probe_free(call->probe);
    if (call->connection)
        call->connection->calls->close(call->connection);
    list_remove(&call->node);
    call->query->call_count--;
    free(call);
}

static void on_ended(void *owner, int error)
{
    (void)error;
    struct call *call = owner;
    struct direct_query *query = call->query;
    call_free(call);
    call_more(query);
}

static void on_received(void *owner, const uint8_t *report, size_t length)
{
    const struct call *call = owner;
    direct_query_pass(call->query, report, length);
    on_ended(owner, 0);
}

static void on_probed(void *owner, struct socket *socket)
{
    struct call *call = owner;
    struct oob *oob = call->query->oob;
    if (socket)
        call->connection = tcp_connection_new(&oob->timers, socket, &oob->connections);
    else
        send_progress(call);
    if (!call->connection) {
        on_ended(call, 0);
        return;
    }
    call->connection->received = on_received;
    call->connection->ended = on_ended;
    call->connection->owner = call;
    status_wire_ask(call->connection, true);
}

static void start_call(struct direct_query *query, uint32_t rank, const Wire__Card *card,
                       const struct uri *given)
{
    struct oob *oob = query->oob;
    struct call *call = malloc(sizeof *call);
    if (!call)
        return;
    uint64_t incarnation = card && !oob_is_open(oob) ? card->incarnation : 0;
    struct probe_params params = {&oob->timers, oob->keys, oob->job_info->job, rank, incarnation,
                                  on_probed,    call};
    *call = (struct call){.query = query, .rank = rank, .probe = probe_new(&params)};
    list_append(&query->calls, &call->node);
    query->call_count++;
    if (!call->probe)
        call_free(call);
    else if (card)
        probe_add_card(call->probe, card, &oob->interfaces);
    else
        probe_add_uri(call->probe, given);
}

static void call_on(struct direct_query *query, uint32_t rank)
{
    const struct oob *oob = query->oob;
    const struct peer *peer = peer_find(oob, rank);
    const struct uri *given = peer ? peer->given : NULL;
    Wire__Card *card = card_of(oob, rank);
    if (card || given)
        start_call(query, rank, card, given);
    else if (oob->rank == 0)
        send_silence(query, rank, STATUS__CAUSE__ABSENT, "it has not called rank 0");
    else
        send_silence(query, rank, STATUS__CAUSE__UNKNOWN, "until the job has started, only rank 0 knows");
    card_free(card);
}

static size_t calls_allowed(const struct oob *oob)
{
    return MIN(MAX(oob->platform->host.descriptor_limit / DESCRIPTORS_PER_CALL, 1), CALLS_MOST);
}

static void call_more(struct direct_query *query)
{
    struct rankset *due = &query->due;
    while (query->call_count < calls_allowed(query->oob) && !rankset_empty(due)) {
        uint32_t rank = rankset_next(due, query->next);
        rank = rank < due->size ? rank : rankset_next(due, 0);
        query->next = rank + 1;
        rankset_remove(due, rank);
        call_on(query, rank);
    }
}

void direct_query_round(struct direct_query *query)
{
    struct oob *oob = query->oob;
    bool starved = !rankset_empty(&query->due);
    rankset_clear(&query->due);
    if (query->begun || oob_is_open(oob)) {
        rankset_complement(&query->due, &query->heard);
        rankset_remove(&query->due, oob->rank);
    }
    rankset_clear(&query->heard);
    query->begun = true;

    rankset_for_each (rank, &oob->job->membership.gone) {
        bool left = membership_status(oob, rank) == RH_PEER_LEFT;
        send_silence(query, rank, left ? STATUS__CAUSE__LEFT : STATUS__CAUSE__LOST, "");
        rankset_remove(&query->due, rank);
    }
    /* Calls that hang make way if others have not had their turn. */
    list_for_each (call, &query->calls, struct call, node) {
        send_progress(call);
        rankset_remove(&query->due, call->rank);
        if (starved)
            call_free(call);
    }
    call_more(query);
}

bool direct_query_init(struct direct_query *query, struct oob *oob, struct connection *client)
{
    *query = (struct direct_query){.oob = oob, .client = client};
    list_init(&query->calls);
    return rankset_init(&query->heard, oob->size) && rankset_init(&query->due, oob->size);
}

void direct_query_free(struct direct_query *query)
{
    list_for_each (call, &query->calls, struct call, node)
        call_free(call);
    rankset_free(&query->heard);
    rankset_free(&query->due);
}
