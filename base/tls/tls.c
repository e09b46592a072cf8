#include "base/tls/tls.h"

#include "base/compiler.h"
#include "base/containers/iov_iter.h"
#include "base/tls/handshake.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl3.h>
#include <stdlib.h>
#include <string.h>

/* The one handshake message that a Railhead process sends later on. It asks for no update in return. */
static const uint8_t KEY_UPDATE[] = {SSL3_MT_KEY_UPDATE, 0, 0, 1, 0};

enum {
    DIRECT_LEAST = 1024,
    FIRST_BATCH = 2 * RECORD_CONTENT_MAX, /* short, so that the other end decrypts while this one encrypts */
};

struct tls {
    struct tls_handshake *handshake; /* NULL once the handshake has ended well */
    struct record_io io;
    struct traffic_key keys[2];
    struct iovec unread; /* of the record that was opened last */
    bool allows_unchecked;
    bool owes_byte; /* see tls_write() */
    int read_error; /* these are negated, and for good */
    int write_error;
};

struct tls *tls_new(struct tls_rules *rules, int fd, const uint8_t secret[TLS_SECRET_BYTES], bool dialler)
{
    struct tls *tls = malloc(sizeof *tls);
    if (!tls)
        return NULL;
    *tls = (struct tls){.io.fd = fd, .read_error = -ENOTCONN, .write_error = -ENOTCONN};
    tls->handshake = tls_handshake_new(rules, secret, dialler, &tls->io, tls->keys);
    if (tls->handshake)
        return tls;
    free(tls);
    return NULL;
}

void tls_free(struct tls *tls)
{
    if (!tls)
        return;
    tls_handshake_free(tls->handshake);
    record_io_free(&tls->io);
    traffic_key_free(&tls->keys[KEY_OUT]);
    traffic_key_free(&tls->keys[KEY_IN]);
    free(tls);
}

int tls_handshake_step(struct tls *tls)
{
    int error = tls_handshake_go_on(tls->handshake);
    if (error)
        return error;
    tls_handshake_free(tls->handshake);
    tls->handshake = NULL;
    tls->read_error = 0;
    tls->write_error = 0;
    return 0;
}

void tls_share_buffers(struct tls *tls, struct record_spares *spares)
{
    tls->io.spares = spares;
}

void tls_allow_unchecked(struct tls *tls, bool allowed)
{
    tls->allows_unchecked = allowed;
}

static void rest(struct tls *tls)
{
    if (!tls->unread.iov_len)
        record_io_trim(&tls->io);
}

/* ---- Reading ---- */

bool tls_holds_input(const struct tls *tls)
{
    return !tls->handshake && (tls->unread.iov_len || tls->read_error || record_io_have_whole(&tls->io));
}

/* Where the caller allows it, a long record is decrypted straight into the next piece. */
static uint8_t *destination(const struct tls *tls, struct iovec record, struct iov_iter to)
{
    size_t length = record.iov_len - MIN(record.iov_len, RECORD_HEADER + RECORD_TRAILER);
    struct iovec room = iov_iter_next(&to);
    bool direct = tls->allows_unchecked && length >= DIRECT_LEAST && room.iov_len >= length;
    return direct ? room.iov_base : (uint8_t *)record.iov_base + RECORD_HEADER;
}

static int open_next(struct tls *tls, struct iov_iter *to)
{
    struct iovec record = record_io_take(&tls->io);
    uint8_t *bytes = destination(tls, record, *to);
    struct content content;
    if (!traffic_key_open(&tls->keys[KEY_IN], record.iov_base, record.iov_len, bytes, &content)) {
        ERR_clear_error(); /* this may be the application's thread */
        return -EBADMSG;
    }
    if (content.type == SSL3_RT_APPLICATION_DATA) {
        if (bytes == (uint8_t *)record.iov_base + RECORD_HEADER)
            tls->unread = (struct iovec){bytes, content.length};
        else
            iov_iter_take(to, content.length);
        return 0;
    }
    if (content.type != SSL3_RT_HANDSHAKE || content.length != sizeof KEY_UPDATE ||
        memcmp(bytes, KEY_UPDATE, sizeof KEY_UPDATE) != 0)
        return -EPROTO;
    return traffic_key_update(&tls->keys[KEY_IN]) ? 0 : -ENOMEM;
}

static void unseal(struct tls *tls, struct iov_iter *to)
{
    if (!tls->unread.iov_len)
        tls->read_error = open_next(tls, to);
    size_t length = MIN(to->left, tls->unread.iov_len);
    iov_iter_write(to, tls->unread.iov_base, length);
    tls->unread = (struct iovec){iov_offset(tls->unread.iov_base, length), tls->unread.iov_len - length};
}

ssize_t tls_read(struct tls *tls, const struct iovec *pieces, size_t count)
{
    struct iov_iter to = iov_iter_over(pieces, count);
    size_t room = to.left;
    ssize_t outcome = -EAGAIN;
    for (bool drained = false; to.left && !tls->read_error;) {
        if (tls_holds_input(tls)) {
            unseal(tls, &to);
            continue;
        }
        outcome = drained ? -EAGAIN : record_io_receive(&tls->io);
        if (outcome < 0 && outcome != -EAGAIN)
            tls->read_error = (int)outcome;
        if (outcome <= 0)
            break;
        drained = record_io_drained_socket(&tls->io);
    }
    rest(tls);
    if (to.left < room)
        return (ssize_t)(room - to.left);
    return tls->read_error ? tls->read_error : outcome;
}

/* ---- Writing ---- */

/* Makes one record of as much as fits. */
static bool seal(struct tls *tls, uint8_t type, struct iov_iter *from)
{
    size_t length = MIN(from->left, (size_t)RECORD_CONTENT_MAX);
    uint8_t *record = record_io_room(&tls->io, RECORD_HEADER + length + RECORD_TRAILER);
    if (!record)
        return false;
    if (!traffic_key_seal(&tls->keys[KEY_OUT], record, (struct content){type, length}, from))
        return false;
    tls->io.out.end += RECORD_HEADER + length + RECORD_TRAILER;
    return true;
}

static bool update_key_if_due(struct tls *tls)
{
    if (tls->keys[KEY_OUT].sequence < RECORDS_PER_KEY)
        return true;
    const struct iovec message = {(void *)KEY_UPDATE, sizeof KEY_UPDATE};
    struct iov_iter from = iov_iter_over(&message, 1);
    return seal(tls, SSL3_RT_HANDSHAKE, &from) && traffic_key_update(&tls->keys[KEY_OUT]);
}

static int seal_batch(struct tls *tls, struct iov_iter *from, size_t most)
{
    while (from->left && tls->io.out.end < most)
        if (!update_key_if_due(tls) || !seal(tls, SSL3_RT_APPLICATION_DATA, from))
            return -ENOMEM;
    return record_io_send(&tls->io);
}

/* While records wait for room, the last byte in them is not counted as written. So the caller waits for room
 * and comes back, as after any short write, and needs no call to flush. */
ssize_t tls_write(struct tls *tls, const struct iovec *pieces, size_t count)
{
    struct iov_iter from = iov_iter_over(pieces, count);
    size_t length = from.left;
    if (!length)
        return 0;
    int error = tls->write_error ? tls->write_error : record_io_send(&tls->io);
    if (!error && tls->owes_byte)
        iov_iter_take(&from, 1);
    size_t written = length - from.left;
    for (size_t batch = FIRST_BATCH; !error && from.left; batch = MIN(2 * batch, RECORD_IO_BATCH)) {
        error = seal_batch(tls, &from, batch);
        if (!error || error == -EAGAIN)
            written = length - from.left - (error != 0);
    }
    if (error != -EAGAIN)
        tls->write_error = error;
    if (from.left < length)
        tls->owes_byte = written < length - from.left;
    rest(tls);
    return written ? (ssize_t)written : error;
}
