#include "runtime/control/control_op.h"

#include "base/error.h"
#include "runtime/progress/argument.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct control_op *control_op_open(struct call *call, const struct control_op_kind *kind, rh_peer peer,
                                   const char *text)
{
    if (!kind->without_control)
        call_check_control(call);
    if (call->status != RH_OK)
        return NULL;
    rh_context *rh = call->rh;
    struct control_op *control_op = malloc(sizeof *control_op + strlen(text) + 1);
    struct request *request =
        control_op ? request_open(&rh->dp, REQUEST_EXTERNAL, peer, call->completion) : NULL;
    if (!request) {
        free(control_op);
        call->status = RH_NO_MEMORY;
        return NULL;
    }
    *control_op = (struct control_op){.rh = rh, .kind = kind, .request = request, .number = request->slot.id};
    memcpy(control_op->text, text, strlen(text) + 1);
    list_append(&rh->control_ops.all, &control_op->node);
    layout_move(&request->memory, &call->memory);
    if (map_put(&rh->control_ops.by_number, map_key(control_op->number, 0), control_op))
        return control_op;
    control_op_discard(call, control_op);
    return NULL;
}

static void control_op_free(struct control_op *control_op)
{
    map_remove(&control_op->rh->control_ops.by_number, map_key(control_op->number, 0));
    list_remove(&control_op->node);
    free(control_op);
}

void control_op_discard(struct call *call, struct control_op *control_op)
{
    request_discard(&call->rh->dp, control_op->request);
    control_op_free(control_op);
    call->status = RH_NO_MEMORY;
}

struct control_op *control_op_find(const rh_context *rh, uint64_t number)
{
    return map_get(&rh->control_ops.by_number, map_key(number, 0));
}

void control_op_close(struct control_op *control_op, const rh_error *why)
{
    if (control_op->kind->release)
        control_op->kind->release(control_op, why->status);
    request_complete_with(&control_op->rh->dp, control_op->request, why);
    control_op_free(control_op);
}

void control_op_fill(struct control_op *control_op, const void *data, size_t length, const char *what)
{
    struct request *request = control_op->request;
    request->length = length;
    layout_write(&request->memory, 0, data, MIN(length, request->memory.total));
    rh_error why;
    error_clear(&why);
    if (length > request->memory.total)
        error_set(&why, RH_TRUNCATED, "%s has %zu bytes, and the buffer only %" PRIu64, what, length,
                  request->memory.total);
    control_op_close(control_op, &why);
}

void control_op_cancel(rh_context *rh, const struct request *request)
{
    struct control_op *control_op = control_op_find(rh, request->slot.id);
    if (control_op && control_op->kind->cancellable)
        control_op_close(control_op, &(rh_error){RH_CANCELLED, "the operation was cancelled"});
}

void control_op_describe(const struct control_op *control_op, rh_error *why)
{
    char name[CHANNEL_PEER_NAME_MAX] = "any peer";
    if (control_op->request->peer >= 0)
        oob_peer_name(control_op->rh->oob, control_op->request->peer, name);
    control_op->kind->explain(control_op, name, why);
}

struct explaining {
    rh_context *rh;
    uint64_t number;
    rh_error *why;
};

static void explain(void *argument)
{
    const struct explaining *work = argument;
    rh_context *rh = work->rh;
    context_lock(rh);
    const struct control_op *control_op = control_op_find(rh, work->number);
    if (control_op)
        control_op_describe(control_op, work->why);
    else
        error_append(work->why, "the operation was just about to complete");
    context_unlock(rh);
}

bool control_op_explain(rh_context *rh, const struct request *request, rh_error *why)
{
    if (!control_op_find(rh, request->slot.id))
        return false;
    context_call(rh, explain, &(struct explaining){rh, request->slot.id, why});
    return true;
}

void control_ops_fail(rh_context *rh, rh_peer peer, const rh_error *why)
{
    list_for_each (control_op, &rh->control_ops.all, struct control_op, node)
        if (peer == RH_ALL_PEERS || peer == control_op->request->peer)
            control_op_close(control_op, why);
}

void control_ops_free(struct control_ops *control_ops)
{
    list_for_each (control_op, &control_ops->all, struct control_op, node)
        free(control_op);
    map_free(&control_ops->by_number);
}
