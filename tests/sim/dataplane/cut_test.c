/* One fixed exchange, with a frame of nearly every kind, is cut at each of its bytes in turn: in the
 * handshakes, in the frames, and in the recovery from an earlier cut. */
#include "traffic.h"

#include <inttypes.h>
#include <stdlib.h>

/* A sanitizer makes each run many times dearer, so it takes every so many bytes. */
enum { STRIDE = 10 / SIM_SEEDS_OF(10) };

struct script {
    const char *settings;
    const struct task *tasks;
    size_t count;
};

static const struct task short_tasks[] = {
    {.kind = TASK_RECEIVE, .rank = 1, .peer = 0, .length = 16, .tag = 1, .mask = RH_EXACT_TAG},
    {.kind = TASK_SEND, .rank = 0, .peer = 1, .length = 5, .tag = 1},
    {.kind = TASK_SEND, .rank = 0, .peer = 1, .length = 3, .tag = 1, .flags = RH_MATCHED},
    {.kind = TASK_ATOMIC, .rank = 0, .peer = 1, .length = 8, .quiet = true},
    {.kind = TASK_ATOMIC, .rank = 1, .peer = 0, .length = 4},
    {.kind = TASK_SEND, .rank = 0, .peer = 1, .length = 270, .tag = 1},
    {.kind = TASK_PUT, .rank = 0, .peer = 1, .length = 9, .tag = TAG_NOTIFICATION, .flags = RH_NOTIFY},
    {.kind = TASK_PUT, .rank = 1, .peer = 0, .length = 257, .tag = TAG_NOTIFICATION, .flags = RH_NOTIFY},
    {.kind = TASK_GET, .rank = 0, .peer = 1, .length = 7},
    {.kind = TASK_FLUSH, .rank = 0, .peer = 1},
};

/* These are long enough to land in memory before their frames are whole. */
static const struct task long_tasks[] = {
    {.kind = TASK_RECEIVE, .rank = 1, .peer = RH_ANY_PEER, .length = 30000, .tag = 1, .mask = RH_EXACT_TAG},
    {.kind = TASK_RECEIVE, .rank = 1, .peer = 0, .length = 30000, .tag = 1, .mask = RH_EXACT_TAG},
    {.kind = TASK_SEND, .rank = 0, .peer = 1, .length = 25000, .tag = 1},
    {.kind = TASK_SEND, .rank = 0, .peer = 1, .length = 10, .tag = 1},
    {.kind = TASK_SEND, .rank = 0, .peer = 1, .length = 17000, .tag = 2},
    {.kind = TASK_SEND, .rank = 0, .peer = 1, .length = 60000, .tag = 2},
    {.kind = TASK_PUT, .rank = 0, .peer = 1, .length = 25000, .tag = TAG_NOTIFICATION, .flags = RH_NOTIFY},
    {.kind = TASK_GET, .rank = 0, .peer = 1, .length = 25000},
};

static const struct script short_frames = {"data.eager_limit=256", short_tasks, COUNT_OF(short_tasks)};
static const struct script long_frames = {"data.eager_limit=32KiB", long_tasks, COUNT_OF(long_tasks)};

/* False if the exchange was over before the last cut. */
static bool survives(const struct script *script, int words, enum sim_break how, const uint64_t *cuts,
                     size_t count)
{
    struct traffic_run *run = traffic_new(1, 2, words, script->settings);
    for (size_t i = 0; i < count; i++) {
        sim_trace(run->sim, "a cut is due after %" PRIu64 " more bytes", cuts[i]);
        sim_lay_tripwire(run->sim, cuts[i], how);
    }
    for (size_t i = 0; i < script->count; i++)
        SIM_CHECK(run->sim, traffic_start(run, script->tasks[i]));
    traffic_drain(run);
    bool was_cut = sim_clear_tripwires(run->sim) == 0;
    traffic_await_rest(run);
    traffic_audit(run);
    traffic_free(run);
    return was_cut;
}

/* Returns how many bytes the exchange has. */
static uint64_t cut_everywhere(const struct script *script, int words, enum sim_break how, uint64_t step)
{
    uint64_t at = 0;
    while (survives(script, words, how, &at, 1))
        at += step * STRIDE;
    return at;
}

static void a_reset_at_any_byte_loses_nothing(void **state)
{
    (void)state;
    assert_true(cut_everywhere(&short_frames, 1, SIM_RESET, 1) > 1500);
}

static void silence_from_any_byte_of_either_rail_loses_nothing(void **state)
{
    (void)state;
    assert_true(cut_everywhere(&short_frames, 2, SIM_SILENCE, 1) > 1500);
}

static void a_reset_that_only_one_end_sees_loses_nothing(void **state)
{
    (void)state;
    assert_true(cut_everywhere(&short_frames, 2, SIM_RESET_ONE_END, 3) > 1500);
}

static void a_cut_inside_a_long_frame_loses_nothing(void **state)
{
    (void)state;
    for (enum sim_break how = 0; how < SIM_BREAKS; how++)
        assert_true(cut_everywhere(&long_frames, 1 + (int)how % 2, how, 997) > 150000);
}

/* The first cut is in the middle of the frames, so that both sides have some to send again. */
static void a_second_cut_at_any_byte_of_the_recovery_loses_nothing(void **state)
{
    (void)state;
    for (int words = 1; words <= 2; words++) {
        uint64_t cuts[] = {1000, 0};
        while (survives(&short_frames, words, SIM_RESET, cuts, 2))
            cuts[1] += STRIDE;
        assert_true(cuts[1] > 1000);
    }
}

int main(int count, char **arguments)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reset_at_any_byte_loses_nothing),
        cmocka_unit_test(silence_from_any_byte_of_either_rail_loses_nothing),
        cmocka_unit_test(a_reset_that_only_one_end_sees_loses_nothing),
        cmocka_unit_test(a_cut_inside_a_long_frame_loses_nothing),
        cmocka_unit_test(a_second_cut_at_any_byte_of_the_recovery_loses_nothing),
    };
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
