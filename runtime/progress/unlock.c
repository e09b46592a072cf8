/* Giving up the context's lock, which is when everybody learns what has changed under it. */
#include "runtime/context.h"

NOINLINE void context_publish(rh_context *rh)
{
    /* A waiting probe may queue a frame when it is asked whether it is over. */
    do {
        dataplane_run_deferred(&rh->dp);
        if (!list_empty(&rh->waiters.all))
            waiters_notify(rh);
    } while (dataplane_has_deferred(&rh->dp));
    if (rh->wait_fd.epoll >= 0)
        wait_fd_update(rh);
    if (!rh->progress_thread.sampling)
        progress_thread_adjust(rh);
}

/* The context's own thread never waits for the log. */
static NOINLINE void publish_and_unlock(rh_context *rh)
{
    bool log_is_due = rh->log_is_due && !pthread_equal(pthread_self(), rh->event_thread.thread);
    if (log_is_due)
        rh->log_is_due = false;
    if (rh->state != CONTEXT_INHERITED)
        context_publish(rh);
    lock_give(&rh->lock);
    if (log_is_due && rh->state != CONTEXT_INHERITED)
        log_queue_settle(rh->log_queue);
}

void context_unlock(rh_context *rh)
{
    if (dataplane_has_deferred(&rh->dp) || !list_empty(&rh->waiters.all) || rh->wait_fd.epoll >= 0 ||
        !rh->progress_thread.sampling || rh->log_is_due)
        publish_and_unlock(rh);
    else
        lock_give(&rh->lock);
}

void context_call(rh_context *rh, void (*run)(void *argument), void *argument)
{
    context_unlock(rh);
    if (context_is_usable(rh))
        event_thread_call(&rh->event_thread, run, argument);
    context_lock(rh);
}
