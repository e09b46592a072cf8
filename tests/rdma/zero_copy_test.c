/* With security=auth, the receiver reads a large payload from where it lies. */
#include "hosts.h"

#include <string.h>
#include <sys/mman.h>

enum {
    LENGTH = 4 << 20,
    COPIED_MOST = LENGTH / 16, /* the start of a message is sent ahead */
    REUSED = 0xee,
    ROUNDS = 20
};

/* One block, so that the model can watch both. */
static uint8_t *source;
static uint8_t *target;
static struct model_counts before;

static void start(void)
{
    start_hosts(ONE_PORT);
    source = pattern(2 * (size_t)LENGTH, 1);
    target = memset(source + LENGTH, 0, LENGTH);
    model_watch_memory(source, 2 * (size_t)LENGTH);
    before = model_counts();
}

static rh_region *region_of(void *memory, unsigned rights)
{
    rh_region *region;
    ok(rh_region_create(rank[1], memory, LENGTH, rights, &region));
    return region;
}

static rh_request *start_put(const rh_region *region)
{
    rh_request *request;
    ok(rh_put(rank[0], 1, rh_region_key(region), 0, source, LENGTH, &request));
    return request;
}

static rh_request *start_get(const rh_region *region)
{
    rh_request *request;
    ok(rh_get(rank[0], 1, rh_region_key(region), 0, target, LENGTH, &request));
    return request;
}

/* The adapter reads at one end and writes at the other, and the peer may write to neither. */
static void check_it_was_read(void)
{
    struct model_counts after = model_counts();
    touch(rank[1]);
    assert_true(!memcmp(target, source, LENGTH));
    assert_in_range(after.bytes_read - before.bytes_read, LENGTH - COPIED_MOST, LENGTH);
    assert_in_range(after.bytes_written - before.bytes_written, 1, COPIED_MOST);
    assert_int_equal(after.watched_access,
                     MODEL_REGISTERED | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_LOCAL_WRITE);
}

static void large_message_is_read_and_leaves_no_registration(void **state)
{
    (void)state;
    start();
    for (int round = 0; round < ROUNDS; round++, before = model_counts()) {
        transfer(source, target, LENGTH);
        assert_int_equal(model_access_to(source, 2 * (size_t)LENGTH), 0);
        check_it_was_read();
    }
}

static void large_put_is_read_and_leaves_no_registration(void **state)
{
    (void)state;
    start();
    rh_region *region = region_of(target, RH_WRITE);
    for (int round = 0; round < ROUNDS; round++, before = model_counts()) {
        completes(rank[0], start_put(region));
        assert_int_equal(model_access_to(source, LENGTH), 0);
        ok(rh_flush(rank[0], 1, PATIENCE, NULL));
        assert_int_equal(model_access_to(target, LENGTH), 0);
        check_it_was_read();
    }
}

static void large_get_is_read_and_leaves_no_registration(void **state)
{
    (void)state;
    start();
    for (int round = 0; round < ROUNDS; round++, before = model_counts()) {
        rh_region *region = region_of(source, RH_READ | RH_WRITE);
        completes(rank[0], start_get(region));
        assert_int_equal(model_access_to(target, LENGTH), 0);
        check_it_was_read();
        exchange(0, 1); /* which is how a program would learn that the get is over */
        ok(rh_region_destroy(rank[1], region));
        assert_int_equal(model_access_to(source, LENGTH), 0);
    }
}

/* A rail that seems slow is given such fragments. */
static void small_fragments_of_a_large_message_are_read_too(void **state)
{
    (void)state;
    model_reset(ONE_PORT);
    connect_hosts("data.fragment_size=16KiB");
    await_rdma(1);
    transfer(pattern(LENGTH, 1), zeros(LENGTH), LENGTH);
    assert_in_range(model_counts().bytes_read, LENGTH - COPIED_MOST, LENGTH);
}

/* A registration that was kept would go on naming the old pages. */
static void buffer_that_is_mapped_again_sends_its_new_bytes(void **state)
{
    (void)state;
    start();
    uint8_t *buffer = NULL;
    for (int round = 1; round <= 3; round++) {
        buffer = mmap(buffer, LENGTH, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | (buffer ? MAP_FIXED : 0), -1, 0);
        assert_true(buffer != MAP_FAILED);
        transfer(memset(buffer, round, LENGTH), target, LENGTH);
        assert_int_equal(model_access_to(buffer, LENGTH), 0);
    }
    assert_true(model_counts().bytes_read > 2 * (uint64_t)LENGTH);
    munmap(buffer, LENGTH);
}

/* ---- Memory that is taken back ---- */

/* On a slow machine the rail may be found stalled first, and TCP then finishes the transfer. */
static void await_held_read(void)
{
    poll_until(rank[0], model_counts().reads_held || rails_failed());
}

/* The program uses the memory for something else, and the adapter goes on. */
static void reuse(uint8_t *memory, rh_request *request)
{
    assert_int_equal(model_access_to(memory, LENGTH), 0);
    memset(memory, REUSED, LENGTH);
    model_watch_for_bytes(memset(zeros(64), REUSED, 64), 64);
    model_hold_reads(false);
    assert_int_not_equal(rh_wait(rank[0], request, PATIENCE, NULL), RH_TIMEOUT);
    ok(rh_flush(rank[0], 1, PATIENCE, NULL));
    await_rdma(1);
    touch(rank[1]);
    assert_true(memory[0] == REUSED && !memcmp(memory, memory + 1, LENGTH - 1));
    assert_int_equal(model_counts().sightings, 0);
}

static void check_target_has_only_old_bytes(void)
{
    const uint8_t *old = pattern(LENGTH, 1);
    for (size_t i = 0; i < LENGTH; i++)
        if (target[i] && target[i] != old[i])
            fail_msg("byte %zu was read after its memory was taken back", i);
}

static void cancelled_put_is_read_no_further(void **state)
{
    (void)state;
    start();
    model_hold_reads(true);
    rh_request *request = start_put(region_of(target, RH_WRITE));
    await_held_read();
    ok(rh_cancel(rank[0], request));
    reuse(source, request);
    check_target_has_only_old_bytes();
}

static void cancelled_get_is_written_no_further(void **state)
{
    (void)state;
    start();
    model_hold_reads(true);
    rh_request *request = start_get(region_of(source, RH_READ));
    await_held_read();
    ok(rh_cancel(rank[0], request));
    reuse(target, request);
}

static void destroyed_region_is_written_no_further(void **state)
{
    (void)state;
    start();
    model_hold_reads(true);
    rh_region *region = region_of(target, RH_WRITE);
    rh_request *request = start_put(region);
    await_held_read();
    ok(rh_region_destroy(rank[1], region));
    reuse(target, request);
}

static void destroyed_region_is_read_no_further(void **state)
{
    (void)state;
    start();
    model_hold_reads(true);
    rh_region *region = region_of(source, RH_READ);
    rh_request *request = start_get(region);
    await_held_read();
    ok(rh_region_destroy(rank[1], region));
    reuse(source, request);
    check_target_has_only_old_bytes();
}

static void aborted_peer_leaves_no_registration(void **state)
{
    (void)state;
    start();
    model_hold_reads(true);
    rh_request *request = start_get(region_of(source, RH_READ));
    await_held_read();
    ok(rh_peer_abort(rank[0], 1));
    assert_int_not_equal(rh_wait(rank[0], request, PATIENCE, NULL), RH_TIMEOUT);
    assert_int_equal(model_access_to(target, LENGTH), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        hosts_test(large_message_is_read_and_leaves_no_registration),
        hosts_test(large_put_is_read_and_leaves_no_registration),
        hosts_test(large_get_is_read_and_leaves_no_registration),
        hosts_test(small_fragments_of_a_large_message_are_read_too),
        hosts_test(buffer_that_is_mapped_again_sends_its_new_bytes),
        hosts_test(cancelled_put_is_read_no_further),
        hosts_test(cancelled_get_is_written_no_further),
        hosts_test(destroyed_region_is_written_no_further),
        hosts_test(destroyed_region_is_read_no_further),
        hosts_test(aborted_peer_leaves_no_registration),
    };
    return run_with_auth(tests);
}
