#include "runtime/outbox.h"

#include "base/error.h"
#include "runtime/argument.h"

#include <inttypes.h>
#include <stdlib.h>

/* Beyond the budget, a target may still have a few small messages out, or any one. So a peer that is stopped
 * does not hold up the sends to the others. */
enum { BUDGET = 64 << 20, GUARANTEED = 64 << 10, OVERHEAD = 512 };

_Static_assert((size_t)RH_CONTROL_MAX == PARCEL_MAX, "the header states the control plane's limit");

struct share {
    size_t bytes;
};

static struct map_key key_of(rh_peer target)
{
    return map_key((uint64_t)target, 0);
}

static rh_status reserve(struct outbox *outbox, rh_peer target, size_t length)
{
    size_t cost = length + OVERHEAD;
    struct share *share = map_get(&outbox->by_target, key_of(target));
    if (share && share->bytes + cost > GUARANTEED && outbox->bytes + cost > BUDGET)
        return RH_BUSY;
    if (!share) {
        share = calloc(1, sizeof *share);
        if (!share || !map_put(&outbox->by_target, key_of(target), share)) {
            free(share);
            return RH_NO_MEMORY;
        }
    }
    share->bytes += cost;
    outbox->bytes += cost;
    return RH_OK;
}

static void unreserve(struct outbox *outbox, rh_peer target, size_t length)
{
    struct share *share = map_get(&outbox->by_target, key_of(target));
    share->bytes -= length + OVERHEAD;
    outbox->bytes -= length + OVERHEAD;
    if (!share->bytes)
        free(map_remove(&outbox->by_target, key_of(target)));
}

static void release_send(struct ticket *ticket, rh_status status)
{
    (void)status;
    unreserve(&ticket->rh->outbox, ticket->request->peer, ticket->request->length);
    ticket->rh->dp.news++; /* somebody may have been told "busy" */
}

static void explain_send(const struct ticket *ticket, const char *peer_name, rh_error *why)
{
    error_append(why, "a control message with tag %#" PRIx64 " has not been taken by %s",
                 ticket->request->tag, ticket->request->peer == RH_ALL_PEERS ? "every rank" : peer_name);
}

static const struct ticket_kind send_kind = {release_send, explain_send, .cancellable = false};

struct send_errand {
    struct oob *oob;
    uint64_t ticket;
    rh_peer target;
    struct blob *parcel;
};

static void run_send(void *argument)
{
    const struct send_errand *errand = argument;
    oob_send(errand->oob, errand->ticket, errand->target, errand->parcel);
}

static bool start_send(struct call *call, rh_peer target, uint64_t tag)
{
    rh_context *rh = call->rh;
    struct ticket *ticket = ticket_open(call, &send_kind, target, "");
    if (!ticket)
        return false;
    struct request *request = ticket->request;
    request->tag = tag;
    request->length = request->memory.total;
    struct send_errand errand = {rh->oob, ticket->number, target, parcel_new(tag, request->length)};
    if (errand.parcel) {
        layout_read(&request->memory, 0, parcel_data(errand.parcel), request->length);
        if (loop_post(&rh->loop, run_send, &errand, sizeof errand))
            return true;
    }
    blob_release(errand.parcel);
    ticket_discard(call, ticket);
    return false;
}

rh_status rh_control_send_abi(int abi, rh_context *rh, rh_peer peer, uint64_t tag, const rh_layout *data,
                              const rh_op *op, rh_request **request)
{
    if (!argument_context(abi, rh))
        return RH_INVALID;
    struct call call;
    call_begin(&call, rh, "rh_control_send", op, 0, request);
    call_check_peer(&call, peer, RH_ALL_PEERS);
    call_take_layout(&call, data);
    if (call.status != RH_OK)
        return call_end(&call);
    size_t length = call.memory.total;
    call.status = length > RH_CONTROL_MAX ? RH_LIMIT : dataplane_peer_status(&rh->dp, peer, NULL);
    rh->log_is_due |= call.status == RH_LIMIT;
    if (call.status == RH_LIMIT)
        log_error(&rh->log,
                  "rh_control_send: the message has %zu bytes, and may have %d; rh_send has no limit", length,
                  RH_CONTROL_MAX);
    if (call.status == RH_OK)
        call.status = reserve(&rh->outbox, peer, length);
    if (call.status == RH_OK && !start_send(&call, peer, tag))
        unreserve(&rh->outbox, peer, length);
    return call_end(&call);
}

void outbox_free(struct outbox *outbox)
{
    size_t position = 0;
    for (struct share *share; (share = map_next(&outbox->by_target, &position));)
        free(share);
    map_free(&outbox->by_target);
}
