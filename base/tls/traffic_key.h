/* The protection of TLS 1.3 records in one direction, by AES-128-GCM (RFC 8446, 5.2, 5.3, 7.2 and 7.3). The
 * cipher and the key derivation are OpenSSL's. libssl would do the rest too, but takes three times as long
 * for a small record. */
#pragma once

#include "base/containers/iov_iter.h"

#include <openssl/types.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    TRAFFIC_SECRET_BYTES = 32,
    TRAFFIC_IV_BYTES = 12,
    RECORD_HEADER = 5,
    RECORD_CONTENT_MAX = 16384,
    RECORD_TRAILER = 1 + 16,   /* the content's type, and the tag */
    RECORDS_PER_KEY = 1 << 16, /* AES-GCM is good for 2^24 (RFC 8446, 5.5) */
};

struct traffic_key {
    EVP_CIPHER_CTX *cipher; /* NULL until it is set */
    bool seals;             /* or else it opens */
    uint8_t secret[TRAFFIC_SECRET_BYTES];
    uint8_t iv[TRAFFIC_IV_BYTES];
    uint64_t sequence;
};

struct content {
    uint8_t type;
    size_t length;
};

/* These are false if memory ran out. The second goes on to the next secret, after a KeyUpdate. */
bool traffic_key_set(struct traffic_key *key, const uint8_t secret[TRAFFIC_SECRET_BYTES], bool seals);
bool traffic_key_update(struct traffic_key *key);

/* For two ends that both count the records, and so need no KeyUpdate. */
static inline bool traffic_key_renew_if_due(struct traffic_key *key)
{
    return key->sequence < RECORDS_PER_KEY || traffic_key_update(key);
}

void traffic_key_free(struct traffic_key *key);

/* Makes a record of the next content.length bytes. It needs room for the header and the trailer too. */
bool traffic_key_seal(struct traffic_key *key, uint8_t *record, struct content content,
                      struct iov_iter *from);

/* `to` is RECORD_HEADER bytes into the record, or else has room for all but the header and the trailer. False
 * for a record that is not the next one of the other end, and then `to` holds zeros. */
bool traffic_key_open(struct traffic_key *key, uint8_t *record, size_t length, uint8_t *to,
                      struct content *content);
