/* two_contexts JOB JOB: opens a context for each job, and forks a child that only waits for the cue "end". It
 * joins on the cue "join", finalizes one context on "first" and the other on "second", and exits on "end". */
#include "rank.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static rh_context *open_as(const char *job)
{
    char setting[128];
    snprintf(setting, sizeof setting, "job=%s", job);
    rh_context *rh;
    rh_error why;
    if (rh_open(&(rh_options){.settings = (const char *[]){setting, NULL}}, &rh, &why) != RH_OK)
        die("%s", why.message);
    return rh;
}

int main(int argc, char **argv)
{
    EXPECT(argc == 3);
    rh_context *contexts[] = {open_as(argv[1]), open_as(argv[2])};
    pid_t child = fork();
    EXPECT(child >= 0);
    if (child == 0) {
        say("forked");
        await_cue(NULL, "end");
        _exit(0);
    }
    await_cue(NULL, "join");
    for (size_t i = 0; i < COUNT_OF(contexts); i++) {
        rh_request *joined;
        EXPECT_OK(rh_join(contexts[i], NULL, &joined));
        await_status(contexts[i], joined, RH_OK);
    }
    say("joined");
    for (size_t i = 0; i < COUNT_OF(contexts); i++) {
        await_cue(NULL, i ? "second" : "first");
        leave(contexts[i]);
        say("finalized %zu", i + 1);
    }
    EXPECT(waitpid(child, NULL, 0) == child);
    return 0;
}
