/* These are the calls of fi_atomic(3). Each copies its operands. */
#include "core/transfer.h"

/* `family` is FI_FETCH_ATOMIC, FI_COMPARE_ATOMIC or 0. Returns false if the operation is not supported. */
static bool translate(uint64_t family, enum fi_datatype type, enum fi_op op,
                      struct accumulation *accumulation)
{
    static const rh_type types[] = {
        [FI_INT8] = RH_INT8,     [FI_UINT8] = RH_UINT8,    [FI_INT16] = RH_INT16, [FI_UINT16] = RH_UINT16,
        [FI_INT32] = RH_INT32,   [FI_UINT32] = RH_UINT32,  [FI_INT64] = RH_INT64, [FI_UINT64] = RH_UINT64,
        [FI_FLOAT] = RH_FLOAT32, [FI_DOUBLE] = RH_FLOAT64,
    };
    static const rh_atomic_kind kinds[] = {
        [FI_MIN] = RH_KEEP_LESSER,
        [FI_MAX] = RH_KEEP_GREATER,
        [FI_SUM] = RH_ADD,
        [FI_PROD] = RH_MULTIPLY,
        [FI_LOR] = RH_LOGICAL_OR,
        [FI_LAND] = RH_LOGICAL_AND,
        [FI_BOR] = RH_OR,
        [FI_BAND] = RH_AND,
        [FI_LXOR] = RH_LOGICAL_XOR,
        [FI_BXOR] = RH_XOR,
        [FI_ATOMIC_READ] = RH_FETCH_ONLY,
        [FI_ATOMIC_WRITE] = RH_SWAP,
        [FI_CSWAP] = RH_COMPARE_SWAP,
        [FI_CSWAP_NE] = RH_SWAP_IF_UNEQUAL,
        [FI_CSWAP_LE] = RH_SWAP_IF_LESS_OR_EQUAL,
        [FI_CSWAP_LT] = RH_SWAP_IF_LESS,
        [FI_CSWAP_GE] = RH_SWAP_IF_GREATER_OR_EQUAL,
        [FI_CSWAP_GT] = RH_SWAP_IF_GREATER,
        [FI_MSWAP] = RH_MASKED_SWAP,
    };
    if ((size_t)type >= count_of(types) || (size_t)op >= count_of(kinds))
        return false;
    *accumulation = (struct accumulation){.kind = kinds[op], .type = types[type]};
    bool is_bitwise = op == FI_BOR || op == FI_BAND || op == FI_BXOR || op == FI_MSWAP;
    return (op >= FI_CSWAP) == (family == FI_COMPARE_ATOMIC) && (op != FI_ATOMIC_READ || family) &&
           (!is_bitwise || type < FI_FLOAT);
}

struct array {
    const struct fi_ioc *pieces;
    size_t count;
};

/* Returns SIZE_MAX if the array is invalid, or too long for any atomic. */
static size_t count_elements(struct array array)
{
    if (array.count > INFO_IOV_LIMIT || (array.count && !array.pieces))
        return SIZE_MAX;
    size_t sum = 0;
    for (const struct fi_ioc *piece = array.pieces; piece < array.pieces + array.count; piece++) {
        if (piece->count > RH_ACCUMULATE_MAX || (piece->count && !piece->addr))
            return SIZE_MAX;
        sum += piece->count;
    }
    return sum;
}

/* Returns the elements in one piece, which may be `room`. */
static const void *gather(struct array array, size_t width, char room[RH_ACCUMULATE_MAX])
{
    if (array.count == 1)
        return array.pieces->addr;
    char *to = room;
    for (size_t i = 0; i < array.count; i++)
        if (array.pieces[i].count)
            to = mempcpy(to, array.pieces[i].addr, array.pieces[i].count * width);
    return room;
}

struct call {
    uint64_t family;
    struct array expected;
    struct array results;
    uint64_t flags;
    bool silent;
};

static ssize_t start(struct fid_ep *fid, const struct fi_msg_atomic *message, const struct call *call)
{
    struct accumulation accumulation;
    if (!translate(call->family, message->datatype, message->op, &accumulation))
        return -FI_EOPNOTSUPP;
    const struct array operands = {message->msg_iov, message->iov_count};
    bool only_reads = message->op == FI_ATOMIC_READ;
    bool compares = call->family == FI_COMPARE_ATOMIC;
    size_t width = rh_type_size(accumulation.type);
    size_t count = accumulation.count = count_elements(only_reads ? call->results : operands);
    if (!count || count == SIZE_MAX || message->rma_iov_count != 1 || !message->rma_iov ||
        (call->family && count_elements(call->results) != count) ||
        (compares && count_elements(call->expected) != count))
        return -FI_EINVAL;
    if (count > RH_ACCUMULATE_MAX / width)
        return -FI_EMSGSIZE;
    if (call->flags & FI_REMOTE_CQ_DATA)
        return -FI_EBADFLAGS;

    char rooms[2][RH_ACCUMULATE_MAX];
    accumulation.operands = only_reads ? NULL : gather(operands, width, rooms[0]);
    accumulation.expected = compares ? gather(call->expected, width, rooms[1]) : NULL;
    struct iovec results[INFO_IOV_LIMIT];
    for (size_t i = 0; i < call->results.count; i++)
        results[i] = (struct iovec){call->results.pieces[i].addr, call->results.pieces[i].count * width};
    const struct transfer transfer = {
        .kind = FI_ATOMIC | (call->family ? FI_READ : FI_WRITE),
        .flags = call->flags,
        .silent = call->silent,
        .iov = results,
        .count = call->results.count,
        .address = message->addr,
        .context = message->context,
        .key = message->rma_iov->key,
        .offset = message->rma_iov->addr,
        .accumulation = &accumulation,
    };
    return transfer_start(ep_of(fid), &transfer);
}

static ssize_t update_message(struct fid_ep *fid, const struct fi_msg_atomic *message, uint64_t flags)
{
    return start(fid, message, &(struct call){.flags = flags});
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
    return start(fid, &message, &(struct call){.flags = FI_INJECT, .silent = true});
}

static ssize_t fetch_message(struct fid_ep *fid, const struct fi_msg_atomic *message, struct fi_ioc *results,
                             void **result_descriptors, size_t result_count, uint64_t flags)
{
    (void)result_descriptors;
    return start(fid, message,
                 &(struct call){FI_FETCH_ATOMIC, .results = {results, result_count}, .flags = flags});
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
    return start(fid, message,
                 &(struct call){
                     FI_COMPARE_ATOMIC, {expected, expected_count}, {results, result_count}, .flags = flags});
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
    struct accumulation accumulation;
    if ((flags && flags != FI_FETCH_ATOMIC && flags != FI_COMPARE_ATOMIC) ||
        !translate(flags, type, op, &accumulation))
        return -FI_EOPNOTSUPP;
    size_t width = rh_type_size(accumulation.type);
    *attr = (struct fi_atomic_attr){.count = RH_ACCUMULATE_MAX / width, .size = width};
    return 0;
}

static int query_count(struct fid_ep *fid, enum fi_datatype type, enum fi_op op, size_t *count,
                       uint64_t family)
{
    struct fi_atomic_attr attr = {0};
    int error = atomic_query(&ep_of(fid)->domain->fid, type, op, &attr, family);
    *count = attr.count;
    return error;
}

static int can_update(struct fid_ep *fid, enum fi_datatype type, enum fi_op op, size_t *count)
{
    return query_count(fid, type, op, count, 0);
}

static int can_fetch(struct fid_ep *fid, enum fi_datatype type, enum fi_op op, size_t *count)
{
    return query_count(fid, type, op, count, FI_FETCH_ATOMIC);
}

static int can_compare(struct fid_ep *fid, enum fi_datatype type, enum fi_op op, size_t *count)
{
    return query_count(fid, type, op, count, FI_COMPARE_ATOMIC);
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
    .readwritevalid = can_fetch,
    .compwritevalid = can_compare,
};
