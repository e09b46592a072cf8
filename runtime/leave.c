#include "runtime/leave.h"

#include "base/error.h"
#include "dataplane/rail/rail_set.h"
#include "dataplane/rma/flush.h"
#include "runtime/api/completion.h"
#include "runtime/api/publication.h"
#include "runtime/context.h"

/* Even when delivering has used up the caller's time, the others should hear a goodbye and not a crash. */
static const nanos GOODBYE_TIME = 200 * MILLISECOND;

static bool data_has_left(struct wait *wait)
{
    return dataplane_has_left(&wait->rh->dp);
}

static bool control_has_left(struct wait *wait)
{
    return wait->rh->leave.given && !waiters_have_calls_due(wait->rh);
}

struct leave_work {
    rh_context *rh;
    nanos deadline;
};

static void start_leaving(void *argument)
{
    const struct leave_work *work = argument;
    oob_leave(work->rh->oob, MAX(work->deadline, clock_now() + GOODBYE_TIME));
}

static void leave_control(rh_context *rh, nanos deadline)
{
    if (rh->oob) {
        context_call(rh, start_leaving, &(struct leave_work){rh, deadline});
    } else {
        control_ops_fail(rh, RH_ALL_PEERS, &(rh_error){RH_CANCELLED, "this process has left"});
        rh->leave.given = true;
    }
    wait_until(&(struct wait){.rh = rh, .is_over = control_has_left, .peer = RH_ANY_PEER}, RH_FOREVER);
}

static rh_status leave(rh_context *rh, int timeout_ms, rh_error *why)
{
    rh->dp.now = clock_now();
    nanos deadline = clock_deadline(rh->dp.now, timeout_ms);
    collectives_await_unsignaled(rh, timeout_ms, NULL);
    dataplane_leave(&rh->dp);
    wait_until(&(struct wait){.rh = rh, .is_over = data_has_left, .peer = RH_ANY_PEER},
               clock_timeout_ms(rh->dp.now, deadline));
    if (!context_is_usable(rh))
        return error_set(why, RH_INVALID, "rh_finalize: the context was taken away meanwhile");
    rh_status status = dataplane_finish_leaving(&rh->dp, why);
    if (status == RH_OK)
        status = flush_last_outcome(&rh->dp, why);
    leave_control(rh, deadline);
    const rh_error *control = rh->leave.why.status != RH_OK ? &rh->leave.why : &rh->control_tx.undelivered;
    if (status == RH_OK)
        status = error_set(why, control->status, "%s", control->message);
    return status;
}

rh_status rh_finalize(rh_context *rh, int timeout_ms, rh_error *why)
{
    if (!rh)
        return error_set(why, RH_INVALID, "rh_finalize: the context is NULL");
    if (rh->state == CONTEXT_INHERITED)
        return error_set(why, RH_INVALID, "rh_finalize: the context belongs to the parent of this process");
    if (rh->state == CONTEXT_RETIRED)
        return error_set(why, rh->retirement.status, "%s", rh->retirement.message);
    context_lock(rh);
    if (rh->waiters.dispatching || !list_empty(&rh->waiters.all)) {
        context_unlock(rh);
        return error_set(why, RH_INVALID,
                         "rh_finalize: called from a callback, or while another thread waits");
    }
    rh_status status = leave(rh, timeout_ms, why);
    context_unlock(rh);
    if (process_remove(rh))
        context_destroy(rh);
    return status;
}

static bool has_undelivered(const struct dataplane *dp)
{
    list_for_each (endpoint, &dp->all, struct endpoint, in_all)
        if (!endpoint_is_over(endpoint) &&
            (endpoint_has_undelivered(endpoint) ||
             (endpoint->team.used && (endpoint_has_output(endpoint) || endpoint->tag.sends_ahead))))
            return true;
    return false;
}

/* The flush's outcome is not taken, and stays for the program. */
void leave_deliver(rh_context *rh, int timeout_ms)
{
    nanos began = clock_now();
    context_lock(rh);
    rh->waiters.exiting = true;
    if (has_undelivered(&rh->dp))
        completion_await_flush(rh, RH_ALL_PEERS, timeout_ms);
    control_tx_await(rh, RH_ALL_PEERS, rh->control_tx.last_order, timeout_ms, began, NULL);
    context_unlock(rh);
    publication_deliver(rh, clock_timeout_ms(clock_now(), clock_deadline(began, timeout_ms)));
    context_lock(rh);
    rh->waiters.exiting = false;
    context_unlock(rh);
}

void leave_retire(rh_context *rh, int timeout_ms)
{
    log_info(&rh->log, "leaving the job, because OpenSSL is being shut down");
    context_lock(rh);
    rh->waiters.exiting = true;
    leave(rh, timeout_ms, &rh->retirement);
    rh->state = CONTEXT_RETIRED;
    context_unlock(rh);
    event_thread_stop(&rh->event_thread);
    rdma_stop(rh);
    log_queue_drain(rh->log_queue);
}
