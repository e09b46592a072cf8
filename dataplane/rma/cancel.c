#include "dataplane/rma/cancel.h"

#include "dataplane/core/operation.h"
#include "dataplane/rail/tx.h"
#include "dataplane/rma/initiator.h"

static struct request *open_successor(const struct request *request)
{
    struct dataplane *dp = request->endpoint->dp;
    struct request *successor = request_open_silent(dp, request->kind, request->peer);
    if (successor && !map_put(&dp->cancelled, map_key(request->slot.id, 0), successor)) {
        request_discard(dp, successor);
        return NULL;
    }
    return successor;
}

static void drop_incoming_data(struct request *get, struct request *successor)
{
    list_for_each (rail, &get->endpoint->rails.all, struct rail, node) {
        struct rx_frame *rx_frame = &rail->rx.rx_frame;
        if (rx_frame->active && rx_frame->frame.kind == FRAME_DATA && rx_frame->request == get) {
            rx_frame->request = successor;
            rx_frame->memory = &successor->memory;
            rail_drop_payload(rail);
            successor->holds++;
        }
    }
    tx_urgent(get->endpoint,
              &(struct frame){.kind = FRAME_WITHDRAW, .flags = FRAME_OF_GET, .id = get->slot.id});
}

static void take_over(struct request *successor, struct request *request)
{
    successor->state = REQUEST_MOVING;
    successor->flags = REQUEST_CANCELLED;
    successor->endpoint = request->endpoint;
    successor->length = request->length;
    successor->remaining = request->remaining;
    successor->memory = layout_range(0, request->length);
    successor->put = request->put;
    successor->put.cancelled_id = request->slot.id;
    list_append(&request->in_endpoint, &successor->in_endpoint); /* just before it */
    list_remove(&request->in_endpoint);
}

bool rma_cancel(struct request *request)
{
    if (request->state == REQUEST_DONE || endpoint_is_over(request->endpoint))
        return true;
    struct endpoint *endpoint = request->endpoint;
    struct request *successor = open_successor(request);
    if (!successor)
        return false;
    request->holds++;
    if (request->kind == REQUEST_PUT) {
        rma_stop_putting(request);
        tx_buffer_detach_all(request);
    } else {
        drop_incoming_data(request, successor);
    }
    if (endpoint_is_over(endpoint) && request->kind == REQUEST_PUT) {
        /* Memory ran out, so some frames still point into the request. It ends with its peer. */
        request_discard(endpoint->dp, map_remove(&endpoint->dp->cancelled, map_key(request->slot.id, 0)));
        return true;
    }
    take_over(successor, request);
    request->status = RH_CANCELLED;
    request->refusal = REFUSAL_NONE;
    request_complete(endpoint->dp, request);
    if (successor->length) /* an empty transfer is answered too */
        operation_check(successor);
    return true;
}
