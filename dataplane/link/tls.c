/* The channel seals and unseals. What is left to do here is that a session reads ahead, and so may hold input
 * of which epoll knows nothing. */
#include "dataplane/link/tls.h"

static void mark_ready_if_input(struct tcp_link *tcp)
{
    if (channel_holds_input(&tcp->channel))
        poller_mark_ready(tcp->poller, &tcp->watch);
}

static ssize_t read_and_mark_ready(struct link *link, const struct iovec *pieces, size_t count)
{
    tls_allow_unchecked(tcp_of(link)->channel.tls, !link->reads_into_region);
    ssize_t moved = channel_read(&tcp_of(link)->channel, pieces, count);
    mark_ready_if_input(tcp_of(link));
    return moved;
}

static void describe(struct link *link, struct text *text)
{
    text_add(text, TLS_DESCRIPTION ", ");
    tcp_describe(link, text);
}

static const struct link_kind tls_kind = {
    .name = "tcp",
    .read = read_and_mark_ready,
    .write = tcp_write,
    .await_room = tcp_await_room,
    .health = tcp_health,
    .keep_alive = tcp_keep_alive,
    .describe = describe,
    .close = tcp_close,
};

/* The first frames may have come together with the handshake's last message. */
struct link *tls_link_open(struct poller *poller, struct record_spares *spares,
                           const struct settings *settings, const struct logger *log, struct channel *channel)
{
    struct link *link = tcp_link_open(poller, settings, log, channel);
    if (!link)
        return NULL;
    link->kind = &tls_kind;
    tls_share_buffers(tcp_of(link)->channel.tls, spares);
    mark_ready_if_input(tcp_of(link));
    return link;
}
