#include "cli/run/agent.h"

#include "base/compiler.h"
#include "cli/run/child.h"
#include "cli/run/signals.h"
#include "cli/run/tether.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SPARE_DESCRIPTORS = 32, BACKLOG_MAX = 4 * NOTE_BYTES_MAX };
enum { WATCH_SIGNALS, WATCH_TETHER, WATCH_OUTPUT };

struct agent {
    const struct plan *plan;
    struct tether tether;
    int signals;
    struct child *children;
    int started;
    int running;
    bool childless; /* not even a process that a rank left behind */
    nanos kill_at;
    struct pollfd *watched;
};

int agent_capacity(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_max < SPARE_DESCRIPTORS + CHILD_DESCRIPTORS)
        return 1;
    return (int)((MIN(files.rlim_max, (rlim_t)INT_MAX) - SPARE_DESCRIPTORS) / CHILD_DESCRIPTORS);
}

static void start_ranks(struct agent *agent, struct share share)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    for (int rank = share.first; rank < share.first + share.count; rank++) {
        rh_error why;
        int status = child_start(&agent->children[agent->started], agent->plan, rank, &files, &why);
        if (status) {
            tether_send(&agent->tether,
                        &(struct note){NOTE_UNSTARTED, rank, status, why.message, strlen(why.message)});
            break;
        }
        agent->started++;
    }
    agent->running = agent->started;
    agent->childless = agent->started == 0;
    close(agent->plan->root_fd);
}

/* ---- Output ---- */

/* Returns the number of bytes that it passed on. */
static size_t relay(struct agent *agent, struct child *child, int stream)
{
    if (child->output[stream] < 0)
        return 0;
    char bytes[NOTE_BYTES_MAX];
    ssize_t length = read(child->output[stream], bytes, sizeof bytes);
    if (length > 0) {
        tether_send(&agent->tether,
                    &(struct note){NOTE_OUTPUT, child->rank, STDOUT_FILENO + stream, bytes, (size_t)length});
        return (size_t)length;
    }
    if (length == 0 || errno != EAGAIN) {
        close(child->output[stream]);
        child->output[stream] = -1;
    }
    return 0;
}

/* Takes no more than the pipes can hold, since something that the rank left behind may go on writing. */
static void relay_rest(struct agent *agent, struct child *child)
{
    for (int stream = 0; stream < CHILD_STREAMS; stream++) {
        ssize_t left = child->output[stream] < 0 ? 0 : fcntl(child->output[stream], F_GETPIPE_SZ);
        for (size_t moved; left > 0 && (moved = relay(agent, child, stream));)
            left -= (ssize_t)moved;
    }
}

/* ---- Exits and orders ---- */

static void start_grace(struct agent *agent)
{
    if (agent->kill_at == NEVER)
        agent->kill_at = clock_now() + agent->plan->grace;
}

static void report_exit(struct agent *agent, struct child *child, int status)
{
    child->running = false;
    relay_rest(agent, child);
    struct note note = {.kind = NOTE_EXITED, .rank = child->rank, .value = WEXITSTATUS(status)};
    if (WIFSIGNALED(status)) {
        note.kind = NOTE_KILLED;
        note.value = WTERMSIG(status);
    }
    tether_send(&agent->tether, &note);
    if (--agent->running == 0)
        start_grace(agent);
}

/* Returns what waitpid() does. */
static pid_t reap(struct agent *agent, pid_t which, int options)
{
    int status;
    pid_t pid = waitpid(which, &status, options);
    for (int i = 0; pid > 0 && i < agent->started; i++)
        if (agent->children[i].running && agent->children[i].pid == pid)
            report_exit(agent, &agent->children[i], status);
    return pid;
}

/* SIGCHLD names the first to exit, whereas waitpid() goes by age. One failure soon causes others, and it
 * is the first that must be reported. */
static void reap_all(struct agent *agent, pid_t first)
{
    reap(agent, first, WNOHANG);
    pid_t pid = 1;
    while (pid > 0)
        pid = reap(agent, -1, WNOHANG);
    agent->childless = pid < 0;
}

static void signal_ranks(struct agent *agent, int number)
{
    for (int i = 0; i < agent->started; i++)
        child_signal(&agent->children[i], number);
}

static void end_ranks(struct agent *agent, int number)
{
    signal_ranks(agent, number);
    signal_ranks(agent, SIGCONT); /* a stopped rank could not act on it */
    start_grace(agent);
    if (number == SIGKILL)
        agent->kill_at = 0;
}

static void take_signals(struct agent *agent)
{
    for (struct signalfd_siginfo info; read(agent->signals, &info, sizeof info) > 0;) {
        if (info.ssi_signo == SIGCHLD)
            reap_all(agent, (pid_t)info.ssi_pid);
        else if (signal_ends_job((int)info.ssi_signo))
            end_ranks(agent, (int)info.ssi_signo);
    }
}

static void take_orders(struct agent *agent)
{
    tether_move(&agent->tether);
    for (struct note note; tether_next(&agent->tether, &note);) {
        if (note.kind == NOTE_SIGNAL)
            signal_ranks(agent, note.value);
        else if (note.kind == NOTE_END)
            end_ranks(agent, note.value);
    }
}

/* ---- The loop ---- */

static bool step(struct agent *agent)
{
    struct pollfd *watched = agent->watched;
    watched[WATCH_SIGNALS] = (struct pollfd){.fd = agent->signals, .events = POLLIN};
    watched[WATCH_TETHER] = tether_interest(&agent->tether);

    /* While the launcher's reader is slow, the ranks wait on their full pipes. */
    int streams = tether_backlog(&agent->tether) < BACKLOG_MAX ? agent->started * CHILD_STREAMS : 0;
    for (int i = 0; i < streams; i++) {
        int fd = agent->children[i / CHILD_STREAMS].output[i % CHILD_STREAMS];
        watched[WATCH_OUTPUT + i] = (struct pollfd){.fd = fd, .events = POLLIN};
    }
    if (poll(watched, WATCH_OUTPUT + (nfds_t)streams, clock_timeout_ms(clock_now(), agent->kill_at)) < 0)
        return errno == EINTR;

    for (int i = 0; i < streams; i++)
        if (watched[WATCH_OUTPUT + i].revents)
            relay(agent, &agent->children[i / CHILD_STREAMS], i % CHILD_STREAMS);
    if (watched[WATCH_SIGNALS].revents)
        take_signals(agent);
    if (watched[WATCH_TETHER].revents)
        take_orders(agent);
    return true;
}

static void finish(struct agent *agent)
{
    signal_ranks(agent, SIGKILL);
    for (int i = 0; i < agent->started; i++)
        if (agent->children[i].running)
            reap(agent, agent->children[i].pid, 0);
    children_sweep();
    for (int i = 0; i < agent->started; i++)
        relay_rest(agent, &agent->children[i]);

    while (!agent->tether.broken && tether_backlog(&agent->tether)) {
        struct pollfd watched = tether_interest(&agent->tether);
        poll(&watched, 1, -1);
        take_orders(agent);
    }
}

int agent_main(const struct plan *plan, struct share share, int tether_fd, int signals)
{
    /* In a session of its own, the agent survives whatever hits the launcher's process group. */
    setsid();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_NAME, "railhead-agent");

    struct agent agent = {.plan = plan, .signals = signals, .kill_at = NEVER};
    agent.children = calloc((size_t)share.count, sizeof *agent.children);
    agent.watched = calloc(WATCH_OUTPUT + (size_t)share.count * CHILD_STREAMS, sizeof *agent.watched);
    bool working = tether_open(&agent.tether, tether_fd) && agent.children && agent.watched;
    if (working) {
        start_ranks(&agent, share);
        while (working && !agent.childless && !agent.tether.broken && clock_now() < agent.kill_at)
            working = step(&agent);
        finish(&agent);
    }
    tether_close(&agent.tether);
    free(agent.watched);
    free(agent.children);
    return working ? EXIT_SUCCESS : EXIT_FAILURE;
}
