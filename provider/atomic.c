/* These are the calls of fi_atomic(3), on one integer of 32 or 64 bits at a time. Each copies its
 * operands. */
#include "transfer.h"

/* Returns false if the operation is not supported. */
static bool translate(bool compares, enum fi_datatype type, enum fi_op op, rh_update *update)
{
    static const enum fi_op ops[] = {
        [RH_ADD] = FI_SUM,  [RH_AND] = FI_BAND,          [RH_OR] = FI_BOR,
        [RH_XOR] = FI_BXOR, [RH_SWAP] = FI_ATOMIC_WRITE, [RH_COMPARE_SWAP] = FI_CSWAP,
    };
    update->width = type == FI_INT32 || type == FI_UINT32 ? 4 : type == FI_INT64 || type == FI_UINT64 ? 8 : 0;
    for (update->kind = 0; update->kind < RH_COMPARE_SWAP && ops[update->kind] != op;)
        update->kind++;
    return update->width && ops[update->kind] == op && (op == FI_CSWAP) == compares;
}

static bool is_one(const struct fi_ioc *list, size_t count)
{
    return count == 1 && list && list->count == 1 && list->addr;
}

static uint64_t load(const struct fi_ioc *from, unsigned width)
{
    uint32_t narrow = 0;
    uint64_t wide = 0;
    memcpy(width == sizeof narrow ? (void *)&narrow : &wide, from->addr, width);
    return narrow | wide;
}

/* `compare` and `result` are NULL for the calls that have none. */
static ssize_t start(struct fid_ep *fid, const struct fi_msg_atomic *message, const struct fi_ioc *compare,
                     const struct fi_ioc *result, uint64_t flags, bool silent)
{
    rh_update update = {.fetched = result ? result->addr : NULL};
    if (!translate(compare, message->datatype, message->op, &update))
        return -FI_EOPNOTSUPP;
    if (!is_one(message->msg_iov, message->iov_count) || message->rma_iov_count != 1 || !message->rma_iov)
        return -FI_EINVAL;
    if (flags & FI_REMOTE_CQ_DATA)
        return -FI_EBADFLAGS;
    update.operand = load(message->msg_iov, update.width);
    update.expected = compare ? load(compare, update.width) : 0;
    const struct transfer transfer = {
        .kind = FI_ATOMIC | (result ? FI_READ : FI_WRITE),
        .flags = flags,
        .silent = silent,
        .address = message->addr,
        .context = message->context,
        .key = message->rma_iov->key,
        .offset = message->rma_iov->addr,
        .update = &update,
    };
    return transfer_start(ep_of(fid), &transfer);
}

static ssize_t update_message(struct fid_ep *fid, const struct fi_msg_atomic *message, uint64_t flags)
{
    return start(fid, message, NULL, NULL, flags, false);
}

static ssize_t update_list(struct fid_ep *fid, const struct fi_ioc *operands, void **descriptors,
                           size_t count, fi_addr_t target, uint64_t offset, uint64_t key,
                           enum fi_datatype type, enum fi_op op, void *context)
{
    const struct fi_rma_ioc remote = {offset, 1, key};
    const struct fi_msg_atomic message = {operands, descriptors, count, target,  &remote,
                                          1,        type,        op,    context, 0};
    return update_message(fid, &message, ep_of(fid)->tx.flags);
}

static ssize_t update_word(struct fid_ep *fid, const void *operand, size_t count, void *descriptor,
                           fi_addr_t target, uint64_t offset, uint64_t key, enum fi_datatype type,
                           enum fi_op op, void *context)
{
    return update_list(fid, &(struct fi_ioc){(void *)operand, count}, &descriptor, 1, target, offset, key,
                       type, op, context);
}

static ssize_t inject(struct fid_ep *fid, const void *operand, size_t count, fi_addr_t target,
                      uint64_t offset, uint64_t key, enum fi_datatype type, enum fi_op op)
{
    const struct fi_ioc operands = {(void *)operand, count};
    const struct fi_rma_ioc remote = {offset, 1, key};
    const struct fi_msg_atomic message = {&operands, NULL, 1, target, &remote, 1, type, op, NULL, 0};
    return start(fid, &message, NULL, NULL, FI_INJECT, true);
}

static ssize_t fetch_message(struct fid_ep *fid, const struct fi_msg_atomic *message, struct fi_ioc *results,
                             void **result_descriptors, size_t result_count, uint64_t flags)
{
    (void)result_descriptors;
    return is_one(results, result_count) ? start(fid, message, NULL, results, flags, false) : -FI_EINVAL;
}

static ssize_t fetch_list(struct fid_ep *fid, const struct fi_ioc *operands, void **descriptors, size_t count,
                          struct fi_ioc *results, void **result_descriptors, size_t result_count,
                          fi_addr_t target, uint64_t offset, uint64_t key, enum fi_datatype type,
                          enum fi_op op, void *context)
{
    const struct fi_rma_ioc remote = {offset, 1, key};
    const struct fi_msg_atomic message = {operands, descriptors, count, target,  &remote,
                                          1,        type,        op,    context, 0};
    return fetch_message(fid, &message, results, result_descriptors, result_count, ep_of(fid)->tx.flags);
}

static ssize_t fetch_word(struct fid_ep *fid, const void *operand, size_t count, void *descriptor,
                          void *result, void *result_descriptor, fi_addr_t target, uint64_t offset,
                          uint64_t key, enum fi_datatype type, enum fi_op op, void *context)
{
    return fetch_list(fid, &(struct fi_ioc){(void *)operand, count}, &descriptor, 1,
                      &(struct fi_ioc){result, count}, &result_descriptor, 1, target, offset, key, type, op,
                      context);
}

static ssize_t compare_message(struct fid_ep *fid, const struct fi_msg_atomic *message,
                               const struct fi_ioc *expected, void **expected_descriptors,
                               size_t expected_count, struct fi_ioc *results, void **result_descriptors,
                               size_t result_count, uint64_t flags)
{
    (void)expected_descriptors, (void)result_descriptors;
    if (!is_one(expected, expected_count) || !is_one(results, result_count))
        return -FI_EINVAL;
    return start(fid, message, expected, results, flags, false);
}

static ssize_t compare_list(struct fid_ep *fid, const struct fi_ioc *operands, void **descriptors,
                            size_t count, const struct fi_ioc *expected, void **expected_descriptors,
                            size_t expected_count, struct fi_ioc *results, void **result_descriptors,
                            size_t result_count, fi_addr_t target, uint64_t offset, uint64_t key,
                            enum fi_datatype type, enum fi_op op, void *context)
{
    const struct fi_rma_ioc remote = {offset, 1, key};
    const struct fi_msg_atomic message = {operands, descriptors, count, target,  &remote,
                                          1,        type,        op,    context, 0};
    return compare_message(fid, &message, expected, expected_descriptors, expected_count, results,
                           result_descriptors, result_count, ep_of(fid)->tx.flags);
}

static ssize_t compare_word(struct fid_ep *fid, const void *operand, size_t count, void *descriptor,
                            const void *expected, void *expected_descriptor, void *result,
                            void *result_descriptor, fi_addr_t target, uint64_t offset, uint64_t key,
                            enum fi_datatype type, enum fi_op op, void *context)
{
    return compare_list(fid, &(struct fi_ioc){(void *)operand, count}, &descriptor, 1,
                        &(struct fi_ioc){(void *)expected, count}, &expected_descriptor, 1,
                        &(struct fi_ioc){result, count}, &result_descriptor, 1, target, offset, key, type, op,
                        context);
}

int atomic_query(struct fid_domain *domain, enum fi_datatype type, enum fi_op op, struct fi_atomic_attr *attr,
                 uint64_t flags)
{
    (void)domain;
    rh_update update;
    if (flags & ~(FI_FETCH_ATOMIC | FI_COMPARE_ATOMIC) ||
        !translate(flags & FI_COMPARE_ATOMIC, type, op, &update))
        return -FI_EOPNOTSUPP;
    *attr = (struct fi_atomic_attr){.count = 1, .size = update.width};
    return 0;
}

static int can_update(struct fid_ep *fid, enum fi_datatype type, enum fi_op op, size_t *count)
{
    *count = 1;
    return atomic_query(&ep_of(fid)->domain->fid, type, op, &(struct fi_atomic_attr){0}, 0);
}

static int can_compare(struct fid_ep *fid, enum fi_datatype type, enum fi_op op, size_t *count)
{
    *count = 1;
    return atomic_query(&ep_of(fid)->domain->fid, type, op, &(struct fi_atomic_attr){0}, FI_COMPARE_ATOMIC);
}

struct fi_ops_atomic atomic_ops = {
    .size = sizeof atomic_ops,
    .write = update_word,
    .writev = update_list,
    .writemsg = update_message,
    .inject = inject,
    .readwrite = fetch_word,
    .readwritev = fetch_list,
    .readwritemsg = fetch_message,
    .compwrite = compare_word,
    .compwritev = compare_list,
    .compwritemsg = compare_message,
    .writevalid = can_update,
    .readwritevalid = can_update,
    .compwritevalid = can_compare,
};
