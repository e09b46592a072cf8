#include "ends.h"

#include "world.h"

#include <errno.h>
#include <stdlib.h>

enum { PORT = 7000, GREETING_MAX = 16 * 1024 };

/* ---- Messages ---- */

/* 251 is prime, so a segment that is out of place shows. */
static void fill(uint8_t *bytes, size_t length, uint64_t number)
{
    for (size_t i = 0; i < MIN(length, 251); i++)
        bytes[i] = (uint8_t)(number + i);
    for (size_t done = 251; done < length; done *= 2)
        memcpy(bytes + done, bytes, MIN(done, length - done));
}

void end_send(struct end *end, size_t length)
{
    struct blob *message = blob_new(length);
    fill(message->bytes, length, end->sent++);
    end->lengths = end->lengths * 31 + length;
    end->connection->calls->send(end->connection, message);
    blob_release(message);
}

static void on_received(void *owner, const uint8_t *bytes, size_t length)
{
    struct end *end = owner;
    struct blob *expected = blob_new(length);
    fill(expected->bytes, length, end->received++);
    bool intact = !memcmp(expected->bytes, bytes, length);
    blob_release(expected);
    end->lengths_received = end->lengths_received * 31 + length;
    SIM_CHECK(end->ends->sim, intact && end->connection && !end->ended);
}

void end_close(struct end *end)
{
    end->connection->calls->close(end->connection);
    end->connection = NULL;
}

static void on_ended(void *owner, int error)
{
    struct end *end = owner;
    sim_trace(end->ends->sim, "the connection of %s ends with %d", end->host->name, error);
    SIM_CHECK(end->ends->sim, !end->ended);
    end->ended = true;
    end->error = error;
    end_close(end);
}

void ends_settle(struct ends *ends, nanos limit)
{
    struct end *one = &ends->dialler;
    struct end *other = &ends->callee;
    SIM_AWAIT(ends->sim, limit, one->received == other->sent && other->received == one->sent);
    SIM_CHECK(ends->sim, one->lengths == other->lengths_received && other->lengths == one->lengths_received);
}

/* ---- Connecting ---- */

static struct socket_calls calls_for(const struct end *end)
{
    const struct platform_calls *calls = end->process->calls;
    return end->socket->calls ? *end->socket->calls
                              : (struct socket_calls){calls->watch, calls->read, calls->write, calls->close};
}

static void begin_handshake(struct end *end)
{
    static uint8_t bytes[GREETING_MAX];
    size_t length = end->ends->info.greeting_bytes;
    fill(bytes, length, 0);
    end->has_greeted = true;
    SIM_CHECK(end->ends->sim,
              calls_for(end).write(end->socket, &(struct iovec){bytes, length}, 1) == (ssize_t)length);
    calls_for(end).watch(end->socket, SOCKET_READABLE);
}

static void adopt(struct end *end)
{
    struct seal_keys keys = {.of_dialler = {1}, .of_callee = {2}, .encrypt = end->ends->info.encrypt};
    if (end->demux)
        datagram_conn_seal(end->socket, &keys);
    end->connection = end->demux ? datagram_conn_connection(end->socket, &end->connections)
                                 : tcp_connection_new(&end->timers, end->socket, &end->connections);
    end->socket = NULL;
    end->connection->received = on_received;
    end->connection->ended = on_ended;
    end->connection->owner = end;
}

static void on_ready(void *owner)
{
    struct end *end = owner;
    if (end == &end->ends->dialler && !end->has_greeted) {
        begin_handshake(end);
        return;
    }
    uint8_t bytes[GREETING_MAX];
    ssize_t moved = calls_for(end).read(end->socket, bytes, end->ends->info.greeting_bytes - end->greeted);
    SIM_CHECK(end->ends->sim, moved > 0 || moved == -EAGAIN);
    for (ssize_t i = 0; i < moved; i++)
        SIM_CHECK(end->ends->sim, bytes[i] == end->greeted++ % 251);
    if (end->greeted < end->ends->info.greeting_bytes)
        return;
    if (!end->has_greeted)
        begin_handshake(end);
    adopt(end);
}

static void take_socket(struct end *end, struct socket *socket, unsigned events)
{
    SIM_CHECK(end->ends->sim, !end->socket && !end->connection);
    end->socket = socket;
    socket->ready = on_ready;
    socket->owner = end;
    calls_for(end).watch(socket, events);
}

static void on_called(void *owner, struct socket *socket)
{
    take_socket(owner, socket, SOCKET_READABLE);
}

static void on_call(void *owner)
{
    struct ends *ends = owner;
    struct socket *socket = NULL;
    if (!ends->callee.process->calls->accept(ends->listener, &socket))
        on_called(&ends->callee, socket);
}

/* Only one call, whatever late copies of it there are. */
static enum call_decision decide(void *owner, struct datagram_path *path)
{
    (void)path;
    const struct end *end = owner;
    return end->has_greeted ? CALL_REFUSE : CALL_ACCEPT;
}

struct ends *ends_connect(struct ends *ends)
{
    struct end *dialler = &ends->dialler;
    struct socket *socket = NULL;
    struct connect_params params = {.to = ends->callee.path.remote};
    SIM_CHECK(ends->sim,
              !(dialler->demux ? demux_connect(dialler->demux, &ends->callee.path, &socket)
                               : dialler->process->calls->connect(dialler->process, &params, &socket)));
    take_socket(dialler, socket, SOCKET_WRITABLE);
    SIM_AWAIT(ends->sim, 60 * SECOND, dialler->connection && ends->callee.connection);
    return ends;
}

/* ---- The processes ---- */

static void open_hub(struct end *end, size_t mtu)
{
    struct platform *process = end->process;
    struct datagram_socket *datagram_socket = NULL;
    if (end->ends->info.transport == CONTROL_UDP) {
        process->calls->open_udp(process, &end->path.remote, mtu, &datagram_socket);
    } else {
        sim_set_fabric(end->host, mtu);
        process->calls->open_ud(process, &(struct settings){.ud.qkey = 1}, &datagram_socket, NULL);
        end->path = (struct datagram_path){.ib = datagram_socket->ib};
    }
    SIM_CHECK(end->ends->sim, !demux_new(&end->timers, datagram_socket,
                                         &(struct demux_owner){decide, on_called, end}, &end->demux));
}

static void start(struct ends *ends, struct end *end, const char *name, const char *subnet, size_t mtu)
{
    end->ends = ends;
    end->host = sim_add_host(ends->sim, name);
    sim_add_address(end->host, "e0", subnet, 0);
    end->path.remote = address_with_port(end->host->addresses[1].interface.address, PORT);
    end->process = sim_add_process(end->host, 1024);
    end->process->stall_timeout = ENDS_PATIENCE;
    timers_init(&end->timers, end->process);
    list_init(&end->connections);
    if (ends->info.transport != CONTROL_TCP)
        open_hub(end, mtu ? mtu : 1024);
}

struct ends *ends_new(uint64_t seed, const struct ends_plan *info)
{
    struct ends *ends = sim_allocate(sizeof *ends);
    ends->sim = sim_new(seed);
    ends->info = *info;
    ends->info.greeting_bytes = info->greeting_bytes ? info->greeting_bytes : 100;
    sim_set_weather(ends->sim, info->weather);
    start(ends, &ends->dialler, "dialler", "10.0.0.1/24", info->mtus[0]);
    start(ends, &ends->callee, "callee", "10.0.0.2/24", info->mtus[1]);
    struct platform *process = ends->callee.process;
    if (info->transport == CONTROL_TCP) {
        process->calls->listen(process, &ends->callee.path.remote, NULL, &ends->listener);
        ends->listener->ready = on_call;
        ends->listener->owner = ends;
        process->calls->watch(ends->listener, SOCKET_READABLE);
    }
    return ends;
}

void end_exit(struct end *end, bool crash)
{
    if (!end->process)
        return;
    if (crash)
        sim_mute(end->process);
    if (end == &end->ends->callee && end->ends->listener)
        end->process->calls->close(end->ends->listener);
    if (end->socket)
        calls_for(end).close(end->socket);
    list_for_each (connection, &end->connections, struct connection, node)
        connection->calls->destroy(connection);
    demux_free(end->demux);
    end->process->calls->destroy(end->process);
    end->process = NULL;
}

void ends_free(struct ends *ends)
{
    end_exit(&ends->dialler, true);
    end_exit(&ends->callee, true);
    sim_free(ends->sim);
    free(ends);
}
