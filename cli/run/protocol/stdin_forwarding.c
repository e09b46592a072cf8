#include "cli/run/protocol/stdin_forwarding.h"

#include "base/compiler.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* Reading the terminal from the background would stop the launcher. */
struct pollfd feed_source(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    bool may_read = foreground < 0 || foreground == getpgrp();
    return (struct pollfd){.fd = may_read ? STDIN_FILENO : -1, .events = POLLIN};
}

bool feed_send(struct tether *tether)
{
    char bytes[NOTE_CHUNK];
    if (feed_source().fd < 0)
        return false;
    ssize_t length = read(STDIN_FILENO, bytes, sizeof bytes);
    if (length < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    tether_send(tether, &(struct note){.kind = NOTE_INPUT, .bytes = bytes, .length = (size_t)MAX(length, 0)});
    return true;
}

bool feed_open(struct feed *feed, struct tether *tether)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    feed->fd = ends[1];
    bool opened = dup2(ends[0], STDIN_FILENO) >= 0 && fcntl(feed->fd, F_SETFL, O_NONBLOCK) == 0;
    close(ends[0]);
    tether_send(tether, &(struct note){.kind = NOTE_HUNGRY});
    return opened;
}

void feed_take(struct feed *feed, const struct note *note)
{
    feed->length = MIN(note->length, sizeof feed->bytes);
    feed->written = 0;
    memcpy(feed->bytes, note->bytes, feed->length);
    if (note->length == 0 && feed->fd >= 0) {
        close(feed->fd);
        feed->fd = -1;
    }
}

struct pollfd feed_interest(const struct feed *feed)
{
    return (struct pollfd){.fd = feed->written < feed->length ? feed->fd : -1, .events = POLLOUT};
}

/* The agent holds the other end too, so the pipe can only be full. */
void feed_move(struct feed *feed, struct tether *tether)
{
    ssize_t written = write(feed->fd, feed->bytes + feed->written, feed->length - feed->written);
    feed->written += (size_t)MAX(written, 0);
    if (feed->written == feed->length)
        tether_send(tether, &(struct note){.kind = NOTE_HUNGRY});
}
