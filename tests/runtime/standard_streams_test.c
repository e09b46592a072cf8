/* A program that closes descriptors 0 to 2, prints to them and replaces them. Each test is a child process.
 */
#include "job.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static void in_child(void (*body)(void))
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        body();
        _exit(0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void close_all_three(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        close(fd);
}

static void print_in_vain_and_replace(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        must(write(fd, "printed!", 8) < 0 && errno == EBADF);
    int nowhere = open("/dev/null", O_RDWR);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        must(dup2(nowhere, fd) == fd);
}

static void pass_message(void)
{
    char text[8];
    rh_request *received;
    must(rh_recv(rank[1], 0, TAG, RH_EXACT_TAG, text, sizeof text, &received) == RH_OK);
    must(rh_send(rank[0], 1, TAG, "message", sizeof text, NULL) == RH_OK);
    must(rh_wait(rank[1], received, PATIENCE, NULL) == RH_OK && !strcmp(text, "message"));
    must(counters_of(rank[0], 1).rails_failed == 0);
}

static void join_two(void)
{
    open_rank(0, 2, NULL);
    open_rank(1, 2, NULL);
    for (int number = 0; number < 2; number++)
        must(rh_join(rank[number], rh_uri(rank[0]), NULL) == RH_OK);
}

static void close_before_opening(void)
{
    close_all_three();
    join_two();
    pass_message();
    print_in_vain_and_replace();
    pass_message();
}

static void close_before_the_first_rail(void)
{
    join_two();
    close_all_three();
    must(rh_descriptor(rank[0]) > STDERR_FILENO);
    close_all_three();
    pass_message();
    print_in_vain_and_replace();
    pass_message();
}

static void add_standard_streams_as_rails(void)
{
    int ends[2];
    for (int number = 0; number < 2; number++) {
        const rh_options options = {.flags = RH_NO_ENVIRONMENT | RH_OWN_RAILS,
                                    .settings =
                                        (const char *[]){number ? "rank=1" : "rank=0", "size=2", NULL}};
        must(rh_open(&options, &rank[number], NULL) == RH_OK);
    }
    close_all_three();
    must(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && dup(ends[0]) == STDERR_FILENO);
    must(rh_rail_add(rank[0], 1, ends[0]) == RH_OK && rh_rail_add(rank[1], 0, ends[1]) == RH_OK);
    pass_message();
    print_in_vain_and_replace();
    pass_message();
}

static void streams_that_are_closed_from_the_start_stay_the_programs(void **state)
{
    (void)state;
    in_child(close_before_opening);
}

static void streams_that_are_closed_later_stay_the_programs(void **state)
{
    (void)state;
    in_child(close_before_the_first_rail);
}

static void rail_of_ones_own_is_taken_off_the_streams(void **state)
{
    (void)state;
    in_child(add_standard_streams_as_rails);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(streams_that_are_closed_from_the_start_stay_the_programs),
        job_test(streams_that_are_closed_later_stay_the_programs),
        job_test(rail_of_ones_own_is_taken_off_the_streams),
    };
    return run_on_every_link(tests);
}
