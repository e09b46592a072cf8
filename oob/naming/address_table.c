/* The layout, little-endian:
 *
 *   u32 size
 *   for each rank: u64 incarnation, u16 port, u32 the offset of its shared card, u32 pid, u24 queue pair
 *   for each shared card: u32 length, and a packed Card without incarnation, port, pid and queue pair */
#include "oob/naming/address_table.h"

#include "base/hash.h"
#include "oob/core/map_entry.h"

#include "base/cursor.h"

#include <stdlib.h>

enum { HEADER_BYTES = 4, RANK_BYTES = 21, LENGTH_BYTES = 4 };

struct shared {
    struct blob *card;
    size_t offset;
};

struct builder {
    struct map by_hash; /* of the packed card, and a count of collisions */
    size_t length;
};

static bool same_bytes(const struct blob *one, const struct blob *other)
{
    return one->length == other->length && !memcmp(one->bytes, other->bytes, one->length);
}

/* Finds or adds the shared part of a card, and gives its offset, or 0 if memory ran out. */
static size_t share(struct builder *builder, const Wire__Card *card)
{
    Wire__Card common = *card;
    common.incarnation = 0;
    common.port = 0;
    common.pid = 0;
    common.queue_pair = 0;
    struct blob *packed = blob_pack(&common.base);
    if (!packed)
        return 0;
    struct map_key key = map_key(bytes_hash(packed->bytes, packed->length), 0);
    for (struct shared *known; (known = map_get(&builder->by_hash, key)); key.second++) {
        if (same_bytes(known->card, packed)) {
            blob_release(packed);
            return known->offset;
        }
    }
    struct shared *added = map_put_new(&builder->by_hash, key, sizeof *added);
    if (!added) {
        blob_release(packed);
        return 0;
    }
    *added = (struct shared){packed, builder->length};
    builder->length += LENGTH_BYTES + packed->length;
    return added->offset;
}

static bool write_ranks(struct builder *builder, struct blob *ranks, Wire__Card *const *cards, uint32_t size)
{
    struct cursor cursor = cursor_over(ranks->bytes, ranks->length);
    cursor_put(&cursor, size, HEADER_BYTES);
    for (uint32_t rank = 0; rank < size; rank++) {
        size_t offset = share(builder, cards[rank]);
        if (!offset)
            return false;
        cursor_put(&cursor, cards[rank]->incarnation, 8);
        cursor_put(&cursor, cards[rank]->port, 2);
        cursor_put(&cursor, offset, 4);
        cursor_put(&cursor, cards[rank]->pid, 4);
        cursor_put(&cursor, cards[rank]->queue_pair, 3);
    }
    return true;
}

struct blob *address_table_build(Wire__Card *const *cards, uint32_t size)
{
    struct builder builder = {.length = HEADER_BYTES + (size_t)size * RANK_BYTES};
    struct blob *ranks = blob_new(builder.length);
    struct blob *table = ranks && write_ranks(&builder, ranks, cards, size) ? blob_new(builder.length) : NULL;
    if (table)
        memcpy(table->bytes, ranks->bytes, ranks->length);
    size_t position = 0;
    for (struct shared *shared; (shared = map_next(&builder.by_hash, &position));) {
        if (table) {
            struct cursor cursor = cursor_over(table->bytes + shared->offset, table->length - shared->offset);
            cursor_put(&cursor, shared->card->length, LENGTH_BYTES);
            cursor_put_bytes(&cursor, shared->card->bytes, shared->card->length);
        }
        blob_release(shared->card);
        free(shared);
    }
    map_free(&builder.by_hash);
    blob_release(ranks);
    return table;
}

bool address_table_fits(const uint8_t *bytes, size_t length, uint32_t size)
{
    struct cursor cursor = cursor_over(bytes, length);
    return cursor_get(&cursor, HEADER_BYTES) == size && cursor_skip(&cursor, (size_t)size * RANK_BYTES);
}

static struct cursor cursor_at(const struct blob *table, size_t offset)
{
    struct cursor cursor = cursor_over(table->bytes, table->length);
    cursor_skip(&cursor, offset);
    return cursor;
}

uint32_t address_table_shared_part(const struct blob *table, uint32_t rank)
{
    struct cursor entry = cursor_at(table, HEADER_BYTES + (size_t)rank * RANK_BYTES + 8 + 2);
    return (uint32_t)cursor_get(&entry, 4);
}

Wire__Card *address_table_card(const struct blob *table, uint32_t rank)
{
    if (!table)
        return NULL;
    struct cursor entry = cursor_at(table, HEADER_BYTES + (size_t)rank * RANK_BYTES);
    uint64_t incarnation = cursor_get(&entry, 8);
    uint32_t port = (uint32_t)cursor_get(&entry, 2);
    struct cursor shared = cursor_at(table, cursor_get(&entry, 4));
    size_t length = cursor_get(&shared, LENGTH_BYTES);
    const uint8_t *bytes = cursor_skip(&shared, length);
    Wire__Card *card = bytes ? wire__card__unpack(NULL, length, bytes) : NULL;
    if (card) {
        card->incarnation = incarnation;
        card->port = port;
        card->pid = (uint32_t)cursor_get(&entry, 4);
        card->queue_pair = (uint32_t)cursor_get(&entry, 3);
    }
    return card;
}
