#include "runtime/control/control_tx.h"

#include "base/error.h"
#include "runtime/progress/argument.h"
#include "runtime/progress/result.h"

#include <inttypes.h>
#include <stdlib.h>

/* Beyond the budget, a target may still have a few small messages out, or any one. So a peer that is stopped
 * does not hold up the sends to the others. */
enum { BUDGET = 64 << 20, GUARANTEED = 64 << 10, OVERHEAD = 512 };

_Static_assert((size_t)RH_CONTROL_MAX == USER_MESSAGE_MAX, "the header states the control plane's limit");

struct share {
    size_t bytes;
};

struct loss {
    struct list node;
    rh_peer peer;
    rh_error why;
};

static struct map_key key_of(rh_peer target)
{
    return map_key((uint64_t)target, 0);
}

static rh_status reserve(struct control_tx *control_tx, rh_peer target, size_t length)
{
    size_t cost = length + OVERHEAD;
    struct share *share = map_get(&control_tx->by_target, key_of(target));
    if (share && share->bytes + cost > GUARANTEED && control_tx->bytes + cost > BUDGET)
        return RH_BUSY;
    if (!share) {
        share = calloc(1, sizeof *share);
        if (!share || !map_put(&control_tx->by_target, key_of(target), share)) {
            free(share);
            return RH_NO_MEMORY;
        }
    }
    share->bytes += cost;
    control_tx->bytes += cost;
    return RH_OK;
}

static void unreserve(struct control_tx *control_tx, rh_peer target, size_t length)
{
    struct share *share = map_get(&control_tx->by_target, key_of(target));
    share->bytes -= length + OVERHEAD;
    control_tx->bytes -= length + OVERHEAD;
    if (!share->bytes)
        free(map_remove(&control_tx->by_target, key_of(target)));
}

/* ---- Losses ---- */

static void loss_free(struct loss *loss)
{
    list_remove(&loss->node);
    free(loss);
}

/* Of the peers that the context has forgotten, one is enough to fail a flush. */
static void keep_loss(rh_context *rh, rh_peer peer, const rh_error *why)
{
    size_t forgotten = 0;
    list_for_each (loss, &rh->control_tx.losses, struct loss, node) {
        if (loss->peer == peer)
            return;
        if (!context_knows(rh, loss->peer) && forgotten++)
            loss_free(loss);
    }
    struct loss *loss = malloc(sizeof *loss);
    if (!loss) {
        rh->control_tx.some_unlisted = true;
        return;
    }
    *loss = (struct loss){.peer = peer, .why = *why};
    list_append(&rh->control_tx.losses, &loss->node);
}

static void note_loss(rh_context *rh, const struct request *request, rh_status status)
{
    rh_error why;
    if (dataplane_peer_status(&rh->dp, request->peer, &why) != status)
        error_set(&why, status, "%s on %s: %s", rh->identity.name, rh->identity.host, rh_status_text(status));
    error_append(&why, "\n  a control message with tag %#" PRIx64 " may not have reached its target",
                 request->tag);
    keep_loss(rh, request->peer, &why);
    const struct endpoint *endpoint = endpoint_find(&rh->dp, request->peer);
    if (rh->control_tx.undelivered.status == RH_OK && !(endpoint && endpoint_was_given_up(endpoint)))
        rh->control_tx.undelivered = why;
}

rh_status control_tx_outcome(rh_context *rh, rh_peer peer, rh_error *why)
{
    list_for_each (loss, &rh->control_tx.losses, struct loss, node) {
        if (peer != RH_ALL_PEERS && peer != loss->peer)
            continue;
        rh_status status = error_set(why, loss->why.status, "%s", loss->why.message);
        if (!context_knows(rh, loss->peer) || dataplane_peer_status(&rh->dp, loss->peer, NULL) == RH_OK)
            loss_free(loss);
        return status;
    }
    return rh->control_tx.some_unlisted ? error_no_memory(why) : RH_OK;
}

void control_tx_forget_peer(struct control_tx *control_tx, rh_peer peer)
{
    list_for_each (loss, &control_tx->losses, struct loss, node)
        if (loss->peer == peer)
            loss_free(loss);
}

/* ---- Sending ---- */

static void release_send(struct control_op *control_op, rh_status status)
{
    unreserve(&control_op->rh->control_tx, control_op->send.target, control_op->request->length);
    control_op->rh->dp.event_seq++; /* somebody may have been told "busy" */
    if (status != RH_OK && !list_empty(&control_op->send.in_quiet))
        note_loss(control_op->rh, control_op->request, status);
    list_remove(&control_op->send.in_quiet);
}

static void explain_send(const struct control_op *control_op, const char *peer_name, rh_error *why)
{
    error_append(why, "a control message with tag %#" PRIx64 " has not been taken by %s",
                 control_op->request->tag,
                 control_op->request->peer == RH_ALL_PEERS ? "every rank" : peer_name);
}

static const struct control_op_kind send_kind = {release_send, explain_send, .cancellable = false};

struct send_work {
    struct oob *oob;
    uint64_t request_id;
    rh_peer target;
    struct blob *message;
};

static void run_send(void *argument)
{
    const struct send_work *work = argument;
    oob_send(work->oob, work->request_id, work->target, work->message);
}

static bool start_send(struct call *call, rh_peer target, uint64_t tag)
{
    rh_context *rh = call->rh;
    struct control_op *control_op = control_op_open(call, &send_kind, target, "");
    if (!control_op)
        return false;
    struct request *request = control_op->request;
    request->tag = tag;
    request->length = request->memory.total;
    struct send_work work = {rh->oob, control_op->number, target, user_message_new(tag, request->length)};
    if (work.message)
        layout_read(&request->memory, 0, user_message_data(work.message), request->length);
    if (!work.message || !event_thread_post(&rh->event_thread, run_send, &work, sizeof work)) {
        blob_release(work.message);
        control_op_discard(call, control_op);
        return false;
    }
    control_op->send.target = target;
    control_op->send.order = ++rh->control_tx.last_order;
    list_init(&control_op->send.in_quiet);
    if (completion_is_unsignaled(call->completion))
        list_append(&rh->control_tx.quiet, &control_op->send.in_quiet);
    return true;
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
        call.status = reserve(&rh->control_tx, peer, length);
    if (call.status == RH_OK && !start_send(&call, peer, tag))
        unreserve(&rh->control_tx, peer, length);
    return call_end(&call);
}

/* ---- Flushing ---- */

struct control_tx_wait {
    struct wait wait;
    rh_peer target;
    uint64_t last_order;
};

static const struct control_op *first_awaited(const struct control_tx_wait *flush)
{
    list_for_each (control_op, &flush->wait.rh->control_tx.quiet, struct control_op, send.in_quiet) {
        if (control_op->send.order > flush->last_order)
            break;
        if (flush->target == RH_ALL_PEERS || flush->target == control_op->send.target)
            return control_op;
    }
    return NULL;
}

static bool is_flushed(struct wait *wait)
{
    return !first_awaited(CONTAINER_OF(wait, struct control_tx_wait, wait));
}

rh_status control_tx_await(rh_context *rh, rh_peer peer, uint64_t last_order, int timeout_ms, nanos began,
                           rh_error *why)
{
    struct control_tx_wait flush = {
        {.rh = rh, .is_over = is_flushed, .peer = RH_ANY_PEER, .aim = WAIT_TO_FLUSH}, peer, last_order};
    if (wait_until(&flush.wait, clock_timeout_ms(clock_now(), clock_deadline(began, timeout_ms))) == RH_OK)
        return RH_OK;
    result_begin_timeout(rh, timeout_ms, why);
    if (why)
        control_op_explain(rh, first_awaited(&flush)->request, why);
    return RH_TIMEOUT;
}

void control_tx_init(struct control_tx *control_tx)
{
    list_init(&control_tx->quiet);
    list_init(&control_tx->losses);
}

void control_tx_free(struct control_tx *control_tx)
{
    list_for_each (loss, &control_tx->losses, struct loss, node)
        free(loss);
    size_t position = 0;
    for (struct share *share; (share = map_next(&control_tx->by_target, &position));)
        free(share);
    map_free(&control_tx->by_target);
}
