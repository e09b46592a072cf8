/* `railhead mpi` runs one rank of an MPI job that another launcher starts, on the provider. It stays, as the
 * rank's parent, only to see whether the provider was used. */
#include "cli/mpi/announcements.h"
#include "cli/mpi/environment.h"
#include "cli/run/agent/child.h"
#include "cli/run/job/signals.h"
#include "cli/ui/command.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void become_program(char **program, pid_t parent, const sigset_t *mask)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
        sigprocmask(SIG_SETMASK, mask, NULL) == 0)
        execvp(program[0], program);
    int status = errno == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
    command_fail("%s: %s", program[0], strerror(errno));
    _exit(status);
}

/* Launchers signal a rank's whole process group. Where this process leads one, the program has the signal
 * too. */
static void pass_on(pid_t child, int number)
{
    if (getpgrp() != getpid() || number == SIGTERM)
        kill(child, number);
}

/* Returns the program's wait status. */
static int supervise(pid_t child, int signals, int announcements, bool *used)
{
    int status = 0;
    for (bool running = true; running;) {
        poll((struct pollfd[]){{.fd = signals, .events = POLLIN}, {.fd = announcements, .events = POLLIN}}, 2,
             -1);
        for (struct signalfd_siginfo info; read(signals, &info, sizeof info) > 0;)
            if (info.ssi_signo != SIGCHLD)
                pass_on(child, (int)info.ssi_signo);
        running = waitpid(child, &status, WNOHANG) == 0;
        for (char uri[ANNOUNCEMENT_MAX]; announcements_read(announcements, uri);)
            *used = true;
    }
    return status;
}

static bool is_first_rank(void)
{
    static const char *const variables[] = {"PMIX_RANK", "PMI_RANK", "SLURM_PROCID"};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *rank = getenv(variables[i]);
        if (rank)
            return !strcmp(rank, "0");
    }
    return true;
}

static bool is_on_one_host(void)
{
    const char *all = getenv("OMPI_COMM_WORLD_SIZE");
    const char *here = getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
    return all && here && !strcmp(all, here);
}

/* The launcher should see what it would have seen of the program. */
static int end_like(int status)
{
    if (!WIFSIGNALED(status))
        return WEXITSTATUS(status);
    signal(WTERMSIG(status), SIG_DFL);
    signal_die(WTERMSIG(status));
}

static int mpi_main(int argc, char **argv)
{
    struct operands program = command_parse(NULL, -1, argc, argv);
    if (program.count == 0)
        command_misused("name the program to run");
    bool unchosen = mpi_environment_is_unchosen();
    rh_error why;
    command_require(mpi_environment_export(program.words[0], is_on_one_host(), &why), why.message);

    static const int taken[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGCHLD};
    sigset_t set;
    sigset_t before;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(taken); i++)
        sigaddset(&set, taken[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &set, &before);
    int signals = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    int announcements = signals < 0 ? -1 : announcements_open();
    pid_t parent = getpid();
    pid_t child = announcements < 0 ? -1 : fork();
    if (child < 0)
        return command_fail("cannot start %s: %s", program.words[0], strerror(errno));
    if (child == 0)
        become_program(program.words, parent, &before);

    bool used = false;
    int status = supervise(child, signals, announcements, &used);
    if (!used && status == 0 && is_first_rank())
        command_fail("%s did not use Railhead; %s", program.words[0],
                     unchosen ? MPI_BYPASS_ADVICE
                              : "a variable or an option of the launcher chooses another transport");
    return end_like(status);
}

const struct command mpi_command = {
    .name = "mpi",
    .summary = "run an MPI program on Railhead, under another launcher",
    .synopsis = "PROGRAM [ARGUMENT...]",
    .help = "Put it between the launcher and the program, as in: mpirun -n 4 railhead mpi ./program\n"
            "It points Open MPI, MPICH or Intel MPI at Railhead's libfabric provider, and says so\n"
            "if the program ends without having used it. `railhead run` does not need it.\n\n"
            "The exit status is the program's.\n",
    .takes_program = true,
    .main = mpi_main,
};
