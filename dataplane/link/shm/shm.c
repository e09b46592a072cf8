#include "dataplane/link/shm/shm.h"

#include "base/descriptor.h"
#include "base/random.h"
#include "dataplane/core/layout.h"
#include "dataplane/link/shm/cma.h"
#include "dataplane/link/shm/mapping.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum {
    RING_BUDGET = 2 << 20, /* what the outgoing rings share, unless shm.ring_size is set */
    RING_LEAST = 32 << 10,
    RING_MOST = 512 << 10,
    RING_BEATS_CMA = 128 << 10, /* from this size on, since both sides copy at once and pin no pages */
    FULL_BURST = 512,           /* so that the reader starts on a burst while the writer goes on */
};

/* What the writer remembers of a slot of whole frames, since the peer could change the ring. */
struct committed {
    uint64_t slot;
    struct link_frames frames;
};

struct shm_link {
    struct link link;
    struct watch watch;
    struct channel channel;
    struct shm_links *links;
    struct ring outgoing;
    struct ring incoming; /* has no memory until the peer's first byte is read */
    struct cma_peer peer;
    uint64_t secret;
    uint32_t seq_seen;
    bool wants_room;
    bool hung_up;
    uint64_t first_unread;       /* the slots before it have been given out by next_unread() */
    struct committed *committed; /* one for each outgoing slot */
};

static struct shm_link *shm_of(struct link *link)
{
    return CONTAINER_OF(link, struct shm_link, link);
}

/* A read and a write at once, which orders it after the stores before it; see await_doorbell() in poller.c.
 * If the socket is full, the doorbell is ringing already; if it is closed, reading will tell. A doorbell that
 * cannot be rung would leave the peer asleep, so the rail is broken instead. */
static void ring_doorbell(struct shm_link *shm)
{
    if (!atomic_exchange(&shm->outgoing.memory->reader_sleeps, 0))
        return;
    ssize_t rung = channel_write(&shm->channel, &(struct iovec){"!", 1}, 1);
    if (rung < 0 && rung != -EAGAIN)
        shutdown(shm->channel.fd, SHUT_RDWR);
}

static void set_words(struct shm_link *shm)
{
    struct poll_word *words = shm->watch.words;
    words[1] = (struct poll_word){&shm->outgoing.memory->event_seq, shm->seq_seen};
    if (shm->incoming.memory)
        words[0].word = ring_next_word(&shm->incoming, &words[0].idle_value);
    else
        words[0] = words[1];
}

static bool is_hang_up(int error)
{
    return error == -ECONNRESET || error == -EPIPE;
}

static COLD int meet(struct shm_link *shm)
{
    int error = mapping_receive(shm->channel.fd, &shm->incoming);
    if (error && error != -EAGAIN && !is_hang_up(error))
        shm->links->unusable(shm->links->user, -error);
    if (!error && shm->links->settings->shm.single_copy && !shm->links->avoids_cma)
        cma_prove(&shm->peer, &shm->incoming, shm->channel.fd);
    return error;
}

static NOINLINE int fetch(struct shm_link *shm, struct iov_iter *to)
{
    int error = cma_fetch(&shm->peer, &shm->incoming, to);
    if (!error)
        ring_read(&shm->incoming, to);
    else if (error == -EFAULT && !atomic_load(&shm->incoming.memory->recalled))
        shm->links->avoids_cma = true;
    return error == -EFAULT ? -EREMOTEIO : error;
}

static void make_room(struct shm_link *shm)
{
    if (ring_make_room(&shm->incoming)) {
        atomic_fetch_add(&shm->incoming.memory->event_seq, 1);
        ring_doorbell(shm);
    }
}

/* A read ends before a CMA slot, so that the caller can say where the payload belongs. */
static FLATTEN ssize_t shm_read(struct link *link, const struct iovec *pieces, size_t count)
{
    struct shm_link *shm = shm_of(link);
    int error = 0;
    struct iov_iter to = iov_iter_over(pieces, count);
    size_t capacity = to.left;
    enum ring_front front = ring_read(&shm->incoming, &to);
    if (to.left == capacity && front == RING_CMA)
        error = fetch(shm, &to);
    else if (to.left == capacity)
        return front == RING_CORRUPT ? -EPROTO : front == RING_EMPTY && shm->hung_up ? 0 : -EAGAIN;
    make_room(shm);
    return error ? error : (ssize_t)(capacity - to.left);
}

static ssize_t finish_write(struct shm_link *shm, size_t written)
{
    if (!written)
        return -EAGAIN;
    ring_doorbell(shm);
    return (ssize_t)written;
}

static FLATTEN ssize_t shm_write(struct link *link, const struct iovec *pieces, size_t count)
{
    struct shm_link *shm = shm_of(link);
    struct iov_iter from = iov_iter_over(pieces, count);
    size_t length = from.left;
    ring_write(&shm->outgoing, &from);
    return finish_write(shm, length - from.left);
}

static FLATTEN struct iovec shm_reserve(struct link *link, size_t least)
{
    return ring_reserve(&shm_of(link)->outgoing, least);
}

static FLATTEN void shm_commit(struct link *link, size_t length, uint64_t end)
{
    struct shm_link *shm = shm_of(link);
    uint64_t slot = shm->outgoing.own.slots;
    uint8_t *frames = ring_commit(&shm->outgoing, length);
    shm->committed[slot & (shm->outgoing.slot_count - 1)] = (struct committed){slot, {{frames, length}, end}};
    ring_doorbell(shm);
}

static bool shm_next_unread(struct link *link, struct link_frames *frames)
{
    struct shm_link *shm = shm_of(link);
    const struct ring *ring = &shm->outgoing;
    uint64_t used = MIN(MIN(ring_slots_used(ring), ring->slot_count), ring->own.slots);
    for (uint64_t slot = MAX(shm->first_unread, ring->own.slots - used); slot < ring->own.slots; slot++) {
        const struct committed *committed = &shm->committed[slot & (ring->slot_count - 1)];
        if (committed->slot == slot && committed->frames.bytes.iov_len) {
            *frames = committed->frames;
            shm->first_unread = slot + 1;
            return true;
        }
    }
    return false;
}

static FLATTEN ssize_t shm_peek(struct link *link, const uint8_t **frames)
{
    struct shm_link *shm = shm_of(link);
    int error = UNLIKELY(!shm->incoming.memory) ? meet(shm) : 0;
    if (error)
        return error;
    enum ring_front front = ring_front(&shm->incoming);
    *frames = layout_pointer(shm->incoming.open.address);
    if (front == RING_FRAMES)
        return shm->incoming.open.left;
    return front == RING_EMPTY && !shm->hung_up ? -EAGAIN : 0;
}

static FLATTEN void shm_consume(struct link *link)
{
    struct shm_link *shm = shm_of(link);
    ring_consume(&shm->incoming, shm->incoming.open.left);
    make_room(shm);
}

static bool shm_prefers_cma(struct link *link, size_t length, size_t piece_length)
{
    struct shm_link *shm = shm_of(link);
    return length >= CMA_SHORTEST && piece_length >= CMA_SHORTEST_PIECE &&
           shm->outgoing.capacity < RING_BEATS_CMA && shm->links->settings->shm.single_copy &&
           atomic_load_explicit(&shm->outgoing.memory->may_use_cma, memory_order_relaxed);
}

static ssize_t shm_write_cma(struct link *link, const struct iovec *pieces, size_t count)
{
    struct shm_link *shm = shm_of(link);
    size_t by_cma = 0;
    for (size_t i = 0; i < count && cma_make(&shm->outgoing, pieces[i]); i++)
        by_cma += pieces[i].iov_len;
    return finish_write(shm, by_cma);
}

static void shm_await_room(struct link *link, bool wanted)
{
    struct shm_link *shm = shm_of(link);
    shm->wants_room = wanted;
    if (!wanted)
        return;
    atomic_store(&shm->outgoing.memory->writer_waits, 1);
    if (ring_has_room(&shm->outgoing))
        poller_mark_ready(shm->links->poller, &shm->watch);
}

static bool shm_share(struct link *link, int fd)
{
    return !mapping_pass(shm_of(link)->channel.fd, fd);
}

/* Memory loses nothing, and the peer's host is this one. */
static struct link_health shm_health(struct link *link)
{
    (void)link;
    return (struct link_health){.idle = true};
}

static void shm_describe(struct link *link, struct text *text)
{
    struct shm_link *shm = shm_of(link);
    text_add(text, "rings of %u bytes out and %u in, single copy %s out and %s in", shm->outgoing.capacity,
             shm->incoming.capacity, shm_prefers_cma(link, SIZE_MAX, SIZE_MAX) ? "on" : "off",
             shm->peer.pid ? "on" : "off");
}

static void release(struct watch *watch)
{
    struct shm_link *shm = CONTAINER_OF(watch, struct shm_link, watch);
    mapping_free(&shm->outgoing);
    mapping_free(&shm->incoming);
    free(shm->committed);
    free(shm);
}

static void shm_close(struct link *link)
{
    struct shm_link *shm = shm_of(link);
    struct channel channel = shm->channel;
    __atomic_store_n(&shm->secret, 0, __ATOMIC_SEQ_CST);
    atomic_store(&shm->outgoing.memory->recalled, 1);
    shm->links->count--;
    poller_remove(shm->links->poller, &shm->watch);
    channel_close(&channel);
}

static const struct link_kind shm_kind = {
    .name = "shm",
    .full_burst = FULL_BURST,
    .read = shm_read,
    .write = shm_write,
    .prefers_reference = shm_prefers_cma,
    .write_reference = shm_write_cma,
    .in_place =
        &(const struct link_in_place){shm_reserve, shm_commit, shm_next_unread, shm_peek, shm_consume},
    .share = shm_share,
    .await_room = shm_await_room,
    .health = shm_health,
    .describe = shm_describe,
    .close = shm_close,
};

static void drain_doorbell(struct shm_link *shm)
{
    int fd;
    int error = mapping_read(shm->channel.fd, SIZE_MAX, &fd);
    shm->hung_up |= error && error != -EAGAIN;
    if (fd < 0)
        return;
    shm->links->poller->events.shared(&shm->link, fd);
    descriptor_close(fd);
}

static void visit(struct watch *watch, bool rung)
{
    struct shm_link *shm = CONTAINER_OF(watch, struct shm_link, watch);
    if (rung && shm->incoming.memory)
        drain_doorbell(shm);
    shm->seq_seen = atomic_load(&shm->outgoing.memory->event_seq);
    shm->links->poller->events.readable(&shm->link);
    if (shm->wants_room)
        shm->links->poller->events.writable(&shm->link);
    set_words(shm);
}

static void want_doorbell(struct watch *watch, bool wanted)
{
    struct shm_link *shm = CONTAINER_OF(watch, struct shm_link, watch);
    if (shm->incoming.memory)
        atomic_exchange(&shm->incoming.memory->reader_sleeps, wanted);
}

static const struct watch_calls watch_calls = {
    .visit = visit, .want_doorbell = want_doorbell, .release = release};

static size_t capacity_for(const struct shm_links *links)
{
    size_t wanted = links->settings->shm.ring_size;
    if (!wanted)
        wanted = MIN(MAX(RING_BUDGET / MAX(links->neighbours, links->count + 1), RING_LEAST), RING_MOST);
    size_t capacity = RING_SMALLEST;
    while (2 * capacity <= wanted)
        capacity *= 2;
    return capacity;
}

static int set_up(struct shm_link *shm)
{
    struct shm_links *links = shm->links;
    if (!random_fill(&shm->secret, sizeof shm->secret))
        return -errno;
    shm->secret |= 1;
    int error = mapping_send(shm->channel.fd, capacity_for(links), &shm->secret, &shm->outgoing);
    if (is_hang_up(error))
        error = 0; /* what the peer left in its own ring is still to be read */
    if (error) {
        links->unusable(links->user, -error);
        return error;
    }
    shm->committed = calloc(shm->outgoing.slot_count, sizeof *shm->committed);
    if (!shm->committed)
        return -ENOMEM;
    set_words(shm);
    return poller_add(links->poller, &shm->watch) ? 0 : -errno;
}

struct link *shm_link_open(struct shm_links *links, struct channel *channel)
{
    struct shm_link *shm = malloc(sizeof *shm);
    if (shm)
        *shm = (struct shm_link){
            .link = {.kind = &shm_kind, .path = channel->path},
            .watch = {.link = &shm->link, .fd = channel->fd, .calls = &watch_calls},
            .channel = *channel,
            .links = links,
        };
    int error = shm ? set_up(shm) : -ENOMEM;
    if (!error) {
        links->count++;
        return &shm->link;
    }
    if (shm)
        release(&shm->watch);
    channel_close(channel);
    errno = -error;
    return NULL;
}
