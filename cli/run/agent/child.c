#include "cli/run/agent/child.h"

#include "base/error.h"
#include "cli/run/agent/binding.h"
#include "cli/run/job/environment.h"
#include "cli/run/job/signals.h"
#include "oob/bootstrap/launchers/inheritance.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* EXEC_ERROR carries errno if the program does not start, and is closed by exec if it does. */
enum { OUTPUT, ERRORS, DEATH_PIPE, EXEC_ERROR, PIPES };
enum { READER, WRITER };

/* Shell scripts redirect the descriptors below this one. */
enum { FIRST_INHERITED_FD = 10 };

/* ---- Between fork and exec ---- */

static int keep_across_exec(int fd)
{
    return fcntl(fd, F_DUPFD, FIRST_INHERITED_FD);
}

/* Nothing is ever written to the pipe, so its only event is the loss of its writer. */
static bool arm_death_pipe(int fd)
{
    return fcntl(fd, F_SETOWN, -getpid()) == 0 && fcntl(fd, F_SETSIG, SIGKILL) == 0 &&
           fcntl(fd, F_SETFL, O_ASYNC) == 0 && keep_across_exec(fd) >= 0 &&
           prctl(PR_SET_PDEATHSIG, SIGKILL) == 0;
}

static bool take_root(int root_fd)
{
    if (root_fd < 0)
        return true;
    int fd = keep_across_exec(root_fd);
    return fd >= 0 && job_env_export_number("RAILHEAD_LISTEN_FD", fd);
}

static bool take_mpi(const struct spawn_options *options, int rank)
{
    if (options->pmi_fd < 0)
        return true;
    int fd = keep_across_exec(options->pmi_fd);
    return fd >= 0 && job_env_export_number("PMI_FD", fd) && job_env_export_number("PMI_RANK", rank) &&
           job_env_export_number("PMIX_RANK", rank) &&
           job_env_export_number("MPI_LOCALRANKID", rank - options->first_rank);
}

static bool give_up_input(void)
{
    int fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    return fd >= 0 && dup2(fd, STDIN_FILENO) >= 0;
}

/* Returns only on failure, with errno set. */
static void become_rank(const struct spawn_options *options, int rank, int pipes[PIPES][2])
{
    const struct run_plan *plan = options->plan;
    /* A rank gets no session, since the kernel schedules each as a group, and ranks could not yield to one
     * another. */
    if (setpgid(0, 0) < 0 || !arm_death_pipe(pipes[DEATH_PIPE][READER]))
        return;
    if (dup2(pipes[OUTPUT][WRITER], STDOUT_FILENO) < 0 || dup2(pipes[ERRORS][WRITER], STDERR_FILENO) < 0)
        return;
    if (!job_env_export_number("RAILHEAD_RANK", rank) ||
        !(rank == 0 ? take_root(plan->root_fd) : give_up_input()))
        return;
    if (!take_mpi(options, rank) || !inheritance_note() || setrlimit(RLIMIT_NOFILE, &options->files) != 0)
        return;
    if (plan->bind && !binding_take_part(rank - options->local_ranks.first, options->local_ranks.count))
        return;
    signals_restore();
    execvp(plan->program[0], plan->program);
}

/* ---- In the agent ---- */

static void explain_exec(const char *program, int number, rh_error *why)
{
    error_set_errno(why, number, "%s", program);
    if (number == ENOENT && !strchr(program, '/') && access(program, F_OK) == 0)
        error_append(why, " in PATH; write ./%s, or put its interpreter before it", program);
}

static int take_end(int *end)
{
    int fd = *end;
    *end = -1;
    return fd;
}

static void close_pipes(int pipes[PIPES][2])
{
    for (int i = 0; i < PIPES; i++)
        for (int end = READER; end <= WRITER; end++)
            if (pipes[i][end] >= 0)
                close(take_end(&pipes[i][end]));
}

static bool open_pipes(int pipes[PIPES][2])
{
    for (int i = 0; i < PIPES; i++)
        if (pipe2(pipes[i], O_CLOEXEC) != 0)
            return false;
    return fcntl(pipes[OUTPUT][READER], F_SETFL, O_NONBLOCK) == 0 &&
           fcntl(pipes[ERRORS][READER], F_SETFL, O_NONBLOCK) == 0;
}

/* Returns 0 or an errno value. */
static int spawn(const struct spawn_options *options, int rank, int pipes[PIPES][2], pid_t *pid)
{
    if (!open_pipes(pipes) || (*pid = fork()) < 0)
        return errno;
    int number = 0;
    if (*pid == 0) {
        become_rank(options, rank, pipes);
        number = errno;
        _exit(write(pipes[EXEC_ERROR][WRITER], &number, sizeof number) < 0 ? STATUS_CANNOT_RUN
                                                                           : EXIT_FAILURE);
    }
    close(take_end(&pipes[EXEC_ERROR][WRITER]));
    if (read(pipes[EXEC_ERROR][READER], &number, sizeof number) > 0)
        waitpid(*pid, NULL, 0);
    return number;
}

int child_start(struct child *child, const struct spawn_options *options, int rank, rh_error *why)
{
    int pipes[PIPES][2] = {{-1, -1}, {-1, -1}, {-1, -1}, {-1, -1}};
    pid_t pid = -1;
    int number = spawn(options, rank, pipes, &pid);
    if (number) {
        close_pipes(pipes);
        explain_exec(options->plan->program[0], number, why);
        return number == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
    }
    *child = (struct child){.rank = rank, .pid = pid, .running = true};
    child->output[0] = take_end(&pipes[OUTPUT][READER]);
    child->output[1] = take_end(&pipes[ERRORS][READER]);
    child->death_pipe = take_end(&pipes[DEATH_PIPE][WRITER]);
    close_pipes(pipes);
    return 0;
}

void child_signal(const struct child *child, int number)
{
    /* Once the rank is reaped, its pid may be reused. */
    if (child->running)
        kill(-child->pid, number);
}

static bool is_child(pid_t pid)
{
    siginfo_t info;
    return waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

/* Returns whether it found any child. */
static bool kill_children(void)
{
    DIR *processes = opendir("/proc");
    if (!processes)
        return false;
    bool found = false;
    for (const struct dirent *entry; (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && is_child(pid) && kill(pid, SIGKILL) == 0)
            found = true;
    }
    closedir(processes);
    return found;
}

void children_kill_all(void)
{
    for (pid_t reaped; (reaped = waitpid(-1, NULL, WNOHANG)) >= 0;) {
        if (reaped > 0)
            continue;
        if (!kill_children())
            return;
        waitpid(-1, NULL, 0);
    }
}
