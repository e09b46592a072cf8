/* Each limit lets exactly so many through, says so past that, and makes room again. */
#include "fixture.h"

#include <stdio.h>
#include <string.h>

static void outsiders_are_limited_whichever_side_calls(void **state)
{
    (void)state;
    rh_context *store = process("job=store", "limits.peers=1");
    rh_context *first = process("job=first");
    rh_context *second = process("job=second");
    rh_peer known = add(store, rh_uri(first));

    assert_says(ends_with(RH_LIMIT, second, start_add(second, rh_uri(store))).message, "limits.peers");
    assert_says(ends_with(RH_LIMIT, store, start_add(store, rh_uri(second))).message, "limits.peers");
    ends_with(RH_LIMIT, store, start_add(store, strstr(rh_uri(second), "127.")));
    assert_int_equal(add(store, rh_uri(first)), known);
    pass_message(store, known, first);

    leave(first);
    await_event(store, RH_EVENT_PEER_GONE);
    assert_int_not_equal(add(store, rh_uri(second)), known);
}

static void regions_are_limited(void **state)
{
    (void)state;
    rh_context *rh = process("job=store", "limits.regions=2");
    char memory[8];
    rh_region *regions[3];
    ok(rh_region_create(rh, memory, sizeof memory, RH_READ, &regions[0]));
    ok(rh_region_create(rh, memory, sizeof memory, RH_READ, &regions[1]));
    gives(RH_LIMIT, rh_region_create(rh, memory, sizeof memory, RH_READ, &regions[2]));
    ok(rh_region_destroy(rh, regions[0]));
    ok(rh_region_create(rh, memory, sizeof memory, RH_READ, &regions[2]));
}

static void values_are_limited_singly_and_together(void **state)
{
    (void)state;
    enum { VALUE_MAX = 64 << 10, ALL_MAX = 16 << 20, NAME_LENGTH_MAX = 255 };
    static const char value[VALUE_MAX + 1];
    rh_context *rh = process("job=store");
    char name[NAME_LENGTH_MAX + 2] = "";
    gives(RH_INVALID, rh_publish(rh, memset(name, 'n', NAME_LENGTH_MAX + 1), value, 1));
    ok(rh_publish(rh, name + 1, value, 1));
    gives(RH_LIMIT, rh_publish(rh, "large", value, VALUE_MAX + 1));

    int count = 0;
    do
        snprintf(name, sizeof name, "%d", count);
    while (rh_publish(rh, name, value, VALUE_MAX) == RH_OK && ++count <= ALL_MAX / VALUE_MAX);
    assert_in_range(count, ALL_MAX / VALUE_MAX - 2, ALL_MAX / VALUE_MAX);
    gives(RH_LIMIT, rh_publish(rh, name, value, VALUE_MAX));
    ok(rh_withdraw(rh, "0"));
    ok(rh_publish(rh, name, value, VALUE_MAX));
}

static void watches_are_limited_for_each_peer(void **state)
{
    (void)state;
    enum { WATCHES_MAX = 4096 };
    rh_context *rank[3];
    start_job(rank, 3);
    char value[64];
    rh_request *last;
    for (int i = 0; i < WATCHES_MAX; i++)
        last = start_watch(rank[0], 1, "never", 0, value);
    assert_says(ends_with(RH_LIMIT, rank[0], start_watch(rank[0], 1, "load", 0, value)).message,
                "4096 watches are open with train.1");

    publish(rank[2], "load", "low");
    finds_value(rank[0], 2, "load", "low");
    ok(rh_cancel(rank[0], last));
    publish(rank[1], "load", "high");
    finds_value(rank[0], 1, "load", "high");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        service_test(outsiders_are_limited_whichever_side_calls),
        service_test(regions_are_limited),
        service_test(values_are_limited_singly_and_together),
        service_test(watches_are_limited_for_each_peer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
