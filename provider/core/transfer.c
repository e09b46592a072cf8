#include "core/transfer.h"

#include "core/cntr.h"
#include "core/cq.h"

#include <stdlib.h>

/* This holds a transfer while it is checked and started. */
struct start {
    struct ep *ep;
    const struct transfer *transfer;
    struct direction *direction;
    rh_layout memory;
    size_t length;
    struct av_peer *av_peer; /* It is NULL for a receive from anyone. */
    rh_peer peer;
    struct operation *operation; /* It is NULL if nothing is to be reported. */
};

static bool is_receive(const struct transfer *transfer)
{
    return transfer->kind & FI_RECV;
}

/* Tells whether the receive fetches a message that an earlier peek has claimed. */
static bool is_claimed(const struct transfer *transfer)
{
    return (transfer->flags & (FI_CLAIM | FI_PEEK)) == FI_CLAIM;
}

/* An endpoint's default flags may have FI_MULTI_RECV, which does not apply to tagged receives. */
static bool is_multi_recv(const struct transfer *transfer)
{
    return transfer->kind == (FI_MSG | FI_RECV) && transfer->flags & FI_MULTI_RECV;
}

static void **claim_of(const struct transfer *transfer)
{
    return &((struct fi_context *)transfer->context)->internal[0];
}

static uint64_t tag_of(const struct transfer *transfer)
{
    return transfer->kind & FI_TAGGED ? transfer->tag & TAG_BITS : TAG_UNTAGGED;
}

static uint64_t mask_of(const struct transfer *transfer)
{
    return ~(TAG_HAS_DATA | (transfer->ignore & TAG_BITS));
}

/* ---- Checking ---- */

static bool flags_fit(const struct transfer *transfer)
{
    uint64_t flags = transfer->flags & ~FI_MORE; /* The library coalesces sends by itself. */
    if (!is_receive(transfer))
        return !(flags & ~(INFO_TX_FLAGS | FI_REMOTE_CQ_DATA | FI_FENCE));
    uint64_t peeking = flags & ~(INFO_RX_FLAGS | FI_REMOTE_CQ_DATA);
    return !peeking || (transfer->kind & FI_TAGGED && !(peeking & ~(FI_PEEK | FI_CLAIM | FI_DISCARD)) &&
                        peeking != FI_DISCARD);
}

static int measure(struct start *start)
{
    const struct transfer *transfer = start->transfer;
    size_t count = transfer->flags & (FI_PEEK | FI_DISCARD) ? 0 : transfer->count;
    if (count > INFO_IOV_LIMIT || (count && !transfer->iov))
        return -FI_EINVAL;
    for (size_t i = 0; i < count; i++)
        if (__builtin_add_overflow(start->length, transfer->iov[i].iov_len, &start->length))
            return -FI_EMSGSIZE;
    start->memory = count > 1 ? rh_iovec(transfer->iov, count)
                              : rh_buffer(count ? transfer->iov->iov_base : NULL, start->length);
    return transfer->flags & FI_INJECT && start->length > INFO_INJECT_SIZE ? -FI_EMSGSIZE : 0;
}

static bool names_peer(const struct start *start)
{
    const struct transfer *transfer = start->transfer;
    return !is_receive(transfer) || (start->ep->caps & FI_DIRECTED_RECV &&
                                     transfer->address != FI_ADDR_UNSPEC && !is_claimed(transfer));
}

static int check(struct start *start)
{
    const struct transfer *transfer = start->transfer;
    if (start->ep->state != EP_ENABLED)
        return -FI_EOPBADSTATE;
    if (!start->direction->cq && (!ep_cntr(start->ep, transfer->kind) || transfer->flags & FI_PEEK))
        return -FI_ENOCQ;
    if (!flags_fit(transfer))
        return -FI_EBADFLAGS;
    if ((transfer->flags & FI_CLAIM && !transfer->context) ||
        (is_multi_recv(transfer) && transfer->count != 1) ||
        (names_peer(start) && !av_get(start->ep->av, transfer->address)))
        return -FI_EINVAL;
    if (!is_receive(transfer) && start->direction->pending >= INFO_QUEUE_SIZE)
        return -FI_EAGAIN;
    return !transfer->silent && cq_is_full(start->direction->cq) ? -FI_EAGAIN : measure(start);
}

static int find_peer(struct start *start)
{
    if (!names_peer(start))
        return 0;
    start->av_peer = peers_get(&start->ep->peers, start->ep->av, start->transfer->address);
    return start->av_peer ? 0 : -FI_ENOMEM;
}

/* ---- Waiting for a turn ---- */

/* Returns where the transfer would wait, or NULL if such a one never does. */
static struct backlog *backlog_of(const struct start *start)
{
    if (!is_receive(start->transfer))
        return &start->av_peer->backlog;
    return start->transfer->kind & FI_MSG ? &start->ep->untagged_receives : NULL;
}

/* Tells whether it must wait even with nothing ahead of it in the backlog. */
static bool is_held(const struct start *start)
{
    const struct transfer *transfer = start->transfer;
    if (!is_receive(transfer))
        return transfer->flags & FI_FENCE && start->av_peer->under_way;
    return transfer->kind & FI_MSG && (start->ep->multi_recv || cq_is_full(start->direction->cq));
}

static bool must_wait(const struct start *start)
{
    const struct backlog *backlog = backlog_of(start);
    return backlog && (!backlog_is_empty(backlog) || is_held(start));
}

/* ---- Completing ---- */

/* Each message in a multi-receive buffer is an operation. This makes the next, or else leaves the flag that
 * releases the buffer on this one. */
static void continue_multi_recv(struct operation *operation, const rh_result *result)
{
    struct ep *ep = operation->ep;
    struct transfer *saved = operation->saved;
    if (result->status != RH_OK || !is_multi_recv(saved) || ep->state != EP_ENABLED)
        return;
    struct iovec *rest = (struct iovec *)saved->iov;
    *rest = (struct iovec){(char *)rest->iov_base + result->length, rest->iov_len - result->length};
    struct operation *next = rest->iov_len >= MAX(ep->min_multi_recv, 1)
                                 ? operation_begin(ep, &ep->rx, saved->kind | FI_MULTI_RECV, saved->context)
                                 : NULL;
    if (!next)
        return;
    next->saved = saved;
    operation->saved = NULL;
    operation->entry.flags &= ~FI_MULTI_RECV;
    operation->wanted = !ep->rx.selective || saved->flags & FI_COMPLETION;
    backlog_prepend(&ep->untagged_receives, next);
}

static void on_result(rh_context *rh, const rh_result *result)
{
    (void)rh;
    struct operation *operation = result->user;
    struct ep *ep = operation->ep;
    domain_lock(ep->domain);
    if (operation->entry.flags & FI_MULTI_RECV)
        continue_multi_recv(operation, result);
    else if (operation->entry.flags & FI_ATOMIC && operation->copy && result->status == RH_OK &&
             ep->state == EP_ENABLED)
        transfer_scatter(operation->saved, operation->copy);
    operation_finish(operation, result);
    if (ep->has_backlog && ep->state == EP_ENABLED)
        backlog_resume(ep);
    domain_unlock(ep->domain);
}

/* ---- Starting ---- */

static bool needs_copy(const struct start *start)
{
    const struct transfer *transfer = start->transfer;
    if (transfer->accumulation)
        return transfer->count > 1;
    return transfer->flags & FI_INJECT && !(transfer->kind & FI_READ) &&
           start->length > start->ep->copy_limit;
}

/* An injected message is complete once it is copied, so it needs no operation unless it has to wait. */
static int prepare(struct start *start, bool waits)
{
    const struct transfer *transfer = start->transfer;
    if (transfer->silent && transfer->kind & FI_SEND && !waits && !needs_copy(start))
        return 0;
    bool multi_recv = is_multi_recv(transfer);
    struct operation *operation = operation_begin(
        start->ep, start->direction, transfer->kind | (multi_recv ? FI_MULTI_RECV : 0), transfer->context);
    if (!operation)
        return -FI_ENOMEM;
    operation->wanted = !transfer->silent && (!start->direction->selective ||
                                              transfer->flags & (FI_COMPLETION | FI_PEEK) || multi_recv);
    if (transfer->flags & FI_PEEK)
        operation->cntr = NULL;
    start->operation = operation;
    if ((waits || multi_recv || (transfer->accumulation && needs_copy(start))) &&
        !(operation->saved = transfer_save(transfer, start->length)))
        return -FI_ENOMEM;
    return waits || multi_recv ? domain_keep_progressing(start->ep->domain) : 0;
}

/* Gives the library one buffer of the operation's own in place of the transfer's iov. */
static bool use_copy(struct start *start)
{
    struct operation *operation = start->operation;
    if (!operation->copy && !(operation->copy = malloc(start->length)))
        return false;
    start->memory = rh_buffer(operation->copy, start->length);
    if (!start->transfer->accumulation)
        transfer_gather(start->transfer, operation->copy);
    return true;
}

static rh_status start_send(const struct start *start, rh_op *op, rh_request **request)
{
    uint64_t flags = start->transfer->flags;
    op->flags = flags & FI_MATCH_COMPLETE                               ? RH_MATCHED
                : flags & (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE) ? RH_DELIVERED
                                                                        : 0;
    uint64_t tag = tag_of(start->transfer) | (flags & FI_REMOTE_CQ_DATA ? TAG_HAS_DATA : 0);
    return rh_send_with(start->ep->rh, start->peer, tag, &start->memory, op, request);
}

static rh_status start_receive(const struct start *start, const rh_op *op, rh_request **request)
{
    const struct transfer *transfer = start->transfer;
    rh_context *rh = start->ep->rh;
    if (is_claimed(transfer))
        return rh_recv_claimed(rh, *claim_of(transfer), transfer->flags & FI_DISCARD ? NULL : &start->memory,
                               op, request);
    return rh_recv_with(rh, start->peer, tag_of(transfer), mask_of(transfer), &start->memory, op, request);
}

static rh_status start_access(const struct start *start, rh_op *op, rh_request **request)
{
    const struct transfer *transfer = start->transfer;
    rh_remote remote = rh_remote_range(rh_key_from_number(transfer->key), transfer->offset, start->length);
    if (transfer->kind & FI_READ)
        return rh_get_with(start->ep->rh, start->peer, &remote, &start->memory, op, request);
    op->flags = transfer->flags & FI_REMOTE_CQ_DATA ? RH_NOTIFY : 0;
    op->notify_tag = TAG_WRITTEN | start->length;
    return rh_put_with(start->ep->rh, start->peer, &remote, &start->memory, op, request);
}

static rh_status start_operation(const struct start *start)
{
    const struct transfer *transfer = start->transfer;
    rh_op op = {
        .immediate = transfer->flags & FI_REMOTE_CQ_DATA ? (uint32_t)transfer->data : 0,
        .callback = start->operation ? on_result : NULL,
        .user = start->operation,
    };
    rh_request **request = start->operation ? &start->operation->request : NULL;
    const struct accumulation *atomic = transfer->accumulation;
    if (atomic)
        return rh_accumulate(start->ep->rh, start->peer, rh_key_from_number(transfer->key), transfer->offset,
                             atomic->kind, atomic->type, atomic->count, atomic->operands, atomic->expected,
                             start->memory.base, &op, request);
    if (transfer->kind & FI_RMA)
        return start_access(start, &op, request);
    return is_receive(transfer) ? start_receive(start, &op, request) : start_send(start, &op, request);
}

/* A probe runs callbacks, so this releases the lock. */
static rh_status peek(const struct start *start)
{
    struct ep *ep = start->ep;
    const struct transfer *transfer = start->transfer;
    rh_claim *claim = NULL;
    rh_result result;
    TAILQ_REMOVE(&ep->pending, start->operation, node); /* There is nothing to cancel. */
    domain_unlock(ep->domain);
    rh_status status = rh_probe(ep->rh, start->peer, tag_of(transfer), mask_of(transfer), 0,
                                transfer->flags & (FI_CLAIM | FI_DISCARD) ? &claim : NULL, &result);
    domain_lock(ep->domain);
    TAILQ_INSERT_TAIL(&ep->pending, start->operation, node);
    if (status == RH_TIMEOUT) {
        result.status = RH_NOT_FOUND;
        *result.message = '\0';
    } else if (status != RH_OK) {
        return status;
    } else if (transfer->flags & FI_DISCARD) {
        rh_recv_claimed(ep->rh, claim, NULL, NULL, NULL);
    } else if (claim) {
        *claim_of(transfer) = claim;
    }
    operation_finish(start->operation, &result);
    return RH_OK;
}

/* Returns 0 if the failure has become the operation's completion. */
static int fail(struct start *start, const rh_error *why)
{
    if (why->status == RH_BUSY || (start->transfer->silent && !(start->operation && start->operation->saved)))
        return -provider_errno(why->status);
    operation_fail(start->operation, why->status, why->message);
    return 0;
}

static void note_start(const struct start *start)
{
    struct ep *ep = start->ep;
    struct operation *operation = start->operation;
    if (!operation) {
        if (ep->cntrs[CNTR_SEND])
            cntr_count(ep->cntrs[CNTR_SEND], true);
    } else if (start->av_peer && !is_receive(start->transfer)) {
        operation->target = start->av_peer;
        operation->target->under_way++;
    } else if (operation->entry.flags & FI_MULTI_RECV) {
        operation->entry.buf = start->memory.base;
        ep->multi_recv = start->av_peer ? NULL : operation;
    }
}

/* After an error the operation is still the caller's. */
static int launch(struct start *start)
{
    struct ep *ep = start->ep;
    rh_error why;
    if (start->av_peer &&
        peer_resolve(start->av_peer, ep->rh, av_get(ep->av, start->transfer->address), &why) != RH_OK)
        return fail(start, &why);
    if (needs_copy(start) && !use_copy(start))
        return -FI_ENOMEM;
    start->peer = start->av_peer ? start->av_peer->number : RH_ANY_PEER;
    if (start->operation)
        start->operation->entry.len = start->length;
    bool peeks = start->transfer->flags & FI_PEEK;
    rh_status status = peeks ? peek(start) : start_operation(start);
    if (status == RH_OK && !peeks)
        note_start(start);
    if (status == RH_OK || start->peer == RH_ANY_PEER || rh_peer_status(ep->rh, start->peer, &why) == RH_OK)
        return -provider_errno(status);
    if (why.status == RH_INVALID)
        why = (rh_error){RH_PEER_LEFT, "the peer ended some time ago"};
    return fail(start, &why);
}

bool transfer_resume(struct operation *operation)
{
    struct start start = {operation->ep, operation->saved, operation->direction, .operation = operation};
    int error =
        names_peer(&start) && !av_get(start.ep->av, start.transfer->address) ? -FI_EINVAL : find_peer(&start);
    if (!error)
        error = is_held(&start) ? -FI_EAGAIN : measure(&start);
    if (!error)
        error = launch(&start);
    if (error && error != -FI_EAGAIN)
        operation_fail(operation, error == -FI_ENOMEM ? RH_NO_MEMORY : RH_INVALID,
                       "it waited for its turn, and then could not start");
    return error != -FI_EAGAIN;
}

static int start_or_queue(struct start *start)
{
    bool waits = must_wait(start);
    int error = prepare(start, waits);
    if (!error && waits)
        backlog_append(backlog_of(start), start->operation);
    else if (!error)
        error = launch(start);
    if (error && start->operation)
        operation_drop(start->operation);
    return error;
}

ssize_t transfer_start(struct ep *ep, const struct transfer *transfer)
{
    struct start start = {ep, transfer, .direction = is_receive(transfer) ? &ep->rx : &ep->tx};
    domain_lock(ep->domain);
    int error = check(&start);
    if (!error)
        error = find_peer(&start);
    if (!error)
        error = start_or_queue(&start);
    domain_unlock(ep->domain);

    /* Some applications try again without reading a queue. */
    if (error == -FI_EAGAIN)
        domain_progress(ep->domain);
    return error;
}
