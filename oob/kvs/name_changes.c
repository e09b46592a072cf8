#include "oob/kvs/state.h"

#include <inttypes.h>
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

/* One call of oob_change_if(). */
struct condition {
    struct list node;
    struct change change;
    Wire__Value value;
    uint64_t expected;
    uint64_t request_id;
    char bytes[]; /* the name, and then the data */
};

static const rh_error no_error;

/* ---- Those who wait for answers ---- */

static void waiter_end(struct oob *oob, struct waiter *waiter, uint64_t version, const rh_error *why)
{
    list_remove(&waiter->node);
    oob->callbacks.changed(oob->callbacks.user, waiter->request_id, version, why);
    free(waiter);
}

void oob_await_server(struct oob *oob, uint64_t request_id, const char *name)
{
    const struct change *change = *name ? values_change(oob, name) : NULL;
    bool is_owed = *name ? change && !list_empty(&change->node) : changes_are_unanswered(oob);
    bool waits = server_is_wanted(oob) && !oob->failure && is_owed;
    struct waiter *waiter = waits ? oob_allocate(oob, sizeof *waiter + strlen(name) + 1) : NULL;
    if (!waiter) {
        oob->callbacks.changed(oob->callbacks.user, request_id, 0, oob->failure ? oob->failure : &no_error);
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
            waiter_end(oob, waiter, waiter->number == result->number ? result->version : 0, why);
    }
    return heard;
}

static void complete_waiters_for_all(struct oob *oob)
{
    list_for_each (waiter, &oob->kvs->changes.waiters, struct waiter, node)
        if (!waiter->number)
            waiter_end(oob, waiter, 0, &no_error);
}

static void condition_end(struct oob *oob, struct condition *condition, uint64_t version, const rh_error *why)
{
    list_remove(&condition->node);
    list_remove(&condition->change.node);
    values_conclude(oob, &condition->value, why->status == RH_OK);
    oob->callbacks.changed(oob->callbacks.user, condition->request_id, version, why);
    free(condition);
}

void changes_fail_waiters(struct oob *oob, const rh_error *why)
{
    list_for_each (waiter, &oob->kvs->changes.waiters, struct waiter, node)
        waiter_end(oob, waiter, 0, why);
    list_for_each (condition, &oob->kvs->changes.conditions, struct condition, node)
        if (!condition->change.sent || oob->failure)
            condition_end(oob, condition, 0, why);
}

/* ---- Sending ---- */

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
    entry.conditional = change->conditional;
    entry.expected = change->conditional ? CONTAINER_OF(change, struct condition, change)->expected : 0;
    entry.heard = oob->kvs->changes.last_answered;
    flows_send(oob->kvs->server, ROUTED(ENTRY, .entry = &entry));
    change->sent = true;
    change->answered = false;
    change->held_back = false;
    change->may_be_at_server = true;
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

static void submit(struct oob *oob, struct change *change)
{
    list_append(&oob->kvs->changes.current, &change->node);
    oob->kvs->changes.last_made = change->value->version;
    if (!oob->kvs->server)
        return;
    send_change(oob, change);
    limit_backlog(oob->kvs->server);
}

/* A server that has never heard of a value need not hear of its withdrawal, unless it may keep another's. */
void change_make(struct oob *oob, struct change *change)
{
    if (!server_is_wanted(oob))
        return;
    const Wire__Value *value = change->value;
    bool may_be_at_server = change->may_be_at_server || changes_may_win(oob, value->name);
    list_remove(&change->node);
    *change =
        (struct change){.value = value, .made_at = oob_real_time(oob), .may_be_at_server = may_be_at_server};
    list_init(&change->node);
    if (!value->withdrawn || may_be_at_server || server_keeps_values(oob)) {
        submit(oob, change);
        return;
    }
    list_for_each (waiter, &oob->kvs->changes.waiters, struct waiter, node)
        if (!strcmp(waiter->name, value->name))
            waiter_end(oob, waiter, 0, &no_error);
}

bool changes_may_win(const struct oob *oob, const char *name)
{
    list_for_each (condition, &oob->kvs->changes.conditions, struct condition, node)
        if (!strcmp(condition->value.name, name))
            return true;
    return false;
}

rh_status oob_change_if(struct oob *oob, uint64_t request_id, const char *name, uint64_t expected,
                        const struct oob_value *value, rh_error *why)
{
    if (oob->failure)
        return error_set(why, oob->failure->status, "%s", oob->failure->message);
    if (!server_is_wanted(oob))
        return error_set(why, RH_BAD_CONFIG,
                         "%s: only a server can decide a conditional change; set `server` to its address",
                         oob->label);
    Wire__Value wire = WIRE__VALUE__INIT;
    wire.name = (char *)name;
    wire.withdrawn = !value;
    wire.data.len = value ? value->length : 0;
    rh_status status = values_propose(oob, &wire, why);
    if (status != RH_OK)
        return status;
    struct condition *condition = malloc(sizeof *condition + strlen(name) + 1 + wire.data.len);
    if (!condition) {
        values_conclude(oob, &wire, false);
        return error_no_memory(why);
    }
    *condition = (struct condition){.value = wire, .expected = expected, .request_id = request_id};
    condition->change =
        (struct change){.value = &condition->value, .made_at = oob_real_time(oob), .conditional = true};
    condition->value.name = condition->bytes;
    condition->value.data.data = (uint8_t *)stpcpy(condition->bytes, name) + 1;
    if (value && value->length)
        memcpy(condition->value.data.data, value->data, value->length);
    list_append(&oob->kvs->changes.conditions, &condition->node);
    submit(oob, &condition->change);
    return RH_OK;
}

/* A directory has the kept values that it has answered for. It may have given up on the others. */
void changes_send_all(struct oob *oob, uint64_t directory)
{
    struct changes *changes = &oob->kvs->changes;
    bool is_new = changes->directory != directory;
    changes->directory = directory;
    changes->in_flight = 0;
    list_for_each (change, &changes->current, struct change, node) {
        change->stamp = is_new ? 0 : change->stamp;
        if (!is_new && change->answered && server_keeps_values(oob))
            continue;
        change->held_back = change->answered && changes_may_win(oob, change->value->name);
        if (!change->held_back)
            send_change(oob, change);
    }
    if (!changes->in_flight)
        complete_waiters_for_all(oob);
}

/* ---- Answers ---- */

/* NULL if this process has changed that name again. */
static struct change *change_meant(struct oob *oob, const Wire__EntryResult *result)
{
    struct change *change = values_change(oob, result->name);
    return change && change->value->version == result->number ? change : NULL;
}

static void describe(const struct peer *server, const Wire__EntryResult *result, rh_error *why)
{
    const char *label = server->oob->label;
    switch (result->status) {
    case WIRE__ENTRY_STATUS__APPLIED:
    case WIRE__ENTRY_STATUS__SUPERSEDED:
        error_clear(why);
        break;
    case WIRE__ENTRY_STATUS__NO_ROOM:
        error_set(why, RH_LIMIT, "%s: %s did not keep \"%s\": it holds all that its serve.capacity allows",
                  label, peer_name(server).text, result->name);
        break;
    case WIRE__ENTRY_STATUS__NOT_STORED:
        error_set(why, RH_SYSTEM, "%s: %s could not store \"%s\": %s", label, peer_name(server).text,
                  result->name, result->text);
        break;
    case WIRE__ENTRY_STATUS__CONFLICT:
        error_set(why, RH_CONFLICT, "%s: \"%s\" was not changed, since its version was %" PRIu64, label,
                  result->name, result->version);
        break;
    case WIRE__ENTRY_STATUS__NOT_OWNER:
        error_set(why, RH_REFUSED, "%s: \"%s\" is not this process's to withdraw", label, result->name);
        break;
    default:
        error_set(why, RH_LIMIT,
                  "%s: %s refused a change of \"%s\" that an outage had delayed: it can no longer tell "
                  "whether that would undo a newer one",
                  label, peer_name(server).text, result->name);
    }
}

static void retire(struct oob *oob, struct change *change)
{
    list_remove(&change->node);
    values_retire_change(oob, change);
}

/* Only a value that is in force is owed to a server that lacks it. */
static void conclude(struct oob *oob, struct change *change, const Wire__EntryResult *result)
{
    change->answered = true;
    change->stamp = result->stamp;
    if (server_keeps_values(oob) ? result->status != WIRE__ENTRY_STATUS__APPLIED || change->value->withdrawn
                                 : result->status == WIRE__ENTRY_STATUS__APPLIED && change->value->withdrawn)
        retire(oob, change);
}

static void take_plain_result(struct oob *oob, const Wire__EntryResult *result, const rh_error *why)
{
    struct change *change = change_meant(oob, result);
    if (change)
        conclude(oob, change, result);
    if (complete_waiters(oob, result, why) || why->status == RH_OK || why->status == RH_CONFLICT)
        return;
    log_error(oob->log, "%s", why->message);
    if (oob->kvs->changes.refusal.status == RH_OK)
        oob->kvs->changes.refusal = *why;
}

void changes_take_result(struct peer *peer, const Wire__EntryResult *result)
{
    struct oob *oob = peer->oob;
    struct changes *changes = &oob->kvs->changes;
    if (peer != oob->kvs->server || !changes->in_flight)
        return;
    changes->in_flight--;
    changes->last_answered = MAX(changes->last_answered, result->number);
    rh_error why;
    describe(peer, result, &why);
    struct condition *condition = list_first(&changes->conditions, struct condition, node);
    if (condition && condition->value.version == result->number)
        condition_end(oob, condition, result->version, &why);
    else
        take_plain_result(oob, result, &why);
    struct change *earlier = values_change(oob, result->name);
    if (earlier && earlier->held_back && !list_empty(&earlier->node) && !changes_may_win(oob, result->name))
        send_change(oob, earlier);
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
    return oob->settings->server.count && strcmp(oob->job_info->job, SERVER_JOB) != 0;
}

bool server_keeps_values(const struct oob *oob)
{
    return server_is_wanted(oob) && oob->settings->server_keeps;
}

void changes_free(struct oob *oob)
{
    list_for_each (waiter, &oob->kvs->changes.waiters, struct waiter, node)
        free(waiter);
    list_for_each (condition, &oob->kvs->changes.conditions, struct condition, node)
        free(condition);
}
