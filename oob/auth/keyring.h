/* The keys that a process accepts, in its order of preference, and its level of security. A key is kept only
 * as a digest, and is known elsewhere by a serial number that says nothing about it. */
#pragma once

#include "config/files/key_file.h"
#include "config/settings.h"

enum { MAC_BYTES = 32 };

struct key {
    uint32_t serial; /* never 0, and not used again once the key is withdrawn */
    uint8_t secret[MAC_BYTES];
};

struct keyring {
    enum security level;
    bool keyless; /* it holds only the empty key, which proves nothing */
    size_t count;
    struct key keys[KEYS_MAX];
    uint32_t last_serial;
};

/* Takes keys as config/files/key_file.h gives them. With NULL, and at the level `none`, there is only the
 * empty key. False if memory ran out, and nothing has changed then. */
bool keyring_replace(struct keyring *keyring, const char *lines);

void keyring_wipe(struct keyring *keyring);

/* NULL if it has been withdrawn. */
const struct key *keyring_find(const struct keyring *keyring, uint32_t serial);

/* HMAC-SHA-256. False if memory ran out. */
bool key_mac(const struct key *key, const void *bytes, size_t length, uint8_t mac[MAC_BYTES]);

static inline bool keyring_has_withdrawn(const struct keyring *keys, uint32_t serial)
{
    return serial && !keyring_find(keys, serial);
}
