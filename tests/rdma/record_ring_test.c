/* A writer and a reader of one ring, whose steps come in a seeded random order. */
#include "dataplane/link/rdma/record_ring.h"

#include <stdlib.h>
#include <string.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { SEEDS = 60, STEPS = 20000, RING_LEAST = 16 << 10, RING_SIZES = 6 };
enum { LINES_MAX = (RING_LEAST << (RING_SIZES - 1)) / RECORD_ALIGNMENT };

static struct {
    unsigned seed;
    size_t longest;
    struct record_writer writer;
    struct record_reader reader;
    struct {
        size_t offset;
        struct record_header header;
    } records[RECORD_RING_SLOTS];
    uint64_t owners[LINES_MAX]; /* of each cache line: how many records there were with its last one */
    unsigned credit_on_its_way;
} ring;

static size_t below(size_t end)
{
    return (size_t)rand_r(&ring.seed) % end;
}

/* A line is free once the adapter has read its source and the reader has done with it. */
static void write_record(void)
{
    size_t room = record_writer_room(&ring.writer);
    if (!room)
        return;
    size_t offset = record_writer_offset(&ring.writer);
    size_t length = 1 + below(ring.longest);
    length = length < room ? length : room;
    assert_true(offset % RECORD_ALIGNMENT == 0 && offset + room <= ring.writer.size &&
                room <= RECORD_LENGTH_MAX);
    assert_true(ring.writer.written - ring.reader.consumed < RECORD_RING_SLOTS);
    for (size_t line = offset / RECORD_ALIGNMENT; line * RECORD_ALIGNMENT < offset + length; line++) {
        assert_true(ring.owners[line] <= ring.reader.consumed && ring.owners[line] <= ring.writer.completed);
        ring.owners[line] = ring.writer.written + 1;
    }
    size_t slot = ring.writer.written % RECORD_RING_SLOTS;
    ring.records[slot].offset = offset;
    ring.records[slot].header = (struct record_header){below(50) ? RECORD_BYTES : RECORD_REFERENCE,
                                                       (uint8_t)below(UINT8_MAX + 1), (uint16_t)length};
    record_writer_add(&ring.writer, length);
}

static void deliver(void)
{
    if (ring.reader.arrived == ring.writer.written)
        return;
    uint32_t word = record_header_pack(ring.records[ring.reader.arrived % RECORD_RING_SLOTS].header);
    assert_true(record_reader_add(&ring.reader, record_header_unpack(word)));
}

static void complete(void)
{
    ring.writer.completed += ring.writer.completed < ring.reader.arrived;
}

static void consume(void)
{
    const struct record_header *front = record_reader_front(&ring.reader);
    assert_int_equal(front != NULL, ring.reader.consumed < ring.reader.arrived);
    if (!front)
        return;
    size_t slot = ring.reader.consumed % RECORD_RING_SLOTS;
    assert_memory_equal(front, &ring.records[slot].header, sizeof *front);
    assert_int_equal(record_reader_offset(&ring.reader), ring.records[slot].offset);
    record_reader_consume(&ring.reader);
    assert_true(ring.records[slot].header.kind != RECORD_REFERENCE ||
                record_reader_owes_credit(&ring.reader));
}

static void give_credit_if_owed(void)
{
    if (record_reader_owes_credit(&ring.reader))
        ring.credit_on_its_way += record_reader_give_credit(&ring.reader);
}

static void give_credit_in_passing(void)
{
    if (!below(20))
        ring.credit_on_its_way += record_reader_give_credit(&ring.reader);
}

static void take_credit(void)
{
    assert_true(record_writer_take_credit(&ring.writer, ring.credit_on_its_way));
    ring.credit_on_its_way = 0;
}

static void settle(void)
{
    for (int i = 0; i < RECORD_RING_SLOTS; i++) {
        deliver();
        complete();
        consume();
    }
    give_credit_if_owed();
    take_credit();
}

static void start(unsigned seed)
{
    memset(&ring, 0, sizeof ring);
    ring.seed = seed;
    ring.writer.size = (size_t)RING_LEAST << seed % RING_SIZES;
    ring.reader.size = ring.writer.size;
    ring.longest = (size_t)64 << below(10);
}

static void records_never_overlap_and_the_writer_never_sticks(void **state)
{
    (void)state;
    static void (*const steps[])(void) = {
        write_record,        write_record,           deliver,    complete, consume,
        give_credit_if_owed, give_credit_in_passing, take_credit};
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        start(seed);
        for (int i = 0; i < STEPS; i++) {
            steps[below(sizeof steps / sizeof *steps)]();
            if (below(200))
                continue;
            settle();
            if (!record_writer_room(&ring.writer))
                fail_msg("with seed %u the writer has no room after step %d", seed, i);
        }
    }
}

static bool arrives(size_t length)
{
    return record_reader_add(&ring.reader, (struct record_header){.length = (uint16_t)length});
}

static void record_that_had_no_room_is_refused(void **state)
{
    (void)state;
    start(RING_SIZES - 1);
    assert_false(arrives(0) || arrives(RECORD_LENGTH_MAX + 1));
    for (int i = 0; i < RECORD_RING_SLOTS; i++)
        assert_true(arrives(1));
    assert_false(arrives(1));

    start(0);
    assert_true(arrives(RING_LEAST - RECORD_ALIGNMENT));
    assert_false(arrives(RECORD_ALIGNMENT + 1));
    assert_true(arrives(RECORD_ALIGNMENT));
    assert_false(arrives(1));
}

static void credit_that_is_not_owed_is_refused(void **state)
{
    (void)state;
    start(0);
    write_record();
    assert_false(record_writer_take_credit(&ring.writer, 2));
    assert_true(record_writer_take_credit(&ring.writer, 1));
    assert_false(record_writer_take_credit(&ring.writer, 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_never_overlap_and_the_writer_never_sticks),
        cmocka_unit_test(record_that_had_no_room_is_refused),
        cmocka_unit_test(credit_that_is_not_owed_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
