#include "dataplane/link/self.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { CAPACITY = 128 * 1024 };

struct self_link {
    struct link link;
    size_t start;
    size_t end;
    uint8_t bytes[CAPACITY];
};

static ssize_t self_read(struct link *link, const struct iovec *pieces, size_t count)
{
    struct self_link *self = CONTAINER_OF(link, struct self_link, link);
    size_t before = self->start;
    for (size_t i = 0; i < count; i++) {
        size_t length = MIN(pieces[i].iov_len, self->end - self->start);
        memcpy(pieces[i].iov_base, self->bytes + self->start, length);
        self->start += length;
    }
    return self->start > before ? (ssize_t)(self->start - before) : -EAGAIN;
}

static ssize_t self_write(struct link *link, const struct iovec *pieces, size_t count)
{
    struct self_link *self = CONTAINER_OF(link, struct self_link, link);
    if (self->start == self->end) {
        self->start = 0;
        self->end = 0;
    }
    size_t before = self->end;
    for (size_t i = 0; i < count; i++) {
        size_t length = MIN(pieces[i].iov_len, CAPACITY - self->end);
        memcpy(self->bytes + self->end, pieces[i].iov_base, length);
        self->end += length;
    }
    return self->end > before ? (ssize_t)(self->end - before) : -EAGAIN;
}

static void self_await_room(struct link *link, bool wanted)
{
    (void)link;
    (void)wanted;
}

static struct link_health self_health(struct link *link)
{
    (void)link;
    return (struct link_health){.idle = true};
}

static void self_describe(struct link *link, struct text *text)
{
    (void)link;
    text_add(text, "buffer %d", CAPACITY);
}

static void self_close(struct link *link)
{
    free(CONTAINER_OF(link, struct self_link, link));
}

static const struct link_kind self_kind = {
    .name = "self",
    .read = self_read,
    .write = self_write,
    .await_room = self_await_room,
    .health = self_health,
    .describe = self_describe,
    .close = self_close,
};

struct link *self_link_open(void)
{
    struct self_link *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    self->link = (struct link){
        .kind = &self_kind,
        .path = {.rail_id = 1, .same_host = true, .interface = "self", .local = "self", .remote = "self"},
    };
    text_copy(self->link.path.peer_name, sizeof self->link.path.peer_name, "this process");
    self->start = 0;
    self->end = 0;
    return &self->link;
}
