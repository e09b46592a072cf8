/* A process that exits with its context open, in each order of loading, OpenSSL and exit handlers. */
#include "job.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

/* `steps` are those of programs/exiter.c. Returns how the other rank sees its end. */
static rh_status outlive(const char *steps)
{
    const char *root = rh_uri(open_rank(0, 2, (const char *[]){"security=encrypt", NULL}));
    const char *arguments[] = {EXITER, steps, LIBRARY, root, NULL};
    pid_t exiter;
    int status;
    assert_int_equal(posix_spawn(&exiter, EXITER, NULL, NULL, (char **)arguments, environ), 0);
    ok(rh_join(rank[0], root, NULL));
    assert_int_equal(waitpid(exiter, &status, 0), exiter);
    assert_int_equal(status, 0);

    char words[16];
    rh_request *received;
    ok(rh_recv(rank[0], 1, TAG, RH_EXACT_TAG, words, sizeof words, &received));
    completes(rank[0], received);
    assert_string_equal(words, "last words");
    poll_until(rank[0], rh_peer_status(rank[0], 1, NULL) != RH_OK);
    return rh_peer_status(rank[0], 1, NULL);
}

static void exit_handler_finalizes_after_the_program_has_used_openssl(void **state)
{
    (void)state;
    gives(RH_PEER_LEFT, outlive("lhos"));
}

static void exit_handler_finalizes_after_openssl_has_run_its_own(void **state)
{
    (void)state;
    gives(RH_PEER_LEFT, outlive("hols"));
}

static void exit_without_finalize_delivers_and_is_seen_as_a_death(void **state)
{
    (void)state;
    gives(RH_PEER_LOST, outlive("los"));
}

static void exit_without_finalize_delivers_control_messages(void **state)
{
    (void)state;
    enum { LENGTH = 1 << 20 };
    outlive("lsfm");
    rh_request *received;
    rh_layout room = rh_buffer(zeros(LENGTH), LENGTH);
    ok(rh_control_recv(rank[0], 1, TAG, RH_EXACT_TAG, &room, NULL, &received));
    assert_int_equal(completes(rank[0], received).length, LENGTH);
}

static void exit_delivers_when_openssl_came_first_and_the_library_is_unloaded(void **state)
{
    (void)state;
    outlive("olsu");
}

static void program_may_shut_openssl_down_before_it_finalizes(void **state)
{
    (void)state;
    gives(RH_PEER_LEFT, outlive("lhsfc"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(exit_handler_finalizes_after_the_program_has_used_openssl),
        job_test(exit_handler_finalizes_after_openssl_has_run_its_own),
        job_test(exit_without_finalize_delivers_and_is_seen_as_a_death),
        job_test(exit_without_finalize_delivers_control_messages),
        job_test(exit_delivers_when_openssl_came_first_and_the_library_is_unloaded),
        job_test(program_may_shut_openssl_down_before_it_finalizes),
    };
    return run_on_first_link(tests);
}
