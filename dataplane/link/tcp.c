#include "dataplane/link/tcp.h"

#include "base/descriptor.h"
#include "base/error.h"

#include <errno.h>
#include <limits.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdatomic.h>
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
    /* Before Linux 5.4 the window is not told, but bytes are in flight only if it was open. */
    bool has_window = length >= offsetof(struct tcp_info, tcpi_snd_wnd) + sizeof info.tcpi_snd_wnd;
    bool window_open = has_window ? info.tcpi_snd_wnd >= info.tcpi_snd_mss : info.tcpi_unacked > 0;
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

/* The rail works without any one of these, so a kernel that lacks one is not an error. */
static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

void tcp_keep_alive(struct link *link)
{
    set_option(tcp_of(link)->channel.fd, SOL_SOCKET, SO_KEEPALIVE, 1);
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
    .keep_alive = tcp_keep_alive,
    .describe = tcp_describe,
    .close = tcp_close,
};

static bool set_congestion(int fd, const char *name)
{
    return setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name, (socklen_t)strlen(name)) == 0;
}

/* With tcp_keep_alive(), an idle rail is probed by the kernels alone, which wakes neither process. */
static void watch_path(int fd, const struct settings *settings)
{
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, settings->timeouts.peer >= 4 * SECOND ? 2 : 1);
    set_option(fd, IPPROTO_TCP, TCP_RTO_MAX_MS, 1000);
    set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_LIMIT);
}

/* The kernel cuts a size to its limit in silence, unless the process is privileged. Any size also ends its
 * own tuning, which may go further, so one that would be cut is better not set. */
static bool set_buffer(int fd, int name, int forced_name, size_t size)
{
    int value = (int)MIN(size, INT_MAX / 2);
    if (!size || !setsockopt(fd, SOL_SOCKET, forced_name, &value, sizeof value))
        return true;
    int trial = descriptor_socket(AF_UNIX, SOCK_STREAM);
    set_option(trial, SOL_SOCKET, name, value);
    bool fits = trial < 0 || get_option(trial, SOL_SOCKET, name) / 2 >= value;
    descriptor_close(trial);
    if (fits)
        set_option(fd, SOL_SOCKET, name, value);
    return fits;
}

static void warn_of_buffer(const struct logger *log, const char *setting, const char *limit)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&warned))
        log_warn(log, "%s is more than %s allows, so the kernel goes on sizing the buffers", setting, limit);
}

static void size_buffers(const struct channel *channel, const struct settings *settings,
                         const struct logger *log)
{
    size_t automatic = channel->path.same_host ? LOCAL_BUFFER : 0;
    size_t send = settings->tcp.send_buffer;
    size_t receive = settings->tcp.receive_buffer;
    if (!set_buffer(channel->fd, SO_SNDBUF, SO_SNDBUFFORCE, send ? send : automatic) && send)
        warn_of_buffer(log, "tcp.send_buffer", "net.core.wmem_max");
    if (!set_buffer(channel->fd, SO_RCVBUF, SO_RCVBUFFORCE, receive ? receive : automatic) && receive)
        warn_of_buffer(log, "tcp.receive_buffer", "net.core.rmem_max");
}

static void tune(const struct channel *channel, const struct settings *settings, const struct logger *log)
{
    int fd = channel->fd;
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, settings->tcp.nodelay);
    size_buffers(channel, settings, log);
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
