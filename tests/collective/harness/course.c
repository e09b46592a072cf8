#include "course.h"

#include <stdio.h>
#include <stdlib.h>

static void describe(const struct course *course)
{
    for (int number = 0; number < course->world->size; number++) {
        const struct course_member *member = &course->members[number];
        const struct process *process = &course->world->processes[number];
        struct team *team;
        rh_error why = {0};
        teams_explain(&process->teams, &member->outcome, &team, &why);
        print_message("%d: %s, state %d, completed %d; %s\n", number, process->dead ? "dead" : "alive",
                      member->state, (int)member->completed,
                      member->outcome.done ? member->outcome.why.message : why.message);
        list_for_each (own, &process->teams.all, struct team, in_all) {
            print_message("   team %04x, agreement %d under %d, conditions", (uint16_t)own->id,
                          own->agreement.state, own->agreement.coordinator);
            for (int rank = 0; rank < own->size; rank++)
                print_message(" %d:%d", (int)own->peers[rank], own->members[rank].condition);
            print_message("\n");
        }
    }
}

static void check_team(struct course *course, const struct team *team, uint64_t completed)
{
    struct course_team made = {team->id, 0, completed};
    for (int rank = 0; rank < team->size; rank++)
        made.members |= team->peers[rank] == RH_ANY_PEER ? 0 : (uint64_t)1 << team->peers[rank];
    struct course_team *known = course->teams;
    while (known->id && known->id != made.id)
        world_check(course->world, ++known < course->teams + COURSE_TEAMS_MAX);
    if (!known->id)
        *known = made;
    bool is_split = known->members != made.members || known->completed != completed;
    if (is_split)
        describe(course);
    world_check(course->world, !is_split);
}

static void move_on(struct process *process, struct course_member *member)
{
    if (member->team)
        assert_int_equal(team_destroy(member->team), RH_OK);
    assert_non_null(member->team = team_from_handle(&process->teams, member->made));
    member->completed = member->outcome.number;
    check_team(member->course, member->team, member->completed);
}

static void start_next(struct course_member *member)
{
    const struct course *course = member->course;
    struct team *team = member->team;
    uint64_t number = member->completed + 1;
    uint64_t seed = reference_hash(course->world->seed, number);
    member->outcome.done = false;
    member->state = COURSE_MAKING;
    if (number > course->length) {
        member->state = COURSE_FINISHED;
        if (seed % 2 && !course->all_stay)
            team_destroy(team);
    } else if (course->makes_teams && number < course->length && number % 2 == 0) {
        assert_true(team_start_admit(team, &member->made, &member->outcome));
    } else {
        size_t count = seed / KINDS % 2 ? 2 : 1100;
        struct test_call call =
            test_call_of(number < course->length ? seed % KINDS : BARRIER, RH_INT64, count, team->size, seed);
        call.uniform |= number == course->length || seed / 64 % 2;
        member->state = COURSE_WORKING;
        part_make(&member->part, &call, team->rank, team->size);
        part_start(&member->part, team, &member->outcome);
    }
}

static void take_success(struct process *process, struct course_member *member)
{
    struct world *world = process->world;
    uint64_t number = member->outcome.number;
    if (member->state == COURSE_SHRINKING) {
        world_check(world, number <= member->completed && number >= member->last_uniform);
    } else if (member->state != COURSE_JOINING) {
        world_check(world, number == ++member->completed);
        member->last_uniform =
            member->state == COURSE_MAKING || member->part.call.uniform ? number : member->last_uniform;
    }
    if (member->state == COURSE_WORKING)
        world_check(world, part_is_right(&member->part));
    else if (member->made)
        move_on(process, member);
    part_free(&member->part);
    start_next(member);
}

static void take_failure(struct process *process, struct course_member *member)
{
    rh_status status = member->outcome.why.status;
    if (member->state == COURSE_WORKING && member->part.call.uniform)
        world_check(process->world, part_has_its_input(&member->part));
    part_free(&member->part);
    if (member->state == COURSE_JOINING || status == RH_EXPELLED) {
        member->state = COURSE_OUT;
        return;
    }
    world_check(process->world, status == RH_REVOKED && member->state != COURSE_SHRINKING);
    member->state = COURSE_SHRINKING;
    member->outcome.done = false;
    assert_true(team_start_shrink(member->team, &member->made, &member->outcome));
}

static bool program(struct process *process)
{
    struct course_member *member = process->state;
    if (member->state == COURSE_IDLE)
        start_next(member);
    else if (!member->outcome.done || member->state >= COURSE_FINISHED)
        return false;
    else if (member->outcome.why.status == RH_OK)
        take_success(process, member);
    else
        take_failure(process, member);
    return true;
}

struct course *course_start(int ranks, int newcomers, uint64_t length, uint64_t seed)
{
    struct course *course = calloc(1, sizeof *course);
    assert_non_null(course);
    struct world *world = course->world = world_new(ranks + newcomers, ranks, seed);
    course->length = length;
    course->makes_teams = newcomers;
    for (int number = 0; number < world->size; number++) {
        struct process *process = &world->processes[number];
        struct course_member *member = process->state = &course->members[number];
        char uri[16];
        snprintf(uri, sizeof uri, "%d", number);
        member->course = course;
        member->state = number < ranks ? COURSE_IDLE : COURSE_JOINING;
        if (number < ranks)
            member->team = team_of_job(&process->teams);
        else
            assert_true(teams_start_join(&process->teams, (rh_peer)world_random(world, (uint64_t)ranks),
                                         "job", uri, &member->made, &member->outcome));
        process->program = program;
        process_progress(process);
    }
    return course;
}

/* A newcomer that was never welcomed may go on asking. */
uint64_t course_finish(struct course *course)
{
    struct world *world = course->world;
    uint64_t finished = 0;
    world_settle(world);
    for (int number = 0; number < world->size; number++) {
        const struct course_member *member = &course->members[number];
        const struct process *process = &world->processes[number];
        bool hangs = !process->dead && !process->stopped && member->state < COURSE_FINISHED &&
                     (member->state != COURSE_JOINING || !list_empty(&process->teams.all));
        if (hangs)
            describe(course);
        world_check(world, !hangs);
        finished |= (uint64_t)(member->state == COURSE_FINISHED && !process->dead) << number;
    }
    for (int number = 0; number < world->size; number++)
        part_free(&course->members[number].part);
    world_free(world);
    free(course);
    return finished;
}
