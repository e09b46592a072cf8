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

/* The pauses double, and come to 7.75 s. */
#define FIRST_PAUSE (250 * MILLISECOND)
enum { TRIES_MAX = 6 };

/* For a process to exit once it should. */
#define LAST_WORDS (5 * SECOND)

static void release(struct post *post)
{
    tether_close(&post->tether);
    shell_close(&post->shell);
    if (!post->pid)
        return;
    /* It may not have its own group yet. */
    kill(-post->pid, SIGKILL);
    kill(post->pid, SIGKILL);
    waitpid(post->pid, &post->status, 0);
    post->pid = 0;
}

static void close_post(struct post *post)
{
    release(post);
    post->state = POST_CLOSED;
}

/* ---- Opening ---- */

static void reset(struct post *post, enum post_state state)
{
    if (post->tries++ == 0)
        post->opened_at = clock_now();
    post->state = state;
    post->running = post->share.count;
    post->tether = (struct tether){.in = -1, .out = -1, .broken = true};
    post->shell.errors = -1;
    post->due = NEVER;
    post->ended_at = NEVER;
}

/* Returns the agent's end, or -1 and errno. */
static int open_tether(struct post *post)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    if (tether_open(&post->tether, ends[0], ends[0]))
        return ends[1];
    close(ends[1]);
    return -1;
}

static void finish_opening(struct post *post, int far_end, pid_t pid)
{
    post->pid = MAX(pid, 0);
    if (pid < 0) {
        error_set_errno(&post->trouble, errno, "cannot start an agent for rank %d", post->share.first);
        close_post(post);
    }
    if (far_end >= 0)
        close(far_end);
}

void post_fork(struct post *posts, int index, int signals)
{
    struct post *post = &posts[index];
    reset(post, POST_RUNNING);
    int far_end = open_tether(post);
    pid_t pid = far_end < 0 ? -1 : fork();
    if (pid != 0) {
        finish_opening(post, far_end, pid);
        return;
    }
    /* An agent learns of the launcher's death only if nobody else holds the launcher's end. */
    for (int i = 0; i <= index; i++)
        tether_close(&posts[i].tether);
    struct posting posting = {post->share, .neighbours = {0, post->plan->size}};
    bool opened = tether_open(&post->tether, far_end, far_end);
    _exit(opened ? agent_main(post->plan, posting, &post->tether, signals) : EXIT_FAILURE);
}

void post_call(struct post *post)
{
    reset(post, POST_CALLING);
    int far_end = open_tether(post);
    finish_opening(post, far_end,
                   far_end < 0 ? -1 : shell_start(&post->shell, post->plan, post->host, far_end));
}

/* `words` are the rest of the agent's greeting. */
static void greet(struct post *post, const char *words)
{
    char *public_key;
    long protocol = strtol(words, &public_key, 10);
    if (protocol != TETHER_PROTOCOL) {
        error_set(&post->trouble, RH_PROTOCOL,
                  "cannot start on %s: railhead there speaks protocol %ld, and here %d; install one version "
                  "on both",
                  post->host, protocol, TETHER_PROTOCOL);
        close_post(post);
        return;
    }
    if (!tether_answer(&post->tether, public_key + strspn(public_key, " "))) {
        error_set(&post->trouble, RH_PROTOCOL,
                  "cannot start on %s: cannot use the public key of railhead there", post->host);
        close_post(post);
        return;
    }
    post->state = POST_BRIEFED;
    post->shell.words[0] = '\0';
    post->tether.silence = post->plan->silence;
    briefing_send(&post->tether, post->plan, post->share, post->host);
}

static void await_greeting(struct post *post)
{
    for (char *line; post->state == POST_CALLING && (line = tether_next_line(&post->tether)); free(line)) {
        if (strncmp(line, TETHER_GREETING, strlen(TETHER_GREETING)) == 0) {
            greet(post, line + strlen(TETHER_GREETING));
        } else {
            shell_remember(&post->shell, line, strlen(line));
            shell_remember(&post->shell, "\n", 1);
        }
    }
}

/* ---- Orders and reports ---- */

void post_start(struct post *post, const char *root)
{
    post->state = POST_RUNNING;
    tether_send(&post->tether, &(struct note){.kind = NOTE_START, .bytes = root, .length = strlen(root)});
}

void post_signal(struct post *post, int number)
{
    if (post->state >= POST_BRIEFED)
        tether_send(&post->tether, &(struct note){.kind = NOTE_SIGNAL, .value = number});
}

void post_end(struct post *post, int number)
{
    post->ended_at = MIN(post->ended_at, clock_now());
    if (post->state == POST_RUNNING)
        tether_send(&post->tether, &(struct note){.kind = NOTE_END, .value = number});
}

void post_watch(const struct post *post, struct pollfd watched[POST_WATCHES])
{
    tether_watch(&post->tether, watched);
    watched[TETHER_WATCHES] = (struct pollfd){.fd = post->shell.errors, .events = POLLIN};
}

void post_move(struct post *post, const struct pollfd watched[POST_WATCHES], bool child_exited)
{
    bool exited = child_exited && post->pid && waitpid(post->pid, &post->status, WNOHANG) > 0;
    if (exited)
        post->pid = 0;
    if (exited || watched[TETHER_WATCHES].revents)
        shell_listen(&post->shell);
    if (watched[0].revents || watched[1].revents)
        tether_move(&post->tether);
    /* The stream's end may never come, since ssh can leave a process behind that shares its connection. */
    while (exited && tether_move(&post->tether))
        continue;
    await_greeting(post);
}

bool post_next(struct post *post, struct note *note)
{
    while (post->state >= POST_BRIEFED && post->state != POST_CLOSED && tether_next(&post->tether, note)) {
        if (note->kind == NOTE_PULSE || !share_has(post->share, note->rank))
            continue;
        if (note->kind == NOTE_READY && post->state == POST_BRIEFED)
            post->state = POST_READY;
        else if (note->kind == NOTE_EXITED || note->kind == NOTE_KILLED)
            post->running--;
        else if (note->kind == NOTE_UNSTARTED)
            post->running -= post->share.first + post->share.count - note->rank;
        return true;
    }
    return false;
}

/* ---- Closing ---- */

static void blame_start(struct post *post)
{
    error_set(&post->trouble, RH_SYSTEM, "cannot start on %s: %s ", post->host,
              shell_name(post->plan, post->host));
}

static void blame_loss(struct post *post)
{
    error_set(&post->trouble, RH_PEER_LOST, "lost %s, with ranks %d to %d: ", post->host, post->share.first,
              post->share.first + post->share.count - 1);
}

static void blame_shell(struct post *post)
{
    if (post->state == POST_RUNNING) {
        blame_loss(post);
        error_append(&post->trouble, "%s ", shell_name(post->plan, post->host));
    } else {
        blame_start(post);
    }
}

static void add_exit(struct post *post)
{
    if (WIFSIGNALED(post->status))
        error_append(&post->trouble, "died of signal %d", WTERMSIG(post->status));
    else
        error_append(&post->trouble, "exited with status %d", WEXITSTATUS(post->status));
}

static void explain_exit(struct post *post)
{
    if (!post->host) {
        error_set(&post->trouble, RH_PEER_LOST, "the agent of ranks %d to %d died, and they with it",
                  post->share.first, post->share.first + post->share.count - 1);
        return;
    }
    blame_shell(post);
    add_exit(post);
    if (post->state == POST_CALLING)
        error_append(&post->trouble, " before railhead answered there");
    if (post->state == POST_CALLING && post->tries > 1)
        error_append(&post->trouble, ", in the last of %d tries", post->tries);
    shell_quote(&post->shell, &post->trouble);
    if (post->state == POST_CALLING && WIFEXITED(post->status) &&
        WEXITSTATUS(post->status) == STATUS_NOT_FOUND &&
        strstr(post->shell.words, program_invocation_short_name))
        error_append(&post->trouble, "\ninstall railhead on %s, at the same path as here or on its PATH",
                     post->host);
}

static void explain_silence(struct post *post, nanos now)
{
    if (!post->host) {
        error_set(
            &post->trouble, RH_PEER_LOST,
            "gave up on the agent of ranks %d to %d, which did not end them; some may be stuck in the kernel",
            post->share.first, post->share.first + post->share.count - 1);
        return;
    }
    if (post->state == POST_RUNNING) {
        blame_loss(post);
        error_append(&post->trouble, "it has said nothing for %.0f s",
                     clock_seconds(now - post->tether.heard_at));
    } else {
        blame_start(post);
        error_append(&post->trouble, "%s within %g s (timeouts.start)",
                     post->state == POST_CALLING ? "brought no answer"
                                                 : "connected, but the agent was not ready",
                     clock_seconds(post->plan->start_timeout));
    }
    shell_quote(&post->shell, &post->trouble);
}

static void explain_garbling(struct post *post)
{
    blame_shell(post);
    error_append(&post->trouble,
                 "brought bytes that railhead there did not send; they were altered on the way, "
                 "or a login script has left a process that writes to its output");
}

static void take_exit(struct post *post, nanos now)
{
    nanos retry_at = now + (FIRST_PAUSE << (post->tries - 1));
    if (post->state == POST_CALLING && post->tries < TRIES_MAX &&
        shell_may_recover(&post->shell, post->status) &&
        retry_at < post->opened_at + post->plan->start_timeout) {
        post->state = POST_PAUSED;
        post->due = retry_at;
        return;
    }
    if (post->running)
        explain_exit(post);
    close_post(post);
}

/* When its silence has gone on for too long. */
static nanos patience(const struct post *post)
{
    if (post->state == POST_PAUSED)
        return NEVER;
    if (post->host && post->state < POST_READY)
        return post->opened_at + post->plan->start_timeout;
    nanos deadline = post->host ? tether_deadline(&post->tether) : NEVER;
    if (post->ended_at == NEVER)
        return deadline;
    return MIN(deadline, MAX(post->ended_at, post->tether.heard_at) + post->plan->grace + LAST_WORDS);
}

static bool is_dismissed(const struct post *post)
{
    return post->ended_at != NEVER && post->state < POST_RUNNING;
}

void post_advance(struct post *post, nanos polled_at)
{
    if (post->state == POST_CLOSED)
        return;
    if (is_dismissed(post)) {
        close_post(post);
    } else if (post->state == POST_PAUSED) {
        if (polled_at >= post->due)
            post_call(post);
    } else if (post->tether.garbled && post->running) {
        explain_garbling(post);
        close_post(post);
    } else if (!post->pid || polled_at >= post->due) {
        release(post);
        take_exit(post, clock_now());
    } else if (post->tether.broken) {
        post->due = MIN(post->due, clock_now() + LAST_WORDS);
    } else if (polled_at >= patience(post)) {
        explain_silence(post, polled_at);
        close_post(post);
    }
}

nanos post_deadline(const struct post *post)
{
    if (post->state == POST_CLOSED)
        return NEVER;
    if (is_dismissed(post))
        return 0;
    return post->due != NEVER ? post->due : patience(post);
}
