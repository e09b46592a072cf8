/* A write with data is followed by an empty message, whose tag holds the write's length. One receive at a
 * time turns these into entries of the receive queue. While that queue is full they stay in the library,
 * whose receive budget then holds the writers back. */
#include "core/cq.h"
#include "core/transfer.h"

static void on_notification(rh_context *rh, const rh_result *result)
{
    (void)rh;
    struct operation *operation = result->user;
    struct ep *ep = operation->ep;
    rh_result written = {.peer = result->peer, .tag = result->tag, .immediate = result->immediate};
    written.length = result->tag & ~TAG_WRITTEN;
    domain_lock(ep->domain);
    if (result->status == RH_OK)
        operation_finish(operation, &written);
    else
        operation_drop(operation);
    ep->awaits_notification = false;
    notification_listen(ep);
    domain_unlock(ep->domain);
}

void notification_listen(struct ep *ep)
{
    if (ep->awaits_notification || ep->state != EP_ENABLED || !(ep->caps & FI_RMA))
        return;
    struct operation *operation =
        cq_is_full(ep->rx.cq) ? NULL : operation_begin(ep, &ep->rx, FI_RMA | FI_REMOTE_WRITE, NULL);
    const rh_layout nothing = rh_buffer(NULL, 0);
    const rh_op op = {.callback = on_notification, .user = operation};
    ep->awaits_notification = operation && rh_recv_with(ep->rh, RH_ANY_PEER, TAG_WRITTEN, TAG_WRITTEN,
                                                        &nothing, &op, &operation->request) == RH_OK;
    if (ep->awaits_notification)
        return;
    if (operation)
        operation_drop(operation);
    ep->has_backlog = true;
}
