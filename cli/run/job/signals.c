#include "cli/run/job/signals.h"

#include "base/compiler.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

static const int taken[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT, SIGCHLD};

static bool under_nohup(void)
{
    struct sigaction action;
    return sigaction(SIGHUP, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

int signals_open(void)
{
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(taken); i++) {
        if (taken[i] == SIGHUP && under_nohup())
            continue;
        sigaddset(&set, taken[i]);
        /* An ignored signal would stay so in the ranks, and an ignored SIGCHLD would hide their exits. */
        signal(taken[i], SIG_DFL);
    }
    signal(SIGPIPE, SIG_IGN);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
}

void signals_restore(void)
{
    sigset_t none;
    sigemptyset(&none);
    signal(SIGPIPE, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

bool signal_ends_job(int number)
{
    return number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGTERM;
}

void signal_die(int number)
{
    /* After SIGQUIT, this process's core dump must not replace a rank's. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    raise(number);
    signals_restore();
    _exit(128 + number);
}
