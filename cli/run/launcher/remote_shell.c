#include "cli/run/launcher/remote_shell.h"

#include "base/error.h"
#include "base/text.h"
#include "cli/run/agent/child.h"
#include "cli/run/agent/remote_setup.h"
#include "cli/run/job/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* A terminal would mangle the channel, and prompts cannot work when many hosts are called at once. */
#define DEFAULT_SHELL "ssh -T -o BatchMode=yes"

bool shell_host_is_local(const struct run_plan *plan, const char *host)
{
    char own[HOST_NAME_MAX + 1] = "";
    gethostname(own, sizeof own - 1);
    return !plan->rsh &&
           (text_same_word(host, own) || text_same_word(host, "localhost") || strcmp(host, "127.0.0.1") == 0);
}

const char *shell_name(const struct run_plan *plan, const char *host)
{
    if (plan->rsh)
        return plan->rsh;
    return shell_host_is_local(plan, host) ? "sh" : "ssh";
}

/* Quotes a word in a way that sh, csh and fish all read alike. */
static void add_quoted(struct text *text, const char *word)
{
    text_add(text, "'");
    for (; *word; word++)
        text_add(text, strchr("'\\!", *word) ? "'\\%c'" : "%c", *word);
    text_add(text, "'");
}

/* The remote host looks for this command at the same path as here, and then on its own PATH. */
static char *agent_command(void)
{
    char *path = realpath("/proc/self/exe", NULL);
    char *slash = path ? strrchr(path, '/') : NULL;
    struct text text = {0};
    text_add(&text, "env PATH=");
    if (slash) {
        *slash = '\0';
        add_quoted(&text, path);
        text_add(&text, ":");
    }
    text_add(&text, "\"$PATH\" ");
    add_quoted(&text, slash ? slash + 1 : "railhead");
    text_add(&text, " run " REMOTE_AGENT_OPTION);
    free(path);
    return text_finish(&text);
}

/* The shell gets its own session, so that Ctrl-C reaches only the launcher, which ends the ranks in order. */
static void become_shell(const struct run_plan *plan, const char *host, int channel_fd, int errors_fd)
{
    if (setsid() < 0 || prctl(PR_SET_PDEATHSIG, SIGTERM) != 0 || dup2(channel_fd, STDIN_FILENO) < 0 ||
        dup2(channel_fd, STDOUT_FILENO) < 0 || dup2(errors_fd, STDERR_FILENO) < 0)
        return;
    signals_restore();
    unsetenv("RAILHEAD_KEY");
    char *command = agent_command();
    struct text text = {0};
    text_add(&text, "exec %s \"$@\"", plan->rsh ? plan->rsh : DEFAULT_SHELL);
    char *script = text_finish(&text);
    if (command && shell_host_is_local(plan, host))
        execl("/bin/sh", "sh", "-c", command, NULL);
    else if (command && script)
        execl("/bin/sh", "sh", "-c", script, "sh", host, command, NULL);
    free(script);
    free(command);
}

pid_t shell_start(struct shell *shell, const struct run_plan *plan, const char *host, int channel_fd)
{
    *shell = (struct shell){.errors = -1};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    shell->errors = ends[0];
    pid_t pid = fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0 ? fork() : -1;
    if (pid == 0) {
        become_shell(plan, host, channel_fd, ends[1]);
        command_fail("cannot run /bin/sh: %s", strerror(errno));
        _exit(STATUS_CANNOT_RUN);
    }
    close(ends[1]);
    return pid;
}

/* Keeps only the end of the output, since a login message comes before any error. */
void shell_record_output(struct shell *shell, const char *bytes, size_t length)
{
    size_t added = MIN(length, sizeof shell->last_output - 1);
    size_t held = strlen(shell->last_output);
    size_t kept = MIN(held, sizeof shell->last_output - 1 - added);
    memmove(shell->last_output, shell->last_output + held - kept, kept);
    memcpy(shell->last_output + kept, bytes + length - added, added);
    shell->last_output[kept + added] = '\0';
}

void shell_read_stderr(struct shell *shell)
{
    if (shell->errors < 0)
        return;
    char bytes[AGENT_CHUNK_MAX];
    ssize_t length = read(shell->errors, bytes, sizeof bytes);
    if (length > 0)
        shell_record_output(shell, bytes, (size_t)length);
    else if (length == 0 || errno != EAGAIN)
        shell_close(shell);
}

void shell_close(struct shell *shell)
{
    if (shell->errors >= 0)
        close(shell->errors);
    shell->errors = -1;
}

/* Repeating a refused login could also get the account locked. */
bool shell_may_recover(const struct shell *shell, int status)
{
    static const char *const refusals[] = {"Permission denied", "Host key verification failed",
                                           "Too many authentication failures"};
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        if (strstr(shell->last_output, refusals[i]))
            return false;
    return !WIFEXITED(status) ||
           (WEXITSTATUS(status) != STATUS_NOT_FOUND && WEXITSTATUS(status) != STATUS_CANNOT_RUN);
}

void shell_append_output(const struct shell *shell, rh_error *why)
{
    char last_output[SHELL_OUTPUT_MAX];
    text_copy(last_output, sizeof last_output, shell->last_output);
    char *rest;
    for (char *line = strtok_r(last_output, "\r\n", &rest); line; line = strtok_r(NULL, "\r\n", &rest)) {
        text_sanitize(line);
        error_append(why, "\n  %s", line);
    }
}
