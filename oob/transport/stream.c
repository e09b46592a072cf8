/* Control messages on a stream: each is a 32-bit length and that many bytes. A length of all ones, with no
 * bytes, is a heartbeat. That is needed only where a proxy answers the kernel's keepalives. */
#include "base/cursor.h"
#include "oob/transport/connection.h"

#include <errno.h>
#include <stdlib.h>

enum { PREFIX_BYTES = 4, READ_AT_LEAST = 4096, READS_PER_TURN = 8, MESSAGES_PER_WRITE = 16 };
enum { BEATS_PER_TIMEOUT = 4 };

static const size_t HEARTBEAT = UINT32_MAX;

struct queued {
    struct list node;
    struct blob *message;
    uint8_t prefix[PREFIX_BYTES];
};

struct tcp_connection {
    struct connection connection;
    const struct platform_calls *platform;
    struct socket *socket;
    struct timer timer;
    struct timer heartbeat;
    unsigned silent_beats;
    bool ended;
    int error;

    struct list queue;
    size_t written; /* of the first in the queue */

    uint8_t *input; /* NULL between messages, so that an idle connection holds no buffer */
    size_t input_length;
    size_t input_capacity;
};

static struct tcp_connection *inside(struct connection *connection)
{
    return CONTAINER_OF(connection, struct tcp_connection, connection);
}

/* Takes `length` bytes off the front of the queue. */
static void dequeue(struct tcp_connection *self, size_t length)
{
    self->connection.backlog -= length;
    self->written += length;
    list_for_each (queued, &self->queue, struct queued, node) {
        if (self->written < PREFIX_BYTES + queued->message->length)
            return;
        self->written -= PREFIX_BYTES + queued->message->length;
        list_remove(&queued->node);
        blob_release(queued->message);
        free(queued);
    }
}

static void end(struct tcp_connection *self, int error)
{
    self->ended = true;
    self->error = self->error ? self->error : error;
    self->platform->watch(self->socket, 0);
    timer_soon(&self->timer);
}

static size_t add_piece(struct iovec *piece, uint8_t *bytes, size_t length, size_t *skip)
{
    size_t skipped = MIN(*skip, length);
    *skip -= skipped;
    *piece = (struct iovec){bytes + skipped, length - skipped};
    return piece->iov_len > 0;
}

static ssize_t write_some(struct tcp_connection *self)
{
    struct iovec pieces[2 * MESSAGES_PER_WRITE];
    size_t count = 0;
    size_t skip = self->written;
    list_for_each (queued, &self->queue, struct queued, node) {
        if (count + 2 > COUNT_OF(pieces))
            break;
        count += add_piece(&pieces[count], queued->prefix, PREFIX_BYTES, &skip);
        count += add_piece(&pieces[count], queued->message->bytes, queued->message->length, &skip);
    }
    return self->platform->write(self->socket, pieces, count);
}

/* After a failed write the reading goes on, since the peer's last words may be waiting. */
static void flush(struct tcp_connection *self)
{
    while (self->connection.backlog) {
        ssize_t moved = self->error ? -self->error : write_some(self);
        if (moved == -EAGAIN)
            break;
        if (moved < 0)
            self->error = (int)-moved;
        dequeue(self, moved < 0 ? self->connection.backlog : (size_t)moved);
    }
    unsigned events =
        (self->connection.closed ? 0 : SOCKET_READABLE) | (self->connection.backlog ? SOCKET_WRITABLE : 0);
    int error = self->platform->watch(self->socket, events);
    if (error || !events || self->error == ENOMEM || self->error == ENOBUFS)
        end(self, -error);
}

static void enqueue(struct tcp_connection *self, size_t stated_length, struct blob *message)
{
    if (self->ended)
        return;
    struct queued *queued = message->length <= CONTROL_MESSAGE_MAX ? malloc(sizeof *queued) : NULL;
    if (!queued) {
        end(self, ENOMEM);
        return;
    }
    struct cursor prefix = cursor_over(queued->prefix, PREFIX_BYTES);
    cursor_put(&prefix, stated_length, PREFIX_BYTES);
    queued->message = blob_hold(message);
    bool idle = list_empty(&self->queue);
    list_append(&self->queue, &queued->node);
    self->connection.backlog += PREFIX_BYTES + message->length;
    if (idle)
        flush(self);
}

static void send_message(struct connection *connection, struct blob *message)
{
    enqueue(inside(connection), message->length, message);
}

static void deliver(struct tcp_connection *self)
{
    struct cursor rest = cursor_over(self->input, self->input_length);
    while (!self->connection.closed) {
        struct cursor next = rest;
        size_t length = cursor_get(&next, PREFIX_BYTES);
        if (length == HEARTBEAT) {
            rest = next;
            continue;
        }
        const uint8_t *message = cursor_skip(&next, length);
        if (length > CONTROL_MESSAGE_MAX)
            end(self, EMSGSIZE);
        if (!message)
            break;
        rest = next;
        self->connection.received(self->connection.owner, message, length);
    }
    if (rest.at != self->input)
        memmove(self->input, rest.at, rest.left);
    self->input_length = rest.left;
}

/* The buffer grows with what has come, not with what a length promises. */
static bool make_room(struct tcp_connection *self, size_t room)
{
    if (self->input_capacity - self->input_length >= room)
        return true;
    size_t capacity = 2 * self->input_length + room;
    uint8_t *input = realloc(self->input, capacity);
    if (!input)
        return false;
    self->input = input;
    self->input_capacity = capacity;
    return true;
}

static void take_in(struct tcp_connection *self)
{
    for (unsigned turn = 0; turn < READS_PER_TURN && !self->connection.closed && !self->ended; turn++) {
        if (!make_room(self, (size_t)READ_AT_LEAST << turn)) {
            end(self, ENOMEM);
            return;
        }
        size_t room = self->input_capacity - self->input_length;
        ssize_t moved = self->platform->read(self->socket, self->input + self->input_length, room);
        if (moved <= 0 && moved != -EAGAIN)
            end(self, (int)-moved);
        if (moved <= 0)
            return;
        self->silent_beats = 0;
        self->input_length += (size_t)moved;
        deliver(self);
        if ((size_t)moved < room)
            return;
    }
}

static void on_ready(void *owner)
{
    struct tcp_connection *self = owner;
    if (self->connection.backlog)
        flush(self);
    take_in(self);
    if (!self->input_length) {
        free(self->input);
        self->input = NULL;
        self->input_capacity = 0;
    }
}

static void destroy(struct connection *connection)
{
    struct tcp_connection *self = inside(connection);
    dequeue(self, connection->backlog);
    list_remove(&connection->node);
    timer_stop(&self->timer);
    timer_stop(&self->heartbeat);
    self->platform->close(self->socket);
    free(self->input);
    free(self);
}

static void after_end(void *owner)
{
    struct tcp_connection *self = owner;
    if (self->connection.closed)
        destroy(&self->connection);
    else
        self->connection.ended(self->connection.owner, self->error);
}

static void beat(void *owner)
{
    struct tcp_connection *self = owner;
    struct timers *timers = self->heartbeat.timers;
    if (self->ended || self->connection.closed)
        return;
    if (self->silent_beats++ == BEATS_PER_TIMEOUT) {
        end(self, ETIMEDOUT);
        return;
    }
    struct blob *empty = self->connection.backlog ? NULL : blob_new(0);
    if (empty)
        enqueue(self, HEARTBEAT, empty);
    blob_release(empty);
    timer_set(&self->heartbeat, timers_now(timers) + timers->platform->stall_timeout / BEATS_PER_TIMEOUT);
}

static void close_connection(struct connection *connection)
{
    struct tcp_connection *self = inside(connection);
    connection->closed = true;
    if (self->ended)
        timer_soon(&self->timer);
    else
        flush(self);
}

static bool in_transit(struct connection *connection)
{
    struct tcp_connection *self = inside(connection);
    return self->platform->in_transit(self->socket);
}

static const struct connection_calls calls = {send_message, close_connection, destroy, NULL, in_transit};

struct connection *tcp_connection_new(struct timers *timers, struct socket *socket, struct list *all)
{
    struct tcp_connection *self = calloc(1, sizeof *self);
    if (!self) {
        timers->platform->calls->close(socket);
        return NULL;
    }
    self->connection.calls = &calls;
    self->connection.key = socket->key;
    self->platform = timers->platform->calls;
    self->socket = socket;
    socket->ready = on_ready;
    socket->owner = self;
    list_append(all, &self->connection.node);
    list_init(&self->queue);
    timer_init(&self->timer, timers, after_end, self);
    timer_init(&self->heartbeat, timers, beat, self);
    if (socket->proxied)
        timer_soon(&self->heartbeat);
    flush(self);
    return &self->connection;
}
