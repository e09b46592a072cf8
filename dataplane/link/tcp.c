#include "dataplane/link/tcp.h"

#include "base/error.h"

#include <errno.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#ifndef TCP_RTO_MAX_MS
#define TCP_RTO_MAX_MS 44 /* since Linux 6.15 */
#endif

enum {
    LOCAL_BUFFER = 1 << 20,   /* within one host, more only pushes the bytes out of the cache */
    UNSENT_LIMIT = 256 << 10, /* so that a slow rail does not hoard fragments, nor delay what follows them */
    CONGESTION_NAME_MAX = 16,
};

static ssize_t tcp_read(struct link *link, const struct iovec *pieces, size_t count)
{
    return channel_read(&tcp_of(link)->channel, pieces, count);
}

ssize_t tcp_write(struct link *link, const struct iovec *pieces, size_t count)
{
    return channel_write(&tcp_of(link)->channel, pieces, count);
}

void tcp_await_room(struct link *link, bool wanted)
{
    struct tcp_link *tcp = tcp_of(link);
    poller_want_room(tcp->poller, &tcp->watch, wanted);
}

/* Bytes behind a closed window are not outstanding: the peer is merely slow, as long as its kernel answers
 * the window probes. That is why TCP_USER_TIMEOUT, which does not tell the two apart, is not used. */
struct link_health tcp_health(struct link *link)
{
    struct tcp_info info = {0};
    socklen_t length = sizeof info;
    if (getsockopt(tcp_of(link)->channel.fd, IPPROTO_TCP, TCP_INFO, &info, &length))
        return (struct link_health){.idle = true};
    bool idle = !info.tcpi_unacked && !info.tcpi_notsent_bytes;
    bool window_open = info.tcpi_snd_wnd >= info.tcpi_snd_mss;
    return (struct link_health){
        .delivered = info.tcpi_bytes_acked,
        .outstanding = !idle && (window_open || info.tcpi_probes > 1 || info.tcpi_retransmits > 1),
        .idle = idle,
        .silence = MIN(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) * MILLISECOND,
        .round_trip = MIN(info.tcpi_min_rtt, info.tcpi_rtt) * MICROSECOND,
        .retransmits = info.tcpi_total_retrans,
    };
}

static int get_option(int fd, int level, int name)
{
    int value = 0;
    socklen_t length = sizeof value;
    getsockopt(fd, level, name, &value, &length);
    return value;
}

void tcp_describe(struct link *link, struct text *text)
{
    int fd = tcp_of(link)->channel.fd;
    char congestion[CONGESTION_NAME_MAX + 1] = "";
    socklen_t length = CONGESTION_NAME_MAX;
    getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, congestion, &length);
    text_add(text, "send buffer %d, receive buffer %d, congestion %s, nodelay %s, keepalive %s",
             get_option(fd, SOL_SOCKET, SO_SNDBUF), get_option(fd, SOL_SOCKET, SO_RCVBUF), congestion,
             get_option(fd, IPPROTO_TCP, TCP_NODELAY) ? "on" : "off",
             get_option(fd, SOL_SOCKET, SO_KEEPALIVE) ? "on" : "off");
}

void tcp_close(struct link *link)
{
    struct tcp_link *tcp = tcp_of(link);
    poller_remove(tcp->poller, &tcp->watch);
    channel_close(&tcp->channel);
    free(tcp);
}

static const struct link_kind tcp_kind = {
    .name = "tcp",
    .read = tcp_read,
    .write = tcp_write,
    .await_room = tcp_await_room,
    .health = tcp_health,
    .describe = tcp_describe,
    .close = tcp_close,
};

/* The rail works without any one of these, so a kernel that lacks one is not an error. */
static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

static bool set_congestion(int fd, const char *name)
{
    return setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name, (socklen_t)strlen(name)) == 0;
}

/* An idle rail is probed by the kernels alone, which wakes neither process. */
static void watch_path(int fd, const struct settings *settings)
{
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, settings->timeouts.peer >= 4 * SECOND ? 2 : 1);
    set_option(fd, IPPROTO_TCP, TCP_RTO_MAX_MS, 1000);
    set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_LIMIT);
}

static void tune(const struct channel *channel, const struct settings *settings, const struct logger *log)
{
    int fd = channel->fd;
    size_t automatic = channel->path.same_host ? LOCAL_BUFFER : 0;
    size_t send_buffer = settings->tcp.send_buffer ? settings->tcp.send_buffer : automatic;
    size_t receive_buffer = settings->tcp.receive_buffer ? settings->tcp.receive_buffer : automatic;
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, settings->tcp.nodelay);
    if (send_buffer)
        set_option(fd, SOL_SOCKET, SO_SNDBUF, (int)send_buffer);
    if (receive_buffer)
        set_option(fd, SOL_SOCKET, SO_RCVBUF, (int)receive_buffer);
    if (!channel->path.same_host)
        watch_path(fd, settings);

    /* Within one host nothing is congested, and pacing would only cost. */
    if (!settings->tcp.congestion && channel->path.same_host)
        set_congestion(fd, "reno");
    if (settings->tcp.congestion && !set_congestion(fd, settings->tcp.congestion))
        log_warn(log,
                 "tcp.congestion: cannot use \"%s\" (%s); net.ipv4.tcp_allowed_congestion_control lists the "
                 "choices",
                 settings->tcp.congestion, errno_text(errno));
}

struct link *tcp_link_open(struct poller *poller, const struct settings *settings, const struct logger *log,
                           struct channel *channel)
{
    struct tcp_link *tcp = malloc(sizeof *tcp);
    if (tcp)
        *tcp = (struct tcp_link){
            .link = {.kind = &tcp_kind, .path = channel->path},
            .channel = *channel,
            .poller = poller,
            .watch = {.link = &tcp->link, .fd = channel->fd},
        };
    if (!tcp || !poller_add(poller, &tcp->watch)) {
        channel_close(channel);
        free(tcp);
        return NULL;
    }
    tune(channel, settings, log);
    return &tcp->link;
}
