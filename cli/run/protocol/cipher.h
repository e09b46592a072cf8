/* Encrypts and checks the tether of a remote agent, since a remote shell need not. The two ends exchange
 * public keys, and the stream is then cut into the records of TLS 1.3. Nothing proves whose a public key is:
 * a remote shell that can replace one can also run any command. It does no I/O. */
#pragma once

#include "base/tls/key_exchange.h"

struct cipher;
struct evbuffer;

enum cipher_end { CIPHER_LAUNCHER, CIPHER_AGENT };

/* NULL if memory ran out. */
struct cipher *cipher_new(enum cipher_end end, uint8_t public_key[PUBLIC_KEY_BYTES]);
void cipher_free(struct cipher *cipher);

/* Comes once, before the others. False if `other` is no public key, or memory ran out. */
bool cipher_agree(struct cipher *cipher, const uint8_t other[PUBLIC_KEY_BYTES]);

/* Moves all of `plain` to the end of `sealed`. False if memory ran out. */
bool cipher_seal(struct cipher *cipher, struct evbuffer *plain, struct evbuffer *sealed);

/* The reverse, for the records that are whole. False at one that is not the other end's next. */
bool cipher_open(struct cipher *cipher, struct evbuffer *sealed, struct evbuffer *plain);
