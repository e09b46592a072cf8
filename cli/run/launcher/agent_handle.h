/* An agent handle is the launcher's view of one agent: its process or remote shell, and its channel. The
 * handle connects, retries and gives up. The launcher decides what a failure means for the job. */
#pragma once

#include "cli/run/launcher/remote_shell.h"
#include "cli/run/protocol/agent_channel.h"

enum agent_state {
    AGENT_CONNECTING, /* The remote shell runs, and no agent has answered yet. */
    AGENT_BACKOFF,    /* The handle waits before its next try. */
    AGENT_SETTING_UP,
    AGENT_READY, /* The agent waits for the other hosts. */
    AGENT_RUNNING,
    AGENT_CLOSED,
};

struct agent_handle {
    const struct run_plan *plan;
    const char *host; /* This is NULL for a fork of the launcher. */
    struct rank_range ranks;
    int running;   /* So many ranks have not yet been reported as ended. */
    uint16_t port; /* Its last rank listens here; 0 means unknown. */

    enum agent_state state;
    pid_t pid;  /* This is 0 once the process is reaped. */
    int status; /* This is then its wait status. */
    nanos exited_at;
    struct agent_channel channel;
    struct shell shell;
    int tries;
    nanos opened_at;
    nanos due;      /* A backoff ends then, or a process that has hung up is killed. */
    nanos ended_at; /* The agent was then told to end its ranks; before that it is NEVER. */
    rh_error error; /* This says what went wrong, if it closed with ranks unaccounted for. */
};

enum { AGENT_HANDLE_WATCHES = AGENT_CHANNEL_WATCHES + 1 };

/* Forks the agent of `agents[index]`, whose plan and ranks are set. `signals` comes from signals_open(). */
void agent_handle_fork(struct agent_handle *agents, int index, int signals);

/* Starts the remote shell of a handle whose plan, ranks and host are set. */
void agent_handle_connect(struct agent_handle *agent);

/* Lets a ready agent start its ranks. */
void agent_handle_start(struct agent_handle *agent, const char *root);

/* Both pass on a signal. The second closes an agent that has started no rank, instead of signalling it. */
void agent_handle_signal(struct agent_handle *agent, int number);
void agent_handle_end(struct agent_handle *agent, int number);

/* The launcher calls these in turn: the first before poll(), the others after it. */
void agent_handle_watch(const struct agent_handle *agent, struct pollfd watched[AGENT_HANDLE_WATCHES]);
void agent_handle_progress(struct agent_handle *agent, const struct pollfd watched[AGENT_HANDLE_WATCHES],
                           bool child_exited);
bool agent_handle_next(struct agent_handle *agent, struct agent_message *message);

/* `polled_at` is from before poll(), so that a launcher that was held up blames no host for the silence. */
void agent_handle_advance(struct agent_handle *agent, nanos polled_at);

/* Returns when agent_handle_advance() next has something to do. */
nanos agent_handle_deadline(const struct agent_handle *agent);
