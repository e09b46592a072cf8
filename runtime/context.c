#include "runtime/context.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "base/random.h"
#include "config/environment.h"
#include "oob/bootstrap/launchers/launcher.h"
#include "runtime/bridge.h"
#include "runtime/progress/argument.h"

#include <errno.h>
#include <stdlib.h>

/* If a callback has forked, the child returns into a wait. That must find nothing to do, and end. */
void context_disown(rh_context *rh)
{
    rh->state = CONTEXT_INHERITED;
    rh->lock = (struct lock){0};
    rh->log.level = RH_LOG_OFF;
    rh->waiters.exiting = true;
    rh->event_thread.wakeup_fd = -1;
    rh->dp.team.due = false;
    rh->poller.ring_count = 0;
    list_init(&rh->dp.scheduled);
    list_init(&rh->dp.rails.corked);
}

/* Also for a context that is half open: each part's all-zeros or -1 state is harmless to free. */
void context_destroy(rh_context *rh)
{
    process_release_metrics(rh);
    event_thread_stop(&rh->event_thread);
    rdma_stop(rh);
    if (rh->oob)
        oob_close(rh->oob);
    if (rh->dp.settings) {
        control_rx_free(&rh->control_rx);
        dataplane_free(&rh->dp);
        collectives_free(&rh->collectives);
    }
    rdma_free(rh);
    address_space_free(&rh->address_space);
    control_ops_free(&rh->control_ops);
    control_tx_free(&rh->control_tx);
    tombstones_free(&rh->tombstones);
    socket_backlog_free(&rh->socket_backlog);
    key_rotation_free(&rh->key_rotation);
    own_rails_free(&rh->own_rails);
    progress_thread_free(&rh->progress_thread);
    wait_fd_free(&rh->wait_fd);
    poller_free(&rh->poller);
    record_spares_free(&rh->record_spares);
    event_thread_free(&rh->event_thread);
    events_free(&rh->events);
    log_queue_close(rh->log_queue);
    settings_free(&rh->settings);
    free(rh);
}

static void fail_for_want_of_memory(void *oob)
{
    oob_out_of_memory(oob);
}

static bool detects_launcher(const rh_options *options)
{
    return !(options->flags & (RH_NO_LAUNCHER | RH_NO_JOB | RH_OWN_RAILS));
}

static rh_status open_control(rh_context *rh, const rh_options *options, rh_error *why)
{
    if (options->flags & RH_NEED_JOB_KEY && !rh->settings.key && rh->settings.security != SECURITY_NONE)
        return error_set(
            why, RH_DENIED,
            "no key is set; run `railhead keygen --install`, or make one with `railhead keygen FILE` "
            "and give every process RAILHEAD_KEY_FILE=FILE, or the same RAILHEAD_KEY");
    struct oob_setup setup = {
        .loop = rh->event_thread.base,
        .settings = &rh->settings,
        .log = &rh->log,
        .detect_launcher = detects_launcher(options),
        .group = options->group,
        .callbacks = bridge_from_control(rh),
    };
    rh_status status = oob_open(&setup, &rh->oob, why);
    if (status != RH_OK) {
        rh->oob = NULL;
        return status;
    }
    rh->identity = *oob_identity(rh->oob);
    rh->event_thread.on_no_memory = fail_for_want_of_memory;
    rh->event_thread.owner = rh->oob;
    return RH_OK;
}

static rh_status open_planes(rh_context *rh, const rh_options *options, rh_error *why)
{
    uint32_t seed;
    if (!random_fill(&seed, sizeof seed))
        return error_set_errno(why, errno, "cannot get random numbers");
    rh_status status =
        options->flags & RH_OWN_RAILS ? own_rails_init(rh, why) : open_control(rh, options, why);
    if (status != RH_OK)
        return status;
    struct dataplane_callbacks callbacks = rh->oob ? bridge_from_data(rh) : own_rails_callbacks(rh);
    callbacks.region_can_fault = address_space_region_can_fault;
    callbacks.buffer_can_fault = address_space_buffer_can_fault;
    callbacks.refuses_team_message = collectives_refuse_message;
    callbacks.run_teams = collectives_run;
    dataplane_init(&rh->dp, &rh->settings, rh->identity.rank, seed, &callbacks);
    rh->dp.now = clock_now();
    control_rx_init(rh);
    collectives_init(rh);
    return RH_OK;
}

static rh_status start(rh_context *rh, const rh_options *options, rh_error *why)
{
    rh->log_queue = log_queue_open(&rh->log, options->log, options->log_user);
    rh->log = (struct logger){rh->settings.log.level,
                              log_queue_add,
                              rh->log_queue,
                              "railhead",
                              options->log ? LOG_TEXT : rh->settings.log.format,
                              !options->log && rh->settings.log.timestamps};
    rh->abort.survives = options->flags & RH_SURVIVE_ABORT;
    rh_status status = event_thread_init(&rh->event_thread, why);
    if (status == RH_OK && !rh->log_queue)
        status = error_no_memory(why);
    if (status == RH_OK)
        status = poller_init(
            &rh->poller, (struct link_events){dataplane_readable, dataplane_writable, dataplane_shared}, why);
    if (status == RH_OK && !(options->flags & RH_OWN_RAILS))
        status = process_offer_metrics(rh, why);
    if (status == RH_OK)
        status = open_planes(rh, options, why);
    if (status == RH_OK && !(options->flags & RH_NO_ENVIRONMENT) && rh->identity.rank == 0)
        environment_warn(&rh->log);
    if (status == RH_OK)
        status = progress_thread_init(rh, why);
    if (status == RH_OK)
        status = key_rotation_init(rh, why);
    if (status != RH_OK)
        return status;
    lock_take(&rh->lock);
    status = event_thread_start(&rh->event_thread, why);
    rh->lock.background = (uintptr_t)rh->event_thread.thread;
    lock_give(&rh->lock);
    return status;
}

static rh_context *allocate(void)
{
    rh_context *rh = calloc(1, sizeof *rh);
    if (!rh)
        return NULL;
    lock_allow_bias(&rh->lock);
    rh->poller = (struct poller){.epoll = -1, .wakeup_fd = -1, .ready_fd = -1};
    rh->shm = bridge_shared_memory(rh);
    rh->progress_thread = (struct progress_thread){.epoll = -1, .timer = -1};
    rh->wait_fd = (struct wait_fd){.epoll = -1, .signal = -1};
    rh->local_rank = -1;
    rh->local_size = -1;
    list_init(&rh->waiters.all);
    list_init(&rh->events.unread);
    list_init(&rh->control_ops.all);
    control_tx_init(&rh->control_tx);
    list_init(&rh->own_rails.owed);
    list_init(&rh->own_rails.rail_hellos);
    list_init(&rh->tombstones.oldest_first);
    return rh;
}

rh_status rh_open_abi(int abi, const rh_options *options, rh_context **rh, rh_error *why)
{
    static const rh_options defaults;
    options = options ? options : &defaults;
    if (!rh)
        return error_set(why, RH_INVALID, "rh_open: there is nowhere to put the context");
    *rh = NULL;
    if (!argument_abi_is_known(abi))
        return error_set(why, RH_INVALID, "this program was built for a later Railhead than %s", RH_VERSION);
    if (options->flags & ~(unsigned)(RH_NO_ENVIRONMENT | RH_NO_LAUNCHER | RH_NO_JOB | RH_OWN_RAILS |
                                     RH_NEED_JOB_KEY | RH_SURVIVE_ABORT))
        return error_set(why, RH_INVALID, "rh_open: unknown flags %#x", options->flags);

    descriptor_reserve_standard(); /* libevent, PMIx and libibverbs make descriptors of their own */
    rh_context *context = allocate();
    if (!context)
        return error_no_memory(why);
    rh_status status = settings_load(&context->settings, options, why);
    if (status != RH_OK) {
        free(context);
        return status;
    }
    if (detects_launcher(options))
        launcher_leave_outer_job(&context->settings);
    status = start(context, options, why);
    if (status != RH_OK) {
        context_destroy(context);
        return status;
    }
    process_add(context);
    log_queue_settle(context->log_queue);
    *rh = context;
    return error_clear(why);
}

struct join_work {
    rh_context *rh;
    const char *root;
};

static void start_join(void *argument)
{
    const struct join_work *work = argument;
    oob_join(work->rh->oob, work->root);
}

rh_status rh_join(rh_context *rh, const char *root, rh_request **request)
{
    if (!argument_control(rh, "rh_join"))
        return RH_INVALID;
    context_lock(rh);
    bool again = rh->join_started;
    if (!again)
        rh->join = request_open(&rh->dp, REQUEST_EXTERNAL, rh->identity.rank,
                                (struct completion){&(rh_op){0}, request});
    rh->join_started = again || rh->join;
    bool started = rh->join_started;
    context_unlock(rh);
    if (again)
        return argument_wrong(rh, "rh_join", "this context has been told to join already");
    if (!started)
        return RH_NO_MEMORY;
    event_thread_call(&rh->event_thread, start_join, &(struct join_work){rh, root});
    return RH_OK;
}

rh_status rh_init_abi(int abi, const rh_options *options, rh_context **rh, rh_error *why)
{
    rh_status status = rh_open_abi(abi, options, rh, why);
    if (!rh || !*rh || !(*rh)->oob)
        return status;
    rh_request *joined = NULL;
    rh_result result;
    status = rh_join(*rh, NULL, &joined);
    if (status != RH_OK)
        error_no_memory(why);
    else if ((status = rh_wait(*rh, joined, RH_FOREVER, &result)) != RH_OK)
        error_set(why, status, "%s", result.message);
    if (status != RH_OK) {
        rh_finalize(*rh, 0, NULL);
        *rh = NULL;
    }
    return status;
}

int rh_rank(const rh_context *rh)
{
    return rh ? rh->identity.rank : -1;
}

int rh_size(const rh_context *rh)
{
    return rh ? rh->identity.size : -1;
}

int rh_local_rank(const rh_context *rh)
{
    return rh ? rh->local_rank : -1;
}

int rh_local_size(const rh_context *rh)
{
    return rh ? rh->local_size : -1;
}

const char *rh_name(const rh_context *rh)
{
    return rh ? rh->identity.name : NULL;
}

const char *rh_uri(const rh_context *rh)
{
    return rh ? rh->identity.uri : NULL;
}

const char *rh_version(void)
{
    return RH_VERSION;
}
