#include "cli/run/protocol/stdin_forwarding.h"

#include "base/compiler.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* Reading the terminal from the background would stop the launcher. */
struct pollfd stdin_source(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    bool may_read = foreground < 0 || foreground == getpgrp();
    return (struct pollfd){.fd = may_read ? STDIN_FILENO : -1, .events = POLLIN};
}

bool stdin_forward(struct agent_channel *channel)
{
    char bytes[AGENT_CHUNK_MAX];
    if (stdin_source().fd < 0)
        return false;
    ssize_t length = read(STDIN_FILENO, bytes, sizeof bytes);
    if (length < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    agent_channel_send(
        channel,
        &(struct agent_message){.kind = AGENT_MSG_INPUT, .bytes = bytes, .length = (size_t)MAX(length, 0)});
    return true;
}

bool stdin_pipe_open(struct stdin_pipe *stdin_pipe, struct agent_channel *channel)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    stdin_pipe->fd = ends[1];
    bool opened = dup2(ends[0], STDIN_FILENO) >= 0 && fcntl(stdin_pipe->fd, F_SETFL, O_NONBLOCK) == 0;
    close(ends[0]);
    agent_channel_send(channel, &(struct agent_message){.kind = AGENT_MSG_INPUT_REQUEST});
    return opened;
}

void stdin_pipe_take(struct stdin_pipe *stdin_pipe, const struct agent_message *message)
{
    stdin_pipe->length = MIN(message->length, sizeof stdin_pipe->bytes);
    stdin_pipe->written = 0;
    memcpy(stdin_pipe->bytes, message->bytes, stdin_pipe->length);
    if (message->length == 0 && stdin_pipe->fd >= 0) {
        close(stdin_pipe->fd);
        stdin_pipe->fd = -1;
    }
}

struct pollfd stdin_pipe_watch(const struct stdin_pipe *stdin_pipe)
{
    return (struct pollfd){.fd = stdin_pipe->written < stdin_pipe->length ? stdin_pipe->fd : -1,
                           .events = POLLOUT};
}

/* The agent holds the other end too, so a write can fail only because the pipe is full. */
void stdin_pipe_write(struct stdin_pipe *stdin_pipe, struct agent_channel *channel)
{
    ssize_t written = write(stdin_pipe->fd, stdin_pipe->bytes + stdin_pipe->written,
                            stdin_pipe->length - stdin_pipe->written);
    stdin_pipe->written += (size_t)MAX(written, 0);
    if (stdin_pipe->written == stdin_pipe->length)
        agent_channel_send(channel, &(struct agent_message){.kind = AGENT_MSG_INPUT_REQUEST});
}
