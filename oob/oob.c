/* This opens and closes the control plane, replaces its keys, and stops it after a fatal error. */
#include "oob/interface_monitor.h"
#include "oob/settings_check.h"
#include "oob/status/state.h"
#include "oob/wiring.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define TIMEOUT_LEAST (2 * SECOND) /* keepalives count in seconds, and one must go unanswered */
#define TIMEOUT_MOST (4 * SECOND)

struct control_plane {
    struct oob oob;
    struct keyring keys;
    struct job_info job_info;
    struct peers peers;
    struct dialling dialling;
    struct listening listening;
    struct job_state job;
    struct router router;
    struct kvs kvs;
    struct dynamic dynamic;
    struct server server;
    struct status_server status_server;
    struct monitor monitor;
};

static struct oob *allocate_layers(void)
{
    struct control_plane *all = calloc(1, sizeof *all);
    if (!all)
        return NULL;
    all->oob = (struct oob){.keys = &all->keys,
                            .job_info = &all->job_info,
                            .peers = &all->peers,
                            .dialling = &all->dialling,
                            .listening = &all->listening,
                            .job = &all->job,
                            .router = &all->router,
                            .kvs = &all->kvs,
                            .dynamic = &all->dynamic,
                            .server = &all->server,
                            .status_server = &all->status_server,
                            .monitor = &all->monitor};
    wiring_connect(&all->oob);
    return &all->oob;
}

/* It stops listening too, so that to the rest of the job this process has died. */
static void on_failure(void *owner)
{
    struct oob *oob = owner;
    if (!name_client_end_start(oob, oob->failure) && oob->joined && !oob->leaving)
        log_error(oob->log, "%s", oob->failure->message);
    join_fail(oob, oob->failure);
    listening_stop(oob);
    callers_free(oob);
    status_server_hang_up(oob);
    parent_link_stop(oob);
    for (uint32_t rank = 0; rank < oob->size; rank++)
        if (rank != oob->rank && !peer_find(oob, rank) && membership_status(oob, rank) == RH_OK)
            membership_drop_peer(oob, rank, oob->failure);
    list_for_each (peer, &oob->peers->all, struct peer, node) {
        if (peer->number == oob->rank)
            peer_end_messages(peer, oob->failure);
        else if (peer->session)
            session_end(peer, oob->failure, RH_OK);
        else
            membership_drop_peer(oob, peer->number, oob->failure);
    }
    fence_fail(oob, oob->failure);
    name_client_fail_waits(oob, oob->failure);
    leave_progress(oob);
}

static rh_status prepare(struct oob *oob, const struct bootstrap_env *env, rh_error *why)
{
    int error = oob->platform->calls->interfaces(oob->platform, &oob->interfaces);
    if (error)
        return error_set_errno(why, -error, "cannot list this host's interfaces");
    interfaces_choose(&oob->interfaces, oob->settings);
    rh_status status = check_settings(oob->settings, &oob->interfaces, oob->log, why);
    return status == RH_OK ? bootstrap_prepare(env, oob->job_info, why) : status;
}

static rh_status take_identity(struct oob *oob, struct logger *log, rh_error *why)
{
    uint64_t chance[2];
    int error = oob->platform->calls->random(oob->platform, chance, sizeof chance);
    if (error)
        return error_set_errno(why, -error, "cannot get random numbers");
    oob->rank = (uint32_t)oob->job_info->rank;
    oob->size = (uint32_t)oob->job_info->size;
    oob->incarnation = chance[0] | 1;
    oob->kvs->values.last_version = oob->incarnation >> 16; /* so that a new start repeats no version */
    server_start(oob);
    oob->run = oob->rank == 0 ? chance[1] | 1 : 0;
    snprintf(oob->name, sizeof oob->name, "%s.%u", oob->job_info->job, oob->rank);
    snprintf(oob->label, sizeof oob->label, "%s on %s", oob->name, oob->platform->host.name);
    text_copy(log->name, sizeof log->name, oob->name);
    oob->identity = (struct oob_identity){.name = oob->name,
                                          .host = oob->platform->host.name,
                                          .rank = oob->job_info->rank,
                                          .size = oob->job_info->size};
    return RH_OK;
}

static rh_status take_keys(struct oob *oob, rh_error *why)
{
    const struct settings *settings = oob->settings;
    const char *keys = oob->job_info->key ? oob->job_info->key : settings->key;
    oob->identity.has_key_of_run = oob->job_info->key;
    if (settings->security == SECURITY_ENCRYPT && !keys)
        return settings_reject(settings, &settings->security, why,
                               "`encrypt` needs a key; make one with `railhead keygen`, and set key_file or "
                               "RAILHEAD_KEY");
    return keyring_replace(oob->keys, keys) ? RH_OK : error_no_memory(why);
}

bool oob_key_is_withdrawn(const struct oob *oob, uint32_t serial)
{
    return keyring_has_withdrawn(oob->keys, serial);
}

bool oob_set_keys(struct oob *oob, const char *keys)
{
    if (!keyring_replace(oob->keys, keys))
        return false;
    log_info(oob->log, "keys accepted from now on: %zu", oob->keys->count);
    list_for_each (peer, &oob->peers->all, struct peer, node)
        if (peer->connection && oob_key_is_withdrawn(oob, peer->connection->key))
            control_drop(peer, 0);
    status_server_review_keys(oob);
    /* A closed one would go on sending its backlog, for as long as the other end cared to draw that out. */
    list_for_each (connection, &oob->connections, struct connection, node)
        if (connection->closed && oob_key_is_withdrawn(oob, connection->key))
            connection->calls->destroy(connection);
    return true;
}

/* As much as oob_close() needs. */
static void init_empty(struct oob *oob, struct platform *platform, const struct oob_setup *setup)
{
    const struct settings *settings = setup->settings;
    oob->platform = platform;
    oob->settings = settings;
    oob->log = setup->log;
    oob->callbacks = setup->callbacks;
    oob->keys->level = settings->security;
    platform->stall_timeout = MIN(MAX(settings->timeouts.peer / 4, TIMEOUT_LEAST), TIMEOUT_MOST);
    timers_init(&oob->timers, platform);
    timer_init(&oob->failure_timer, &oob->timers, on_failure, oob);
    list_init(&oob->connections);
    list_init(&oob->peers->all);
    dialling_init(oob);
    listening_init(oob);
    job_state_init(oob);
    routing_init(oob);
    kvs_init(oob);
    name_client_init(oob);
    list_init(&oob->dynamic->sessions.awaiting_uri);
    server_init(oob);
    status_server_init(oob);
}

static rh_status listen_and_meet(struct oob *oob, const struct bootstrap_env *env, rh_error *why)
{
    rh_error outcome;
    const char *uri = listening_start(oob, &outcome) == RH_OK ? oob->listening->uri : NULL;
    rh_status status = bootstrap_meet(env, oob->job_info, uri, &outcome);
    if (status != RH_OK)
        return error_set(why, status, "%s", outcome.message);
    return oob->job_info->method->share ? take_keys(oob, why) : RH_OK;
}

static rh_status start(struct oob *oob, const struct oob_setup *setup, rh_error *why)
{
    struct bootstrap_env env = {oob->settings, &oob->interfaces, oob->platform, setup->detect_launcher,
                                setup->group};
    rh_status status = prepare(oob, &env, why);
    if (status == RH_OK)
        status = take_identity(oob, setup->log, why);
    if (status == RH_OK)
        status = take_keys(oob, why);
    if (status != RH_OK)
        return status;
    if (!job_state_allocate(oob))
        return error_no_memory(why);
    status = listen_and_meet(oob, &env, why);
    oob->identity.uri = oob->listening->uri;
    if (status != RH_OK)
        return status;
    monitor_start(oob);
    return oob_is_open(oob) ? sessions_open_job(oob, why) : RH_OK;
}

rh_status oob_open_on(struct platform *platform, const struct oob_setup *setup, struct oob **oob,
                      rh_error *why)
{
    *oob = allocate_layers();
    if (!*oob) {
        platform->calls->destroy(platform);
        return error_no_memory(why);
    }
    init_empty(*oob, platform, setup);
    rh_status status = start(*oob, setup, why);
    if (status != RH_OK) {
        oob_close(*oob);
        *oob = NULL;
    }
    return status;
}

rh_status oob_open(const struct oob_setup *setup, struct oob **oob, rh_error *why)
{
    struct platform *platform = platform_new(setup->loop);
    if (!platform)
        return error_set_errno(why, errno, "cannot start the control plane");
    rh_status status = oob_open_on(platform, setup, oob, why);
    if (!*oob)
        return status;
    status_server_listen(*oob);
    const char *path = setup->settings->uri_file;
    int error = path ? uri_file_write(path, (*oob)->listening->uri) : 0;
    if (!error)
        return status;
    oob_close(*oob);
    *oob = NULL;
    return settings_reject(setup->settings, &setup->settings->uri_file, why, "cannot write %s: %s", path,
                           errno_text(-error));
}

/* The listeners go first, so that a peer which sees a connection end cannot make another. */
void oob_close(struct oob *oob)
{
    if (!oob)
        return;
    listening_free(oob);
    monitor_stop(oob);
    callers_free(oob);
    status_server_free(oob);
    name_client_free(oob);
    changes_free(oob);
    following_free(oob);
    connect_requests_free(&oob->dynamic->sessions.awaiting_uri);
    list_for_each (connection, &oob->connections, struct connection, node)
        connection->calls->destroy(connection);
    routing_free(oob);
    job_state_free(oob);
    peers_free(oob);
    server_free(oob);
    dialling_free(oob);
    map_free(&oob->dynamic->sessions.by_name);
    map_free(&oob->dynamic->circuits);
    values_free(oob);
    lookup_cache_free(oob);
    job_info_free(oob->job_info);
    keyring_wipe(oob->keys);
    free(oob->interfaces.items);
    oob->platform->calls->destroy(oob->platform);
    free(CONTAINER_OF(oob, struct control_plane, oob));
}

const struct oob_identity *oob_identity(const struct oob *oob)
{
    return &oob->identity;
}

struct oob_host_load oob_host_load(const struct oob *oob)
{
    return oob->job->join.load;
}

bool oob_has_failed(const struct oob *oob)
{
    return oob->failure != NULL;
}

int oob_port(const struct oob *oob)
{
    return oob->listening->port;
}

uint64_t oob_strays(const struct oob *oob)
{
    return oob->listening->callers.strays;
}
