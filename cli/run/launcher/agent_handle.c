#include "cli/run/launcher/agent_handle.h"

#include "base/error.h"
#include "cli/run/agent/agent.h"
#include "cli/run/agent/child.h"
#include "cli/run/agent/remote_setup.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* The backoff doubles with each try, and comes to 7.75 s in all. */
#define FIRST_BACKOFF (250 * MILLISECOND)
enum { TRIES_MAX = 6 };

/* A process that should exit gets this long to do so. */
#define EXIT_TIMEOUT (5 * SECOND)

static void release(struct agent_handle *agent)
{
    agent_channel_close(&agent->channel);
    shell_close(&agent->shell);
    if (!agent->pid)
        return;
    /* The process may not have its own group yet. */
    kill(-agent->pid, SIGKILL);
    kill(agent->pid, SIGKILL);
    waitpid(agent->pid, &agent->status, 0);
    agent->pid = 0;
}

static void close_agent(struct agent_handle *agent)
{
    release(agent);
    agent->state = AGENT_CLOSED;
}

/* ---- Opening ---- */

static void reset(struct agent_handle *agent, enum agent_state state)
{
    if (agent->tries++ == 0)
        agent->opened_at = clock_now();
    agent->state = state;
    agent->running = agent->ranks.count;
    agent->channel = (struct agent_channel){.in = -1, .out = -1, .broken = true};
    agent->shell.errors = -1;
    agent->due = NEVER;
    agent->ended_at = NEVER;
}

/* Returns the agent's end of the channel, or -1 with errno set. */
static int open_channel(struct agent_handle *agent)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    if (agent_channel_open(&agent->channel, ends[0], ends[0]))
        return ends[1];
    close(ends[1]);
    return -1;
}

static void finish_opening(struct agent_handle *agent, int far_end, pid_t pid)
{
    agent->pid = MAX(pid, 0);
    if (pid < 0) {
        error_set_errno(&agent->error, errno, "cannot start an agent for rank %d", agent->ranks.first);
        close_agent(agent);
    }
    if (far_end >= 0)
        close(far_end);
}

void agent_handle_fork(struct agent_handle *agents, int index, int signals)
{
    struct agent_handle *agent = &agents[index];
    reset(agent, AGENT_RUNNING);
    int far_end = open_channel(agent);
    pid_t pid = far_end < 0 ? -1 : fork();
    if (pid != 0) {
        finish_opening(agent, far_end, pid);
        return;
    }
    /* An agent learns of the launcher's death only if nobody else holds the launcher's end. */
    for (int i = 0; i <= index; i++)
        agent_channel_close(&agents[i].channel);
    struct placement placement = {agent->ranks, .local_ranks = {0, agent->plan->size}};
    bool opened = agent_channel_open(&agent->channel, far_end, far_end);
    _exit(opened ? agent_main(agent->plan, placement, &agent->channel, signals) : EXIT_FAILURE);
}

void agent_handle_connect(struct agent_handle *agent)
{
    reset(agent, AGENT_CONNECTING);
    int far_end = open_channel(agent);
    finish_opening(agent, far_end,
                   far_end < 0 ? -1 : shell_start(&agent->shell, agent->plan, agent->host, far_end));
}

/* `rest` is what follows AGENT_BANNER on its line. */
static void accept_banner(struct agent_handle *agent, const char *rest)
{
    char *public_key;
    long protocol = strtol(rest, &public_key, 10);
    if (protocol != AGENT_PROTOCOL) {
        error_set(&agent->error, RH_PROTOCOL,
                  "cannot start on %s: railhead there speaks protocol %ld, and here %d; install one version "
                  "on both",
                  agent->host, protocol, AGENT_PROTOCOL);
        close_agent(agent);
        return;
    }
    if (!agent_channel_answer_banner(&agent->channel, public_key + strspn(public_key, " "))) {
        error_set(&agent->error, RH_PROTOCOL,
                  "cannot start on %s: cannot use the public key of railhead there", agent->host);
        close_agent(agent);
        return;
    }
    agent->state = AGENT_SETTING_UP;
    agent->shell.last_output[0] = '\0';
    agent->channel.silence = agent->plan->silence;
    remote_setup_send(&agent->channel, agent->plan, agent->ranks, agent->host);
}

static void await_banner(struct agent_handle *agent)
{
    for (char *line; agent->state == AGENT_CONNECTING && (line = agent_channel_next_line(&agent->channel));
         free(line)) {
        if (strncmp(line, AGENT_BANNER, strlen(AGENT_BANNER)) == 0) {
            accept_banner(agent, line + strlen(AGENT_BANNER));
        } else {
            shell_record_output(&agent->shell, line, strlen(line));
            shell_record_output(&agent->shell, "\n", 1);
        }
    }
}

/* ---- Messages ---- */

void agent_handle_start(struct agent_handle *agent, const char *root)
{
    agent->state = AGENT_RUNNING;
    agent_channel_send(&agent->channel, &(struct agent_message){
                                            .kind = AGENT_MSG_START, .bytes = root, .length = strlen(root)});
}

void agent_handle_signal(struct agent_handle *agent, int number)
{
    if (agent->state >= AGENT_SETTING_UP)
        agent_channel_send(&agent->channel,
                           &(struct agent_message){.kind = AGENT_MSG_SIGNAL, .value = number});
}

void agent_handle_end(struct agent_handle *agent, int number)
{
    agent->ended_at = MIN(agent->ended_at, clock_now());
    if (agent->state == AGENT_RUNNING)
        agent_channel_send(&agent->channel, &(struct agent_message){.kind = AGENT_MSG_END, .value = number});
}

void agent_handle_watch(const struct agent_handle *agent, struct pollfd watched[AGENT_HANDLE_WATCHES])
{
    agent_channel_watch(&agent->channel, watched);
    watched[AGENT_CHANNEL_WATCHES] = (struct pollfd){.fd = agent->shell.errors, .events = POLLIN};
}

void agent_handle_progress(struct agent_handle *agent, const struct pollfd watched[AGENT_HANDLE_WATCHES],
                           bool child_exited)
{
    bool exited = child_exited && agent->pid && waitpid(agent->pid, &agent->status, WNOHANG) > 0;
    if (exited) {
        agent->pid = 0;
        agent->exited_at = clock_now();
    }
    if (exited || watched[AGENT_CHANNEL_WATCHES].revents)
        shell_read_stderr(&agent->shell);
    if (watched[0].revents || watched[1].revents || agent->channel.tunnel.rh)
        agent_channel_progress(&agent->channel);
    /* The stream's end may never come, since ssh can leave a process behind that shares its connection. */
    while (exited && agent_channel_progress(&agent->channel))
        continue;
    await_banner(agent);
}

bool agent_handle_next(struct agent_handle *agent, struct agent_message *message)
{
    while (agent->state >= AGENT_SETTING_UP && agent->state != AGENT_CLOSED &&
           agent_channel_next(&agent->channel, message)) {
        if (message->kind == AGENT_MSG_HEARTBEAT || !rank_range_has(agent->ranks, message->rank))
            continue;
        if (message->kind == AGENT_MSG_READY && agent->state == AGENT_SETTING_UP)
            agent->state = AGENT_READY;
        else if (message->kind == AGENT_MSG_EXITED || message->kind == AGENT_MSG_KILLED)
            agent->running--;
        else if (message->kind == AGENT_MSG_START_FAILED)
            agent->running -= agent->ranks.first + agent->ranks.count - message->rank;
        return true;
    }
    return false;
}

/* ---- Closing ---- */

static void describe_failure(struct agent_handle *agent)
{
    if (agent->state == AGENT_RUNNING && agent->ranks.count == 1)
        error_set(&agent->error, RH_PEER_LOST, "lost %s, with rank %d: ", agent->host, agent->ranks.first);
    else if (agent->state == AGENT_RUNNING)
        error_set(&agent->error, RH_PEER_LOST, "lost %s, with ranks %d to %d: ", agent->host,
                  agent->ranks.first, agent->ranks.first + agent->ranks.count - 1);
    else
        error_set(&agent->error, RH_SYSTEM, "cannot start on %s: ", agent->host);
}

static void describe_shell_failure(struct agent_handle *agent)
{
    describe_failure(agent);
    error_append(&agent->error, "%s ", shell_name(agent->plan, agent->host));
}

static void explain_exit(struct agent_handle *agent)
{
    if (!agent->host) {
        error_set(&agent->error, RH_PEER_LOST, "the agent of ranks %d to %d died, and they with it",
                  agent->ranks.first, agent->ranks.first + agent->ranks.count - 1);
        return;
    }
    describe_shell_failure(agent);
    if (WIFSIGNALED(agent->status))
        error_append(&agent->error, "died of signal %d", WTERMSIG(agent->status));
    else
        error_append(&agent->error, "exited with status %d", WEXITSTATUS(agent->status));
    if (agent->state == AGENT_CONNECTING)
        error_append(&agent->error, " before railhead answered there");
    if (agent->state == AGENT_CONNECTING && agent->tries > 1)
        error_append(&agent->error, ", in the last of %d tries", agent->tries);
    shell_append_output(&agent->shell, &agent->error);
    if (agent->state == AGENT_CONNECTING && WIFEXITED(agent->status) &&
        WEXITSTATUS(agent->status) == STATUS_NOT_FOUND &&
        strstr(agent->shell.last_output, program_invocation_short_name))
        error_append(&agent->error, "\ninstall railhead on %s, at the same path as here or on its PATH",
                     agent->host);
}

static void explain_timeout(struct agent_handle *agent, nanos now)
{
    if (!agent->host) {
        error_set(
            &agent->error, RH_PEER_LOST,
            "gave up on the agent of ranks %d to %d, which did not end them; some may be stuck in the kernel",
            agent->ranks.first, agent->ranks.first + agent->ranks.count - 1);
        return;
    }
    if (agent->state == AGENT_RUNNING) {
        describe_failure(agent);
        error_append(&agent->error, "it has said nothing for %.0f s",
                     clock_seconds(now - agent->channel.received_at));
    } else {
        describe_shell_failure(agent);
        error_append(&agent->error, "%s within %g s (timeouts.start)",
                     agent->state == AGENT_CONNECTING ? "brought no answer"
                                                      : "connected, but the agent was not ready",
                     clock_seconds(agent->plan->start_timeout));
    }
    shell_append_output(&agent->shell, &agent->error);
}

static void explain_corruption(struct agent_handle *agent)
{
    describe_shell_failure(agent);
    error_append(&agent->error,
                 "brought bytes that railhead there did not send; they were altered on the way, "
                 "or a login script has left a process that writes to its output");
}

static void take_end_of_tunnel(struct agent_handle *agent)
{
    if (agent->running) {
        describe_failure(agent);
        error_append(&agent->error, "%s", agent->channel.tunnel.why.message);
    }
    close_agent(agent);
}

/* The remote shell's own fate explains more, if it ends at about the same time. */
static bool only_tunnel_has_ended(const struct agent_handle *agent, nanos now)
{
    const struct agent_channel *channel = &agent->channel;
    if (!channel->reads_tunnel || !channel->broken)
        return false;
    return !agent->running ||
           (agent->pid ? channel->tunnel.why.status == RH_PEER_UNREACHABLE || now >= agent->due
                       : now - agent->exited_at > EXIT_TIMEOUT);
}

static void take_exit(struct agent_handle *agent, nanos now)
{
    nanos retry_at = now + (FIRST_BACKOFF << (agent->tries - 1));
    if (agent->state == AGENT_CONNECTING && agent->tries < TRIES_MAX &&
        shell_may_recover(&agent->shell, agent->status) &&
        retry_at < agent->opened_at + agent->plan->start_timeout) {
        agent->state = AGENT_BACKOFF;
        agent->due = retry_at;
        return;
    }
    if (agent->running)
        explain_exit(agent);
    close_agent(agent);
}

/* Returns the time at which the agent will have been silent for too long. */
static nanos response_deadline(const struct agent_handle *agent)
{
    if (agent->state == AGENT_BACKOFF)
        return NEVER;
    if (agent->host && agent->state < AGENT_READY)
        return agent->opened_at + agent->plan->start_timeout;
    nanos deadline = agent->host ? agent_channel_deadline(&agent->channel) : NEVER;
    if (agent->ended_at == NEVER)
        return deadline;
    return MIN(deadline,
               MAX(agent->ended_at, agent->channel.received_at) + agent->plan->grace + EXIT_TIMEOUT);
}

static bool is_cancelled(const struct agent_handle *agent)
{
    return agent->ended_at != NEVER && agent->state < AGENT_RUNNING;
}

void agent_handle_advance(struct agent_handle *agent, nanos polled_at)
{
    if (agent->state == AGENT_CLOSED)
        return;
    if (is_cancelled(agent)) {
        close_agent(agent);
    } else if (agent->state == AGENT_BACKOFF) {
        if (polled_at >= agent->due)
            agent_handle_connect(agent);
    } else if (agent->channel.corrupt && agent->running) {
        explain_corruption(agent);
        close_agent(agent);
    } else if (only_tunnel_has_ended(agent, polled_at)) {
        take_end_of_tunnel(agent);
    } else if ((!agent->pid && (!agent->channel.reads_tunnel || agent->channel.broken)) ||
               polled_at >= agent->due) {
        release(agent);
        take_exit(agent, clock_now());
    } else if (agent->channel.broken) {
        agent->due = MIN(agent->due, clock_now() + EXIT_TIMEOUT);
    } else if (polled_at >= response_deadline(agent)) {
        explain_timeout(agent, polled_at);
        close_agent(agent);
    }
}

nanos agent_handle_deadline(const struct agent_handle *agent)
{
    if (agent->state == AGENT_CLOSED)
        return NEVER;
    if (is_cancelled(agent))
        return 0;
    return agent->due != NEVER ? agent->due : response_deadline(agent);
}
