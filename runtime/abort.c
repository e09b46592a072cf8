#include "runtime/abort.h"

#include "runtime/context.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define SPREAD_TIME (3 * SECOND) /* more than the control plane allows itself */

/* Other threads still run, so there is no exit(), and no waiting for a stream that one of them holds. */
static void flush_output(void)
{
    if (ftrylockfile(stdout) != 0)
        return;
    fflush(stdout);
    funlockfile(stdout);
}

void abort_has_spread(void *user, int status, const char *words)
{
    rh_context *rh = user;
    rh->abort.spread = true;
    if (rh->abort.called || rh->abort.survives)
        return;
    if (words)
        log_error(&rh->log, "%s", words);
    log_queue_drain(rh->log_queue);
    flush_output();
    oob_await_launcher(rh->oob, status);
    _exit(status);
}

struct abort_work {
    struct oob *oob;
    int status;
    const char *message;
};

static void run_abort(void *argument)
{
    const struct abort_work *work = argument;
    oob_abort(work->oob, work->status, work->message);
}

/* It takes no lock of the context and runs no callback, since the caller may be in any state. */
static void tell_job(rh_context *rh, int status, const char *message)
{
    struct abort_work work = {rh->oob, status, message};
    nanos deadline = clock_now() + SPREAD_TIME;
    if (event_thread_post(&rh->event_thread, run_abort, &work, sizeof work))
        while (!rh->abort.spread && clock_now() < deadline)
            nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
}

/* A launcher may kill this process as soon as any rank has exited, so the line gets a head start. */
static void end_job(rh_context *rh, int status, const char *message)
{
    rh->abort.called = true;
    log_error(&rh->log, "aborting the job with status %d: %s", status, message);
    log_queue_settle(rh->log_queue);
    if (rh->oob)
        tell_job(rh, status, message);
    log_queue_drain(rh->log_queue);
    if (rh->oob)
        oob_abort_launcher(rh->oob, status, message);
}

void rh_abort(rh_context *rh, int status, const char *message)
{
    static const struct logger nameless = {.level = RH_LOG_ERROR, .name = "railhead"};
    status = status >= 1 && status <= UINT8_MAX ? status : 1;
    message = message ? message : "no reason given";
    flush_output();
    if (context_is_usable(rh))
        end_job(rh, status, message);
    else
        log_error(&nameless, "exiting with status %d: %s", status, message);
    _exit(status);
}
