/* What collectives give when nothing fails, and what they cost. */
#include "world.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIZE_MOST = 17, KIB = 1024 };

struct member_part {
    struct part part;
    struct outcome outcome;
};

/* The members start in any order, and at any time. */
static void run_parts(struct world *world, struct member_part *parts)
{
    int first = (int)world_random(world, (uint64_t)world->size);
    for (int i = 0; i < world->size; i++) {
        int rank = (first + i) % world->size;
        for (int earlier = 0; earlier < i && world->size <= SIZE_MOST; earlier++)
            world_check(world, !parts[(first + earlier) % world->size].outcome.done);
        part_start(&parts[rank].part, team_of_job(&world->processes[rank].teams), &parts[rank].outcome);
        process_progress(&world->processes[rank]);
        world_run(world, world_random(world, 4));
    }
    world_settle(world);
}

static struct member_part *make_parts(const struct world *world, const struct test_call *call)
{
    struct member_part *parts = calloc((size_t)world->size, sizeof *parts);
    assert_non_null(parts);
    for (int rank = 0; rank < world->size; rank++)
        part_make(&parts[rank].part, call, rank, world->size);
    return parts;
}

static void free_parts(const struct world *world, struct member_part *parts)
{
    for (int rank = 0; rank < world->size; rank++)
        part_free(&parts[rank].part);
    free(parts);
}

/* The reference is slow, so the other members' results of an allreduce are compared with the first one's. */
static void check_call(struct world *world, struct test_call call)
{
    struct member_part *parts = make_parts(world, &call);
    run_parts(world, parts);
    for (int rank = 0; rank < world->size; rank++) {
        const struct part *part = &parts[rank].part;
        bool is_right = call.kind == ALLREDUCE && rank
                            ? !memcmp(part->output.bytes, parts[0].part.output.bytes, part->output.length)
                            : part_is_right(part);
        if (!parts[rank].outcome.done || parts[rank].outcome.why.status != RH_OK || !is_right)
            fail_msg("rank %d of %d is wrong for kind %d, %zu %s, seed %llu: %s", rank, world->size,
                     call.kind, call.count, element_type_name(call.type), (unsigned long long)call.seed,
                     parts[rank].outcome.why.message);
        world_check(world, list_empty(&world->processes[rank].unexpected));
    }
    free_parts(world, parts);
}

static void every_collective_type_and_size_gives_the_reference(void **state)
{
    (void)state;
    for (int size = 1; size <= SIZE_MOST; size++) {
        struct world *world = world_new(size, size, (uint64_t)size);
        for (enum kind kind = 0; kind < KINDS; kind++) {
            for (rh_type type = 0; type <= RH_FLOAT64; type++) {
                size_t blocks = kind >= GATHER ? (size_t)size : 1;
                size_t beyond_opening = 8 * (size_t)KIB / blocks / type_size(type);
                size_t counts[] = {world_random(world, 3), world_random(world, 40),
                                   beyond_opening + world_random(world, 40)};
                for (size_t i = 0; i < COUNT_OF(counts); i++)
                    check_call(world,
                               test_call_of(kind, type, counts[i], size, world_random(world, UINT32_MAX)));
            }
        }
        world_free(world);
    }
}

/* These lengths reach the other algorithms, and several segments for each lane. */
static void long_collectives_give_the_reference(void **state)
{
    (void)state;
    for (int size = 1; size <= SIZE_MOST; size++) {
        struct world *world = world_new(size, size, (uint64_t)size);
        for (enum kind kind = BROADCAST; kind < KINDS; kind++) {
            size_t length = (size_t)KIB * (size == 2 || size == 3 ? 4400 : kind < GATHER ? 600 : 33);
            rh_type type = world_random(world, 2) ? RH_FLOAT64 : RH_INT64;
            size_t count = (length + world_random(world, KIB)) / type_size(type);
            check_call(world, test_call_of(kind, type, count, size, world_random(world, UINT32_MAX)));
        }
        world_free(world);
    }
}

/* ---- Mistakes ---- */

static void assert_mismatch(struct world *world, struct member_part *parts, const char *words)
{
    run_parts(world, parts);
    for (int rank = 0; rank < world->size; rank++) {
        const struct outcome *outcome = &parts[rank].outcome;
        world_check(world, outcome->done && outcome->why.status == RH_MISMATCH);
        if (!strstr(outcome->why.message, words))
            fail_msg("this lacks \"%s\": %s", words, outcome->why.message);
        world_check(world, part_has_its_input(&parts[rank].part));
    }
    free_parts(world, parts);
    check_call(world, test_call_of(ALLREDUCE, RH_INT32, 3, world->size, 0));
}

static void vary(struct test_call *call, uint64_t how, int size)
{
    if (how == 0)
        *call = test_call_of((call->kind + 1 + call->seed % (KINDS - 1)) % KINDS, call->type, call->count,
                             size, 1);
    else if (how == 1 && call->kind != BARRIER)
        call->type = call->type == RH_INT32 ? RH_UINT32 : RH_INT32;
    else if (how == 2 && call->kind != BARRIER && !call->uneven)
        call->count += call->seed % 2 ? 1 : 5000;
    else if (how == 3 && collective_has_root((enum collective_kind)call->kind))
        call->root = (call->root + 1) % size;
    else if (how == 4 && collective_reduces((enum collective_kind)call->kind))
        call->reduction = call->reduction == RH_SUM ? RH_MAX : RH_SUM;
    else
        call->uniform = !call->uniform;
}

static void any_difference_is_named_on_all_and_spares_the_team(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 600; seed++) {
        int size = 2 + (int)(seed % 9);
        struct world *world = world_new(size, size, seed);
        struct test_call call = test_call_of((enum kind)world_random(world, KINDS), RH_INT32,
                                             world_random(world, 2) ? 5 : 3000, size, seed);
        struct member_part *parts = make_parts(world, &call);
        int odd = (int)world_random(world, (uint64_t)size);
        vary(&call, world_random(world, 6), size);
        part_free(&parts[odd].part);
        part_make(&parts[odd].part, &call, odd, size);
        char words[32];
        snprintf(words, sizeof words, "\n  rank %d called ", odd);
        assert_mismatch(world, parts, words);
        world_free(world);
    }
}

static void a_count_that_only_two_members_know_is_compared_too(void **state)
{
    (void)state;
    struct world *world = world_new(5, 5, 1);
    struct test_call call = {ALLTOALL, RH_INT32, .count = 9, .uneven = true};
    struct member_part *parts = make_parts(world, &call);
    char words[80];
    size_t expected = parts[3].part.output.counts[1]++;
    snprintf(words, sizeof words, "rank 1 sends %zu elements to rank 3, which expects %zu", expected,
             expected + 1);
    assert_mismatch(world, parts, words);
    world_free(world);
}

/* ---- Costs ---- */

struct cost {
    unsigned steps;
    size_t messages;
    size_t bytes;
};

/* Of the member that has the most, and with the opening. */
static struct cost cost_of(enum kind kind, int size, size_t length)
{
    struct world *world = world_new(size, size, 1);
    struct member_part *parts = calloc((size_t)size, sizeof *parts);
    size_t total = length * (kind == ALLTOALL ? (size_t)size : 1);
    uint8_t *memory = calloc(2 * total + 1, 1); /* which all members share, since only the traffic counts */
    assert_true(parts && memory);
    for (int rank = 0; rank < size; rank++)
        parts[rank].part = (struct part){.call = {.kind = kind, .type = RH_UINT8},
                                         .rank = rank,
                                         .size = size,
                                         .input = {.bytes = memory, .count = length},
                                         .output = {.bytes = memory + total, .count = length}};
    run_parts(world, parts);
    struct cost cost = {0};
    for (int rank = 0; rank < size; rank++) {
        const struct process *process = &world->processes[rank];
        world_check(world, parts[rank].outcome.done && parts[rank].outcome.why.status == RH_OK);
        cost = (struct cost){MAX(cost.steps, process->steps), MAX(cost.messages, process->messages_sent),
                             MAX(cost.bytes, process->bytes_sent)};
    }
    free(memory);
    free(parts);
    world_free(world);
    return cost;
}

static void costs_grow_as_the_manual_says_up_to_1024_members(void **state)
{
    (void)state;
    for (unsigned lg = 1; lg <= 10; lg++) {
        size_t p = (size_t)1 << lg;
        struct cost doubling = cost_of(ALLREDUCE, (int)p, 8);
        assert_int_equal(doubling.steps, lg);
        assert_int_equal(doubling.bytes, 8 * lg);

        size_t length = 64 * (size_t)KIB;
        struct cost halving = cost_of(ALLREDUCE, (int)p, length);
        assert_int_equal(halving.steps, lg + 2 * lg - 1); /* its top level is short, and so is not split */
        assert_int_equal(halving.bytes, 2 * length * (p - 1) / p);

        if (lg < 3)
            continue;
        struct cost bruck = cost_of(ALLTOALL, (int)p, 256);
        assert_int_equal(bruck.steps, lg + lg);
        assert_int_equal(bruck.bytes, 256 * p / 2 * lg);
        assert_in_range(cost_of(ALLREDUCE, (int)p - 1, 8).steps, lg - 1, lg + 1);
    }
}

static void direct_algorithms_send_each_byte_once(void **state)
{
    (void)state;
    for (size_t p = 3; p <= 96; p *= 2) {
        size_t length = p * 32 * KIB;
        assert_int_equal(cost_of(ALLREDUCE, (int)p, length).bytes, 2 * length * (p - 1) / p);
        struct cost pairwise = cost_of(ALLTOALL, (int)p, KIB);
        assert_int_equal(pairwise.bytes, KIB * (p - 1));
        assert_int_equal(pairwise.messages, cost_of(BARRIER, (int)p, 0).messages + p - 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_collective_type_and_size_gives_the_reference),
        cmocka_unit_test(long_collectives_give_the_reference),
        cmocka_unit_test(any_difference_is_named_on_all_and_spares_the_team),
        cmocka_unit_test(a_count_that_only_two_members_know_is_compared_too),
        cmocka_unit_test(costs_grow_as_the_manual_says_up_to_1024_members),
        cmocka_unit_test(direct_algorithms_send_each_byte_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
