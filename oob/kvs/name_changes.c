#include "oob/kvs/state.h"

#include <stdlib.h>
#include <string.h>

/* Beyond this, meeting anew costs less than keeping every change for a server that is stopped. */
enum { BACKLOG_MAX = 48 * 1024 * 1024 };

/* One call of oob_await_server(). One that waits for all changes has the number 0. */
struct waiter {
    struct list node;
    uint64_t request_id;
    uint64_t number;
    char name[];
};

static const rh_error no_error;

static void waiter_end(struct oob *oob, struct waiter *waiter, const rh_error *why)
{
    list_remove(&waiter->node);
    oob->callbacks.done(oob->callbacks.user, waiter->request_id, RH_ANY_PEER, why);
    free(waiter);
}

void oob_await_server(struct oob *oob, uint64_t request_id, const char *name)
{
    bool waits = server_is_wanted(oob) && !oob->failure && (*name || changes_are_unanswered(oob));
    struct waiter *waiter = waits ? oob_allocate(oob, sizeof *waiter + strlen(name) + 1) : NULL;
    if (!waiter) {
        oob->callbacks.done(oob->callbacks.user, request_id, RH_ANY_PEER,
                            oob->failure ? oob->failure : &no_error);
        return;
    }
    waiter->request_id = request_id;
    waiter->number = *name ? oob->kvs->changes.last_made : 0;
    memcpy(waiter->name, name, strlen(name) + 1);
    list_append(&oob->kvs->changes.waiters, &waiter->node);
}

/* A change that was never sent again shares the result of the one that replaced it. False if nobody waited
 * for this very change. */
static bool complete_waiters(struct oob *oob, const Wire__EntryResult *result, const rh_error *why)
{
    bool heard = false;
    list_for_each (waiter, &oob->kvs->changes.waiters, struct waiter, node) {
        if (waiter->number > result->number)
            break;
        heard = heard || waiter->number == result->number;
        if (!strcmp(waiter->name, result->name))
            waiter_end(oob, waiter, why);
    }
    return heard;
}

static void complete_waiters_for_all(struct oob *oob)
{
    list_for_each (waiter, &oob->kvs->changes.waiters, struct waiter, node)
        if (!waiter->number)
            waiter_end(oob, waiter, &no_error);
}

void changes_fail_waiters(struct oob *oob, const rh_error *why)
{
    list_for_each (waiter, &oob->kvs->changes.waiters, struct waiter, node)
        waiter_end(oob, waiter, why);
}

static void send_change(struct oob *oob, struct change *change)
{
    Wire__Entry entry = WIRE__ENTRY__INIT;
    entry.name = change->value->name;
    entry.data = change->value->data;
    entry.withdrawn = change->value->withdrawn;
    entry.kept = server_keeps_values(oob);
    entry.number = change->value->version;
    entry.made_at = change->made_at;
    entry.repeated = change->sent;
    entry.stamp = change->stamp;
    flows_send(oob->kvs->server, ROUTED(ENTRY, .entry = &entry));
    change->sent = true;
    change->answered = false;
    oob->kvs->changes.in_flight++;
}

static void limit_backlog(struct peer *server)
{
    const struct flow *flow = &server->routing->flows[LANE_OWN];
    if (flow->queued - flow->acknowledged <= BACKLOG_MAX || !server->session)
        return;
    rh_error why;
    error_set(&why, RH_PEER_ABORTED, "%s: %s is too far behind with the published values", server->oob->label,
              peer_name(server).text);
    server->oob->peers->hooks->end_session(server, &why, why.status);
}

/* A value that is not kept goes with the session, so its withdrawal needs no repeating. */
void change_make(struct oob *oob, struct change *change)
{
    if (!server_is_wanted(oob))
        return;
    list_remove(&change->node);
    *change = (struct change){.value = change->value, .made_at = oob_real_time(oob)};
    list_init(&change->node);
    if (!change->value->withdrawn || server_keeps_values(oob))
        list_append(&oob->kvs->changes.current, &change->node);
    oob->kvs->changes.last_made = change->value->version;
    if (!oob->kvs->server)
        return;
    send_change(oob, change);
    limit_backlog(oob->kvs->server);
}

void changes_send_all(struct oob *oob)
{
    struct changes *changes = &oob->kvs->changes;
    bool restarted = changes->incarnation != peer_incarnation(oob->kvs->server);
    changes->incarnation = peer_incarnation(oob->kvs->server);
    changes->in_flight = 0;
    list_for_each (change, &changes->current, struct change, node) {
        change->stamp = restarted ? 0 : change->stamp;
        send_change(oob, change);
    }
    list_for_each (waiter, &changes->waiters, struct waiter, node)
        if (!server_keeps_values(oob) && !values_find(oob, oob->rank, waiter->name))
            waiter_end(oob, waiter, &no_error);
}

/* NULL if this process has changed that name again. */
static struct change *change_meant(struct oob *oob, const Wire__EntryResult *result)
{
    struct change *change = values_change(oob, result->name);
    return change && change->value->version == result->number ? change : NULL;
}

static void describe(const struct peer *server, const Wire__EntryResult *result, rh_error *why)
{
    const char *label = server->oob->label;
    if (result->status == WIRE__ENTRY_STATUS__APPLIED || result->status == WIRE__ENTRY_STATUS__SUPERSEDED)
        error_clear(why);
    else if (result->status == WIRE__ENTRY_STATUS__NO_ROOM)
        error_set(why, RH_LIMIT, "%s: %s did not keep \"%s\": a server holds at most %d MiB of values", label,
                  peer_name(server).text, result->name, NAME_SERVER_BYTES_MAX >> 20);
    else
        error_set(why, RH_LIMIT,
                  "%s: %s refused a change of \"%s\" that an outage had delayed: it can no longer tell "
                  "whether that would undo a newer one",
                  label, peer_name(server).text, result->name);
}

static void retire(struct oob *oob, struct change *change)
{
    list_remove(&change->node);
    values_retire_change(oob, change);
}

/* Only a value that is in force is owed to a server that has restarted. */
static void conclude(struct oob *oob, struct change *change, const Wire__EntryResult *result)
{
    change->answered = true;
    change->stamp = result->stamp;
    if (server_keeps_values(oob) &&
        (result->status != WIRE__ENTRY_STATUS__APPLIED || change->value->withdrawn))
        retire(oob, change);
}

void changes_take_result(struct peer *peer, const Wire__EntryResult *result)
{
    struct oob *oob = peer->oob;
    struct changes *changes = &oob->kvs->changes;
    if (peer != oob->kvs->server || !changes->in_flight)
        return;
    changes->in_flight--;
    changes->last_answered = MAX(changes->last_answered, result->number);
    struct change *change = change_meant(oob, result);
    if (change)
        conclude(oob, change, result);
    rh_error why;
    describe(peer, result, &why);
    if (!complete_waiters(oob, result, &why) && why.status != RH_OK) {
        log_error(oob->log, "%s", why.message);
        if (changes->refusal.status == RH_OK)
            changes->refusal = why;
    }
    if (!changes_are_unanswered(oob))
        complete_waiters_for_all(oob);
    leave_progress(oob);
}

/* One that has been sent again will get its own answer. */
void changes_take_replaced(struct peer *peer, const Wire__EntryResult *notice)
{
    struct change *change = peer == peer->oob->kvs->server ? change_meant(peer->oob, notice) : NULL;
    if (change && change->answered)
        retire(peer->oob, change);
}

bool changes_are_unanswered(const struct oob *oob)
{
    const struct changes *changes = &oob->kvs->changes;
    return oob->kvs->server ? changes->in_flight > 0 : changes->last_answered < changes->last_made;
}

bool server_is_wanted(const struct oob *oob)
{
    return oob->settings->server && strcmp(oob->job_info->job, SERVER_JOB) != 0;
}

bool server_keeps_values(const struct oob *oob)
{
    return server_is_wanted(oob) && oob->settings->server_keeps;
}

void changes_free(struct oob *oob)
{
    list_for_each (waiter, &oob->kvs->changes.waiters, struct waiter, node)
        free(waiter);
}
