/* These are the calls of fi_msg(3) and fi_tagged(3). No memory needs a descriptor. */
#include "core/transfer.h"

static ssize_t msg_start(struct fid_ep *fid, uint64_t way, const struct fi_msg *message, uint64_t flags,
                         bool silent)
{
    const struct transfer transfer = {
        .kind = FI_MSG | way,
        .flags = flags,
        .silent = silent,
        .iov = message->msg_iov,
        .count = message->iov_count,
        .address = message->addr,
        .context = message->context,
        .data = message->data,
    };
    return transfer_start(ep_of(fid), &transfer);
}

static ssize_t msg_recvmsg(struct fid_ep *fid, const struct fi_msg *message, uint64_t flags)
{
    return msg_start(fid, FI_RECV, message, flags, false);
}

static ssize_t msg_recvv(struct fid_ep *fid, const struct iovec *iov, void **descriptors, size_t count,
                         fi_addr_t source, void *context)
{
    const struct fi_msg message = {iov, descriptors, count, source, context, 0};
    return msg_recvmsg(fid, &message, ep_of(fid)->rx.flags);
}

static ssize_t msg_recv(struct fid_ep *fid, void *buffer, size_t capacity, void *descriptor, fi_addr_t source,
                        void *context)
{
    return msg_recvv(fid, &(struct iovec){buffer, capacity}, &descriptor, 1, source, context);
}

static ssize_t msg_sendmsg(struct fid_ep *fid, const struct fi_msg *message, uint64_t flags)
{
    return msg_start(fid, FI_SEND, message, flags, false);
}

static ssize_t msg_sendv(struct fid_ep *fid, const struct iovec *iov, void **descriptors, size_t count,
                         fi_addr_t target, void *context)
{
    const struct fi_msg message = {iov, descriptors, count, target, context, 0};
    return msg_sendmsg(fid, &message, ep_of(fid)->tx.flags);
}

static ssize_t msg_send(struct fid_ep *fid, const void *buffer, size_t length, void *descriptor,
                        fi_addr_t target, void *context)
{
    return msg_sendv(fid, &(struct iovec){(void *)buffer, length}, &descriptor, 1, target, context);
}

static ssize_t msg_senddata(struct fid_ep *fid, const void *buffer, size_t length, void *descriptor,
                            uint64_t data, fi_addr_t target, void *context)
{
    const struct iovec piece = {(void *)buffer, length};
    const struct fi_msg message = {&piece, &descriptor, 1, target, context, data};
    return msg_sendmsg(fid, &message, ep_of(fid)->tx.flags | FI_REMOTE_CQ_DATA);
}

static ssize_t msg_inject(struct fid_ep *fid, const void *buffer, size_t length, fi_addr_t target)
{
    const struct iovec piece = {(void *)buffer, length};
    const struct fi_msg message = {&piece, NULL, 1, target, NULL, 0};
    return msg_start(fid, FI_SEND, &message, FI_INJECT, true);
}

static ssize_t msg_injectdata(struct fid_ep *fid, const void *buffer, size_t length, uint64_t data,
                              fi_addr_t target)
{
    const struct iovec piece = {(void *)buffer, length};
    const struct fi_msg message = {&piece, NULL, 1, target, NULL, data};
    return msg_start(fid, FI_SEND, &message, FI_INJECT | FI_REMOTE_CQ_DATA, true);
}

struct fi_ops_msg msg_ops = {
    .size = sizeof msg_ops,
    .recv = msg_recv,
    .recvv = msg_recvv,
    .recvmsg = msg_recvmsg,
    .send = msg_send,
    .sendv = msg_sendv,
    .sendmsg = msg_sendmsg,
    .inject = msg_inject,
    .senddata = msg_senddata,
    .injectdata = msg_injectdata,
};

/* ---- Tagged messages ---- */

static ssize_t tagged_start(struct fid_ep *fid, uint64_t way, const struct fi_msg_tagged *message,
                            uint64_t flags, bool silent)
{
    const struct transfer transfer = {
        .kind = FI_TAGGED | way,
        .flags = flags,
        .silent = silent,
        .iov = message->msg_iov,
        .count = message->iov_count,
        .address = message->addr,
        .context = message->context,
        .data = message->data,
        .tag = message->tag,
        .ignore = message->ignore,
    };
    return transfer_start(ep_of(fid), &transfer);
}

static ssize_t tagged_recvmsg(struct fid_ep *fid, const struct fi_msg_tagged *message, uint64_t flags)
{
    return tagged_start(fid, FI_RECV, message, flags, false);
}

static ssize_t tagged_recvv(struct fid_ep *fid, const struct iovec *iov, void **descriptors, size_t count,
                            fi_addr_t source, uint64_t tag, uint64_t ignore, void *context)
{
    const struct fi_msg_tagged message = {iov, descriptors, count, source, tag, ignore, context, 0};
    return tagged_recvmsg(fid, &message, ep_of(fid)->rx.flags);
}

static ssize_t tagged_recv(struct fid_ep *fid, void *buffer, size_t capacity, void *descriptor,
                           fi_addr_t source, uint64_t tag, uint64_t ignore, void *context)
{
    return tagged_recvv(fid, &(struct iovec){buffer, capacity}, &descriptor, 1, source, tag, ignore, context);
}

static ssize_t tagged_sendmsg(struct fid_ep *fid, const struct fi_msg_tagged *message, uint64_t flags)
{
    return tagged_start(fid, FI_SEND, message, flags, false);
}

static ssize_t tagged_sendv(struct fid_ep *fid, const struct iovec *iov, void **descriptors, size_t count,
                            fi_addr_t target, uint64_t tag, void *context)
{
    const struct fi_msg_tagged message = {iov, descriptors, count, target, tag, 0, context, 0};
    return tagged_sendmsg(fid, &message, ep_of(fid)->tx.flags);
}

static ssize_t tagged_send(struct fid_ep *fid, const void *buffer, size_t length, void *descriptor,
                           fi_addr_t target, uint64_t tag, void *context)
{
    return tagged_sendv(fid, &(struct iovec){(void *)buffer, length}, &descriptor, 1, target, tag, context);
}

static ssize_t tagged_senddata(struct fid_ep *fid, const void *buffer, size_t length, void *descriptor,
                               uint64_t data, fi_addr_t target, uint64_t tag, void *context)
{
    const struct iovec piece = {(void *)buffer, length};
    const struct fi_msg_tagged message = {&piece, &descriptor, 1, target, tag, 0, context, data};
    return tagged_sendmsg(fid, &message, ep_of(fid)->tx.flags | FI_REMOTE_CQ_DATA);
}

static ssize_t tagged_inject(struct fid_ep *fid, const void *buffer, size_t length, fi_addr_t target,
                             uint64_t tag)
{
    const struct iovec piece = {(void *)buffer, length};
    const struct fi_msg_tagged message = {&piece, NULL, 1, target, tag, 0, NULL, 0};
    return tagged_start(fid, FI_SEND, &message, FI_INJECT, true);
}

static ssize_t tagged_injectdata(struct fid_ep *fid, const void *buffer, size_t length, uint64_t data,
                                 fi_addr_t target, uint64_t tag)
{
    const struct iovec piece = {(void *)buffer, length};
    const struct fi_msg_tagged message = {&piece, NULL, 1, target, tag, 0, NULL, data};
    return tagged_start(fid, FI_SEND, &message, FI_INJECT | FI_REMOTE_CQ_DATA, true);
}

struct fi_ops_tagged tagged_ops = {
    .size = sizeof tagged_ops,
    .recv = tagged_recv,
    .recvv = tagged_recvv,
    .recvmsg = tagged_recvmsg,
    .send = tagged_send,
    .sendv = tagged_sendv,
    .sendmsg = tagged_sendmsg,
    .inject = tagged_inject,
    .senddata = tagged_senddata,
    .injectdata = tagged_injectdata,
};
