/* These are the calls of fi_rma(3). */
#include "core/transfer.h"

static ssize_t start(struct fid_ep *fid, uint64_t way, const struct fi_msg_rma *message, uint64_t flags,
                     bool silent)
{
    if (message->rma_iov_count != 1 || !message->rma_iov)
        return -FI_EINVAL;
    const struct transfer transfer = {
        .kind = FI_RMA | way,
        .flags = flags,
        .silent = silent,
        .iov = message->msg_iov,
        .count = message->iov_count,
        .address = message->addr,
        .context = message->context,
        .data = message->data,
        .key = message->rma_iov->key,
        .offset = message->rma_iov->addr,
    };
    return transfer_start(ep_of(fid), &transfer);
}

/* Only these calls state the remote length, and they must not reach beyond it. */
static ssize_t start_message(struct fid_ep *fid, uint64_t way, const struct fi_msg_rma *message,
                             uint64_t flags)
{
    size_t length = 0;
    for (size_t i = 0; message->msg_iov && i < message->iov_count; i++)
        length += message->msg_iov[i].iov_len;
    return message->rma_iov && length > message->rma_iov->len ? -FI_EINVAL
                                                              : start(fid, way, message, flags, false);
}

static ssize_t read_message(struct fid_ep *fid, const struct fi_msg_rma *message, uint64_t flags)
{
    return start_message(fid, FI_READ, message, flags);
}

static ssize_t rma_readv(struct fid_ep *fid, const struct iovec *iov, void **descriptors, size_t count,
                         fi_addr_t source, uint64_t offset, uint64_t key, void *context)
{
    const struct fi_rma_iov remote = {.addr = offset, .key = key};
    const struct fi_msg_rma message = {iov, descriptors, count, source, &remote, 1, context, 0};
    return start(fid, FI_READ, &message, ep_of(fid)->tx.flags & ~FI_INJECT, false);
}

static ssize_t read_buffer(struct fid_ep *fid, void *buffer, size_t length, void *descriptor,
                           fi_addr_t source, uint64_t offset, uint64_t key, void *context)
{
    return rma_readv(fid, &(struct iovec){buffer, length}, &descriptor, 1, source, offset, key, context);
}

static ssize_t write_message(struct fid_ep *fid, const struct fi_msg_rma *message, uint64_t flags)
{
    return start_message(fid, FI_WRITE, message, flags);
}

static ssize_t rma_writev(struct fid_ep *fid, const struct iovec *iov, void **descriptors, size_t count,
                          fi_addr_t target, uint64_t offset, uint64_t key, void *context)
{
    const struct fi_rma_iov remote = {.addr = offset, .key = key};
    const struct fi_msg_rma message = {iov, descriptors, count, target, &remote, 1, context, 0};
    return start(fid, FI_WRITE, &message, ep_of(fid)->tx.flags, false);
}

static ssize_t write_buffer(struct fid_ep *fid, const void *buffer, size_t length, void *descriptor,
                            fi_addr_t target, uint64_t offset, uint64_t key, void *context)
{
    return rma_writev(fid, &(struct iovec){(void *)buffer, length}, &descriptor, 1, target, offset, key,
                      context);
}

static ssize_t write_with_data(struct fid_ep *fid, const void *buffer, size_t length, void *descriptor,
                               uint64_t data, fi_addr_t target, uint64_t offset, uint64_t key, void *context)
{
    const struct iovec piece = {(void *)buffer, length};
    const struct fi_rma_iov remote = {offset, length, key};
    const struct fi_msg_rma message = {&piece, &descriptor, 1, target, &remote, 1, context, data};
    return start(fid, FI_WRITE, &message, ep_of(fid)->tx.flags | FI_REMOTE_CQ_DATA, false);
}

static ssize_t inject(struct fid_ep *fid, const void *buffer, size_t length, fi_addr_t target,
                      uint64_t offset, uint64_t key)
{
    const struct iovec piece = {(void *)buffer, length};
    const struct fi_rma_iov remote = {offset, length, key};
    const struct fi_msg_rma message = {&piece, NULL, 1, target, &remote, 1, NULL, 0};
    return start(fid, FI_WRITE, &message, FI_INJECT, true);
}

static ssize_t inject_with_data(struct fid_ep *fid, const void *buffer, size_t length, uint64_t data,
                                fi_addr_t target, uint64_t offset, uint64_t key)
{
    const struct iovec piece = {(void *)buffer, length};
    const struct fi_rma_iov remote = {offset, length, key};
    const struct fi_msg_rma message = {&piece, NULL, 1, target, &remote, 1, NULL, data};
    return start(fid, FI_WRITE, &message, FI_INJECT | FI_REMOTE_CQ_DATA, true);
}

struct fi_ops_rma rma_ops = {
    .size = sizeof rma_ops,
    .read = read_buffer,
    .readv = rma_readv,
    .readmsg = read_message,
    .write = write_buffer,
    .writev = rma_writev,
    .writemsg = write_message,
    .inject = inject,
    .writedata = write_with_data,
    .injectdata = inject_with_data,
};
