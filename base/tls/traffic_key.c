#include "base/tls/traffic_key.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <openssl/ssl3.h>
#include <string.h>

enum {
    KEY_BYTES = 16,
    TAG_BYTES = 16,
    COPIED_PIECE = 1024 /* a shorter one costs less to copy than to pass */
};

/* HKDF-Expand-Label, with no context. */
static bool expand(const struct traffic_key *key, const char *label, uint8_t *bytes, size_t length)
{
    const OSSL_PARAM choices[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_MODE, "EXPAND_ONLY", 0),
        OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, "SHA256", 0),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_KEY, (void *)key->secret, sizeof key->secret),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_PREFIX, "tls13 ", strlen("tls13 ")),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_LABEL, (void *)label, strlen(label)),
        OSSL_PARAM_construct_end(),
    };
    EVP_KDF *function = EVP_KDF_fetch(NULL, OSSL_KDF_NAME_TLS1_3_KDF, NULL);
    EVP_KDF_CTX *context = function ? EVP_KDF_CTX_new(function) : NULL;
    bool derived = context && EVP_KDF_derive(context, bytes, length, choices) == 1;
    EVP_KDF_CTX_free(context);
    EVP_KDF_free(function);
    return derived;
}

bool traffic_key_set(struct traffic_key *key, const uint8_t secret[TRAFFIC_SECRET_BYTES], bool seals)
{
    traffic_key_free(key);
    key->seals = seals;
    memcpy(key->secret, secret, sizeof key->secret);
    key->cipher = EVP_CIPHER_CTX_new();
    uint8_t bytes[KEY_BYTES];
    bool set = key->cipher && expand(key, "key", bytes, sizeof bytes) &&
               expand(key, "iv", key->iv, sizeof key->iv) &&
               EVP_CipherInit_ex2(key->cipher, EVP_aes_128_gcm(), bytes, NULL, seals, NULL);
    explicit_bzero(bytes, sizeof bytes);
    if (!set)
        traffic_key_free(key);
    return set;
}

bool traffic_key_update(struct traffic_key *key)
{
    uint8_t next[TRAFFIC_SECRET_BYTES];
    bool updated = expand(key, "traffic upd", next, sizeof next) && traffic_key_set(key, next, key->seals);
    explicit_bzero(next, sizeof next);
    return updated;
}

void traffic_key_free(struct traffic_key *key)
{
    EVP_CIPHER_CTX_free(key->cipher);
    explicit_bzero(key, sizeof *key);
}

/* The header is authenticated, and not encrypted. */
static bool begin_record(struct traffic_key *key, const uint8_t *record)
{
    uint8_t nonce[TRAFFIC_IV_BYTES];
    memcpy(nonce, key->iv, sizeof nonce);
    for (size_t i = 0; i < sizeof key->sequence; i++)
        nonce[sizeof nonce - 1 - i] ^= (uint8_t)(key->sequence >> 8 * i);
    key->sequence++;
    int done;
    return EVP_CipherInit_ex2(key->cipher, NULL, NULL, nonce, key->seals, NULL) &&
           EVP_CipherUpdate(key->cipher, NULL, &done, record, RECORD_HEADER);
}

static bool run_cipher(struct traffic_key *key, uint8_t *to, const uint8_t *from, size_t length)
{
    int done;
    return !length || EVP_CipherUpdate(key->cipher, to, &done, from, (int)length);
}

bool traffic_key_seal(struct traffic_key *key, uint8_t *record, struct content content, struct iov_iter *from)
{
    size_t body = content.length + RECORD_TRAILER;
    const uint8_t header[RECORD_HEADER] = {SSL3_RT_APPLICATION_DATA, 3, 3, (uint8_t)(body >> 8),
                                           (uint8_t)body};
    memcpy(record, header, sizeof header);
    bool good = begin_record(key, record);
    uint8_t *plain = record + RECORD_HEADER; /* from here to `at`, bytes are copied and not yet encrypted */
    uint8_t *at = plain;
    for (const uint8_t *end = at + content.length; at < end;) {
        struct iovec piece = iov_iter_take(from, (size_t)(end - at));
        if (piece.iov_len < COPIED_PIECE) {
            memcpy(at, piece.iov_base, piece.iov_len);
        } else {
            good = good && run_cipher(key, plain, plain, (size_t)(at - plain)) &&
                   run_cipher(key, at, piece.iov_base, piece.iov_len);
            plain = at + piece.iov_len;
        }
        at += piece.iov_len;
    }
    *at++ = content.type;
    int done;
    return good && run_cipher(key, plain, plain, (size_t)(at - plain)) &&
           EVP_CipherFinal_ex(key->cipher, at, &done) &&
           EVP_CIPHER_CTX_ctrl(key->cipher, EVP_CTRL_AEAD_GET_TAG, TAG_BYTES, at) == 1;
}

bool traffic_key_open(struct traffic_key *key, uint8_t *record, size_t length, uint8_t *to,
                      struct content *content)
{
    if (length < RECORD_HEADER + RECORD_TRAILER)
        return false;
    uint8_t *body = record + RECORD_HEADER;
    size_t count = length - RECORD_HEADER - RECORD_TRAILER;
    size_t apart = to == body ? 0 : count;
    uint8_t *tag = body + count + 1;
    int done;
    if (!begin_record(key, record) || !run_cipher(key, to, body, apart) ||
        !run_cipher(key, body + apart, body + apart, count + 1 - apart) ||
        EVP_CIPHER_CTX_ctrl(key->cipher, EVP_CTRL_AEAD_SET_TAG, TAG_BYTES, tag) != 1 ||
        EVP_CipherFinal_ex(key->cipher, tag, &done) != 1) {
        explicit_bzero(to, count);
        return false;
    }

    /* Zeros after the type are padding. */
    uint8_t type = body[count];
    while (count && !type)
        type = to[--count];
    *content = (struct content){type, count};
    return true;
}
