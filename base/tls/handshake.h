/* The TLS handshake, by libssl, which ends with the two traffic keys. For base/tls/tls.c. */
#pragma once

#include "base/tls/record_io.h"
#include "base/tls/tls.h"
#include "base/tls/traffic_key.h"

struct tls_handshake;

enum { KEY_OUT, KEY_IN };

/* The records and the keys outlive it. NULL if memory ran out. */
struct tls_handshake *tls_handshake_new(struct tls_rules *rules, const uint8_t secret[TLS_SECRET_BYTES],
                                        bool dialler, struct record_io *io, struct traffic_key keys[2]);
void tls_handshake_free(struct tls_handshake *handshake);

/* As tls_handshake_step(). It takes no record past the handshake's last. */
int tls_handshake_go_on(struct tls_handshake *handshake);
