/* What the fabric can see and change. */
#include "hosts.h"

#include <string.h>

enum { SECRET_BYTES = 16, RECORDS_PER_KEY = 1 << 16 };

#define OLD_KEY "a key for the tests"
#define NEW_KEY "the new key of this test"

static uint64_t sightings_of_a_payload(void)
{
    start_hosts(ONE_PORT);
    model_watch_for_bytes(pattern(SECRET_BYTES, 1), SECRET_BYTES);
    run_traffic(NULL);
    struct model_counts counts = model_counts();
    assert_true(counts.bytes_written + counts.bytes_read > 2 * (uint64_t)LARGE);
    return counts.sightings;
}

static void no_plaintext_passes_by_default(void **state)
{
    (void)state;
    assert_int_equal(sightings_of_a_payload(), 0);
    assert_int_equal(model_counts().bytes_read, 0);
}

static void plaintext_passes_with_auth(void **state)
{
    (void)state;
    assert_true(sightings_of_a_payload() > 0);
}

static void memory_of_the_program_is_never_registered(void **state)
{
    (void)state;
    start_hosts(ONE_PORT);
    uint8_t *memory = pattern(2 * (size_t)LARGE, 1);
    model_watch_memory(memory, 2 * (size_t)LARGE);
    transfer(memory, memory + LARGE, LARGE);
    assert_int_equal(model_counts().watched_access, 0);
}

/* Reads the events that there are. */
static bool has_noticed_alteration(void)
{
    rh_event event;
    for (int number = 0; number < 2; number++)
        while (rh_event_read(rank[number], 0, &event) == RH_OK)
            if (event.kind == RH_EVENT_RAIL_DOWN && strstr(event.message, "a record was altered"))
                return true;
    return false;
}

static void alter_a_record(void)
{
    model_alter_write(2 * (size_t)4096); /* longer than a probe */
}

static void altered_record_breaks_the_rail_and_loses_nothing(void **state)
{
    (void)state;
    start_hosts(ONE_PORT);
    run_traffic(alter_a_record);
    assert_true(rails_failed() > 0);
    assert_true(has_noticed_alteration());
    await_rdma(1);
}

/* A message is received before the next is sent, so each is a record of its own. */
static void rail_outlasts_its_first_traffic_key(void **state)
{
    (void)state;
    start_hosts(ONE_PORT);
    uint64_t before = model_counts().writes;
    for (uint32_t number = 0; number < RECORDS_PER_KEY + 100; number++) {
        uint32_t got = 0;
        rh_request *request;
        ok(rh_recv(rank[1], 0, TAG, RH_EXACT_TAG, &got, sizeof got, &request));
        ok(rh_send(rank[0], 1, TAG, &number, sizeof number, NULL));
        rh_poll(rank[0], 0);
        completes(rank[1], request);
        assert_int_equal(got, number);
    }
    assert_true(model_counts().writes - before > RECORDS_PER_KEY);
    assert_false(has_noticed_alteration());
}

static void set_keys(const char *keys)
{
    ok(rh_job_keys_set(rank[0], keys, NULL));
    ok(rh_job_keys_set(rank[1], keys, NULL));
}

static void withdraw_the_old_key(void)
{
    set_keys(NEW_KEY);
}

static void rail_is_made_again_when_its_key_is_withdrawn(void **state)
{
    (void)state;
    start_hosts(ONE_PORT);
    uint64_t old_rail = rails_of(0, 1, "rdma", &(size_t){0}).id;
    set_keys(NEW_KEY "\n" OLD_KEY);
    run_traffic(withdraw_the_old_key);
    poll_until(rank[0], rails_of(0, 1, "rdma", &(size_t){0}).id > old_rail);
    await_rdma(1);
}

int main(void)
{
    const struct CMUnitTest sealed[] = {
        hosts_test(no_plaintext_passes_by_default),
        hosts_test(memory_of_the_program_is_never_registered),
        hosts_test(altered_record_breaks_the_rail_and_loses_nothing),
        hosts_test(rail_outlasts_its_first_traffic_key),
        hosts_test(rail_is_made_again_when_its_key_is_withdrawn),
    };
    const struct CMUnitTest plain[] = {
        hosts_test(plaintext_passes_with_auth),
        hosts_test(rail_is_made_again_when_its_key_is_withdrawn),
    };
    return run_sealed(sealed) + run_with_auth(plain);
}
