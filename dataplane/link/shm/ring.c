#include "dataplane/link/shm/ring.h"

#include "base/copy.h"
#include "dataplane/core/layout.h"

#include <string.h>

enum {
    LINE = sizeof(struct ring_slot),
    SLOTS_MAX = 256,
    CHUNK_MAX = 8 << 10, /* the reader starts on one while the writer fills the next */
};

static const uint32_t BY_CMA = UINT32_C(1) << 31;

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

/* ---- The writer ---- */

static uint32_t slots_used(const struct ring *ring)
{
    return (uint32_t)(ring->own.slots - ring->taken.slots);
}

static uint32_t chunk_room(const struct ring *ring)
{
    uint32_t used = ring->own.bytes - ring->taken.bytes;
    return used < ring->capacity ? MIN(ring->capacity - used, ring->capacity - chunk_offset(ring)) : 0;
}

static bool has_known_room(const struct ring *ring)
{
    return slots_used(ring) < ring->slot_count && chunk_room(ring);
}

/* The reader's words are a cache miss away, so they are read only when the ring seems full. */
bool ring_has_room(struct ring *ring)
{
    if (has_known_room(ring))
        return true;
    ring->taken.slots = atomic_load(&ring->memory->slots_taken);
    ring->taken.bytes = atomic_load(&ring->memory->bytes_taken) & ~(uint32_t)(LINE - 1);
    return has_known_room(ring);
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
            length = MIN(MIN(length, CHUNK_MAX), chunk_room(ring));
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

/* ---- The reader ---- */

static enum ring_front open_slot(struct ring *ring)
{
    const struct ring_slot *slot = own_slot(ring);
    uint32_t generation = atomic_load_explicit(&slot->generation, memory_order_acquire);
    if (generation != generations_done(ring) + 1)
        return generation == generations_done(ring) ? RING_EMPTY : RING_CORRUPT;
    uint32_t word = atomic_load_explicit(&slot->length, memory_order_relaxed);
    uint32_t length = word & ~BY_CMA;
    bool by_cma = word & BY_CMA;
    bool chunk = !by_cma && length > RING_INLINE;
    if (length == 0 || (chunk && length > ring->capacity - chunk_offset(ring)))
        return RING_CORRUPT;

    ring->open.left = length;
    ring->open.by_cma = by_cma;
    ring->open.chunk = chunk ? roundup(length, (uint32_t)LINE) : 0;
    ring->open.address = (uintptr_t)(chunk ? ring->chunks + chunk_offset(ring) : slot->bytes);
    if (by_cma)
        memcpy(&ring->open.address, slot->bytes, sizeof ring->open.address);
    return by_cma ? RING_CMA : RING_BYTES;
}

enum ring_front ring_front(struct ring *ring)
{
    if (!ring->open.left)
        return open_slot(ring);
    return ring->open.by_cma ? RING_CMA : RING_BYTES;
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
    if (slots_used(ring) < ring->slot_count / 4 && ring->own.bytes - ring->taken.bytes < ring->capacity / 4)
        return false;
    ring->taken = ring->own;
    atomic_store(&ring->memory->bytes_taken, ring->taken.bytes);
    atomic_store(&ring->memory->slots_taken, (uint32_t)ring->taken.slots);
    return atomic_load(&ring->memory->writer_waits) && atomic_exchange(&ring->memory->writer_waits, 0);
}

const _Atomic uint32_t *ring_next_word(const struct ring *ring, uint32_t *idle_value)
{
    *idle_value = generations_done(ring);
    return &own_slot(ring)->generation;
}
