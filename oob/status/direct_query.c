#include "oob/status/direct_query.h"

#include "oob/naming/address_table.h"
#include "oob/status/probe.h"
#include "oob/status/state.h"
#include "oob/status/status_wire.h"

#include <stdlib.h>

/* The job's own connections come first. */
enum { CALLS_MOST = 128, DESCRIPTORS_PER_CALL = 16 };

struct call {
    struct list node;
    struct canvass *canvass;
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
    return oob->peers->table ? table_card(oob->peers->table, rank) : NULL;
}

static void tell_silence(const struct canvass *canvass, uint32_t rank, Status__Fate fate, const char *text)
{
    Wire__Card *card = card_of(canvass->oob, rank);
    Status__Silence silence = STATUS__SILENCE__INIT;
    silence.rank = rank;
    silence.fate = fate;
    silence.text = (char *)text;
    if (card) {
        silence.host = card->host;
        silence.pid = card->pid;
    }
    speech_send(canvass->visitor, UPDATE(SILENCE, .silence = &silence));
    card_free(card);
}

static void tell_progress(const struct call *call)
{
    rh_error why = {0};
    if (call->connection) {
        tell_silence(call->canvass, call->rank, STATUS__FATE__SILENT,
                     "it took the call, and has not reported");
        return;
    }
    Status__Fate fate = probe_explain(call->probe, &why);
    tell_silence(call->canvass, call->rank, fate, why.message);
}

void canvass_pass(const struct canvass *canvass, const uint8_t *report, size_t length)
{
    speech_send(canvass->visitor, UPDATE(REPORT, .report = {length, (uint8_t *)report}));
}

/* ---- One call ---- */

static void call_more(struct canvass *canvass);

static void call_free(struct call *call)
{
    probe_free(call->probe);
    if (call->connection)
        call->connection->calls->close(call->connection);
    list_remove(&call->node);
    call->canvass->call_count--;
    free(call);
}

static void on_ended(void *owner, int error)
{
    (void)error;
    struct call *call = owner;
    struct canvass *canvass = call->canvass;
    call_free(call);
    call_more(canvass);
}

static void on_received(void *owner, const uint8_t *report, size_t length)
{
    const struct call *call = owner;
    canvass_pass(call->canvass, report, length);
    on_ended(owner, 0);
}

static void on_probed(void *owner, struct socket *socket)
{
    struct call *call = owner;
    struct oob *oob = call->canvass->oob;
    if (socket)
        call->connection = tcp_connection_new(&oob->timers, socket, &oob->connections);
    else
        tell_progress(call);
    if (!call->connection) {
        on_ended(call, 0);
        return;
    }
    call->connection->received = on_received;
    call->connection->ended = on_ended;
    call->connection->owner = call;
    speech_ask(call->connection, true);
}

static void start_call(struct canvass *canvass, uint32_t rank, const Wire__Card *card,
                       const struct uri *given)
{
    struct oob *oob = canvass->oob;
    struct call *call = malloc(sizeof *call);
    if (!call)
        return;
    uint64_t incarnation = card && !oob_is_open(oob) ? card->incarnation : 0;
    struct probe_order order = {&oob->timers, oob->keys, oob->plan->job, rank, incarnation, on_probed, call};
    *call = (struct call){.canvass = canvass, .rank = rank, .probe = probe_new(&order)};
    list_append(&canvass->calls, &call->node);
    canvass->call_count++;
    if (!call->probe)
        call_free(call);
    else if (card)
        probe_add_card(call->probe, card, &oob->interfaces);
    else
        probe_add_uri(call->probe, given);
}

static void call_on(struct canvass *canvass, uint32_t rank)
{
    const struct oob *oob = canvass->oob;
    const struct peer *peer = peer_find(oob, rank);
    const struct uri *given = peer ? peer->given : NULL;
    Wire__Card *card = card_of(oob, rank);
    if (card || given)
        start_call(canvass, rank, card, given);
    else if (oob->rank == 0)
        tell_silence(canvass, rank, STATUS__FATE__ABSENT, "it has not called rank 0");
    else
        tell_silence(canvass, rank, STATUS__FATE__UNKNOWN, "until the job has started, only rank 0 knows");
    card_free(card);
}

/* ---- Rounds ---- */

static size_t calls_allowed(const struct oob *oob)
{
    return MIN(MAX(oob->platform->host.descriptor_limit / DESCRIPTORS_PER_CALL, 1), CALLS_MOST);
}

static void call_more(struct canvass *canvass)
{
    struct rankset *due = &canvass->due;
    while (canvass->call_count < calls_allowed(canvass->oob) && !rankset_empty(due)) {
        uint32_t rank = rankset_next(due, canvass->next);
        rank = rank < due->size ? rank : rankset_next(due, 0);
        canvass->next = rank + 1;
        rankset_remove(due, rank);
        call_on(canvass, rank);
    }
}

void canvass_round(struct canvass *canvass)
{
    struct oob *oob = canvass->oob;
    bool starved = !rankset_empty(&canvass->due);
    rankset_clear(&canvass->due);
    if (canvass->begun || oob_is_open(oob)) {
        rankset_copy(&canvass->due, &canvass->heard);
        rankset_invert(&canvass->due);
        rankset_remove(&canvass->due, oob->rank);
    }
    rankset_clear(&canvass->heard);
    canvass->begun = true;

    rankset_for_each (rank, &oob->job->news.gone) {
        bool left = news_status(oob, rank) == RH_PEER_LEFT;
        tell_silence(canvass, rank, left ? STATUS__FATE__LEFT : STATUS__FATE__LOST, "");
        rankset_remove(&canvass->due, rank);
    }
    /* Calls that hang make way if others have not had their turn. */
    list_for_each (call, &canvass->calls, struct call, node) {
        tell_progress(call);
        rankset_remove(&canvass->due, call->rank);
        if (starved)
            call_free(call);
    }
    call_more(canvass);
}

bool canvass_init(struct canvass *canvass, struct oob *oob, struct connection *visitor)
{
    *canvass = (struct canvass){.oob = oob, .visitor = visitor};
    list_init(&canvass->calls);
    return rankset_init(&canvass->heard, oob->size) && rankset_init(&canvass->due, oob->size);
}

void canvass_free(struct canvass *canvass)
{
    list_for_each (call, &canvass->calls, struct call, node)
        call_free(call);
    rankset_free(&canvass->heard);
    rankset_free(&canvass->due);
}
