/* Collectives through the public calls and the real links. tests/collective/ covers the algorithms. */
#include "job.h"
#include "reference/part.h"

#include <signal.h>

static rh_team *job_team(int number)
{
    rh_team *team;
    ok(rh_team_of_job(rank[number], &team));
    return team;
}

static rh_status start_uneven(rh_context *rh, rh_team *team, const struct part *part, const rh_op *op,
                              rh_request **request)
{
    const struct test_call *c = &part->call;
    const struct buffer *in = &part->input;
    const struct buffer *out = &part->output;
    switch (c->kind) {
    case GATHER:
        return rh_gatherv(rh, team, in->bytes, in->count, out->bytes, out->counts, out->offsets, c->type,
                          c->root, op, request);
    case ALLGATHER:
        return rh_allgatherv(rh, team, in->bytes, out->bytes, out->counts, out->offsets, c->type, op,
                             request);
    case SCATTER:
        return rh_scatterv(rh, team, in->bytes, in->counts, in->offsets, out->bytes, out->count, c->type,
                           c->root, op, request);
    case REDUCE_SCATTER:
        return rh_reduce_scatterv(rh, team, in->bytes, in->counts, in->offsets, out->bytes, c->type,
                                  c->reduction, op, request);
    default:
        return rh_alltoallv(rh, team, in->bytes, in->counts, in->offsets, out->bytes, out->counts,
                            out->offsets, c->type, op, request);
    }
}

static rh_status start_part(rh_context *rh, rh_team *team, const struct part *part, rh_request **request)
{
    const struct test_call *c = &part->call;
    const void *in = part->input.bytes;
    void *out = part->output.bytes;
    const rh_op *op = &(rh_op){.flags = c->uniform ? RH_UNIFORM : 0};
    if (c->uneven)
        return start_uneven(rh, team, part, op, request);
    switch (c->kind) {
    case BARRIER:
        return rh_barrier(rh, team, op, request);
    case BROADCAST:
        return rh_broadcast(rh, team, out, c->count, c->type, c->root, op, request);
    case REDUCE:
        return rh_reduce(rh, team, in, out, c->count, c->type, c->reduction, c->root, op, request);
    case ALLREDUCE:
        return rh_allreduce(rh, team, in, out, c->count, c->type, c->reduction, op, request);
    case GATHER:
        return rh_gather(rh, team, in, out, c->count, c->type, c->root, op, request);
    case ALLGATHER:
        return rh_allgather(rh, team, in, out, c->count, c->type, op, request);
    case SCATTER:
        return rh_scatter(rh, team, in, out, c->count, c->type, c->root, op, request);
    case REDUCE_SCATTER:
        return rh_reduce_scatter(rh, team, in, out, c->count, c->type, c->reduction, op, request);
    default:
        return rh_alltoall(rh, team, in, out, c->count, c->type, op, request);
    }
}

/* Only one rank waits at a time, so the others' parts go on without any call. */
static void run_calls(int size, const struct test_call *calls, int count)
{
    struct part *parts = zeros((size_t)(size * count) * sizeof *parts);
    rh_request **requests = zeros((size_t)(size * count) * sizeof(rh_request *));
    for (int i = 0; i < size * count; i++) {
        part_make(&parts[i], &calls[i % count], i / count, size);
        ok(start_part(rank[i / count], job_team(i / count), &parts[i], &requests[i]));
    }
    for (int i = 0; i < size * count; i++) {
        completes(rank[i / count], requests[i]);
        assert_true(part_is_right(&parts[i]));
        part_free(&parts[i]);
    }
}

static void run_every_kind(int size, size_t length, int rounds)
{
    for (int round = 0; round < rounds; round++) {
        struct test_call calls[KINDS];
        for (enum kind kind = 0; kind < KINDS; kind++) {
            uint64_t seed = reference_hash(length + (size_t)round, kind);
            rh_type type = length > EAGER ? RH_INT64 : seed % (RH_FLOAT64 + 1);
            calls[kind] = test_call_of(kind, type, length / reference_width(type), size, seed);
        }
        run_calls(size, calls, KINDS);
    }
}

static void every_call_gives_the_reference(void **state)
{
    (void)state;
    start_job(3);
    run_every_kind(3, 0, 1);
    run_every_kind(3, 24, 6);
    run_every_kind(3, 20000, 2);
    run_every_kind(3, 600000, 1);
}

static void a_team_of_one_copies_its_input(void **state)
{
    (void)state;
    start_job(1);
    run_every_kind(1, 24, 4);
    run_every_kind(1, 20000, 4);
}

static void unreceived_messages_do_not_hold_a_collective_up(void **state)
{
    (void)state;
    start_job(2, "data.receive_budget=1MiB");
    uint8_t *data = pattern(COPIED, 1);
    for (int i = 0; i < 3000; i++)
        ok(rh_send(rank[0], 1, TAG, data, COPIED, NULL));
    run_every_kind(2, EAGER, 1);
    ok(rh_peer_remove(rank[1], 0));
    leave(0, PATIENCE, NULL);
}

static void its_messages_match_no_receive_and_no_handler(void **state)
{
    (void)state;
    start_job(2);
    rh_request *receive;
    ok(rh_recv(rank[1], RH_ANY_PEER, 0, RH_ANY_TAG, zeros(EAGER), EAGER, &receive));
    run_every_kind(2, 20000, 1);
    stays_pending(rank[1], receive);
    gives(RH_TIMEOUT, rh_probe(rank[0], RH_ANY_PEER, 0, RH_ANY_TAG, 0, NULL, NULL));
}

static void note_number(rh_context *rh, const rh_result *result)
{
    (void)rh;
    *(uint64_t *)result->user = result->tag;
}

static void it_completes_in_each_of_the_four_ways(void **state)
{
    (void)state;
    start_job(2);
    rh_queue *queue;
    rh_request *request;
    uint64_t number = 0;
    int *sum = zeros(sizeof *sum);
    ok(rh_queue_create(rank[0], &queue));
    ok(rh_barrier(rank[0], job_team(0), NULL, &request));
    ok(rh_barrier(rank[0], job_team(0), &(rh_op){.callback = note_number, .user = &number}, NULL));
    ok(rh_barrier(rank[0], job_team(0), &(rh_op){.queue = queue}, NULL));
    ok(rh_allreduce(rank[0], job_team(0), &(int){2}, sum, 1, RH_INT32, RH_SUM, NULL, NULL));
    rh_error why;
    gives(RH_TIMEOUT, rh_flush(rank[0], RH_ALL_PEERS, A_WHILE, &why));
    assert_says(why.message, "collective 4, allreduce of 1 int32 by sum, is behind an earlier one");

    for (int i = 0; i < 3; i++)
        ok(rh_barrier(rank[1], job_team(1), NULL, NULL));
    ok(rh_allreduce(rank[1], job_team(1), &(int){3}, zeros(sizeof(int)), 1, RH_INT32, RH_SUM, NULL, NULL));
    ok(rh_flush(rank[0], RH_ALL_PEERS, PATIENCE, NULL));
    ok(rh_flush(rank[1], RH_ALL_PEERS, PATIENCE, NULL));
    assert_int_equal(*sum, 5);
    assert_int_equal(completes(rank[0], request).tag, 1);
    poll_until(rank[0], *(volatile uint64_t *)&number == 2);
    rh_result result;
    ok(rh_queue_read(rank[0], queue, &result, 1, 0, &(size_t){0}));
    assert_int_equal(result.tag, 3);
}

static void wrong_arguments_start_nothing(void **state)
{
    (void)state;
    start_job(2);
    rh_context *rh = rank[0];
    rh_team *team = job_team(0);
    float *data = zeros(64);
    gives(RH_INVALID, rh_barrier(rh, NULL, NULL, NULL));
    gives(RH_INVALID, rh_barrier(rh, team, &(rh_op){.flags = RH_MATCHED}, NULL));
    gives(RH_INVALID, rh_broadcast(rh, team, data, 1, RH_FLOAT32, 2, NULL, NULL));
    gives(RH_INVALID, rh_broadcast(rh, team, data, 1, (rh_type)99, 0, NULL, NULL));
    gives(RH_INVALID, rh_broadcast(rh, team, NULL, 1, RH_FLOAT32, 0, NULL, NULL));
    gives(RH_INVALID, rh_allgather(rh, team, data, data, SIZE_MAX / 4, RH_FLOAT32, NULL, NULL));
    gives(RH_INVALID, rh_allgatherv(rh, team, data, data, NULL, NULL, RH_FLOAT32, NULL, NULL));
    gives(RH_INVALID, rh_allreduce(rh, team, data, data, 1, RH_FLOAT32, RH_BIT_OR, NULL, NULL));
    gives(RH_INVALID, rh_allreduce(rh, team, data, data + 1, 2, RH_FLOAT32, RH_SUM, NULL, NULL));
    gives(RH_INVALID, rh_team_create(rh, "twice", (rh_peer[]){0, 0}, 2, &team));
    gives(RH_INVALID, rh_team_create(rh, "others", (rh_peer[]){1}, 1, &team));
    gives(RH_INVALID, rh_team_create(rh, "", (rh_peer[]){0}, 1, &team));
    gives(RH_INVALID, rh_team_expel(rh, job_team(0), 2));
    run_every_kind(2, 8, 1);
}

static void a_mismatch_names_the_ranks(void **state)
{
    (void)state;
    start_job(3);
    rh_request *requests[3];
    for (int i = 0; i < 3; i++)
        ok(rh_allreduce(rank[i], job_team(i), zeros(LARGE), zeros(LARGE), i == 1 ? 4 : 50000, RH_FLOAT32,
                        RH_SUM, NULL, &requests[i]));
    for (int i = 0; i < 3; i++) {
        rh_result result = ends_with(RH_MISMATCH, rank[i], requests[i]);
        assert_says(result.message, "ranks 0 and 2 called allreduce of 50000 float32 by sum\n  rank 1 called "
                                    "allreduce of 4 float32 by sum");
    }
    run_every_kind(3, 8, 1);
}

/* ---- Teams ---- */

/* Each member adds 1 shifted by its number. They all start before any waits. */
struct sum {
    int value;
    rh_request *request;
};

static void start_sum(struct sum *sum, int number, rh_team *team)
{
    sum->value = 1 << number;
    ok(rh_allreduce(rank[number], team, &sum->value, &sum->value, 1, RH_INT32, RH_SUM, NULL, &sum->request));
}

static void check_sum(struct sum *sum, int number, int expected)
{
    completes(rank[number], sum->request);
    assert_int_equal(sum->value, expected);
}

static void overlapping_teams_run_at_the_same_time(void **state)
{
    (void)state;
    start_job(4);
    rh_team *parts[4];
    rh_team *listed[4];
    rh_request *requests[4];
    struct sum sums[2][4];
    for (int i = 0; i < 4; i++)
        ok(rh_team_split(rank[i], job_team(i), i == 1 ? -1 : 7, -i, &parts[i], NULL, &requests[i]));
    for (int i = 0; i < 4; i++)
        completes(rank[i], requests[i]);
    assert_null(parts[1]);
    assert_int_equal(rh_team_rank(rank[0], parts[0]), 2);
    assert_int_equal(rh_team_peer(rank[0], parts[0], 0), 3);

    for (int i = 0; i < 3; i++) {
        ok(rh_team_create(rank[i], "first three", (rh_peer[]){2, 0, 1}, 3, &listed[i]));
        if (i == 0)
            start_sum(&sums[0][i], i, parts[i]);
        start_sum(&sums[1][i], i, listed[i]);
    }
    for (int i = 0; i < 3; i++)
        check_sum(&sums[1][i], i, 7);
    gives(RH_BUSY, rh_team_destroy(rank[0], parts[0]));
    start_sum(&sums[0][2], 2, parts[2]);
    start_sum(&sums[0][3], 3, parts[3]);
    for (int i = 0; i < 4; i += 1 + !i) {
        check_sum(&sums[0][i], i, 13);
        ok(rh_team_destroy(rank[i], parts[i]));
        assert_int_equal(rh_team_size(rank[i], parts[i]), -1);
    }
}

static void a_member_that_has_left_fails_the_next_collective(void **state)
{
    (void)state;
    start_job(3);
    run_every_kind(3, 8, 1);
    ok(leave(1, PATIENCE, NULL));
    rh_request *requests[3];
    rh_team *teams[3];
    struct sum sums[3];
    for (int i = 0; i < 3; i += 2) {
        ok(rh_barrier(rank[i], job_team(i), NULL, &requests[i]));
        assert_says(ends_with(RH_REVOKED, rank[i], requests[i]).message, "member 1 has left");
        ok(rh_team_shrink(rank[i], job_team(i), &teams[i], NULL, &requests[i]));
    }
    for (int i = 0; i < 3; i += 2) {
        assert_int_equal(completes(rank[i], requests[i]).tag, KINDS);
        start_sum(&sums[i], i, teams[i]);
    }
    check_sum(&sums[0], 0, 5);
    check_sum(&sums[2], 2, 5);
}

static void cancelling_revokes_the_team_and_a_shrink_keeps_all(void **state)
{
    (void)state;
    start_job(3);
    rh_request *requests[3];
    rh_team *teams[3];
    for (int i = 0; i < 2; i++)
        ok(rh_barrier(rank[i], job_team(i), NULL, &requests[i]));
    int absent[3];
    size_t count;
    ok(rh_team_absent(rank[0], job_team(0), PATIENCE, absent, 3, &count));
    assert_true(count == 1 && absent[0] == 2);
    ok(rh_cancel(rank[0], requests[0]));
    ends_with(RH_CANCELLED, rank[0], requests[0]);
    assert_says(ends_with(RH_REVOKED, rank[1], requests[1]).message, "member 0 has cancelled");
    for (int i = 0; i < 3; i++)
        ok(rh_team_shrink(rank[i], job_team(i), &teams[i], NULL, &requests[i]));
    for (int i = 0; i < 3; i++) {
        completes(rank[i], requests[i]);
        assert_int_equal(rh_team_size(rank[i], teams[i]), 3);
        gives(RH_REVOKED, rh_team_status(rank[i], job_team(i), NULL));
        ok(rh_team_status(rank[i], teams[i], NULL));
    }
}

static void goes_on_alone(rh_request *request, const float *data)
{
    ends_with(RH_REVOKED, rank[0], request);
    assert_memory_equal(data, pattern(EAGER, 1), EAGER);
    rh_team *alone;
    ok(rh_team_shrink(rank[0], job_team(0), &alone, NULL, &request));
    completes(rank[0], request);
    assert_int_equal(rh_team_size(rank[0], alone), 1);
    int lost = -1;
    size_t count;
    ok(rh_team_lost(rank[0], job_team(0), &lost, 1, &count));
    assert_true(count == 1 && lost == 1);
    gives(RH_PEER_LOST, rh_fence(rank[0], PATIENCE, NULL));
    lost = -1;
    ok(rh_fence_lost(rank[0], &lost, 1, &count));
    assert_true(count == 1 && lost == 1);
    ok(rh_fence(rank[0], PATIENCE, NULL));
}

static rh_request *start_with_stopped_child(float *data)
{
    rh_request *request;
    stop_child();
    ok(rh_allreduce(rank[0], job_team(0), data, data, EAGER / sizeof *data, RH_FLOAT32, RH_SUM,
                    &(rh_op){.flags = RH_UNIFORM}, &request));
    rh_result result;
    gives(RH_TIMEOUT, rh_wait(rank[0], request, A_WHILE, &result));
    assert_says(result.message, "waits for all members to start it");
    return request;
}

static void a_dead_member_is_listed(void **state)
{
    (void)state;
    start_job_with_child(1);
    float *data = (float *)(void *)pattern(EAGER, 1);
    rh_request *request = start_with_stopped_child(data);
    signal_child(SIGKILL);
    goes_on_alone(request, data);
}

static void a_stopped_member_is_expelled_from_the_fence_too(void **state)
{
    (void)state;
    start_job_with_child(1);
    float *data = (float *)(void *)pattern(EAGER, 1);
    rh_request *request = start_with_stopped_child(data);
    int absent;
    size_t count;
    ok(rh_team_absent(rank[0], job_team(0), A_WHILE, &absent, 1, &count));
    assert_true(count == 1 && absent == 1);
    ok(rh_team_expel(rank[0], job_team(0), 1));
    goes_on_alone(request, data);
}

static void a_failure_restores_the_blocks_and_not_what_lies_between(void **state)
{
    (void)state;
    start_job(2);
    const size_t counts[] = {1, 1};
    const size_t offsets[] = {1, 3};
    int32_t data[] = {0, 11, 0, 13};
    rh_request *request;
    ok(rh_alltoallv(rank[0], job_team(0), data, counts, offsets, data, counts, offsets, RH_INT32,
                    &(rh_op){.flags = RH_UNIFORM}, &request));
    stays_pending(rank[0], request);
    data[0] = data[2] = 7;
    ok(rh_cancel(rank[0], request));
    ends_with(RH_CANCELLED, rank[0], request);
    assert_memory_equal(data, ((int32_t[]){7, 11, 7, 13}), sizeof data);
}

static void leaving_cancels_what_cannot_finish(void **state)
{
    (void)state;
    start_job(2);
    rh_request *request;
    ok(rh_barrier(rank[0], job_team(0), NULL, &request));
    ok(leave(0, PATIENCE, NULL));
    ok(rh_allreduce(rank[1], job_team(1), zeros(LARGE), zeros(LARGE), LARGE, RH_UINT8, RH_SUM, NULL,
                    &request));
    ends_with(RH_REVOKED, rank[1], request);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(every_call_gives_the_reference),
        job_test(a_team_of_one_copies_its_input),
        job_test(unreceived_messages_do_not_hold_a_collective_up),
        job_test(its_messages_match_no_receive_and_no_handler),
        job_test(it_completes_in_each_of_the_four_ways),
        job_test(wrong_arguments_start_nothing),
        job_test(a_mismatch_names_the_ranks),
        job_test(overlapping_teams_run_at_the_same_time),
        job_test(a_member_that_has_left_fails_the_next_collective),
        job_test(cancelling_revokes_the_team_and_a_shrink_keeps_all),
        job_test(a_dead_member_is_listed),
        job_test(a_stopped_member_is_expelled_from_the_fence_too),
        job_test(a_failure_restores_the_blocks_and_not_what_lies_between),
        job_test(leaving_cancels_what_cannot_finish),
    };
    return run_on_every_link(tests);
}
