#include "oob/job/state.h"

#include <string.h>

#define ECHO_TIME (2 * SECOND)
#define LOOK_AGAIN (10 * MILLISECOND) /* a connection may also end, or begin */

/* Returns whether any has yet to answer. */
static bool send_to_neighbours(struct oob *oob)
{
    Wire__Abort abort = WIRE__ABORT__INIT;
    abort.origin = oob->job->aborting.origin;
    abort.status = (uint32_t)oob->job->aborting.status;
    abort.text = oob->job->aborting.message ? oob->job->aborting.message : "";
    bool waiting = false;
    list_for_each (peer, &oob->peers->all, struct peer, node) {
        if (!peer->connection || peer->session)
            continue;
        if (!peer->member->abort_sent)
            control_send(peer, MESSAGE(ABORT, .abort = &abort));
        peer->member->abort_sent = true;
        waiting |= !peer->member->abort_received;
    }
    return waiting;
}

static void review(void *owner)
{
    struct oob *oob = owner;
    struct aborting *aborting = &oob->job->aborting;
    if (send_to_neighbours(oob) && oob_now(oob) < aborting->deadline) {
        timer_set(&aborting->timer, oob_now(oob) + LOOK_AGAIN);
        return;
    }
    aborting->deadline = 0;
    rh_error why;
    error_set(&why, RH_PEER_ABORTED, "%s aborted the job with status %d: %s",
              aborting->origin == oob->rank ? oob->label : peer_label(oob, aborting->origin).text,
              aborting->status, aborting->message ? aborting->message : "");
    /* The ranks of a local job share a terminal, where the origin has spoken. */
    if (oob->callbacks.aborted)
        oob->callbacks.aborted(oob->callbacks.user, aborting->status,
                               oob->job_info->local ? NULL : why.message);
    if (!aborting->asked)
        oob_fail(oob, &why);
}

static void begin(struct oob *oob, uint32_t origin, int status, const char *message)
{
    struct aborting *aborting = &oob->job->aborting;
    if (aborting->status)
        return;
    aborting->status = status;
    aborting->origin = origin;
    aborting->message = strndup(message, RH_DIAGNOSIS_MAX);
    aborting->deadline = oob_now(oob) + ECHO_TIME;
}

void abort_take(struct peer *peer, const Wire__Abort *abort)
{
    struct oob *oob = peer->oob;
    if (abort->origin >= oob->size || abort->status < 1 || abort->status > UINT8_MAX)
        return;
    peer->member->abort_received = true;
    begin(oob, abort->origin, (int)abort->status, abort->text);
    if (oob->job->aborting.deadline)
        timer_soon(&oob->job->aborting.timer);
}

void oob_abort(struct oob *oob, int status, const char *message)
{
    oob->job->aborting.asked = true;
    begin(oob, oob->rank, status, message);
    timer_soon(&oob->job->aborting.timer);
}

void oob_abort_launcher(struct oob *oob, int status, const char *message)
{
    if (oob->job_info->method->abort)
        oob->job_info->method->abort(oob->job_info, status, message);
}

void oob_await_launcher(struct oob *oob, int status)
{
    if (oob->job_info->method->await_abort)
        oob->job_info->method->await_abort(oob->job_info, status);
}

void abort_init(struct oob *oob)
{
    timer_init(&oob->job->aborting.timer, &oob->timers, review, oob);
}
