#include "oob/status/state.h"
#include "oob/status/status_wire.h"
#include "oob/sys/admin_socket.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define IDLE_TIME (10 * SECOND)
#define ADMIN_SOCKET_PAUSE (50 * MILLISECOND)

enum { CLIENTS_MAX = 32 };

struct status_client {
    struct list node;
    struct oob *oob;
    uint64_t number;
    struct connection *connection;
    struct direct_query direct_query;
    struct timer idle;
};

struct blob *oob_report(struct oob *oob)
{
    Status__Report report = STATUS__REPORT__INIT;
    report.rank = oob->rank;
    report.host = oob->platform->host.name;
    report.pid = oob->platform->host.pid;
    report.phase = oob->joined ? STATUS__PHASE__JOINED : STATUS__PHASE__JOINING;
    report.fences = oob->job->fence.ended;
    report.at_fence = oob->job->fence.entered;
    report.clock_ns = (uint64_t)oob_now(oob);
    report.failure = oob->failure ? oob->failure->message : "";
    report.ready = server_is_ready(oob);
    struct dials dials;
    dials_report(oob, &dials, &report);
    if (!oob->callbacks.report)
        return blob_pack(&report.base);
    return oob->callbacks.report(oob->callbacks.user, &report);
}

static void client_free(void *owner)
{
    struct status_client *client = owner;
    direct_query_free(&client->direct_query);
    client->connection->calls->close(client->connection);
    timer_stop(&client->idle);
    list_remove(&client->node);
    free(client);
}

static void on_ended(void *owner, int error)
{
    (void)error;
    client_free(owner);
}

static void answer_for_all(struct status_client *client, const struct blob *report)
{
    struct oob *oob = client->oob;
    Status__Overview overview = STATUS__OVERVIEW__INIT;
    overview.job = oob->job_info->job;
    overview.size = oob->size;
    overview.rank = oob->rank;
    overview.open = oob_is_open(oob);
    if (!client->direct_query.begun)
        status_wire_send(client->connection, UPDATE(OVERVIEW, .overview = &overview));
    direct_query_pass(&client->direct_query, report->bytes, report->length);
    direct_query_round(&client->direct_query);
    tree_query_begin(oob, client->number);
}

/* A client that has not read the last round's answers gets no new ones, which bounds what is kept for it. */
static void on_question(void *owner, const uint8_t *bytes, size_t length)
{
    struct status_client *client = owner;
    struct connection *connection = client->connection;
    timer_set(&client->idle, oob_now(client->oob) + IDLE_TIME);
    Status__Question *question = status__question__unpack(NULL, length, bytes);
    struct blob *report = question && !connection->backlog ? oob_report(client->oob) : NULL;
    if (report && question->alone)
        connection->calls->send(connection, report);
    else if (report && !client->oob->failure)
        answer_for_all(client, report);
    else if (report)
        timer_soon(&client->idle);
    blob_release(report);
    status__question__free_unpacked(question, NULL);
}

void status_server_take_report(struct oob *oob, const Wire__TreeQuery *query)
{
    list_for_each (client, &oob->status_server->clients, struct status_client, node) {
        if (client->number != query->client || query->rank >= oob->size)
            continue;
        rankset_add(&client->direct_query.heard, query->rank);
        direct_query_pass(&client->direct_query, query->report.data, query->report.len);
    }
}

/* The newest is the likeliest to have somebody waiting for it, so the oldest makes room. */
static void admit(struct oob *oob, struct socket *socket)
{
    struct status_server *server = oob->status_server;
    if (list_length(&server->clients) == CLIENTS_MAX)
        client_free(list_first(&server->clients, struct status_client, node));
    struct connection *connection = tcp_connection_new(&oob->timers, socket, &oob->connections);
    struct status_client *client = connection ? malloc(sizeof *client) : NULL;
    if (!client) {
        if (connection)
            connection->calls->close(connection);
        return;
    }
    *client = (struct status_client){.oob = oob, .number = ++server->last_client, .connection = connection};
    connection->received = on_question;
    connection->ended = on_ended;
    connection->owner = client;
    list_append(&server->clients, &client->node);
    timer_init(&client->idle, &oob->timers, client_free, client);
    timer_set(&client->idle, oob_now(oob) + IDLE_TIME);
    if (!direct_query_init(&client->direct_query, oob, connection))
        client_free(client);
}

static bool is_meant(const struct oob *oob, const Wire__Hello *hello)
{
    if (hello->callee_incarnation && hello->callee_incarnation != oob->incarnation)
        return false;
    return !*hello->callee_job ||
           (!strcmp(hello->callee_job, oob->job_info->job) && hello->callee_rank == oob->rank);
}

void status_server_accept(struct oob *oob, struct handshake_io *io, const Wire__Hello *hello)
{
    rh_error why = {0};
    Wire__Answer answer = WIRE__ANSWER__INIT;
    if (!is_meant(oob, hello)) {
        answer.reply = WIRE__REPLY__NOT_ME;
        error_set(&why, RH_DENIED, "another process is there: %s", oob->label);
    }
    answer.status = why.status;
    answer.text = why.message;
    if (!handshake_io_send_proof(io, &answer.base) && answer.reply == WIRE__REPLY__ACCEPTED)
        admit(oob, handshake_io_take(io));
}

static void watch_admin_socket(void *owner)
{
    struct oob *oob = owner;
    oob->platform->calls->watch(oob->status_server->admin_socket, SOCKET_READABLE);
}

static void on_admin_call(void *owner)
{
    struct oob *oob = owner;
    struct socket *socket = NULL;
    int fd = admin_socket_accept(socket_descriptor(oob->status_server->admin_socket));
    int error = socket_wrap(oob->platform, fd, &socket);
    if (!error) {
        admit(oob, socket);
    } else if (error != -EAGAIN) {
        if (error == -EMFILE || error == -ENFILE)
            callers_make_room(oob);
        oob->platform->calls->watch(oob->status_server->admin_socket, 0);
        timer_set(&oob->status_server->reopen, oob_now(oob) + ADMIN_SOCKET_PAUSE);
    }
}

void status_server_listen(struct oob *oob)
{
    int fd = admin_socket_listen(oob->name, oob->listening->port);
    int error = socket_wrap(oob->platform, fd, &oob->status_server->admin_socket);
    if (error) {
        log_info(oob->log, "`railhead status` will need this process's URI: %s", errno_text(-error));
        return;
    }
    oob->status_server->admin_socket->ready = on_admin_call;
    oob->status_server->admin_socket->owner = oob;
    watch_admin_socket(oob);
}

void status_server_init(struct oob *oob)
{
    list_init(&oob->status_server->clients);
    timer_init(&oob->status_server->reopen, &oob->timers, watch_admin_socket, oob);
}

void status_server_review_keys(struct oob *oob)
{
    list_for_each (client, &oob->status_server->clients, struct status_client, node)
        if (keyring_has_withdrawn(oob->keys, client->connection->key))
            client_free(client);
}

void status_server_hang_up(struct oob *oob)
{
    list_for_each (client, &oob->status_server->clients, struct status_client, node)
        client_free(client);
}

void status_server_free(struct oob *oob)
{
    status_server_hang_up(oob);
    timer_stop(&oob->status_server->reopen);
    if (oob->status_server->admin_socket)
        oob->platform->calls->close(oob->status_server->admin_socket);
    oob->status_server->admin_socket = NULL;
}
