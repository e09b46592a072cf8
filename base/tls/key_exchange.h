/* Ephemeral Diffie-Hellman, by OpenSSL. It proves nothing about the other side: the caller must know by other
 * means whose public key it holds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Every OpenSSL has this group, also in FIPS mode, and computes it many times faster than P-384. */
#define KEY_EXCHANGE_GROUP "P-256"

enum { PUBLIC_KEY_BYTES = 65, SHARED_SECRET_BYTES = 32 };

struct key_pair;

/* NULL if memory ran out. */
struct key_pair *key_pair_new(uint8_t public_key[PUBLIC_KEY_BYTES]);
void key_pair_free(struct key_pair *pair);

/* The secret that the owner of `other` derives from this pair's public key too. False if `other` is no public
 * key, or memory ran out. */
bool key_pair_derive(struct key_pair *pair, const uint8_t other[PUBLIC_KEY_BYTES],
                     uint8_t secret[SHARED_SECRET_BYTES]);
