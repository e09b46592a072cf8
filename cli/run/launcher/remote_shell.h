/* The remote shell starts the agent on one host. The end of its output is kept for error messages. */
#pragma once

#include "cli/run/job/plan.h"

#include <sys/types.h>

enum { SHELL_OUTPUT_MAX = 512 };

struct shell {
    int errors; /* Its stderr is non-blocking, and -1 once closed. */
    char last_output[SHELL_OUTPUT_MAX];
};

/* Returns whether the name is this host's, and so needs no ssh. */
bool shell_host_is_local(const struct run_plan *plan, const char *host);

/* Returns the name to use in messages: ssh, or its replacement. */
const char *shell_name(const struct run_plan *plan, const char *host);

/* Starts the shell with `channel_fd` as its standard input and output. Returns its pid, or -1 and errno. */
pid_t shell_start(struct shell *shell, const struct run_plan *plan, const char *host, int channel_fd);

void shell_read_stderr(struct shell *shell);
void shell_record_output(struct shell *shell, const char *bytes, size_t length);
void shell_close(struct shell *shell);

/* Returns whether another try may succeed, after the shell exited with `status` and no agent answered. */
bool shell_may_recover(const struct shell *shell, int status);

/* Appends the shell's last output to a message, indented. */
void shell_append_output(const struct shell *shell, rh_error *why);
