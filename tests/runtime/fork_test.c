/* A forked child, and the contexts that it inherits. */
#include "job.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t forked;

static void await_child(int expected)
{
    int status;
    assert_int_equal(waitpid(forked, &status, 0), forked);
    assert_true(WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), expected);
}

static bool is_child(void)
{
    forked = fork();
    must(forked >= 0);
    if (forked == 0)
        alarm(PATIENCE / 1000);
    return forked == 0;
}

static void try_every_kind_of_call(rh_context *rh, rh_request *pending)
{
    char byte = 0;
    char *text;
    rh_error why;
    rh_counters counters;
    const rh_status statuses[] = {
        rh_send(rh, 1, TAG, &byte, 1, NULL),
        rh_recv(rh, 1, TAG, RH_EXACT_TAG, &byte, 1, &(rh_request *){NULL}),
        rh_put(rh, 1, rh_key_from_number(0), 0, &byte, 1, NULL),
        rh_wait(rh, pending, RH_FOREVER, NULL),
        rh_cancel(rh, pending),
        rh_flush(rh, RH_ALL_PEERS, RH_FOREVER, NULL),
        rh_poll(rh, RH_FOREVER),
        rh_fence(rh, RH_FOREVER, NULL),
        rh_publish(rh, "name", &byte, 1),
        rh_lookup(rh, 1, "name", &byte, 1, RH_FOREVER, NULL),
        rh_peer_abort(rh, 1),
        rh_peer_counters(rh, RH_ALL_PEERS, &counters),
        rh_event_read(rh, RH_FOREVER, &(rh_event){0}),
        rh_dump(rh, RH_ALL_PEERS, &text),
    };
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        must(statuses[i] == RH_INVALID);
    must(rh_descriptor(rh) == -1 && rh_rank(rh) == 0);
    must(rh_finalize(rh, RH_FOREVER, &why) == RH_INVALID && strstr(why.message, "parent"));
}

static void child_is_refused_every_call_and_leaves_the_job_alone(void **state)
{
    (void)state;
    start_job(2);
    exchange(0, 1);
    rh_request *pending;
    ok(rh_recv(rank[0], 1, TAG, RH_EXACT_TAG, NULL, 0, &pending));
    if (is_child()) {
        try_every_kind_of_call(rank[0], pending);
        rh_abort(rank[1], 7, "only the child");
    }
    await_child(7);
    ok(rh_send(rank[1], 0, TAG, NULL, 0, NULL));
    completes(rank[0], pending);
    assert_int_equal(counters_of(rank[0], 1).rails_failed, 0);
}

static void fork_now(rh_context *rh, const rh_result *result)
{
    (void)rh;
    (void)result;
    is_child();
}

static void child_of_a_callback_gets_out_of_the_wait(void **state)
{
    (void)state;
    static const rh_layout nothing;
    start_job(2);
    rh_request *pending;
    forked = -1;
    ok(rh_recv(rank[0], 1, TAG + 1, RH_EXACT_TAG, NULL, 0, &pending));
    ok(rh_recv_with(rank[0], 1, TAG, RH_EXACT_TAG, &nothing, &(rh_op){.callback = fork_now}, NULL));
    ok(rh_send(rank[1], 0, TAG, NULL, 0, NULL));
    while (forked < 0)
        rh_wait(rank[0], pending, A_WHILE, &(rh_result){0});
    if (forked == 0)
        _exit(rh_test(rank[0], pending, NULL) != RH_INVALID);
    await_child(0);
    exchange(1, 0);
}

/* ThreadSanitizer cannot follow a child of a threaded process that starts threads. */
#ifndef __SANITIZE_THREAD__
static void child_opens_contexts_of_its_own(void **state)
{
    (void)state;
    start_job(2, "security=encrypt");
    ok(rh_send(rank[0], 1, TAG, NULL, 0, NULL)); /* so a handshake is under way */
    if (is_child()) {
        open_rank(0, 2, (const char *[]){"security=encrypt", NULL});
        open_rank(1, 2, (const char *[]){"security=encrypt", NULL});
        for (int number = 0; number < 2; number++)
            must(rh_join(rank[number], rh_uri(rank[0]), NULL) == RH_OK);
        must(rh_send(rank[1], 0, TAG, NULL, 0, NULL) == RH_OK);
        _exit(rh_probe(rank[0], 1, TAG, RH_EXACT_TAG, PATIENCE, NULL, NULL) != RH_OK);
    }
    await_child(0);
    exchange(0, 1);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(child_is_refused_every_call_and_leaves_the_job_alone),
        job_test(child_of_a_callback_gets_out_of_the_wait),
#ifndef __SANITIZE_THREAD__
        job_test(child_opens_contexts_of_its_own),
#endif
    };
    return run_on_every_link(tests);
}
