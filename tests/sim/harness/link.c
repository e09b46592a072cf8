/* The data plane's link over simulated TCP. Each has a window of its own, so rails differ in speed. */
#include "node.h"
#include "world.h"

#include <errno.h>
#include <stdlib.h>

#define KEEPALIVE (3 * SECOND)

struct sim_link {
    struct link link;
    struct node *node;
    struct socket *socket;
    const struct platform_calls *calls;
    nanos round_trip;
    bool wants_room;
};

static struct sim_link *inside(struct link *link)
{
    return CONTAINER_OF(link, struct sim_link, link);
}

static ssize_t read_pieces(struct link *link, const struct iovec *pieces, size_t count)
{
    struct sim_link *own = inside(link);
    if (own->node->resets_rails)
        return -ECONNRESET;
    ssize_t total = 0;
    for (size_t i = 0; i < count; i++) {
        ssize_t got = own->calls->read(own->socket, pieces[i].iov_base, pieces[i].iov_len);
        if (got <= 0)
            return total ? total : got;
        total += got;
        if ((size_t)got < pieces[i].iov_len)
            break;
    }
    return total;
}

static ssize_t write_pieces(struct link *link, const struct iovec *pieces, size_t count)
{
    struct sim_link *own = inside(link);
    return own->node->resets_rails ? -ECONNRESET : own->calls->write(own->socket, pieces, count);
}

static void await_room(struct link *link, bool wanted)
{
    struct sim_link *own = inside(link);
    own->wants_room = wanted;
    own->calls->watch(own->socket, SOCKET_READABLE | (wanted ? SOCKET_WRITABLE : 0));
}

static struct link_health health(struct link *link)
{
    struct sim_delivery delivery = sim_delivery(inside(link)->socket);
    bool idle = delivery.acknowledged == delivery.written;
    return (struct link_health){.delivered = delivery.acknowledged,
                                .outstanding = !idle,
                                .idle = idle,
                                .silence = delivery.silence,
                                .round_trip = inside(link)->round_trip};
}

static void keep_alive(struct link *link)
{
    sim_set_patience(inside(link)->socket, KEEPALIVE);
}

static void describe(struct link *link, struct text *text)
{
    struct sim_delivery delivery = sim_delivery(inside(link)->socket);
    text_add(text, "%zu bytes on their way", (size_t)(delivery.written - delivery.acknowledged));
}

static void close_link(struct link *link)
{
    inside(link)->calls->close(inside(link)->socket);
    free(inside(link));
}

static const struct link_kind kind = {
    .name = "tcp",
    .read = read_pieces,
    .write = write_pieces,
    .await_room = await_room,
    .health = health,
    .keep_alive = keep_alive,
    .describe = describe,
    .close = close_link,
};

static void on_ready(void *owner)
{
    struct sim_link *own = owner;
    struct node *node = own->node;
    node_enter(node)->dispatch_follows = sim_random(node->sim, 2);
    dataplane_readable(&own->link);
    node->dp.dispatch_follows = false;
    if (own->wants_room)
        dataplane_writable(&own->link);
    node_settle(node);
}

struct link *node_link(struct node *node, const struct channel *channel)
{
    struct sim_link *own = sim_allocate(sizeof *own);
    own->link = (struct link){.kind = &kind, .path = channel->path};
    own->node = node;
    own->calls = node->member->process->calls;
    own->round_trip = 20 * MICROSECOND << sim_random(node->sim, 4);
    own->socket = sim_channel(node->member->process, channel->fd, channel->path.same_host ? KEEPALIVE : 0);
    own->socket->ready = on_ready;
    own->socket->owner = own;
    sim_set_window(own->socket, node->window >> sim_random(node->sim, 4));
    await_room(&own->link, false);
    return &own->link;
}
