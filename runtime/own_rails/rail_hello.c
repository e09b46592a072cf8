#include "runtime/own_rails/rail_hello.h"

#include "base/channel.h"
#include "base/cursor.h"
#include "base/descriptor.h"
#include "base/error.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>

enum { RAIL_HELLO_SIZE = 32 };
#define MAGIC UINT64_C(0x316c696172204852) /* "RH rail1", of which the last byte is the version */

struct rail_hello {
    struct list node;
    struct rail_hello_setup setup;
    struct event *event;
    uint8_t bytes[RAIL_HELLO_SIZE];
    size_t received;
};

static void rail_hello_free(struct rail_hello *rail_hello)
{
    if (rail_hello->event)
        event_free(rail_hello->event);
    list_remove(&rail_hello->node);
    free(rail_hello);
}

static void conclude(struct rail_hello *rail_hello, const struct rail_hello_words *theirs,
                     const char *failure)
{
    struct rail_hello_setup setup = rail_hello->setup;
    rail_hello_free(rail_hello);
    setup.done(setup.owner, setup.fd, &setup.ours, theirs, failure);
}

static void await(struct rail_hello *rail_hello, short what, event_callback_fn callback)
{
    const struct rail_hello_setup *setup = &rail_hello->setup;
    const struct timeval stall_timeout = clock_timeval(setup->stall_timeout);
    if (rail_hello->event)
        event_free(rail_hello->event);
    rail_hello->event = event_new(setup->loop, setup->fd, what, callback, rail_hello);
    if (!rail_hello->event || event_add(rail_hello->event, &stall_timeout))
        conclude(rail_hello, NULL, rh_status_text(RH_NO_MEMORY));
}

static void judge(struct rail_hello *rail_hello)
{
    const struct rail_hello_words *ours = &rail_hello->setup.ours;
    struct cursor in = cursor_over(rail_hello->bytes, RAIL_HELLO_SIZE);
    struct rail_hello_words theirs;
    uint64_t magic = cursor_get(&in, 8);
    theirs.from = (uint32_t)cursor_get(&in, 4);
    theirs.to = (uint32_t)cursor_get(&in, 4);
    theirs.incarnation = cursor_get(&in, 8);
    theirs.rail_id = cursor_get(&in, 8);
    if (magic != MAGIC || !theirs.rail_id || !theirs.incarnation)
        conclude(rail_hello, NULL, "its other end is not a rail of this version of Railhead");
    else if (theirs.from != ours->to || theirs.to != ours->from)
        conclude(rail_hello, NULL, "its other end was added by another rank, or for another");
    else
        conclude(rail_hello, &theirs, NULL);
}

/* It reads no further than the rail hello, since frames may follow at once. */
static void on_readable(evutil_socket_t fd, short what, void *argument)
{
    struct rail_hello *rail_hello = argument;
    const struct iovec rest = {rail_hello->bytes + rail_hello->received,
                               RAIL_HELLO_SIZE - rail_hello->received};
    ssize_t got = channel_read(&(struct channel){.fd = fd}, &rest, 1);
    rail_hello->received += (size_t)MAX(got, 0);
    if (rail_hello->received == RAIL_HELLO_SIZE)
        judge(rail_hello);
    else if (got <= 0 && got != -EAGAIN)
        conclude(rail_hello, NULL, got ? errno_text((int)-got) : "its other end was closed");
    else if (what & EV_TIMEOUT)
        conclude(rail_hello, NULL, "its other end was not added within timeouts.handshake");
    else
        await(rail_hello, EV_READ, on_readable);
}

static void on_writable(evutil_socket_t fd, short what, void *argument)
{
    (void)what;
    struct rail_hello *rail_hello = argument;
    const struct rail_hello_words *ours = &rail_hello->setup.ours;
    struct cursor out = cursor_over(rail_hello->bytes, RAIL_HELLO_SIZE);
    cursor_put(&out, MAGIC, 8);
    cursor_put(&out, ours->from, 4);
    cursor_put(&out, ours->to, 4);
    cursor_put(&out, ours->incarnation, 8);
    cursor_put(&out, ours->rail_id, 8);
    ssize_t written =
        channel_write(&(struct channel){.fd = fd}, &(struct iovec){rail_hello->bytes, RAIL_HELLO_SIZE}, 1);
    if (written == RAIL_HELLO_SIZE)
        await(rail_hello, EV_READ, on_readable);
    else
        conclude(rail_hello, NULL, errno_text(written < 0 ? (int)-written : ENOBUFS));
}

void rail_hello_begin(const struct rail_hello_setup *setup)
{
    struct rail_hello *rail_hello = calloc(1, sizeof *rail_hello);
    if (!rail_hello) {
        setup->done(setup->owner, setup->fd, &setup->ours, NULL, rh_status_text(RH_NO_MEMORY));
        return;
    }
    rail_hello->setup = *setup;
    list_append(setup->all, &rail_hello->node);
    await(rail_hello, EV_WRITE, on_writable);
}

void rail_hello_free_all(struct list *all)
{
    list_for_each (rail_hello, all, struct rail_hello, node) {
        int fd = rail_hello->setup.fd;
        rail_hello_free(rail_hello);
        descriptor_close(fd);
    }
}
