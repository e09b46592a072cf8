#include "oob/transport/datagram/packet.h"

enum { MAGIC = 'R' | 'D' << 8, FROM_DIALLER = 0x80 };

bool header_read(struct cursor *cursor, struct header *header)
{
    uint64_t magic = cursor_get(cursor, 2);
    uint64_t kind = cursor_get(cursor, 1);
    header->kind = (enum packet_kind)(kind & (FROM_DIALLER - 1));
    header->from_dialler = kind & FROM_DIALLER;
    header->conn = cursor_get(cursor, 8);
    return !cursor->failed && magic == MAGIC && header->kind >= PACKET_HANDSHAKE &&
           header->kind <= PACKET_SEALED;
}

/* What follows the bytes is padding. */
static bool slice_read(struct cursor *cursor, struct slice *slice)
{
    slice->mtu = (uint16_t)cursor_get(cursor, 2);
    cursor_get_bytes(cursor, slice->cookie, COOKIE_BYTES);
    slice->token = (uint32_t)cursor_get(cursor, 4);
    slice->have = (uint16_t)cursor_get(cursor, 2);
    slice->total = (uint16_t)cursor_get(cursor, 2);
    slice->offset = (uint16_t)cursor_get(cursor, 2);
    slice->bytes.iov_len = cursor_get(cursor, 2);
    slice->bytes.iov_base = cursor_skip(cursor, slice->bytes.iov_len);
    return !cursor->failed && slice->mtu >= MTU_LEAST && slice->offset + slice->bytes.iov_len <= slice->total;
}

static void slice_write(struct cursor *cursor, const struct slice *slice)
{
    cursor_put(cursor, slice->mtu, 2);
    cursor_put_bytes(cursor, slice->cookie, COOKIE_BYTES);
    cursor_put(cursor, slice->token, 4);
    cursor_put(cursor, slice->have, 2);
    cursor_put(cursor, slice->total, 2);
    cursor_put(cursor, slice->offset, 2);
    cursor_put(cursor, slice->bytes.iov_len, 2);
    cursor_put_bytes(cursor, slice->bytes.iov_base, slice->bytes.iov_len);
}

bool packet_read(const uint8_t *datagram, size_t length, struct packet *packet)
{
    *packet = (struct packet){0};
    struct cursor cursor = cursor_over(datagram, length);
    if (!header_read(&cursor, &packet->header))
        return false;
    if (packet->header.kind == PACKET_RESET)
        return true;
    if (packet->header.kind != PACKET_SEALED)
        return slice_read(&cursor, &packet->slice);
    packet->number = cursor_get(&cursor, 8);
    return packet->number && length >= SEALED_OVERHEAD;
}

void packet_write(struct cursor *cursor, const struct packet *packet)
{
    const struct header *header = &packet->header;
    cursor_put(cursor, MAGIC, 2);
    cursor_put(cursor, header->kind | (header->from_dialler ? FROM_DIALLER : 0), 1);
    cursor_put(cursor, header->conn, 8);
    if (header->kind == PACKET_SEALED)
        cursor_put(cursor, packet->number, 8);
    else if (header->kind != PACKET_RESET)
        slice_write(cursor, &packet->slice);
}

static bool chunk_is_sound(const struct chunk *chunk)
{
    switch (chunk->kind) {
    case CHUNK_MESSAGE:
        return true;
    case CHUNK_REQUEST:
        return chunk->bytes.iov_len == REQUEST_BYTES;
    case CHUNK_SEGMENT:
        return chunk->bytes.iov_len > 0;
    default:
        return chunk->kind <= CHUNK_FINISH && !chunk->bytes.iov_len;
    }
}

bool contents_read(const uint8_t *bytes, size_t length, struct contents *contents)
{
    struct cursor cursor = cursor_over(bytes, length);
    contents->ack.next = (uint32_t)cursor_get(&cursor, 4);
    contents->ack.held = cursor_get(&cursor, 8);
    contents->ack.echo = cursor_get(&cursor, 8);
    contents->chunk.kind = (enum chunk_kind)cursor_get(&cursor, 1);
    contents->chunk.sequence = (uint32_t)cursor_get(&cursor, 4);
    contents->chunk.bytes = (struct iovec){cursor.at, cursor.left};
    return !cursor.failed && chunk_is_sound(&contents->chunk);
}

void contents_write(struct cursor *cursor, const struct contents *contents)
{
    cursor_put(cursor, contents->ack.next, 4);
    cursor_put(cursor, contents->ack.held, 8);
    cursor_put(cursor, contents->ack.echo, 8);
    cursor_put(cursor, contents->chunk.kind, 1);
    cursor_put(cursor, contents->chunk.sequence, 4);
    cursor_put_bytes(cursor, contents->chunk.bytes.iov_base, contents->chunk.bytes.iov_len);
}
