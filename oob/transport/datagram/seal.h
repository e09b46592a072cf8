/* A seal protects one connection's datagrams. It has a key for each direction, a tag on each datagram, and a
 * record of which have come, so that none is taken twice. */
#pragma once

#include "oob/transport/datagram/packet.h"

#include <openssl/types.h>

enum { SEAL_KEY_BYTES = 32 };

/* They must serve no other connection, since the datagram's number is the nonce. */
struct seal_keys {
    uint8_t of_dialler[SEAL_KEY_BYTES];
    uint8_t of_callee[SEAL_KEY_BYTES];
    bool encrypt;
};

struct epoch_key {
    bool made;
    uint64_t epoch;
    uint8_t bytes[SEAL_KEY_BYTES];
};

struct seal {
    struct seal_keys keys;
    bool dialler;
    EVP_MAC_CTX *mac; /* one of these two */
    EVP_CIPHER_CTX *cipher;
    struct epoch_key epoch_keys[2]; /* the cipher's latest, for opening and for closing */
    uint64_t highest;               /* of the numbers that have come */
    uint64_t seen;                  /* bit i: highest - i has */
};

/* False if memory ran out. Call seal_free() in any case. */
bool seal_init(struct seal *seal, const struct seal_keys *keys, bool dialler);
void seal_free(struct seal *seal);

/* Both work in place, on a whole PACKET_SEALED whose last bytes are the tag. The second is false for a
 * datagram that is forged, damaged, repeated or very late. */
bool seal_close(struct seal *seal, uint64_t number, uint8_t *datagram, size_t length);
bool seal_open(struct seal *seal, uint64_t number, uint8_t *datagram, size_t length);
