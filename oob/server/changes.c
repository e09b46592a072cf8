/* This decides members' changes to values.
 *
 * Each change gets a stamp: the time when it was made, put on the server's clock by way of a reading of the
 * member's. If that reading is later than the change, the stamp can only err towards the present. A change
 * that has just been made replaces whatever it finds, and one that an outage has delayed only what is older.
 * No member's clock need agree with the server's. */
#include "oob/server/state.h"

#include <string.h>

#define RECENT (250 * MILLISECOND)
#define AGE_MAX (NEVER / 4)

enum { REFUSALS_MAX = 64 };

static nanos time_between(nanos earlier, nanos later, nanos most)
{
    return (nanos)MIN((uint64_t)later - (uint64_t)earlier, (uint64_t)most);
}

/* The member's clock may have run slow or stood still since it was read. */
bool changes_date(const struct client *client, struct client_request *request, nanos theirs)
{
    struct clock_reading clock = client->clock;
    nanos now = oob_real_time(client->peer->oob);
    if (!clock.own)
        request->made_at = now;
    else if (theirs <= clock.theirs)
        request->made_at = clock.own - time_between(theirs, clock.theirs, AGE_MAX);
    else
        request->made_at = clock.own + time_between(clock.theirs, theirs, now - clock.own);
    request->came_at = now - request->made_at < RECENT ? now : 0;
    return request->came_at || theirs <= clock.theirs;
}

/* One change, while it is being decided. */
struct proposal {
    struct transaction *transaction;
    struct client_request *request;
    const Wire__Entry *wire;
    uint64_t publisher;
    uint64_t owner;
    const Record__Member *member;
    const Record__Value *old; /* the owner's, perhaps a tombstone */
    struct topic *topic;      /* these two are as the directory has them, and may be NULL */
    const struct entry *latest;
};

static nanos stamp_of(const struct proposal *proposal)
{
    const struct oob *oob = proposal->transaction->oob;
    const Wire__Entry *wire = proposal->wire;
    nanos now = directory_now(oob);
    if (wire->conditional)
        return now;
    if (wire->stamp)
        return MAX(MIN(wire->stamp, now), now - AGE_MAX);
    nanos came_at = wire->repeated ? 0 : proposal->request->came_at;
    if (came_at && oob_real_time(oob) - came_at < RECENT)
        return now;
    return (came_at ? came_at : proposal->request->made_at) + oob->kvs->directory.clock_offset;
}

/* ---- Changes that come twice ---- */

static bool is_at_most_once(const Wire__Entry *wire)
{
    return wire->kept || wire->conditional;
}

static bool is_success(Wire__EntryStatus status)
{
    return status == WIRE__ENTRY_STATUS__APPLIED || status == WIRE__ENTRY_STATUS__SUPERSEDED;
}

/* Whether this change may have been answered before, and if so, what it gets now. */
static bool is_repeat(const struct proposal *proposal, Wire__EntryStatus *status)
{
    const Wire__Entry *wire = proposal->wire;
    const Record__Member *member = proposal->member;
    if (!is_at_most_once(wire))
        return false;
    if (wire->number > member->last_answered) {
        *status = WIRE__ENTRY_STATUS__TOO_OLD;
        return wire->repeated && member->incomplete;
    }
    *status =
        wire->number <= member->forgotten ? WIRE__ENTRY_STATUS__TOO_OLD : WIRE__ENTRY_STATUS__SUPERSEDED;
    for (size_t i = 0; i < member->n_refusals; i++)
        if (member->refusals[i]->number == wire->number)
            *status = member->refusals[i]->status;
    return true;
}

/* Changes come in order, so none after one that is sent for the first time can have come earlier. */
static void remember(const struct proposal *proposal, Wire__EntryStatus status)
{
    const Wire__Entry *wire = proposal->wire;
    Record__Member member = *proposal->member;
    Record__Refusal *refusals[REFUSALS_MAX];
    member.refusals = refusals;
    member.n_refusals = 0;
    for (size_t i = 0; i < proposal->member->n_refusals; i++) {
        Record__Refusal *earlier = proposal->member->refusals[i];
        if (proposal->member->n_refusals - i >= REFUSALS_MAX)
            member.forgotten = earlier->number;
        else if (earlier->number > wire->heard)
            refusals[member.n_refusals++] = earlier;
    }
    Record__Refusal refusal = RECORD__REFUSAL__INIT;
    refusal.number = wire->number;
    refusal.status = status;
    if (!is_success(status))
        refusals[member.n_refusals++] = &refusal;
    if (proposal->request->client->last_unstored > member.last_answered)
        member.forgotten = MAX(member.forgotten, proposal->request->client->last_unstored);
    member.last_answered = wire->number;
    member.incomplete = member.incomplete && wire->repeated;
    transaction_write_member(proposal->transaction, proposal->publisher, &member);
}

/* ---- New changes ---- */

static bool is_present(const Record__Value *value)
{
    return value && !value->withdrawn;
}

static Wire__EntryStatus check_condition(const struct proposal *proposal)
{
    const struct entry *latest = proposal->latest;
    proposal->request->result.version = latest ? latest->version : 0;
    if (proposal->request->result.version != proposal->wire->expected)
        return WIRE__ENTRY_STATUS__CONFLICT;
    bool is_foreign = latest && latest->owner != proposal->owner && !latest->record.claimed;
    return proposal->wire->withdrawn && is_foreign ? WIRE__ENTRY_STATUS__NOT_OWNER
                                                   : WIRE__ENTRY_STATUS__APPLIED;
}

static Wire__EntryStatus check_age(const struct proposal *proposal, nanos stamp)
{
    const Record__Value *old = proposal->old;
    if (old)
        return old->publisher != proposal->publisher && stamp < old->stamp ? WIRE__ENTRY_STATUS__SUPERSEDED
                                                                           : WIRE__ENTRY_STATUS__APPLIED;
    bool is_forgotten = proposal->wire->kept && stamp < directory_now(proposal->transaction->oob) - RECENT &&
                        stamp < transaction_horizon(proposal->transaction)->stamp;
    return is_forgotten ? WIRE__ENTRY_STATUS__TOO_OLD : WIRE__ENTRY_STATUS__APPLIED;
}

static bool takes_room(const struct proposal *proposal)
{
    const Wire__Entry *wire = proposal->wire;
    struct transaction *transaction = proposal->transaction;
    const struct oob *oob = transaction->oob;
    size_t freed = is_present(proposal->old) ? directory_cost(wire->name, proposal->old->data.len) : 0;
    size_t needed = wire->withdrawn ? 0 : directory_cost(wire->name, wire->data.len);
    if (needed <= freed)
        return true;
    if (oob->kvs->directory.bytes + transaction->growth + needed - freed > oob->settings->serve.capacity)
        return false;
    transaction->growth += needed - freed;
    return true;
}

static void remove_claims(const struct proposal *proposal)
{
    if (proposal->topic)
        list_for_each (entry, &proposal->topic->entries, struct entry, in_topic)
            if (entry->record.claimed && entry->owner != proposal->owner)
                transaction_write_value(proposal->transaction, entry->topic->name, entry->owner, NULL);
}

/* A change is never older than the one that it replaces. A value under a process's own name goes on reserving
 * that name. */
static void apply(const struct proposal *proposal)
{
    const Wire__Entry *wire = proposal->wire;
    struct client_request *request = proposal->request;
    if (proposal->old)
        request->result.stamp = MAX(request->result.stamp, proposal->old->stamp);
    Record__Value value = RECORD__VALUE__INIT;
    value.data = wire->withdrawn ? value.data : wire->data;
    value.stamp = request->result.stamp;
    value.publisher = proposal->publisher;
    value.number = wire->number;
    value.withdrawn = wire->withdrawn;
    value.claimed = wire->conditional && !wire->kept;
    value.is_uri = proposal->old && proposal->old->is_uri;
    request->result.version = 0;
    if (wire->conditional)
        remove_claims(proposal);
    if (wire->withdrawn && !wire->kept && !proposal->old)
        return;
    request->index = transaction_write_value(proposal->transaction, wire->name, proposal->owner,
                                             wire->withdrawn && !wire->kept ? NULL : &value);
    request->verdict = wire->withdrawn ? REQUEST_ANSWERED : REQUEST_WRITTEN;
    proposal->transaction->packed.has_values = true;
}

static Wire__EntryStatus decide_new(const struct proposal *proposal)
{
    Wire__EntryStatus status = proposal->wire->conditional
                                   ? check_condition(proposal)
                                   : check_age(proposal, proposal->request->result.stamp);
    if (status == WIRE__ENTRY_STATUS__APPLIED && !takes_room(proposal))
        status = WIRE__ENTRY_STATUS__NO_ROOM;
    if (status == WIRE__ENTRY_STATUS__APPLIED)
        apply(proposal);
    if (is_at_most_once(proposal->wire))
        remember(proposal, status);
    return status;
}

/* Followers hear only what a whole transaction leaves, and must hear of every addition and removal. A version
 * is known only once its transaction has committed. */
static bool needs_next_transaction(const struct proposal *proposal, bool is_stored)
{
    const Wire__Entry *wire = proposal->wire;
    if (wire->conditional)
        return !transaction_rely_on_name(proposal->transaction, wire->name);
    return transaction_has_written(proposal->transaction, wire->name, proposal->owner) &&
           (is_stored || !is_present(proposal->old));
}

enum decision changes_decide(struct transaction *transaction, struct client_request *request)
{
    const struct directory *directory = &transaction->oob->kvs->directory;
    const Wire__Entry *wire = request->routed->entry;
    struct proposal proposal = {.transaction = transaction,
                                .request = request,
                                .wire = wire,
                                .publisher = peer_incarnation(request->client->peer)};
    proposal.member = members_record_of(transaction, request->client);
    if (!proposal.member && request->client->is_unstored) {
        request->result = (Wire__EntryResult)WIRE__ENTRY_RESULT__INIT;
        request->result.status = WIRE__ENTRY_STATUS__NOT_STORED;
        return DECIDED;
    }
    if (!proposal.member)
        return DECIDE_LATER;
    proposal.owner = wire->kept ? KEPT : proposal.publisher;
    /* An earlier change would seem new again, if this transaction committed and were then decided anew. */
    if (wire->withdrawn && transaction_has_touched(transaction, wire->name, proposal.owner))
        return DECIDE_NEXT;
    proposal.old = transaction_value(transaction, wire->name, proposal.owner);
    proposal.topic = directory_topic(directory, wire->name);
    proposal.latest = topic_latest(proposal.topic);
    const Record__Value *old = proposal.old;
    bool is_stored = old && old->publisher == proposal.publisher && old->number == wire->number;
    if (needs_next_transaction(&proposal, is_stored))
        return DECIDE_NEXT;

    Wire__EntryResult *result = &request->result;
    *result = (Wire__EntryResult)WIRE__ENTRY_RESULT__INIT;
    result->stamp = is_stored ? old->stamp : stamp_of(&proposal);
    if (is_stored)
        result->version =
            old->withdrawn ? 0 : directory_entry(directory, wire->name, proposal.owner)->version;
    else if (is_repeat(&proposal, &result->status))
        result->version =
            result->status == WIRE__ENTRY_STATUS__CONFLICT && proposal.latest ? proposal.latest->version : 0;
    else if (!wire->kept && old && old->number > wire->number)
        result->status = WIRE__ENTRY_STATUS__SUPERSEDED;
    else
        result->status = request->unstorable ? WIRE__ENTRY_STATUS__NOT_STORED : decide_new(&proposal);
    return DECIDED;
}

void changes_answer(struct client_request *request, uint64_t revision)
{
    struct client *client = request->client;
    struct oob *oob = client->peer->oob;
    Wire__EntryResult *result = &request->result;
    result->name = request->routed->entry->name;
    result->number = request->routed->entry->number;
    if (request->verdict == REQUEST_WRITTEN)
        result->version = revision << VERSION_INDEX_BITS | request->index;
    if (result->status == WIRE__ENTRY_STATUS__NOT_STORED) {
        result->text = oob->server->failure;
        client->last_unstored = result->number;
    }
    flows_send(client->peer, ROUTED(ENTRY_RESULT, .entry_result = result));

    struct oob_server_counters *counters = &oob->server->counters;
    counters->changes += is_success(result->status);
    counters->conflicts += result->status == WIRE__ENTRY_STATUS__CONFLICT;
    counters->refusals += !is_success(result->status) && result->status != WIRE__ENTRY_STATUS__CONFLICT;
    if (result->status != WIRE__ENTRY_STATUS__NO_ROOM)
        return;
    rh_error why;
    error_set(&why, RH_LIMIT, "refused a value from %s: serve.capacity is %zu MiB",
              peer_name(client->peer).text, oob->settings->serve.capacity >> 20);
    callers_complain(oob, &why);
}

/* So that it does not bring that value back to a server that has lost its directory. */
void changes_tell_replaced(struct oob *oob, const struct entry *old)
{
    const struct client *client = client_find(oob, old->record.publisher);
    Wire__EntryResult notice = WIRE__ENTRY_RESULT__INIT;
    notice.name = old->topic->name;
    notice.number = old->record.number;
    if (client)
        flows_send(client->peer, ROUTED(REPLACED, .replaced = &notice));
}

/* ---- Forgetting ---- */

/* So that servers do not race each other for it. */
static bool is_first_server(const struct oob *oob)
{
    const struct map *servers = &oob->kvs->directory.servers;
    for (size_t position = 0; map_next(servers, &position);)
        if (servers->entries[position - 1].key.first < oob->incarnation)
            return false;
    return true;
}

void changes_tidy(struct transaction *transaction)
{
    const struct directory *directory = &transaction->oob->kvs->directory;
    size_t tombstones = directory->tombstone_count;
    size_t absent = directory->absent_count;
    if ((tombstones <= TOMBSTONES_MAX && absent <= ABSENT_MEMBERS_MAX) ||
        !transaction_has_room(transaction) || !is_first_server(transaction->oob))
        return;
    Record__Horizon horizon = *transaction_horizon(transaction);
    list_for_each (entry, &directory->tombstones, struct entry, in_owner) {
        if (tombstones-- <= TOMBSTONES_MAX || !transaction_has_room(transaction))
            break;
        horizon.stamp = MAX(horizon.stamp, transaction_value(transaction, entry->topic->name, KEPT)->stamp);
        transaction_write_value(transaction, entry->topic->name, KEPT, NULL);
    }
    list_for_each (member, &directory->absent, struct member_record, in_absent) {
        if (absent-- <= ABSENT_MEMBERS_MAX || !transaction_has_room(transaction))
            break;
        horizon.members_dropped = true;
        transaction_member(transaction, member->incarnation);
        transaction_write_member(transaction, member->incarnation, NULL);
    }
    transaction_write_horizon(transaction, &horizon);
}
