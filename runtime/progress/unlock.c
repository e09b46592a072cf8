/* Giving up the context's lock, which is when everybody learns what has changed under it. */
#include "runtime/context.h"

APART void context_publish(rh_context *rh)
{
    /* A waiting probe may queue a frame when it is asked whether it is over. */
    do {
        dataplane_settle(&rh->dp);
        if (!list_empty(&rh->waiters.all))
            waiters_notify(rh);
    } while (!list_empty(&rh->dp.stirred));
    if (rh->beacon.epoll >= 0)
        beacon_update(rh);
    if (!rh->standin.sampling)
        standin_adjust(rh);
}

/* The context's own thread never waits for the log. */
static APART void publish_and_unlock(rh_context *rh)
{
    bool log_is_due = rh->log_is_due && !pthread_equal(pthread_self(), rh->loop.thread);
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
    if (!list_empty(&rh->dp.stirred) || !list_empty(&rh->waiters.all) || rh->beacon.epoll >= 0 ||
        !rh->standin.sampling || rh->log_is_due)
        publish_and_unlock(rh);
    else
        lock_give(&rh->lock);
}

void context_call(rh_context *rh, void (*run)(void *argument), void *argument)
{
    context_unlock(rh);
    if (context_is_usable(rh))
        loop_call(&rh->loop, run, argument);
    context_lock(rh);
}
