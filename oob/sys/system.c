#include "oob/sys/system.h"

#include "base/random.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>

static nanos read_clock(struct platform *platform)
{
    (void)platform;
    return clock_now();
}

static void ring(evutil_socket_t fd, short events, void *argument)
{
    (void)fd;
    (void)events;
    struct platform *platform = argument;
    platform->alarm(platform->owner);
}

/* Even an alarm that is due goes through a timeout, so that sockets that are ready come first. */
static void set_alarm(struct platform *platform, nanos at)
{
    nanos wait = (MAX(at - clock_now(), 0) + MICROSECOND - 1) / MICROSECOND;
    struct timeval delay = {.tv_sec = wait / 1000000, .tv_usec = wait % 1000000};
    if (event_add(system_of(platform)->alarm, &delay))
        event_active(system_of(platform)->alarm, EV_TIMEOUT, 0);
}

static int fill_random(struct platform *platform, void *bytes, size_t length)
{
    (void)platform;
    return random_fill(bytes, length) ? 0 : -errno;
}

static int list_interfaces(struct platform *platform, struct interfaces *interfaces)
{
    (void)platform;
    return interfaces_list(interfaces);
}

static struct blob *share(struct platform *platform, const void *bytes, size_t length)
{
    (void)platform;
    return blob_copy(bytes, length);
}

static void destroy(struct platform *platform)
{
    event_free(system_of(platform)->alarm);
    tls_rules_free(system_of(platform)->tls_rules);
    free(platform);
}

static const struct platform_calls calls = {
    .now = read_clock,
    .set_alarm = set_alarm,
    .random = fill_random,
    .interfaces = list_interfaces,
    .watch_interfaces = interfaces_watch,
    .share = share,
    .resolve = resolver_start,
    .resolve_cancel = resolver_cancel,
    .resolve_now = resolver_block,
    .listen = socket_listen,
    .listen_unix_domain = socket_listen_unix_domain,
    .inherit = socket_inherit,
    .accept = socket_accept,
    .connect = socket_connect,
    .watch = socket_watch,
    .read = socket_read,
    .write = socket_write,
    .close = socket_close,
    .in_transit = socket_in_transit,
    .segment_size = socket_segment_size,
    .lacks_segment = socket_lacks_segment,
    .start_tls = socket_start_tls,
    .shake_tls = socket_shake_tls,
    .prove_user = socket_prove_user,
    .check_user = socket_check_user,
    .hand_over = socket_hand_over,
    .open_udp = udp_open,
    .open_ud = ud_open,
    .destroy = destroy,
};

struct platform *platform_new(struct event_base *loop)
{
    struct system *system = calloc(1, sizeof *system);
    if (!system)
        return NULL;
    system->platform.calls = &calls;
    system->loop = loop;
    if (host_describe(&system->platform.host))
        system->alarm = evtimer_new(loop, ring, system);
    if (!system->alarm) {
        free(system);
        return NULL;
    }
    return &system->platform;
}
