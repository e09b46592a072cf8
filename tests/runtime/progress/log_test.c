/* A log callback that blocks, as one does that needs an interpreter's lock. */
#include "job.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FIRST_BAD_PEER = 100 };

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static struct {
    long last_peer;
    long lines;
    long dropped;
    bool disordered;
} seen;

static void count_line(void *user, rh_log_level level, const char *line)
{
    (void)user;
    (void)level;
    pthread_mutex_lock(&gate);
    const char *peer = strstr(line, "there is no peer ");
    if (peer) {
        long number = strtol(peer + strlen("there is no peer "), NULL, 10);
        seen.disordered |= number <= seen.last_peer;
        seen.last_peer = number;
        seen.lines++;
    } else if (strstr(line, "were dropped")) {
        seen.dropped += strtol(strstr(line, "warning: ") + strlen("warning: "), NULL, 10);
    }
    pthread_mutex_unlock(&gate);
}

static rh_context *open_alone(rh_log_fn *log, const char *level)
{
    const rh_options options = {
        .flags = RH_NO_ENVIRONMENT | RH_NO_LAUNCHER, .settings = (const char *[]){level, NULL}, .log = log};
    memset(&seen, 0, sizeof seen);
    must(rh_init(&options, &rank[0], NULL) == RH_OK);
    return rank[0];
}

static void misuse(long count)
{
    for (long i = 0; i < count; i++)
        must(rh_send(rank[0], FIRST_BAD_PEER + i, TAG, NULL, 0, NULL) == RH_INVALID);
}

static void caller_may_hold_what_the_callback_waits_for(void **state)
{
    (void)state;
    pthread_mutex_lock(&gate);
    open_alone(count_line, "log.level=debug");
    misuse(100);
    exchange(0, 0);
    ok(rh_publish(rank[0], "name", NULL, 0));
    ok(rh_fence(rank[0], PATIENCE, NULL));
    pthread_mutex_unlock(&gate);
    ok(leave(0, PATIENCE, NULL));
    assert_true(seen.lines == 100 && !seen.disordered);
}

static void lines_that_find_no_room_are_counted(void **state)
{
    (void)state;
    enum { COUNT = 30000 };
    open_alone(count_line, "log.level=error");
    pthread_mutex_lock(&gate);
    misuse(COUNT);
    pthread_mutex_unlock(&gate);
    ok(leave(0, PATIENCE, NULL));
    assert_true(seen.dropped > 0 && !seen.disordered);
    assert_int_equal(seen.lines + seen.dropped, COUNT);
}

static atomic_int calls;

static void block_once(void *user, rh_log_level level, const char *line)
{
    calls++;
    count_line(user, level, line);
}

static void finalize_gives_up_on_a_callback_that_never_returns(void **state)
{
    (void)state;
    int ends[2];
    char line[256] = "";
    int own_stderr = dup(STDERR_FILENO);
    assert_return_code(pipe(ends), 0);
    open_alone(block_once, "log.level=error");
    pthread_mutex_lock(&gate);
    misuse(2);
    ok(leave(0, PATIENCE, NULL));
    dup2(ends[1], STDERR_FILENO);
    pthread_mutex_unlock(&gate);
    ssize_t length = read(ends[0], line, sizeof line - 1);
    dup2(own_stderr, STDERR_FILENO);
    assert_true(length > 0 && calls == 1);
    assert_says(line, "there is no peer 101");
    close(own_stderr);
    close(ends[0]);
    close(ends[1]);
}

static void abort_writes_every_line_to_a_stderr_that_was_full(void **state)
{
    (void)state;
    enum { COUNT = 3000 }; /* more than a pipe holds */
    int errors[2];
    int progress[2];
    assert_true(!pipe(errors) && !pipe(progress));
    pid_t child = fork();
    if (child == 0) {
        dup2(errors[1], STDERR_FILENO);
        open_alone(NULL, "log.level=error");
        misuse(COUNT);
        close(progress[1]);
        rh_abort(rank[0], 3, "the end");
    }
    close(errors[1]);
    close(progress[1]);
    char chunk[4096];
    assert_int_equal(read(progress[0], chunk, 1), 0);
    long lines = 0;
    for (ssize_t length; (length = read(errors[0], chunk, sizeof chunk)) > 0;)
        while (length--)
            lines += chunk[length] == '\n';
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(WEXITSTATUS(status), 3);
    assert_int_equal(lines, COUNT + 1);
    close(errors[0]);
    close(progress[0]);
}

static atomic_bool told_of_loss;

static void dawdle(void *user, rh_log_level level, const char *line)
{
    (void)user;
    if (level != RH_LOG_WARN || !strstr(line, "test.1"))
        return;
    usleep(A_WHILE * 1000);
    told_of_loss = true;
}

static void line_about_a_lost_peer_is_out_before_a_call_fails_for_it(void **state)
{
    (void)state;
    enum { LOG_WAIT = 250 };
    log_also_to(dawdle);
    start_job_with_child(8);
    rh_request *received;
    ok(rh_recv(rank[0], 1, TAG, RH_EXACT_TAG, NULL, 0, &received));
    signal_child(SIGKILL);
    int64_t longest_call = 0;
    rh_status status = RH_TIMEOUT;
    for (int64_t deadline = now_ms() + PATIENCE; status == RH_TIMEOUT && now_ms() < deadline;) {
        int64_t began = now_ms();
        status = rh_wait(rank[0], received, 1, NULL);
        if (now_ms() - began > longest_call)
            longest_call = now_ms() - began;
    }
    gives(RH_PEER_LOST, status);
    assert_true(told_of_loss || longest_call >= LOG_WAIT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(abort_writes_every_line_to_a_stderr_that_was_full),
        job_test(line_about_a_lost_peer_is_out_before_a_call_fails_for_it),
        job_test(caller_may_hold_what_the_callback_waits_for),
        job_test(lines_that_find_no_room_are_counted),
        job_test(finalize_gives_up_on_a_callback_that_never_returns),
    };
    return run_on_first_link(tests);
}
