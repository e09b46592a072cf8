/* Both ends of a ring in one process, mapped and passed as between two. */
#include "dataplane/link/shm/cma.h"
#include "dataplane/link/shm/mapping.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { CAPACITY = RING_SMALLEST, STREAM = 1 << 20, CMA = 100000, SPOILINGS = 300 };

static struct {
    int sockets[2];
    uint64_t secret;
    struct ring writer;
    struct ring reader;
    struct cma_peer lender;
    uint8_t sent[STREAM];
    uint8_t got[STREAM];
} pair;

static int open_pair(void **state)
{
    (void)state;
    unsigned seed = 1;
    for (size_t i = 0; i < STREAM; i++)
        pair.sent[i] = (uint8_t)rand_r(&seed);
    memset(pair.got, 0, sizeof pair.got);
    pair.secret = 0x5ec2e7;
    pair.lender.pid = 0;
    return socketpair(AF_UNIX, SOCK_STREAM, 0, pair.sockets) ||
           mapping_send(pair.sockets[0], CAPACITY, &pair.secret, &pair.writer) ||
           mapping_receive(pair.sockets[1], &pair.reader);
}

static int close_pair(void **state)
{
    (void)state;
    mapping_free(&pair.writer);
    mapping_free(&pair.reader);
    return close(pair.sockets[0]) || close(pair.sockets[1]);
}

static size_t write_some(size_t at, size_t length)
{
    struct iovec pieces[] = {
        {pair.sent + at, length / 3}, {NULL, 0}, {pair.sent + at + length / 3, length - length / 3}};
    struct iov_iter from = iov_iter_over(pieces, COUNT_OF(pieces));
    ring_write(&pair.writer, &from);
    return length - from.left;
}

static size_t read_some(size_t at, size_t length)
{
    struct iovec piece = {pair.got + at, length};
    struct iov_iter to = iov_iter_over(&piece, 1);
    ring_read(&pair.reader, &to);
    ring_make_room(&pair.reader);
    return length - to.left;
}

/* Short ones as often as long ones. */
static size_t any_length(unsigned *seed, size_t most)
{
    size_t scale = (size_t)1 << (rand_r(seed) % 16);
    size_t length = 1 + (size_t)rand_r(seed) % scale;
    return MIN(length, most);
}

static void bytes_come_out_as_they_went_in_however_they_are_cut(void **state)
{
    (void)state;
    unsigned seed = 2;
    for (size_t written = 0, taken = 0; taken < STREAM;) {
        if (rand_r(&seed) % 2)
            written += write_some(written, any_length(&seed, STREAM - written));
        else
            taken += read_some(taken, any_length(&seed, STREAM - taken));
        assert_true(taken < written || ring_has_room(&pair.writer));
    }
    assert_memory_equal(pair.got, pair.sent, STREAM);
    assert_int_equal(ring_front(&pair.reader), RING_EMPTY);
}

static void a_slot_that_was_half_written_is_not_read(void **state)
{
    (void)state;
    atomic_store(&pair.writer.memory->slots[0].length, 8);
    assert_int_equal(ring_front(&pair.reader), RING_EMPTY);
}

static void an_impossible_slot_spoils_the_ring(void **state)
{
    (void)state;
    static const uint32_t laps_and_lengths[][2] = {{2, 8}, {1, 0}, {1, CAPACITY + 1}};
    for (size_t i = 0; i < COUNT_OF(laps_and_lengths); i++) {
        atomic_store(&pair.writer.memory->slots[0].generation, laps_and_lengths[i][0]);
        atomic_store(&pair.writer.memory->slots[0].length, laps_and_lengths[i][1]);
        assert_int_equal(ring_front(&pair.reader), RING_CORRUPT);
    }
}

static void assert_inside(const struct ring *ring, uint64_t address, size_t length)
{
    assert_in_range(address, (uintptr_t)ring->memory, (uintptr_t)ring->memory + ring_size(CAPACITY) - length);
}

static void scribbles_lead_neither_side_out_of_the_ring(void **state)
{
    (void)state;
    unsigned seed = 3;
    struct ring_memory *memory = pair.writer.memory;
    for (int round = 0; round < SPOILINGS; round++) {
        atomic_store(&memory->slots_taken, (uint32_t)pair.writer.own.slots - (uint32_t)any_length(&seed, 99));
        atomic_store(&memory->bytes_taken, pair.writer.own.bytes - (uint32_t)any_length(&seed, SIZE_MAX));
        write_some(0, any_length(&seed, STREAM));

        uint32_t idle_value;
        struct ring_slot *next =
            CONTAINER_OF(ring_next_word(&pair.reader, &idle_value), struct ring_slot, generation);
        atomic_store(&next->generation, idle_value + 1);
        atomic_store(&next->length, (uint32_t)any_length(&seed, SIZE_MAX));
        if (ring_front(&pair.reader) == RING_BYTES) {
            assert_inside(&pair.reader, pair.reader.open.address, pair.reader.open.left);
            ring_consume(&pair.reader, pair.reader.open.left);
        }
    }
    assert_true(pair.reader.own.bytes > CAPACITY);
}

static void memory_that_could_shrink_is_refused(void **state)
{
    (void)state;
    int fd = memfd_create("unsealed", MFD_ALLOW_SEALING);
    assert_int_equal(write(fd, pair.writer.memory, ring_size(CAPACITY)), ring_size(CAPACITY));
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = "";
    struct msghdr message = {.msg_iov = &(struct iovec){"", 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    *CMSG_FIRSTHDR(&message) =
        (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &fd, sizeof fd);
    assert_int_equal(sendmsg(pair.sockets[0], &message, 0), 1);
    assert_int_equal(write(pair.sockets[0], "", 1), 1);
    close(fd);

    struct ring ring = {0};
    assert_int_equal(mapping_receive(pair.sockets[1], &ring), -EPROTO);
    assert_int_equal(mapping_receive(pair.sockets[1], &ring), -EPROTO);
    assert_null(ring.memory);
}

static void write_cma(void *memory)
{
    cma_prove(&pair.lender, &pair.reader, pair.sockets[1]);
    assert_true(atomic_load(&pair.writer.memory->may_use_cma));
    assert_true(ring_write_cma(&pair.writer, (struct iovec){memory, CMA}));
}

static int fetch(void)
{
    struct iovec piece = {pair.got, STREAM};
    struct iov_iter to = iov_iter_over(&piece, 1);
    return cma_fetch(&pair.lender, &pair.reader, &to);
}

static void a_cma_copy_is_fetched_whole(void **state)
{
    (void)state;
    write_cma(pair.sent);
    assert_int_equal(fetch(), 0);
    assert_memory_equal(pair.got, pair.sent, CMA);
    assert_int_equal(pair.got[CMA], 0);
}

static void a_lender_takes_its_own_page_faults(void **state)
{
    (void)state;
    size_t page = (size_t)getpagesize();
    char *untouched = mmap(NULL, STREAM, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(cma_make(&pair.writer, (struct iovec){untouched + page - 1, 2 * page + 2}));
    unsigned char resident[4];
    assert_return_code(mincore(untouched, sizeof resident * page, resident), errno);
    assert_memory_equal(resident, "\1\1\1\1", sizeof resident);
    munmap(untouched, STREAM);
}

static void a_cma_copy_that_was_taken_back_leaves_none_of_its_bytes(void **state)
{
    (void)state;
    write_cma(pair.sent);
    pair.secret = 0;
    assert_int_equal(fetch(), -ECONNRESET);
    assert_memory_equal(pair.got, pair.got + CMA, CMA);
}

static void a_cma_copy_of_nothing_readable_is_an_error(void **state)
{
    (void)state;
    write_cma(NULL);
    assert_int_equal(fetch(), -EFAULT);
}

static void a_cma_copy_that_was_never_allowed_is_refused(void **state)
{
    (void)state;
    assert_true(ring_write_cma(&pair.writer, (struct iovec){pair.sent, CMA}));
    assert_int_equal(fetch(), -EPROTO);
}

#define pair_test(name) cmocka_unit_test_setup_teardown(name, open_pair, close_pair)

int main(void)
{
    const struct CMUnitTest tests[] = {
        pair_test(bytes_come_out_as_they_went_in_however_they_are_cut),
        pair_test(a_slot_that_was_half_written_is_not_read),
        pair_test(an_impossible_slot_spoils_the_ring),
        pair_test(scribbles_lead_neither_side_out_of_the_ring),
        pair_test(memory_that_could_shrink_is_refused),
        pair_test(a_cma_copy_is_fetched_whole),
        pair_test(a_lender_takes_its_own_page_faults),
        pair_test(a_cma_copy_that_was_taken_back_leaves_none_of_its_bytes),
        pair_test(a_cma_copy_of_nothing_readable_is_an_error),
        pair_test(a_cma_copy_that_was_never_allowed_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
