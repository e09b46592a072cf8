#include "runtime/control/control_op.h"

#include "base/error.h"
#include "runtime/progress/argument.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct ticket *ticket_open(struct call *call, const struct ticket_kind *kind, rh_peer peer, const char *text)
{
    if (!kind->without_control)
        call_check_control(call);
    if (call->status != RH_OK)
        return NULL;
    rh_context *rh = call->rh;
    struct ticket *ticket = malloc(sizeof *ticket + strlen(text) + 1);
    struct request *request = ticket ? request_open(&rh->dp, REQUEST_FOREIGN, peer, call->order) : NULL;
    if (!request) {
        free(ticket);
        call->status = RH_NO_MEMORY;
        return NULL;
    }
    *ticket = (struct ticket){.rh = rh, .kind = kind, .request = request, .number = request->slot.id};
    memcpy(ticket->text, text, strlen(text) + 1);
    list_append(&rh->tickets.all, &ticket->node);
    layout_move(&request->memory, &call->memory);
    if (map_put(&rh->tickets.by_number, map_key(ticket->number, 0), ticket))
        return ticket;
    ticket_discard(call, ticket);
    return NULL;
}

static void ticket_free(struct ticket *ticket)
{
    map_remove(&ticket->rh->tickets.by_number, map_key(ticket->number, 0));
    list_remove(&ticket->node);
    free(ticket);
}

void ticket_discard(struct call *call, struct ticket *ticket)
{
    request_discard(&call->rh->dp, ticket->request);
    ticket_free(ticket);
    call->status = RH_NO_MEMORY;
}

struct ticket *ticket_find(const rh_context *rh, uint64_t number)
{
    return map_get(&rh->tickets.by_number, map_key(number, 0));
}

void ticket_close(struct ticket *ticket, const rh_error *why)
{
    if (ticket->kind->release)
        ticket->kind->release(ticket, why->status);
    request_complete_with(&ticket->rh->dp, ticket->request, why);
    ticket_free(ticket);
}

void ticket_fill(struct ticket *ticket, const void *data, size_t length, const char *what)
{
    struct request *request = ticket->request;
    request->length = length;
    layout_write(&request->memory, 0, data, MIN(length, request->memory.total));
    rh_error why;
    error_clear(&why);
    if (length > request->memory.total)
        error_set(&why, RH_TRUNCATED, "%s has %zu bytes, and the buffer only %" PRIu64, what, length,
                  request->memory.total);
    ticket_close(ticket, &why);
}

void ticket_cancel(rh_context *rh, const struct request *request)
{
    struct ticket *ticket = ticket_find(rh, request->slot.id);
    if (ticket && ticket->kind->cancellable)
        ticket_close(ticket, &(rh_error){RH_CANCELLED, "the operation was cancelled"});
}

void ticket_describe(const struct ticket *ticket, rh_error *why)
{
    char name[CHANNEL_PEER_NAME_MAX] = "any peer";
    if (ticket->request->peer >= 0)
        oob_peer_name(ticket->rh->oob, ticket->request->peer, name);
    ticket->kind->explain(ticket, name, why);
}

struct explaining {
    rh_context *rh;
    uint64_t number;
    rh_error *why;
};

static void explain(void *argument)
{
    const struct explaining *errand = argument;
    rh_context *rh = errand->rh;
    context_lock(rh);
    const struct ticket *ticket = ticket_find(rh, errand->number);
    if (ticket)
        ticket_describe(ticket, errand->why);
    else
        error_append(errand->why, "the operation was just about to complete");
    context_unlock(rh);
}

bool ticket_explain(rh_context *rh, const struct request *request, rh_error *why)
{
    if (!ticket_find(rh, request->slot.id))
        return false;
    context_call(rh, explain, &(struct explaining){rh, request->slot.id, why});
    return true;
}

void tickets_fail(rh_context *rh, rh_peer peer, const rh_error *why)
{
    list_for_each (ticket, &rh->tickets.all, struct ticket, node)
        if (peer == RH_ALL_PEERS || peer == ticket->request->peer)
            ticket_close(ticket, why);
}

void tickets_free(struct tickets *tickets)
{
    list_for_each (ticket, &tickets->all, struct ticket, node)
        free(ticket);
    map_free(&tickets->by_number);
}
