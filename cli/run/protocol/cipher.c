#include "cli/run/protocol/cipher.h"

#include "base/tls/traffic_key.h"

#include <event2/buffer.h>
#include <openssl/evp.h>
#include <openssl/ssl3.h>
#include <stdlib.h>
#include <string.h>

enum { RECORD_MAX = RECORD_HEADER + RECORD_CONTENT_MAX + RECORD_TRAILER };

struct cipher {
    enum cipher_end end;
    struct key_pair *pair; /* This is freed once the ends have agreed. */
    struct traffic_key sealing;
    struct traffic_key opening;
};

struct cipher *cipher_new(enum cipher_end end, uint8_t public_key[PUBLIC_KEY_BYTES])
{
    struct cipher *cipher = malloc(sizeof *cipher);
    if (!cipher)
        return NULL;
    *cipher = (struct cipher){.end = end, .pair = key_pair_new(public_key)};
    if (cipher->pair)
        return cipher;
    free(cipher);
    return NULL;
}

void cipher_free(struct cipher *cipher)
{
    if (!cipher)
        return;
    key_pair_free(cipher->pair);
    traffic_key_free(&cipher->sealing);
    traffic_key_free(&cipher->opening);
    free(cipher);
}

/* Each direction has a secret of its own, named for its sender. */
static bool set_key(struct cipher *cipher, enum cipher_end sender, const uint8_t shared[SHARED_SECRET_BYTES])
{
    const char *label = sender == CIPHER_AGENT ? "railhead agent" : "railhead launcher";
    bool seals = sender == cipher->end;
    uint8_t secret[TRAFFIC_SECRET_BYTES];
    bool set = EVP_Q_mac(NULL, "HMAC", NULL, "SHA256", NULL, shared, SHARED_SECRET_BYTES,
                         (const uint8_t *)label, strlen(label), secret, sizeof secret, NULL) &&
               traffic_key_set(seals ? &cipher->sealing : &cipher->opening, secret, seals);
    explicit_bzero(secret, sizeof secret);
    return set;
}

bool cipher_agree(struct cipher *cipher, const uint8_t other[PUBLIC_KEY_BYTES])
{
    uint8_t shared[SHARED_SECRET_BYTES];
    bool agreed = key_pair_derive(cipher->pair, other, shared) && set_key(cipher, CIPHER_LAUNCHER, shared) &&
                  set_key(cipher, CIPHER_AGENT, shared);
    explicit_bzero(shared, sizeof shared);
    key_pair_free(cipher->pair);
    cipher->pair = NULL;
    return agreed;
}

bool cipher_seal(struct cipher *cipher, struct evbuffer *plain, struct evbuffer *sealed)
{
    uint8_t bytes[RECORD_CONTENT_MAX];
    uint8_t record[RECORD_MAX];
    for (int length; (length = evbuffer_remove(plain, bytes, sizeof bytes)) > 0;) {
        struct iovec piece = {bytes, (size_t)length};
        struct iov_iter from = iov_iter_over(&piece, 1);
        struct content content = {SSL3_RT_APPLICATION_DATA, (size_t)length};
        if (!traffic_key_seal(&cipher->sealing, record, content, &from) ||
            !traffic_key_renew_if_due(&cipher->sealing) ||
            evbuffer_add(sealed, record, RECORD_HEADER + content.length + RECORD_TRAILER) != 0)
            return false;
    }
    return true;
}

bool cipher_open(struct cipher *cipher, struct evbuffer *sealed, struct evbuffer *plain)
{
    uint8_t record[RECORD_MAX];
    while (evbuffer_copyout(sealed, record, RECORD_HEADER) == RECORD_HEADER) {
        size_t length = RECORD_HEADER + ((size_t)record[RECORD_HEADER - 2] << 8 | record[RECORD_HEADER - 1]);
        if (record[0] != SSL3_RT_APPLICATION_DATA || length > sizeof record)
            return false;
        if (evbuffer_get_length(sealed) < length)
            break;
        evbuffer_remove(sealed, record, length);
        struct content content;
        if (!traffic_key_open(&cipher->opening, record, length, record + RECORD_HEADER, &content) ||
            !traffic_key_renew_if_due(&cipher->opening) ||
            evbuffer_add(plain, record + RECORD_HEADER, content.length) != 0)
            return false;
    }
    return true;
}
