#include "transfer.h"

#include "cq.h"

#include <stdlib.h>

/* ---- Operations ---- */

struct operation *operation_begin(struct ep *ep, struct direction *direction, uint64_t kind, void *context)
{
    struct operation *operation = TAILQ_FIRST(&ep->domain->free_list);
    if (operation)
        TAILQ_REMOVE(&ep->domain->free_list, operation, node);
    else if (!(operation = malloc(sizeof *operation)))
        return NULL;
    *operation = (struct operation){
        .ep = ep,
        .direction = direction,
        .wanted = true,
        .entry = {.op_context = context, .flags = kind},
        .source = FI_ADDR_NOTAVAIL,
    };
    TAILQ_INSERT_TAIL(&ep->pending, operation, node);
    direction->pending++;
    return operation;
}

static void detach(struct operation *operation)
{
    TAILQ_REMOVE(&operation->ep->pending, operation, node);
    operation->direction->pending--;
}

void operation_drop(struct operation *operation)
{
    detach(operation);
    operation_recycle(operation->ep->domain, operation);
}

static void fill_receive_entry(struct operation *operation, const rh_result *result)
{
    struct ep *ep = operation->ep;
    struct fi_cq_tagged_entry *entry = &operation->entry;
    if (result->status == RH_TRUNCATED)
        operation->overflow = result->length - entry->len;
    else
        entry->len = result->length;
    if (entry->flags & FI_TAGGED)
        entry->tag = result->tag & TAG_BITS;
    if (result->tag & TAG_HAS_DATA)
        entry->flags |= FI_REMOTE_CQ_DATA;
    entry->data = result->immediate;
    operation->source = peers_address(&ep->peers, ep->rh, ep->av, result->peer);
}

void operation_finish(struct operation *operation, const rh_result *result)
{
    struct ep *ep = operation->ep;
    if (ep->state == EP_CLOSING || (result->status == RH_OK && !operation->wanted)) {
        operation_drop(operation);
        return;
    }
    if (operation->direction == &ep->rx && (result->status == RH_OK || result->status == RH_TRUNCATED))
        fill_receive_entry(operation, result);
    else
        operation->entry.len = 0;
    operation->status = result->status;
    if (result->status != RH_OK && *result->message)
        operation->diagnosis = strdup(result->message);
    detach(operation);
    cq_write(operation->direction->cq, operation);
}

void operation_on_result(rh_context *rh, const rh_result *result)
{
    (void)rh;
    struct operation *operation = result->user;
    struct domain *domain = operation->ep->domain;
    domain_lock(domain);
    operation_finish(operation, result);
    domain_unlock(domain);
}

void operation_recycle(struct domain *domain, struct operation *operation)
{
    free(operation->copy);
    free(operation->diagnosis);
    TAILQ_INSERT_HEAD(&domain->free_list, operation, node);
}

void operation_recycle_all(struct domain *domain, struct operations *operations)
{
    for (struct operation *operation = TAILQ_FIRST(operations), *next; operation; operation = next) {
        next = TAILQ_NEXT(operation, node);
        operation_recycle(domain, operation);
    }
    TAILQ_INIT(operations);
}

void operation_free_all(struct domain *domain)
{
    for (struct operation *operation = TAILQ_FIRST(&domain->free_list), *next; operation; operation = next) {
        next = TAILQ_NEXT(operation, node);
        free(operation);
    }
}

/* ---- Transfers ---- */

/* This holds a transfer while it is checked and started. */
struct start {
    struct ep *ep;
    const struct transfer *transfer;
    struct direction *direction;
    rh_layout memory;
    size_t length;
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
        return !(flags & ~(INFO_TX_FLAGS | FI_REMOTE_CQ_DATA));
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
    if (!start->direction->cq)
        return -FI_ENOCQ;
    if (!flags_fit(transfer))
        return -FI_EBADFLAGS;
    if ((transfer->flags & FI_CLAIM && !transfer->context) ||
        (names_peer(start) && !av_get(start->ep->av, transfer->address)))
        return -FI_EINVAL;
    return !is_receive(transfer) && start->direction->pending >= INFO_QUEUE_SIZE ? -FI_EAGAIN
                                                                                 : measure(start);
}

/* ---- Starting ---- */

static bool needs_copy(const struct start *start)
{
    return start->transfer->flags & FI_INJECT && !(start->transfer->kind & FI_READ) &&
           start->length > start->ep->copy_limit;
}

static bool copy_data(struct start *start)
{
    char *to = start->operation->copy = malloc(start->length);
    start->memory = rh_buffer(to, start->length);
    for (size_t i = 0; to && i < start->transfer->count; i++)
        if (start->transfer->iov[i].iov_len)
            to = mempcpy(to, start->transfer->iov[i].iov_base, start->transfer->iov[i].iov_len);
    return to;
}

/* An injected message is complete once it is copied, so it needs no operation. */
static int prepare(struct start *start)
{
    const struct transfer *transfer = start->transfer;
    if (transfer->silent && transfer->kind & FI_SEND && !needs_copy(start))
        return 0;
    struct operation *operation =
        operation_begin(start->ep, start->direction, transfer->kind, transfer->context);
    if (!operation)
        return -FI_ENOMEM;
    operation->wanted =
        !transfer->silent && (!start->direction->selective || transfer->flags & (FI_COMPLETION | FI_PEEK));
    operation->entry.len = start->length;
    start->operation = operation;
    return !needs_copy(start) || copy_data(start) ? 0 : -FI_ENOMEM;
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
    op->notify_tag = TAG_WRITTEN;
    return rh_put_with(start->ep->rh, start->peer, &remote, &start->memory, op, request);
}

static rh_status start_operation(const struct start *start)
{
    const struct transfer *transfer = start->transfer;
    rh_op op = {
        .immediate = transfer->flags & FI_REMOTE_CQ_DATA ? (uint32_t)transfer->data : 0,
        .callback = start->operation ? operation_on_result : NULL,
        .user = start->operation,
    };
    rh_request **request = start->operation ? &start->operation->request : NULL;
    if (transfer->kind & FI_ATOMIC)
        return rh_atomic(start->ep->rh, start->peer, rh_key_from_number(transfer->key), transfer->offset,
                         transfer->update, &op, request);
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

static int fail(struct start *start, const rh_error *why)
{
    if (start->transfer->silent)
        return -provider_errno(why->status);
    rh_result result = {.status = why->status};
    memcpy(result.message, why->message, sizeof result.message);
    operation_finish(start->operation, &result);
    start->operation = NULL;
    return 0;
}

static int launch(struct start *start)
{
    struct ep *ep = start->ep;
    rh_error why;
    if (names_peer(start) &&
        peers_number(&ep->peers, ep->rh, ep->av, start->transfer->address, &start->peer, &why) != RH_OK)
        return fail(start, &why);
    rh_status status = start->transfer->flags & FI_PEEK ? peek(start) : start_operation(start);
    if (status == RH_OK || start->peer == RH_ANY_PEER || rh_peer_status(ep->rh, start->peer, &why) == RH_OK)
        return -provider_errno(status);
    if (why.status == RH_INVALID)
        why = (rh_error){RH_PEER_LEFT, "the peer ended some time ago"};
    return fail(start, &why);
}

ssize_t transfer_start(struct ep *ep, const struct transfer *transfer)
{
    struct start start = {
        .ep = ep,
        .transfer = transfer,
        .direction = is_receive(transfer) ? &ep->rx : &ep->tx,
        .peer = RH_ANY_PEER,
    };
    domain_lock(ep->domain);
    int error = check(&start);
    if (!error)
        error = prepare(&start);
    if (!error)
        error = launch(&start);
    if (error && start.operation)
        operation_drop(start.operation);
    domain_unlock(ep->domain);

    /* Some applications try again without reading a queue. */
    if (error == -FI_EAGAIN)
        domain_progress(ep->domain);
    return error;
}
