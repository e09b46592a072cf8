#include "cli/run/agent/agent.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "cli/discovery/discovery.h"
#include "cli/run/agent/child.h"
#include "cli/run/job/signals.h"
#include "cli/run/mpi/service.h"
#include "cli/run/protocol/stdin_forwarding.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define PORT_CHECK_INTERVAL_MIN (100 * MILLISECOND)
#define PORT_CHECK_INTERVAL_MAX (10 * SECOND)

enum { SPARE_DESCRIPTORS = 32, BACKLOG_MAX = 4 * AGENT_CHUNK_MAX };
enum { DESCRIPTORS_PER_RANK = CHILD_DESCRIPTORS + MPI_DESCRIPTORS_PER_RANK };
enum {
    WATCH_SIGNALS,
    WATCH_STDIN,
    WATCH_MPI,
    WATCH_CHANNEL,
    WATCH_OUTPUT = WATCH_CHANNEL + AGENT_CHANNEL_WATCHES
};

struct agent {
    const struct run_plan *plan;
    struct agent_channel *channel;
    struct stdin_pipe stdin_pipe;
    struct mpi_service *mpi; /* This is NULL with --no-mpi. */
    int signals;
    struct child *children;
    int started;
    int running;
    bool childless; /* No process is left, not even one that a rank started. */
    nanos kill_at;
    nanos port_check_at; /* It then looks for its last rank's port. */
    nanos port_check_interval;
    struct pollfd *watched;
};

int agent_capacity(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_max < SPARE_DESCRIPTORS + DESCRIPTORS_PER_RANK)
        return 1;
    return (int)((MIN(files.rlim_max, (rlim_t)INT_MAX) - SPARE_DESCRIPTORS) / DESCRIPTORS_PER_RANK);
}

rh_status agent_change_directory(const char *directory, rh_error *why)
{
    if (chdir(directory) != 0)
        return error_set_errno(why, errno, "cannot enter %s", directory);
    char *name = getcwd(NULL, 0);
    if (name)
        setenv("PWD", name, 1);
    free(name);
    return RH_OK;
}

/* Returns what child_start() does. */
static int start_rank(struct agent *agent, struct spawn_options *options, int rank, rh_error *why)
{
    options->pmi_fd = agent->mpi ? mpi_service_add_rank(agent->mpi, rank) : -1;
    if (!agent->plan->no_mpi && options->pmi_fd < 0) {
        error_set_errno(why, errno, "cannot prepare to serve MPI");
        return STATUS_CANNOT_RUN;
    }
    int status = child_start(&agent->children[agent->started], options, rank, why);
    descriptor_close(options->pmi_fd);
    return status;
}

static void start_ranks(struct agent *agent, struct placement placement)
{
    struct spawn_options options = {agent->plan, placement.local_ranks, .first_rank = placement.ranks.first};
    getrlimit(RLIMIT_NOFILE, &options.files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){options.files.rlim_max, options.files.rlim_max});
    if (!agent->plan->no_mpi)
        agent->mpi = mpi_service_open(agent->plan, placement.ranks, agent->channel);

    for (int rank = placement.ranks.first; rank_range_has(placement.ranks, rank); rank++) {
        rh_error why;
        int status = start_rank(agent, &options, rank, &why);
        if (status) {
            agent_channel_send(agent->channel, &(struct agent_message){AGENT_MSG_START_FAILED, rank, status,
                                                                       why.message, strlen(why.message)});
            break;
        }
        agent->started++;
    }
    agent->running = agent->started;
    agent->childless = agent->started == 0;
    if (agent->plan->root_fd >= 0)
        close(agent->plan->root_fd);
}

/* ---- Output ---- */

/* Returns the number of bytes that it passed on. */
static size_t forward_output(struct agent *agent, struct child *child, int stream)
{
    if (child->output[stream] < 0)
        return 0;
    char bytes[AGENT_CHUNK_MAX];
    ssize_t length = read(child->output[stream], bytes, sizeof bytes);
    if (length > 0) {
        agent_channel_send(agent->channel,
                           &(struct agent_message){AGENT_MSG_OUTPUT, child->rank, STDOUT_FILENO + stream,
                                                   bytes, (size_t)length});
        return (size_t)length;
    }
    if (length == 0 || errno != EAGAIN) {
        close(child->output[stream]);
        child->output[stream] = -1;
    }
    return 0;
}

/* Takes no more than the pipes can hold, since something that the rank left behind may go on writing. */
static void drain_output(struct agent *agent, struct child *child)
{
    for (int stream = 0; stream < CHILD_STREAMS; stream++) {
        ssize_t left = child->output[stream] < 0 ? 0 : fcntl(child->output[stream], F_GETPIPE_SZ);
        for (size_t moved; left > 0 && (moved = forward_output(agent, child, stream));)
            left -= (ssize_t)moved;
    }
}

/* ---- Exits, signals and messages ---- */

static void start_grace(struct agent *agent)
{
    if (agent->kill_at == NEVER)
        agent->kill_at = clock_now() + agent->plan->grace;
}

static void report_exit(struct agent *agent, struct child *child, int status)
{
    child->running = false;
    drain_output(agent, child);
    if (agent->mpi)
        mpi_service_progress(agent->mpi);
    struct agent_message message = {
        .kind = AGENT_MSG_EXITED, .rank = child->rank, .value = WEXITSTATUS(status)};
    if (WIFSIGNALED(status)) {
        message.kind = AGENT_MSG_KILLED;
        message.value = WTERMSIG(status);
    }
    agent_channel_send(agent->channel, &message);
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
    signal_ranks(agent, SIGCONT); /* A stopped rank could not act on the signal. */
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

static void take_messages(struct agent *agent)
{
    agent_channel_progress(agent->channel);
    for (struct agent_message message; agent_channel_next(agent->channel, &message);) {
        if (message.kind == AGENT_MSG_SIGNAL)
            signal_ranks(agent, message.value);
        else if (message.kind == AGENT_MSG_END)
            end_ranks(agent, message.value);
        else if (message.kind == AGENT_MSG_INPUT)
            stdin_pipe_take(&agent->stdin_pipe, &message);
        else if (message.kind == AGENT_MSG_TUNNEL && agent->running)
            agent_channel_offer_tunnel(agent->channel, agent->children->rank);
        else if (agent->mpi)
            mpi_service_take(agent->mpi, &message);
    }
}

/* The launcher gives this port to `railhead status`, which needs it when rank 0 is stopped. */
static void check_port(struct agent *agent, nanos now)
{
    int rank = agent->children[agent->started - 1].rank;
    int port = discovery_find_port(rank);
    if (port)
        agent_channel_send(agent->channel,
                           &(struct agent_message){.kind = AGENT_MSG_LISTENING, .rank = rank, .value = port});
    agent->port_check_interval =
        MIN(MAX(2 * agent->port_check_interval, PORT_CHECK_INTERVAL_MIN), PORT_CHECK_INTERVAL_MAX);
    agent->port_check_at = port ? NEVER : now + agent->port_check_interval;
}

/* ---- The loop ---- */

static bool step(struct agent *agent)
{
    nanos now = clock_now();
    if (now >= agent->port_check_at)
        check_port(agent, now);
    nanos heartbeat_at = agent_channel_heartbeat(agent->channel, now);
    nanos wake_at = MIN(MIN(agent->kill_at, agent->port_check_at),
                        MIN(heartbeat_at, agent_channel_deadline(agent->channel)));
    struct pollfd *watched = agent->watched;
    watched[WATCH_SIGNALS] = (struct pollfd){.fd = agent->signals, .events = POLLIN};
    watched[WATCH_STDIN] = stdin_pipe_watch(&agent->stdin_pipe);
    watched[WATCH_MPI] =
        (struct pollfd){.fd = agent->mpi ? mpi_service_descriptor(agent->mpi) : -1, .events = POLLIN};
    agent_channel_watch(agent->channel, &watched[WATCH_CHANNEL]);

    /* While the launcher's reader is slow, the ranks wait on their full pipes. */
    int streams = agent_channel_backlog(agent->channel) < BACKLOG_MAX ? agent->started * CHILD_STREAMS : 0;
    for (int i = 0; i < streams; i++) {
        int fd = agent->children[i / CHILD_STREAMS].output[i % CHILD_STREAMS];
        watched[WATCH_OUTPUT + i] = (struct pollfd){.fd = fd, .events = POLLIN};
    }
    if (poll(watched, WATCH_OUTPUT + (nfds_t)streams, clock_timeout_ms(now, wake_at)) < 0)
        return errno == EINTR;

    for (int i = 0; i < streams; i++)
        if (watched[WATCH_OUTPUT + i].revents)
            forward_output(agent, &agent->children[i / CHILD_STREAMS], i % CHILD_STREAMS);
    if (watched[WATCH_MPI].revents)
        mpi_service_progress(agent->mpi);
    if (watched[WATCH_SIGNALS].revents)
        take_signals(agent);
    if (watched[WATCH_STDIN].revents)
        stdin_pipe_write(&agent->stdin_pipe, agent->channel);
    take_messages(agent);
    return agent_channel_check_alive(agent->channel, now);
}

static void finish(struct agent *agent)
{
    signal_ranks(agent, SIGKILL);
    for (int i = 0; i < agent->started; i++)
        if (agent->children[i].running)
            reap(agent, agent->children[i].pid, 0);
    children_kill_all();
    for (int i = 0; i < agent->started; i++)
        drain_output(agent, &agent->children[i]);
    if (agent->mpi)
        mpi_service_close(agent->mpi);

    agent_disconnect(agent->channel);
}

void agent_disconnect(struct agent_channel *channel)
{
    agent_channel_flush(channel);
    if (channel->corrupt)
        command_fail("what the launcher sent was altered on the way");
}

int agent_main(const struct run_plan *plan, struct placement placement, struct agent_channel *channel,
               int signals)
{
    /* In a session of its own, the agent survives whatever hits the launcher's process group. */
    setsid();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_NAME, "railhead-agent");

    size_t count = (size_t)placement.ranks.count;
    struct agent agent = {
        .plan = plan, .channel = channel, .stdin_pipe.fd = -1, .signals = signals, .kill_at = NEVER};
    agent.port_check_at = placement.remote ? clock_now() + PORT_CHECK_INTERVAL_MIN : NEVER;
    agent.children = calloc(count, sizeof *agent.children);
    agent.watched = calloc(WATCH_OUTPUT + count * CHILD_STREAMS, sizeof *agent.watched);
    bool forwards_stdin = placement.remote && placement.ranks.first == 0;
    bool working = signals >= 0 && agent.children && agent.watched &&
                   (!forwards_stdin || stdin_pipe_open(&agent.stdin_pipe, channel));
    if (working) {
        start_ranks(&agent, placement);
        take_messages(&agent);
        while (working && !channel->broken && !agent.childless && clock_now() < agent.kill_at)
            working = step(&agent);
        finish(&agent);
    }
    agent_channel_close(channel);
    free(agent.watched);
    free(agent.children);
    return working ? EXIT_SUCCESS : EXIT_FAILURE;
}
