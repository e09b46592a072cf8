#include "campaign.h"

#include "course.h"

#include <dirent.h>
#include <event2/event.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* A library that calls exit() must not pass for a trial that has ended well. */
enum { SURVIVED = 42, PATIENCE_SECONDS = 150, FAILURES_MAX = 4 };

size_t open_descriptors(void)
{
    size_t count = 0;
    DIR *listing = opendir("/proc/self/fd");
    assert_non_null(listing);
    while (readdir(listing))
        count++;
    closedir(listing);
    return count;
}

static void drop_warning(int severity, const char *text)
{
    if (severity == EVENT_LOG_ERR)
        fprintf(stderr, "libevent: %s\n", text);
}

static _Noreturn void run_trial(size_t seat, const char *yaml)
{
    const int caught_by_cmocka[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS};
    for (size_t i = 0; i < sizeof caught_by_cmocka / sizeof *caught_by_cmocka; i++)
        signal(caught_by_cmocka[i], SIG_DFL);
    alarm(PATIENCE_SECONDS);
    event_set_log_callback(drop_warning);
    size_t descriptors = open_descriptors();
    fault_arm(seat);
    bool sound = course_run(yaml);
    fault_disarm();
    if (!sound && !fault_of(seat)->function)
        fprintf(stderr, "the course failed: %s\n", course_failure());
    else if (open_descriptors() != descriptors)
        fprintf(stderr, "a descriptor was leaked\n");
    else
        exit(SURVIVED); /* by way of LeakSanitizer, where that is built in */
    _exit(EXIT_FAILURE);
}

static pid_t start_trial(size_t seat, const char *yaml)
{
    *fault_of(seat) = (struct fault){0};
    fflush(NULL);
    pid_t trial = fork();
    assert_return_code(trial, 0);
    if (trial == 0)
        run_trial(seat, yaml);
    return trial;
}

static bool judge_trial(int status, const struct fault *fault)
{
    if (WIFEXITED(status) && WEXITSTATUS(status) == SURVIVED)
        return true;
    if (WIFEXITED(status))
        fprintf(stderr, "a trial exited with status %d\n", WEXITSTATUS(status));
    else
        fprintf(stderr, "a trial died of signal %d\n", WTERMSIG(status));
    fault_print(fault);
    return false;
}

/* Until a trial finds nothing left to break. */
static void run_trials(const char *yaml)
{
    /* OpenSSL sets itself up once in a process, and never recovers if that fails. */
    if (!course_run(yaml))
        fail_msg("the course failed: %s", course_failure());
    pid_t trials[FAULT_TRIALS_AT_ONCE];
    for (size_t seat = 0; seat < FAULT_TRIALS_AT_ONCE; seat++)
        trials[seat] = start_trial(seat, yaml);
    size_t struck = 0;
    size_t failures = 0;
    int status;
    for (pid_t ended; (ended = wait(&status)) > 0;) {
        size_t seat = 0;
        while (trials[seat] != ended)
            seat++;
        failures += !judge_trial(status, fault_of(seat));
        bool has_struck = fault_of(seat)->function;
        struck += has_struck;
        trials[seat] = has_struck && failures < FAILURES_MAX ? start_trial(seat, yaml) : 0;
    }
    print_message("%zu faults with %s\n", struck, yaml);
    assert_int_equal(failures, 0);
    assert_int_not_equal(struck, 0);
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts;
    (void)kind;
    (void)place;
    return remove(path);
}

void campaign_run(struct fault_plan plan)
{
    static const char *const courses[] = {
        "links: [tcp]",
        "links: [shm]",
        "{links: [shm], security: encrypt, control: udp}",
        "{links: [tcp], security: encrypt}",
    };
    char folder[] = "/tmp/railhead-faults.XXXXXX";
    assert_non_null(mkdtemp(folder));
    course_prepare(folder);
    const char *visits = getenv("FAULT_VISITS");
    plan.visits = !visits ? 1 : !strcmp(visits, "all") ? UINT_MAX : (unsigned)strtoul(visits, NULL, 10);
    fault_campaign_begin(plan);
    for (size_t i = 0; i < (plan.spell ? 1 : sizeof courses / sizeof *courses); i++)
        run_trials(courses[i]);
    fault_campaign_end();
    assert_return_code(nftw(folder, remove_entry, 1, FTW_DEPTH), 0);
}
