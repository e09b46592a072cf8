/* A handshake on a socket, which it owns until greeting_take(). Where TLS is due, it begins after the second
 * message, with a secret that is bound to those two, and carries all that follows. A hub's socket gets keys
 * for its datagrams at the end.
 *
 * Processes that have no key show each other instead that they belong to one user. */
#pragma once

#include "oob/auth/handshake.h"
#include "oob/core/platform.h"

struct greeting {
    struct platform *platform;
    struct socket *socket; /* NULL if there is no greeting */
    struct socket_calls calls;
    struct handshake handshake;
    bool securing;             /* TLS has a handshake of its own under way */
    struct socket *user_proof; /* or NULL */
};

void greeting_begin(struct greeting *greeting, struct platform *platform, struct socket *socket,
                    const struct keyring *keys, bool dialler);

/* Before a dialler's first message: the socket is to go to the program. */
void greeting_make_own_socket(struct greeting *greeting);

/* Each sends its message whole and watches for the next, or returns a negated errno. */
int greeting_send_nonce(struct greeting *greeting);
int greeting_send_proof(struct greeting *greeting, const ProtobufCMessage *message);
int greeting_send_rebuff(struct greeting *greeting);

/* Reads what there is of the next message. Returns a handshake_result, or a negated errno; the end of the
 * stream counts as ECONNRESET, and the withdrawal of the key as ECONNABORTED. */
int greeting_read(struct greeting *greeting);

/* Both end the greeting. The second does nothing if there is none. */
struct socket *greeting_take(struct greeting *greeting);
void greeting_close(struct greeting *greeting);
