#include "oob/transport/datagram/initial.h"

#include "base/compiler.h"

#include <errno.h>
#include <stdlib.h>

#define FIRST_RETRY (40 * MILLISECOND)
#define RETRY_MOST (250 * MILLISECOND)

enum { QUESTION_BYTES = 512, DOUBLINGS_MAX = 4 };

void opening_init(struct opening *opening, size_t mtu, uint32_t token)
{
    *opening = (struct opening){.mtu = mtu, .token = token, .asking_since = NEVER};
}

void opening_free(struct opening *opening)
{
    free(opening->sent.bytes);
    free(opening->received.bytes);
    opening->sent = (struct opening_bytes){0};
    opening->received = (struct opening_bytes){0};
}

static bool append(struct opening_bytes *to, const void *bytes, size_t length)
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
static void ask_afresh(struct opening *opening)
{
    bool missing = opening->awaits_reply || opening->received.length < opening->promised;
    opening->due = missing ? 0 : NEVER;
    opening->asking_since = NEVER;
    opening->tries = 0;
}

ssize_t opening_write(struct opening *opening, const void *bytes, size_t length)
{
    if (!append(&opening->sent, bytes, length))
        return -ENOMEM;
    opening->awaits_reply = true;
    ask_afresh(opening);
    return (ssize_t)length;
}

ssize_t opening_read(struct opening *opening, void *bytes, size_t capacity)
{
    struct opening_bytes *received = &opening->received;
    size_t length = MIN(capacity, received->length - received->taken);
    if (!length)
        return -EAGAIN;
    memcpy(bytes, received->bytes + received->taken, length);
    received->taken += length;
    return (ssize_t)length;
}

/* For a datagram of at most `length`. */
static struct slice next_slice(const struct opening *opening, size_t length)
{
    const struct opening_bytes *sent = &opening->sent;
    struct slice slice = {.mtu = (uint16_t)opening->mtu,
                          .token = opening->token,
                          .have = (uint16_t)opening->received.length,
                          .total = (uint16_t)sent->length,
                          .offset = (uint16_t)sent->taken};
    slice.bytes.iov_len = MIN(sent->length - sent->taken, MIN(length, opening->mtu) - GREETING_HEAD_BYTES);
    slice.bytes.iov_base = sent->bytes ? sent->bytes + sent->taken : NULL;
    return slice;
}

/* Returns whether it told anything new. Bytes for which there is no memory count as lost on the way. */
static bool take_slice(struct opening *opening, const struct slice *slice)
{
    bool acknowledges = slice->have > opening->sent.taken && slice->have <= opening->sent.length;
    if (acknowledges)
        opening->sent.taken = slice->have;
    bool follows = slice->offset == opening->received.length && slice->bytes.iov_len;
    return (follows && append(&opening->received, slice->bytes.iov_base, slice->bytes.iov_len)) ||
           acknowledges;
}

size_t opening_ask(struct opening *opening, nanos now, struct slice *slice)
{
    *slice = next_slice(opening, opening->mtu);
    memcpy(slice->cookie, opening->cookie, COOKIE_BYTES);
    opening->asking_since = MIN(opening->asking_since, now);
    opening->due = now + MIN(FIRST_RETRY << MIN(opening->tries, DOUBLINGS_MAX), RETRY_MOST);
    opening->tries++;
    return opening->has_cookie ? MIN(QUESTION_BYTES, opening->mtu) : 0;
}

/* A later cookie takes the place of one that has expired, and goes with the next repeat. */
void opening_take_cookie(struct opening *opening, const struct slice *slice)
{
    memcpy(opening->cookie, slice->cookie, COOKIE_BYTES);
    if (opening->has_cookie)
        return;
    opening->has_cookie = true;
    opening->mtu = MIN(opening->mtu, slice->mtu);
    ask_afresh(opening);
}

void opening_take_answer(struct opening *opening, const struct slice *slice)
{
    if (!opening->has_cookie || (opening->token && slice->token != opening->token))
        return;
    opening->token = slice->token;
    size_t had = opening->received.length;
    if (!take_slice(opening, slice))
        return;
    opening->promised = MAX(opening->promised, slice->total);
    if (opening->received.length > had && opening->sent.taken == opening->sent.length)
        opening->awaits_reply = false;
    ask_afresh(opening);
}

void opening_take_question(struct opening *opening, const struct slice *slice)
{
    take_slice(opening, slice);
}

bool opening_answer(const struct opening *opening, size_t length, struct slice *slice)
{
    *slice = next_slice(opening, length);
    return slice->offset + slice->bytes.iov_len == slice->total;
}
