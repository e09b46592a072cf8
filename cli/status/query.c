#include "cli/status/query.h"

#include "base/error.h"
#include "cli/ui/command.h"
#include "oob/status/probe.h"
#include "oob/status/status_wire.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>

#define ROUND_MOST (250 * MILLISECOND)
#define PATIENCE_MOST (60 * SECOND) /* with a host that acknowledges nothing */

/* A rank behind a stopped relay is called in the second round, and has reported twice after the third. */
enum { ROUNDS_LEAST = 6, STAGGERS_PER_ROUND = 4, AT_ONCE_MOST = 64, OUTCOMES_SHOWN = 8 };

struct approach {
    struct inquiry *inquiry;
    const struct entrance *entrance;
    struct probe *probe;
    struct connection *connection;
    Status__Fate fate;
    const char *words; /* for what a probe does not know */
};

struct inquiry {
    const struct entrances *entrances;
    struct picture *picture;
    struct event_base *loop;
    struct timers timers;
    struct list connections;
    nanos round;
    struct keyring keys;

    struct approach *approaches; /* one for each entrance */
    size_t begun;
    size_t under_way;
    struct approach *chosen; /* the one that answered first, until it hangs up */
    struct timer widen;
    struct timer ask;
    struct timer review;
    struct timer deadline;
};

static nanos now_of(const struct inquiry *inquiry)
{
    return timers_now(&inquiry->timers);
}

/* ---- Finding a rank that answers ---- */

static void give_up(struct approach *approach, Status__Fate fate, const char *words)
{
    struct inquiry *inquiry = approach->inquiry;
    if (approach->connection)
        approach->connection->calls->close(approach->connection);
    approach->connection = NULL;
    approach->fate = fate;
    approach->words = words;
    inquiry->under_way--;
    if (inquiry->chosen == approach)
        inquiry->chosen = NULL;
    timer_soon(&inquiry->widen);
}

static void on_ended(void *owner, int error)
{
    (void)error;
    give_up(owner, STATUS__FATE__DEAD, "it hung up");
}

static void on_update(void *owner, const uint8_t *bytes, size_t length)
{
    struct approach *approach = owner;
    struct inquiry *inquiry = approach->inquiry;
    if (!inquiry->chosen) {
        inquiry->chosen = approach;
        timer_set(&inquiry->ask, now_of(inquiry) + inquiry->round);
    }
    if (inquiry->chosen != approach)
        give_up(approach, STATUS__FATE__UNKNOWN, "another answered first");
    else if (!picture_update(inquiry->picture, bytes, length))
        give_up(approach, STATUS__FATE__DENIED, "its answer makes no sense");
    timer_soon(&inquiry->review);
}

static void on_connected(void *owner, struct socket *socket)
{
    struct approach *approach = owner;
    struct inquiry *inquiry = approach->inquiry;
    if (socket)
        approach->connection = tcp_connection_new(&inquiry->timers, socket, &inquiry->connections);
    if (!approach->connection) {
        give_up(approach, STATUS__FATE__UNKNOWN, socket ? errno_text(ENOMEM) : NULL);
        return;
    }
    approach->fate = STATUS__FATE__SILENT;
    approach->words = "the host takes the call, but the process does not answer";
    approach->connection->received = on_update;
    approach->connection->ended = on_ended;
    approach->connection->owner = approach;
    speech_ask(approach->connection, false);
}

static void begin(struct inquiry *inquiry)
{
    const struct entrance *entrance = &inquiry->entrances->items[inquiry->begun];
    struct approach *approach = &inquiry->approaches[inquiry->begun++];
    *approach = (struct approach){.inquiry = inquiry, .entrance = entrance};
    inquiry->under_way++;

    const struct uri *uri = entrance->uri;
    struct socket *socket = NULL;
    int error = 0;
    if (uri) {
        approach->probe = probe_new(&(struct probe_order){&inquiry->timers, &inquiry->keys, uri->job,
                                                          uri->rank, 0, on_connected, approach});
        error = approach->probe ? 0 : -ENOMEM;
    } else {
        error = door_knock(inquiry->timers.platform, &entrance->door, &socket);
    }
    if (error)
        give_up(approach, error == -ECONNREFUSED ? STATUS__FATE__DEAD : STATUS__FATE__UNKNOWN,
                errno_text(-error));
    else if (uri)
        probe_add_uri(approach->probe, uri);
    else
        on_connected(approach, socket);
}

/* Each rank that answers asks the whole job, so more are tried only while none has. */
static void widen(void *owner)
{
    struct inquiry *inquiry = owner;
    if (inquiry->chosen)
        return;
    size_t more = MIN(MAX(inquiry->under_way, 1), AT_ONCE_MOST);
    timer_set(&inquiry->widen, now_of(inquiry) + inquiry->round / STAGGERS_PER_ROUND);
    if (!inquiry->under_way && inquiry->begun == inquiry->entrances->count)
        timer_soon(&inquiry->deadline);
    for (; more && inquiry->begun < inquiry->entrances->count; more--)
        begin(inquiry);
}

/* ---- Asking ---- */

static void ask(void *owner)
{
    struct inquiry *inquiry = owner;
    if (!inquiry->chosen)
        return;
    speech_ask(inquiry->chosen->connection, false);
    timer_set(&inquiry->ask, now_of(inquiry) + inquiry->round);
}

static void finish(void *owner)
{
    const struct inquiry *inquiry = owner;
    event_base_loopbreak(inquiry->loop);
}

static void review(void *owner)
{
    const struct inquiry *inquiry = owner;
    if (picture_is_complete(inquiry->picture, inquiry->round / 2))
        finish(owner);
}

static Status__Fate explain_approach(const struct approach *approach, rh_error *why)
{
    const struct entrance *entrance = approach->entrance;
    if (!approach->words)
        return probe_explain(approach->probe, why);
    if (entrance->uri)
        error_append(why, "%s:%u", entrance->uri->locations[0].host,
                     entrance->uri->locations[0].address.port);
    else
        error_append(why, "%s (pid %d)", entrance->door.name, entrance->door.pid);
    error_append(why, ": %s", approach->words);
    return approach->fate;
}

static rh_status explain_failure(const struct inquiry *inquiry, rh_error *why)
{
    bool all_gone = true;
    error_set(why, RH_OK, "no rank answers");
    for (size_t i = 0; i < inquiry->begun; i++) {
        rh_error outcome = {0};
        all_gone &= explain_approach(&inquiry->approaches[i], &outcome) == STATUS__FATE__DEAD;
        if (i < OUTCOMES_SHOWN)
            error_append(why, "\n%s", outcome.message);
    }
    why->status = all_gone ? RH_NOT_FOUND : RH_TIMEOUT;
    return why->status;
}

static rh_status run(struct inquiry *inquiry, nanos timeout, rh_error *why)
{
    list_init(&inquiry->connections);
    timer_init(&inquiry->widen, &inquiry->timers, widen, inquiry);
    timer_init(&inquiry->ask, &inquiry->timers, ask, inquiry);
    timer_init(&inquiry->review, &inquiry->timers, review, inquiry);
    timer_init(&inquiry->deadline, &inquiry->timers, finish, inquiry);
    timer_set(&inquiry->deadline, now_of(inquiry) + timeout);
    timer_soon(&inquiry->widen);
    event_base_dispatch(inquiry->loop);

    rh_status status = inquiry->picture->job ? RH_OK : explain_failure(inquiry, why);
    for (size_t i = 0; i < inquiry->begun; i++)
        probe_free(inquiry->approaches[i].probe);
    list_for_each (connection, &inquiry->connections, struct connection, node)
        connection->calls->destroy(connection);
    return status;
}

rh_status inquire(const struct entrances *entrances, nanos timeout, struct picture *picture, rh_error *why)
{
    struct inquiry inquiry = {entrances, picture, event_base_new(),
                              .round = MIN(timeout / ROUNDS_LEAST, ROUND_MOST)};
    if (!inquiry.loop)
        return error_set_errno(why, errno, "cannot make an event loop");
    inquiry.keys.level = entrances->settings.security;
    struct platform *platform =
        keyring_replace(&inquiry.keys, entrances->settings.key) ? platform_new(inquiry.loop) : NULL;
    rh_status status = platform ? RH_OK : error_set_errno(why, errno, "cannot start");
    if (platform) {
        inquiry.approaches = command_allocate(entrances->count, sizeof *inquiry.approaches);
        platform->patience = MIN(timeout + SECOND, PATIENCE_MOST);
        timers_init(&inquiry.timers, platform);
        status = run(&inquiry, timeout, why);
        free(inquiry.approaches);
        platform->calls->destroy(platform);
    }
    event_base_free(inquiry.loop);
    return status;
}
