/* A stream of bytes from one process to another, through memory that both have mapped.
 *
 * The writer fills slots of one cache line each. A slot holds a few bytes itself, so that a small message
 * costs its reader one cache miss; or it stands for a chunk of the area behind the slots; or it gives the
 * address of some of the writer's own memory (cma.h). Each side keeps its place privately and believes
 * nothing that it finds in the ring, so the other can spoil the bytes but cannot make it reach outside the
 * ring.
 *
 * Short frames are written and read where they lie. Such a slot holds only whole frames, and the reader gives
 * it back only after it has taken them all. So the writer finds in the ring whatever it may have to send
 * again.
 *
 * There is no system call here, and no lock: a `struct ring` is one side's, and has one user at a time. */
#pragma once

#include "base/containers/iov_iter.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    RING_VERSION = 2,
    RING_SMALLEST = 16 << 10,
    RING_LARGEST = 16 << 20,
    RING_INLINE = 56,
    RING_APART = 128, /* processors fetch cache lines in pairs */
};

struct ring_slot {
    _Atomic uint32_t generation; /* written last */
    _Atomic uint32_t length;     /* two high bits mark whole frames, and an address in `bytes` */
    uint8_t bytes[RING_INLINE];
};

struct ring_memory {
    /* By the writer, before the reader sees the ring. */
    uint32_t version;
    uint32_t capacity; /* of the area for chunks; a power of two */
    int32_t pid;
    uint64_t secret;
    uint64_t secret_address; /* in the writer's own memory */

    _Atomic uint32_t may_use_cma; /* by the reader, once it has read the secret there */
    _Atomic uint32_t recalled;    /* by the writer, when its CMA slots are void */

    /* Each is raised by the side that it names, and lowered by whoever acts on it. */
    alignas(RING_APART) _Atomic uint32_t reader_sleeps;
    alignas(RING_APART) _Atomic uint32_t writer_waits;

    /* By the reader. */
    alignas(RING_APART) _Atomic uint32_t slots_taken;
    _Atomic uint32_t bytes_taken;
    alignas(RING_APART) _Atomic uint32_t event_seq; /* grows when the writer should look for room */

    alignas(RING_APART) struct ring_slot slots[];
};

enum ring_front { RING_EMPTY, RING_BYTES, RING_FRAMES, RING_CMA, RING_CORRUPT };

struct ring_place {
    uint64_t slots;
    uint32_t bytes;
};

struct ring {
    struct ring_memory *memory;
    uint8_t *chunks;
    uint32_t capacity;
    uint32_t slot_count;
    struct ring_place own;
    struct ring_place taken; /* by the reader, as far as the writer has been told */

    /* What the reader has yet to take of its slot. */
    struct {
        uint64_t address;
        uint32_t left;
        uint32_t chunk; /* the room that it takes among the chunks */
        enum ring_front kind;
    } open;
};

/* Of the memory for a ring of this capacity; 0 if there can be no such ring. */
size_t ring_size(size_t capacity);

/* For either side. New memory is all zeros, apart from what the writer has filled in. */
void ring_attach(struct ring *ring, struct ring_memory *memory, size_t capacity);

/* ---- The writer ---- */

/* Copies as much as there is room for. */
void ring_write(struct ring *ring, struct iov_iter *from);

/* Passes the address of less than 1 GiB. False if there is no room. */
bool ring_write_cma(struct ring *ring, struct iovec piece);

/* Room for whole frames, of at least `least` bytes; or nothing. No other write may come before ring_commit(),
 * which is given a length from `least` up, and returns where the frames then lie. */
struct iovec ring_reserve(struct ring *ring, size_t least);
uint8_t *ring_commit(struct ring *ring, size_t length);

bool ring_has_room(struct ring *ring);

/* The slots that the reader may not have taken yet are the last so many. */
uint32_t ring_slots_used(const struct ring *ring);

/* ---- The reader ---- */

/* What comes next. Unless the ring is empty or corrupt, ring.open says where it is. */
enum ring_front ring_front(struct ring *ring);
void ring_consume(struct ring *ring, size_t length);

/* Copies until `to` is full or something else than bytes comes, and returns what stopped it. */
enum ring_front ring_read(struct ring *ring, struct iov_iter *to);

/* Gives the writer its room back, a quarter of the ring at a time. True if it waits for that. */
bool ring_make_room(struct ring *ring);

/* The word that changes when there is more to read, and what it holds until then. */
const _Atomic uint32_t *ring_next_word(const struct ring *ring, uint32_t *idle_value);
