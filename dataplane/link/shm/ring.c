#include "dataplane/link/shm/ring.h"

#include "base/copy.h"
#include "dataplane/core/layout.h"

#include <string.h>

enum {
    LINE = sizeof(struct ring_slot),
    PREFETCH_MAX = 1 << 10,
    SLOTS_MAX = 256,
    CHUNK_MAX = 8 << 10, /* the reader starts on one while the writer fills the next */
};

static const uint32_t BY_CMA = UINT32_C(1) << 31;
static const uint32_t WHOLE_FRAMES = UINT32_C(1) << 30;

static uint32_t slots_for(size_t capacity)
{
    return (uint32_t)MIN(capacity / (4 * (size_t)LINE), SLOTS_MAX);
}

size_t ring_size(size_t capacity)
{
    if (capacity < RING_SMALLEST || capacity > RING_LARGEST || !powerof2(capacity))
        return 0;
    return sizeof(struct ring_memory) + slots_for(capacity) * sizeof(struct ring_slot) + capacity;
}

void ring_attach(struct ring *ring, struct ring_memory *memory, size_t capacity)
{
    *ring = (struct ring){
        .memory = memory,
        .chunks = (uint8_t *)&memory->slots[slots_for(capacity)],
        .capacity = (uint32_t)capacity,
        .slot_count = slots_for(capacity),
    };
}

static struct ring_slot *own_slot(const struct ring *ring)
{
    return &ring->memory->slots[ring->own.slots & (ring->slot_count - 1)];
}

static uint32_t generations_done(const struct ring *ring)
{
    return (uint32_t)(ring->own.slots >> __builtin_ctz(ring->slot_count));
}

static uint32_t chunk_offset(const struct ring *ring)
{
    return ring->own.bytes & (ring->capacity - 1);
}

/* Frames do not go round the end of the area, but leave out what remains of it. */
static uint32_t gap_before(const struct ring *ring, size_t length)
{
    uint32_t rest = ring->capacity - chunk_offset(ring);
    return length > rest ? rest : 0;
}

/* ---- The writer ---- */

uint32_t ring_slots_used(const struct ring *ring)
{
    return (uint32_t)(ring->own.slots - ring->taken.slots);
}

static uint32_t chunk_room(const struct ring *ring, uint32_t gap)
{
    uint64_t used = (uint64_t)(ring->own.bytes - ring->taken.bytes) + gap;
    uint32_t rest = gap ? ring->capacity : ring->capacity - chunk_offset(ring);
    return used < ring->capacity ? MIN(ring->capacity - (uint32_t)used, rest) : 0;
}

static bool has_known_room(const struct ring *ring, size_t length)
{
    return ring_slots_used(ring) < ring->slot_count && chunk_room(ring, gap_before(ring, length)) >= length;
}

/* The reader's words are a cache miss away, so they are read only when the ring seems full. They are read in
 * the opposite order of their writing, so that no chunk is used again while its slot still counts as unread.
 */
static bool has_room_for(struct ring *ring, size_t length)
{
    if (has_known_room(ring, length))
        return true;
    ring->taken.bytes = atomic_load(&ring->memory->bytes_taken) & ~(uint32_t)(LINE - 1);
    ring->taken.slots = atomic_load(&ring->memory->slots_taken);
    return has_known_room(ring, length);
}

bool ring_has_room(struct ring *ring)
{
    return has_room_for(ring, 1);
}

static void publish(struct ring *ring, struct ring_slot *slot, uint32_t length)
{
    atomic_store_explicit(&slot->length, length, memory_order_relaxed);
    atomic_store_explicit(&slot->generation, generations_done(ring) + 1, memory_order_release);
    ring->own.slots++;
}

void ring_write(struct ring *ring, struct iov_iter *from)
{
    while (from->left && ring_has_room(ring)) {
        struct ring_slot *slot = own_slot(ring);
        uint8_t *to = slot->bytes;
        size_t length = from->left;
        if (length > RING_INLINE) {
            length = MIN(MIN(length, CHUNK_MAX), chunk_room(ring, 0));
            to = ring->chunks + chunk_offset(ring);
            ring->own.bytes += (uint32_t)roundup(length, (size_t)LINE);
        }
        for (size_t done = 0; done < length;) {
            struct iovec piece = iov_iter_take(from, length - done);
            copy_bytes(to + done, piece.iov_base, piece.iov_len);
            done += piece.iov_len;
        }
        publish(ring, slot, (uint32_t)length);
    }
}

bool ring_write_cma(struct ring *ring, struct iovec piece)
{
    if (!ring_has_room(ring))
        return false;
    struct ring_slot *slot = own_slot(ring);
    uint64_t address = (uintptr_t)piece.iov_base;
    memcpy(slot->bytes, &address, sizeof address);
    publish(ring, slot, BY_CMA | (uint32_t)piece.iov_len);
    return true;
}

struct iovec ring_reserve(struct ring *ring, size_t least)
{
    if (least > ring->capacity / 4 || !has_room_for(ring, least))
        return (struct iovec){0};
    uint32_t gap = gap_before(ring, least);
    return (struct iovec){ring->chunks + (gap ? 0 : chunk_offset(ring)),
                          MIN(chunk_room(ring, gap), MAX(least, CHUNK_MAX))};
}

/* The reader still has these lines from the last time round, and each frame would wait to take one from it.
 */
static void prefetch_room(const struct ring *ring, size_t length)
{
    size_t end = MIN(MIN(2 * length, PREFETCH_MAX), chunk_room(ring, 0));
    for (size_t at = 0; at < end; at += LINE)
        cpu_prefetch_to_write(ring->chunks + chunk_offset(ring) + at);
}

uint8_t *ring_commit(struct ring *ring, size_t length)
{
    struct ring_slot *slot = own_slot(ring);
    ring->own.bytes += gap_before(ring, length);
    uint8_t *frames = ring->chunks + chunk_offset(ring);
    if (length <= RING_INLINE)
        frames = memcpy(slot->bytes, frames, RING_INLINE);
    else
        ring->own.bytes += (uint32_t)roundup(length, (size_t)LINE);
    publish(ring, slot, WHOLE_FRAMES | (uint32_t)length);
    if (length > RING_INLINE && length <= PREFETCH_MAX)
        prefetch_room(ring, length);
    return frames;
}

/* ---- The reader ---- */

static enum ring_front open_slot(struct ring *ring)
{
    const struct ring_slot *slot = own_slot(ring);
    uint32_t generation = atomic_load_explicit(&slot->generation, memory_order_acquire);
    if (generation != generations_done(ring) + 1)
        return generation == generations_done(ring) ? RING_EMPTY : RING_CORRUPT;
    uint32_t word = atomic_load_explicit(&slot->length, memory_order_relaxed);
    uint32_t length = word & ~(BY_CMA | WHOLE_FRAMES);
    enum ring_front kind = word & BY_CMA ? RING_CMA : word & WHOLE_FRAMES ? RING_FRAMES : RING_BYTES;
    bool chunk = kind != RING_CMA && length > RING_INLINE;
    uint32_t gap = chunk ? gap_before(ring, length) : 0;
    if (length == 0 || (gap && (kind == RING_BYTES || length > ring->capacity)))
        return RING_CORRUPT;

    ring->open.left = length;
    ring->open.kind = kind;
    ring->open.chunk = chunk ? gap + roundup(length, (uint32_t)LINE) : 0;
    ring->open.address = (uintptr_t)(!chunk ? slot->bytes : ring->chunks + (gap ? 0 : chunk_offset(ring)));
    if (kind == RING_CMA)
        memcpy(&ring->open.address, slot->bytes, sizeof ring->open.address);
    return kind;
}

enum ring_front ring_front(struct ring *ring)
{
    return ring->open.left ? ring->open.kind : open_slot(ring);
}

void ring_consume(struct ring *ring, size_t length)
{
    ring->open.address += length;
    ring->open.left -= (uint32_t)length;
    if (ring->open.left)
        return;
    ring->own.slots++;
    ring->own.bytes += ring->open.chunk;
}

enum ring_front ring_read(struct ring *ring, struct iov_iter *to)
{
    enum ring_front front;
    while ((front = ring_front(ring)) == RING_BYTES && to->left) {
        struct iovec piece = iov_iter_take(to, ring->open.left);
        copy_bytes(piece.iov_base, layout_pointer(ring->open.address), piece.iov_len);
        ring_consume(ring, piece.iov_len);
    }
    return front;
}

bool ring_make_room(struct ring *ring)
{
    if (ring_slots_used(ring) < ring->slot_count / 4 &&
        ring->own.bytes - ring->taken.bytes < ring->capacity / 4)
        return false;
    ring->taken = ring->own;
    atomic_store(&ring->memory->slots_taken, (uint32_t)ring->taken.slots);
    atomic_store(&ring->memory->bytes_taken, ring->taken.bytes);
    return atomic_load(&ring->memory->writer_waits) && atomic_exchange(&ring->memory->writer_waits, 0);
}

const _Atomic uint32_t *ring_next_word(const struct ring *ring, uint32_t *idle_value)
{
    *idle_value = generations_done(ring);
    return &own_slot(ring)->generation;
}
