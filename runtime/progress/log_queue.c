#include "runtime/progress/log_queue.h"

#include "base/clock.h"
#include "base/containers/list.h"
#include "base/log.h"
#include "base/thread.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The last part is kept for errors, so that a flood of debug lines cannot crowd out the cause of an abort. */
enum { BYTES_MAX = 1 << 20, BYTES_FOR_ERRORS = 64 << 10 };

static const nanos MOMENT = 250 * MILLISECOND;
static const nanos LINE_TIMEOUT = 5 * SECOND;

struct line {
    struct list node;
    rh_log_level level;
    char text[];
};

struct log_queue {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    rh_log_fn *sink;
    void *user;

    struct list lines;
    size_t bytes;
    uint64_t added;
    uint64_t written;
    size_t dropped; /* since the last line that says so */
    const struct logger *source;
    struct logger teller; /* a copy of that, for such a line */

    pthread_t thread;
    bool started;
    bool writing;
    bool lagging; /* a wait has been given up, and the queue has not been empty since */
    bool closed;
    bool abandoned; /* so the thread frees it */
};

/* Not through stdio, whose lock would then hold up the program's exit. One write keeps the line whole. */
static void write_to_stderr(void *unused, rh_log_level level, const char *line)
{
    (void)unused;
    (void)level;
    char newline = '\n';
    for (size_t left = strlen(line) + 1; left;) {
        ssize_t written = writev(STDERR_FILENO, (struct iovec[]){{(void *)line, left - 1}, {&newline, 1}}, 2);
        if (written < 0 && (errno != EAGAIN || poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, -1) < 0))
            return;
        line += MAX(written, 0);
        left -= (size_t)MAX(written, 0);
    }
}

struct log_queue *log_queue_open(const struct logger *source, rh_log_fn *sink, void *user)
{
    struct log_queue *queue = malloc(sizeof *queue);
    if (!queue)
        return NULL;
    *queue = (struct log_queue){.lock = PTHREAD_MUTEX_INITIALIZER,
                                .sink = sink ? sink : write_to_stderr,
                                .user = user,
                                .source = source};
    condition_init(&queue->changed);
    list_init(&queue->lines);
    return queue;
}

static void destroy(struct log_queue *queue)
{
    pthread_cond_destroy(&queue->changed);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}

static size_t size_for(const char *text)
{
    return sizeof(struct line) + strlen(text) + 1;
}

static bool append(struct log_queue *queue, rh_log_level level, const char *text)
{
    size_t size = size_for(text);
    struct line *line = malloc(size);
    if (!line)
        return false;
    line->level = level;
    memcpy(line->text, text, size - sizeof *line);
    list_append(&queue->lines, &line->node);
    queue->bytes += size;
    queue->added++;
    return true;
}

static void append_notice(void *user, rh_log_level level, const char *line)
{
    struct log_queue *queue = user;
    if (append(queue, level, line))
        queue->dropped = 0;
}

static void tell_of_dropped(struct log_queue *queue)
{
    if (!queue->dropped)
        return;
    queue->teller.level = RH_LOG_WARN;
    queue->teller.sink = append_notice;
    log_warn(&queue->teller, "%zu log lines were dropped here, because they came too fast", queue->dropped);
}

/* The lock is held before and after, and let go in between. */
static void write_lines(struct log_queue *queue)
{
    for (struct line *line; (line = list_pop(&queue->lines, struct line, node)); free(line)) {
        rh_log_fn *sink = queue->sink;
        queue->writing = true;
        pthread_mutex_unlock(&queue->lock);
        sink(queue->user, line->level, line->text);
        pthread_mutex_lock(&queue->lock);
        queue->writing = false;
        queue->bytes -= size_for(line->text);
        queue->written++;
        if (list_empty(&queue->lines))
            tell_of_dropped(queue);
        pthread_cond_broadcast(&queue->changed);
    }
    queue->lagging = false;
}

static void *run(void *argument)
{
    struct log_queue *queue = argument;
    pthread_setname_np(pthread_self(), "railhead-log");
    pthread_mutex_lock(&queue->lock);
    for (write_lines(queue); !queue->closed; write_lines(queue))
        pthread_cond_wait(&queue->changed, &queue->lock);
    bool abandoned = queue->abandoned;
    pthread_mutex_unlock(&queue->lock);
    if (abandoned)
        destroy(queue);
    return NULL;
}

static void rouse(struct log_queue *queue)
{
    if (!queue->started && !list_empty(&queue->lines))
        queue->started = thread_start(&queue->thread, run, queue) == 0;
    pthread_cond_broadcast(&queue->changed);
}

void log_queue_add(void *user, rh_log_level level, const char *line)
{
    struct log_queue *queue = user;
    int number = errno;
    pthread_mutex_lock(&queue->lock);
    bool fits = queue->bytes < (level == RH_LOG_ERROR ? BYTES_MAX : BYTES_MAX - BYTES_FOR_ERRORS);
    if (fits)
        tell_of_dropped(queue);
    if ((!fits || !append(queue, level, line)) && queue->dropped++ == 0)
        queue->teller = *queue->source;
    rouse(queue);
    pthread_mutex_unlock(&queue->lock);
    errno = number;
}

/* False if the sink is still at it after this long. Time in which the thread has yet to run does not
 * count. */
static bool await_written(struct log_queue *queue, uint64_t count, nanos stall_timeout)
{
    struct timespec until = clock_timespec(clock_now() + stall_timeout);
    while (queue->written < count) {
        if (pthread_cond_timedwait(&queue->changed, &queue->lock, &until) != ETIMEDOUT)
            continue;
        if (queue->writing && queue->written < count)
            return false;
        until = clock_timespec(clock_now() + stall_timeout);
    }
    return true;
}

void log_queue_settle(struct log_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    if (queue->started && !queue->lagging && !await_written(queue, queue->added, MOMENT))
        queue->lagging = true;
    pthread_mutex_unlock(&queue->lock);
}

static bool drain(struct log_queue *queue)
{
    tell_of_dropped(queue);
    rouse(queue);
    for (uint64_t count = queue->added; queue->started && queue->written < count;)
        if (!await_written(queue, queue->written + 1, LINE_TIMEOUT))
            return false;
    return true;
}

void log_queue_drain(struct log_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    drain(queue);
    pthread_mutex_unlock(&queue->lock);
}

void log_queue_close(struct log_queue *queue)
{
    if (!queue)
        return;
    pthread_mutex_lock(&queue->lock);
    bool abandoned = !drain(queue);
    if (!queue->started)
        write_lines(queue); /* no thread was to be had */
    queue->sink = write_to_stderr;
    queue->closed = true;
    queue->abandoned = abandoned;
    pthread_cond_broadcast(&queue->changed);
    if (abandoned)
        pthread_detach(queue->thread);
    pthread_mutex_unlock(&queue->lock);
    if (abandoned)
        return;
    if (queue->started)
        pthread_join(queue->thread, NULL);
    destroy(queue);
}
