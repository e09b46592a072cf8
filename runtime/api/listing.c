/* The public calls that list and follow a server's values. A follower's handle is the control plane's number
 * for it. */
#include "base/error.h"
#include "runtime/progress/argument.h"

#include <string.h>

struct follow_work {
    rh_context *rh;
    const char *prefix;
    uint64_t id;
    uint64_t request_id;
    rh_status status;
    rh_error why;
};

static bool is_prefix(const char *prefix)
{
    return prefix && strnlen(prefix, OOB_VALUE_NAME_MAX + 1) <= OOB_VALUE_NAME_MAX;
}

#define PREFIX_RULE "a prefix has 0 to 255 bytes"

/* ---- Operations ---- */

struct cancel_work {
    struct oob *oob;
    uint64_t request_id;
};

static void run_cancel(void *argument)
{
    const struct cancel_work *work = argument;
    oob_follow_cancel(work->oob, work->request_id);
}

static void release(struct control_op *control_op, rh_status status)
{
    struct cancel_work work = {control_op->rh->oob, control_op->number};
    if (status == RH_CANCELLED)
        event_thread_post_or_fail(&control_op->rh->event_thread, run_cancel, &work, sizeof work);
}

static void explain(const struct control_op *control_op, const char *peer_name, rh_error *why)
{
    (void)peer_name;
    error_append(why, "%s", control_op->text);
    oob_explain_server(control_op->rh->oob, why);
}

/* Gives the control operation's number, or 0. */
static uint64_t open_operation(struct call *call, rh_listing **listing, const char *while_waiting)
{
    static const struct control_op_kind kind = {release, explain, .cancellable = true};
    call_check(call, listing, "there is nowhere to put the listing");
    call_check(call, !completion_is_unsignaled(call->completion),
               "it needs a request, a callback or a queue");
    struct control_op *control_op = control_op_open(call, &kind, RH_ANY_PEER, while_waiting);
    if (!control_op)
        return 0;
    control_op->listing = listing;
    *listing = NULL;
    return control_op->number;
}

static void run_list(void *argument)
{
    struct follow_work *work = argument;
    work->status = oob_follow(work->rh->oob, work->prefix, true, &work->id, &work->why);
    if (work->status == RH_OK)
        oob_follow_next(work->rh->oob, work->id, work->request_id);
}

rh_status rh_list(rh_context *rh, const char *prefix, rh_listing **listing, const rh_op *op,
                  rh_request **request)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    struct call call;
    call_begin(&call, rh, "rh_list", op, 0, request);
    call_check(&call, is_prefix(prefix), PREFIX_RULE);
    struct follow_work work = {.rh = rh,
                               .prefix = prefix,
                               .request_id =
                                   open_operation(&call, listing, "the server has not sent the list")};
    if (work.request_id)
        context_call(rh, run_list, &work);
    struct control_op *refused = work.status == RH_OK ? NULL : control_op_find(rh, work.request_id);
    if (refused)
        control_op_close(refused, &work.why);
    return call_end(&call);
}

static void run_next(void *argument)
{
    struct follow_work *work = argument;
    work->status = oob_follow_next(work->rh->oob, work->id, work->request_id);
}

rh_status rh_follower_next(rh_context *rh, rh_follower *follower, rh_listing **listing, const rh_op *op,
                           rh_request **request)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    struct call call;
    call_begin(&call, rh, "rh_follower_next", op, 0, request);
    struct follow_work work = {.rh = rh,
                               .id = (uintptr_t)follower,
                               .request_id = open_operation(&call, listing, "the follower has nothing new")};
    if (work.request_id)
        context_call(rh, run_next, &work);
    struct control_op *refused = work.status == RH_OK ? NULL : control_op_find(rh, work.request_id);
    if (refused) {
        control_op_discard(&call, refused);
        call.status = work.status == RH_BUSY ? RH_BUSY : RH_OK;
        call_check(&call, false, "there is no such follower");
    }
    return call_end(&call);
}

/* ---- Followers ---- */

static void run_create(void *argument)
{
    struct follow_work *work = argument;
    work->status = oob_follow(work->rh->oob, work->prefix, false, &work->id, &work->why);
}

rh_status rh_follower_create(rh_context *rh, const char *prefix, rh_follower **follower)
{
    if (!argument_control(rh, "rh_follower_create"))
        return RH_INVALID;
    if (!follower || !is_prefix(prefix))
        return argument_wrong(rh, "rh_follower_create",
                              follower ? PREFIX_RULE : "there is nowhere to put the follower");
    struct follow_work work = {.rh = rh, .prefix = prefix};
    event_thread_call(&rh->event_thread, run_create, &work);
    *follower = (rh_follower *)(uintptr_t)work.id; /* NOLINT(performance-no-int-to-ptr) */
    if (work.status != RH_OK) {
        log_error(&rh->log, "rh_follower_create: %s", work.why.message);
        log_queue_settle(rh->log_queue);
    }
    return work.status;
}

static void run_destroy(void *argument)
{
    struct follow_work *work = argument;
    work->status = oob_unfollow(work->rh->oob, work->id);
}

rh_status rh_follower_destroy(rh_context *rh, rh_follower *follower)
{
    if (!argument_control(rh, "rh_follower_destroy"))
        return RH_INVALID;
    struct follow_work work = {.rh = rh, .id = (uintptr_t)follower};
    event_thread_call(&rh->event_thread, run_destroy, &work);
    return work.status == RH_OK ? RH_OK
                                : argument_wrong(rh, "rh_follower_destroy", "there is no such follower");
}
