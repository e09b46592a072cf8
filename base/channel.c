#include "base/channel.h"

#include "base/compiler.h"
#include "base/descriptor.h"

#include <errno.h>
#include <sys/socket.h>

/* A single piece goes by recv() or send(), which spare the kernel the copy of a message header. */

ssize_t channel_read(const struct channel *channel, const struct iovec *pieces, size_t count)
{
    if (channel->tls)
        return tls_read(channel->tls, pieces, count);
    struct msghdr message = {.msg_iov = (struct iovec *)pieces, .msg_iovlen = count};
    ssize_t moved = count == 1 ? recv(channel->fd, pieces->iov_base, pieces->iov_len, MSG_DONTWAIT)
                               : recvmsg(channel->fd, &message, MSG_DONTWAIT);
    return moved < 0 ? -errno : moved;
}

NOINLINE ssize_t channel_write(const struct channel *channel, const struct iovec *pieces, size_t count)
{
    if (channel->tls)
        return tls_write(channel->tls, pieces, count);
    const int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
    struct msghdr message = {.msg_iov = (struct iovec *)pieces, .msg_iovlen = count};
    ssize_t moved = count == 1 ? send(channel->fd, pieces->iov_base, pieces->iov_len, flags)
                               : sendmsg(channel->fd, &message, flags);
    return moved < 0 ? -errno : moved;
}

void channel_close(struct channel *channel)
{
    tls_free(channel->tls);
    channel->tls = NULL;
    descriptor_close(channel->fd);
    channel->fd = -1;
}
