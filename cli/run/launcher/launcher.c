#include "cli/run/launcher/launcher.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "cli/discovery/discovery.h"
#include "cli/run/agent/agent.h"
#include "cli/run/job/signals.h"
#include "cli/run/launcher/agent_handle.h"
#include "cli/run/launcher/output.h"
#include "cli/run/protocol/stdin_forwarding.h"
#include "cli/ui/progress.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define SLOW_START (5 * SECOND)
#define PROGRESS_TICK (250 * MILLISECOND)

enum { STATUS_OUT_OF_TIME = 124 }; /* as timeout(1) has it */
enum { WATCH_SIGNALS, WATCH_INPUT, WATCH_DOOR, WATCH_POSTS };

struct launcher {
    const struct run_plan *plan;
    int signals;
    bool child_exited;
    struct output output;
    struct post *posts;
    int post_count;
    struct pollfd *watched;
    bool hungry;   /* rank 0's agent wants input */
    bool remarked; /* one warning will do for all hosts */

    bool started;
    char *root;
    int door;      /* for `railhead status`, or -1 */
    nanos slow_at; /* when to say who holds up the start */
    struct progress progress;

    nanos out_of_time_at;
    bool owes_time_notice;
    bool ending;
    int status;       /* of the first failure */
    int interruption; /* the signal that ends the job, or 0 */
};

#define launcher_for_each(post, launcher)                                                                    \
    for (struct post * (post) = (launcher)->posts; (post) < (launcher)->posts + (launcher)->post_count;      \
         (post)++)

static void notice(struct launcher *launcher, const char *text)
{
    progress_clear(&launcher->progress);
    output_notice(&launcher->output, "%s", text);
}

/* ---- Ending the job ---- */

static void pass_on(struct launcher *launcher, int number)
{
    launcher_for_each (post, launcher)
        post_signal(post, number);
}

static void order_end(struct launcher *launcher, int number)
{
    launcher_for_each (post, launcher)
        post_end(post, number);
    launcher->ending = true;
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
        order_end(launcher, SIGTERM);
}

/* Before the start even --keep-going ends the job, since the others could never join. */
static void take_failure(struct launcher *launcher, int status)
{
    if (launcher->plan->keep_going && launcher->started)
        record_failure(launcher, status);
    else
        end_job(launcher, status);
}

static void interrupt(struct launcher *launcher, int number)
{
    bool again = launcher->interruption != 0;
    order_end(launcher, again ? SIGKILL : number);
    launcher->output.give_up_at = clock_now() + (again ? 0 : launcher->plan->grace);
    launcher->interruption = number;
}

static void take_signals(struct launcher *launcher)
{
    for (struct signalfd_siginfo info; read(launcher->signals, &info, sizeof info) > 0;) {
        int number = (int)info.ssi_signo;
        if (signal_ends_job(number)) {
            interrupt(launcher, number);
        } else if (number == SIGTSTP) {
            /* The kernel drops SIGTSTP for process groups like the ranks', which no shell controls. */
            pass_on(launcher, SIGSTOP);
            raise(SIGSTOP);
        } else if (number == SIGCHLD) {
            launcher->child_exited = true;
        } else {
            pass_on(launcher, number);
        }
    }
}

/* What cannot wait for a slow reader. It also runs in the middle of a write, so it must not write. */
static nanos attend(void *user)
{
    struct launcher *launcher = user;
    take_signals(launcher);
    nanos now = clock_now();
    if (now >= launcher->out_of_time_at && !launcher->ending) {
        end_job(launcher, STATUS_OUT_OF_TIME);
        launcher->owes_time_notice = true;
    }
    nanos next = launcher->ending ? NEVER : launcher->out_of_time_at;
    launcher_for_each (post, launcher) {
        nanos pulse_at = tether_pulse(&post->tether, now);
        next = MIN(next, pulse_at);
    }
    return next;
}

/* ---- What the agents report ---- */

static void name_rank(rh_error *text, const char *lead, const struct post *post, int rank)
{
    error_set(text, RH_OK, "%srank %d%s%s", lead, rank, post->host ? " on " : "",
              post->host ? post->host : "");
}

static void rank_ended(struct launcher *launcher, const struct post *post, const struct note *note)
{
    output_end(&launcher->output, note->rank);
    int status = note->kind == NOTE_KILLED ? 128 + note->value : note->value;
    if (status == 0 || launcher->ending)
        return;
    take_failure(launcher, status);

    rh_error text;
    name_rank(&text, "", post, note->rank);
    if (note->kind == NOTE_KILLED)
        error_append(&text, " died of signal %d (%s)", note->value, strsignal(note->value));
    else
        error_append(&text, " exited with status %d", status);
    error_append(&text, "%s", launcher->ending ? "; ending the job" : "");
    notice(launcher, text.message);
}

static void quote(struct launcher *launcher, const char *lead, const struct post *post,
                  const struct note *note)
{
    rh_error text;
    name_rank(&text, lead, post, note->rank);
    error_append(&text, ": %.*s", (int)note->length, (const char *)note->bytes);
    notice(launcher, text.message);
}

static void take_note(struct launcher *launcher, struct post *post, const struct note *note)
{
    if (note->kind == NOTE_OUTPUT) {
        output_add(&launcher->output, note->rank, note->value, note->bytes, note->length);
    } else if (note->kind == NOTE_EXITED || note->kind == NOTE_KILLED) {
        rank_ended(launcher, post, note);
    } else if (note->kind == NOTE_UNSTARTED && !launcher->ending) {
        end_job(launcher, note->value);
        quote(launcher, "cannot start ", post, note);
    } else if (note->kind == NOTE_REMARK && !launcher->remarked) {
        launcher->remarked = true;
        quote(launcher, "", post, note);
    } else if (note->kind == NOTE_READY && note->rank == 0 && !launcher->root) {
        launcher->root = strndup(note->bytes, note->length);
    } else if (note->kind == NOTE_LISTENING) {
        post->port = (uint16_t)note->value;
    } else if (note->kind == NOTE_HUNGRY) {
        launcher->hungry = true;
    }
}

static void take_trouble(struct launcher *launcher, struct post *post)
{
    if (post->trouble.status == RH_OK)
        return;
    for (int rank = post->share.first; share_has(post->share, rank); rank++)
        output_end(&launcher->output, rank);
    take_failure(launcher, EXIT_FAILURE);
    notice(launcher, post->trouble.message);
    error_clear(&post->trouble);
}

/* ---- Starting ---- */

static void report_slow_start(struct launcher *launcher, const struct post *late, int others)
{
    rh_error text;
    error_set(&text, RH_OK, "still waiting for %s to reach %s", shell_name(late->plan, late->host),
              late->host);
    if (others)
        error_append(&text, " and %d more", others);
    shell_quote(&late->shell, &text);
    notice(launcher, text.message);
    launcher->slow_at = NEVER;
}

/* No rank starts until every host is ready. Returns when to call again. */
static nanos advance_start(struct launcher *launcher)
{
    const struct post *late = NULL;
    int ready = 0;
    launcher_for_each (post, launcher) {
        ready += post->state == POST_READY;
        late = !late && post->state != POST_READY ? post : late;
    }
    if (!late) {
        progress_clear(&launcher->progress);
        launcher_for_each (post, launcher)
            post_start(post, launcher->root ? launcher->root : "");
        launcher->started = true;
        return NEVER;
    }
    if (clock_now() >= launcher->slow_at)
        report_slow_start(launcher, late, launcher->post_count - ready - 1);
    progress_show(&launcher->progress, "starting: %d of %d hosts are ready; waiting for %s", ready,
                  launcher->post_count, late->host);
    return clock_now() + PROGRESS_TICK;
}

static void open_posts(struct launcher *launcher, int count, int capacity)
{
    const struct run_plan *plan = launcher->plan;
    for (int first = 0; launcher->post_count < count;) {
        int index = launcher->post_count++;
        struct post *post = &launcher->posts[index];
        const struct host *host = plan->hosts.count ? &plan->hosts.items[index] : NULL;
        *post = (struct post){plan, host ? host->name : NULL,
                              .share = {first, host ? host->ranks : MIN(capacity, plan->size - first)}};
        first += post->share.count;
        if (host)
            post_call(post);
        else
            post_fork(launcher->posts, index, launcher->signals);
        if (post->state == POST_CLOSED)
            break;
    }
    launcher_for_each (post, launcher)
        take_trouble(launcher, post);
    launcher->started = !plan->hosts.count;
    if (plan->root_fd >= 0)
        close(plan->root_fd);
}

/* ---- The loop ---- */

static void check_output(struct launcher *launcher)
{
    if (launcher->owes_time_notice)
        output_notice(&launcher->output, "the time limit of %g s is up; ending the job",
                      clock_seconds(launcher->plan->time_limit));
    launcher->owes_time_notice = false;

    int error = output_error(&launcher->output);
    if (!error || launcher->ending)
        return;
    /* As in any pipeline, a reader that has had enough needs no comment. */
    end_job(launcher, error == EPIPE ? 128 + SIGPIPE : EXIT_FAILURE);
    if (error != EPIPE)
        output_notice(&launcher->output, "cannot write to standard output: %s", strerror(error));
}

static struct pollfd *watches_of(const struct launcher *launcher, const struct post *post)
{
    return &launcher->watched[WATCH_POSTS + (post - launcher->posts) * POST_WATCHES];
}

/* Returns the time just before it slept. */
static nanos await_news(struct launcher *launcher)
{
    nanos wake_at = launcher->started || launcher->ending ? NEVER : advance_start(launcher);
    nanos output_at = output_advance(&launcher->output);
    nanos attend_at = attend(launcher);
    check_output(launcher);
    wake_at = launcher->child_exited ? 0 : MIN(wake_at, MIN(output_at, attend_at));

    struct pollfd *watched = launcher->watched;
    watched[WATCH_SIGNALS] = (struct pollfd){.fd = launcher->signals, .events = POLLIN};
    watched[WATCH_INPUT] = launcher->hungry ? feed_source() : (struct pollfd){.fd = -1};
    watched[WATCH_DOOR] = (struct pollfd){.fd = launcher->door, .events = POLLIN};
    launcher_for_each (post, launcher) {
        post_watch(post, watches_of(launcher, post));
        wake_at = MIN(wake_at, post_deadline(post));
    }
    nanos now = clock_now();
    poll(watched, WATCH_POSTS + (nfds_t)launcher->post_count * POST_WATCHES, clock_timeout_ms(now, wake_at));
    return now;
}

static void answer_door(struct launcher *launcher)
{
    struct directions directions = {.root = launcher->root, .security = launcher->plan->security};
    launcher_for_each (post, launcher)
        if (post->port && post->state != POST_CLOSED)
            directions_add(&directions, post->host, post->port);
    if (directions_give(launcher->door, &directions))
        return;
    descriptor_close(launcher->door);
    launcher->door = -1;
}

/* Returns whether any post is still open. */
static bool step(struct launcher *launcher)
{
    nanos polled_at = await_news(launcher);
    take_signals(launcher);
    if (launcher->watched[WATCH_INPUT].revents)
        launcher->hungry = !feed_send(&launcher->posts[0].tether);
    if (launcher->watched[WATCH_DOOR].revents)
        answer_door(launcher);

    bool child_exited = launcher->child_exited;
    bool open = false;
    launcher->child_exited = false;
    launcher_for_each (post, launcher) {
        post_move(post, watches_of(launcher, post), child_exited);
        for (struct note note; post_next(post, &note);)
            take_note(launcher, post, &note);
        post_advance(post, polled_at);
        take_trouble(launcher, post);
        open |= post->state != POST_CLOSED;
    }
    return open;
}

int launcher_main(const struct run_plan *plan)
{
    int capacity = agent_capacity();
    int posts = plan->hosts.count ? plan->hosts.count : (plan->size - 1) / capacity + 1;
    nanos now = clock_now();
    struct launcher launcher = {
        .plan = plan,
        .signals = signals_open(),
        .posts = calloc((size_t)posts, sizeof *launcher.posts),
        .watched = calloc(WATCH_POSTS + (size_t)posts * POST_WATCHES, sizeof *launcher.watched),
        .door = plan->hosts.count ? directions_open() : -1,
        .slow_at = now + SLOW_START,
        .out_of_time_at = plan->time_limit == NEVER ? NEVER : now + plan->time_limit,
    };
    if (launcher.signals >= 0 && launcher.posts && launcher.watched &&
        output_open(&launcher.output, plan, launcher.signals, attend, &launcher)) {
        progress_start(&launcher.progress);
        open_posts(&launcher, posts, capacity);
        while (step(&launcher))
            continue;
        progress_clear(&launcher.progress);
        check_output(&launcher);
        output_close(&launcher.output);
    } else {
        launcher.status = command_fail("cannot start: %s", strerror(errno));
    }
    descriptor_close(launcher.door);
    free(launcher.root);
    free(launcher.watched);
    free(launcher.posts);
    if (launcher.interruption)
        signal_die(launcher.interruption);
    return launcher.status;
}
