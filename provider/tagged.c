/* The calls of fi_tagged(3). No memory needs a descriptor. */
#include "transfer.h"

static ssize_t start(struct fid_ep *fid, uint64_t way, const struct fi_msg_tagged *message, uint64_t flags,
                     bool silent)
{
    const struct transfer transfer = {
        .kind = FI_TAGGED | way,
        .flags = flags,
        .silent = silent,
        .pieces = message->msg_iov,
        .count = message->iov_count,
        .address = message->addr,
        .context = message->context,
        .data = message->data,
        .tag = message->tag,
        .ignore = message->ignore,
    };
    return transfer_start(endpoint_of(fid), &transfer);
}

static ssize_t receive_message(struct fid_ep *fid, const struct fi_msg_tagged *message, uint64_t flags)
{
    return start(fid, FI_RECV, message, flags, false);
}

static ssize_t receive_pieces(struct fid_ep *fid, const struct iovec *pieces, void **descriptors,
                              size_t count, fi_addr_t source, uint64_t tag, uint64_t ignore, void *context)
{
    const struct fi_msg_tagged message = {pieces, descriptors, count, source, tag, ignore, context, 0};
    return receive_message(fid, &message, endpoint_of(fid)->receive.flags);
}

static ssize_t receive_buffer(struct fid_ep *fid, void *buffer, size_t capacity, void *descriptor,
                              fi_addr_t source, uint64_t tag, uint64_t ignore, void *context)
{
    return receive_pieces(fid, &(struct iovec){buffer, capacity}, &descriptor, 1, source, tag, ignore,
                          context);
}

static ssize_t send_message(struct fid_ep *fid, const struct fi_msg_tagged *message, uint64_t flags)
{
    return start(fid, FI_SEND, message, flags, false);
}

static ssize_t send_pieces(struct fid_ep *fid, const struct iovec *pieces, void **descriptors, size_t count,
                           fi_addr_t target, uint64_t tag, void *context)
{
    const struct fi_msg_tagged message = {pieces, descriptors, count, target, tag, 0, context, 0};
    return send_message(fid, &message, endpoint_of(fid)->transmit.flags);
}

static ssize_t send_buffer(struct fid_ep *fid, const void *buffer, size_t length, void *descriptor,
                           fi_addr_t target, uint64_t tag, void *context)
{
    return send_pieces(fid, &(struct iovec){(void *)buffer, length}, &descriptor, 1, target, tag, context);
}

static ssize_t send_with_data(struct fid_ep *fid, const void *buffer, size_t length, void *descriptor,
                              uint64_t data, fi_addr_t target, uint64_t tag, void *context)
{
    const struct iovec piece = {(void *)buffer, length};
    const struct fi_msg_tagged message = {&piece, &descriptor, 1, target, tag, 0, context, data};
    return send_message(fid, &message, endpoint_of(fid)->transmit.flags | FI_REMOTE_CQ_DATA);
}

static ssize_t inject(struct fid_ep *fid, const void *buffer, size_t length, fi_addr_t target, uint64_t tag)
{
    const struct iovec piece = {(void *)buffer, length};
    const struct fi_msg_tagged message = {&piece, NULL, 1, target, tag, 0, NULL, 0};
    return start(fid, FI_SEND, &message, FI_INJECT, true);
}

static ssize_t inject_with_data(struct fid_ep *fid, const void *buffer, size_t length, uint64_t data,
                                fi_addr_t target, uint64_t tag)
{
    const struct iovec piece = {(void *)buffer, length};
    const struct fi_msg_tagged message = {&piece, NULL, 1, target, tag, 0, NULL, data};
    return start(fid, FI_SEND, &message, FI_INJECT | FI_REMOTE_CQ_DATA, true);
}

struct fi_ops_tagged tagged_ops = {
    .size = sizeof tagged_ops,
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
