#include "cli/run/launcher.h"

#include "cli/command.h"
#include "cli/run/agent.h"
#include "cli/run/output.h"
#include "cli/run/signals.h"
#include "cli/run/tether.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* An agent, from the launcher's side. */
struct post {
    pid_t pid; /* 0 once it has gone */
    struct share share;
    struct tether tether;
    int running; /* ranks that it has yet to answer for */
};

struct launcher {
    const struct plan *plan;
    int signals;
    struct output output;
    struct post *posts;
    int post_count;
    int posts_alive;
    struct pollfd *watched; /* the posts, then the signals */

    bool ending;
    int status;       /* of the first failure */
    int interruption; /* the signal that ends the job, or 0 */
};

/* ---- Ending the job ---- */

static void order(struct launcher *launcher, enum note_kind kind, int number)
{
    for (int i = 0; i < launcher->post_count; i++)
        tether_send(&launcher->posts[i].tether, &(struct note){.kind = kind, .value = number});
}

static void record_failure(struct launcher *launcher, int status)
{
    if (!launcher->status)
        launcher->status = status;
}

static void end_job(struct launcher *launcher, int status)
{
    record_failure(launcher, status);
    if (!launcher->ending)
        order(launcher, NOTE_END, SIGTERM);
    launcher->ending = true;
}

static void interrupt(struct launcher *launcher, int number)
{
    bool again = launcher->interruption != 0;
    order(launcher, NOTE_END, again ? SIGKILL : number);
    launcher->output.give_up_at = clock_now() + (again ? 0 : launcher->plan->grace);
    launcher->interruption = number;
    launcher->ending = true;
}

/* Also runs in the middle of a write, so it must not write. */
static void take_signals(void *user)
{
    struct launcher *launcher = user;
    for (struct signalfd_siginfo info; read(launcher->signals, &info, sizeof info) > 0;) {
        int number = (int)info.ssi_signo;
        if (signal_ends_job(number)) {
            interrupt(launcher, number);
        } else if (number == SIGTSTP) {
            /* The kernel drops SIGTSTP for process groups like the ranks', which no shell controls. */
            order(launcher, NOTE_SIGNAL, SIGSTOP);
            raise(SIGSTOP);
        } else if (number != SIGCHLD) {
            order(launcher, NOTE_SIGNAL, number);
        }
    }
}

/* ---- What the agents report ---- */

static void rank_ended(struct launcher *launcher, const struct note *note)
{
    output_end(&launcher->output, note->rank);
    int status = note->kind == NOTE_KILLED ? 128 + note->value : note->value;
    if (status == 0 || launcher->ending)
        return;
    if (launcher->plan->keep_going)
        record_failure(launcher, status);
    else
        end_job(launcher, status);

    const char *sequel = launcher->ending ? "; ending the job" : "";
    if (note->kind == NOTE_KILLED)
        output_notice(&launcher->output, "rank %d died of signal %d (%s)%s", note->rank, note->value,
                      strsignal(note->value), sequel);
    else
        output_notice(&launcher->output, "rank %d exited with status %d%s", note->rank, status, sequel);
}

/* Even with --keep-going, since the others could never join without it. */
static void rank_unstarted(struct launcher *launcher, const struct note *note)
{
    bool first = !launcher->ending;
    end_job(launcher, note->value);
    if (first)
        output_notice(&launcher->output, "cannot start rank %d: %.*s", note->rank, (int)note->length,
                      (const char *)note->bytes);
}

static void take_note(struct launcher *launcher, struct post *post, const struct note *note)
{
    if (note->rank < post->share.first || note->rank >= post->share.first + post->share.count)
        return;
    switch (note->kind) {
    case NOTE_OUTPUT:
        output_add(&launcher->output, note->rank, note->value, note->bytes, note->length);
        break;
    case NOTE_EXITED:
    case NOTE_KILLED:
        post->running--;
        rank_ended(launcher, note);
        break;
    case NOTE_UNSTARTED:
        post->running -= post->share.first + post->share.count - note->rank;
        rank_unstarted(launcher, note);
        break;
    default:
        break;
    }
}

static void close_post(struct launcher *launcher, struct post *post)
{
    tether_close(&post->tether);
    waitpid(post->pid, NULL, 0);
    post->pid = 0;
    launcher->posts_alive--;
    if (post->running == 0)
        return;
    end_job(launcher, EXIT_FAILURE);
    output_notice(&launcher->output, "the agent of ranks %d to %d died, and they with it", post->share.first,
                  post->share.first + post->share.count - 1);
}

static void hear(struct launcher *launcher, struct post *post)
{
    tether_move(&post->tether);
    for (struct note note; tether_next(&post->tether, &note);)
        take_note(launcher, post, &note);
}

/* ---- The loop ---- */

static void check_output(struct launcher *launcher)
{
    int error = output_error(&launcher->output);
    if (!error || launcher->ending)
        return;
    /* As in any pipeline, a reader that has had enough needs no comment. */
    end_job(launcher, error == EPIPE ? 128 + SIGPIPE : EXIT_FAILURE);
    if (error != EPIPE)
        output_notice(&launcher->output, "cannot write to standard output: %s", strerror(error));
}

static void step(struct launcher *launcher)
{
    nanos wake_at = output_advance(&launcher->output);
    check_output(launcher);

    int count = launcher->post_count;
    for (int i = 0; i < count; i++)
        launcher->watched[i] = tether_interest(&launcher->posts[i].tether);
    launcher->watched[count] = (struct pollfd){.fd = launcher->signals, .events = POLLIN};
    poll(launcher->watched, (nfds_t)count + 1, clock_timeout_ms(clock_now(), wake_at));

    if (launcher->watched[count].revents)
        take_signals(launcher);
    for (int i = 0; i < count; i++) {
        struct post *post = &launcher->posts[i];
        if (launcher->watched[i].revents)
            hear(launcher, post);
        if (post->pid && post->tether.broken)
            close_post(launcher, post);
    }
}

static bool open_post(struct launcher *launcher, struct share share)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    struct post *post = &launcher->posts[launcher->post_count];
    *post = (struct post){.share = share, .running = share.count};
    post->pid = tether_open(&post->tether, ends[0]) ? fork() : -1;
    if (post->pid == 0) {
        /* An agent learns of the launcher's death only if nobody else holds the launcher's end. */
        for (int i = 0; i <= launcher->post_count; i++)
            tether_close(&launcher->posts[i].tether);
        _exit(agent_main(launcher->plan, share, ends[1], launcher->signals));
    }
    close(ends[1]);
    if (post->pid < 0) {
        tether_close(&post->tether);
        return false;
    }
    launcher->post_count++;
    launcher->posts_alive++;
    return true;
}

static void run_job(struct launcher *launcher, int capacity)
{
    int size = launcher->plan->size;
    for (int first = 0; first < size && !launcher->ending; first += capacity) {
        if (open_post(launcher, (struct share){first, MIN(capacity, size - first)}))
            continue;
        output_notice(&launcher->output, "cannot start an agent for rank %d: %s", first, strerror(errno));
        end_job(launcher, EXIT_FAILURE);
    }
    close(launcher->plan->root_fd);
    while (launcher->posts_alive)
        step(launcher);
    check_output(launcher);
}

int launcher_main(const struct plan *plan)
{
    int capacity = agent_capacity();
    size_t posts = (size_t)(plan->size - 1) / (size_t)capacity + 1;
    struct launcher launcher = {.plan = plan,
                                .signals = signals_open(),
                                .posts = calloc(posts, sizeof *launcher.posts),
                                .watched = calloc(posts + 1, sizeof *launcher.watched)};
    if (launcher.signals >= 0 && launcher.posts && launcher.watched &&
        output_open(&launcher.output, plan->size, launcher.signals, take_signals, &launcher)) {
        run_job(&launcher, capacity);
        output_close(&launcher.output);
    } else {
        launcher.status = command_fail(&run_command, "cannot start: %s", strerror(errno));
    }
    free(launcher.watched);
    free(launcher.posts);
    if (launcher.interruption)
        signal_die(launcher.interruption);
    return launcher.status;
}
