#include "oob/auth/keyring.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <string.h>

static uint32_t serial_of(const struct keyring *keyring, const struct key *key)
{
    for (size_t i = 0; i < keyring->count; i++)
        if (!CRYPTO_memcmp(keyring->keys[i].secret, key->secret, sizeof key->secret))
            return keyring->keys[i].serial;
    return 0;
}

static bool fill(struct keyring *next, const struct keyring *before, const char *line)
{
    do {
        size_t length = strcspn(line, "\n");
        struct key *key = &next->keys[next->count++];
        if (!EVP_Digest(line, length, key->secret, NULL, EVP_sha256(), NULL))
            return false;
        key->serial = serial_of(before, key);
        if (!key->serial)
            key->serial = ++next->last_serial;
        line += length + (line[length] != '\0');
    } while (*line && next->count < KEYS_MAX);
    return true;
}

bool keyring_replace(struct keyring *keyring, const char *lines)
{
    struct keyring next = {.level = keyring->level, .keyless = !lines, .last_serial = keyring->last_serial};
    bool filled = fill(&next, keyring, lines && keyring->level != SECURITY_NONE ? lines : "");
    if (filled)
        *keyring = next;
    keyring_wipe(&next);
    return filled;
}

void keyring_wipe(struct keyring *keyring)
{
    explicit_bzero(keyring, sizeof *keyring);
}

const struct key *keyring_find(const struct keyring *keyring, uint32_t serial)
{
    for (size_t i = 0; i < keyring->count; i++)
        if (keyring->keys[i].serial == serial)
            return &keyring->keys[i];
    return NULL;
}

bool key_mac(const struct key *key, const void *bytes, size_t length, uint8_t mac[MAC_BYTES])
{
    return HMAC(EVP_sha256(), key->secret, sizeof key->secret, bytes, length, mac, NULL) != NULL;
}
