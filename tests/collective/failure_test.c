/* Members that die, stop or are cut off at any moment. harness/course.h has the checks that all of these
 * share. SEEDS in the environment multiplies the number of random runs. */
#include "course.h"

#include <stdlib.h>

static uint64_t seeds(uint64_t usual)
{
    const char *factor = getenv("SEEDS");
    return usual * (factor ? strtoull(factor, NULL, 10) : 1);
}

static uint64_t bit(int number)
{
    return (uint64_t)1 << number;
}

static int pick(struct world *world, int bound)
{
    return (int)world_random(world, (uint64_t)bound);
}

static void run_a_while(struct world *world)
{
    world_run(world, world_random(world, (uint64_t)world->size << pick(world, 7)));
}

static void each_rank_may_die_at_each_step(void **state)
{
    (void)state;
    for (int size = 2; size <= 7; size++) {
        for (int victim = 0; victim < size; victim++) {
            for (size_t step = 0, more = true; more; step++) {
                struct course *course = course_start(size, 0, 3, (uint64_t)size * 8 + (uint64_t)victim);
                more = world_run(course->world, step);
                process_kill(&course->world->processes[victim]);
                assert_int_equal(course_finish(course), bit(size) - 1 - bit(victim));
            }
        }
    }
}

static void each_rank_may_die_at_each_step_of_a_recovery(void **state)
{
    (void)state;
    for (int size = 3; size <= 5; size++) {
        for (int pair = 0; pair < size * size; pair++) {
            int first = pair / size;
            int second = pair % size;
            for (size_t step = 0, more = first != second; more; step++) {
                struct course *course = course_start(size, 0, 2, (uint64_t)pair);
                run_a_while(course->world);
                process_kill(&course->world->processes[first]);
                more = world_run(course->world, step);
                process_kill(&course->world->processes[second]);
                assert_int_equal(course_finish(course), bit(size) - 1 - bit(first) - bit(second));
            }
        }
    }
}

static void any_number_may_die(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < seeds(600); seed++) {
        int size = 2 + (int)(seed % 12);
        struct course *course = course_start(size, 0, 4, seed);
        uint64_t alive = bit(size) - 1;
        for (int deaths = pick(course->world, size); deaths > 0; deaths--) {
            int victim = pick(course->world, 2) ? __builtin_ctzll(alive) : pick(course->world, size);
            run_a_while(course->world);
            process_kill(&course->world->processes[victim]);
            alive &= ~bit(victim);
        }
        assert_int_equal(course_finish(course), alive);
    }
}

static void a_majority_goes_on_when_hosts_vanish(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < seeds(400); seed++) {
        int size = 3 + (int)(seed % 9);
        struct course *course = course_start(size, 0, 4, seed);
        uint64_t alive = bit(size) - 1;
        course->world->deaths_are_proven = false;
        course->all_stay = true;
        for (int deaths = 0; deaths < (size - 1) / 2; deaths++) {
            int victim = pick(course->world, size);
            run_a_while(course->world);
            process_kill(&course->world->processes[victim]);
            alive &= ~bit(victim);
        }
        assert_int_equal(course_finish(course), alive);
    }
}

static void only_the_larger_side_of_a_partition_goes_on(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < seeds(600); seed++) {
        int size = 2 + (int)(seed % 8);
        struct course *course = course_start(size, 0, 20, seed);
        struct world *world = course->world;
        uint64_t side = 1 + world_random(world, bit(size) - 2);
        world_run(world, world_random(world, 16 * (uint64_t)size));
        for (int pair = 0; pair < size * size; pair++)
            if (side & bit(pair / size) && !(side & bit(pair % size)))
                world_cut(world, pair / size, pair % size);
        int margin = 2 * __builtin_popcountll(side) - size;
        assert_int_equal(course_finish(course),
                         margin > 0 || (!margin && side & 1) ? side : bit(size) - 1 - side);
    }
}

/* 1 and 3 are most of the living, but 2 has voted with 0. */
static void a_death_gives_the_smaller_side_no_majority(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < seeds(20); seed++) {
        struct course *course = course_start(4, 0, 3, seed);
        struct world *world = course->world;
        for (int far = 1; far <= 3; far += 2) {
            process_set_stopped(&world->processes[far], true);
            world_cut(world, 0, far);
        }
        world_settle(world);
        world_check(world, course->members[2].state == COURSE_FINISHED);
        process_kill(&world->processes[2]);
        process_set_stopped(&world->processes[1], false);
        process_set_stopped(&world->processes[3], false);
        assert_int_equal(course_finish(course), bit(0));
    }
}

static void expel(struct course *course, int by, int victim)
{
    const struct course_member *member = &course->members[by];
    struct process *process = &course->world->processes[by];
    if (process->dead || process->stopped || member->state == COURSE_JOINING ||
        member->state >= COURSE_FINISHED || team_rank_of(member->team, victim) < 0)
        return;
    team_expel(member->team, team_rank_of(member->team, victim));
    process_progress(process);
}

static void a_stopped_member_is_named_and_expelled_and_learns_it_on_waking(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < seeds(300); seed++) {
        int size = 2 + (int)(seed % 7);
        struct course *course = course_start(size, 0, 12, seed);
        struct world *world = course->world;
        int victim = pick(world, size);
        int asker = (victim + 1 + pick(world, size - 1)) % size;
        world_run(world, world_random(world, 8 * (uint64_t)size));
        process_set_stopped(&world->processes[victim], true);
        world_settle(world);
        team_ask_members(course->members[asker].team);
        world_settle(world);
        world_check(world, team_finds_absent(course->members[asker].team, victim));
        expel(course, asker, victim);
        world_run(world, seed % 2 ? SIZE_MAX : world_random(world, 40));
        process_set_stopped(&world->processes[victim], false);
        assert_int_equal(course_finish(course), bit(size) - 1 - bit(victim));
    }
}

static void newcomers_are_admitted_one_at_a_time(void **state)
{
    (void)state;
    for (int ranks = 2; ranks <= 6; ranks++)
        assert_int_equal(course_finish(course_start(ranks, 3, 60, (uint64_t)ranks)), bit(ranks + 3) - 1);
}

static void anyone_may_die_during_an_admission(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < seeds(1000); seed++) {
        int ranks = 2 + (int)(seed % 4);
        struct course *course = course_start(ranks, 2, 7, seed);
        uint64_t alive = bit(ranks) - 1;
        for (int deaths = 1 + pick(course->world, 2); deaths > 0; deaths--) {
            int victim = pick(course->world, ranks + 2);
            run_a_while(course->world);
            process_kill(&course->world->processes[victim]);
            alive &= ~bit(victim);
        }
        assert_int_equal(course_finish(course) & (bit(ranks) - 1), alive);
    }
}

/* Who goes on is open here. The course still checks that nobody hangs and that they all agree. */
static void no_mix_of_faults_hangs_or_splits_a_team(void **state)
{
    (void)state;
    uint64_t runs_with_survivors = 0;
    for (uint64_t seed = 0; seed < seeds(2000); seed++) {
        int ranks = 2 + (int)(seed % 7);
        struct course *course = course_start(ranks, (int)(seed / 7 % 3), 6, seed);
        struct world *world = course->world;
        world->deaths_are_proven = pick(world, 2);
        for (int faults = 1 + pick(world, 5); faults > 0; faults--) {
            int one = pick(world, world->size);
            int other = (one + 1 + pick(world, world->size - 1)) % world->size;
            int fault = pick(world, 4);
            run_a_while(world);
            if (fault == 0)
                process_kill(&world->processes[one]);
            else if (fault == 1)
                expel(course, one, other);
            else
                world_cut(world, one, other);
        }
        runs_with_survivors += course_finish(course) != 0;
    }
    assert_true(runs_with_survivors > seeds(2000) / 2);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_rank_may_die_at_each_step),
        cmocka_unit_test(each_rank_may_die_at_each_step_of_a_recovery),
        cmocka_unit_test(any_number_may_die),
        cmocka_unit_test(a_majority_goes_on_when_hosts_vanish),
        cmocka_unit_test(only_the_larger_side_of_a_partition_goes_on),
        cmocka_unit_test(a_death_gives_the_smaller_side_no_majority),
        cmocka_unit_test(a_stopped_member_is_named_and_expelled_and_learns_it_on_waking),
        cmocka_unit_test(newcomers_are_admitted_one_at_a_time),
        cmocka_unit_test(anyone_may_die_during_an_admission),
        cmocka_unit_test(no_mix_of_faults_hangs_or_splits_a_team),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
