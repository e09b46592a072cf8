#include "base/tls/traffic_key.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <openssl/ssl3.h>
#include <string.h>

enum { KEY_BYTES = 16, TAG_BYTES = 16 };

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

/* The header is authenticated, and the `length` bytes after it are also encrypted. */
static bool run_cipher(struct traffic_key *key, uint8_t *record, size_t length)
{
    uint8_t nonce[TRAFFIC_IV_BYTES];
    memcpy(nonce, key->iv, sizeof nonce);
    for (size_t i = 0; i < sizeof key->sequence; i++)
        nonce[sizeof nonce - 1 - i] ^= (uint8_t)(key->sequence >> 8 * i);
    key->sequence++;
    int done;
    return EVP_CipherInit_ex2(key->cipher, NULL, NULL, nonce, key->seals, NULL) &&
           EVP_CipherUpdate(key->cipher, NULL, &done, record, RECORD_HEADER) &&
           EVP_CipherUpdate(key->cipher, record + RECORD_HEADER, &done, record + RECORD_HEADER, (int)length);
}

bool traffic_key_seal(struct traffic_key *key, uint8_t *record, struct content content)
{
    size_t body = content.length + RECORD_TRAILER;
    const uint8_t header[RECORD_HEADER] = {SSL3_RT_APPLICATION_DATA, 3, 3, (uint8_t)(body >> 8),
                                           (uint8_t)body};
    memcpy(record, header, sizeof header);
    record[RECORD_HEADER + content.length] = content.type;
    uint8_t *tag = record + RECORD_HEADER + body - TAG_BYTES;
    int done;
    return run_cipher(key, record, body - TAG_BYTES) && EVP_CipherFinal_ex(key->cipher, tag, &done) &&
           EVP_CIPHER_CTX_ctrl(key->cipher, EVP_CTRL_AEAD_GET_TAG, TAG_BYTES, tag) == 1;
}

bool traffic_key_open(struct traffic_key *key, uint8_t *record, size_t length, struct content *content)
{
    if (length < RECORD_HEADER + RECORD_TRAILER)
        return false;
    uint8_t *tag = record + length - TAG_BYTES;
    size_t inner = length - RECORD_HEADER - TAG_BYTES;
    int done;
    if (!run_cipher(key, record, inner) ||
        EVP_CIPHER_CTX_ctrl(key->cipher, EVP_CTRL_AEAD_SET_TAG, TAG_BYTES, tag) != 1 ||
        EVP_CipherFinal_ex(key->cipher, tag, &done) != 1)
        return false;

    /* Zeros after the type are padding. */
    while (inner > 1 && !record[RECORD_HEADER + inner - 1])
        inner--;
    *content = (struct content){record[RECORD_HEADER + inner - 1], inner - 1};
    return true;
}
