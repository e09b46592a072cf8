/* The link over a handed-over TCP channel. */
#pragma once

#include "base/log.h"
#include "config/settings.h"
#include "dataplane/link/poller.h"

/* Takes over the channel, sets its options and adds it to the poll set. On failure the channel is closed, and
 * the result is NULL with errno set. */
struct link *tcp_link_open(struct poller *poller, const struct settings *settings, const struct logger *log,
                           struct channel *channel);

/* ---- For the link in tls.h, which is this one with another way to read ---- */

struct tcp_link {
    struct link link;
    struct channel channel;
    struct poller *poller;
    struct watch watch;
};

static inline struct tcp_link *tcp_of(struct link *link)
{
    return CONTAINER_OF(link, struct tcp_link, link);
}

ssize_t tcp_write(struct link *link, const struct iovec *pieces, size_t count);
void tcp_await_room(struct link *link, bool wanted);
struct link_health tcp_health(struct link *link);
void tcp_keep_alive(struct link *link);
void tcp_describe(struct link *link, struct text *text);
void tcp_close(struct link *link);
