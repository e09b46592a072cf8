/* TCP, as much as a program can see of it: connecting with a backlog, delay, split reads, a window, an end of
 * stream, resets, and giving up after silence. A stream lives on after close() until its last bytes and its
 * end have been delivered. */
#include "base/text.h"
#include "world.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define RETRANSMIT (200 * MILLISECOND)
#define ORPHAN_PATIENCE (10 * SECOND)

/* Beyond BUFFERED_MAX in all sockets, large writes wait, as they do when a kernel runs short. */
enum { WINDOW = 256 * 1024, LARGE_WRITE = 32 * 1024, BUFFERED_MAX = 32 * 1024 * 1024 };

enum { FULL_SEGMENT = 1448 };

enum state { WATCHING_INTERFACES, LISTENING, CONNECTING, OPEN, BROKEN };

struct stream {
    struct socket socket;
    struct list node; /* in its host */
    struct sim *sim;
    struct sim_host *host;
    struct sim_process *process; /* NULL before it is accepted, and after it is closed */
    enum state state;
    bool closed;
    int error;
    unsigned watched;
    int descriptor;
    struct sim_event wake;
    struct sim_event transmit;
    struct list starved;

    char device[RH_INTERFACE_MAX]; /* of a listener */
    struct list backlog;           /* its head, or a node in it */

    struct sim_path path;
    struct stream *other; /* NULL if that end has forgotten the connection */
    nanos stall_timeout;
    nanos silent_since;
    bool silenced; /* for good, whatever its path does */
    size_t window;
    size_t segment;
    bool lacks_segment; /* a large one has vanished, and a short one after it has not */
    uint64_t written;
    uint64_t acknowledged;

    /* What the other end has written. The first `arrived` bytes are here, and the rest on their way. */
    uint8_t *input;
    size_t length;
    size_t arrived;
    bool at_end;
};

static struct stream *inside(struct socket *socket)
{
    return CONTAINER_OF(socket, struct stream, socket);
}

static nanos latency(struct sim *sim)
{
    nanos usual = 20 * MICROSECOND + (nanos)sim_random(sim, 100 * MICROSECOND);
    return sim_random(sim, 50) ? usual : 40 * usual;
}

static size_t room(const struct stream *stream)
{
    size_t used = stream->other ? MAX(stream->other->length, stream->written - stream->acknowledged) : 0;
    return stream->window - MIN(used, stream->window);
}

static bool is_ready(const struct stream *stream)
{
    bool readable =
        stream->state == LISTENING ? !list_empty(&stream->backlog) : stream->arrived || stream->at_end;
    bool writable = stream->state == OPEN && room(stream) && list_empty(&stream->starved);
    return (stream->watched && stream->state == BROKEN) ||
           (readable && (stream->watched & SOCKET_READABLE)) ||
           (writable && (stream->watched & SOCKET_WRITABLE));
}

static void notify(struct stream *stream)
{
    if (stream && stream->process && !stream->wake.place && is_ready(stream))
        sim_schedule(stream->sim, &stream->wake, MICROSECOND);
}

static void wake(void *owner)
{
    struct stream *stream = owner;
    if (stream->process->stopped || !is_ready(stream))
        return;
    notify(stream);
    stream->sim->counters.wakes++;
    stream->socket.ready(stream->socket.owner);
}

static void stir(struct stream *stream)
{
    if (stream && stream->state == OPEN && !stream->transmit.place)
        sim_schedule(stream->sim, &stream->transmit, latency(stream->sim));
}

/* Drops input from the front, or with `from_back` what has not arrived. */
static void discard(struct stream *stream, size_t length, bool from_back)
{
    struct sim *sim = stream->sim;
    stream->length -= length;
    sim->buffered -= length;
    if (!from_back && length) {
        stream->arrived -= length;
        memmove(stream->input, stream->input + length, stream->length);
    }
    if (!stream->length) {
        free(stream->input);
        stream->input = NULL;
    }
    if (sim->buffered < BUFFERED_MAX / 2)
        for (struct stream *starved; (starved = list_pop(&sim->starved, struct stream, starved));)
            notify(starved);
}

/* Bytes on their way are lost in both directions. The other end learns of it when a packet gets through. */
static void sever(struct stream *stream)
{
    struct stream *other = stream->other;
    discard(stream, stream->length - stream->arrived, true);
    stream->other = NULL;
    if (!other)
        return;
    discard(other, other->length - other->arrived, true);
    other->other = NULL;
    stir(other);
}

static void stream_free(struct stream *stream)
{
    sever(stream);
    discard(stream, stream->length, false);
    sim_cancel(stream->sim, &stream->transmit);
    list_remove(&stream->node);
    list_remove(&stream->backlog);
    list_remove(&stream->starved);
    free(stream);
}

static void break_off(struct stream *stream, int error)
{
    if (stream->closed) {
        stream_free(stream);
        return;
    }
    sever(stream);
    sim_cancel(stream->sim, &stream->transmit);
    stream->state = BROKEN;
    stream->error = error;
    notify(stream);
}

static void transmit(void *owner);

static struct stream *stream_new(struct sim_host *host, enum state state)
{
    struct stream *stream = sim_allocate(sizeof *stream);
    *stream = (struct stream){.sim = host->sim, .host = host, .state = state, .silent_since = NEVER};
    stream->window = WINDOW;
    stream->wake = (struct sim_event){.fire = wake, .owner = stream};
    stream->transmit = (struct sim_event){.fire = transmit, .owner = stream};
    list_init(&stream->backlog);
    list_init(&stream->starved);
    list_append(state == LISTENING ? &host->listeners : &host->streams, &stream->node);
    return stream;
}

static bool overlaps(const struct address *one, const struct address *other)
{
    return one->port == other->port && one->length == other->length &&
           (address_same(one, other) || address_is_wildcard(one) || address_is_wildcard(other));
}

/* One that is bound to the device goes before one that is bound to none. */
static struct stream *find_listener(struct sim_host *host, const struct address *at, const char *device)
{
    struct stream *unbound = NULL;
    list_for_each (listener, &host->listeners, struct stream, node) {
        if (!overlaps(&listener->socket.local, at))
            continue;
        if (!*listener->device)
            unbound = listener;
        else if (!device || !strcmp(listener->device, device))
            return listener;
    }
    return unbound;
}

static void arrive(struct stream *dialler)
{
    struct sim_address *admin_socket = dialler->path.to;
    struct stream *listener =
        find_listener(admin_socket->host, &dialler->socket.remote, admin_socket->interface.name);
    if (!listener) {
        break_off(dialler, ECONNREFUSED);
        return;
    }
    struct stream *callee = stream_new(admin_socket->host, OPEN);
    callee->socket = (struct socket){.local = dialler->socket.remote, .remote = dialler->socket.local};
    callee->path = (struct sim_path){admin_socket, dialler->path.from};
    callee->stall_timeout = listener->process->platform.stall_timeout;
    callee->segment = dialler->segment;
    callee->other = dialler;
    dialler->other = callee;
    dialler->state = OPEN;
    list_append(&listener->backlog, &callee->backlog);
    notify(listener);
    notify(dialler);
}

static void trip(struct stream *stream)
{
    static const char *const words[] = {"is reset", "is reset at the far end alone", "falls silent"};
    struct sim *sim = stream->sim;
    struct stream *other = stream->other;
    enum sim_break how = sim->tripwires[0].how;
    memmove(sim->tripwires, sim->tripwires + 1, --sim->tripwire_count * sizeof *sim->tripwires);
    sim_trace(sim, "the connection from %s to %s %s", address_format(&stream->socket.local).text,
              address_format(&stream->socket.remote).text, words[how]);
    stream->silenced = how != SIM_RESET;
    other->silenced = how != SIM_RESET;
    stir(stream);
    if (how == SIM_SILENCE)
        stir(other);
    else
        break_off(other, ECONNRESET);
}

/* Moves some bytes to the other end. False if they met a tripwire. */
static bool carry(struct stream *stream)
{
    struct sim *sim = stream->sim;
    struct stream *other = stream->other;
    size_t pending = other->length - other->arrived;
    size_t length = pending > 1 && !sim_random(sim, 8) ? 1 + sim_random(sim, pending) : pending;
    bool trips = sim->tripwire_count && sim->tripwires[0].bytes < length;
    other->arrived += trips ? sim->tripwires[0].bytes : length;
    notify(other);
    if (trips)
        trip(stream);
    else if (sim->tripwire_count)
        sim->tripwires[0].bytes -= length;
    return !trips;
}

static void deliver(struct stream *stream)
{
    struct stream *other = stream->other;
    if (!carry(stream))
        return;
    stream->acknowledged = stream->written - (other->length - other->arrived);
    notify(stream);
    if (other->arrived < other->length) {
        stir(stream);
    } else if (stream->closed) {
        other->at_end = true;
        stream_free(stream);
    }
    notify(other);
}

static bool is_filtered(struct stream *stream)
{
    const struct sim_address *admin_socket = stream->path.to;
    size_t pending = stream->other ? stream->other->length - stream->other->arrived : 0;
    bool too_large =
        pending && admin_socket->segment_max && MIN(pending, stream->segment) > admin_socket->segment_max;
    stream->lacks_segment =
        too_large && pending > stream->segment && pending % stream->segment <= admin_socket->segment_max;
    return too_large ||
           (pending && admin_socket->flow_max && stream->acknowledged + pending > admin_socket->flow_max);
}

static void transmit(void *owner)
{
    struct stream *stream = owner;
    struct sim *sim = stream->sim;
    bool barred = stream->state == CONNECTING && stream->path.to && stream->path.to->host != stream->host &&
                  stream->path.to->host->drops_new_calls;
    bool gets_there = !barred && !stream->silenced && sim_passes(stream->path) && !is_filtered(stream);
    if (!gets_there || !sim_passes((struct sim_path){stream->path.to, stream->path.from})) {
        if (gets_there && stream->other && !carry(stream))
            return;
        stream->silent_since = MIN(stream->silent_since, sim->now);
        nanos stall_timeout = stream->closed ? ORPHAN_PATIENCE : stream->stall_timeout;
        if (stall_timeout && sim->now >= stream->silent_since + stall_timeout)
            break_off(stream, ETIMEDOUT);
        else
            sim_schedule(sim, &stream->transmit, stream->state == CONNECTING ? SECOND : RETRANSMIT);
        return;
    }
    stream->silent_since = NEVER;
    if (stream->state == CONNECTING)
        arrive(stream);
    else if (stream->other)
        deliver(stream);
    else if (!stream->at_end || stream->closed)
        break_off(stream, ECONNRESET);
}

/* ---- The platform's calls ---- */

static bool is_full(const struct sim_process *process)
{
    return process->open_sockets >= process->platform.host.descriptor_limit;
}

static int give(struct sim_process *process, struct stream *stream, struct socket **socket)
{
    stream->process = process;
    process->open_sockets++;
    *socket = &stream->socket;
    return 0;
}

static uint16_t next_port(struct sim_host *host)
{
    host->last_port = host->last_port == UINT16_MAX ? 32768 : (uint16_t)(host->last_port + 1);
    return host->last_port;
}

int stream_listen(struct platform *platform, const struct address *at, const char *device,
                  struct socket **listener)
{
    struct sim_process *process = process_of(platform);
    struct address local = address_with_port(*at, at->port ? at->port : next_port(process->host));
    const struct stream *rival = find_listener(process->host, &local, device);
    if (rival && (!device || rival->process != process))
        return -EADDRINUSE;
    struct stream *stream = stream_new(process->host, LISTENING);
    stream->socket.local = local;
    text_copy(stream->device, sizeof stream->device, device ? device : "");
    return give(process, stream, listener);
}

int stream_accept(struct socket *listener, struct socket **socket)
{
    struct sim_process *process = inside(listener)->process;
    if (is_full(process))
        return -EMFILE;
    struct stream *stream = list_pop(&inside(listener)->backlog, struct stream, backlog);
    return stream ? give(process, stream, socket) : -EAGAIN;
}

int stream_connect(struct platform *platform, const struct connect_params *params, struct socket **socket)
{
    struct sim_process *process = process_of(platform);
    struct sim_path path = sim_route(process->host, params);
    if (is_full(process) || !path.from)
        return is_full(process) ? -EMFILE : -ENETUNREACH;
    struct stream *stream = stream_new(process->host, CONNECTING);
    struct address source = params->from.length ? params->from : path.from->interface.address;
    do
        source.port = next_port(process->host);
    while (source.port == params->to.port);
    stream->socket = (struct socket){.local = source, .remote = params->to};
    stream->path = path;
    stream->stall_timeout = platform->stall_timeout;
    stream->segment = params->segment ? params->segment : FULL_SEGMENT;
    process->sim->counters.connects++;
    sim_schedule(process->sim, &stream->transmit, 2 * latency(process->sim));
    return give(process, stream, socket);
}

int stream_watch_interfaces(struct platform *platform, struct socket **socket)
{
    return give(process_of(platform), stream_new(process_of(platform)->host, WATCHING_INTERFACES), socket);
}

bool stream_in_transit(struct socket *socket)
{
    return inside(socket)->acknowledged < inside(socket)->written;
}

size_t stream_segment_size(struct socket *socket)
{
    return inside(socket)->segment;
}

bool stream_lacks_segment(struct socket *socket)
{
    const struct stream *stream = inside(socket);
    return stream->lacks_segment || (stream->other && stream->other->lacks_segment);
}

int stream_watch(struct socket *socket, unsigned events)
{
    inside(socket)->watched = events;
    notify(inside(socket));
    return 0;
}

ssize_t stream_read(struct socket *socket, void *bytes, size_t capacity)
{
    struct stream *stream = inside(socket);
    size_t length = MIN(capacity, stream->arrived);
    if (!length)
        return stream->at_end ? 0 : stream->state == BROKEN ? -stream->error : -EAGAIN;
    memcpy(bytes, stream->input, length);
    discard(stream, length, false);
    notify(stream->other);
    return (ssize_t)length;
}

static void append(struct stream *to, const struct iovec *pieces, size_t length)
{
    uint8_t *input = realloc(to->input, to->length + length);
    if (!input)
        abort();
    to->input = input;
    to->sim->buffered += length;
    for (; length; pieces++) {
        size_t part = MIN(length, pieces->iov_len);
        if (part)
            memcpy(input + to->length, pieces->iov_base, part);
        to->length += part;
        length -= part;
    }
}

ssize_t stream_write(struct socket *socket, const struct iovec *pieces, size_t count)
{
    struct stream *stream = inside(socket);
    struct sim *sim = stream->sim;
    if (stream->state != OPEN)
        return stream->state == BROKEN ? -stream->error : -EAGAIN;
    size_t length = 0;
    for (size_t i = 0; i < count; i++)
        length += pieces[i].iov_len;
    length = MIN(length, room(stream));
    bool starved = length > LARGE_WRITE && sim->buffered > BUFFERED_MAX;
    if (starved)
        list_append_once(&sim->starved, &stream->starved);
    if (!length || starved)
        return -EAGAIN;
    if (stream->other)
        append(stream->other, pieces, length);
    stream->written += length;
    sim->counters.writes++;
    sim->counters.bytes += length;
    stir(stream);
    return (ssize_t)length;
}

/* With input unread, closing resets the connection, and so loses what was on its way. */
void stream_close(struct socket *socket)
{
    struct stream *stream = inside(socket);
    stream->process->open_sockets--;
    map_remove(&stream->process->channels, map_key((uint64_t)stream->descriptor, 0));
    sim_cancel(stream->sim, &stream->wake);
    stream->process = NULL;
    stream->closed = true;
    if (stream->state == LISTENING)
        for (struct stream *waiting; (waiting = list_pop(&stream->backlog, struct stream, backlog));)
            stream_free(waiting);
    if (stream->state == OPEN && stream->other && !stream->arrived)
        stir(stream);
    else
        stream_free(stream);
}

void stream_hand_over(struct socket *socket, struct channel *channel)
{
    struct stream *stream = inside(socket);
    stream->watched = 0;
    stream->stall_timeout = 0;
    stream->descriptor = ++stream->process->last_descriptor;
    if (!map_put(&stream->process->channels, map_key((uint64_t)stream->descriptor, 0), stream))
        abort();
    channel->fd = stream->descriptor;
    channel->tls = NULL;
}

struct socket *sim_channel(struct platform *process, int fd, nanos stall_timeout)
{
    struct stream *stream = map_get(&process_of(process)->channels, map_key((uint64_t)fd, 0));
    SIM_CHECK(process_of(process)->sim, stream != NULL);
    stream->stall_timeout = stall_timeout;
    return &stream->socket;
}

void sim_set_patience(struct socket *socket, nanos stall_timeout)
{
    inside(socket)->stall_timeout = stall_timeout;
    stir(inside(socket));
}

void sim_set_window(struct socket *socket, size_t bytes)
{
    inside(socket)->window = bytes;
}

struct sim_delivery sim_delivery(struct socket *socket)
{
    const struct stream *stream = inside(socket);
    nanos now = stream->sim->now;
    return (struct sim_delivery){stream->written, stream->acknowledged, now - MIN(stream->silent_since, now)};
}

/* ---- Faults ---- */

void streams_stir(struct sim_host *host)
{
    list_for_each (listener, &host->listeners, struct stream, node)
        notify(listener);
    list_for_each (stream, &host->streams, struct stream, node) {
        notify(stream);
        stir(stream);
        stir(stream->other);
    }
}

void streams_readdress(struct sim_host *host, const struct address *gone)
{
    list_for_each (stream, &host->streams, struct stream, node) {
        if (stream->state == WATCHING_INTERFACES) {
            append(stream, &(struct iovec){"", 1}, 1);
            stream->arrived++;
        } else if (address_same(&stream->socket.local, gone)) {
            stream->silenced = true;
            if (stream->other)
                stream->other->silenced = true;
        }
    }
    streams_stir(host);
}

void sim_reset(struct sim_host *host, unsigned percent)
{
    sim_trace(host->sim, "%s resets %u%% of its connections", host->name, percent);
    list_for_each (stream, &host->streams, struct stream, node)
        if (stream->state == OPEN && sim_random(host->sim, 100) < percent)
            break_off(stream, ECONNRESET);
}

void streams_free(struct sim_host *host)
{
    for (struct stream *stream; (stream = list_pop(&host->streams, struct stream, node));)
        stream_free(stream);
}
