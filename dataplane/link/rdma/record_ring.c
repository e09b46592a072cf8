#include "dataplane/link/rdma/record_ring.h"

#include "base/compiler.h"

uint32_t record_header_pack(struct record_header header)
{
    return (uint32_t)header.kind << 24 | (uint32_t)header.credit << 16 | header.length;
}

struct record_header record_header_unpack(uint32_t word)
{
    return (struct record_header){(uint8_t)(word >> 24), (uint8_t)(word >> 16), (uint16_t)word};
}

static size_t padded(size_t length)
{
    return (length + RECORD_ALIGNMENT - 1) & ~(size_t)(RECORD_ALIGNMENT - 1);
}

size_t record_writer_offset(const struct record_writer *writer)
{
    return (size_t)writer->position & (writer->size - 1);
}

size_t record_writer_room(const struct record_writer *writer)
{
    uint64_t oldest = MIN(writer->completed, writer->credited);
    if (writer->written - oldest == RECORD_RING_SLOTS)
        return 0;
    uint64_t used =
        oldest == writer->written ? 0 : writer->position - writer->starts[oldest % RECORD_RING_SLOTS];
    size_t room = writer->size - MAX((size_t)used, record_writer_offset(writer));
    return MIN(room, RECORD_LENGTH_MAX);
}

void record_writer_add(struct record_writer *writer, size_t length)
{
    writer->starts[writer->written++ % RECORD_RING_SLOTS] = writer->position;
    writer->position += padded(length);
}

bool record_writer_take_credit(struct record_writer *writer, unsigned credit)
{
    if (credit > writer->written - writer->credited)
        return false;
    writer->credited += credit;
    return true;
}

bool record_reader_add(struct record_reader *reader, struct record_header header)
{
    uint64_t used = reader->arrived_position - reader->credited_position;
    size_t room = reader->size - (size_t)MAX(used, reader->arrived_position & (reader->size - 1));
    if (reader->arrived - reader->credited == RECORD_RING_SLOTS || !header.length ||
        header.length > MIN(room, RECORD_LENGTH_MAX))
        return false;
    reader->headers[reader->arrived++ % RECORD_RING_SLOTS] = header;
    reader->arrived_position += padded(header.length);
    return true;
}

const struct record_header *record_reader_front(const struct record_reader *reader)
{
    return reader->consumed < reader->arrived ? &reader->headers[reader->consumed % RECORD_RING_SLOTS] : NULL;
}

size_t record_reader_offset(const struct record_reader *reader)
{
    return (size_t)reader->position & (reader->size - 1);
}

void record_reader_consume(struct record_reader *reader)
{
    const struct record_header *header = &reader->headers[reader->consumed++ % RECORD_RING_SLOTS];
    reader->position += padded(header->length);
    reader->writer_waits |= header->kind == RECORD_REFERENCE;
}

/* So a writer whose records have all been consumed always has room. */
bool record_reader_owes_credit(const struct record_reader *reader)
{
    return reader->writer_waits || reader->consumed - reader->credited >= RECORD_RING_SLOTS / 2 ||
           reader->position - reader->credited_position >= reader->size / 4;
}

uint8_t record_reader_give_credit(struct record_reader *reader)
{
    uint8_t credit = (uint8_t)(reader->consumed - reader->credited);
    reader->credited = reader->consumed;
    reader->credited_position = reader->position;
    reader->writer_waits = false;
    return credit;
}
