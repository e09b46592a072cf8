/* The load on the name server that the setting `server` names. A client is a bare control plane, so that one
 * process can be a thousand.
 *
 *   bench_service publish FIRST COUNT CLIENTS NAMES
 *       Is COUNT of all the CLIENTS, from number FIRST on. They register, wait for the file go.cue, publish
 *       their share of the NAMES, and stay.
 *   bench_service list
 *       Lists a tenth of those names. */
#include "base/clock.h"
#include "oob/oob.h"

#include <err.h>
#include <event2/event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { VALUE_BYTES = 64, JOINING_MAX = 16, LISTINGS = 9, TICK_MICROSECONDS = 20000 };

struct client {
    struct settings settings;
    struct logger log;
    struct oob *oob;
    struct event *turn; /* to publish, since a callback must not call back in */
    long next_name;
};

static struct event_base *loop;
static long all_clients;
static long all_names;
static long joined;
static long finished;
static rh_listing *listed;

static void require(const rh_error *why)
{
    if (why->status != RH_OK)
        errx(1, "%s", why->message);
}

static void *require_memory(void *pointer)
{
    if (!pointer)
        errx(1, "out of memory");
    return pointer;
}

/* ---- A client ---- */

static void on_joined(void *user, const rh_error *why)
{
    (void)user;
    require(why);
    joined++;
}

static void on_changed(void *user, uint64_t request_id, uint64_t version, const rh_error *why)
{
    (void)request_id;
    (void)version;
    require(why);
    event_active(((struct client *)user)->turn, 0, 0);
}

static bool on_listed(void *user, uint64_t request_id, rh_listing *listing, const rh_error *why)
{
    (void)user;
    (void)request_id;
    require(why);
    listed = listing;
    return true;
}

static void on_met(void *user, rh_peer peer, const char *name)
{
    (void)user;
    (void)peer;
    (void)name;
}

/* A client would come back, but the figures would then mean something else. */
static void on_gone(void *user, rh_peer peer, const rh_error *why)
{
    (void)user;
    (void)peer;
    require(why);
}

static void on_descriptors_short(void *user)
{
    (void)user;
    errx(1, "out of descriptors");
}

static void publish_next(evutil_socket_t fd, short events, void *owner)
{
    (void)fd;
    (void)events;
    static const char value[VALUE_BYTES];
    struct client *client = owner;
    if (client->next_name >= all_names) {
        finished++;
        return;
    }
    char name[64];
    snprintf(name, sizeof name, "shard%ld/name%ld", client->next_name % 10, client->next_name);
    client->next_name += all_clients;
    rh_error why;
    if (oob_publish(client->oob, name, value, sizeof value, &why) != RH_OK)
        require(&why);
    oob_await_server(client->oob, 1, name);
}

static void client_start(struct client *client, const char *kind, long number)
{
    char job[64];
    snprintf(job, sizeof job, "job=%s%ld", kind, number);
    const char *settings[] = {job, "size=1", "server_keeps=true", NULL};
    rh_error why;
    if (settings_load(&client->settings, &(rh_options){.settings = settings}, &why) != RH_OK)
        require(&why);
    client->log.level = RH_LOG_WARN;
    client->turn = require_memory(event_new(loop, -1, 0, publish_next, client));
    client->next_name = number;
    struct oob_setup setup = {.loop = loop, .settings = &client->settings, .log = &client->log};
    setup.callbacks = (struct oob_callbacks){.user = client,
                                             .joined = on_joined,
                                             .changed = on_changed,
                                             .listed = on_listed,
                                             .peer_met = on_met,
                                             .peer_gone = on_gone,
                                             .descriptors_short = on_descriptors_short};
    if (oob_open(&setup, &client->oob, &why) != RH_OK)
        require(&why);
    oob_join(client->oob, NULL);
}

/* A start does not wait long for a busy server. */
static void await_registration(const struct client *client)
{
    for (bool registered; oob_has_server(client->oob, &registered);) {
        if (registered)
            return;
        event_base_loop(loop, EVLOOP_ONCE);
    }
    errx(2, "set RAILHEAD_SERVER");
}

/* ---- The two loads ---- */

static void publish(long first, long count)
{
    static struct client *clients;
    clients = require_memory(calloc((size_t)count, sizeof *clients));
    for (long i = 0; i < count; i++) {
        while (i - joined >= JOINING_MAX)
            event_base_loop(loop, EVLOOP_ONCE);
        client_start(&clients[i], "worker", first + i);
    }
    for (long i = 0; i < count; i++)
        await_registration(&clients[i]);
    puts("registered");
    while (access("go.cue", F_OK))
        event_base_loop(loop, EVLOOP_ONCE);

    nanos began = clock_now();
    for (long i = 0; i < count; i++)
        event_active(clients[i].turn, 0, 0);
    while (finished < count)
        event_base_loop(loop, EVLOOP_ONCE);
    printf("{\"began\": %.6f, \"ended\": %.6f}\n", clock_seconds(began), clock_seconds(clock_now()));
    event_base_dispatch(loop);
}

static void list(void)
{
    static struct client client;
    client_start(&client, "router", 0);
    await_registration(&client);
    for (int round = 0; round < LISTINGS; round++) {
        nanos began = clock_now();
        uint64_t id;
        rh_error why;
        if (oob_follow(client.oob, "shard0/", true, &id, &why) != RH_OK)
            require(&why);
        oob_follow_next(client.oob, id, 1);
        while (!listed)
            event_base_loop(loop, EVLOOP_ONCE);
        printf("{\"names\": %zu, \"ms\": %.2f}\n", listed->count, 1000 * clock_seconds(clock_now() - began));
        free(listed);
        listed = NULL;
    }
}

static long at_least(const char *text, long least)
{
    char *end;
    long number = strtol(text, &end, 10);
    if (*end || number < least)
        errx(2, "\"%s\" is not a number from %ld on", text, least);
    return number;
}

static void on_tick(evutil_socket_t fd, short events, void *owner)
{
    (void)fd;
    (void)events;
    (void)owner;
}

int main(int argc, char **argv)
{
    setlinebuf(stdout);
    loop = require_memory(event_base_new());
    event_add(require_memory(event_new(loop, -1, EV_PERSIST, on_tick, NULL)),
              &(struct timeval){0, TICK_MICROSECONDS});
    if (argc == 2 && !strcmp(argv[1], "list")) {
        list();
        return 0;
    }
    if (argc != 6 || strcmp(argv[1], "publish") != 0)
        errx(2, "usage: bench_service publish FIRST COUNT CLIENTS NAMES | list");
    all_clients = at_least(argv[4], 1);
    all_names = at_least(argv[5], 1);
    publish(at_least(argv[2], 0), at_least(argv[3], 1));
    return 0;
}
