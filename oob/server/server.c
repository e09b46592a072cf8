/* This queues members' requests, and takes them through the store in transactions. */
#include "oob/server/state.h"

#include <stdlib.h>
#include <string.h>

#define HEARTBEAT_EVERY SECOND
#define TIDY_PAUSE SECOND /* after a shared store has refused a transaction */

enum {
    QUEUED_BYTES_MAX = 256 * 1024, /* for each member */

    /* A member has less than this of changes on their way, so only one that reads no answers gets there. */
    UNREAD_BYTES_MAX = 128 * 1024 * 1024,
};

static struct server *server_of(const struct client *client)
{
    return client->peer->oob->server;
}

/* ---- Requests ---- */

static void request_free(struct client_request *request)
{
    if (request->client)
        request->client->unanswered_bytes -= request->size;
    list_remove(&request->node);
    wire__routed__free_unpacked(request->routed, NULL);
    free(request);
}

static void make_ready(struct client *client)
{
    list_remove(&client->in_turn);
    list_append(&server_of(client)->ready, &client->in_turn);
    timer_soon(&server_of(client)->timer);
}

static void end_for_protocol(struct peer *peer)
{
    rh_error why;
    error_set(&why, RH_PROTOCOL, "%s: %s breaks the rules for a server's members", peer->oob->label,
              peer_name(peer).text);
    peer_end(peer, &why);
}

static void answer_question(struct client *client, const Wire__Routed *routed)
{
    if (routed->body_case == WIRE__ROUTED__BODY_GET)
        lookup_take_get(client->peer, routed->get);
    else if (routed->body_case == WIRE__ROUTED__BODY_CANCEL)
        lookup_take_cancel(client->peer, routed->cancel);
    else if (routed->body_case == WIRE__ROUTED__BODY_UNFOLLOW)
        followers_remove(client, routed->unfollow);
    else if (!followers_add(client, routed->follow))
        end_for_protocol(client->peer);
}

static bool keeps_rules(const struct client *client, const Wire__Routed *routed)
{
    const struct flow *answers = &client->peer->routing->flows[LANE_OWN];
    if (routed->body_case == WIRE__ROUTED__BODY_REGISTRATION)
        return !client->session && routed->registration->session && peer_incarnation(client->peer) &&
               !client_find(client->peer->oob, peer_incarnation(client->peer)) &&
               strlen(routed->registration->uri) < OOB_VALUE_MAX;
    if (routed->body_case == WIRE__ROUTED__BODY_FOLLOW)
        return strlen(routed->follow->prefix) <= OOB_VALUE_NAME_MAX;
    if (routed->body_case != WIRE__ROUTED__BODY_ENTRY)
        return true;
    const Wire__Entry *entry = routed->entry;
    return client->session && entry->number && *entry->name && strlen(entry->name) <= OOB_VALUE_NAME_MAX &&
           entry->data.len <= OOB_VALUE_MAX && answers->queued - answers->acknowledged <= UNREAD_BYTES_MAX;
}

/* A question waits behind the member's earlier requests. With a shared store, it also waits until the
 * directory is known to be current. */
static bool is_answered_at_once(const struct client *client, const Wire__Routed *routed)
{
    Wire__Routed__BodyCase kind = routed->body_case;
    if (kind == WIRE__ROUTED__BODY_ENTRY || kind == WIRE__ROUTED__BODY_REGISTRATION ||
        client->unanswered_bytes)
        return false;
    return !server_of(client)->store->shared || kind == WIRE__ROUTED__BODY_CANCEL ||
           kind == WIRE__ROUTED__BODY_UNFOLLOW;
}

static void enqueue(struct client *client, const struct client_request *dated, const Wire__Routed *routed)
{
    struct oob *oob = client->peer->oob;
    struct blob *packed = blob_pack(&routed->base);
    struct client_request *request = packed ? malloc(sizeof *request) : NULL;
    Wire__Routed *copy = request ? wire__routed__unpack(NULL, packed->length, packed->bytes) : NULL;
    if (copy) {
        *request = *dated;
        request->routed = copy;
        request->size = sizeof *request + packed->length;
        client->unanswered_bytes += request->size;
        list_append(&client->requests, &request->node);
    } else {
        free(request);
        oob_out_of_memory(oob);
    }
    blob_release(packed);
    if (copy && list_empty(&client->in_turn))
        make_ready(client);
}

bool server_take(struct peer *peer, const Wire__Routed *routed)
{
    struct client *client = peer->client;
    struct client_request dated = {.client = client};
    if (peer->messages_ended)
        return true;
    if (!keeps_rules(client, routed)) {
        end_for_protocol(peer);
        return true;
    }
    if (is_answered_at_once(client, routed)) {
        answer_question(client, routed);
        return true;
    }
    if (client->unanswered_bytes > QUEUED_BYTES_MAX)
        return false;
    if (routed->body_case == WIRE__ROUTED__BODY_ENTRY &&
        !changes_date(client, &dated, routed->entry->made_at)) {
        control_signal(peer, WIRE__MESSAGE__BODY_ASK_CLOCK);
        return false;
    }
    if (routed->body_case == WIRE__ROUTED__BODY_REGISTRATION) {
        changes_date(client, &dated, routed->registration->started_at);
        client->session = routed->registration->session;
        if (!map_put(&peer->oob->server->clients, map_key(peer_incarnation(peer), 0), client))
            oob_out_of_memory(peer->oob);
    }
    enqueue(client, &dated, routed);
    return true;
}

void server_take_clock(struct peer *peer, nanos theirs)
{
    peer->client->clock = (struct clock_reading){theirs, oob_real_time(peer->oob)};
    flows_resume(peer, LANE_OWN);
}

/* ---- Transactions ---- */

static bool adds_value(const struct client_request *request)
{
    return request->routed->body_case == WIRE__ROUTED__BODY_ENTRY && !request->routed->entry->withdrawn;
}

/* A change that is likely to fail sits out one transaction, so that the other requests get through. */
static enum decision decide(struct server *server, struct client_request *request)
{
    bool sits_out = request->contended || (server->has_failed && adds_value(request) && !request->unstorable);
    request->verdict = REQUEST_ANSWERED;
    request->contended = false;
    if (sits_out)
        return DECIDE_NEXT;
    if (request->routed->body_case == WIRE__ROUTED__BODY_REGISTRATION)
        return members_decide(&server->transaction, request);
    return request->routed->body_case == WIRE__ROUTED__BODY_ENTRY
               ? changes_decide(&server->transaction, request)
               : DECIDED;
}

/* Members take turns, so that one with many requests holds up no other. */
static void decide_requests(struct server *server)
{
    struct list next;
    list_init(&next);
    while (transaction_has_room(&server->transaction) && !list_empty(&server->ready)) {
        struct client *client = list_pop(&server->ready, struct client, in_turn);
        struct client_request *request = list_first(&client->requests, struct client_request, node);
        const struct list *mark = transaction_mark(&server->transaction);
        enum decision decision = decide(server, request);
        if (decision == DECIDED || decision == DECIDED_SO_FAR) {
            list_remove(&request->node);
            list_append(&server->decided, &request->node);
        } else {
            transaction_rewind(&server->transaction, mark);
        }
        if (decision == DECIDED && !list_empty(&client->requests))
            list_append(&server->ready, &client->in_turn);
        else if (decision != DECIDED)
            list_append(decision == DECIDE_NEXT ? &next : &server->blocked, &client->in_turn);
    }
    list_splice_after(&server->ready, &next);
}

static void review(void *owner)
{
    struct oob *oob = owner;
    struct server *server = oob->server;
    struct transaction *transaction = &server->transaction;
    if (!server->id || server->commit_began != NEVER || oob->leaving || oob->failure)
        return;
    transaction_begin(transaction, oob, server->store);
    if (oob_now(oob) >= server->tidy_after && !server->trouble) {
        members_tidy(transaction);
        changes_tidy(transaction);
    }
    decide_requests(server);
    const struct store_transaction *packed =
        transaction->write_count || !list_empty(&server->decided) ? transaction_pack(transaction) : NULL;
    if (!packed) {
        transaction_end(transaction);
        server->has_failed = false;
        timer_hasten(&server->timer, server->trouble ? NEVER : MAX(server->next_expiry, server->tidy_after));
        timer_hasten(&server->timer, list_empty(&server->ready) ? NEVER : 0);
        return;
    }
    server->commit_began = oob_real_time(oob);
    server->based_on = oob->kvs->directory.revision;
    if (packed->write_count || server->store->shared)
        server->store->calls->commit(server->store, packed);
    else
        store_finish(server->store, STORE_COMMITTED, 0, NULL);
}

static void answer(struct client_request *request, uint64_t revision)
{
    struct client *client = request->client;
    if (request->routed->body_case == WIRE__ROUTED__BODY_REGISTRATION)
        members_answer(request);
    else if (request->routed->body_case == WIRE__ROUTED__BODY_ENTRY)
        changes_answer(request, revision);
    else
        answer_question(client, request->routed);
    if (request->client && client->unanswered_bytes - request->size <= QUEUED_BYTES_MAX / 2)
        flows_resume(client->peer, LANE_OWN);
}

/* An answer may end its client, which then disowns the requests that are still in the list. */
static void answer_decided(struct server *server, uint64_t revision)
{
    list_for_each (request, &server->decided, struct client_request, node) {
        if (request->verdict == REQUEST_CHALLENGING) {
            request->challenged = true;
            continue;
        }
        if (request->client)
            answer(request, revision);
        request_free(request);
    }
}

static bool is_contended(const struct client_request *request)
{
    const struct oob *oob = request->client->peer->oob;
    const struct directory *directory = &oob->kvs->directory;
    const char *name =
        request->routed->body_case == WIRE__ROUTED__BODY_ENTRY ? request->routed->entry->name : "";
    return entry_revision(topic_latest(directory_topic(directory, name))) > oob->server->based_on;
}

/* A withdrawal may make room, so it gets a second chance. */
static void requeue_decided(struct server *server, enum store_outcome outcome)
{
    for (struct list *node = server->decided.previous, *before; node != &server->decided; node = before) {
        struct client_request *request = CONTAINER_OF(node, struct client_request, node);
        before = node->previous;
        if (!request->client) {
            request_free(request);
            continue;
        }
        request->unstorable |= outcome == STORE_FAILED && (server->has_failed || adds_value(request));
        request->contended = outcome == STORE_OUTDATED && is_contended(request);
        list_remove(node);
        list_insert_after(&request->client->requests, node);
        make_ready(request->client);
    }
}

static void note_failure(struct oob *oob, const char *cause)
{
    struct server *server = oob->server;
    if (!*server->failure)
        log_error(oob->log, "cannot store changes: %s", cause);
    text_copy(server->failure, sizeof server->failure, cause);
    server->tidy_after = server->store->shared ? oob_now(oob) + TIDY_PAUSE : 0;
}

void store_finish(struct store *store, enum store_outcome outcome, uint64_t revision, const char *cause)
{
    struct oob *oob = store->oob;
    struct server *server = oob->server;
    if (server->transaction.write_count) {
        server->counters.commits++;
        server->counters.commit_time += oob_real_time(oob) - server->commit_began;
    }
    if (outcome == STORE_FAILED)
        note_failure(oob, cause);
    if (outcome == STORE_COMMITTED)
        answer_decided(server, revision);
    if (outcome == STORE_COMMITTED && server->transaction.packed.has_values)
        *server->failure = '\0';
    requeue_decided(server, outcome);
    server->has_failed = outcome == STORE_FAILED;
    transaction_end(&server->transaction);
    server->commit_began = NEVER;
    timer_soon(&server->timer);
}

/* ---- From the store ---- */

bool store_report(struct store *store, const struct store_write *write, uint64_t revision)
{
    return directory_apply(store->oob, write->key, write->record, revision);
}

void store_settle(struct store *store, uint64_t revision)
{
    struct oob *oob = store->oob;
    struct directory *directory = &oob->kvs->directory;
    directory->revision = revision;
    for (struct topic *topic; (topic = list_pop(&directory->changed_topics, struct topic, in_changed));) {
        const struct entry *latest = topic_latest(topic);
        if (topic->announced != (latest ? latest->version : 0)) {
            topic->announced = latest ? latest->version : 0;
            watchers_notify(oob, topic->name, true);
            followers_notify(oob, topic);
        }
        directory_release_topic(directory, topic);
    }
    followers_flush(oob);
    members_review_changed(oob);
    list_splice_after(oob->server->ready.previous, &oob->server->blocked);
    timer_soon(&oob->server->timer);
}

void store_finish_alone(struct store *store, const struct store_transaction *transaction, uint64_t revision)
{
    for (size_t i = 0; i < transaction->write_count; i++)
        if (!store_report(store, &transaction->writes[i], revision))
            oob_out_of_memory(store->oob);
    store_settle(store, revision);
    store_finish(store, STORE_COMMITTED, revision, NULL);
}

void store_loaded(struct store *store, uint64_t id, uint64_t revision)
{
    store->oob->server->id = id;
    directory_sort(store->oob);
    store_settle(store, revision);
}

/* The members meet a server anew, and so are told to start again. */
void store_reset(struct store *store)
{
    struct oob *oob = store->oob;
    rh_error why;
    error_set(&why, RH_PEER_UNREACHABLE, "%s must read its directory again", oob->label);
    list_for_each (peer, &oob->peers->all, struct peer, node)
        if (peer->session)
            session_end(peer, &why, RH_OK);
    directory_clear(&oob->kvs->directory);
    oob->server->id = 0;
}

/* ---- Availability ---- */

static void send_heartbeat(struct peer *peer)
{
    const char *trouble = peer->oob->server->trouble;
    Wire__Failure heartbeat = WIRE__FAILURE__INIT;
    heartbeat.status = trouble ? RH_PEER_UNREACHABLE : RH_OK;
    heartbeat.text = (char *)(trouble ? trouble : "");
    if (peer->connection && (trouble || !peer->connection->backlog))
        control_send(peer, MESSAGE(HEARTBEAT, .heartbeat = &heartbeat));
}

static void beat(void *owner)
{
    struct oob *oob = owner;
    size_t position = 0;
    for (struct client *client; (client = map_next(&oob->server->clients, &position));)
        send_heartbeat(client->peer);
    timer_set(&oob->server->heartbeat, oob_now(oob) + HEARTBEAT_EVERY);
}

/* No member could register during the trouble, so that time does not count against any. */
void store_set_trouble(struct store *store, const char *trouble)
{
    struct oob *oob = store->oob;
    struct server *server = oob->server;
    bool changes = !trouble != !server->trouble;
    server->trouble = trouble;
    if (!changes)
        return;
    if (!trouble) {
        members_review_all(oob);
        timer_soon(&server->timer);
    }
    if (server->id)
        log_write(oob->log, RH_LOG_WARN, "%s", trouble ? trouble : "the directory is available again");
    timer_soon(&server->heartbeat);
}

bool server_is_ready(const struct oob *oob)
{
    return oob->joined && oob->dynamic->name_client.start_began == NEVER && !oob->leaving &&
           oob->server->id && !oob->server->trouble;
}

void server_describe(const struct oob *oob, Wire__Answer *answer)
{
    answer->directory = oob->joined ? oob->server->id : 0;
    answer->shared = oob->server->store->shared;
    answer->available = server_is_ready(oob);
}

bool oob_server_counters(const struct oob *oob, struct oob_server_counters *counters)
{
    const struct server *server = oob->server;
    const struct directory *directory = &oob->kvs->directory;
    *counters = server->counters;
    counters->available = server_is_ready(oob);
    counters->servers = MAX(directory->servers.count, 1);
    counters->clients = server->clients.count;
    counters->members = directory->members.count - directory->absent_count;
    counters->names = directory->name_count;
    counters->kept = directory->kept_count;
    counters->bytes = directory->bytes;
    counters->watches = oob->kvs->values.watcher_count;
    counters->followers = server->follower_count;
    return !strcmp(oob->job_info->job, SERVER_JOB);
}

/* ---- Starting and ending ---- */

static void commit_to_nothing(struct store *store, const struct store_transaction *transaction)
{
    store_finish_alone(store, transaction, store->oob->kvs->directory.revision + 1);
}

void server_init(struct oob *oob)
{
    static const struct store_calls calls = {.commit = commit_to_nothing};
    struct server *server = oob->server;
    server->own_store = (struct store){.calls = &calls, .oob = oob, .operations_max = SIZE_MAX};
    server->store = &server->own_store;
    server->commit_began = NEVER;
    list_init(&server->ready);
    list_init(&server->blocked);
    list_init(&server->decided);
    list_init(&server->unflushed);
    transaction_begin(&server->transaction, oob, server->store);
    timer_init(&server->timer, &oob->timers, review, oob);
    timer_init(&server->heartbeat, &oob->timers, beat, oob);
    members_init(oob);
}

/* Each start has versions of its own, so that a watcher never takes a new value for one that it has seen. */
void server_start(struct oob *oob)
{
    store_loaded(oob->server->store, oob->incarnation, oob->incarnation >> (16 + VERSION_INDEX_BITS));
}

rh_status oob_serve(struct oob *oob, struct store *store, rh_error *why)
{
    Record__Server record = RECORD__SERVER__INIT;
    record.uri = oob->listening->uri;
    struct blob *packed = blob_pack(&record.base);
    store->oob = oob;
    oob->server->store = store;
    oob->server->id = 0;
    if (!packed)
        return error_no_memory(why);
    oob->kvs->directory.clock_offset = store->clock_offset;
    if (store->shared) {
        relay_write_alias(oob->incarnation, oob->alias);
        timer_soon(&oob->server->heartbeat);
    }
    struct record_key key = record_key(RECORD_SERVER, "", oob->incarnation);
    struct store_write presence = {key.text, &(ProtobufCBinaryData){packed->length, packed->bytes}};
    rh_status status = store->calls->start(store, &presence, why);
    blob_release(packed);
    return status;
}

void server_init_peer(struct peer *peer)
{
    struct client *client = peer->client;
    client->peer = peer;
    list_init(&client->requests);
    list_init(&client->in_turn);
    list_init(&client->in_contested);
    list_init(&client->followers);
}

void server_free_peer(struct peer *peer)
{
    struct client *client = peer->client;
    struct server *server = peer->oob->server;
    list_for_each (request, &client->requests, struct client_request, node)
        request_free(request);
    if (client->unanswered_bytes)
        list_for_each (request, &server->decided, struct client_request, node)
            request->client = request->client == client ? NULL : request->client;
    client->unanswered_bytes = 0;
    list_remove(&client->in_turn);
    list_remove(&client->in_contested);
    followers_remove_all(client);
    if (client_find(peer->oob, peer_incarnation(peer)) == client)
        map_remove(&server->clients, map_key(peer_incarnation(peer), 0));
}

void server_forget_peer(struct peer *peer)
{
    server_free_peer(peer);
    members_forget_client(peer->client);
}

/* After the peers. */
void server_free(struct oob *oob)
{
    struct server *server = oob->server;
    if (server->store != &server->own_store)
        server->store->calls->destroy(server->store);
    list_for_each (request, &server->decided, struct client_request, node)
        request_free(request);
    transaction_end(&server->transaction);
    directory_clear(&oob->kvs->directory);
    map_free(&server->clients);
    map_free(&server->prefixes);
}
