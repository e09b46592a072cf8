/* This runs a handshake on a socket, which it owns until handshake_io_take(). Where TLS is due, it begins
 * after the second message, with a secret that is bound to those two, and carries all that follows. A socket
 * from demux.h gets keys for its datagrams at the end.
 *
 * Processes that have no key show each other instead that they belong to one user. */
#pragma once

#include "oob/auth/handshake.h"
#include "oob/core/platform.h"

struct handshake_io {
    struct platform *platform;
    struct socket *socket; /* NULL if there is no handshake */
    struct socket_calls calls;
    struct handshake handshake;
    bool securing;             /* TLS has a handshake of its own under way */
    struct socket *user_proof; /* or NULL */
};

void handshake_io_begin(struct handshake_io *io, struct platform *platform, struct socket *socket,
                        const struct keyring *keys, bool dialler);

/* Each sends its message whole and watches for the next, or returns a negated errno. */
int handshake_io_send_nonce(struct handshake_io *io);
int handshake_io_send_proof(struct handshake_io *io, const ProtobufCMessage *message);
int handshake_io_send_rejection(struct handshake_io *io);

/* Reads what there is of the next message. Returns a handshake_result, or a negated errno; the end of the
 * stream counts as ECONNRESET, and the withdrawal of the key as ECONNABORTED. */
int handshake_io_read(struct handshake_io *io);

/* Both end the handshake. The second does nothing if there is none. */
struct socket *handshake_io_take(struct handshake_io *io);
void handshake_io_close(struct handshake_io *io);
