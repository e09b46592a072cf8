#include "oob/transport/datagram/seal.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

/* AES-GCM is good for 2^24 messages under one key (RFC 8446, 5.5), so each epoch has its own. */
enum { NONCE_BYTES = 12, REMEMBERED = 64, EPOCH_SHIFT = 20 };

static bool init_mac(struct seal *seal)
{
    EVP_MAC *hmac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    seal->mac = hmac ? EVP_MAC_CTX_new(hmac) : NULL;
    EVP_MAC_free(hmac);
    OSSL_PARAM digest[] = {OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, "SHA256", 0),
                           OSSL_PARAM_construct_end()};
    return seal->mac && EVP_MAC_CTX_set_params(seal->mac, digest);
}

static bool init_cipher(struct seal *seal)
{
    seal->cipher = EVP_CIPHER_CTX_new();
    return seal->cipher && EVP_CipherInit_ex2(seal->cipher, EVP_aes_256_gcm(), NULL, NULL, 1, NULL);
}

bool seal_init(struct seal *seal, const struct seal_keys *keys, bool dialler)
{
    *seal = (struct seal){.keys = *keys, .dialler = dialler};
    return keys->encrypt ? init_cipher(seal) : init_mac(seal);
}

void seal_free(struct seal *seal)
{
    EVP_MAC_CTX_free(seal->mac);
    EVP_CIPHER_CTX_free(seal->cipher);
    OPENSSL_cleanse(seal, sizeof *seal);
}

static const uint8_t *key_for(const struct seal *seal, bool sending)
{
    return sending == seal->dialler ? seal->keys.of_dialler : seal->keys.of_callee;
}

/* Writes or checks the tag that follows `length` bytes, as does run_cipher(). */
static bool run_mac(struct seal *seal, bool sending, uint8_t *datagram, size_t length)
{
    uint8_t mac[EVP_MAX_MD_SIZE];
    size_t made = 0;
    if (!EVP_MAC_init(seal->mac, key_for(seal, sending), SEAL_KEY_BYTES, NULL) ||
        !EVP_MAC_update(seal->mac, datagram, length) || !EVP_MAC_final(seal->mac, mac, &made, sizeof mac))
        return false;
    if (sending)
        memcpy(datagram + length, mac, TAG_BYTES);
    return sending || !CRYPTO_memcmp(datagram + length, mac, TAG_BYTES);
}

/* NULL if memory ran out. */
static const uint8_t *key_of_epoch(struct seal *seal, bool sending, uint64_t epoch)
{
    struct epoch_key *key = &seal->epoch_keys[sending];
    if (key->made && key->epoch == epoch)
        return key->bytes;
    uint64_t text = htole64(epoch);
    key->epoch = epoch;
    key->made = HMAC(EVP_sha256(), key_for(seal, sending), SEAL_KEY_BYTES, (const uint8_t *)&text,
                     sizeof text, key->bytes, NULL);
    return key->made ? key->bytes : NULL;
}

static bool run_cipher(struct seal *seal, bool sending, uint64_t number, uint8_t *datagram, size_t length)
{
    uint8_t nonce[NONCE_BYTES] = {0};
    struct cursor cursor = cursor_over(nonce, sizeof nonce);
    cursor_put(&cursor, number, 8);

    EVP_CIPHER_CTX *cipher = seal->cipher;
    uint8_t *contents = datagram + SEALED_HEAD_BYTES;
    uint8_t *tag = datagram + length;
    int made = 0;
    const uint8_t *key = key_of_epoch(seal, sending, number >> EPOCH_SHIFT);
    return key && EVP_CipherInit_ex2(cipher, NULL, key, nonce, sending, NULL) &&
           EVP_CipherUpdate(cipher, NULL, &made, datagram, SEALED_HEAD_BYTES) &&
           EVP_CipherUpdate(cipher, contents, &made, contents, (int)(tag - contents)) &&
           (sending || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, TAG_BYTES, tag) > 0) &&
           EVP_CipherFinal_ex(cipher, tag, &made) &&
           (!sending || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, TAG_BYTES, tag) > 0);
}

static bool run(struct seal *seal, bool sending, uint64_t number, uint8_t *datagram, size_t length)
{
    return seal->cipher ? run_cipher(seal, sending, number, datagram, length - TAG_BYTES)
                        : run_mac(seal, sending, datagram, length - TAG_BYTES);
}

bool seal_close(struct seal *seal, uint64_t number, uint8_t *datagram, size_t length)
{
    return run(seal, true, number, datagram, length);
}

static bool is_fresh(const struct seal *seal, uint64_t number)
{
    uint64_t age = seal->highest - number;
    return number > seal->highest || (age < REMEMBERED && !(seal->seen >> age & 1));
}

static void remember(struct seal *seal, uint64_t number)
{
    if (number > seal->highest) {
        uint64_t step = number - seal->highest;
        seal->seen = step < REMEMBERED ? seal->seen << step : 0;
        seal->highest = number;
    }
    seal->seen |= (uint64_t)1 << (seal->highest - number);
}

bool seal_open(struct seal *seal, uint64_t number, uint8_t *datagram, size_t length)
{
    if (!is_fresh(seal, number) || !run(seal, false, number, datagram, length))
        return false;
    remember(seal, number);
    return true;
}
