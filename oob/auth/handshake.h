/* The four messages by which two processes prove to each other that they hold the key:
 *
 *   dialler -> callee   a nonce, its level of security, and a hint at each of its keys
 *   callee  -> dialler  a nonce, and which of those keys is the first that it holds too
 *   dialler -> callee   a Hello, and a MAC over all so far
 *   callee  -> dialler  an Answer, and a MAC over all so far
 *
 * The first two also settle whether TLS follows. On a medium that cannot have TLS they carry public keys
 * instead, and the Hello and the Answer are encrypted here. Between hosts they are padded, to show that the
 * path carries full segments both ways (mtu.h).
 *
 * This keeps the transcript and does no I/O. It never asks for a byte past the last message, and shows
 * nothing of a message until its MAC is checked. */
#pragma once

#include "base/tls/key_exchange.h"
#include "oob/auth/keyring.h"

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>
#include <sys/uio.h>

enum { PROTOCOL_VERSION = 2, HANDSHAKE_NONCE_BYTES = 16, HANDSHAKE_BODY_MAX = 16 * 1024 };

/* What the messages travel on. That decides what protects the connection afterwards, so every MAC covers it,
 * and nobody can carry a handshake over from one to another. */
enum medium {
    MEDIUM_TCP = 'T',
    MEDIUM_OWN_SOCKET = 'O', /* TCP that the program gets afterwards; a callee learns that from the dialler */
    MEDIUM_UNIX = 'U',
    MEDIUM_DATAGRAMS = 'G',
};

enum handshake_result {
    HANDSHAKE_MORE,
    HANDSHAKE_NONCE,     /* the other side's has come, and it is this side's turn */
    HANDSHAKE_PROVEN,    /* handshake_body() has the Hello or the Answer */
    HANDSHAKE_GARBAGE,   /* this is not Railhead */
    HANDSHAKE_WITHDRAWN, /* the key was, meanwhile */
    HANDSHAKE_NO_MEMORY,

    /* Refusals. The last two come from handshake_io.c, for processes that have no key. */
    HANDSHAKE_VERSION,   /* no version in common */
    HANDSHAKE_LEVEL,     /* it has another level of security */
    HANDSHAKE_WRONG_KEY, /* no key in common; or its proof failed, or it says that ours did */
    HANDSHAKE_OTHER_USER,
    HANDSHAKE_UNKNOWN_USER,
};

static inline bool handshake_is_refusal(int result)
{
    return result >= HANDSHAKE_VERSION;
}

struct handshake {
    const struct keyring *keys;
    enum medium medium;
    bool dialler;
    unsigned received; /* whole messages */
    uint8_t lowest;    /* the versions that the other side speaks */
    uint8_t highest;
    uint8_t level; /* the other side's */

    uint32_t offered[KEYS_MAX]; /* by the dialler; these two are serial numbers */
    uint32_t key;
    uint8_t choice; /* the key's place among those offered */

    /* Set by the owner: 0, or a number that the other end has too only if the connection stays on one
     * host. */
    uint64_t locality;
    bool same_host;
    size_t padded_length; /* set by the owner: the least length of this side's first message */

    struct key_pair *key_pair; /* until the other side's public key has come */
    uint8_t public_key[PUBLIC_KEY_BYTES];
    uint8_t shared_secret[SHARED_SECRET_BYTES];
    uint8_t *body; /* the other side's Hello or Answer, once it is proven */

    uint8_t *transcript;
    size_t length;
    size_t initial; /* its length after the first two messages */
    size_t start;   /* of the latest message */
    size_t missing; /* bytes of it that are due, if it is incoming */
};

void handshake_init(struct handshake *handshake, const struct keyring *keys, enum medium medium,
                    bool dialler);
void handshake_free(struct handshake *handshake);

/* These give the bytes to send, which last until the next call, or none if memory ran out or the key was
 * withdrawn. */
struct iovec handshake_nonce(struct handshake *handshake, const uint8_t nonce[HANDSHAKE_NONCE_BYTES]);
struct iovec handshake_prove(struct handshake *handshake, const ProtobufCMessage *message);

/* What a callee sends after a refusal. */
struct iovec handshake_rejection(struct handshake *handshake);

/* Where the next bytes go, and how many at most; nowhere if memory ran out. Then say how many came. */
struct iovec handshake_room(struct handshake *handshake);
enum handshake_result handshake_took(struct handshake *handshake, size_t length);

struct iovec handshake_body(const struct handshake *handshake);

/* From the second message on: whether the rest goes through TLS. */
bool handshake_needs_tls(const struct handshake *handshake);

/* From the second message on: a secret for the use that `label` names, which only these two ends can work
 * out, and which no other handshake has. False if memory ran out or the key was withdrawn. */
bool handshake_secret(struct handshake *handshake, const char *label, uint8_t secret[MAC_BYTES]);

/* After a refusal: a sentence that says how the other side differs. */
void handshake_describe_refusal(const struct handshake *handshake, enum handshake_result result, char *words,
                                size_t capacity);
