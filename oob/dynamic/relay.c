#include "oob/dynamic/state.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define ANSWER_TIME (2 * SECOND)
#define PROBE_EVERY (2 * SECOND) /* a hang-up comes only in answer to something */

enum { BACKLOG_MAX = 4 * 1024 * 1024 };

static bool has_room(const struct peer *next)
{
    return next->connection && next->connection->backlog < BACKLOG_MAX;
}

struct circuit {
    struct connection connection;
    struct oob *oob;
    uint64_t number;
    char job[JOB_NAME_MAX + 1]; /* of the other end */
    uint32_t rank;
    struct candidate *candidate; /* until the call is answered */
    bool ended;
    struct timer timer;
};

static struct circuit *inside(struct connection *connection)
{
    return CONTAINER_OF(connection, struct circuit, connection);
}

/* ---- The server ---- */

static void hang_up_on(struct peer *neighbour, Wire__Relayed relayed)
{
    if (relayed.body_case == WIRE__RELAYED__BODY_HANG_UP)
        return;
    relayed.passed_on = !relayed.passed_on;
    relayed.body_case = WIRE__RELAYED__BODY_HANG_UP;
    relayed.hang_up = EMPTY_BODY;
    control_send(neighbour, MESSAGE(RELAYED, .relayed = &relayed));
}

void relay_write_alias(uint64_t incarnation, char alias[ALIAS_MAX])
{
    snprintf(alias, ALIAS_MAX, SERVER_JOB "-%" PRIx64, incarnation);
}

/* The other server that has a member of this name, or NULL. It is dialled if need be. */
static struct peer *server_for(struct oob *oob, const char *job, uint32_t rank)
{
    const struct directory *directory = &oob->kvs->directory;
    char name[LOG_NAME_MAX];
    snprintf(name, sizeof name, "%s.%u", job, rank);
    const struct entry *entry = topic_registration(directory_topic(directory, name));
    const struct member_record *member = entry ? directory_member(directory, entry->owner) : NULL;
    uint64_t id = member && member->record ? member->record->server : 0;
    const Record__Server *record = id == oob->incarnation ? NULL : directory_server(directory, id);
    if (!record)
        return NULL;
    char alias[ALIAS_MAX];
    relay_write_alias(id, alias);
    struct peer *server = session_find(oob, alias, 0);
    struct uri *uri;
    if (!server && uri_parse(record->uri, &uri, NULL) == RH_OK)
        server = session_begin(oob, alias, 0, uri);
    if (server)
        server->session->between_servers = true;
    return server;
}

static void pass_on(struct peer *neighbour, Wire__Relayed relayed)
{
    bool from_server = *relayed.origin_job;
    struct peer *next = session_find(neighbour->oob, relayed.job, relayed.rank);
    if (next && next->session->met) {
        relayed.passed_on = true;
        relayed.job = from_server ? relayed.origin_job : (char *)neighbour->job;
        relayed.rank = from_server ? relayed.origin_rank : neighbour->rank;
        relayed.origin_job = "";
    } else if (!from_server && (next = server_for(neighbour->oob, relayed.job, relayed.rank))) {
        relayed.origin_job = (char *)neighbour->job;
        relayed.origin_rank = neighbour->rank;
    } else {
        if (!from_server)
            hang_up_on(neighbour, relayed);
        return;
    }
    if (has_room(next))
        control_send(next, MESSAGE(RELAYED, .relayed = &relayed));
}

/* ---- The two ends ---- */

static void emit(struct circuit *circuit, Wire__Relayed relayed)
{
    relayed.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&wire__relayed__descriptor);
    relayed.circuit = circuit->number;
    relayed.job = circuit->job;
    relayed.rank = circuit->rank;
    if (circuit->oob->kvs->server && !circuit->ended)
        control_send(circuit->oob->kvs->server, MESSAGE(RELAYED, .relayed = &relayed));
}

static void send_message(struct connection *connection, struct blob *message)
{
    emit(inside(connection), (Wire__Relayed){.body_case = WIRE__RELAYED__BODY_MESSAGE,
                                             .message = {message->length, message->bytes}});
}

static void destroy(struct connection *connection)
{
    struct circuit *circuit = inside(connection);
    map_remove(&circuit->oob->dynamic->circuits, map_key(circuit->number, 0));
    list_remove(&connection->node);
    timer_stop(&circuit->timer);
    free(circuit);
}

static void close_circuit(struct connection *connection)
{
    emit(inside(connection),
         (Wire__Relayed){.body_case = WIRE__RELAYED__BODY_HANG_UP, .hang_up = EMPTY_BODY});
    destroy(connection);
}

bool relay_is_clogged(const struct peer *peer)
{
    const struct peer *server = peer->oob->kvs->server;
    return peer->connection->calls->send == send_message && server && !has_room(server);
}

void relay_abandon(struct circuit *circuit)
{
    close_circuit(&circuit->connection);
}

static void review(void *owner)
{
    struct circuit *circuit = owner;
    if (circuit->candidate) {
        attempt_relay_failed(circuit->candidate,
                             circuit->ended ? "the server does not know the process" : "no answer");
    } else if (circuit->ended) {
        circuit->connection.ended(circuit->connection.owner, 0);
    } else {
        timer_set(&circuit->timer, oob_now(circuit->oob) + PROBE_EVERY);
        emit(circuit, (Wire__Relayed){0});
    }
}

static void end(struct circuit *circuit)
{
    circuit->ended = true;
    timer_soon(&circuit->timer);
}

void relay_end_all(struct oob *oob)
{
    size_t position = 0;
    for (struct circuit *circuit; (circuit = map_next(&oob->dynamic->circuits, &position));)
        end(circuit);
}

static struct circuit *circuit_new(struct oob *oob, uint64_t number, const char *job, uint32_t rank)
{
    static const struct connection_calls calls = {send_message, close_circuit, destroy, NULL, NULL};
    struct circuit *circuit = map_put_new(&oob->dynamic->circuits, map_key(number, 0), sizeof *circuit);
    if (!circuit)
        return NULL;
    *circuit = (struct circuit){.connection.calls = &calls, .oob = oob, .number = number, .rank = rank};
    text_copy(circuit->job, sizeof circuit->job, job);
    list_init(&circuit->connection.node);
    timer_init(&circuit->timer, &oob->timers, review, circuit);
    return circuit;
}

struct connection *relay_open(struct circuit *circuit)
{
    circuit->candidate = NULL;
    list_append(&circuit->oob->connections, &circuit->connection.node);
    timer_set(&circuit->timer, oob_now(circuit->oob) + PROBE_EVERY);
    return &circuit->connection;
}

struct circuit *relay_call(struct candidate *candidate, const Wire__Hello *hello)
{
    struct peer *peer = candidate->dial->peer;
    struct oob *oob = peer->oob;
    const struct peer *server = oob->kvs->server;
    uint64_t number = 0;
    if (!server || server == peer || !server->session ||
        oob->platform->calls->random(oob->platform, &number, sizeof number))
        return NULL;
    struct circuit *circuit = circuit_new(oob, number, peer->job, peer->rank);
    if (!circuit)
        return NULL;
    circuit->candidate = candidate;
    timer_set(&circuit->timer, oob_now(oob) + ANSWER_TIME);
    emit(circuit, (Wire__Relayed){.body_case = WIRE__RELAYED__BODY_HELLO, .hello = (Wire__Hello *)hello});
    return circuit;
}

static void answer_call(struct oob *oob, const Wire__Relayed *relayed)
{
    const Wire__Hello *hello = relayed->hello;
    struct circuit *circuit = circuit_new(oob, relayed->circuit, relayed->job, relayed->rank);
    if (!circuit)
        return;
    struct admission admission;
    Wire__Answer answer = oob->listening->hooks->admit(oob, hello, (struct device_pair){0}, &admission);
    emit(circuit, (Wire__Relayed){.body_case = WIRE__RELAYED__BODY_ANSWER, .answer = &answer});
    if (admission.dial)
        control_adopt(admission.dial->peer, relay_open(circuit), false);
    else
        destroy(&circuit->connection);
}

static bool is_call(const Wire__Relayed *relayed)
{
    return relayed->body_case == WIRE__RELAYED__BODY_HELLO &&
           relayed->hello->purpose == WIRE__PURPOSE__CONTROL && relayed->hello->session;
}

static void take(struct circuit *circuit, const Wire__Relayed *relayed)
{
    if (relayed->body_case == WIRE__RELAYED__BODY_HANG_UP)
        end(circuit);
    else if (relayed->body_case == WIRE__RELAYED__BODY_ANSWER && circuit->candidate)
        attempt_take_answer(circuit->candidate, relayed->answer);
    else if (relayed->body_case == WIRE__RELAYED__BODY_MESSAGE && !circuit->candidate)
        circuit->connection.received(circuit->connection.owner, relayed->message.data, relayed->message.len);
}

void relay_take(struct peer *neighbour, Wire__Relayed *relayed)
{
    struct oob *oob = neighbour->oob;
    struct circuit *circuit = map_get(&oob->dynamic->circuits, map_key(relayed->circuit, 0));
    if (!relayed->passed_on)
        pass_on(neighbour, *relayed);
    else if (neighbour != oob->kvs->server || (!circuit && !is_call(relayed)))
        hang_up_on(neighbour, *relayed);
    else if (!circuit)
        answer_call(oob, relayed);
    else if (!circuit->ended)
        take(circuit, relayed);
}
