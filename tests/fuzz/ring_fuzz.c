/* A writer and a reader use a ring while the input scribbles on it. Neither may leave the ring's memory, and
 * until the first scribble the reader gets exactly what was written. */
#include "fuzz.h"

#include "dataplane/link/shm/ring.h"

enum { PIECE_MAX = 1 << 15 };
enum step { WRITE, READ, WRITE_CMA, SCRIBBLE, STEPS };

struct pair {
    struct ring writer, reader;
    size_t written, read;
    bool scribbled;
};

static uint8_t pattern[PIECE_MAX + UINT8_MAX], rx_buffer[PIECE_MAX];

static void write_some(struct pair *pair, size_t length)
{
    struct iovec piece = {pattern + (uint8_t)pair->written, length};
    struct iov_iter from = iov_iter_over(&piece, 1);
    ring_write(&pair->writer, &from);
    pair->written += length - from.left;
}

static void read_some(struct pair *pair, size_t length)
{
    struct iovec piece = {rx_buffer, length};
    struct iov_iter to = iov_iter_over(&piece, 1);
    enum ring_front front = ring_read(&pair->reader, &to);
    length -= to.left;
    if (!pair->scribbled) {
        REQUIRE(memcmp(rx_buffer, pattern + (uint8_t)pair->read, length) == 0);
        pair->read += length;
        REQUIRE(front != RING_CORRUPT && (front != RING_EMPTY || pair->read == pair->written));
    }
    if (front == RING_CMA)
        ring_consume(&pair->reader, pair->reader.open.left);
    ring_make_room(&pair->reader);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    if (!pattern[1])
        for (size_t i = 0; i < sizeof pattern; i++)
            pattern[i] = (uint8_t)i;
    size_t size = ring_size(RING_SMALLEST);
    uint8_t *memory = aligned_alloc(RING_APART, size);
    REQUIRE(memory);
    memset(memory, 0, size);
    struct pair pair = {0};
    ring_attach(&pair.writer, (struct ring_memory *)memory, RING_SMALLEST);
    ring_attach(&pair.reader, (struct ring_memory *)memory, RING_SMALLEST);

    for (struct cursor input = cursor_over(bytes, length); input.left && !input.failed;) {
        enum step step = (enum step)(cursor_get(&input, 1) % STEPS);
        size_t number = cursor_get(&input, 2) % PIECE_MAX;
        if (step == WRITE)
            write_some(&pair, number);
        else if (step == READ)
            read_some(&pair, number);
        else if (step == WRITE_CMA)
            ring_write_cma(&pair.writer, (struct iovec){pattern, 1 + number});
        else
            cursor_get_bytes(&input, memory + 4 * number % (size - RING_SMALLEST), 4);
        pair.scribbled |= step == SCRIBBLE;
    }
    free(memory);
    return 0;
}
