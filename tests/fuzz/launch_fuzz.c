/* What a process is told around a launch is refused, or makes sense. The first byte says whether the rest is
 * a launcher's variables, rank 0's root information, what comes back by ssh, the messages in that, or the
 * start of a rail of one's own. */
#include "fuzz.h"

#include "base/compiler.h"
#include "base/error.h"
#include "cli/run/launcher/agent_handle.h"
#include "oob/bootstrap/bootstrap.h"
#include "runtime/own_rails/rail_hello.h"

#include <event2/event.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

/* Returns a socket that gives these bytes, and then its end. The caller closes both. */
static int socket_with(const char *bytes, size_t length, int *far_end)
{
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    REQUIRE(write(ends[1], bytes, length) == (ssize_t)length && shutdown(ends[1], SHUT_WR) == 0);
    *far_end = ends[1];
    return ends[0];
}

/* ---- In a rank ---- */

static int no_chance(struct platform *platform, void *bytes, size_t length)
{
    (void)platform;
    memset(bytes, 0, length);
    return 0;
}

static void start(const rh_group *group)
{
    const char *given[] = {"key=a key for the fuzzer", NULL};
    struct settings settings;
    REQUIRE(settings_load(&settings, &(rh_options){RH_NO_ENVIRONMENT, .settings = given}, NULL) == RH_OK);
    struct platform platform = {.calls = &(struct platform_calls){.random = no_chance}};
    struct bootstrap_env env = {&settings, &(struct interfaces){0}, &platform, true, group};
    struct job_info info;
    rh_error why;
    rh_status status = bootstrap_prepare(&env, &info, &why);
    if (status == RH_OK)
        status = bootstrap_meet(&env, &info, "job.1@tcp://127.0.0.1:1", &why);
    if (status == RH_OK)
        REQUIRE(info.rank >= 0 && info.rank < info.size && job_name_check(info.job, NULL) == RH_OK);
    else
        require_diagnosis(status, &why);
    job_info_free(&info);
    settings_free(&settings);
}

/* One value a line. The launchers that are left out would be called, or looked up by name. */
static void take_variables(char *values)
{
    static const char *const names[] = {
        "RANK",          "WORLD_SIZE",          "LOCAL_WORLD_SIZE", "MASTER_ADDR",
        "MASTER_PORT",   "SLURM_PROCID",        "SLURM_NTASKS",     "SLURM_JOB_ID",
        "SLURM_STEP_ID", "SLURM_STEP_NODELIST", "SLURMD_NODENAME",
    };
    char *entries[COUNT_OF(names) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(names) && values; i++)
        REQUIRE(asprintf(&entries[i], "%s=%s", names[i], strsep(&values, "\n")) >= 0);
    char **usual = environ;
    environ = entries;
    start(NULL);
    environ = usual;
    for (char **entry = entries; *entry; entry++)
        free(*entry);
}

static int gather(void *root_info, const void *own, void *all, size_t length)
{
    (void)own;
    cursor_get_bytes(root_info, all, length);
    return 0;
}

static void judge_preamble(void *done, int fd, const struct rail_hello_words *ours,
                           const struct rail_hello_words *theirs, const char *failure)
{
    REQUIRE(theirs ? theirs->from == ours->to && theirs->to == ours->from && theirs->rail_id : *failure);
    *(bool *)done = true;
    close(fd);
}

static void take_preamble(const char *bytes, size_t length)
{
    int far_end;
    bool done = false;
    struct list all;
    list_init(&all);
    struct rail_hello_setup setup = {
        event_base_new(), &all, socket_with(bytes, length, &far_end), {0, 1, 1, 2}, 60 * SECOND,
        judge_preamble,   &done};
    rail_hello_begin(&setup);
    event_base_dispatch(setup.loop);
    REQUIRE(done);
    event_base_free(setup.loop);
    close(far_end);
}

/* ---- In `railhead run` ---- */

static void take_reports(enum agent_state state, const char *bytes, size_t length)
{
    struct run_plan info = {.program = (char *[]){"true", NULL}, .silence = NEVER};
    struct agent_handle agent = {&info, "node", .ranks = {2, 2}, .state = state, .shell.errors = -1};
    int far_end;
    int fd = socket_with(bytes, length, &far_end);
    REQUIRE(agent_channel_open(&agent.channel, fd, fd));
    while (!agent.channel.broken) {
        agent_handle_progress(&agent, (struct pollfd[AGENT_HANDLE_WATCHES]){{.revents = POLLIN}}, false);
        for (struct agent_message message; agent_handle_next(&agent, &message);
             free(fuzz_text(message.bytes, message.length))) {
            REQUIRE(rank_range_has(agent.ranks, message.rank) && message.length <= length);
            REQUIRE(message.kind != AGENT_MSG_KILLED || (message.value > 0 && message.value < NSIG));
            REQUIRE(message.kind != AGENT_MSG_EXITED || (message.value >= 0 && message.value <= UINT8_MAX));
        }
    }
    rh_error why;
    error_set(&why, RH_SYSTEM, "ssh said:");
    shell_append_output(&agent.shell, &why);
    require_diagnosis(RH_SYSTEM, &why);
    agent_channel_close(&agent.channel);
    close(far_end);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    if (!length--)
        return 0;
    char *text = fuzz_text(bytes + 1, length);
    struct cursor root_info = cursor_over(text, length);
    if (*bytes == 'v')
        take_variables(text);
    else if (*bytes == 'i')
        start(&(rh_group){1, 2, gather, &root_info});
    else if (*bytes == 'p')
        take_preamble(text, length);
    else
        take_reports(*bytes == 'n' ? AGENT_SETTING_UP : AGENT_CONNECTING, text, length);
    free(text);
    return 0;
}
