/* `railhead serve` is a name server. Any process holds values and relays messages for those that have it as
 * their server, so this one only gives its control plane a store, and stays alive. */
#include "base/error.h"
#include "base/thread.h"
#include "cli/serve/etcd/etcd_store.h"
#include "cli/serve/file_store.h"
#include "cli/serve/session.h"
#include "runtime/context.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

static bool verbose;
static sem_t started; /* or has failed */
static atomic_int exit_status;

/* Returns the port at which clients will look for the server, or 0 if the settings do not say. */
static int expected_port(const struct settings *settings)
{
    int port = 0;
    for (size_t i = 0; i < settings->server.count; i++) {
        struct uri *uri;
        if (uri_parse(settings->server.items[i], &uri, NULL) != RH_OK)
            return 0;
        int listed = uri->locations[0].address.port;
        free(uri);
        if (port && listed && listed != port)
            command_misused("`server` lists the ports %d and %d; say which is this server's with --port",
                            port, listed);
        port = port ? port : listed;
    }
    return port;
}

static rh_context *open_context(const char *file, int port)
{
    struct settings given;
    rh_error why;
    command_require(settings_load(&given, &(rh_options){.file = file}, &why), why.message);
    port = port ? port : expected_port(&given);
    char *ports = command_format("network.ports=%d", port);
    char *uri_file = command_format("uri_file=%s", given.uri_file ? given.uri_file : "");
    const char *settings[] = {"job=" SERVER_JOB, uri_file, port ? ports : NULL, NULL};
    rh_context *rh;
    command_require(rh_open(&(rh_options){.flags = RH_NO_JOB, .file = file, .settings = settings}, &rh, &why),
                    why.message);
    settings_free(&given);
    free(uri_file);
    free(ports);
    return rh;
}

/* ---- The store ---- */

/* Any thread may call it. */
static void take_outcome(const rh_error *why)
{
    bool is_first_failure =
        why->status != RH_OK && atomic_exchange(&exit_status, EXIT_FAILURE) == EXIT_SUCCESS;
    if (is_first_failure) {
        command_fail("%s", why->message);
        kill(getpid(), SIGTERM);
    }
    sem_post(&started);
}

static struct store *etcd_store(rh_context *rh, rh_error *why)
{
    const struct settings *settings = &rh->settings;
    struct etcd_cluster cluster;
    if (settings->serve.state_file) {
        settings_reject(settings, &settings->serve.state_file, why,
                        "a server with etcd.endpoints has no file");
        return NULL;
    }
    if (etcd_cluster_init(&cluster, settings, why) == RH_OK)
        return etcd_store_new(&cluster, settings->etcd.prefix, rh->event_thread.base, take_outcome);
    etcd_cluster_free(&cluster);
    return NULL;
}

static struct store *file_store(rh_context *rh, rh_error *why)
{
    const struct settings *settings = &rh->settings;
    struct state_file *file;
    int port = settings->network.ports.first ? oob_port(rh->oob) : 0;
    if (state_file_open(settings, port, &file, why) != RH_OK)
        return NULL;
    log_info(&rh->log, "the state is in %s", state_file_path(file));
    return file_store_new(file, rh->event_thread.base);
}

static void start_store(void *argument)
{
    rh_context *rh = argument;
    bool is_shared = rh->settings.etcd.endpoints.count;
    rh_error why;
    error_clear(&why);
    struct store *store = is_shared                    ? etcd_store(rh, &why)
                          : rh->settings.serve.durable ? file_store(rh, &why)
                                                       : NULL;
    if (store)
        oob_serve(rh->oob, store, &why);
    if (why.status != RH_OK || !is_shared)
        take_outcome(&why);
}

/* False if it has failed, or been told to stop. */
static bool await_store(void)
{
    while (!semaphore_wait_until(&started, clock_now() + 100 * MILLISECOND))
        if (session_is_told_to_stop())
            return false;
    return exit_status == EXIT_SUCCESS;
}

/* ---- Serving ---- */

/* Nothing here receives, so messages from a client that has gone would stay unless it is removed. */
static void on_event(rh_context *rh, const rh_event *event)
{
    struct logger log = rh->log;
    log.level = RH_LOG_INFO;
    if (verbose && (event->kind == RH_EVENT_PEER_MET || event->status == RH_PEER_LEFT))
        log_info(&log, "%s", event->message);
    if (event->kind == RH_EVENT_PEER_GONE && rh_peer_status(rh, event->peer, NULL) != RH_INVALID)
        rh_peer_remove(rh, event->peer);
}

/* Each member takes a descriptor, and the usual soft limit is 1,024. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static int serve(rh_context *rh)
{
    rh_request *joined;
    rh_result result;
    command_require(rh_join(rh, NULL, &joined), NULL);
    command_require(rh_wait(rh, joined, RH_FOREVER, &result), result.message);
    puts(rh_uri(rh));
    fflush(stdout);
    return session_run(rh, on_event);
}

static int serve_main(int argc, char **argv)
{
    const char *file = NULL;
    const char *port_text = NULL;
    const struct flag flags[] = {
        {"config", 'c', "FILE", "the settings, in place of RAILHEAD_CONFIG", .text = &file},
        {"port", 'p', "PORT", "where to listen, in place of the port in the setting `server`",
         .text = &port_text},
        {"verbose", 'v', .help = "also say who comes and who leaves", .on = &verbose},
        {0},
    };
    command_parse(flags, 0, argc, argv);
    int port = port_text ? command_integer("--port", port_text, 1, UINT16_MAX) : 0;
    session_defer_signals();
    raise_descriptor_limit();
    sem_init(&started, 0, 0);
    rh_context *rh = open_context(file, port);
    event_thread_call(&rh->event_thread, start_store, rh);
    int status = await_store() ? serve(rh) : EXIT_SUCCESS;
    return session_close(rh, MAX(status, exit_status));
}

const struct command serve_command = {
    .name = "serve",
    .summary = "be a name server for processes that are started apart",
    .synopsis = "[OPTION...]",
    .help = "Prints its URI, and runs until SIGTERM or SIGINT. Processes that hold its key and have it as\n"
            "their setting `server` enter their addresses and published values here, find each other by\n"
            "name, and pass control messages through it where they cannot dial each other.\n\n"
            "It stores what it acknowledges in a file under ~/.local/state/railhead. With the setting\n"
            "etcd.endpoints it stores that in etcd, and any number of servers are then one service.\n",
    .main = serve_main,
};
