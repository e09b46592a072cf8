/* Callers without the key can neither keep a rank out nor fill the log. */
#include "job.h"

enum { SILENT = 1000, PENDING_MAX = 256, IMPOSTORS = 40, COMPLAINTS_MAX = 10 };

static void ignore(void *owner)
{
    (void)owner;
}

static void a_rank_joins_through_a_crowd_of_silent_callers(void **state)
{
    (void)state;
    struct job *job = job_new(1, 3, 2, "timeouts.handshake=1h");
    job->descriptors = 4 * SILENT;
    job_start_rank(job, 0);
    struct member *root = job->ranks[0];
    size_t own_sockets = sim_open_sockets(root->process);
    struct platform *stray = sim_add_process(job->hosts[2], SILENT);
    struct connect_params route = {.to = {.length = 4, .bytes = {10, 0, 0, 1}, .port = 7000}};
    struct socket *sockets[SILENT];
    for (size_t i = 0; i < SILENT; i++) {
        assert_int_equal(stray->calls->connect(stray, &route, &sockets[i]), 0);
        sockets[i]->ready = ignore;
    }
    sim_run(job->sim, 500 * MILLISECOND);
    assert_int_equal(sim_open_sockets(root->process), own_sockets + PENDING_MAX);

    job_start(job);
    assert_true(oob_strays(root->oob) >= SILENT - PENDING_MAX);
    assert_int_equal(root->warned.count, 0);
    for (size_t i = 0; i < SILENT; i++)
        stray->calls->close(sockets[i]);
    stray->calls->destroy(stray);
    job_free(job);
}

/* Each comes from another host, so that no two complaints are the same. */
static void impostors_get_only_a_few_lines_a_minute(void **state)
{
    (void)state;
    struct job *job = job_new(1, 1 + IMPOSTORS, 2, "");
    job_start_rank(job, 0);
    for (int i = 1; i <= IMPOSTORS; i++) {
        struct member *impostor = job_claim(job, 1, job->hosts[i], "key=another_key_of_sixteen");
        SIM_AWAIT(job->sim, SECOND, impostor->joined.count);
        member_free(impostor);
    }
    assert_true(oob_strays(job->ranks[0]->oob) >= IMPOSTORS);
    assert_int_equal(job->ranks[0]->warned.count, COMPLAINTS_MAX);
    job_start(job);
    job_free(job);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rank_joins_through_a_crowd_of_silent_callers),
        cmocka_unit_test(impostors_get_only_a_few_lines_a_minute),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
