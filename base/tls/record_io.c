#include "base/tls/record_io.h"

#include "base/compiler.h"

#include <errno.h>
#include <openssl/ssl3.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum { RECORD_BUFFER_LEAST = 2048 };

static bool record_buffer_grow(struct record_buffer *record_buffer, size_t capacity)
{
    uint8_t *bytes = realloc(record_buffer->bytes, capacity);
    if (!bytes)
        return false;
    record_buffer->bytes = bytes;
    record_buffer->capacity = capacity;
    return true;
}

/* The larger one stays as the spare. */
static void record_buffer_trim(struct record_buffer *buffer, struct record_buffer *spare)
{
    if (!buffer->bytes || buffer->start < buffer->end)
        return;
    bool stays = spare && spare->capacity < buffer->capacity;
    free(stays ? spare->bytes : buffer->bytes);
    if (stays)
        *spare = (struct record_buffer){.bytes = buffer->bytes, .capacity = buffer->capacity};
    *buffer = (struct record_buffer){0};
}

static void record_buffer_take_spare(struct record_buffer *buffer, struct record_buffer *spare)
{
    if (buffer->bytes)
        return;
    *buffer = *spare;
    *spare = (struct record_buffer){0};
}

/* 0 if the next is not all there. Of one that is too long, the header alone is enough to refuse it. */
static size_t next_length(const struct record_buffer *in)
{
    size_t there = in->end - in->start;
    if (there < SSL3_RT_HEADER_LENGTH)
        return 0;
    const uint8_t *header = in->bytes + in->start;
    size_t body = (size_t)header[3] << 8 | header[4];
    size_t length = SSL3_RT_HEADER_LENGTH + (body > SSL3_RT_MAX_TLS13_ENCRYPTED_LENGTH ? 0 : body);
    return length <= there ? length : 0;
}

bool record_io_have_whole(const struct record_io *io)
{
    return next_length(&io->in) > 0;
}

struct iovec record_io_take(struct record_io *io)
{
    struct record_buffer *in = &io->in;
    size_t length = next_length(in);
    in->start += length;
    return (struct iovec){length ? in->bytes + in->start - length : NULL, length};
}

uint8_t *record_io_room(struct record_io *io, size_t length)
{
    struct record_buffer *out = &io->out;
    if (io->spares)
        record_buffer_take_spare(out, &io->spares->out);
    size_t end = out->end + length;
    if (end > out->capacity && !record_buffer_grow(out, MAX(end, MIN(2 * end, (size_t)RECORD_IO_BATCH))))
        return NULL;
    return out->bytes + out->end;
}

void record_io_free(struct record_io *io)
{
    free(io->in.bytes);
    free(io->out.bytes);
}

void record_spares_free(struct record_spares *spares)
{
    free(spares->in.bytes);
    free(spares->out.bytes);
}

void record_io_trim(struct record_io *io)
{
    record_buffer_trim(&io->in, io->spares ? &io->spares->in : NULL);
    record_buffer_trim(&io->out, io->spares ? &io->spares->out : NULL);
}

ssize_t record_io_receive(struct record_io *io)
{
    struct record_buffer *in = &io->in;
    if (io->spares)
        record_buffer_take_spare(in, &io->spares->in);
    size_t wanted = io->spares
                        ? RECORD_IO_BATCH
                        : MIN(MAX(4 * in->capacity, (size_t)RECORD_BUFFER_LEAST), (size_t)RECORD_IO_BATCH);
    if (in->end == in->capacity && in->capacity < RECORD_IO_BATCH && !record_buffer_grow(in, wanted))
        return -ENOMEM;
    memmove(in->bytes, in->bytes + in->start, in->end - in->start);
    in->end -= in->start;
    in->start = 0;
    ssize_t moved = recv(io->fd, in->bytes + in->end, in->capacity - in->end, MSG_DONTWAIT);
    if (moved < 0)
        return -errno;
    in->end += (size_t)moved;
    return moved;
}

int record_io_send(struct record_io *io)
{
    struct record_buffer *out = &io->out;
    if (out->start == out->end)
        return 0;
    ssize_t moved = send(io->fd, out->bytes + out->start, out->end - out->start, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (moved < 0)
        return -errno;
    out->start += (size_t)moved;
    if (out->start < out->end)
        return -EAGAIN;
    out->start = 0;
    out->end = 0;
    return 0;
}
