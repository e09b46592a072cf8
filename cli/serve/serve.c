/* `railhead serve` is a name server. Any process holds values and relays messages for those that have it as
 * their server, so this one only has to stay alive. */
#include "cli/serve/session.h"
#include "config/settings.h"
#include "oob/naming/uri.h"
#include "oob/oob.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

static bool verbose;

/* Returns the port at which clients will look for the server, or 0 if the settings do not say. */
static int expected_port(const struct settings *settings)
{
    struct uri *uri = NULL;
    bool known = settings->server && uri_parse(settings->server, &uri, NULL) == RH_OK;
    int port = known ? uri->locations[0].address.port : 0;
    free(uri);
    return port;
}

static rh_context *start(const char *file, int port)
{
    struct settings given;
    rh_error why;
    command_require(settings_load(&given, &(rh_options){.file = file}, &why), why.message);
    port = port ? port : expected_port(&given);
    char ports[32];
    char uri_file[PATH_MAX + 16];
    snprintf(ports, sizeof ports, "network.ports=%d", port);
    snprintf(uri_file, sizeof uri_file, "uri_file=%s", given.uri_file ? given.uri_file : "");
    settings_free(&given);
    const char *settings[] = {"job=" SERVER_JOB, uri_file, port ? ports : NULL, NULL};
    return session_open((rh_options){.file = file, .settings = settings});
}

/* Nothing here receives, so messages from a client that has gone would stay unless it is removed. */
static void on_event(rh_context *rh, const rh_event *event)
{
    if (verbose && (event->kind == RH_EVENT_PEER_MET || event->status == RH_PEER_LEFT))
        fprintf(stderr, "%s\n", event->message);
    if (event->kind == RH_EVENT_PEER_GONE && rh_peer_status(rh, event->peer, NULL) != RH_INVALID)
        rh_peer_remove(rh, event->peer);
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
    rh_context *rh = start(file, port);
    puts(rh_uri(rh));
    fflush(stdout);
    return session_close(rh, session_run(rh, on_event));
}

const struct command serve_command = {
    .name = "serve",
    .summary = "be a meeting point for processes that are started apart",
    .synopsis = "[OPTION...]",
    .help = "Prints its URI, and runs until SIGTERM or SIGINT. Processes that hold its key and have it as\n"
            "their setting `server` enter their addresses and published values here, find each other by\n"
            "name, and pass control messages through it where they cannot dial each other.\n",
    .main = serve_main,
};
