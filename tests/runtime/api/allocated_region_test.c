#include "job.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

enum { LENGTH = 3 << 20, ADDITIONS = 5000 };

static struct {
    uint8_t *base;
    rh_region *region;
    rh_key key;
} offered;

static bool shares_memory(void)
{
    return !strcmp(link_name(), "shm");
}

/* Of all ranks, since they are in this process. */
static int count_mappings(const char *rights)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    assert_non_null(maps);
    int count = 0;
    for (char line[512]; fgets(line, sizeof line, maps);)
        count += strstr(line, "railhead-region") && strstr(line, rights) && strstr(line, " 00000000 ");
    fclose(maps);
    return count;
}

static rh_status flushed(rh_status started)
{
    ok(started);
    return rh_flush(rank[0], 1, PATIENCE, NULL);
}

static void allocate(unsigned rights)
{
    start_job(2);
    exchange(0, 1);
    exchange(1, 0);
    ok(rh_region_allocate(rank[1], LENGTH, rights, (void **)&offered.base, &offered.region));
    offered.key = rh_region_key(offered.region);
    assert_true(is_zero(offered.base, LENGTH));
}

static void allocate_and_map(unsigned rights)
{
    allocate(rights);
    ok(flushed(rh_get(rank[0], 1, offered.key, 0, zeros(1), 1, NULL)));
    poll_until(rank[0], count_mappings("") == 1 + shares_memory());
}

static void accesses_of_any_layout_have_their_effect_and_need_no_frame_on_one_host(void **state)
{
    (void)state;
    allocate_and_map(RH_READ | RH_WRITE);
    uint64_t before = counters_of(rank[0], 1).bytes_sent;
    uint8_t *data = pattern(LARGE, 1);
    uint8_t *back = zeros(LARGE);
    rh_request *request;
    ok(rh_put(rank[0], 1, offered.key, 1, data, LARGE, &request));
    assert_true(!shares_memory() || !memcmp(offered.base + 1, data, LARGE));
    assert_int_equal(completes(rank[0], request).length, LARGE);
    ok(flushed(rh_get(rank[0], 1, offered.key, 1, back, LARGE, NULL)));
    assert_memory_equal(back, data, LARGE);

    const rh_extent extents[] = {{LENGTH - 3, 3}, {0, 1}, {LENGTH - 20, 2}};
    rh_remote scattered = rh_remote_extents(offered.key, extents, COUNT_OF(extents));
    rh_layout every_other = rh_strided("a-b-c-d-e-f", 1, 2, 6);
    ok(flushed(rh_put_with(rank[0], 1, &scattered, &every_other, NULL, NULL)));
    touch(rank[1]);
    assert_true(!memcmp(offered.base + LENGTH - 3, "abc", 3) && offered.base[0] == 'd' &&
                !memcmp(offered.base + LENGTH - 20, "ef", 2));
    assert_true(!shares_memory() || counters_of(rank[0], 1).bytes_sent < before + 1000);
}

static void add_up(int thread)
{
    for (int i = 0; i < ADDITIONS; i++) {
        uint64_t old;
        const rh_update add = {.kind = RH_ADD, .width = 8, .operand = 1, .fetched = &old};
        rh_request *request;
        if (thread == 0)
            must(rh_atomic(rank[0], 1, offered.key, 8, &add, NULL, &request) == RH_OK &&
                 rh_wait(rank[0], request, PATIENCE, NULL) == RH_OK && old >= (uint64_t)i);
        else
            atomic_fetch_add((_Atomic uint64_t *)(offered.base + 8), 1);
    }
}

static void atomics_are_atomic_against_the_owner(void **state)
{
    (void)state;
    allocate_and_map(RH_READ | RH_WRITE);
    run_threads(2, add_up);
    assert_int_equal(atomic_load((_Atomic uint64_t *)(offered.base + 8)), 2 * ADDITIONS);
}

static void notification_follows_the_data(void **state)
{
    (void)state;
    allocate_and_map(RH_READ | RH_WRITE);
    rh_layout data = rh_buffer(pattern(EAGER, 1), EAGER);
    rh_remote start = rh_remote_range(offered.key, 0, EAGER);
    rh_request *notified;
    ok(rh_recv(rank[1], 0, TAG, RH_EXACT_TAG, NULL, 0, &notified));
    ok(rh_put_with(rank[0], 1, &start, &data, &(rh_op){.flags = RH_NOTIFY, .notify_tag = TAG, .immediate = 5},
                   NULL));
    assert_int_equal(completes(rank[1], notified).immediate, 5);
    assert_memory_equal(offered.base, data.base, EAGER);
}

static void bounds_and_alignment_are_checked(void **state)
{
    (void)state;
    allocate_and_map(RH_READ | RH_WRITE);
    const rh_update add = {.kind = RH_ADD, .width = 8, .operand = 1};
    gives(RH_REFUSED, flushed(rh_put(rank[0], 1, offered.key, LENGTH - 1, "ab", 2, NULL)));
    gives(RH_REFUSED, flushed(rh_put(rank[0], 1, offered.key, UINT64_MAX, "ab", 2, NULL)));
    gives(RH_REFUSED, flushed(rh_get(rank[0], 1, offered.key, LENGTH, zeros(1), 1, NULL)));
    gives(RH_REFUSED, flushed(rh_atomic(rank[0], 1, offered.key, 4, &add, NULL, NULL)));
    gives(RH_REFUSED, flushed(rh_atomic(rank[0], 1, offered.key, LENGTH, &add, NULL, NULL)));
    gives(RH_REFUSED, flushed(rh_atomic(rank[0], 1, offered.key, UINT64_MAX - 7, &add, NULL, NULL)));
    assert_true(is_zero(offered.base, LENGTH));
}

static void a_region_for_reading_is_mapped_read_only(void **state)
{
    (void)state;
    allocate_and_map(RH_READ);
    assert_int_equal(count_mappings("r--s"), shares_memory());
    gives(RH_REFUSED, flushed(rh_put(rank[0], 1, offered.key, 0, "a", 1, NULL)));
    gives(RH_REFUSED,
          flushed(rh_atomic(rank[0], 1, offered.key, 0, &(rh_update){RH_ADD, 8, 1, 0, NULL}, NULL, NULL)));
    touch(rank[1]);
    offered.base[7] = 'x';
    touch(rank[1]);
    char byte;
    ok(flushed(rh_get(rank[0], 1, offered.key, 7, &byte, 1, NULL)));
    assert_int_equal(byte, 'x');
}

static void a_region_for_writing_is_never_mapped(void **state)
{
    (void)state;
    allocate(RH_WRITE);
    ok(flushed(rh_put(rank[0], 1, offered.key, 0, "a", 1, NULL)));
    gives(RH_REFUSED, flushed(rh_get(rank[0], 1, offered.key, 0, zeros(1), 1, NULL)));
    rh_poll(rank[0], A_WHILE);
    assert_int_equal(count_mappings(""), 1);
}

static void a_destroyed_region_is_refused_at_once_and_its_memory_is_freed(void **state)
{
    (void)state;
    allocate_and_map(RH_READ | RH_WRITE);
    ok(rh_region_destroy(rank[1], offered.region));
    gives(RH_REFUSED, flushed(rh_put(rank[0], 1, offered.key, 0, "a", 1, NULL)));
    poll_until(rank[0], count_mappings("") == 0);
}

static void the_memory_is_freed_when_its_owner_leaves(void **state)
{
    (void)state;
    allocate_and_map(RH_READ | RH_WRITE);
    ok(leave(1, PATIENCE, NULL));
    poll_until(rank[0], count_mappings("") == 0);
    gives(RH_PEER_LEFT, rh_put(rank[0], 1, offered.key, 0, "a", 1, NULL));
}

static void the_memory_serves_as_a_buffer(void **state)
{
    (void)state;
    allocate(RH_READ);
    const uint8_t *data = pattern(LARGE, 2);
    rh_request *request;
    ok(rh_recv(rank[1], 0, TAG, RH_EXACT_TAG, offered.base, LENGTH, &request));
    ok(rh_send(rank[0], 1, TAG, data, LARGE, NULL));
    completes(rank[1], request);
    assert_memory_equal(offered.base, data, LARGE);
}

static void an_impossible_length_is_an_error(void **state)
{
    (void)state;
    start_job(1);
    void *base;
    gives(RH_NO_MEMORY, rh_region_allocate(rank[0], SIZE_MAX, RH_READ, &base, &offered.region));
    gives(RH_NO_MEMORY, rh_region_allocate(rank[0], (size_t)1 << 60, RH_READ, &base, &offered.region));
    gives(RH_INVALID, rh_region_allocate(rank[0], 1, RH_READ, NULL, &offered.region));
    ok(rh_region_allocate(rank[0], 0, RH_READ, &base, &offered.region));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(accesses_of_any_layout_have_their_effect_and_need_no_frame_on_one_host),
        job_test(atomics_are_atomic_against_the_owner),
        job_test(notification_follows_the_data),
        job_test(bounds_and_alignment_are_checked),
        job_test(a_region_for_reading_is_mapped_read_only),
        job_test(a_region_for_writing_is_never_mapped),
        job_test(a_destroyed_region_is_refused_at_once_and_its_memory_is_freed),
        job_test(the_memory_is_freed_when_its_owner_leaves),
        job_test(the_memory_serves_as_a_buffer),
        job_test(an_impossible_length_is_an_error),
    };
    return run_on_every_link(tests);
}
