/* The platform that a simulated process runs on. */
#include "base/text.h"
#include "world.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Longer than a socket takes to wake its owner, since a real loop too turns to sockets before timers. */
#define ALARM_LAG (5 * MICROSECOND)

struct resolution {
    struct sim_process *process;
    struct sim_event event;
    struct resolved resolved;
    resolved_fn *done;
    void *owner;
};

static nanos read_clock(struct platform *platform)
{
    return process_of(platform)->sim->now;
}

static void ring(void *owner)
{
    struct sim_process *process = owner;
    if (process->stopped)
        return;
    process->alarm_at = NEVER;
    process->sim->counters.wakes++;
    process->platform.alarm(process->platform.owner);
}

static void set_alarm(struct platform *platform, nanos at)
{
    struct sim_process *process = process_of(platform);
    process->alarm_at = at;
    sim_schedule(process->sim, &process->alarm, MAX(at - process->sim->now, 0) + ALARM_LAG);
}

static int fill_random(struct platform *platform, void *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        ((uint8_t *)bytes)[i] = (uint8_t)sim_random(process_of(platform)->sim, 256);
    return 0;
}

static int list_interfaces(struct platform *platform, struct interfaces *interfaces)
{
    struct sim_host *host = process_of(platform)->host;
    interfaces->count = host->address_count;
    interfaces->items = sim_allocate(host->address_count * sizeof *interfaces->items);
    for (size_t i = 0; i < host->address_count; i++)
        interfaces->items[i] = host->addresses[i].interface;
    return 0;
}

static struct blob *share(struct platform *platform, const void *bytes, size_t length)
{
    struct sim *sim = process_of(platform)->sim;
    if (!sim->shared || sim->shared->length != length || memcmp(sim->shared->bytes, bytes, length) != 0) {
        blob_release(sim->shared);
        sim->shared = blob_copy(bytes, length);
    }
    return sim->shared ? blob_hold(sim->shared) : NULL;
}

static void resolve_now(struct platform *platform, const char *name, struct resolved *resolved)
{
    *resolved = (struct resolved){.failure = "Name or service not known"};
    list_for_each (host, &process_of(platform)->sim->hosts, struct sim_host, node)
        if (!strcmp(host->name, name) && host->resolves_to.length)
            *resolved = (struct resolved){.count = 1, .addresses = {host->resolves_to}};
}

static void answer(void *owner)
{
    struct resolution *resolution = owner;
    if (resolution->process->stopped) {
        sim_schedule(resolution->process->sim, &resolution->event, 100 * MILLISECOND);
        return;
    }
    resolution->done(resolution->owner, &resolution->resolved);
    free(resolution);
}

static int resolve(struct platform *platform, const char *name, resolved_fn *done, void *owner,
                   struct resolution **resolution)
{
    struct sim_process *process = process_of(platform);
    struct resolution *made = sim_allocate(sizeof *made);
    *made = (struct resolution){process, {.fire = answer, .owner = made}, .done = done, .owner = owner};
    resolve_now(platform, name, &made->resolved);
    sim_schedule(process->sim, &made->event, (nanos)sim_random(process->sim, 20 * MILLISECOND));
    *resolution = made;
    return 0;
}

static void resolve_cancel(struct resolution *resolution)
{
    sim_cancel(resolution->process->sim, &resolution->event);
    free(resolution);
}

static int inherit(struct platform *platform, int fd, struct socket **listener)
{
    (void)platform;
    (void)fd;
    (void)listener;
    return -EBADF;
}

/* Nobody listens in on this network, so its streams stay plain at any level. */
static int start_tls(struct socket *socket, const uint8_t secret[TLS_SECRET_BYTES], bool dialler)
{
    (void)socket;
    (void)secret;
    (void)dialler;
    return 0;
}

static int shake_tls(struct socket *socket)
{
    (void)socket;
    return 0;
}

/* All its processes are one user's. */
static int prove_user(struct platform *platform, const char *token, struct socket **proof)
{
    (void)platform;
    (void)token;
    *proof = NULL;
    return 0;
}

static int check_user(struct socket *socket, const char *token)
{
    (void)socket;
    (void)token;
    return 0;
}

static void destroy(struct platform *platform)
{
    struct sim_process *process = process_of(platform);
    SIM_CHECK(process->sim, process->open_sockets == 0 && process->tracks == 0);
    sim_cancel(process->sim, &process->alarm);
    map_free(&process->channels);
    free(process);
}

static const struct platform_calls calls = {
    .now = read_clock,
    .set_alarm = set_alarm,
    .random = fill_random,
    .interfaces = list_interfaces,
    .watch_interfaces = stream_watch_interfaces,
    .share = share,
    .resolve = resolve,
    .resolve_cancel = resolve_cancel,
    .resolve_now = resolve_now,
    .listen = stream_listen,
    .inherit = inherit,
    .accept = stream_accept,
    .connect = stream_connect,
    .watch = stream_watch,
    .read = stream_read,
    .write = stream_write,
    .close = stream_close,
    .in_transit = stream_in_transit,
    .segment_size = stream_segment_size,
    .lacks_segment = stream_lacks_segment,
    .start_tls = start_tls,
    .shake_tls = shake_tls,
    .prove_user = prove_user,
    .check_user = check_user,
    .hand_over = stream_hand_over,
    .open_udp = carrier_open_udp,
    .open_ud = carrier_open_ud,
    .destroy = destroy,
};

struct platform *sim_add_process(struct sim_host *host, size_t descriptor_limit)
{
    struct sim_process *process = sim_allocate(sizeof *process);
    process->platform.calls = &calls;
    process->platform.host = (struct host_facts){.machine = host->number,
                                                 .network = host->number,
                                                 .cpus = {0xff},
                                                 .descriptor_limit = descriptor_limit};
    text_copy(process->platform.host.name, HOST_LABEL_MAX, host->name);
    process->sim = host->sim;
    process->host = host;
    process->alarm = (struct sim_event){.fire = ring, .owner = process};
    process->alarm_at = NEVER;
    return &process->platform;
}

void sim_stop(struct platform *platform, bool stopped)
{
    struct sim_process *process = process_of(platform);
    process->stopped = stopped;
    if (process->alarm_at != NEVER)
        set_alarm(platform, process->alarm_at);
    streams_stir(process->host);
    carriers_stir(process->host);
}

void sim_mute(struct platform *process)
{
    process_of(process)->dead = true;
}

bool sim_is_stopped(const struct platform *process)
{
    return process_of(process)->stopped;
}

size_t sim_open_sockets(const struct platform *process)
{
    return process_of(process)->open_sockets;
}
