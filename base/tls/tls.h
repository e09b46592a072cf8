/* A TLS 1.3 session on a non-blocking socket, by OpenSSL. The two ends know each other by a shared secret and
 * make their keys by an ephemeral exchange; there are no certificates. A session has one owner at a time, who
 * reaches it through its channel, and it does not own the socket. */
#pragma once

#include "base/tls/record_io.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

#define TLS_DESCRIPTION "TLSv1.3 with TLS_AES_128_GCM_SHA256"

enum { TLS_SECRET_BYTES = 32 };

struct tls;

/* What all sessions have in common, and is slow to make. Sessions may outlive it. NULL if memory ran out. */
struct tls_rules;
struct tls_rules *tls_rules_new(void);
void tls_rules_free(struct tls_rules *rules);

/* NULL if memory ran out. */
struct tls *tls_new(struct tls_rules *rules, int fd, const uint8_t secret[TLS_SECRET_BYTES], bool dialler);
void tls_free(struct tls *tls);

/* Goes on with the handshake. Returns 0 at its end, -EAGAIN until more has come, -EPROTO if the other end
 * does not know the secret or the protocol, or another negated errno. */
int tls_handshake_step(struct tls *tls);

/* A session frees its buffers whenever it is idle, unless it has spares to give them to. Those outlive it. */
void tls_share_buffers(struct tls *tls, struct record_spares *spares);

/* Whether reads may put bytes into the caller's memory before they are checked, which spares a copy. Such
 * bytes never count as read, and are wiped before the read returns. */
void tls_allow_unchecked(struct tls *tls, bool allowed);

/* As channel_read() and channel_write(). Bytes that were altered on their way give -EBADMSG. */
ssize_t tls_read(struct tls *tls, const struct iovec *pieces, size_t count);
ssize_t tls_write(struct tls *tls, const struct iovec *pieces, size_t count);

/* Whether a read has something to give that the socket no longer shows. */
bool tls_holds_input(const struct tls *tls);
