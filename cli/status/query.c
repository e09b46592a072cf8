#include "cli/status/query.h"

#include "base/error.h"
#include "cli/ui/command.h"
#include "oob/status/probe.h"
#include "oob/status/status_wire.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>

#define ROUND_MOST (250 * MILLISECOND)
#define TIMEOUT_MOST (60 * SECOND) /* This limits the wait for a host that acknowledges nothing. */

/* A rank behind a stopped relay is asked in the second round, and has reported twice after the third. */
enum { ROUNDS_LEAST = 6, STAGGERS_PER_ROUND = 4, AT_ONCE_MOST = 64, OUTCOMES_SHOWN = 8 };

struct query_attempt {
    struct query *query;
    const struct query_target *target;
    struct probe *probe;
    struct connection *connection;
    Status__Cause cause;
    const char *reason; /* This explains a failure that the probe does not know of. */
};

struct query {
    const struct query_targets *targets;
    struct job_snapshot *snapshot;
    struct event_base *loop;
    struct timers timers;
    struct list connections;
    nanos round;
    struct keyring keys;

    struct query_attempt *attempts; /* Each target has one. */
    size_t begun;
    size_t under_way;
    struct query_attempt *chosen; /* This one answered first, and has not hung up. */
    struct timer try_more;
    struct timer ask;
    struct timer check_complete;
    struct timer deadline;
};

/* ---- Finding a rank that answers ---- */

static void give_up(struct query_attempt *attempt, Status__Cause cause, const char *reason)
{
    struct query *query = attempt->query;
    if (attempt->connection)
        attempt->connection->calls->close(attempt->connection);
    attempt->connection = NULL;
    attempt->cause = cause;
    attempt->reason = reason;
    query->under_way--;
    if (query->chosen == attempt)
        query->chosen = NULL;
    timer_soon(&query->try_more);
}

static void on_ended(void *owner, int error)
{
    (void)error;
    give_up(owner, STATUS__CAUSE__DEAD, "it hung up");
}

static void on_update(void *owner, const uint8_t *bytes, size_t length)
{
    struct query_attempt *attempt = owner;
    struct query *query = attempt->query;
    if (!query->chosen) {
        query->chosen = attempt;
        timer_set(&query->ask, timers_now(&query->timers) + query->round);
    }
    if (query->chosen != attempt)
        give_up(attempt, STATUS__CAUSE__UNKNOWN, "another answered first");
    else if (!snapshot_update(query->snapshot, bytes, length))
        give_up(attempt, STATUS__CAUSE__DENIED, "its answer makes no sense");
    timer_soon(&query->check_complete);
}

static void on_connected(void *owner, struct socket *socket)
{
    struct query_attempt *attempt = owner;
    struct query *query = attempt->query;
    if (socket)
        attempt->connection = tcp_connection_new(&query->timers, socket, &query->connections);
    if (!attempt->connection) {
        give_up(attempt, STATUS__CAUSE__UNKNOWN, socket ? errno_text(ENOMEM) : NULL);
        return;
    }
    attempt->cause = STATUS__CAUSE__SILENT;
    attempt->reason = "the host takes the call, but the process does not answer";
    attempt->connection->received = on_update;
    attempt->connection->ended = on_ended;
    attempt->connection->owner = attempt;
    status_wire_ask(attempt->connection, false);
}

static void begin(struct query *query)
{
    const struct query_target *target = &query->targets->items[query->begun];
    struct query_attempt *attempt = &query->attempts[query->begun++];
    *attempt = (struct query_attempt){.query = query, .target = target};
    query->under_way++;

    const struct uri *uri = target->uri;
    struct socket *socket = NULL;
    int error = 0;
    if (uri) {
        attempt->probe = probe_new(&(struct probe_params){&query->timers, &query->keys, uri->job, uri->rank,
                                                          0, on_connected, attempt});
        error = attempt->probe ? 0 : -ENOMEM;
    } else {
        error = socket_wrap(query->timers.platform, admin_socket_connect(&target->admin_socket), &socket);
    }
    if (error)
        give_up(attempt, error == -ECONNREFUSED ? STATUS__CAUSE__DEAD : STATUS__CAUSE__UNKNOWN,
                errno_text(-error));
    else if (uri)
        probe_add_uri(attempt->probe, uri);
    else
        on_connected(attempt, socket);
}

/* Each rank that answers asks the whole job, so more are tried only while none has. */
static void try_more(void *owner)
{
    struct query *query = owner;
    if (query->chosen)
        return;
    size_t more = MIN(MAX(query->under_way, 1), AT_ONCE_MOST);
    timer_set(&query->try_more, timers_now(&query->timers) + query->round / STAGGERS_PER_ROUND);
    if (!query->under_way && query->begun == query->targets->count)
        timer_soon(&query->deadline);
    for (; more && query->begun < query->targets->count; more--)
        begin(query);
}

/* ---- Asking ---- */

static void ask(void *owner)
{
    struct query *query = owner;
    if (!query->chosen)
        return;
    status_wire_ask(query->chosen->connection, false);
    timer_set(&query->ask, timers_now(&query->timers) + query->round);
}

static void finish(void *owner)
{
    const struct query *query = owner;
    event_base_loopbreak(query->loop);
}

static void check_complete(void *owner)
{
    const struct query *query = owner;
    if (snapshot_is_complete(query->snapshot, query->round / 2))
        finish(owner);
}

static Status__Cause explain_attempt(const struct query_attempt *attempt, rh_error *why)
{
    const struct query_target *target = attempt->target;
    if (!attempt->reason)
        return probe_explain(attempt->probe, why);
    if (target->uri)
        error_append(why, "%s:%u", target->uri->locations[0].host, target->uri->locations[0].address.port);
    else
        error_append(why, "%s (pid %d)", target->admin_socket.name, target->admin_socket.pid);
    error_append(why, ": %s", attempt->reason);
    return attempt->cause;
}

static rh_status explain_failure(const struct query *query, rh_error *why)
{
    bool all_gone = true;
    error_set(why, RH_OK, "no rank answers");
    for (size_t i = 0; i < query->begun; i++) {
        rh_error outcome = {0};
        all_gone &= explain_attempt(&query->attempts[i], &outcome) == STATUS__CAUSE__DEAD;
        if (i < OUTCOMES_SHOWN)
            error_append(why, "\n%s", outcome.message);
    }
    why->status = all_gone ? RH_NOT_FOUND : RH_TIMEOUT;
    return why->status;
}

static rh_status run(struct query *query, nanos timeout, rh_error *why)
{
    list_init(&query->connections);
    timer_init(&query->try_more, &query->timers, try_more, query);
    timer_init(&query->ask, &query->timers, ask, query);
    timer_init(&query->check_complete, &query->timers, check_complete, query);
    timer_init(&query->deadline, &query->timers, finish, query);
    timer_set(&query->deadline, timers_now(&query->timers) + timeout);
    timer_soon(&query->try_more);
    event_base_dispatch(query->loop);

    rh_status status = query->snapshot->job ? RH_OK : explain_failure(query, why);
    for (size_t i = 0; i < query->begun; i++)
        probe_free(query->attempts[i].probe);
    list_for_each (connection, &query->connections, struct connection, node)
        connection->calls->destroy(connection);
    return status;
}

rh_status query_job(const struct query_targets *targets, nanos timeout, struct job_snapshot *snapshot,
                    rh_error *why)
{
    struct query query = {targets, snapshot, event_base_new(),
                          .round = MIN(timeout / ROUNDS_LEAST, ROUND_MOST)};
    if (!query.loop)
        return error_set_errno(why, errno, "cannot make an event loop");
    query.keys.level = targets->settings.security;
    struct platform *platform =
        keyring_replace(&query.keys, targets->settings.key) ? platform_new(query.loop) : NULL;
    rh_status status = platform ? RH_OK : error_set_errno(why, errno, "cannot start");
    if (platform) {
        query.attempts = command_allocate(targets->count, sizeof *query.attempts);
        platform->stall_timeout = MIN(timeout + SECOND, TIMEOUT_MOST);
        timers_init(&query.timers, platform);
        status = run(&query, timeout, why);
        free(query.attempts);
        platform->calls->destroy(platform);
    }
    event_base_free(query.loop);
    return status;
}
