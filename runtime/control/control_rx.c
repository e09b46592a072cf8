#include "runtime/control/control_rx.h"

#include "base/error.h"
#include "runtime/progress/argument.h"

#include <inttypes.h>
#include <stdlib.h>

/* `unmatched.by_age` is also its node among the handled. */
struct pending_message {
    struct unmatched unmatched;
    struct blob *message;
};

struct control_handler {
    rh_handler_fn *function;
    void *user;
};

struct delivery_work {
    rh_context *rh;
    rh_peer peer;
    size_t length;
};

static void tell_taken(void *argument)
{
    const struct delivery_work *work = argument;
    oob_user_message_taken(work->rh->oob, work->length);
}

static void drop_user_message(rh_context *rh, struct blob *message)
{
    struct delivery_work work = {.rh = rh, .length = user_message_length(message)};
    event_thread_post_or_fail(&rh->event_thread, tell_taken, &work, sizeof work);
    blob_release(message);
}

static void message_free(rh_context *rh, struct pending_message *pending_message)
{
    drop_user_message(rh, pending_message->message);
    free(pending_message);
}

/* The sender takes the message for delivered, so going on without it would break the order. */
static void give_up_on(rh_context *rh, rh_peer peer)
{
    rh_status absent;
    struct endpoint *endpoint = context_knows(rh, peer) ? endpoint_for(&rh->dp, peer, &absent) : NULL;
    if (endpoint)
        endpoint_fail_no_memory(endpoint);
}

static struct pending_message *take_unmatched(struct control_rx *control_rx, const struct pattern *pattern)
{
    struct unmatched *unmatched = matcher_find_unmatched(&control_rx->matcher, pattern);
    if (!unmatched)
        return NULL;
    matcher_unhold(&control_rx->matcher, unmatched);
    return CONTAINER_OF(unmatched, struct pending_message, unmatched);
}

static void fill(struct control_op *receive, struct pending_message *pending_message)
{
    rh_context *rh = receive->rh;
    receive->request->peer = pending_message->unmatched.peer;
    receive->request->tag = pending_message->unmatched.tag;
    control_op_fill(receive, user_message_data(pending_message->message),
                    user_message_length(pending_message->message), "the control message");
    message_free(rh, pending_message);
}

/* ---- Handlers ---- */

static struct control_handler *handler_for(const struct control_rx *control_rx, uint64_t tag)
{
    return map_get(&control_rx->handlers, map_key(tag, 0));
}

static void run_handler(rh_context *rh, const rh_result *result);

/* Handlers run where callbacks do, by way of a request that completes at once. */
static void schedule(rh_context *rh)
{
    if (rh->control_rx.scheduled || list_empty(&rh->control_rx.handled))
        return;
    struct completion completion = {&(rh_op){.callback = run_handler}, NULL};
    struct request *request = request_open(&rh->dp, REQUEST_EXTERNAL, RH_ANY_PEER, completion);
    rh->control_rx.scheduled = request != NULL;
    if (request)
        request_complete(&rh->dp, request);
}

static void run_handler(rh_context *rh, const rh_result *result)
{
    (void)result;
    context_lock(rh);
    struct pending_message *pending_message =
        list_pop(&rh->control_rx.handled, struct pending_message, unmatched.by_age);
    rh->control_rx.scheduled = false;
    schedule(rh);
    struct control_handler handler = pending_message
                                         ? *handler_for(&rh->control_rx, pending_message->unmatched.tag)
                                         : (struct control_handler){0};
    context_unlock(rh);
    if (!pending_message)
        return;
    rh_message message = {.peer = pending_message->unmatched.peer, .tag = pending_message->unmatched.tag};
    message.data = user_message_data(pending_message->message);
    message.length = user_message_length(pending_message->message);
    message.available = message.length;
    handler.function(rh, &message, handler.user);
    message_free(rh, pending_message);
}

static void route(rh_context *rh, struct pending_message *pending_message)
{
    struct control_rx *control_rx = &rh->control_rx;
    rh->dp.event_seq++;
    if (handler_for(control_rx, pending_message->unmatched.tag)) {
        list_append(&control_rx->handled, &pending_message->unmatched.by_age);
        schedule(rh);
        return;
    }
    struct posted *posted = matcher_find_posted(&control_rx->matcher, pending_message->unmatched.peer,
                                                pending_message->unmatched.tag);
    if (posted) {
        fill(CONTAINER_OF(posted, struct control_op, posted), pending_message);
    } else if (!matcher_hold(&control_rx->matcher, &pending_message->unmatched)) {
        give_up_on(rh, pending_message->unmatched.peer);
        message_free(rh, pending_message);
    }
}

static void remove_handler(rh_context *rh, uint64_t tag)
{
    free(map_remove(&rh->control_rx.handlers, map_key(tag, 0)));
    list_for_each (pending_message, &rh->control_rx.handled, struct pending_message, unmatched.by_age) {
        if (pending_message->unmatched.tag != tag)
            continue;
        list_remove(&pending_message->unmatched.by_age);
        route(rh, pending_message);
    }
}

static rh_status add_handler(rh_context *rh, uint64_t tag, rh_handler_fn *function, void *user)
{
    struct control_handler *handler = handler_for(&rh->control_rx, tag);
    if (!handler) {
        handler = malloc(sizeof *handler);
        if (!handler || !map_put(&rh->control_rx.handlers, map_key(tag, 0), handler)) {
            free(handler);
            return RH_NO_MEMORY;
        }
    }
    *handler = (struct control_handler){function, user};
    const struct pattern pattern = {RH_ANY_PEER, tag, RH_EXACT_TAG, false};
    for (struct pending_message *pending_message;
         (pending_message = take_unmatched(&rh->control_rx, &pattern));)
        route(rh, pending_message);
    return RH_OK;
}

rh_status rh_control_handler_set(rh_context *rh, uint64_t tag, rh_handler_fn *handler, void *user)
{
    if (!argument_control(rh, "rh_control_handler_set"))
        return RH_INVALID;
    context_lock(rh);
    rh_status status = handler ? add_handler(rh, tag, handler, user) : RH_OK;
    if (!handler)
        remove_handler(rh, tag);
    context_unlock(rh);
    return status;
}

/* ---- Receives ---- */

static void release_receive(struct control_op *control_op, rh_status status)
{
    (void)status;
    if (control_op->posted.node.next)
        matcher_unpost(&control_op->rh->control_rx.matcher, &control_op->posted);
}

static void explain_receive(const struct control_op *control_op, const char *peer_name, rh_error *why)
{
    error_append(why, "no control message with tag %#" PRIx64 " has come from %s", control_op->request->tag,
                 peer_name);
}

static const struct control_op_kind receive_kind = {release_receive, explain_receive, .cancellable = true};

void control_rx_end_peer(rh_context *rh, rh_peer peer, const rh_error *why)
{
    list_for_each (control_op, &rh->control_ops.all, struct control_op, node)
        if (control_op->kind == &receive_kind && control_op->request->peer == peer)
            control_op_close(control_op, why);
}

/* The last messages of a peer that has said goodbye on a rail may still be on their way. */
static void end_if_silent(void *argument)
{
    const struct delivery_work *work = argument;
    rh_context *rh = work->rh;
    if (!oob_user_messages_have_ended(rh->oob, work->peer))
        return;
    rh_error why;
    context_lock(rh);
    if (dataplane_peer_status(&rh->dp, work->peer, &why) == RH_OK)
        error_set(&why, RH_INVALID, "there is no peer %" PRId64 " any more", work->peer);
    control_rx_end_peer(rh, work->peer, &why);
    context_unlock(rh);
}

static void start_receive(struct call *call, struct control_op *control_op, const struct pattern *pattern)
{
    rh_context *rh = call->rh;
    control_op->request->tag = pattern->tag;
    struct pending_message *pending_message = take_unmatched(&rh->control_rx, pattern);
    if (pending_message) {
        fill(control_op, pending_message);
        return;
    }
    struct delivery_work work = {.rh = rh, .peer = pattern->peer};
    bool gone = dataplane_peer_status(&rh->dp, pattern->peer, NULL) != RH_OK;
    control_op->posted.pattern = *pattern;
    if ((gone && !event_thread_post(&rh->event_thread, end_if_silent, &work, sizeof work)) ||
        !matcher_post(&rh->control_rx.matcher, &control_op->posted))
        control_op_discard(call, control_op);
}

rh_status rh_control_recv_abi(int abi, rh_context *rh, rh_peer peer, uint64_t tag, uint64_t mask,
                              const rh_layout *buffer, const rh_op *op, rh_request **request)
{
    if (!argument_context(abi, rh))
        return RH_INVALID;
    struct call call;
    call_begin(&call, rh, "rh_control_recv", op, 0, request);
    call_check(&call, !completion_is_unsignaled(call.completion),
               "a receive needs a request, a callback or a queue");
    call_check_peer(&call, peer, RH_ANY_PEER);
    call_take_layout(&call, buffer);
    struct control_op *control_op = control_op_open(&call, &receive_kind, peer, "");
    if (control_op)
        start_receive(&call, control_op, &(struct pattern){peer, tag, mask, false});
    return call_end(&call);
}

/* ---- From the control plane ---- */

void control_rx_deliver(rh_context *rh, rh_peer peer, struct blob *message)
{
    bool aborted = dataplane_peer_status(&rh->dp, peer, NULL) == RH_PEER_ABORTED;
    struct pending_message *pending_message = aborted ? NULL : malloc(sizeof *pending_message);
    if (!pending_message) {
        give_up_on(rh, peer);
        drop_user_message(rh, message);
        return;
    }
    pending_message->unmatched = (struct unmatched){.peer = peer, .tag = user_message_tag(message)};
    pending_message->message = message;
    route(rh, pending_message);
}

void control_rx_drop_peer(rh_context *rh, rh_peer peer)
{
    for (struct pending_message *pending_message;
         (pending_message = take_unmatched(&rh->control_rx, &(struct pattern){peer, 0, RH_ANY_TAG, false}));)
        message_free(rh, pending_message);
    list_for_each (pending_message, &rh->control_rx.handled, struct pending_message, unmatched.by_age) {
        if (pending_message->unmatched.peer != peer)
            continue;
        list_remove(&pending_message->unmatched.by_age);
        message_free(rh, pending_message);
    }
}

bool control_rx_holds(rh_context *rh, rh_peer peer)
{
    return matcher_find_unmatched(&rh->control_rx.matcher, &(struct pattern){peer, 0, RH_ANY_TAG, false});
}

void control_rx_init(rh_context *rh)
{
    matcher_init(&rh->control_rx.matcher, &rh->dp.pool);
    list_init(&rh->control_rx.handled);
}

void control_rx_free(struct control_rx *control_rx)
{
    const struct pattern any = {RH_ANY_PEER, 0, RH_ANY_TAG, false};
    for (struct pending_message *pending_message; (pending_message = take_unmatched(control_rx, &any));)
        list_append(&control_rx->handled, &pending_message->unmatched.by_age);
    list_for_each (pending_message, &control_rx->handled, struct pending_message, unmatched.by_age) {
        blob_release(pending_message->message);
        free(pending_message);
    }
    size_t position = 0;
    for (struct control_handler *handler; (handler = map_next(&control_rx->handlers, &position));)
        free(handler);
    map_free(&control_rx->handlers);
    matcher_free(&control_rx->matcher);
}
