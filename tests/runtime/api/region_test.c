#include "job.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

static const size_t lengths[] = {1, COPIED, EAGER, LARGE};

static void put_and_get_back(int target)
{
    uint8_t *memory = zeros(LARGE + 2);
    rh_key key = offer(rank[target], memory, LARGE + 2, RH_READ | RH_WRITE);
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        uint8_t *data = pattern(lengths[i], (unsigned)i);
        uint8_t *buffer = zeros(lengths[i]);
        rh_request *request;
        ok(rh_put(rank[0], target, key, 1, data, lengths[i], &request));
        assert_int_equal(completes(rank[0], request).peer, target);
        touch(rank[target]);
        assert_true(!memory[0] && !memcmp(memory + 1, data, lengths[i]) && !memory[1 + lengths[i]]);
        touch(rank[target]);
        ok(rh_get(rank[0], target, key, 1, buffer, lengths[i], &request));
        assert_int_equal(completes(rank[0], request).length, lengths[i]);
        assert_true(!memcmp(buffer, data, lengths[i]));
    }
}

static void puts_and_gets_need_no_call_by_the_target(void **state)
{
    (void)state;
    start_job(2);
    put_and_get_back(1);
}

static rh_status accumulate(rh_key key, uint64_t offset, rh_atomic_kind kind, rh_type type, size_t count,
                            const void *operands, const void *expected, void *fetched)
{
    rh_request *request;
    rh_status status = rh_accumulate(rank[0], 1, key, offset, kind, type, count, operands, expected, fetched,
                                     NULL, &request);
    return status == RH_OK ? rh_wait(rank[0], request, PATIENCE, NULL) : status;
}

static void arrays_change_element_by_element(void **state)
{
    (void)state;
    start_job(2);
    static const struct {
        rh_atomic_kind kind;
        int16_t after[3];
    } steps[] = {
        {RH_ADD, {3, 5, 12}},
        {RH_MULTIPLY, {-10, 0, 35}},
        {RH_KEEP_LESSER, {-2, 0, 5}},
        {RH_KEEP_GREATER, {5, 5, 7}},
        {RH_LOGICAL_AND, {1, 0, 1}},
        {RH_LOGICAL_XOR, {0, 1, 0}},
        {RH_FETCH_ONLY, {5, 5, 5}},
        {RH_COMPARE_SWAP, {5, 0, 5}},
        {RH_SWAP_IF_UNEQUAL, {-2, 5, 7}},
        {RH_SWAP_IF_LESS, {-2, 5, 5}},
        {RH_SWAP_IF_GREATER_OR_EQUAL, {5, 0, 7}},
        {RH_MASKED_SWAP, {5, 0, 7}},
    };
    const int16_t before[] = {5, 5, 5};
    int16_t *memory = (int16_t *)zeros(sizeof before);
    rh_key key = offer(rank[1], memory, sizeof before, RH_READ | RH_WRITE);
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        int16_t fetched[3];
        ok(accumulate(key, 0, RH_SWAP, RH_INT16, 3, before, NULL, NULL));
        ok(accumulate(key, 0, steps[i].kind, RH_INT16, 3, (int16_t[]){-2, 0, 7}, (int16_t[]){4, 5, 6},
                      fetched));
        assert_memory_equal(fetched, before, sizeof before);
        ok(accumulate(key, 0, RH_FETCH_ONLY, RH_INT16, 3, NULL, NULL, fetched));
        assert_memory_equal(fetched, steps[i].after, sizeof before);
    }
    gives(RH_REFUSED, accumulate(key, 2, RH_ADD, RH_INT16, 3, before, NULL, NULL));
    gives(RH_REFUSED, accumulate(key, 1, RH_ADD, RH_INT16, 1, before, NULL, NULL));
    gives(RH_INVALID, accumulate(key, 0, RH_XOR, RH_FLOAT32, 1, before, NULL, NULL));
    gives(RH_INVALID, accumulate(key, 0, RH_ADD, RH_INT8, RH_ACCUMULATE_MAX + 1, before, NULL, NULL));
}

static void region_by_address_admits_only_its_own_addresses(void **state)
{
    (void)state;
    start_job(2);
    double *memory = (double *)zeros(3 * sizeof *memory);
    rh_key key = offer(rank[1], memory + 1, sizeof *memory, RH_READ | RH_WRITE | RH_BY_ADDRESS);
    double value = 1.5;
    rh_request *request;
    ok(rh_put(rank[0], 1, key, (uintptr_t)(memory + 1), &value, sizeof value, &request));
    completes(rank[0], request);
    ok(accumulate(key, (uintptr_t)(memory + 1), RH_MULTIPLY, RH_FLOAT64, 1, &value, NULL, NULL));
    const uint64_t outside[] = {0, (uintptr_t)memory, (uintptr_t)(memory + 2)};
    for (size_t i = 0; i < COUNT_OF(outside); i++) {
        gives(RH_REFUSED, accumulate(key, outside[i], RH_ADD, RH_FLOAT64, 1, &value, NULL, NULL));
        ok(rh_get(rank[0], 1, key, outside[i], &value, sizeof value, &request));
        ends_with(RH_REFUSED, rank[0], request);
    }
    const rh_extent extents[] = {{(uintptr_t)(memory + 1), 4}, {(uintptr_t)memory, 4}};
    const rh_remote remote = rh_remote_extents(key, extents, 2);
    const rh_layout data = rh_buffer(&value, sizeof value);
    ok(rh_put_with(rank[0], 1, &remote, &data, NULL, &request));
    ends_with(RH_REFUSED, rank[0], request);
    touch(rank[1]);
    assert_memory_equal(memory, ((double[]){0, 2.25, 0}), 3 * sizeof *memory);
}

static void poll_ends_when_a_flush_that_timed_out_can_succeed(void **state)
{
    (void)state;
    start_job(2);
    rh_key key = offer(rank[1], zeros(1), 1, RH_WRITE);
    for (int i = 0; i < 20; i++) {
        ok(rh_put(rank[0], 1, key, 0, "x", 1, NULL));
        rh_status status;
        while ((status = rh_flush(rank[0], 1, 0, NULL)) == RH_TIMEOUT)
            ok(rh_poll(rank[0], PATIENCE));
        ok(status);
    }
}

static void numbered_region_needs_no_key_exchange(void **state)
{
    (void)state;
    start_job(2);
    uint8_t *memory = pattern(COPIED, 1);
    uint8_t *buffer = zeros(COPIED);
    rh_region *region;
    rh_region *other;
    rh_request *request;
    ok(rh_region_create_numbered(rank[1], 0, memory, COPIED, RH_READ, &region));
    gives(RH_BUSY, rh_region_create_numbered(rank[1], 0, memory, 1, RH_READ, &other));
    gives(RH_INVALID, rh_region_create_numbered(rank[1], UINT64_MAX, memory, 1, RH_READ, &other));
    gives(RH_INVALID, rh_region_create_numbered(rank[1], 1, memory, 1, RH_READ, NULL));
    gives(RH_INVALID, rh_region_create_numbered(NULL, 1, memory, 1, RH_READ, &other));
    ok(rh_get(rank[0], 1, rh_key_from_number(0), 0, buffer, COPIED, &request));
    completes(rank[0], request);
    assert_memory_equal(buffer, memory, COPIED);
    ok(rh_region_destroy(rank[1], region));
    ok(rh_get(rank[0], 1, rh_key_from_number(0), 0, buffer, 1, &request));
    ends_with(RH_REFUSED, rank[0], request);
    ok(rh_region_create_numbered(rank[1], 0, memory, 1, RH_READ, &region));
}

static void own_region_is_like_any_other(void **state)
{
    (void)state;
    start_job(1);
    put_and_get_back(0);
}

static void check_refused(rh_key key, uint64_t offset, size_t length, unsigned what, const char *cause)
{
    uint8_t *buffer = what == RH_WRITE ? pattern(length, 1) : zeros(length);
    rh_request *request;
    rh_error why;
    for (int quiet = 0; quiet < 2; quiet++) {
        ok(what == RH_WRITE ? rh_put(rank[0], 1, key, offset, buffer, length, quiet ? NULL : &request)
                            : rh_get(rank[0], 1, key, offset, buffer, length, quiet ? NULL : &request));
        if (!quiet)
            assert_says(ends_with(RH_REFUSED, rank[0], request).message, cause);
        gives(quiet ? RH_REFUSED : RH_OK, rh_flush(rank[0], 1, PATIENCE, &why));
    }
    assert_says(why.message, "test.1");
    assert_says(why.message, cause);
    assert_true(what == RH_WRITE || is_zero(buffer, length));
}

static void bad_access_is_refused_and_touches_nothing(void **state)
{
    (void)state;
    start_job(2);
    uint8_t *memory = zeros(LARGE);
    rh_key key = offer(rank[1], memory, LARGE, RH_READ | RH_WRITE);
    rh_key damaged = key;
    damaged.bytes[15] ^= 1;
    rh_region *region;
    ok(rh_region_create(rank[1], memory, LARGE, RH_READ | RH_WRITE, &region));
    rh_key dead = rh_region_key(region);
    ok(rh_region_destroy(rank[1], region));

    for (size_t length = 2; length <= LARGE; length += LARGE - 2) {
        for (unsigned what = RH_READ; what <= RH_WRITE; what++) {
            check_refused(key, LARGE - length + 1, length, what, "past the end");
            check_refused(key, UINT64_MAX, length, what, "past the end");
            check_refused(offer(rank[1], memory, LARGE, what ^ (RH_READ | RH_WRITE)), 0, length, what,
                          "rights");
            check_refused(dead, 0, length, what, "destroyed");
            check_refused(damaged, 0, length, what, "no region");
        }
    }
    touch(rank[1]);
    assert_true(is_zero(memory, LARGE));
}

static void one_bad_extent_has_the_whole_put_refused(void **state)
{
    (void)state;
    enum { COUNT = 2000, SIZE = 2 * COUNT };
    start_job(2);
    uint8_t *memory = zeros(SIZE);
    rh_extent *extents = zeros(COUNT * sizeof *extents);
    for (size_t i = 0; i < COUNT; i++)
        extents[i] = (rh_extent){2 * i, 1};
    rh_remote target = rh_remote_extents(offer(rank[1], memory, SIZE, RH_WRITE), extents, COUNT);
    rh_layout data = rh_buffer(pattern(COUNT, 1), COUNT);
    const uint64_t bad[] = {SIZE, UINT64_MAX};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        extents[COUNT - 1].offset = bad[i];
        ok(rh_put_with(rank[0], 1, &target, &data, NULL, NULL));
        gives(RH_REFUSED, rh_flush(rank[0], RH_ALL_PEERS, PATIENCE, NULL));
    }
    touch(rank[1]);
    assert_true(is_zero(memory, SIZE));
}

static void notification_follows_the_data_and_never_a_refusal(void **state)
{
    (void)state;
    start_job(2);
    uint8_t *memory = zeros(LARGE);
    rh_key key = offer(rank[1], memory, LARGE, RH_WRITE);
    for (uint32_t i = 0; i < COUNT_OF(lengths); i++) {
        rh_layout data = rh_buffer(pattern(lengths[i], i), lengths[i]);
        rh_remote outside = rh_remote_range(key, LARGE, lengths[i]);
        rh_remote inside = rh_remote_range(key, 0, lengths[i]);
        rh_op op = {.flags = RH_NOTIFY, .notify_tag = TAG, .immediate = 99};
        rh_request *notified;
        ok(rh_recv(rank[1], 0, TAG, RH_EXACT_TAG, NULL, 0, &notified));
        ok(rh_put_with(rank[0], 1, &outside, &data, &op, NULL));
        gives(RH_REFUSED, rh_flush(rank[0], 1, PATIENCE, NULL));
        op.immediate = i;
        ok(rh_put_with(rank[0], 1, &inside, &data, &op, NULL));
        assert_int_equal(completes(rank[1], notified).immediate, i);
        assert_true(!memcmp(memory, data.base, lengths[i]));
    }
}

static rh_status update_word(rh_key key, uint64_t offset, rh_update update)
{
    must(rh_atomic(rank[0], 1, key, offset, &update, NULL, NULL) == RH_OK);
    return rh_flush(rank[0], 1, PATIENCE, NULL);
}

static void every_atomic_changes_its_own_word_and_fetches_the_old_one(void **state)
{
    (void)state;
    static const uint64_t before = 0x0000000cfffffffc;
    static const uint64_t operand = 0x0000000a0000000a;
    static const struct {
        rh_atomic_kind kind;
        uint64_t expected;
        uint64_t after;
    } cases[] = {
        {RH_ADD, 0, 0x0000001700000006}, {RH_AND, 0, 0x0000000800000008}, {RH_OR, 0, 0x0000000efffffffe},
        {RH_XOR, 0, 0x00000006fffffff6}, {RH_SWAP, 0, operand},           {RH_COMPARE_SWAP, before, operand},
        {RH_COMPARE_SWAP, 1, before},
    };
    start_job(2);
    struct words {
        _Atomic uint64_t wide;
        _Atomic uint32_t narrow;
        uint32_t neighbour;
    } *words = zeros(sizeof *words);
    rh_key key = offer(rank[1], words, sizeof *words, RH_READ | RH_WRITE);
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        bool fetches = i % 2;
        uint64_t wide = 0;
        uint32_t narrow[2] = {0};
        rh_update update = {cases[i / 2].kind, 8, operand, cases[i / 2].expected, fetches ? &wide : NULL};
        words->wide = before;
        words->narrow = (uint32_t)before;
        ok(update_word(key, offsetof(struct words, wide), update));
        update.width = 4;
        update.fetched = fetches ? narrow : NULL;
        ok(update_word(key, offsetof(struct words, narrow), update));
        assert_true(words->wide == cases[i / 2].after && words->narrow == (uint32_t)cases[i / 2].after);
        assert_true(!fetches || (wide == before && narrow[0] == (uint32_t)before));
        assert_true(!words->neighbour && !narrow[1]);
    }
}

static void bad_atomic_is_refused(void **state)
{
    (void)state;
    start_job(2);
    uint8_t *memory = zeros(32);
    uint64_t old = 5;
    rh_key key = offer(rank[1], memory, 20, RH_READ | RH_WRITE);
    rh_update add = {RH_ADD, 8, 1, 0, NULL};
    gives(RH_REFUSED, update_word(key, 4, add));
    gives(RH_REFUSED, update_word(key, 2, (rh_update){RH_ADD, 4, 1, 0, NULL}));
    gives(RH_REFUSED, update_word(key, 16, add));
    gives(RH_REFUSED, update_word(key, UINT64_MAX - 7, add));
    gives(RH_REFUSED, update_word(offer(rank[1], memory + 1, 16, RH_WRITE), 0, add));
    gives(RH_REFUSED, update_word(offer(rank[1], memory, 16, RH_READ), 0, add));
    gives(RH_REFUSED,
          update_word(offer(rank[1], memory, 16, RH_WRITE), 0, (rh_update){RH_ADD, 8, 1, 0, &old}));
    assert_true(is_zero(memory, 32) && old == 5);
}

enum { ADDS = 20000 };
static struct {
    _Atomic uint64_t word;
    rh_key key;
    atomic_int finished;
    uint64_t own_adds;
} contest;

static void add_up(int number)
{
    for (; number == 0 && contest.finished < 2; contest.own_adds++)
        contest.word++;
    const rh_update add = {RH_ADD, 8, 1, 0, NULL};
    for (int i = 0; number && i < ADDS; i++)
        while (rh_atomic(rank[number], 0, contest.key, 0, &add, NULL, NULL) == RH_BUSY)
            rh_poll(rank[number], PATIENCE);
    must(rh_flush(rank[number], 0, PATIENCE, NULL) == RH_OK);
    contest.finished++;
}

static void atomics_are_atomic_against_peers_and_the_owner(void **state)
{
    (void)state;
    start_job(3);
    memset(&contest, 0, sizeof contest);
    contest.key = offer(rank[0], &contest.word, sizeof contest.word, RH_WRITE);
    run_threads(3, add_up);
    assert_int_equal(contest.word, 2 * ADDS + contest.own_adds);
}

/* The memory is freed at once, so that AddressSanitizer sees any later use. */
static void region_can_be_destroyed_under_traffic(void **state)
{
    (void)state;
    enum { ROUNDS = 12, AT_ONCE = 6 };
    start_job(2, "data.fragment_size=256KiB");
    uint8_t *data = pattern(LARGE, 1);
    uint8_t *buffers = zeros(AT_ONCE * LARGE);
    for (size_t round = 0; round < ROUNDS; round++) {
        uint8_t *memory = calloc(1, LARGE);
        rh_region *region;
        rh_request *requests[AT_ONCE];
        rh_result results[AT_ONCE];
        ok(rh_region_create(rank[1], memory, LARGE, RH_READ | RH_WRITE, &region));
        rh_counters before = counters_of(rank[1], 0);
        for (size_t i = 0; i < AT_ONCE; i++)
            ok(round % 2
                   ? rh_put(rank[0], 1, rh_region_key(region), 0, data, LARGE, &requests[i])
                   : rh_get(rank[0], 1, rh_region_key(region), 0, buffers + i * LARGE, LARGE, &requests[i]));
        poll_until(rank[1], counters_of(rank[1], 0).bytes_received > before.bytes_received);
        ok(rh_region_destroy(rank[1], region));
        free(memory);
        rh_wait_all(rank[0], requests, AT_ONCE, PATIENCE, results, NULL);
        for (size_t i = 0; i < AT_ONCE; i++)
            assert_true(results[i].status == RH_OK || results[i].status == RH_REFUSED);
    }
    exchange(0, 1);
}

/* Passes up to `most` bytes each way, without waiting for any. */
static bool relay(int one, int other, size_t most)
{
    static char bytes[1 << 16];
    for (int back = 0; back < 2; back++) {
        ssize_t got = recv(back ? other : one, bytes, most, MSG_DONTWAIT);
        must(got <= 0 || write(back ? one : other, bytes, (size_t)got) == got);
    }
    return true;
}

static void start_relayed_pair(int ends[2][2])
{
    for (int i = 0; i < 2; i++) {
        const char *const settings[] = {i ? "rank=1" : "rank=0", "size=2", NULL};
        ok(rh_init(&(rh_options){.flags = RH_OWN_RAILS | RH_NO_ENVIRONMENT, .settings = settings}, &rank[i],
                   NULL));
        must(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends[i]));
        ok(rh_rail_add(rank[i], 1 - i, ends[i][0]));
    }
}

static void relay_until_refused(int ends[2][2], rh_request *request)
{
    rh_status status;
    poll_until(rank[1], relay(ends[0][1], ends[1][1], 1 << 16) &&
                            (status = rh_test(rank[0], request, NULL)) != RH_TIMEOUT);
    gives(RH_REFUSED, status);
    close(ends[0][1]);
    close(ends[1][1]);
}

static void put_that_straddles_two_regions_of_one_number_is_refused(void **state)
{
    (void)state;
    /* The first frame has 512 extents, and ends a little before FIRST_FRAME. */
    enum { COUNT = 1000, LENGTH = 2 * COUNT, FIRST_FRAME = 9000 };
    int ends[2][2];
    start_relayed_pair(ends);
    rh_extent extents[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        extents[i] = (rh_extent){2 * i, 1};
    rh_remote target = rh_remote_extents(rh_key_from_number(0), extents, COUNT);
    rh_layout data = rh_buffer(pattern(COUNT, 1), COUNT);
    rh_region *region;
    rh_request *request;
    ok(rh_region_create_numbered(rank[1], 0, zeros(LENGTH), LENGTH, RH_WRITE, &region));
    ok(rh_put_with(rank[0], 1, &target, &data, NULL, &request));
    poll_until(rank[1],
               relay(ends[0][1], ends[1][1], 256) && counters_of(rank[1], 0).bytes_received > FIRST_FRAME);

    ok(rh_region_destroy(rank[1], region));
    ok(rh_region_create_numbered(rank[1], 0, zeros(LENGTH), LENGTH, RH_WRITE, &region));
    relay_until_refused(ends, request);
}

/* The rail runs through this test, which passes on the get and then stops. */
static void region_is_destroyed_at_once_although_its_reader_is_stuck(void **state)
{
    (void)state;
    int ends[2][2];
    start_relayed_pair(ends);
    uint8_t *memory = memset(malloc(4 * LARGE), 1, 4 * LARGE);
    rh_region *region;
    rh_request *request;
    ok(rh_region_create(rank[1], memory, 4 * LARGE, RH_READ, &region));
    ok(rh_get(rank[0], 1, rh_region_key(region), 0, zeros(4 * LARGE), 4 * LARGE, &request));
    poll_until(rank[1], relay(ends[0][1], ends[1][1], 4096) && counters_of(rank[1], 0).bytes_sent > 4096);

    ok(rh_region_destroy(rank[1], region));
    free(memory);
    relay_until_refused(ends, request);
}

static void put_to_a_stopped_target_completes_only_when_it_runs_again(void **state)
{
    (void)state;
    rh_key key = start_job_with_child(EAGER);
    rh_request *request;
    stop_child();
    ok(rh_put(rank[0], 1, key, 0, zeros(EAGER), EAGER, &request));
    stays_pending(rank[0], request);
    signal_child(SIGCONT);
    completes(rank[0], request);
}

static void cancelled_put_gives_its_buffer_back_while_the_target_is_stopped(void **state)
{
    (void)state;
    enum { HUGE = 64 << 20 };
    rh_key key = start_job_with_child(HUGE + EAGER);
    uint8_t *data = mmap(NULL, HUGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(data, 1, HUGE);
    const uint8_t *other = pattern(EAGER, 1);
    rh_request *cancelled;
    rh_request *kept;
    stop_child();
    ok(rh_put(rank[0], 1, key, 0, data, HUGE, &cancelled));
    ok(rh_put(rank[0], 1, key, HUGE, other, EAGER, &kept));
    stays_pending(rank[0], cancelled);
    ok(rh_cancel(rank[0], cancelled));
    gives(RH_CANCELLED, rh_test(rank[0], cancelled, NULL));
    munmap(data, HUGE);
    gives(RH_TIMEOUT, rh_flush(rank[0], 1, A_WHILE, NULL));

    signal_child(SIGCONT);
    completes(rank[0], kept);
    ok(rh_flush(rank[0], 1, PATIENCE, NULL));
    uint8_t *tail = zeros(1 + EAGER);
    ok(rh_get(rank[0], 1, key, HUGE - 1, tail, 1 + EAGER, &kept));
    completes(rank[0], kept);
    assert_int_equal(tail[0], 0);
    assert_memory_equal(tail + 1, other, EAGER);
}

static void cancelled_get_never_touches_its_buffer_again(void **state)
{
    (void)state;
    enum { HUGE = 256 << 20 };
    rh_key key = start_job_with_child(HUGE);
    for (int turn = 0; turn < 4; turn++) {
        uint8_t *buffer = mmap(NULL, HUGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        uint64_t before = counters_of(rank[0], 1).bytes_received;
        rh_request *request;
        if (turn == 0)
            stop_child();
        ok(rh_get(rank[0], 1, key, 0, buffer, HUGE, &request));
        poll_until(rank[0], turn == 0 || counters_of(rank[0], 1).bytes_received > before + EAGER);
        ok(rh_cancel(rank[0], request));
        rh_status status = rh_test(rank[0], request, NULL);
        assert_true(status == RH_CANCELLED || (turn > 0 && status == RH_OK));
        mprotect(buffer, HUGE, PROT_NONE);
        signal_child(SIGCONT);
        ok(rh_flush(rank[0], 1, PATIENCE, NULL));
        assert_true(turn > 0 || counters_of(rank[0], 1).bytes_received < before + HUGE / 2);
        munmap(buffer, HUGE);
    }
    assert_int_equal(counters_of(rank[0], 1).rails_failed, 0);
}

static void get_notifies_its_target_once_the_data_has_come(void **state)
{
    (void)state;
    start_job(2);
    uint8_t *memory = pattern(LARGE, 1);
    rh_key key = offer(rank[1], memory, LARGE, RH_READ);
    for (uint32_t i = 0; i < COUNT_OF(lengths); i++) {
        rh_layout buffer = rh_buffer(zeros(lengths[i]), lengths[i]);
        rh_remote outside = rh_remote_range(key, LARGE, lengths[i]);
        rh_remote inside = rh_remote_range(key, 0, lengths[i]);
        rh_op op = {.flags = RH_NOTIFY, .notify_tag = TAG, .immediate = 99};
        rh_request *notified;
        ok(rh_recv(rank[1], 0, TAG, RH_EXACT_TAG, NULL, 0, &notified));
        ok(rh_get_with(rank[0], 1, &outside, &buffer, &op, NULL));
        gives(RH_REFUSED, rh_flush(rank[0], 1, PATIENCE, NULL));
        op.immediate = i;
        ok(rh_get_with(rank[0], 1, &inside, &buffer, &op, NULL));
        assert_int_equal(completes(rank[1], notified).immediate, i);
        touch(rank[0]);
        assert_memory_equal(buffer.base, memory, lengths[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(puts_and_gets_need_no_call_by_the_target),
        job_test(arrays_change_element_by_element),
        job_test(region_by_address_admits_only_its_own_addresses),
        job_test(poll_ends_when_a_flush_that_timed_out_can_succeed),
        job_test(numbered_region_needs_no_key_exchange),
        job_test(own_region_is_like_any_other),
        job_test(bad_access_is_refused_and_touches_nothing),
        job_test(one_bad_extent_has_the_whole_put_refused),
        job_test(notification_follows_the_data_and_never_a_refusal),
        job_test(every_atomic_changes_its_own_word_and_fetches_the_old_one),
        job_test(bad_atomic_is_refused),
        job_test(atomics_are_atomic_against_peers_and_the_owner),
        job_test(region_can_be_destroyed_under_traffic),
        job_test(region_is_destroyed_at_once_although_its_reader_is_stuck),
        job_test(put_that_straddles_two_regions_of_one_number_is_refused),
        job_test(put_to_a_stopped_target_completes_only_when_it_runs_again),
        job_test(cancelled_put_gives_its_buffer_back_while_the_target_is_stopped),
        job_test(cancelled_get_never_touches_its_buffer_again),
        job_test(get_notifies_its_target_once_the_data_has_come),
    };
    return run_on_every_link(tests);
}
