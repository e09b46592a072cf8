#include "cli/run/launcher/launcher.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "cli/discovery/discovery.h"
#include "cli/run/job/signals.h"
#include "cli/run/launcher/agent_handle.h"
#include "cli/run/launcher/mpi_job.h"
#include "cli/run/launcher/output.h"
#include "cli/run/protocol/stdin_forwarding.h"
#include "cli/ui/progress.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define SLOW_START (5 * SECOND)
#define PROGRESS_TICK (250 * MILLISECOND)

/* A job that is over by then is not held up by making tunnels. */
#define TUNNEL_DELAY (200 * MILLISECOND)

enum { STATUS_OUT_OF_TIME = 124 }; /* timeout(1) uses the same. */
enum { WATCH_SIGNALS, WATCH_INPUT, WATCH_DOOR, WATCH_TUNNELS, WATCH_AGENTS };

struct launcher {
    const struct run_plan *plan;
    int signals;
    bool child_exited;
    struct output output;
    struct agent_handle *agents;
    int agent_count;
    struct pollfd *watched;
    bool input_requested; /* Rank 0's agent wants input. */
    bool warned;          /* One warning is enough for all hosts. */

    bool started;
    char *root;
    int admin_socket; /* `railhead status` connects here; it may be -1. */
    nanos slow_at;    /* It then says which host delays the start. */
    struct progress progress;
    nanos tunnels_at;
    rh_context *tunnels; /* This is NULL until then, and for a job on this host. */

    struct mpi_job mpi;
    bool bypass_reported;

    nanos out_of_time_at;
    bool time_limit_unreported;
    bool ending;
    int status;       /* This comes from the first failure. */
    int interruption; /* This signal ends the job, or is 0. */
};

#define launcher_for_each(agent, launcher)                                                                   \
    for (struct agent_handle * (agent) = (launcher)->agents;                                                 \
         (agent) < (launcher)->agents + (launcher)->agent_count; (agent)++)

static void print_message(struct launcher *launcher, const char *text)
{
    progress_clear(&launcher->progress);
    output_message(&launcher->output, "%s", text);
}

/* ---- Ending the job ---- */

static void forward_signal(struct launcher *launcher, int number)
{
    launcher_for_each (agent, launcher)
        agent_handle_signal(agent, number);
}

static void terminate_ranks(struct launcher *launcher, int number)
{
    launcher_for_each (agent, launcher)
        agent_handle_end(agent, number);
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
        terminate_ranks(launcher, SIGTERM);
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
    terminate_ranks(launcher, again ? SIGKILL : number);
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
            forward_signal(launcher, SIGSTOP);
            raise(SIGSTOP);
        } else if (number == SIGCHLD) {
            launcher->child_exited = true;
        } else {
            forward_signal(launcher, number);
        }
    }
}

/* Does what cannot wait for a slow reader. It also runs in the middle of a write, so it must not write. */
static nanos handle_urgent(void *user)
{
    struct launcher *launcher = user;
    take_signals(launcher);
    nanos now = clock_now();
    if (now >= launcher->out_of_time_at && !launcher->ending) {
        end_job(launcher, STATUS_OUT_OF_TIME);
        launcher->time_limit_unreported = true;
    }
    nanos next = launcher->ending ? NEVER : launcher->out_of_time_at;
    launcher_for_each (agent, launcher) {
        nanos heartbeat_at = agent_channel_heartbeat(&agent->channel, now);
        next = MIN(next, heartbeat_at);
    }
    return next;
}

/* ---- What the agents report ---- */

static void name_rank(rh_error *text, const char *prefix, const struct agent_handle *agent, int rank)
{
    error_set(text, RH_OK, "%srank %d%s%s", prefix, rank, agent->host ? " on " : "",
              agent->host ? agent->host : "");
}

static void rank_ended(struct launcher *launcher, const struct agent_handle *agent,
                       const struct agent_message *message)
{
    output_end(&launcher->output, message->rank);
    int status = message->kind == AGENT_MSG_KILLED ? 128 + message->value : message->value;
    if (status == 0 || launcher->ending)
        return;
    take_failure(launcher, status);

    rh_error text;
    name_rank(&text, "", agent, message->rank);
    if (message->kind == AGENT_MSG_KILLED)
        error_append(&text, " died of signal %d (%s)", message->value, strsignal(message->value));
    else
        error_append(&text, " exited with status %d", status);
    error_append(&text, "%s", launcher->ending ? "; ending the job" : "");
    print_message(launcher, text.message);
}

static void print_agent_text(struct launcher *launcher, const char *prefix, const struct agent_handle *agent,
                             const struct agent_message *message)
{
    rh_error text;
    name_rank(&text, prefix, agent, message->rank);
    error_append(&text, ": %.*s", (int)message->length, (const char *)message->bytes);
    print_message(launcher, text.message);
}

/* MPI has no way to go on after an abort, even with --keep-going. */
static void take_abort(struct launcher *launcher, const struct agent_handle *agent,
                       const struct agent_message *message)
{
    end_job(launcher, message->value);
    rh_error text;
    name_rank(&text, "", agent, message->rank);
    if (message->length)
        error_set(&text, RH_OK, "%s%s%.*s", agent->host ? agent->host : "", agent->host ? ": " : "",
                  (int)message->length, (const char *)message->bytes);
    else
        error_append(&text, " called MPI_Abort with status %d; ending the job", message->value);
    print_message(launcher, text.message);
}

static void take_mpi_message(struct launcher *launcher, const struct agent_handle *agent,
                             const struct agent_message *message)
{
    mpi_job_take(&launcher->mpi, message);
    if (message->kind == AGENT_MSG_MPI_INIT && launcher->tunnels_at != NEVER)
        launcher->tunnels_at = 0;
    if (message->kind == AGENT_MSG_MPI_ENDPOINT && launcher->admin_socket < 0)
        launcher->admin_socket = discovery_open();
    if (message->kind == AGENT_MSG_MPI_ABORT && !launcher->ending)
        take_abort(launcher, agent, message);
    if (message->kind == AGENT_MSG_MPI_FINALIZE && message->length && !launcher->bypass_reported) {
        launcher->bypass_reported = true;
        print_agent_text(launcher, "MPI did not use Railhead in ", agent, message);
    }
    int unfinalized = launcher->ending ? -1 : mpi_job_take_unfinalized(&launcher->mpi);
    if (unfinalized >= 0) {
        take_failure(launcher, EXIT_FAILURE);
        output_message(&launcher->output, "rank %d of an MPI job exited without calling MPI_Finalize%s",
                       unfinalized, launcher->ending ? "; ending the job" : "");
    }
}

static void take_message(struct launcher *launcher, struct agent_handle *agent,
                         const struct agent_message *message)
{
    if (message->kind == AGENT_MSG_OUTPUT) {
        output_add(&launcher->output, message->rank, message->value, message->bytes, message->length);
    } else if (message->kind == AGENT_MSG_EXITED || message->kind == AGENT_MSG_KILLED) {
        rank_ended(launcher, agent, message);
    } else if (message->kind == AGENT_MSG_START_FAILED && !launcher->ending) {
        end_job(launcher, message->value);
        print_agent_text(launcher, "cannot start ", agent, message);
    } else if (message->kind == AGENT_MSG_WARNING && !launcher->warned) {
        launcher->warned = true;
        print_agent_text(launcher, "", agent, message);
    } else if (message->kind == AGENT_MSG_READY && message->rank == 0 && !launcher->root) {
        launcher->root = strndup(message->bytes, message->length);
    } else if (message->kind == AGENT_MSG_LISTENING) {
        agent->port = (uint16_t)message->value;
    } else if (message->kind == AGENT_MSG_INPUT_REQUEST) {
        launcher->input_requested = true;
    } else if (message->kind == AGENT_MSG_TUNNEL && launcher->tunnels) {
        agent_channel_dial_tunnel(&agent->channel, launcher->tunnels, message);
    }
    take_mpi_message(launcher, agent, message);
}

static void report_agent_error(struct launcher *launcher, struct agent_handle *agent)
{
    if (agent->error.status == RH_OK)
        return;
    for (int rank = agent->ranks.first; rank_range_has(agent->ranks, rank); rank++)
        output_end(&launcher->output, rank);
    take_failure(launcher, EXIT_FAILURE);
    print_message(launcher, agent->error.message);
    error_clear(&agent->error);
}

/* ---- Starting ---- */

static void report_slow_start(struct launcher *launcher, const struct agent_handle *late, int others)
{
    rh_error text;
    error_set(&text, RH_OK, "still waiting for %s to reach %s", shell_name(late->plan, late->host),
              late->host);
    if (others)
        error_append(&text, " and %d more", others);
    shell_append_output(&late->shell, &text);
    print_message(launcher, text.message);
    launcher->slow_at = NEVER;
}

/* No rank starts until every host is ready. Returns when to call again. */
static nanos advance_start(struct launcher *launcher)
{
    const struct agent_handle *late = NULL;
    int ready = 0;
    launcher_for_each (agent, launcher) {
        ready += agent->state == AGENT_READY;
        late = !late && agent->state != AGENT_READY ? agent : late;
    }
    if (!late) {
        progress_clear(&launcher->progress);
        launcher_for_each (agent, launcher)
            agent_handle_start(agent, launcher->root ? launcher->root : "");
        launcher->started = true;
        launcher->tunnels_at = clock_now() + TUNNEL_DELAY;
        return NEVER;
    }
    if (clock_now() >= launcher->slow_at)
        report_slow_start(launcher, late, launcher->agent_count - ready - 1);
    progress_show(&launcher->progress, "starting: %d of %d hosts are ready; waiting for %s", ready,
                  launcher->agent_count, late->host);
    return clock_now() + PROGRESS_TICK;
}

static void open_tunnels(struct launcher *launcher)
{
    launcher->tunnels_at = NEVER;
    launcher->tunnels = launcher->ending ? NULL : tunnel_context_open();
    launcher_for_each (agent, launcher)
        if (launcher->tunnels && agent->state == AGENT_RUNNING)
            agent_channel_send(&agent->channel, &(struct agent_message){.kind = AGENT_MSG_TUNNEL});
}

static int ranks_of_agent(const struct run_plan *plan, int index)
{
    const struct layout_run *run = plan->layout;
    for (; index >= run->agents; run++)
        index -= run->agents;
    return run->ranks;
}

static void start_agents(struct launcher *launcher, int count)
{
    const struct run_plan *plan = launcher->plan;
    for (int first = 0; launcher->agent_count < count;) {
        int index = launcher->agent_count++;
        struct agent_handle *agent = &launcher->agents[index];
        const struct host *host = plan->hosts.count ? &plan->hosts.items[index] : NULL;
        *agent = (struct agent_handle){plan, host ? host->name : NULL,
                                       .ranks = {first, ranks_of_agent(plan, index)}};
        first += agent->ranks.count;
        if (host)
            agent_handle_connect(agent);
        else
            agent_handle_fork(launcher->agents, index, launcher->signals);
        if (agent->state == AGENT_CLOSED)
            break;
    }
    launcher_for_each (agent, launcher)
        report_agent_error(launcher, agent);
    launcher->started = !plan->hosts.count;
    if (plan->root_fd >= 0)
        close(plan->root_fd);
}

/* ---- The loop ---- */

static void check_output(struct launcher *launcher)
{
    if (launcher->time_limit_unreported)
        output_message(&launcher->output, "the time limit of %g s is up; ending the job",
                       clock_seconds(launcher->plan->time_limit));
    launcher->time_limit_unreported = false;

    int error = output_error(&launcher->output);
    if (!error || launcher->ending)
        return;
    /* As in any pipeline, a closed pipe gets no message. */
    end_job(launcher, error == EPIPE ? 128 + SIGPIPE : EXIT_FAILURE);
    if (error != EPIPE)
        output_message(&launcher->output, "cannot write to standard output: %s", strerror(error));
}

static struct pollfd *watches_of(const struct launcher *launcher, const struct agent_handle *agent)
{
    return &launcher->watched[WATCH_AGENTS + (agent - launcher->agents) * AGENT_HANDLE_WATCHES];
}

/* Returns the time just before it slept. */
static nanos await_events(struct launcher *launcher)
{
    nanos wake_at = launcher->started || launcher->ending ? NEVER : advance_start(launcher);
    if (clock_now() >= launcher->tunnels_at)
        open_tunnels(launcher);
    wake_at = MIN(wake_at, launcher->tunnels_at);
    nanos output_at = output_advance(&launcher->output);
    nanos urgent_at = handle_urgent(launcher);
    check_output(launcher);
    wake_at = launcher->child_exited ? 0 : MIN(wake_at, MIN(output_at, urgent_at));

    struct pollfd *watched = launcher->watched;
    watched[WATCH_SIGNALS] = (struct pollfd){.fd = launcher->signals, .events = POLLIN};
    watched[WATCH_INPUT] = launcher->input_requested ? stdin_source() : (struct pollfd){.fd = -1};
    watched[WATCH_DOOR] = (struct pollfd){.fd = launcher->admin_socket, .events = POLLIN};
    watched[WATCH_TUNNELS] =
        (struct pollfd){.fd = launcher->tunnels ? rh_descriptor(launcher->tunnels) : -1, .events = POLLIN};
    launcher_for_each (agent, launcher) {
        agent_handle_watch(agent, watches_of(launcher, agent));
        wake_at = MIN(wake_at, agent_handle_deadline(agent));
    }
    nanos now = clock_now();
    poll(watched, WATCH_AGENTS + (nfds_t)launcher->agent_count * AGENT_HANDLE_WATCHES,
         clock_timeout_ms(now, wake_at));
    return now;
}

static void answer_discovery(struct launcher *launcher)
{
    struct discovery_info info = {
        .root = launcher->root ? launcher->root : getenv("RAILHEAD_ROOT"),
        .security = launcher->plan->security,
        .mpi = {launcher->mpi.ranks, launcher->mpi.ranks ? (uint32_t)launcher->plan->size : 0}};
    launcher_for_each (agent, launcher)
        if (agent->port && agent->state != AGENT_CLOSED)
            discovery_add(&info, agent->host, agent->port);
    if (discovery_answer(launcher->admin_socket, &info))
        return;
    descriptor_close(launcher->admin_socket);
    launcher->admin_socket = -1;
}

/* Returns whether any agent is still open. */
static bool step(struct launcher *launcher)
{
    nanos polled_at = await_events(launcher);
    take_signals(launcher);
    if (launcher->watched[WATCH_INPUT].revents)
        launcher->input_requested = !stdin_forward(&launcher->agents[0].channel);
    if (launcher->watched[WATCH_DOOR].revents)
        answer_discovery(launcher);
    if (launcher->watched[WATCH_TUNNELS].revents)
        rh_poll(launcher->tunnels, 0);

    bool child_exited = launcher->child_exited;
    bool open = false;
    launcher->child_exited = false;
    launcher_for_each (agent, launcher) {
        agent_handle_progress(agent, watches_of(launcher, agent), child_exited);
        for (struct agent_message message; agent_handle_next(agent, &message);)
            take_message(launcher, agent, &message);
        agent_handle_advance(agent, polled_at);
        report_agent_error(launcher, agent);
        open |= agent->state != AGENT_CLOSED;
    }
    return open;
}

int launcher_main(const struct run_plan *plan)
{
    int agents = 0;
    for (int i = 0; i < plan->layout_count; i++)
        agents += plan->layout[i].agents;
    nanos now = clock_now();
    struct launcher launcher = {
        .plan = plan,
        .signals = signals_open(),
        .agents = calloc((size_t)MAX(agents, 1), sizeof *launcher.agents),
        .watched = calloc(WATCH_AGENTS + (size_t)agents * AGENT_HANDLE_WATCHES, sizeof *launcher.watched),
        .admin_socket = plan->hosts.count ? discovery_open() : -1,
        .slow_at = now + SLOW_START,
        .out_of_time_at = plan->time_limit == NEVER ? NEVER : now + plan->time_limit,
        .tunnels_at = NEVER,
    };
    launcher.mpi = (struct mpi_job){plan->size, launcher.agents, agents, .unfinalized = -1};
    if (launcher.signals >= 0 && launcher.agents && launcher.watched &&
        output_open(&launcher.output, plan, launcher.signals, handle_urgent, &launcher)) {
        progress_start(&launcher.progress);
        start_agents(&launcher, agents);
        while (step(&launcher))
            continue;
        progress_clear(&launcher.progress);
        check_output(&launcher);
        output_close(&launcher.output);
    } else {
        launcher.status = command_fail("cannot start: %s", strerror(errno));
    }
    descriptor_close(launcher.admin_socket);
    if (launcher.tunnels)
        rh_finalize(launcher.tunnels, 0, NULL);
    mpi_job_free(&launcher.mpi);
    free(launcher.root);
    free(launcher.watched);
    free(launcher.agents);
    if (launcher.interruption)
        signal_die(launcher.interruption);
    return launcher.status;
}
