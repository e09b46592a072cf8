#include "transfer.h"

#include "operation.h"

#include <stdlib.h>

/* A transfer that has been checked. */
struct start {
    struct endpoint *endpoint;
    const struct transfer *transfer;
    struct side *side;
    rh_layout memory;
    size_t length;
    rh_peer peer;
    struct operation *operation; /* NULL if nothing is to be reported */
};

static bool is_receive(const struct transfer *transfer)
{
    return transfer->kind & FI_RECV;
}

/* It fetches the message that an earlier peek has claimed. */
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
    uint64_t flags = transfer->flags & ~FI_MORE; /* the library gathers bursts by itself */
    if (!is_receive(transfer))
        return !(flags & ~(INFO_TRANSMIT_FLAGS | FI_REMOTE_CQ_DATA));
    uint64_t peeking = flags & ~(INFO_RECEIVE_FLAGS | FI_REMOTE_CQ_DATA);
    return !peeking || (transfer->kind & FI_TAGGED && !(peeking & ~(FI_PEEK | FI_CLAIM | FI_DISCARD)) &&
                        peeking != FI_DISCARD);
}

static int measure(struct start *start)
{
    const struct transfer *transfer = start->transfer;
    size_t count = transfer->flags & (FI_PEEK | FI_DISCARD) ? 0 : transfer->count;
    if (count > INFO_IOV_LIMIT || (count && !transfer->pieces))
        return -FI_EINVAL;
    for (size_t i = 0; i < count; i++)
        if (__builtin_add_overflow(start->length, transfer->pieces[i].iov_len, &start->length))
            return -FI_EMSGSIZE;
    start->memory = count > 1 ? rh_iovec(transfer->pieces, count)
                              : rh_buffer(count ? transfer->pieces->iov_base : NULL, start->length);
    return transfer->flags & FI_INJECT && start->length > INFO_INJECT_SIZE ? -FI_EMSGSIZE : 0;
}

static bool names_peer(const struct start *start)
{
    const struct transfer *transfer = start->transfer;
    return !is_receive(transfer) || (start->endpoint->caps & FI_DIRECTED_RECV &&
                                     transfer->address != FI_ADDR_UNSPEC && !is_claimed(transfer));
}

static int check(struct start *start)
{
    const struct transfer *transfer = start->transfer;
    if (start->endpoint->state != ENDPOINT_ENABLED)
        return -FI_EOPBADSTATE;
    if (!start->side->queue)
        return -FI_ENOCQ;
    if (!flags_fit(transfer))
        return -FI_EBADFLAGS;
    if ((transfer->flags & FI_CLAIM && !transfer->context) ||
        (names_peer(start) && !vector_at(start->endpoint->vector, transfer->address)))
        return -FI_EINVAL;
    return !is_receive(transfer) && start->side->under_way >= INFO_QUEUE_SIZE ? -FI_EAGAIN : measure(start);
}

/* ---- Starting ---- */

static bool needs_copy(const struct start *start)
{
    return start->transfer->flags & FI_INJECT && !(start->transfer->kind & FI_READ) &&
           start->length > start->endpoint->copy_limit;
}

static bool copy_data(struct start *start)
{
    char *to = start->operation->copy = malloc(start->length);
    start->memory = rh_buffer(to, start->length);
    for (size_t i = 0; to && i < start->transfer->count; i++)
        if (start->transfer->pieces[i].iov_len)
            to = mempcpy(to, start->transfer->pieces[i].iov_base, start->transfer->pieces[i].iov_len);
    return to;
}

/* An injected message is complete once it is copied, so it needs no operation. */
static int prepare(struct start *start)
{
    const struct transfer *transfer = start->transfer;
    if (transfer->silent && transfer->kind & FI_SEND && !needs_copy(start))
        return 0;
    struct operation *operation =
        operation_begin(start->endpoint, start->side, transfer->kind, transfer->context);
    if (!operation)
        return -FI_ENOMEM;
    operation->wanted =
        !transfer->silent && (!start->side->selective || transfer->flags & (FI_COMPLETION | FI_PEEK));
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
    return rh_send_with(start->endpoint->rh, start->peer, tag, &start->memory, op, request);
}

static rh_status start_receive(const struct start *start, const rh_op *op, rh_request **request)
{
    const struct transfer *transfer = start->transfer;
    rh_context *rh = start->endpoint->rh;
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
        return rh_get_with(start->endpoint->rh, start->peer, &remote, &start->memory, op, request);
    op->flags = transfer->flags & FI_REMOTE_CQ_DATA ? RH_NOTIFY : 0;
    op->notify_tag = TAG_WRITTEN;
    return rh_put_with(start->endpoint->rh, start->peer, &remote, &start->memory, op, request);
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
        return rh_atomic(start->endpoint->rh, start->peer, rh_key_from_number(transfer->key),
                         transfer->offset, transfer->update, &op, request);
    if (transfer->kind & FI_RMA)
        return start_access(start, &op, request);
    return is_receive(transfer) ? start_receive(start, &op, request) : start_send(start, &op, request);
}

/* A probe runs callbacks, so it lets go of the lock. */
static rh_status peek(const struct start *start)
{
    struct endpoint *endpoint = start->endpoint;
    const struct transfer *transfer = start->transfer;
    rh_claim *claim = NULL;
    rh_result result;
    TAILQ_REMOVE(&endpoint->under_way, start->operation, node); /* there is nothing to cancel */
    domain_unlock(endpoint->domain);
    rh_status status = rh_probe(endpoint->rh, start->peer, tag_of(transfer), mask_of(transfer), 0,
                                transfer->flags & (FI_CLAIM | FI_DISCARD) ? &claim : NULL, &result);
    domain_lock(endpoint->domain);
    TAILQ_INSERT_TAIL(&endpoint->under_way, start->operation, node);
    if (status == RH_TIMEOUT) {
        result.status = RH_NOT_FOUND;
        *result.message = '\0';
    } else if (status != RH_OK) {
        return status;
    } else if (transfer->flags & FI_DISCARD) {
        rh_recv_claimed(endpoint->rh, claim, NULL, NULL, NULL);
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
    struct endpoint *endpoint = start->endpoint;
    rh_error why;
    if (names_peer(start) && peers_number(&endpoint->peers, endpoint->rh, endpoint->vector,
                                          start->transfer->address, &start->peer, &why) != RH_OK)
        return fail(start, &why);
    rh_status status = start->transfer->flags & FI_PEEK ? peek(start) : start_operation(start);
    if (status == RH_OK || start->peer == RH_ANY_PEER ||
        rh_peer_status(endpoint->rh, start->peer, &why) == RH_OK)
        return -provider_errno(status);
    if (why.status == RH_INVALID)
        why = (rh_error){RH_PEER_LEFT, "the peer ended some time ago"};
    return fail(start, &why);
}

ssize_t transfer_start(struct endpoint *endpoint, const struct transfer *transfer)
{
    struct start start = {
        .endpoint = endpoint,
        .transfer = transfer,
        .side = is_receive(transfer) ? &endpoint->receive : &endpoint->transmit,
        .peer = RH_ANY_PEER,
    };
    domain_lock(endpoint->domain);
    int error = check(&start);
    if (!error)
        error = prepare(&start);
    if (!error)
        error = launch(&start);
    if (error && start.operation)
        operation_drop(start.operation);
    domain_unlock(endpoint->domain);

    /* Some applications try again without reading a queue. */
    if (error == -FI_EAGAIN)
        domain_progress(endpoint->domain);
    return error;
}
