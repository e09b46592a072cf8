#include "runtime/own_rails/rail_hello.h"

#include "base/channel.h"
#include "base/cursor.h"
#include "base/descriptor.h"
#include "base/error.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>

enum { PREAMBLE_SIZE = 32 };
#define MAGIC UINT64_C(0x316c696172204852) /* "RH rail1", of which the last byte is the version */

struct preamble {
    struct list node;
    struct preamble_setup setup;
    struct event *event;
    uint8_t bytes[PREAMBLE_SIZE];
    size_t received;
};

static void preamble_free(struct preamble *preamble)
{
    if (preamble->event)
        event_free(preamble->event);
    list_remove(&preamble->node);
    free(preamble);
}

static void conclude(struct preamble *preamble, const struct preamble_words *theirs, const char *failure)
{
    struct preamble_setup setup = preamble->setup;
    preamble_free(preamble);
    setup.done(setup.owner, setup.fd, &setup.ours, theirs, failure);
}

static void await(struct preamble *preamble, short what, event_callback_fn callback)
{
    const struct preamble_setup *setup = &preamble->setup;
    const struct timeval patience = clock_timeval(setup->patience);
    if (preamble->event)
        event_free(preamble->event);
    preamble->event = event_new(setup->loop, setup->fd, what, callback, preamble);
    if (!preamble->event || event_add(preamble->event, &patience))
        conclude(preamble, NULL, rh_status_text(RH_NO_MEMORY));
}

static void judge(struct preamble *preamble)
{
    const struct preamble_words *ours = &preamble->setup.ours;
    struct cursor in = cursor_over(preamble->bytes, PREAMBLE_SIZE);
    struct preamble_words theirs;
    uint64_t magic = cursor_get(&in, 8);
    theirs.from = (uint32_t)cursor_get(&in, 4);
    theirs.to = (uint32_t)cursor_get(&in, 4);
    theirs.incarnation = cursor_get(&in, 8);
    theirs.rail_id = cursor_get(&in, 8);
    if (magic != MAGIC || !theirs.rail_id || !theirs.incarnation)
        conclude(preamble, NULL, "its other end is not a rail of this version of Railhead");
    else if (theirs.from != ours->to || theirs.to != ours->from)
        conclude(preamble, NULL, "its other end was added by another rank, or for another");
    else
        conclude(preamble, &theirs, NULL);
}

/* It reads no further than the preamble, since frames may follow at once. */
static void on_readable(evutil_socket_t fd, short what, void *argument)
{
    struct preamble *preamble = argument;
    const struct iovec rest = {preamble->bytes + preamble->received, PREAMBLE_SIZE - preamble->received};
    ssize_t got = channel_read(&(struct channel){.fd = fd}, &rest, 1);
    preamble->received += (size_t)MAX(got, 0);
    if (preamble->received == PREAMBLE_SIZE)
        judge(preamble);
    else if (got <= 0 && got != -EAGAIN)
        conclude(preamble, NULL, got ? errno_text((int)-got) : "its other end was closed");
    else if (what & EV_TIMEOUT)
        conclude(preamble, NULL, "its other end was not added within timeouts.handshake");
    else
        await(preamble, EV_READ, on_readable);
}

static void on_writable(evutil_socket_t fd, short what, void *argument)
{
    (void)what;
    struct preamble *preamble = argument;
    const struct preamble_words *ours = &preamble->setup.ours;
    struct cursor out = cursor_over(preamble->bytes, PREAMBLE_SIZE);
    cursor_put(&out, MAGIC, 8);
    cursor_put(&out, ours->from, 4);
    cursor_put(&out, ours->to, 4);
    cursor_put(&out, ours->incarnation, 8);
    cursor_put(&out, ours->rail_id, 8);
    ssize_t written =
        channel_write(&(struct channel){.fd = fd}, &(struct iovec){preamble->bytes, PREAMBLE_SIZE}, 1);
    if (written == PREAMBLE_SIZE)
        await(preamble, EV_READ, on_readable);
    else
        conclude(preamble, NULL, errno_text(written < 0 ? (int)-written : ENOBUFS));
}

void preamble_begin(const struct preamble_setup *setup)
{
    struct preamble *preamble = calloc(1, sizeof *preamble);
    if (!preamble) {
        setup->done(setup->owner, setup->fd, &setup->ours, NULL, rh_status_text(RH_NO_MEMORY));
        return;
    }
    preamble->setup = *setup;
    list_append(setup->all, &preamble->node);
    await(preamble, EV_WRITE, on_writable);
}

void preamble_free_all(struct list *all)
{
    list_for_each (preamble, all, struct preamble, node) {
        int fd = preamble->setup.fd;
        preamble_free(preamble);
        descriptor_close(fd);
    }
}
