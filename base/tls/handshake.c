#include "base/tls/handshake.h"

#include "base/compiler.h"
#include "base/tls/key_exchange.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>

#define CIPHER_NAME "TLS_AES_128_GCM_SHA256"
static const unsigned char CIPHER_ID[] = {0x13, 0x01};
static const unsigned char IDENTITY[] = "railhead";

/* OpenSSL's name for a strength of 128 bits, which the cipher and the group have. */
enum { SECURITY_LEVEL = 3 };

struct tls_handshake {
    SSL *ssl;
    BIO_METHOD *method;
    uint8_t secret[TLS_SECRET_BYTES];
    struct record_io *io;
    struct iovec unread; /* of the record that libssl has begun */
    struct traffic_key *keys;
};

/* ---- Secrets in, and secrets out ---- */

static SSL_SESSION *session_from_secret(SSL *ssl)
{
    const struct tls_handshake *handshake = SSL_get_app_data(ssl);
    SSL_SESSION *session = SSL_SESSION_new();
    if (session && SSL_SESSION_set1_master_key(session, handshake->secret, sizeof handshake->secret) &&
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

/* The key log is how libssl gives these out. Each line is a label, the dialler's nonce, and the secret. */
static void take_traffic_secret(const SSL *ssl, const char *line)
{
    const struct tls_handshake *handshake = SSL_get_app_data(ssl);
    bool servers = !strncmp(line, "SERVER_TRAFFIC_SECRET_0 ", strlen("SERVER_TRAFFIC_SECRET_0 "));
    bool clients = !strncmp(line, "CLIENT_TRAFFIC_SECRET_0 ", strlen("CLIENT_TRAFFIC_SECRET_0 "));
    bool own = SSL_is_server(ssl) ? servers : clients;
    uint8_t secret[TRAFFIC_SECRET_BYTES];
    size_t length = 0;
    if ((servers || clients) &&
        OPENSSL_hexstr2buf_ex(secret, sizeof secret, &length, strrchr(line, ' ') + 1, 0) &&
        length == sizeof secret)
        traffic_key_set(&handshake->keys[own ? KEY_OUT : KEY_IN], secret, own);
    explicit_bzero(secret, sizeof secret);
}

/* All is spelt out, since the system's openssl.cnf has had its say. Without tickets, libssl seals no record
 * of its own under the traffic keys. */
struct tls_rules *tls_rules_new(void)
{
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
        !SSL_CTX_set_max_proto_version(context, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(context, CIPHER_NAME) ||
        !SSL_CTX_set1_groups_list(context, KEY_EXCHANGE_GROUP)) {
        SSL_CTX_free(context);
        ERR_clear_error();
        return NULL;
    }
    SSL_CTX_clear_options(context,
                          SSL_OP_ALLOW_NO_DHE_KEX | SSL_OP_ENABLE_MIDDLEBOX_COMPAT | SSL_OP_NO_TLSv1_3);
    SSL_CTX_set_verify(context, SSL_VERIFY_NONE, NULL);
    SSL_CTX_set_security_level(context, SECURITY_LEVEL);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_psk_use_session_callback(context, offer_secret);
    SSL_CTX_set_psk_find_session_callback(context, find_secret);
    SSL_CTX_set_keylog_callback(context, take_traffic_secret);
    return (struct tls_rules *)context;
}

void tls_rules_free(struct tls_rules *rules)
{
    SSL_CTX_free((SSL_CTX *)rules);
}

/* ---- The records, as a BIO ---- */

static int give(BIO *bio, char *bytes, size_t capacity, size_t *length)
{
    struct tls_handshake *handshake = BIO_get_data(bio);
    struct iovec *unread = &handshake->unread;
    BIO_clear_retry_flags(bio);
    if (!unread->iov_len)
        *unread = record_io_take(handshake->io);
    *length = MIN(capacity, unread->iov_len);
    if (!*length) {
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(bytes, unread->iov_base, *length);
    *unread = (struct iovec){(uint8_t *)unread->iov_base + *length, unread->iov_len - *length};
    return 1;
}

static int take(BIO *bio, const char *bytes, size_t length, size_t *taken)
{
    const struct tls_handshake *handshake = BIO_get_data(bio);
    uint8_t *room = record_io_room(handshake->io, length);
    if (!room)
        return 0;
    memcpy(room, bytes, length);
    handshake->io->out.end += length;
    *taken = length;
    return 1;
}

static long control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio;
    (void)number;
    (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static bool attach_records(struct tls_handshake *handshake)
{
    handshake->method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "records");
    if (!handshake->method)
        return false;
    BIO_meth_set_read_ex(handshake->method, give);
    BIO_meth_set_write_ex(handshake->method, take);
    BIO_meth_set_ctrl(handshake->method, control);
    BIO *bio = BIO_new(handshake->method);
    if (!bio)
        return false;
    BIO_set_data(bio, handshake);
    SSL_set_bio(handshake->ssl, bio, bio);
    return true;
}

/* ---- The handshake ---- */

struct tls_handshake *tls_handshake_new(struct tls_rules *rules, const uint8_t secret[TLS_SECRET_BYTES],
                                        bool dialler, struct record_io *io, struct traffic_key keys[2])
{
    struct tls_handshake *handshake = malloc(sizeof *handshake);
    if (!handshake)
        return NULL;
    *handshake = (struct tls_handshake){.ssl = SSL_new((SSL_CTX *)rules), .io = io, .keys = keys};
    if (!handshake->ssl || !SSL_set_app_data(handshake->ssl, handshake) || !attach_records(handshake)) {
        tls_handshake_free(handshake);
        return NULL;
    }
    memcpy(handshake->secret, secret, sizeof handshake->secret);
    if (dialler)
        SSL_set_connect_state(handshake->ssl);
    else
        SSL_set_accept_state(handshake->ssl);
    return handshake;
}

void tls_handshake_free(struct tls_handshake *handshake)
{
    if (!handshake)
        return;
    SSL_free(handshake->ssl);
    BIO_meth_free(handshake->method);
    ERR_clear_error();
    explicit_bzero(handshake->secret, sizeof handshake->secret);
    free(handshake);
}

/* libssl is content with a callee that passes over the secret and shows any certificate instead. */
static int conclude(const struct tls_handshake *handshake)
{
    if (!SSL_session_reused(handshake->ssl))
        return -EPROTO;
    return handshake->keys[KEY_OUT].cipher && handshake->keys[KEY_IN].cipher ? 0 : -ENOMEM;
}

int tls_handshake_go_on(struct tls_handshake *handshake)
{
    for (;;) {
        ERR_clear_error(); /* SSL_get_error() would take an earlier error of this thread for its own */
        int result = SSL_do_handshake(handshake->ssl);
        if (result != 1 && SSL_get_error(handshake->ssl, result) != SSL_ERROR_WANT_READ)
            return -EPROTO;

        /* Each flight is small and goes into an empty buffer, so a short write is a failure. */
        int error = record_io_send(handshake->io);
        if (error)
            return error == -EAGAIN ? -ENOBUFS : error;
        if (result == 1)
            return conclude(handshake);
        ssize_t moved = record_io_receive(handshake->io);
        if (moved <= 0)
            return moved ? (int)moved : -ECONNRESET;
    }
}
