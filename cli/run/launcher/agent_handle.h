/* An agent, from the launcher's side: its process or remote shell, and its tether. A post knows how its agent
 * is reached, retried and given up; what that means for the job is the launcher's matter. */
#pragma once

#include "cli/run/launcher/remote_shell.h"
#include "cli/run/protocol/agent_channel.h"

enum post_state {
    POST_CALLING, /* the remote shell runs, and no agent has answered yet */
    POST_PAUSED,  /* before the next try */
    POST_BRIEFED,
    POST_READY, /* waits for the other hosts */
    POST_RUNNING,
    POST_CLOSED,
};

struct post {
    const struct run_plan *plan;
    const char *host; /* NULL for a fork of the launcher */
    struct share share;
    int running;   /* ranks that it has yet to answer for */
    uint16_t port; /* on which its last rank listens, or 0 while that is not known */

    enum post_state state;
    pid_t pid;  /* 0 once reaped */
    int status; /* then, as from waitpid() */
    struct tether tether;
    struct shell shell;
    int tries;
    nanos opened_at;
    nanos due;        /* when a pause ends, or a process that has hung up is killed */
    nanos ended_at;   /* when it was told to end its ranks, or NEVER */
    rh_error trouble; /* once closed: what went wrong, if ranks are unaccounted for */
};

enum { POST_WATCHES = TETHER_WATCHES + 1 };

/* Forks the agent of `posts[index]`, whose plan and share are set. `signals` is from signals_open(). */
void post_fork(struct post *posts, int index, int signals);

/* Starts the remote shell of a post whose plan, share and host are set. */
void post_call(struct post *post);

/* Lets a ready agent start its ranks. */
void post_start(struct post *post, const char *root);

/* Passes on a signal. An agent that has started no rank is dismissed instead of told to end. */
void post_signal(struct post *post, int number);
void post_end(struct post *post, int number);

/* The launcher calls these in turn: the first before poll(), the others after it. */
void post_watch(const struct post *post, struct pollfd watched[POST_WATCHES]);
void post_move(struct post *post, const struct pollfd watched[POST_WATCHES], bool child_exited);
bool post_next(struct post *post, struct note *note);

/* `polled_at` is from before poll(), so that a launcher that was held up blames no host for the silence. */
void post_advance(struct post *post, nanos polled_at);

/* When post_advance() next has something to do. */
nanos post_deadline(const struct post *post);
