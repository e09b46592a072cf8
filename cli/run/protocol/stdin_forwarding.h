/* These functions forward the launcher's standard input to a rank 0 on another host. The agent asks for one
 * chunk at a time, so a rank that does not read delays no other message. */
#pragma once

#include "cli/run/protocol/agent_channel.h"

/* ---- In the launcher, while the agent wants input ---- */

struct pollfd stdin_source(void);

/* Returns false if there was nothing to read after all. */
bool stdin_forward(struct agent_channel *channel);

/* ---- In the agent ---- */

struct stdin_pipe {
    int fd; /* This is -1 if no input is forwarded, and after its end. */
    size_t length;
    size_t written;
    char bytes[AGENT_CHUNK_MAX];
};

/* Makes this process's standard input a pipe, for rank 0 to inherit. */
bool stdin_pipe_open(struct stdin_pipe *stdin_pipe, struct agent_channel *channel);

void stdin_pipe_take(struct stdin_pipe *stdin_pipe, const struct agent_message *message);
struct pollfd stdin_pipe_watch(const struct stdin_pipe *stdin_pipe);
void stdin_pipe_write(struct stdin_pipe *stdin_pipe, struct agent_channel *channel);
