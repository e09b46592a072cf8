/* The calls of fi_msg(3). No memory needs a descriptor. */
#include "transfer.h"

static ssize_t start(struct fid_ep *fid, uint64_t way, const struct fi_msg *message, uint64_t flags,
                     bool silent)
{
    const struct transfer transfer = {
        .kind = FI_MSG | way,
        .flags = flags,
        .silent = silent,
        .pieces = message->msg_iov,
        .count = message->iov_count,
        .address = message->addr,
        .context = message->context,
        .data = message->data,
    };
    return transfer_start(endpoint_of(fid), &transfer);
}

static ssize_t receive_message(struct fid_ep *fid, const struct fi_msg *message, uint64_t flags)
{
    return start(fid, FI_RECV, message, flags, false);
}

static ssize_t receive_pieces(struct fid_ep *fid, const struct iovec *pieces, void **descriptors,
                              size_t count, fi_addr_t source, void *context)
{
    const struct fi_msg message = {pieces, descriptors, count, source, context, 0};
    return receive_message(fid, &message, endpoint_of(fid)->receive.flags);
}

static ssize_t receive_buffer(struct fid_ep *fid, void *buffer, size_t capacity, void *descriptor,
                              fi_addr_t source, void *context)
{
    return receive_pieces(fid, &(struct iovec){buffer, capacity}, &descriptor, 1, source, context);
}

static ssize_t send_message(struct fid_ep *fid, const struct fi_msg *message, uint64_t flags)
{
    return start(fid, FI_SEND, message, flags, false);
}

static ssize_t send_pieces(struct fid_ep *fid, const struct iovec *pieces, void **descriptors, size_t count,
                           fi_addr_t target, void *context)
{
    const struct fi_msg message = {pieces, descriptors, count, target, context, 0};
    return send_message(fid, &message, endpoint_of(fid)->transmit.flags);
}

static ssize_t send_buffer(struct fid_ep *fid, const void *buffer, size_t length, void *descriptor,
                           fi_addr_t target, void *context)
{
    return send_pieces(fid, &(struct iovec){(void *)buffer, length}, &descriptor, 1, target, context);
}

static ssize_t send_with_data(struct fid_ep *fid, const void *buffer, size_t length, void *descriptor,
                              uint64_t data, fi_addr_t target, void *context)
{
    const struct iovec piece = {(void *)buffer, length};
    const struct fi_msg message = {&piece, &descriptor, 1, target, context, data};
    return send_message(fid, &message, endpoint_of(fid)->transmit.flags | FI_REMOTE_CQ_DATA);
}

static ssize_t inject(struct fid_ep *fid, const void *buffer, size_t length, fi_addr_t target)
{
    const struct iovec piece = {(void *)buffer, length};
    const struct fi_msg message = {&piece, NULL, 1, target, NULL, 0};
    return start(fid, FI_SEND, &message, FI_INJECT, true);
}

static ssize_t inject_with_data(struct fid_ep *fid, const void *buffer, size_t length, uint64_t data,
                                fi_addr_t target)
{
    const struct iovec piece = {(void *)buffer, length};
    const struct fi_msg message = {&piece, NULL, 1, target, NULL, data};
    return start(fid, FI_SEND, &message, FI_INJECT | FI_REMOTE_CQ_DATA, true);
}

struct fi_ops_msg untagged_ops = {
    .size = sizeof untagged_ops,
    .recv = receive_buffer,
    .recvv = receive_pieces,
    .recvmsg = receive_message,
    .send = send_buffer,
    .sendv = send_pieces,
    .sendmsg = send_message,
    .inject = inject,
    .senddata = send_with_data,
    .injectdata = inject_with_data,
};
