#include "base/tls.h"

#include "base/compiler.h"
#include "base/records.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>

#define CIPHER_NAME "TLS_AES_128_GCM_SHA256"
static const unsigned char CIPHER_ID[] = {0x13, 0x01};
static const unsigned char IDENTITY[] = "railhead";

enum {
    RECORD_BYTES = SSL3_RT_MAX_PLAIN_LENGTH,
    RECORDS_PER_KEY = 1 << 16, /* AES-GCM is good for 2^24 (RFC 8446, 5.5), and OpenSSL does not count */
};

struct tls {
    SSL *ssl;
    struct records records;
    uint8_t secret[TLS_SECRET_BYTES]; /* until the handshake ends */
    bool keeps_buffers;
    unsigned sealed; /* records, under the present key */
    bool owes_byte;  /* see tls_write() */
    int read_error;  /* these are negated, and for good */
    int write_error;
};

/* ---- The handshake ---- */

static SSL_SESSION *session_from_secret(SSL *ssl)
{
    const struct tls *tls = SSL_get_app_data(ssl);
    SSL_SESSION *session = SSL_SESSION_new();
    if (session && SSL_SESSION_set1_master_key(session, tls->secret, sizeof tls->secret) &&
        SSL_SESSION_set_cipher(session, SSL_CIPHER_find(ssl, CIPHER_ID)) &&
        SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION))
        return session;
    SSL_SESSION_free(session);
    return NULL;
}

static int offer_secret(SSL *ssl, const EVP_MD *digest, const unsigned char **identity, size_t *length,
                        SSL_SESSION **session)
{
    (void)digest;
    *identity = IDENTITY;
    *length = sizeof IDENTITY - 1;
    *session = session_from_secret(ssl);
    return *session != NULL;
}

static int find_secret(SSL *ssl, const unsigned char *identity, size_t length, SSL_SESSION **session)
{
    (void)identity;
    (void)length;
    *session = session_from_secret(ssl);
    return *session != NULL;
}

/* All is spelt out, since the system's openssl.cnf has had its say. */
struct tls_rules *tls_rules_new(void)
{
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
        !SSL_CTX_set_max_proto_version(context, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(context, CIPHER_NAME)) {
        SSL_CTX_free(context);
        ERR_clear_error();
        return NULL;
    }
    SSL_CTX_clear_options(context, SSL_OP_ALLOW_NO_DHE_KEX | SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_psk_use_session_callback(context, offer_secret);
    SSL_CTX_set_psk_find_session_callback(context, find_secret);
    return (struct tls_rules *)context;
}

void tls_rules_free(struct tls_rules *rules)
{
    SSL_CTX_free((SSL_CTX *)rules);
}

struct tls *tls_new(struct tls_rules *rules, int fd, const uint8_t secret[TLS_SECRET_BYTES], bool dialler)
{
    struct tls *tls = calloc(1, sizeof *tls);
    if (!tls)
        return NULL;
    tls->ssl = SSL_new((SSL_CTX *)rules);
    BIO *bio = tls->ssl && SSL_set_app_data(tls->ssl, tls) ? records_open(&tls->records, fd) : NULL;
    if (!bio) {
        tls_free(tls);
        ERR_clear_error();
        return NULL;
    }
    SSL_set_bio(tls->ssl, bio, bio);
    memcpy(tls->secret, secret, sizeof tls->secret);
    if (dialler)
        SSL_set_connect_state(tls->ssl);
    else
        SSL_set_accept_state(tls->ssl);
    return tls;
}

void tls_free(struct tls *tls)
{
    if (!tls)
        return;
    SSL_free(tls->ssl);
    records_free(&tls->records);
    explicit_bzero(tls->secret, sizeof tls->secret);
    free(tls);
}

/* After a call that failed. SSL_get_error() would need the thread's queue of errors cleared before every
 * call.
 */
static bool only_lacks_input(const struct tls *tls)
{
    if (tls->records.starved)
        return true;
    ERR_clear_error();
    return false;
}

/* OpenSSL is content with a callee that passes over the secret and shows any certificate instead. */
static int conclude(struct tls *tls)
{
    explicit_bzero(tls->secret, sizeof tls->secret);
    return SSL_session_reused(tls->ssl) ? 0 : -EPROTO;
}

int tls_shake(struct tls *tls)
{
    for (;;) {
        tls->records.starved = false;
        bool done = SSL_do_handshake(tls->ssl) == 1;
        if (!done && !only_lacks_input(tls))
            return -EPROTO;

        /* Each flight is small and goes into an empty buffer, so a short write is a failure. */
        int error = records_send(&tls->records);
        if (error)
            return error == -EAGAIN ? -ENOBUFS : error;
        if (done)
            return conclude(tls);
        ssize_t moved = records_receive(&tls->records);
        if (moved <= 0)
            return moved ? (int)moved : -ECONNRESET;
    }
}

void tls_keep_buffers(struct tls *tls)
{
    tls->keeps_buffers = true;
    SSL_clear_mode(tls->ssl, SSL_MODE_RELEASE_BUFFERS);
}

const char *tls_version(const struct tls *tls)
{
    return SSL_get_version(tls->ssl);
}

const char *tls_cipher(const struct tls *tls)
{
    return SSL_get_cipher_name(tls->ssl);
}

/* ---- Reading and writing ---- */

/* A place among the caller's pieces, and never at the end of one. */
struct place {
    const struct iovec *piece;
    const struct iovec *end;
    size_t offset;
    size_t passed;
};

static void pass(struct place *place, size_t length)
{
    place->offset += length;
    place->passed += length;
    for (; place->piece < place->end && place->offset == place->piece->iov_len; place->piece++)
        place->offset = 0;
}

static struct place first_place(const struct iovec *pieces, size_t count)
{
    struct place place = {.piece = pieces, .end = pieces + count};
    pass(&place, 0);
    return place;
}

static struct iovec rest_of_piece(const struct place *place)
{
    return (struct iovec){(uint8_t *)place->piece->iov_base + place->offset,
                          place->piece->iov_len - place->offset};
}

bool tls_holds_input(const struct tls *tls)
{
    return tls->read_error || records_have_whole(&tls->records) || SSL_pending(tls->ssl);
}

static void unseal(struct tls *tls, struct place *place)
{
    struct iovec room = rest_of_piece(place);
    size_t length = 0;
    tls->records.starved = false;
    if (SSL_read_ex(tls->ssl, room.iov_base, room.iov_len, &length))
        pass(place, length);
    else if (!only_lacks_input(tls))
        tls->read_error = -EBADMSG;
}

static void rest(struct tls *tls)
{
    if (!tls->keeps_buffers)
        records_trim(&tls->records);
}

ssize_t tls_read(struct tls *tls, const struct iovec *pieces, size_t count)
{
    struct place place = first_place(pieces, count);
    ssize_t outcome = -EAGAIN;
    for (bool drained = false; place.piece < place.end && !tls->read_error;) {
        if (tls_holds_input(tls)) {
            unseal(tls, &place);
            continue;
        }
        outcome = drained ? -EAGAIN : records_receive(&tls->records);
        if (outcome < 0 && outcome != -EAGAIN)
            tls->read_error = (int)outcome;
        if (outcome <= 0)
            break;
        drained = records_drained_socket(&tls->records);
    }
    rest(tls);
    if (place.passed)
        return (ssize_t)place.passed;
    return tls->read_error ? tls->read_error : outcome;
}

static bool seal(struct tls *tls, const void *bytes, size_t length)
{
    if (++tls->sealed % RECORDS_PER_KEY == 0 && !SSL_key_update(tls->ssl, SSL_KEY_UPDATE_NOT_REQUESTED))
        return false;
    return SSL_write_ex(tls->ssl, bytes, length, &length);
}

/* A record costs as much as copying a few KiB, so short pieces share one. */
static bool seal_gathered(struct tls *tls, struct place *place)
{
    uint8_t gathered[RECORD_BYTES];
    size_t length = 0;
    while (place->piece < place->end && length < sizeof gathered) {
        struct iovec piece = rest_of_piece(place);
        size_t step = MIN(piece.iov_len, sizeof gathered - length);
        memcpy(gathered + length, piece.iov_base, step);
        length += step;
        pass(place, step);
    }
    return seal(tls, gathered, length);
}

static bool seal_next(struct tls *tls, struct place *place)
{
    struct iovec piece = rest_of_piece(place);
    if (piece.iov_len < RECORD_BYTES && place->piece + 1 < place->end)
        return seal_gathered(tls, place);
    size_t length = MIN(piece.iov_len, (size_t)RECORD_BYTES);
    pass(place, length);
    return seal(tls, piece.iov_base, length);
}

static int seal_batch(struct tls *tls, struct place *place)
{
    while (place->piece < place->end && tls->records.out.end < RECORDS_BATCH) {
        if (!seal_next(tls, place)) {
            ERR_clear_error();
            return tls->read_error ? tls->read_error : -ENOMEM;
        }
    }
    return records_send(&tls->records);
}

/* While records wait for room, the last byte in them is not counted as written. So the caller waits for room
 * and comes back, as after any short write, and needs no call to flush. */
ssize_t tls_write(struct tls *tls, const struct iovec *pieces, size_t count)
{
    struct place place = first_place(pieces, count);
    if (place.piece == place.end)
        return 0;
    int error = tls->write_error ? tls->write_error : records_send(&tls->records);
    if (!error && tls->owes_byte)
        pass(&place, 1);
    while (!error && place.piece < place.end)
        error = seal_batch(tls, &place);
    if (error != -EAGAIN)
        tls->write_error = error;
    if (place.passed)
        tls->owes_byte = error != 0;
    rest(tls);
    size_t written = place.passed - (place.passed && error);
    return written ? (ssize_t)written : error;
}
