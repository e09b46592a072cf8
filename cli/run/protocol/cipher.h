/* The cipher encrypts and authenticates a remote agent's channel, since a remote shell need not. The ends
 * exchange public keys, and then send TLS 1.3 records. Nothing proves whose a public key is, but a remote
 * shell that can replace one can also run any command. The cipher does no I/O. */
#pragma once

#include "base/tls/key_exchange.h"

struct cipher;
struct evbuffer;

enum cipher_end { CIPHER_LAUNCHER, CIPHER_AGENT };

/* Returns NULL if memory ran out. */
struct cipher *cipher_new(enum cipher_end end, uint8_t public_key[PUBLIC_KEY_BYTES]);
void cipher_free(struct cipher *cipher);

/* Call this once, before the two below. It returns false if `other` is invalid, or memory ran out. */
bool cipher_agree(struct cipher *cipher, const uint8_t other[PUBLIC_KEY_BYTES]);

/* Encrypts all of `plain`, and moves it to the end of `sealed`. Returns false if memory ran out. */
bool cipher_seal(struct cipher *cipher, struct evbuffer *plain, struct evbuffer *sealed);

/* Decrypts the records that are complete. Returns false at one that is not the other end's next. */
bool cipher_open(struct cipher *cipher, struct evbuffer *sealed, struct evbuffer *plain);
