/* The remote shell that starts the agent on one host, and the last of what it says. */
#pragma once

#include "cli/run/job/plan.h"

#include <sys/types.h>

enum { SHELL_OUTPUT_MAX = 512 };

struct shell {
    int errors; /* its stderr, non-blocking; -1 once closed */
    char last_output[SHELL_OUTPUT_MAX];
};

/* Whether the name is this host's, and so needs no ssh. */
bool shell_host_is_local(const struct run_plan *plan, const char *host);

/* For messages: ssh, or what stands in for it. */
const char *shell_name(const struct run_plan *plan, const char *host);

/* Starts it with `channel_fd` as its standard input and output. Returns its process, or -1 and errno. */
pid_t shell_start(struct shell *shell, const struct run_plan *plan, const char *host, int channel_fd);

/* Takes in what it has written to stderr. */
void shell_read_stderr(struct shell *shell);
void shell_record_output(struct shell *shell, const char *bytes, size_t length);
void shell_close(struct shell *shell);

/* After it has exited with this wait status and no agent has answered: whether another try may do better. */
bool shell_may_recover(const struct shell *shell, int status);

/* Adds its words to a message, indented. */
void shell_append_output(const struct shell *shell, rh_error *why);
