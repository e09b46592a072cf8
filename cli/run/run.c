/* `railhead run` turns the command line and the settings into a plan. An option wins over a setting. */
#include "cli/run/run.h"

#include "base/error.h"
#include "base/text.h"
#include "cli/run/agent/agent.h"
#include "cli/run/agent/remote_setup.h"
#include "cli/run/job/environment.h"
#include "cli/run/job/job_key.h"
#include "cli/run/job/root_port.h"
#include "cli/run/launcher/launcher.h"
#include "cli/run/launcher/remote_shell.h"
#include "cli/ui/progress.h"
#include "config/environment.h"
#include "config/files/file.h"
#include "config/files/key_file.h"
#include "config/settings.h"
#include "config/yaml_parser.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define TOO_MANY "%ld ranks are more than the limit of %d"

enum {
    RANKS_MAX = 65536,
    HOST_FILE_MAX = 4 * 1024 * 1024,
    DESCRIPTORS_PER_HOST = 3,
    TUNNEL_DESCRIPTORS = 4,
    SPARE_DESCRIPTORS = 32
};

struct run_options {
    const char *ranks;
    const char *file;
    struct words hosts;
    const char *host_file;
    struct words variables;
    struct operands program;
};

/* Exits after a failure, with the location of `value` if that is one of the settings. */
static void require_of(const struct settings *settings, const void *value, rh_status status,
                       const rh_error *fault)
{
    rh_error why;
    if (status != RH_OK)
        command_require(settings_reject(settings, value, &why, "%s", fault->message), why.message);
}

/* ---- The hosts ---- */

static void read_host_file(struct hosts *hosts, const struct settings *settings, const char *const *path)
{
    char *text;
    rh_error why;
    require_of(settings, path, file_read_text(*path, HOST_FILE_MAX, &text, NULL, &why), &why);
    rh_status status = hosts_add_file(hosts, text, *path, &why);
    free(text);
    command_require(status, why.message);
}

/* The settings split a list at every comma and space, even within a range, so it is joined again here. */
static void read_launch_hosts(struct hosts *hosts, const struct settings *settings)
{
    const struct string_list *items = &settings->launch.hosts;
    struct text text = {0};
    bool is_in_range = false;
    for (size_t i = 0; i < items->count; i++) {
        text_add(&text, "%s%s", is_in_range ? "," : " ", items->items[i]);
        for (const char *at = items->items[i]; *at; at++)
            is_in_range = *at == '[' || (is_in_range && *at != ']');
    }
    char *list = command_require_memory(text_finish(&text));
    rh_error why;
    rh_status status = hosts_add(hosts, list, (struct host_attributes){0}, &why);
    free(list);
    require_of(settings, items, status, &why);
}

static void choose_hosts(struct hosts *hosts, const struct run_options *options,
                         const struct settings *settings)
{
    rh_error why;
    for (size_t i = 0; i < options->hosts.count; i++)
        if (hosts_add(hosts, options->hosts.items[i], (struct host_attributes){0}, &why) != RH_OK)
            command_misused("--hosts: %s", why.message);
    if (options->hosts.count && !hosts->count)
        command_misused("--hosts names no host");
    if (options->host_file)
        read_host_file(hosts, settings, &options->host_file);
    if (hosts->count)
        return;
    if (settings->launch.hosts.count)
        read_launch_hosts(hosts, settings);
    if (settings->launch.host_file)
        read_host_file(hosts, settings, (const char *const *)&settings->launch.host_file);
}

static int choose_size(const struct hosts *hosts, const struct run_options *options,
                       const struct settings *settings)
{
    if (options->ranks)
        return command_integer("-n", options->ranks, 1, RANKS_MAX);
    long size = settings->size ? settings->size : hosts_slots(hosts);
    if (size == 0)
        command_misused("say how many ranks to start, such as -n 4");
    rh_error why;
    if (size > RANKS_MAX && settings->size)
        command_require(settings_reject(settings, &settings->size, &why, TOO_MANY, size, RANKS_MAX),
                        why.message);
    if (size > RANKS_MAX)
        exit(command_fail(TOO_MANY, size, RANKS_MAX));
    return (int)size;
}

/* Leaves no hosts in the plan if all ranks run on this one. */
static void map_ranks(struct run_plan *plan, const struct run_options *options,
                      const struct settings *settings)
{
    rh_error why;
    plan->size = choose_size(&plan->hosts, options, settings);
    if (plan->hosts.count)
        require_of(settings, options->ranks ? NULL : &settings->size,
                   hosts_map_ranks(&plan->hosts, plan->size, &why), &why);
    if (plan->hosts.count == 1 && shell_host_is_local(plan, plan->hosts.items[0].name))
        hosts_free(&plan->hosts);
}

static void place_ranks(struct run_plan *plan, const struct run_options *options,
                        const struct settings *settings)
{
    choose_hosts(&plan->hosts, options, settings);
    map_ranks(plan, options, settings);
    for (int i = 0; i < plan->hosts.count; i++)
        plan_add_agents(plan, (struct layout_run){1, plan->hosts.items[i].ranks});
    for (int left = plan->hosts.count ? 0 : plan->size, capacity = agent_capacity(); left > 0;
         left -= capacity)
        plan_add_agents(plan, (struct layout_run){1, MIN(left, capacity)});
}

/* ---- The program and its environment ---- */

static void choose_program(struct words *program, struct operands given, const struct string_list *command)
{
    for (int i = 0; i < given.count; i++)
        words_add(program, given.words[i]);
    if (program->count)
        return;
    if (command->count == 0)
        command_misused("name the program to run");
    if (command->count == 1) {
        words_add(program, "/bin/sh");
        words_add(program, "-c");
    }
    for (size_t i = 0; i < command->count; i++)
        words_add(program, command->items[i]);
}

/* A bare NAME gets the launcher's own value, if it has one. No message shows a value, which may be the
 * key. */
static rh_status choose_variable(struct words *variables, char *entry, rh_error *why)
{
    size_t length = strcspn(entry, "=");
    int word = (int)strcspn(entry, " ");
    if (length == 0 || memchr(entry, ' ', length))
        return error_set(why, RH_BAD_CONFIG, "\"%.*s%s\" is not a variable; write NAME or NAME=VALUE", word,
                         entry, entry[word] ? " ..." : "");
    if (entry[length])
        words_add(variables, entry);
    for (char **own = environ; !entry[length] && *own; own++)
        if (strncmp(*own, entry, length) == 0 && (*own)[length] == '=')
            words_add(variables, *own);
    return RH_OK;
}

static void choose_variables(struct run_plan *plan, const struct run_options *options,
                             const struct settings *settings)
{
    rh_error why;
    const struct string_list *given = &settings->launch.environment;
    for (size_t i = 0; i < given->count; i++)
        require_of(settings, &given->items[i], choose_variable(&plan->variables, given->items[i], &why),
                   &why);
    for (size_t i = 0; i < options->variables.count; i++)
        if (choose_variable(&plan->variables, options->variables.items[i], &why) != RH_OK)
            command_misused("%s", why.message);
    if (progress_has_terminal() && !plan->tag)
        words_add(&plan->variables, PROGRESS_VARIABLE "=1");
    unsetenv(PROGRESS_VARIABLE);
}

/* ---- Getting ready ---- */

static void enter_directory(const struct run_plan *plan, const struct settings *settings)
{
    rh_error why;
    const void *setting = plan->directory == settings->launch.directory ? &settings->launch.directory : NULL;
    if (plan->directory)
        require_of(settings, setting, agent_change_directory(plan->directory, &why), &why);
}

/* The root listens before any rank starts, so nobody has to retry and no other process can take the port. */
static void prepare_here(struct run_plan *plan, const struct settings *settings)
{
    char *root;
    rh_error why;
    command_require(root_listen(settings, &plan->root_fd, &root, &why), why.message);
    job_env_export("RAILHEAD_ROOT", root);
    free(root);
    for (size_t i = 0; i < plan->variables.count; i++)
        putenv(plan->variables.items[i]);
    enter_directory(plan, settings);
}

static void prepare_for_hosts(struct run_plan *plan, const struct settings *settings, const char *file)
{
    job_env_export_paths(settings);
    rh_error why;
    if (file)
        command_require(file_read(file, YAML_BYTES_MAX, &plan->yaml, &plan->yaml_length, &why), why.message);
    struct rlimit files = {RLIM_INFINITY, RLIM_INFINITY};
    rlim_t needed = (rlim_t)plan->hosts.count * DESCRIPTORS_PER_HOST + SPARE_DESCRIPTORS;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < needed &&
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){needed, files.rlim_max}) != 0)
        exit(command_fail("%d hosts take %lu descriptors; raise the hard limit of `ulimit -n`",
                          plan->hosts.count, (unsigned long)needed));
    rlim_t wanted =
        MIN(needed + (rlim_t)plan->hosts.count * TUNNEL_DESCRIPTORS + SPARE_DESCRIPTORS, files.rlim_max);
    if (files.rlim_cur < wanted)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){wanted, files.rlim_max});
}

/* Replaces the placeholders that main() has put in for closed standard descriptors with /dev/null. */
static void fill_standard_descriptors(void)
{
    int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFL) & O_PATH && dup2(nowhere, fd) < 0)
            exit(command_fail("cannot put /dev/null in place of closed descriptor %d", fd));
    close(nowhere);
}

/* A scheduler may write the host file only when the job starts, and on another host. */
static bool warn_if_host_file_is_absent(const struct settings *settings, const struct logger *log)
{
    const char *path = settings->launch.host_file;
    if (!path || access(path, F_OK) == 0 || errno != ENOENT)
        return false;
    rh_error why;
    settings_reject(settings, &settings->launch.host_file, &why, "cannot read %s: %s", path,
                    errno_text(ENOENT));
    log_warn(log, "%s", why.message);
    return true;
}

void run_check_settings(const struct settings *settings, const struct logger *log)
{
    const struct run_options none = {0};
    struct run_plan plan = {.rsh = settings->launch.rsh, .directory = settings->launch.directory};
    bool knows_hosts = !warn_if_host_file_is_absent(settings, log);
    if (knows_hosts)
        choose_hosts(&plan.hosts, &none, settings);
    else
        read_launch_hosts(&plan.hosts, settings);
    /* Other launchers start larger jobs, so a size alone is not held to this one's limit. */
    if (knows_hosts && (plan.hosts.count || (settings->size && settings->launch.command.count)))
        map_ranks(&plan, &none, settings);
    choose_variables(&plan, &none, settings);
    job_key_check(&plan.variables);
    if (knows_hosts && !plan.hosts.count)
        enter_directory(&plan, settings);
    free(plan.variables.items);
    hosts_free(&plan.hosts);
}

/* Reads the settings as the ranks will, so that a mistake is reported once and nothing starts. */
static int launch(struct run_plan *plan, const struct run_options *options)
{
    fill_standard_descriptors();
    job_env_reset();
    const char *file = options->file ? options->file : getenv(CONFIG_VARIABLE);
    struct settings settings;
    rh_error why;
    command_require(settings_load_as(READER_LAUNCHER, &settings, &(rh_options){.file = options->file}, &why),
                    why.message);
    environment_warn(&(struct logger){settings.log.level, .name = "railhead run",
                                      .format = settings.log.format, .timestamps = settings.log.timestamps});
    plan->rsh = plan->rsh ? plan->rsh : settings.launch.rsh;
    plan->directory = plan->directory ? plan->directory : settings.launch.directory;
    plan->silence = settings.launch.silence;
    plan->security = settings.security;
    plan->start_timeout = settings.timeouts.start;

    struct words program = {0};
    place_ranks(plan, options, &settings);
    choose_program(&program, options->program, &settings.launch.command);
    plan->program = program.items;
    choose_variables(plan, options, &settings);
    job_key_export(plan, &settings);
    file = file && *file ? file : NULL;
    job_env_describe(settings.job, plan->size, file);
    if (plan->hosts.count)
        prepare_for_hosts(plan, &settings, file);
    else
        prepare_here(plan, &settings);

    int status = launcher_main(plan);
    free(plan->layout);
    free(plan->yaml);
    keys_free(plan->keys);
    free(plan->variables.items);
    free(program.items);
    hosts_free(&plan->hosts);
    settings_free(&settings);
    return status;
}

static int run_main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], REMOTE_AGENT_OPTION) == 0)
        remote_setup_agent_main();
    struct run_plan plan = {.root_fd = -1};
    struct run_options options = {0};
    const char *grace = "3";
    const char *time_limit = NULL;
    const struct flag flags[] = {
        {"ranks", 'n', "N", "how many ranks to start (one for each slot)", .text = &options.ranks},
        {"hosts", 'H', "LIST", "where, such as a,b:4,node[01-16]:4", .list = &options.hosts},
        {"hostfile", 'f', "FILE", "the same, as Open MPI or Hydra reads it", .text = &options.host_file},
        {"rsh", 0, "CMD", "in place of ssh; called as CMD HOST COMMAND", .text = &plan.rsh},
        {"config", 'c', "FILE", "a YAML file of settings for every rank", .text = &options.file},
        {"env", 'x', "NAME[=VALUE]", "give the ranks this variable", .list = &options.variables},
        {"directory", 'C', "DIR", "where the ranks start (this directory)", .text = &plan.directory},
        {"bind", 0, NULL, "give each rank its own part of its host's cores", .on = &plan.bind},
        {"tag", 0, NULL, "begin each line of output with its rank", .on = &plan.tag},
        {"keep-going", 'k', NULL, "let the other ranks run on when one fails", .on = &plan.keep_going},
        {"no-mpi", 0, NULL, "set no variables for MPI or libfabric", .on = &plan.no_mpi},
        {"time-limit", 't', "S", "end the job after so long, such as 90 or 1h30m", .text = &time_limit},
        {"grace", 0, "S", "how long ranks get to end before they are killed (3)", .text = &grace},
        {0},
    };
    options.program = command_parse(flags, -1, argc, argv);
    plan.grace = command_duration("--grace", grace);
    plan.time_limit = time_limit ? command_duration("--time-limit", time_limit) : NEVER;
    int status = launch(&plan, &options);
    free(options.hosts.items);
    free(options.variables.items);
    return status;
}

const struct command run_command = {
    .name = "run",
    .summary = "start a job",
    .synopsis = "[-n N] [--hosts LIST] [OPTION...] PROGRAM [ARGUMENT...]",
    .help = "Starts N ranks of PROGRAM as a job: on this host, or on others by ssh.\n"
            "An MPI program needs no option, and runs on Railhead's libfabric provider.\n"
            "The job gets a fresh key, unless the settings give `key` or `key_file`.\n"
            "The `launch` section of the settings can name the hosts and the program instead.\n\n"
            "Rank 0 gets standard input, output comes in whole lines, and signals are passed on.\n"
            "The first rank that fails ends the job, and its status becomes the exit status.\n"
            "No rank outlives this command.\n",
    .takes_program = true,
    .main = run_main,
};
