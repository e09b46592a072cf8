/* These copy what a transfer points to, for transfers that outlast their call. */
#include "core/transfer.h"

#include <stdlib.h>

void transfer_gather(const struct transfer *transfer, void *to)
{
    for (size_t i = 0; i < transfer->count; i++)
        if (transfer->iov[i].iov_len)
            to = mempcpy(to, transfer->iov[i].iov_base, transfer->iov[i].iov_len);
}

void transfer_scatter(const struct transfer *transfer, const void *from)
{
    const char *next = from;
    for (size_t i = 0; i < transfer->count; next += transfer->iov[i++].iov_len)
        if (transfer->iov[i].iov_len)
            memcpy(transfer->iov[i].iov_base, next, transfer->iov[i].iov_len);
}

struct saved_transfer {
    struct transfer transfer;
    struct accumulation accumulation;
    struct iovec iov[]; /* Injected data or an atomic's arrays follow. */
};

struct transfer *transfer_save(const struct transfer *transfer, size_t length)
{
    const struct accumulation *accumulation = transfer->accumulation;
    bool injects = transfer->flags & FI_INJECT && !accumulation && !(transfer->kind & FI_READ);
    size_t array = accumulation ? accumulation->count * rh_type_size(accumulation->type) : 0;
    size_t pieces = MAX(transfer->count, 1);
    struct saved_transfer *saved =
        malloc(sizeof *saved + pieces * sizeof *saved->iov + (injects ? length : 2 * array));
    if (!saved)
        return NULL;
    char *bytes = (char *)(saved->iov + pieces);
    saved->transfer = *transfer;
    saved->transfer.iov = saved->iov;
    for (size_t i = 0; i < transfer->count; i++)
        saved->iov[i] = transfer->iov[i];
    if (injects) {
        transfer_gather(transfer, bytes);
        *saved->iov = (struct iovec){bytes, length};
        saved->transfer.count = 1;
    } else if (accumulation) {
        saved->accumulation = *accumulation;
        saved->transfer.accumulation = &saved->accumulation;
        if (accumulation->operands)
            saved->accumulation.operands = memcpy(bytes, accumulation->operands, array);
        if (accumulation->expected)
            saved->accumulation.expected = memcpy(bytes + array, accumulation->expected, array);
    }
    return &saved->transfer;
}
