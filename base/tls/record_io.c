#include "base/tls/record_io.h"

#include "base/compiler.h"

#include <errno.h>
#include <openssl/ssl3.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum { SPOOL_LEAST = 2048 };

static bool spool_grow(struct spool *spool, size_t capacity)
{
    uint8_t *bytes = realloc(spool->bytes, capacity);
    if (!bytes)
        return false;
    spool->bytes = bytes;
    spool->capacity = capacity;
    return true;
}

static void spool_trim(struct spool *spool)
{
    if (spool->start < spool->end)
        return;
    free(spool->bytes);
    *spool = (struct spool){0};
}

/* 0 if the next is not all there. Of one that is too long, the header alone is enough to refuse it. */
static size_t next_length(const struct spool *in)
{
    size_t there = in->end - in->start;
    if (there < SSL3_RT_HEADER_LENGTH)
        return 0;
    const uint8_t *header = in->bytes + in->start;
    size_t body = (size_t)header[3] << 8 | header[4];
    size_t length = SSL3_RT_HEADER_LENGTH + (body > SSL3_RT_MAX_TLS13_ENCRYPTED_LENGTH ? 0 : body);
    return length <= there ? length : 0;
}

bool records_have_whole(const struct records *records)
{
    return next_length(&records->in) > 0;
}

struct iovec records_take(struct records *records)
{
    struct spool *in = &records->in;
    size_t length = next_length(in);
    in->start += length;
    return (struct iovec){length ? in->bytes + in->start - length : NULL, length};
}

uint8_t *records_room(struct records *records, size_t length)
{
    struct spool *out = &records->out;
    size_t end = out->end + length;
    if (end > out->capacity && !spool_grow(out, MAX(end, MIN(2 * end, (size_t)RECORDS_BATCH))))
        return NULL;
    return out->bytes + out->end;
}

void records_free(struct records *records)
{
    free(records->in.bytes);
    free(records->out.bytes);
}

void records_trim(struct records *records)
{
    spool_trim(&records->in);
    spool_trim(&records->out);
}

ssize_t records_receive(struct records *records)
{
    struct spool *in = &records->in;
    if (in->end == in->capacity && in->capacity < RECORDS_BATCH &&
        !spool_grow(in, MIN(MAX(4 * in->capacity, (size_t)SPOOL_LEAST), (size_t)RECORDS_BATCH)))
        return -ENOMEM;
    memmove(in->bytes, in->bytes + in->start, in->end - in->start);
    in->end -= in->start;
    in->start = 0;
    ssize_t moved = recv(records->fd, in->bytes + in->end, in->capacity - in->end, MSG_DONTWAIT);
    if (moved < 0)
        return -errno;
    in->end += (size_t)moved;
    return moved;
}

int records_send(struct records *records)
{
    struct spool *out = &records->out;
    if (out->start == out->end)
        return 0;
    ssize_t moved =
        send(records->fd, out->bytes + out->start, out->end - out->start, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (moved < 0)
        return -errno;
    out->start += (size_t)moved;
    if (out->start < out->end)
        return -EAGAIN;
    out->start = 0;
    out->end = 0;
    return 0;
}
