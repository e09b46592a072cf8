/* This registers members, settles who may have a name, and removes the members that have ended.
 *
 * A member's record names the server that has its session. A member that no server attends to gets some time
 * to register again, during which its values stay, and then any server removes it. A process that wants a
 * name which is taken marks the holder's record. The holder's server clears the mark if the holder lives. */
#include "oob/server/state.h"

#include <stdio.h>
#include <string.h>

#define MOVING_TIME (5 * SECOND)    /* for one that has dropped its session, to register elsewhere */
#define LEFTOVERS_TIME (2 * SECOND) /* for the server that has begun to remove one, to finish */
#define FAILOVER_TIME                                                                                        \
    (1500 * MILLISECOND) /* more for a contest, since the holder's server may be held up                     \
                          */
#define CONTEST_POLL (100 * MILLISECOND)

/* In member_record.expires, for one that has said goodbye. */
#define LEFT ((nanos)-1)

struct client *client_find(const struct oob *oob, uint64_t incarnation)
{
    return map_get(&oob->server->clients, map_key(incarnation, 0));
}

static bool names_client(const Record__Member *record, const struct client *client)
{
    return client && record && record->server == client->peer->oob->incarnation &&
           record->session == client->session;
}

const Record__Member *members_record_of(struct transaction *transaction, const struct client *client)
{
    const Record__Member *record = transaction_member(transaction, peer_incarnation(client->peer));
    return names_client(record, client) ? record : NULL;
}

/* ---- Registering ---- */

struct process_name {
    char text[LOG_NAME_MAX];
};

static struct process_name name_of(const struct peer *peer)
{
    struct process_name name;
    snprintf(name.text, sizeof name.text, "%s.%u", peer->job, peer->rank);
    return name;
}

static enum decision challenge(struct transaction *transaction, struct client_request *request,
                               uint64_t holder)
{
    const Record__Member *record = transaction_member(transaction, holder);
    if (!record || !record->server || (record->contested && request->challenged))
        return DECIDE_LATER;
    if (request->challenged) {
        request->is_duplicate = true;
        return DECIDED;
    }
    Record__Member marked = *record;
    marked.contested = true;
    if (!record->contested)
        transaction_write_member(transaction, holder, &marked);
    request->verdict = REQUEST_CHALLENGING;
    return DECIDED_SO_FAR;
}

static void write_registration(struct transaction *transaction, const struct client_request *request,
                               const Record__Member *old)
{
    const struct peer *peer = request->client->peer;
    Record__Member record = old ? *old : (Record__Member)RECORD__MEMBER__INIT;
    record.incomplete = old ? old->incomplete : peer->oob->kvs->directory.horizon.members_dropped;
    record.server = peer->oob->incarnation;
    record.session = request->client->session;
    record.job = (char *)peer->job;
    record.rank = peer->rank;
    record.host = peer->card->host;
    record.contested = false;
    transaction_write_member(transaction, peer_incarnation(peer), &record);
}

/* It always has room, so that a full server still brings processes together. */
static void write_uri(struct transaction *transaction, const struct client_request *request, const char *name)
{
    const struct peer *peer = request->client->peer;
    char *uri = request->routed->registration->uri;
    const Record__Value *old = transaction_value(transaction, name, peer_incarnation(peer));
    if (old &&
        (old->number || (old->data.len == strlen(uri) + 1 && !memcmp(old->data.data, uri, old->data.len))))
        return;
    Record__Value value = RECORD__VALUE__INIT;
    value.data = (ProtobufCBinaryData){strlen(uri) + 1, (uint8_t *)uri};
    value.stamp = old ? old->stamp : request->made_at + peer->oob->kvs->directory.clock_offset;
    value.publisher = peer_incarnation(peer);
    value.is_uri = true;
    transaction_write_value(transaction, name, value.publisher, &value);
}

/* A registration that the member has since made again with another server waits until the session ends. */
enum decision members_decide(struct transaction *transaction, struct client_request *request)
{
    const struct client *client = request->client;
    uint64_t incarnation = peer_incarnation(client->peer);
    const Record__Member *old = transaction_member(transaction, incarnation);
    request->is_duplicate = false;
    request->client->is_unstored = request->unstorable && transaction->store->shared;
    if (client->is_unstored)
        return DECIDED;
    if (old && old->session > client->session)
        return DECIDE_LATER;
    if (*request->routed->registration->uri) {
        struct process_name name = name_of(client->peer);
        if (!transaction_rely_on_name(transaction, name.text))
            return DECIDE_NEXT;
        const struct entry *holder =
            topic_registration(directory_topic(&transaction->oob->kvs->directory, name.text));
        if (holder && holder->owner != incarnation)
            return challenge(transaction, request, holder->owner);
        write_uri(transaction, request, name.text);
    }
    write_registration(transaction, request, old);
    request->verdict = REQUEST_WRITTEN;
    return DECIDED;
}

static void describe_duplicate(const struct peer *peer, rh_error *why)
{
    const struct directory *directory = &peer->oob->kvs->directory;
    struct process_name name = name_of(peer);
    const struct entry *entry = topic_registration(directory_topic(directory, name.text));
    const struct member_record *holder = entry ? directory_member(directory, entry->owner) : NULL;
    error_set(why, RH_BAD_CONFIG, DUPLICATE_WORDS, peer->job, peer->rank,
              holder && holder->record ? holder->record->host : "another host", peer->card->host);
}

static void review_member(struct oob *oob, struct member_record *member);

void members_answer(struct client_request *request)
{
    struct client *client = request->client;
    struct oob *oob = client->peer->oob;
    rh_error why;
    error_clear(&why);
    if (request->is_duplicate) {
        describe_duplicate(client->peer, &why);
        callers_complain(oob, &why);
    } else if (client->is_unstored && *request->routed->registration->uri) {
        error_set(&why, RH_SYSTEM, "%s cannot store anything: %s", oob->label, oob->server->failure);
    }
    Wire__Failure answer = WIRE__FAILURE__INIT;
    answer.status = why.status;
    answer.text = why.message;
    flows_send(client->peer, ROUTED(REGISTERED, .registered = &answer));
    client->registered = request->verdict == REQUEST_WRITTEN;
    struct member_record *member = directory_member(&oob->kvs->directory, peer_incarnation(client->peer));
    if (member && client->registered)
        review_member(oob, member);
}

bool members_hold_name(const struct peer *peer, uint64_t incarnation)
{
    const struct entry *holder =
        topic_registration(directory_topic(&peer->oob->kvs->directory, name_of(peer).text));
    return holder && holder->owner == incarnation;
}

/* ---- Who attends to a member ---- */

static void expire_by(struct oob *oob, struct member_record *member, nanos time)
{
    struct server *server = oob->server;
    member->expires = MIN(member->expires, time);
    list_append_once(&server->unattended, &member->in_unattended);
    server->next_expiry = MIN(server->next_expiry, MAX(member->expires, 0));
    timer_hasten(&server->timer, server->next_expiry);
}

static void stop_expiring(struct member_record *member)
{
    member->expires = NEVER;
    list_remove(&member->in_unattended);
}

/* The member will register again, and then send all that it owns. */
static void disown(struct client *client)
{
    struct peer *peer = client->peer;
    rh_error why;
    error_set(&why, RH_PEER_UNREACHABLE, "%s: %s is no longer a member here", peer->oob->label,
              peer_name(peer).text);
    client->registered = false;
    if (peer->session)
        session_end(peer, &why, RH_OK);
}

/* How long a member may stay as it is. */
static nanos time_allowed(const struct oob *oob, const struct member_record *member, bool is_attended_here)
{
    const Record__Member *record = member->record;
    if (!record || !record->server) {
        if (list_empty(&member->entries))
            return NEVER;
        return record ? LEFTOVERS_TIME : MOVING_TIME;
    }
    if (is_attended_here)
        return NEVER;
    bool is_elsewhere =
        record->server != oob->incarnation && directory_server(&oob->kvs->directory, record->server);
    if (record->contested)
        return is_elsewhere ? CONTEST_TIME + FAILOVER_TIME : CONTEST_TIME;
    return is_elsewhere ? NEVER : oob->settings->timeouts.peer;
}

static void review_member(struct oob *oob, struct member_record *member)
{
    struct client *client = client_find(oob, member->incarnation);
    bool is_attended_here = names_client(member->record, client);
    if (client && client->registered && !is_attended_here) {
        disown(client);
    } else if (is_attended_here && member->record->contested) {
        list_append_once(&oob->server->contested, &client->in_contested);
        timer_soon(&oob->server->contests);
    }
    nanos allowed = time_allowed(oob, member, is_attended_here);
    if (allowed == NEVER)
        stop_expiring(member);
    else
        expire_by(oob, member, oob_now(oob) + allowed);
}

static void review_each(struct oob *oob, bool anew)
{
    size_t position = 0;
    for (struct member_record *member; (member = map_next(&oob->kvs->directory.members, &position));) {
        if (anew && member->expires > 0)
            stop_expiring(member);
        review_member(oob, member);
    }
}

void members_review_all(struct oob *oob)
{
    review_each(oob, true);
}

void members_review_changed(struct oob *oob)
{
    struct directory *directory = &oob->kvs->directory;
    for (struct member_record *member;
         (member = list_pop(&directory->changed_members, struct member_record, in_changed));) {
        review_member(oob, member);
        directory_release_member(directory, member);
    }
    if (directory->servers_changed)
        review_each(oob, false);
    directory->servers_changed = false;
}

/* A member that has given up on this server may be about to register with another. */
void members_forget_client(struct client *client)
{
    struct peer *peer = client->peer;
    struct oob *oob = peer->oob;
    struct member_record *member = directory_member(&oob->kvs->directory, peer_incarnation(peer));
    client->registered = false;
    if (!member || !names_client(member->record, client))
        return;
    bool has_ended = peer->final_status == RH_PEER_LOST || (peer->session && peer->session->timed_out);
    expire_by(oob, member,
              peer->final_status == RH_PEER_LEFT ? LEFT
              : has_ended                        ? 0
                                                 : oob_now(oob) + MOVING_TIME);
    review_member(oob, member);
}

/* ---- Contests ---- */

static bool is_proven_alive(const struct client *client)
{
    return !client->peer->session || session_contest(client->peer) == CLAIM_DUPLICATE;
}

static void poll_contests(void *owner)
{
    struct oob *oob = owner;
    if (list_empty(&oob->server->contested))
        return;
    timer_soon(&oob->server->timer);
    timer_set(&oob->server->contests, oob_now(oob) + CONTEST_POLL);
}

static void settle_contests(struct transaction *transaction)
{
    list_for_each (client, &transaction->oob->server->contested, struct client, in_contested) {
        if (!transaction_has_room(transaction))
            return;
        const Record__Member *record = members_record_of(transaction, client);
        if (!record || !record->contested) {
            list_remove(&client->in_contested);
        } else if (is_proven_alive(client)) {
            Record__Member cleared = *record;
            cleared.contested = false;
            transaction_write_member(transaction, peer_incarnation(client->peer), &cleared);
        }
    }
}

/* ---- Removing ---- */

/* The record goes first, so that a member which comes back in the middle of this has to register again. One
 * that has made changes which it may repeat is remembered as absent. */
static void remove_member(struct transaction *transaction, const struct member_record *member)
{
    const Record__Member *record = transaction_member(transaction, member->incarnation);
    bool is_remembered = record && record->last_answered && member->expires != LEFT;
    if (record && !is_remembered) {
        transaction_write_member(transaction, member->incarnation, NULL);
    } else if (record && record->server) {
        Record__Member absent = *record;
        absent.server = 0;
        absent.contested = false;
        transaction_write_member(transaction, member->incarnation, &absent);
    }
    list_for_each (entry, &member->entries, struct entry, in_owner) {
        if (!transaction_has_room(transaction))
            return;
        transaction_write_value(transaction, entry->topic->name, member->incarnation, NULL);
    }
}

static bool is_registering(const struct oob *oob, const struct member_record *member)
{
    const struct client *client = client_find(oob, member->incarnation);
    return client && member->record && member->record->server && client->session > member->record->session;
}

void members_tidy(struct transaction *transaction)
{
    struct server *server = transaction->oob->server;
    nanos now = oob_now(transaction->oob);
    settle_contests(transaction);
    if (now < server->next_expiry)
        return;
    server->next_expiry = NEVER;
    list_for_each (member, &server->unattended, struct member_record, in_unattended) {
        if (member->expires <= now && is_registering(transaction->oob, member))
            member->expires = now + SECOND;
        server->next_expiry = MIN(server->next_expiry, MAX(member->expires, 0));
        if (member->expires > now)
            continue;
        if (!transaction_has_room(transaction))
            return;
        remove_member(transaction, member);
    }
}

void members_init(struct oob *oob)
{
    list_init(&oob->server->unattended);
    list_init(&oob->server->contested);
    timer_init(&oob->server->contests, &oob->timers, poll_contests, oob);
    oob->server->next_expiry = NEVER;
}
