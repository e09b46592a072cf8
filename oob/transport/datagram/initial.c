#include "oob/transport/datagram/initial.h"

#include "base/compiler.h"

#include <errno.h>
#include <stdlib.h>

#define FIRST_RETRY (40 * MILLISECOND)
#define RETRY_MOST (250 * MILLISECOND)

enum { QUESTION_BYTES = 512, DOUBLINGS_MAX = 4 };

void initial_init(struct initial *initial, size_t mtu, uint32_t token)
{
    *initial = (struct initial){.mtu = mtu, .token = token, .asking_since = NEVER};
}

void initial_free(struct initial *initial)
{
    free(initial->sent.bytes);
    free(initial->received.bytes);
    initial->sent = (struct initial_bytes){0};
    initial->received = (struct initial_bytes){0};
}

static bool append(struct initial_bytes *to, const void *bytes, size_t length)
{
    uint8_t *grown = to->length + length <= UINT16_MAX ? realloc(to->bytes, to->length + length + 1) : NULL;
    if (!grown)
        return false;
    memcpy(grown + to->length, bytes, length);
    to->bytes = grown;
    to->length += length;
    return true;
}

/* After any progress: asks at once for what is still missing, or else falls silent. */
static void ask_afresh(struct initial *initial)
{
    bool missing = initial->awaits_reply || initial->received.length < initial->promised;
    initial->due = missing ? 0 : NEVER;
    initial->asking_since = NEVER;
    initial->tries = 0;
}

ssize_t initial_write(struct initial *initial, const void *bytes, size_t length)
{
    if (!append(&initial->sent, bytes, length))
        return -ENOMEM;
    initial->awaits_reply = true;
    ask_afresh(initial);
    return (ssize_t)length;
}

ssize_t initial_read(struct initial *initial, void *bytes, size_t capacity)
{
    struct initial_bytes *received = &initial->received;
    size_t length = MIN(capacity, received->length - received->taken);
    if (!length)
        return -EAGAIN;
    memcpy(bytes, received->bytes + received->taken, length);
    received->taken += length;
    return (ssize_t)length;
}

/* For a datagram of at most `length`. */
static struct slice next_slice(const struct initial *initial, size_t length)
{
    const struct initial_bytes *sent = &initial->sent;
    struct slice slice = {.mtu = (uint16_t)initial->mtu,
                          .token = initial->token,
                          .have = (uint16_t)initial->received.length,
                          .total = (uint16_t)sent->length,
                          .offset = (uint16_t)sent->taken};
    slice.bytes.iov_len = MIN(sent->length - sent->taken, MIN(length, initial->mtu) - HANDSHAKE_HEAD_BYTES);
    slice.bytes.iov_base = sent->bytes ? sent->bytes + sent->taken : NULL;
    return slice;
}

/* Bytes for which there is no memory count as lost on the way. */
bool initial_take_slice(struct initial *initial, const struct slice *slice)
{
    bool acknowledges = slice->have > initial->sent.taken && slice->have <= initial->sent.length;
    if (acknowledges)
        initial->sent.taken = slice->have;
    bool follows = slice->offset == initial->received.length && slice->bytes.iov_len;
    return (follows && append(&initial->received, slice->bytes.iov_base, slice->bytes.iov_len)) ||
           acknowledges;
}

size_t initial_ask(struct initial *initial, nanos now, struct slice *slice)
{
    *slice = next_slice(initial, initial->mtu);
    memcpy(slice->cookie, initial->cookie, COOKIE_BYTES);
    initial->asking_since = MIN(initial->asking_since, now);
    initial->due = now + MIN(FIRST_RETRY << MIN(initial->tries, DOUBLINGS_MAX), RETRY_MOST);
    initial->tries++;
    return initial->has_cookie ? MIN(QUESTION_BYTES, initial->mtu) : 0;
}

/* A later cookie takes the place of one that has expired, and goes with the next repeat. */
void initial_take_cookie(struct initial *initial, const struct slice *slice)
{
    memcpy(initial->cookie, slice->cookie, COOKIE_BYTES);
    if (initial->has_cookie)
        return;
    initial->has_cookie = true;
    initial->mtu = MIN(initial->mtu, slice->mtu);
    ask_afresh(initial);
}

void initial_take_answer(struct initial *initial, const struct slice *slice)
{
    if (!initial->has_cookie || (initial->token && slice->token != initial->token))
        return;
    initial->token = slice->token;
    size_t had = initial->received.length;
    if (!initial_take_slice(initial, slice))
        return;
    initial->promised = MAX(initial->promised, slice->total);
    if (initial->received.length > had && initial->sent.taken == initial->sent.length)
        initial->awaits_reply = false;
    ask_afresh(initial);
}

bool initial_answer(const struct initial *initial, size_t length, struct slice *slice)
{
    *slice = next_slice(initial, length);
    return slice->offset + slice->bytes.iov_len == slice->total;
}
