/* The accounts of a ring that one side fills by RDMA writes. Each write is one record, which lies in one
 * piece and starts on a cache line. Its immediate data says what it is, so the reader learns of it from a
 * completion and never from the ring's bytes, which an adapter may place in any order. The same word returns
 * credit, in records, for the ring that goes the other way.
 *
 * This is arithmetic only, and touches neither the ring nor verbs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { RECORD_RING_SLOTS = 32, RECORD_ALIGNMENT = 64, RECORD_LENGTH_MAX = 16 << 10 };

enum record_kind {
    RECORD_BYTES,     /* of the stream, perhaps sealed */
    RECORD_REFERENCE, /* where the reader is to fetch the stream's next bytes */

    /* These take no room in the ring. */
    RECORD_CREDIT,
    RECORD_PROBE,
    RECORD_KINDS
};

struct record_header {
    uint8_t kind;
    uint8_t credit;
    uint16_t length;
};

uint32_t record_header_pack(struct record_header header);
struct record_header record_header_unpack(uint32_t word);

/* Positions count bytes, and the other numbers count records, all from the ring's start. */
struct record_writer {
    size_t size; /* a power of two */
    uint64_t position;
    uint64_t written;
    uint64_t completed; /* by the adapter, which has no more need of their source */
    uint64_t credited;
    uint64_t starts[RECORD_RING_SLOTS];
};

/* The longest record that fits now, at the offset; perhaps 0. */
size_t record_writer_room(const struct record_writer *writer);
size_t record_writer_offset(const struct record_writer *writer);
void record_writer_add(struct record_writer *writer, size_t length);

/* False for more credit than is owed. */
bool record_writer_take_credit(struct record_writer *writer, unsigned credit);

struct record_reader {
    size_t size;
    uint64_t arrived_position;
    uint64_t position;
    uint64_t credited_position;
    uint64_t arrived;
    uint64_t consumed;
    uint64_t credited;
    bool writer_waits; /* for the credit of a reference */
    struct record_header headers[RECORD_RING_SLOTS];
};

/* False for a record that the writer had no room for. */
bool record_reader_add(struct record_reader *reader, struct record_header header);

/* The oldest record that is not consumed, which lies at the offset; or NULL. */
const struct record_header *record_reader_front(const struct record_reader *reader);
size_t record_reader_offset(const struct record_reader *reader);
void record_reader_consume(struct record_reader *reader);

/* Whether enough is owed to be worth a write of its own. Any write takes along what there is. */
bool record_reader_owes_credit(const struct record_reader *reader);
uint8_t record_reader_give_credit(struct record_reader *reader);
