#include "cli/run/agent/remote_setup.h"

#include "base/cursor.h"
#include "base/error.h"
#include "cli/mpi/environment.h"
#include "cli/run/agent/agent.h"
#include "cli/run/job/environment.h"
#include "cli/run/job/job_key.h"
#include "cli/run/job/root_port.h"
#include "cli/run/job/signals.h"
#include "config/files/file.h"
#include "config/files/key_file.h"
#include "config/settings.h"
#include "config/yaml_parser.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* The parameters are the grace period, the heartbeat timeout, the binding, whether to serve MPI and the size
 * of the job. The host's name follows. */
enum { PARAMETER_BYTES = 8, PARAMETERS_LENGTH = 5 * PARAMETER_BYTES };

/* ---- The launcher ---- */

static void send_text(struct agent_channel *channel, enum agent_message_kind kind, const char *text,
                      int value)
{
    agent_channel_send(channel, &(struct agent_message){
                                    .kind = kind, .value = value, .bytes = text, .length = strlen(text)});
}

static bool is_forwarded(const char *variable)
{
    static const char *const prefixes[] = {"RAILHEAD_", "PATH=", "LD_LIBRARY_PATH="};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(variable, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return mpi_environment_has(variable);
}

static void send_directory(struct agent_channel *channel, const char *chosen)
{
    char *own = get_current_dir_name();
    if (own)
        send_text(channel, AGENT_MSG_DIRECTORY, own, false);
    if (chosen)
        send_text(channel, AGENT_MSG_DIRECTORY, chosen, true);
    free(own);
}

void remote_setup_send(struct agent_channel *channel, const struct run_plan *plan, struct rank_range ranks,
                       const char *host)
{
    for (char **argument = plan->program; *argument; argument++)
        send_text(channel, AGENT_MSG_ARGUMENT, *argument, 0);
    for (char **variable = environ; *variable; variable++)
        if (is_forwarded(*variable))
            send_text(channel, AGENT_MSG_VARIABLE, *variable, 0);
    for (size_t i = 0; i < plan->variables.count; i++)
        send_text(channel, AGENT_MSG_VARIABLE, plan->variables.items[i], 0);
    send_directory(channel, plan->directory);
    if (plan->yaml)
        agent_channel_send(channel, &(struct agent_message){AGENT_MSG_SETTINGS, .bytes = plan->yaml,
                                                            .length = plan->yaml_length});
    if (plan->keys)
        send_text(channel, AGENT_MSG_KEYS, plan->keys, 0);
    for (int i = 0; i < plan->layout_count; i++)
        agent_channel_send(channel, &(struct agent_message){AGENT_MSG_LAYOUT, plan->layout[i].agents,
                                                            .value = plan->layout[i].ranks});

    uint8_t parameters[PARAMETERS_LENGTH + HOST_LENGTH_MAX];
    struct cursor cursor = cursor_over(parameters, sizeof parameters);
    cursor_put(&cursor, (uint64_t)plan->grace, PARAMETER_BYTES);
    cursor_put(&cursor, (uint64_t)plan->silence, PARAMETER_BYTES);
    cursor_put(&cursor, plan->bind, PARAMETER_BYTES);
    cursor_put(&cursor, plan->no_mpi, PARAMETER_BYTES);
    cursor_put(&cursor, (uint64_t)plan->size, PARAMETER_BYTES);
    cursor_put_bytes(&cursor, host, strlen(host));
    agent_channel_send(channel, &(struct agent_message){AGENT_MSG_PARAMETERS, ranks.first, ranks.count,
                                                        parameters, sizeof parameters - cursor.left});
}

/* ---- The agent, whose allocations last as long as it does ---- */

struct remote_setup {
    struct agent_channel channel;
    struct run_plan plan;
    struct rank_range ranks;
    struct words program;
    char host[HOST_LENGTH_MAX + 1]; /* This is empty until the setup is complete. */
    rh_error warning;
    rh_error why; /* This is the first error. */
};

static char *text_of(const struct agent_message *message)
{
    return command_require_memory(strndup(message->bytes, message->length));
}

static void take_variable(const struct agent_message *message)
{
    char *value = text_of(message);
    char *name = strsep(&value, "=");
    if (value)
        setenv(name, value, 1);
    free(name);
}

/* The launcher's own directory comes first, since a chosen one may be relative to it. */
static void take_directory(struct remote_setup *setup, const struct agent_message *message)
{
    char *directory = text_of(message);
    error_clear(&setup->warning);
    if (agent_change_directory(directory, message->value ? &setup->why : &setup->warning) != RH_OK &&
        !message->value)
        error_append(&setup->warning,
                     "; the ranks there start in the home directory, unless -C names another");
    free(directory);
}

/* Where this host has the same file under the same name, messages about it can use that name. Otherwise the
 * ranks read a copy in the agent's memory. */
static void provide_settings(struct remote_setup *setup, const struct agent_message *message)
{
    const char *path = getenv(CONFIG_VARIABLE);
    char *bytes = NULL;
    size_t length;
    bool same = path && file_read(path, YAML_BYTES_MAX, &bytes, &length, NULL) == RH_OK &&
                length == message->length && memcmp(bytes, message->bytes, length) == 0;
    free(bytes);
    if (!same && !job_env_export_copy(CONFIG_VARIABLE, message->bytes, message->length))
        error_set_errno(&setup->why, errno, "cannot copy the settings");
}

static void provide_keys(struct remote_setup *setup, const struct agent_message *message)
{
    char *keys = text_of(message);
    job_key_provide(keys, &setup->why);
    keys_free(keys);
}

static void take_parameters(struct remote_setup *setup, const struct agent_message *message)
{
    struct cursor cursor = cursor_over(message->bytes, message->length);
    setup->ranks = (struct rank_range){message->rank, message->value};
    setup->plan.program = setup->program.items;
    setup->plan.grace = (nanos)cursor_get(&cursor, PARAMETER_BYTES);
    setup->channel.silence = (nanos)cursor_get(&cursor, PARAMETER_BYTES);
    setup->plan.bind = cursor_get(&cursor, PARAMETER_BYTES);
    setup->plan.no_mpi = cursor_get(&cursor, PARAMETER_BYTES);
    setup->plan.size = (int)cursor_get(&cursor, PARAMETER_BYTES);
    cursor_get_bytes(&cursor, setup->host, MIN(cursor.left, sizeof setup->host - 1));
}

static bool receive_setup(struct remote_setup *setup)
{
    for (struct agent_message message; !setup->host[0] && agent_channel_await(&setup->channel, &message);) {
        if (message.kind == AGENT_MSG_ARGUMENT)
            words_add(&setup->program, text_of(&message));
        else if (message.kind == AGENT_MSG_VARIABLE)
            take_variable(&message);
        else if (message.kind == AGENT_MSG_DIRECTORY)
            take_directory(setup, &message);
        else if (message.kind == AGENT_MSG_SETTINGS)
            provide_settings(setup, &message);
        else if (message.kind == AGENT_MSG_KEYS)
            provide_keys(setup, &message);
        else if (message.kind == AGENT_MSG_LAYOUT)
            plan_add_agents(&setup->plan, (struct layout_run){message.rank, message.value});
        else if (message.kind == AGENT_MSG_PARAMETERS)
            take_parameters(setup, &message);
    }
    return setup->host[0] && setup->program.count;
}

static void report(struct remote_setup *setup, enum agent_message_kind kind, const char *text)
{
    agent_channel_send(&setup->channel,
                       &(struct agent_message){kind, setup->ranks.first, EXIT_FAILURE, text, strlen(text)});
}

/* The socket stays open until the agent exits. */
static rh_status reserve_root(struct remote_setup *setup, char **root)
{
    struct settings settings;
    rh_status status = settings_load(&settings, NULL, &setup->why);
    if (status != RH_OK)
        return status;
    int fd;
    status = root_reserve(&settings, setup->host, &fd, root, &setup->why);
    settings_free(&settings);
    return status;
}

static bool report_readiness(struct remote_setup *setup)
{
    char *root = NULL;
    if (setup->why.status != RH_OK || (setup->ranks.first == 0 && reserve_root(setup, &root) != RH_OK)) {
        report(setup, AGENT_MSG_START_FAILED, setup->why.message);
        return false;
    }
    if (setup->warning.status != RH_OK)
        report(setup, AGENT_MSG_WARNING, setup->warning.message);
    report(setup, AGENT_MSG_READY, root ? root : "");
    free(root);
    return true;
}

static bool await_start(struct remote_setup *setup)
{
    for (struct agent_message message; agent_channel_await(&setup->channel, &message);)
        if (message.kind == AGENT_MSG_START)
            return setenv("RAILHEAD_ROOT", text_of(&message), 1) == 0;
    return false;
}

static bool open_channel(struct agent_channel *channel)
{
    int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
    return agent_channel_open(channel, fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0),
                              fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)) &&
           dup2(nowhere, STDIN_FILENO) >= 0 && dup2(nowhere, STDOUT_FILENO) >= 0 && close(nowhere) == 0;
}

void remote_setup_agent_main(void)
{
    struct remote_setup setup = {.plan.root_fd = -1};
    if (!open_channel(&setup.channel))
        _exit(command_fail("cannot talk to the launcher: %s", strerror(errno)));
    if (!agent_channel_send_banner(&setup.channel) || !receive_setup(&setup) || !report_readiness(&setup) ||
        !await_start(&setup)) {
        agent_disconnect(&setup.channel);
        _exit(EXIT_FAILURE);
    }
    struct placement placement = {setup.ranks, .local_ranks = setup.ranks, .remote = true};
    _exit(agent_main(&setup.plan, placement, &setup.channel, signals_open()));
}
