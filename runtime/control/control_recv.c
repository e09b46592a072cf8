#include "runtime/control/control_recv.h"

#include "base/error.h"
#include "runtime/progress/argument.h"

#include <inttypes.h>
#include <stdlib.h>

/* `unmatched.by_age` is also its node among the handled. */
struct mail {
    struct unmatched unmatched;
    struct blob *parcel;
};

struct control_handler {
    rh_handler_fn *function;
    void *user;
};

struct mail_errand {
    rh_context *rh;
    rh_peer peer;
    size_t length;
};

static void tell_taken(void *argument)
{
    const struct mail_errand *errand = argument;
    oob_parcel_taken(errand->rh->oob, errand->length);
}

static void drop_parcel(rh_context *rh, struct blob *parcel)
{
    struct mail_errand errand = {.rh = rh, .length = parcel_length(parcel)};
    loop_insist(&rh->loop, tell_taken, &errand, sizeof errand);
    blob_release(parcel);
}

static void mail_free(rh_context *rh, struct mail *mail)
{
    drop_parcel(rh, mail->parcel);
    free(mail);
}

/* The sender takes the message for delivered, so going on without it would break the order. */
static void give_up_on(rh_context *rh, rh_peer peer)
{
    rh_status absent;
    struct endpoint *endpoint = context_knows(rh, peer) ? endpoint_for(&rh->dp, peer, &absent) : NULL;
    if (endpoint)
        endpoint_doom_no_memory(endpoint);
}

static struct mail *take_unmatched(struct mailbox *mailbox, const struct pattern *pattern)
{
    struct unmatched *unmatched = matcher_find_unmatched(&mailbox->matcher, pattern);
    if (!unmatched)
        return NULL;
    matcher_unhold(&mailbox->matcher, unmatched);
    return CONTAINER_OF(unmatched, struct mail, unmatched);
}

static void fill(struct ticket *receive, struct mail *mail)
{
    rh_context *rh = receive->rh;
    receive->request->peer = mail->unmatched.peer;
    receive->request->tag = mail->unmatched.tag;
    ticket_fill(receive, parcel_data(mail->parcel), parcel_length(mail->parcel), "the control message");
    mail_free(rh, mail);
}

/* ---- Handlers ---- */

static struct control_handler *handler_for(const struct mailbox *mailbox, uint64_t tag)
{
    return map_get(&mailbox->handlers, map_key(tag, 0));
}

static void run_handler(rh_context *rh, const rh_result *result);

/* Handlers run where callbacks do, by way of a request that completes at once. */
static void summon(rh_context *rh)
{
    if (rh->mailbox.summoned || list_empty(&rh->mailbox.handled))
        return;
    struct order order = {&(rh_op){.callback = run_handler}, NULL};
    struct request *request = request_open(&rh->dp, REQUEST_FOREIGN, RH_ANY_PEER, order);
    rh->mailbox.summoned = request != NULL;
    if (request)
        request_complete(&rh->dp, request);
}

static void run_handler(rh_context *rh, const rh_result *result)
{
    (void)result;
    context_lock(rh);
    struct mail *mail = list_pop(&rh->mailbox.handled, struct mail, unmatched.by_age);
    rh->mailbox.summoned = false;
    summon(rh);
    struct control_handler handler =
        mail ? *handler_for(&rh->mailbox, mail->unmatched.tag) : (struct control_handler){0};
    context_unlock(rh);
    if (!mail)
        return;
    rh_message message = {.peer = mail->unmatched.peer, .tag = mail->unmatched.tag};
    message.data = parcel_data(mail->parcel);
    message.length = parcel_length(mail->parcel);
    message.available = message.length;
    handler.function(rh, &message, handler.user);
    mail_free(rh, mail);
}

static void route(rh_context *rh, struct mail *mail)
{
    struct mailbox *mailbox = &rh->mailbox;
    rh->dp.news++;
    if (handler_for(mailbox, mail->unmatched.tag)) {
        list_append(&mailbox->handled, &mail->unmatched.by_age);
        summon(rh);
        return;
    }
    struct posted *posted = matcher_find_posted(&mailbox->matcher, mail->unmatched.peer, mail->unmatched.tag);
    if (posted) {
        fill(CONTAINER_OF(posted, struct ticket, posted), mail);
    } else if (!matcher_hold(&mailbox->matcher, &mail->unmatched)) {
        give_up_on(rh, mail->unmatched.peer);
        mail_free(rh, mail);
    }
}

static void remove_handler(rh_context *rh, uint64_t tag)
{
    free(map_remove(&rh->mailbox.handlers, map_key(tag, 0)));
    list_for_each (mail, &rh->mailbox.handled, struct mail, unmatched.by_age) {
        if (mail->unmatched.tag != tag)
            continue;
        list_remove(&mail->unmatched.by_age);
        route(rh, mail);
    }
}

static rh_status add_handler(rh_context *rh, uint64_t tag, rh_handler_fn *function, void *user)
{
    struct control_handler *handler = handler_for(&rh->mailbox, tag);
    if (!handler) {
        handler = malloc(sizeof *handler);
        if (!handler || !map_put(&rh->mailbox.handlers, map_key(tag, 0), handler)) {
            free(handler);
            return RH_NO_MEMORY;
        }
    }
    *handler = (struct control_handler){function, user};
    const struct pattern pattern = {RH_ANY_PEER, tag, RH_EXACT_TAG};
    for (struct mail *mail; (mail = take_unmatched(&rh->mailbox, &pattern));)
        route(rh, mail);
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

static void release_receive(struct ticket *ticket, rh_status status)
{
    (void)status;
    if (ticket->posted.node.next)
        matcher_unpost(&ticket->rh->mailbox.matcher, &ticket->posted);
}

static void explain_receive(const struct ticket *ticket, const char *peer_name, rh_error *why)
{
    error_append(why, "no control message with tag %#" PRIx64 " has come from %s", ticket->request->tag,
                 peer_name);
}

static const struct ticket_kind receive_kind = {release_receive, explain_receive, .cancellable = true};

void mailbox_end_peer(rh_context *rh, rh_peer peer, const rh_error *why)
{
    list_for_each (ticket, &rh->tickets.all, struct ticket, node)
        if (ticket->kind == &receive_kind && ticket->request->peer == peer)
            ticket_close(ticket, why);
}

/* The last messages of a peer that has said goodbye on a rail may still be on their way. */
static void end_if_silent(void *argument)
{
    const struct mail_errand *errand = argument;
    rh_context *rh = errand->rh;
    if (!oob_parcels_have_ended(rh->oob, errand->peer))
        return;
    rh_error why;
    context_lock(rh);
    if (dataplane_peer_status(&rh->dp, errand->peer, &why) == RH_OK)
        error_set(&why, RH_INVALID, "there is no peer %" PRId64 " any more", errand->peer);
    mailbox_end_peer(rh, errand->peer, &why);
    context_unlock(rh);
}

static void start_receive(struct call *call, struct ticket *ticket, const struct pattern *pattern)
{
    rh_context *rh = call->rh;
    ticket->request->tag = pattern->tag;
    struct mail *mail = take_unmatched(&rh->mailbox, pattern);
    if (mail) {
        fill(ticket, mail);
        return;
    }
    struct mail_errand errand = {.rh = rh, .peer = pattern->peer};
    bool gone = dataplane_peer_status(&rh->dp, pattern->peer, NULL) != RH_OK;
    ticket->posted.pattern = *pattern;
    if ((gone && !loop_post(&rh->loop, end_if_silent, &errand, sizeof errand)) ||
        !matcher_post(&rh->mailbox.matcher, &ticket->posted))
        ticket_discard(call, ticket);
}

rh_status rh_control_recv_abi(int abi, rh_context *rh, rh_peer peer, uint64_t tag, uint64_t mask,
                              const rh_layout *buffer, const rh_op *op, rh_request **request)
{
    if (!argument_context(abi, rh))
        return RH_INVALID;
    struct call call;
    call_begin(&call, rh, "rh_control_recv", op, 0, request);
    call_check(&call, !order_is_quiet(call.order), "a receive needs a request, a callback or a queue");
    call_check_peer(&call, peer, RH_ANY_PEER);
    call_take_layout(&call, buffer);
    struct ticket *ticket = ticket_open(&call, &receive_kind, peer, "");
    if (ticket)
        start_receive(&call, ticket, &(struct pattern){peer, tag, mask});
    return call_end(&call);
}

/* ---- From the control plane ---- */

void mailbox_deliver(rh_context *rh, rh_peer peer, struct blob *parcel)
{
    bool aborted = dataplane_peer_status(&rh->dp, peer, NULL) == RH_PEER_ABORTED;
    struct mail *mail = aborted ? NULL : malloc(sizeof *mail);
    if (!mail) {
        give_up_on(rh, peer);
        drop_parcel(rh, parcel);
        return;
    }
    mail->unmatched = (struct unmatched){.peer = peer, .tag = parcel_tag(parcel)};
    mail->parcel = parcel;
    route(rh, mail);
}

void mailbox_drop_peer(rh_context *rh, rh_peer peer)
{
    for (struct mail *mail; (mail = take_unmatched(&rh->mailbox, &(struct pattern){peer, 0, RH_ANY_TAG}));)
        mail_free(rh, mail);
    list_for_each (mail, &rh->mailbox.handled, struct mail, unmatched.by_age) {
        if (mail->unmatched.peer != peer)
            continue;
        list_remove(&mail->unmatched.by_age);
        mail_free(rh, mail);
    }
}

bool mailbox_holds(rh_context *rh, rh_peer peer)
{
    return matcher_find_unmatched(&rh->mailbox.matcher, &(struct pattern){peer, 0, RH_ANY_TAG});
}

void mailbox_init(rh_context *rh)
{
    matcher_init(&rh->mailbox.matcher, &rh->dp.pool);
    list_init(&rh->mailbox.handled);
}

void mailbox_free(struct mailbox *mailbox)
{
    const struct pattern any = {RH_ANY_PEER, 0, RH_ANY_TAG};
    for (struct mail *mail; (mail = take_unmatched(mailbox, &any));)
        list_append(&mailbox->handled, &mail->unmatched.by_age);
    list_for_each (mail, &mailbox->handled, struct mail, unmatched.by_age) {
        blob_release(mail->parcel);
        free(mail);
    }
    size_t position = 0;
    for (struct control_handler *handler; (handler = map_next(&mailbox->handlers, &position));)
        free(handler);
    map_free(&mailbox->handlers);
    matcher_free(&mailbox->matcher);
}
