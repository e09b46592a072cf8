/* An agent, from the launcher's side: its process or remote shell, and its tether. A post knows how its agent
 * is reached, retried and given up; what that means for the job is the launcher's matter. */
#pragma once

#include "cli/run/launcher/remote_shell.h"
#include "cli/run/protocol/agent_channel.h"

enum agent_state {
    AGENT_CONNECTING, /* the remote shell runs, and no agent has answered yet */
    AGENT_BACKOFF,    /* before the next try */
    AGENT_SETTING_UP,
    AGENT_READY, /* waits for the other hosts */
    AGENT_RUNNING,
    AGENT_CLOSED,
};

struct agent_handle {
    const struct run_plan *plan;
    const char *host; /* NULL for a fork of the launcher */
    struct rank_range ranks;
    int running;   /* ranks that it has yet to answer for */
    uint16_t port; /* on which its last rank listens, or 0 while that is not known */

    enum agent_state state;
    pid_t pid;  /* 0 once reaped */
    int status; /* then, as from waitpid() */
    struct agent_channel channel;
    struct shell shell;
    int tries;
    nanos opened_at;
    nanos due;      /* when a pause ends, or a process that has hung up is killed */
    nanos ended_at; /* when it was told to end its ranks, or NEVER */
    rh_error error; /* once closed: what went wrong, if ranks are unaccounted for */
};

enum { AGENT_HANDLE_WATCHES = AGENT_CHANNEL_WATCHES + 1 };

/* Forks the agent of `posts[index]`, whose plan and share are set. `signals` is from signals_open(). */
void agent_handle_fork(struct agent_handle *agents, int index, int signals);

/* Starts the remote shell of a post whose plan, share and host are set. */
void agent_handle_connect(struct agent_handle *agent);

/* Lets a ready agent start its ranks. */
void agent_handle_start(struct agent_handle *agent, const char *root);

/* Passes on a signal. An agent that has started no rank is dismissed instead of told to end. */
void agent_handle_signal(struct agent_handle *agent, int number);
void agent_handle_end(struct agent_handle *agent, int number);

/* The launcher calls these in turn: the first before poll(), the others after it. */
void agent_handle_watch(const struct agent_handle *agent, struct pollfd watched[AGENT_HANDLE_WATCHES]);
void agent_handle_progress(struct agent_handle *agent, const struct pollfd watched[AGENT_HANDLE_WATCHES],
                           bool child_exited);
bool agent_handle_next(struct agent_handle *agent, struct agent_message *message);

/* `polled_at` is from before poll(), so that a launcher that was held up blames no host for the silence. */
void agent_handle_advance(struct agent_handle *agent, nanos polled_at);

/* When agent_handle_advance() next has something to do. */
nanos agent_handle_deadline(const struct agent_handle *agent);
