#include "cli/run/launcher/output.h"

#include "base/text.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <railhead.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Returns false if it gave up. */
static bool await_room(struct output_stream *stream)
{
    struct output *output = stream->output;
    for (nanos wake_at = 0;; wake_at = output->wake(output->user)) {
        nanos now = clock_now();
        struct pollfd watched[] = {{.fd = stream->fd, .events = POLLOUT},
                                   {.fd = output->wake_fd, .events = POLLIN}};
        poll(watched, COUNT_OF(watched), clock_timeout_ms(now, MIN(wake_at, output->give_up_at)));
        if (watched[0].revents || now >= output->give_up_at)
            return watched[0].revents;
    }
}

/* Other processes share these descriptors, so they must stay blocking. A pipe that has room takes PIPE_BUF
 * bytes without blocking. */
static void write_stream(void *user, const char *bytes, size_t length)
{
    struct output_stream *stream = user;
    while (length && !stream->error && await_room(stream)) {
        ssize_t written = write(stream->fd, bytes, MIN(length, (size_t)PIPE_BUF));
        if (written >= 0) {
            bytes += written;
            length -= (size_t)written;
        } else if (errno != EAGAIN && errno != EINTR) {
            stream->error = errno;
        }
    }
}

static bool same_file(int one, int other)
{
    struct stat a;
    struct stat b;
    return fstat(one, &a) == 0 && fstat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

bool output_open(struct output *output, const struct run_plan *plan, int wake_fd, output_wake_fn *wake,
                 void *user)
{
    *output = (struct output){.merged = same_file(STDOUT_FILENO, STDERR_FILENO),
                              .sources = calloc(2 * (size_t)plan->size + 1, sizeof *output->sources),
                              .size = plan->size,
                              .tag = plan->tag,
                              .wake_fd = wake_fd,
                              .wake = wake,
                              .user = user,
                              .give_up_at = NEVER};
    for (int i = 0; i < 2; i++) {
        struct output_stream *stream = &output->streams[i];
        stream->output = output;
        stream->fd = STDOUT_FILENO + i;
        line_merger_init(&stream->merger, write_stream, stream);
    }
    return output->sources != NULL;
}

void output_close(struct output *output)
{
    for (int i = 0; i < 2; i++)
        line_merger_advance(&output->streams[i].merger, NEVER);
    free(output->sources);
    output->sources = NULL;
}

static struct line_merger *merger_for(struct output *output, int fd)
{
    return &output->streams[fd == STDERR_FILENO && !output->merged].merger;
}

static struct line_source *source_for(struct output *output, int rank, int fd)
{
    return &output->sources[2 * rank + (fd != STDERR_FILENO)];
}

void output_add(struct output *output, int rank, int fd, const char *bytes, size_t length)
{
    struct line_merger *merger = merger_for(output, fd);
    struct line_source *source = source_for(output, rank, fd);
    if (!output->tag || rank == output->size) {
        line_merger_add(merger, source, bytes, length, clock_now());
        return;
    }
    char tag[16];
    int tag_length = snprintf(tag, sizeof tag, "[%d] ", rank);
    nanos now = clock_now();
    for (const char *end = bytes + length, *next; bytes < end; bytes = next) {
        const char *newline = memchr(bytes, '\n', (size_t)(end - bytes));
        next = newline ? newline + 1 : end;
        if (!source->midline)
            line_merger_add(merger, source, tag, (size_t)tag_length, now);
        line_merger_add(merger, source, bytes, (size_t)(next - bytes), now);
    }
}

void output_end(struct output *output, int rank)
{
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        line_merger_end(merger_for(output, fd), source_for(output, rank, fd), clock_now());
}

void output_message(struct output *output, const char *format, ...)
{
    char text[RH_DIAGNOSIS_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    text_sanitize_lines(text); /* It may quote another host. */
    char line[sizeof text + 32];
    snprintf(line, sizeof line, "railhead run: %s\n", text);
    output_add(output, output->size, STDERR_FILENO, line, strlen(line));
}

nanos output_advance(struct output *output)
{
    nanos first = line_merger_advance(&output->streams[0].merger, clock_now());
    nanos second = line_merger_advance(&output->streams[1].merger, clock_now());
    return MIN(first, second);
}

int output_error(const struct output *output)
{
    return output->streams[0].error;
}
