#include "oob/auth/handshake_io.h"
#include "oob/status/dials.h"
#include "oob/status/direct_query.h"
#include "oob/status/state.h"
#include "oob/status/status_wire.h"
#include "oob/sys/admin_socket.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define IDLE_TIME (10 * SECOND)
#define DOOR_PAUSE (50 * MILLISECOND)

enum { VISITORS_MAX = 32 };

struct visitor {
    struct list node;
    struct oob *oob;
    uint64_t number;
    struct connection *connection;
    struct canvass canvass;
    struct timer idle;
};

struct blob *desk_report(struct oob *oob)
{
    Status__Report report = STATUS__REPORT__INIT;
    report.rank = oob->rank;
    report.host = oob->platform->host.name;
    report.pid = oob->platform->host.pid;
    report.phase = oob->joined ? STATUS__PHASE__JOINED : STATUS__PHASE__JOINING;
    report.fences = oob->job->fence.ended;
    report.at_fence = oob->job->fence.entered;
    report.clock_ns = (uint64_t)oob_now(oob);
    struct dials dials;
    dials_report(oob, &dials, &report);
    if (!oob->callbacks.report)
        return blob_pack(&report.base);
    return oob->callbacks.report(oob->callbacks.user, &report);
}

/* ---- Visitors ---- */

static void dismiss(void *owner)
{
    struct visitor *visitor = owner;
    canvass_free(&visitor->canvass);
    visitor->connection->calls->close(visitor->connection);
    timer_stop(&visitor->idle);
    list_remove(&visitor->node);
    free(visitor);
}

static void on_ended(void *owner, int error)
{
    (void)error;
    dismiss(owner);
}

static void answer_for_all(struct visitor *visitor, const struct blob *report)
{
    struct oob *oob = visitor->oob;
    Status__Overview overview = STATUS__OVERVIEW__INIT;
    overview.job = oob->plan->job;
    overview.size = oob->size;
    overview.rank = oob->rank;
    overview.open = oob_is_open(oob);
    if (!visitor->canvass.begun)
        speech_send(visitor->connection, UPDATE(OVERVIEW, .overview = &overview));
    canvass_pass(&visitor->canvass, report->bytes, report->length);
    canvass_round(&visitor->canvass);
    sweep_begin(oob, visitor->number);
}

/* A visitor that has not read the last round's answers gets no new ones, which bounds what is kept for it. */
static void on_question(void *owner, const uint8_t *bytes, size_t length)
{
    struct visitor *visitor = owner;
    struct connection *connection = visitor->connection;
    timer_set(&visitor->idle, oob_now(visitor->oob) + IDLE_TIME);
    Status__Question *question = status__question__unpack(NULL, length, bytes);
    struct blob *report = question && !connection->backlog ? desk_report(visitor->oob) : NULL;
    if (report && question->alone)
        connection->calls->send(connection, report);
    else if (report)
        answer_for_all(visitor, report);
    blob_release(report);
    status__question__free_unpacked(question, NULL);
}

void desk_take_report(struct oob *oob, const Wire__Sweep *sweep)
{
    list_for_each (visitor, &oob->desk->visitors, struct visitor, node) {
        if (visitor->number != sweep->visitor || sweep->rank >= oob->size)
            continue;
        rankset_add(&visitor->canvass.heard, sweep->rank);
        canvass_pass(&visitor->canvass, sweep->report.data, sweep->report.len);
    }
}

/* The newest is the likeliest to have somebody waiting for it, so the oldest makes room. */
static void admit(struct oob *oob, struct socket *socket)
{
    struct desk *desk = oob->desk;
    if (list_length(&desk->visitors) == VISITORS_MAX)
        dismiss(list_first(&desk->visitors, struct visitor, node));
    struct connection *connection = tcp_connection_new(&oob->timers, socket, &oob->connections);
    struct visitor *visitor = connection ? malloc(sizeof *visitor) : NULL;
    if (!visitor) {
        if (connection)
            connection->calls->close(connection);
        return;
    }
    *visitor = (struct visitor){.oob = oob, .number = ++desk->last_visitor, .connection = connection};
    connection->received = on_question;
    connection->ended = on_ended;
    connection->owner = visitor;
    list_append(&desk->visitors, &visitor->node);
    timer_init(&visitor->idle, &oob->timers, dismiss, visitor);
    timer_set(&visitor->idle, oob_now(oob) + IDLE_TIME);
    if (!canvass_init(&visitor->canvass, oob, connection))
        dismiss(visitor);
}

static bool is_meant(const struct oob *oob, const Wire__Hello *hello)
{
    if (hello->callee_incarnation && hello->callee_incarnation != oob->incarnation)
        return false;
    return !*hello->callee_job ||
           (!strcmp(hello->callee_job, oob->plan->job) && hello->callee_rank == oob->rank);
}

void desk_greet(struct oob *oob, struct greeting *greeting, const Wire__Hello *hello)
{
    rh_error why = {0};
    Wire__Answer answer = WIRE__ANSWER__INIT;
    if (!is_meant(oob, hello)) {
        answer.reply = WIRE__REPLY__NOT_ME;
        error_set(&why, RH_DENIED, "another process is there: %s", oob->label);
    }
    answer.status = why.status;
    answer.text = why.message;
    if (!greeting_send_proof(greeting, &answer.base) && answer.reply == WIRE__REPLY__ACCEPTED)
        admit(oob, greeting_take(greeting));
}

/* ---- The door ---- */

static void watch_door(void *owner)
{
    struct oob *oob = owner;
    oob->platform->calls->watch(oob->desk->door, SOCKET_READABLE);
}

static void on_knock(void *owner)
{
    struct oob *oob = owner;
    struct socket *socket = NULL;
    int error = door_answer(oob->platform, oob->desk->door, &socket);
    if (!error) {
        admit(oob, socket);
    } else if (error != -EAGAIN) {
        if (error == -EMFILE || error == -ENFILE)
            callers_make_room(oob);
        oob->platform->calls->watch(oob->desk->door, 0);
        timer_set(&oob->desk->reopen, oob_now(oob) + DOOR_PAUSE);
    }
}

void desk_open_door(struct oob *oob)
{
    int error = door_open(oob->platform, oob->name, oob->listening->port, &oob->desk->door);
    if (error) {
        log_info(oob->log, "`railhead status` will need this process's URI: %s", errno_text(-error));
        return;
    }
    oob->desk->door->ready = on_knock;
    oob->desk->door->owner = oob;
    watch_door(oob);
}

void desk_init(struct oob *oob)
{
    list_init(&oob->desk->visitors);
    timer_init(&oob->desk->reopen, &oob->timers, watch_door, oob);
}

void desk_review_keys(struct oob *oob)
{
    list_for_each (visitor, &oob->desk->visitors, struct visitor, node)
        if (keyring_has_withdrawn(oob->keys, visitor->connection->key))
            dismiss(visitor);
}

void desk_free(struct oob *oob)
{
    list_for_each (visitor, &oob->desk->visitors, struct visitor, node)
        dismiss(visitor);
    timer_stop(&oob->desk->reopen);
    if (oob->desk->door)
        oob->platform->calls->close(oob->desk->door);
    oob->desk->door = NULL;
}
