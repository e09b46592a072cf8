#include "cli/run/agent/agent.h"

#include "base/error.h"
#include "cli/discovery/discovery.h"
#include "cli/run/agent/child.h"
#include "cli/run/job/signals.h"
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

#define LOOK_PAUSE_LEAST (100 * MILLISECOND)
#define LOOK_PAUSE_MOST (10 * SECOND)

enum { SPARE_DESCRIPTORS = 32, BACKLOG_MAX = 4 * NOTE_CHUNK };
enum { WATCH_SIGNALS, WATCH_FEED, WATCH_TETHER, WATCH_OUTPUT = WATCH_TETHER + TETHER_WATCHES };

struct agent {
    const struct run_plan *plan;
    struct tether *tether;
    struct feed feed;
    int signals;
    struct child *children;
    int started;
    int running;
    bool childless; /* not even a process that a rank left behind */
    nanos kill_at;
    nanos look_at; /* for the port of its last rank, or NEVER */
    nanos look_pause;
    struct pollfd *watched;
};

int agent_capacity(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_max < SPARE_DESCRIPTORS + CHILD_DESCRIPTORS)
        return 1;
    return (int)((MIN(files.rlim_max, (rlim_t)INT_MAX) - SPARE_DESCRIPTORS) / CHILD_DESCRIPTORS);
}

rh_status agent_enter(const char *directory, rh_error *why)
{
    if (chdir(directory) != 0)
        return error_set_errno(why, errno, "cannot enter %s", directory);
    char *name = getcwd(NULL, 0);
    if (name)
        setenv("PWD", name, 1);
    free(name);
    return RH_OK;
}

static void start_ranks(struct agent *agent, struct posting posting)
{
    struct nursery nursery = {.plan = agent->plan, .neighbours = posting.neighbours};
    getrlimit(RLIMIT_NOFILE, &nursery.files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){nursery.files.rlim_max, nursery.files.rlim_max});

    for (int rank = posting.share.first; share_has(posting.share, rank); rank++) {
        rh_error why;
        int status = child_start(&agent->children[agent->started], &nursery, rank, &why);
        if (status) {
            tether_send(agent->tether,
                        &(struct note){NOTE_UNSTARTED, rank, status, why.message, strlen(why.message)});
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
static size_t relay(struct agent *agent, struct child *child, int stream)
{
    if (child->output[stream] < 0)
        return 0;
    char bytes[NOTE_CHUNK];
    ssize_t length = read(child->output[stream], bytes, sizeof bytes);
    if (length > 0) {
        tether_send(agent->tether,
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
    tether_send(agent->tether, &note);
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
    tether_move(agent->tether);
    for (struct note note; tether_next(agent->tether, &note);) {
        if (note.kind == NOTE_SIGNAL)
            signal_ranks(agent, note.value);
        else if (note.kind == NOTE_END)
            end_ranks(agent, note.value);
        else if (note.kind == NOTE_INPUT)
            feed_take(&agent->feed, &note);
    }
}

/* The launcher knows rank 0's address, and gives `railhead status` these for when that rank is stopped. */
static void look_for_port(struct agent *agent, nanos now)
{
    int rank = agent->children[agent->started - 1].rank;
    int port = directions_find_port(rank);
    if (port)
        tether_send(agent->tether, &(struct note){.kind = NOTE_LISTENING, .rank = rank, .value = port});
    agent->look_pause = MIN(MAX(2 * agent->look_pause, LOOK_PAUSE_LEAST), LOOK_PAUSE_MOST);
    agent->look_at = port ? NEVER : now + agent->look_pause;
}

/* ---- The loop ---- */

static bool step(struct agent *agent)
{
    nanos now = clock_now();
    if (now >= agent->look_at)
        look_for_port(agent, now);
    nanos pulse_at = tether_pulse(agent->tether, now);
    nanos wake_at = MIN(MIN(agent->kill_at, agent->look_at), MIN(pulse_at, tether_deadline(agent->tether)));
    struct pollfd *watched = agent->watched;
    watched[WATCH_SIGNALS] = (struct pollfd){.fd = agent->signals, .events = POLLIN};
    watched[WATCH_FEED] = feed_interest(&agent->feed);
    tether_watch(agent->tether, &watched[WATCH_TETHER]);

    /* While the launcher's reader is slow, the ranks wait on their full pipes. */
    int streams = tether_backlog(agent->tether) < BACKLOG_MAX ? agent->started * CHILD_STREAMS : 0;
    for (int i = 0; i < streams; i++) {
        int fd = agent->children[i / CHILD_STREAMS].output[i % CHILD_STREAMS];
        watched[WATCH_OUTPUT + i] = (struct pollfd){.fd = fd, .events = POLLIN};
    }
    if (poll(watched, WATCH_OUTPUT + (nfds_t)streams, clock_timeout_ms(now, wake_at)) < 0)
        return errno == EINTR;

    for (int i = 0; i < streams; i++)
        if (watched[WATCH_OUTPUT + i].revents)
            relay(agent, &agent->children[i / CHILD_STREAMS], i % CHILD_STREAMS);
    if (watched[WATCH_SIGNALS].revents)
        take_signals(agent);
    if (watched[WATCH_FEED].revents)
        feed_move(&agent->feed, agent->tether);
    take_orders(agent);
    return tether_holds(agent->tether, now);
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

    agent_hang_up(agent->tether);
}

void agent_hang_up(struct tether *tether)
{
    tether_flush(tether);
    if (tether->garbled)
        command_fail("what the launcher sent was altered on the way");
}

int agent_main(const struct run_plan *plan, struct posting posting, struct tether *tether, int signals)
{
    /* In a session of its own, the agent survives whatever hits the launcher's process group. */
    setsid();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_NAME, "railhead-agent");

    size_t count = (size_t)posting.share.count;
    struct agent agent = {
        .plan = plan, .tether = tether, .feed.fd = -1, .signals = signals, .kill_at = NEVER};
    agent.look_at = posting.remote ? clock_now() + LOOK_PAUSE_LEAST : NEVER;
    agent.children = calloc(count, sizeof *agent.children);
    agent.watched = calloc(WATCH_OUTPUT + count * CHILD_STREAMS, sizeof *agent.watched);
    bool fed = posting.remote && posting.share.first == 0;
    bool working =
        signals >= 0 && agent.children && agent.watched && (!fed || feed_open(&agent.feed, tether));
    if (working) {
        start_ranks(&agent, posting);
        take_orders(&agent);
        while (working && !tether->broken && !agent.childless && clock_now() < agent.kill_at)
            working = step(&agent);
        finish(&agent);
    }
    tether_close(tether);
    free(agent.watched);
    free(agent.children);
    return working ? EXIT_SUCCESS : EXIT_FAILURE;
}
