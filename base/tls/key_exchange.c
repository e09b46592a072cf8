#include "base/tls/key_exchange.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <string.h>

struct key_pair *key_pair_new(uint8_t public_key[PUBLIC_KEY_BYTES])
{
    EVP_PKEY *pair = EVP_PKEY_Q_keygen(NULL, NULL, "EC", KEY_EXCHANGE_GROUP);
    size_t length = 0;
    if (pair &&
        EVP_PKEY_get_octet_string_param(pair, OSSL_PKEY_PARAM_ENCODED_PUBLIC_KEY, public_key,
                                        PUBLIC_KEY_BYTES, &length) &&
        length == PUBLIC_KEY_BYTES)
        return (struct key_pair *)pair;
    EVP_PKEY_free(pair);
    ERR_clear_error();
    return NULL;
}

void key_pair_free(struct key_pair *pair)
{
    EVP_PKEY_free((EVP_PKEY *)pair);
}

/* Decoding a point checks that it is on the curve, and on this one that is all there is to check. */
static bool agree(EVP_PKEY *own, const uint8_t *encoded, uint8_t point[SHARED_SECRET_BYTES])
{
    EVP_PKEY *other = EVP_PKEY_new();
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(NULL, own, NULL);
    size_t length = SHARED_SECRET_BYTES;
    bool agreed = other && context && EVP_PKEY_copy_parameters(other, own) > 0 &&
                  EVP_PKEY_set1_encoded_public_key(other, encoded, PUBLIC_KEY_BYTES) > 0 &&
                  EVP_PKEY_derive_init(context) > 0 && EVP_PKEY_derive_set_peer_ex(context, other, 0) > 0 &&
                  EVP_PKEY_derive(context, point, &length) > 0 && length == SHARED_SECRET_BYTES;
    EVP_PKEY_CTX_free(context);
    EVP_PKEY_free(other);
    return agreed;
}

/* A coordinate is not uniformly random, so it is hashed. */
bool key_pair_derive(struct key_pair *pair, const uint8_t other[PUBLIC_KEY_BYTES],
                     uint8_t secret[SHARED_SECRET_BYTES])
{
    uint8_t point[SHARED_SECRET_BYTES];
    bool derived = agree((EVP_PKEY *)pair, other, point) &&
                   EVP_Digest(point, sizeof point, secret, NULL, EVP_sha256(), NULL);
    explicit_bzero(point, sizeof point);
    if (!derived)
        ERR_clear_error();
    return derived;
}
