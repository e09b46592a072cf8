/* The four messages by which two processes prove to each other that they hold the key:
 *
 *   dialler -> callee   a nonce
 *   callee  -> dialler  a nonce
 *   dialler -> callee   a Hello, and a MAC over all so far
 *   callee  -> dialler  an Answer, and a MAC over all so far
 *
 * This keeps the transcript and does no I/O. It never asks for a byte past the last message, and shows
 * nothing of a message until its MAC is checked. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>
#include <sys/uio.h>

enum { PROTOCOL_VERSION = 1, HANDSHAKE_NONCE_BYTES = 16, HANDSHAKE_BODY_MAX = 16 * 1024 };

enum handshake_result {
    HANDSHAKE_MORE,
    HANDSHAKE_NONCE,     /* the other side's has come, and it is this side's turn */
    HANDSHAKE_PROVEN,    /* handshake_body() has the Hello or the Answer */
    HANDSHAKE_GARBAGE,   /* this is not Railhead */
    HANDSHAKE_VERSION,   /* no version in common */
    HANDSHAKE_WRONG_KEY, /* its proof failed, or it says that ours did */
    HANDSHAKE_NO_MEMORY,
};

struct handshake {
    const char *key;
    bool dialler;
    unsigned received; /* whole messages */
    uint8_t lowest;    /* the versions that the other side speaks */
    uint8_t highest;

    uint8_t *transcript;
    size_t length;
    size_t start;   /* of the latest message */
    size_t missing; /* bytes of it that are due, if it is incoming */
};

void handshake_init(struct handshake *handshake, const char *key, bool dialler);
void handshake_free(struct handshake *handshake);

/* These give the bytes to send, which last until the next call, or none if memory ran out. */
struct iovec handshake_nonce(struct handshake *handshake, const uint8_t nonce[HANDSHAKE_NONCE_BYTES]);
struct iovec handshake_prove(struct handshake *handshake, const ProtobufCMessage *message);

/* What a callee sends after HANDSHAKE_VERSION or HANDSHAKE_WRONG_KEY. */
struct iovec handshake_rebuff(struct handshake *handshake);

/* Where the next bytes go, and how many at most; nowhere if memory ran out. Then say how many came. */
struct iovec handshake_room(struct handshake *handshake);
enum handshake_result handshake_took(struct handshake *handshake, size_t length);

struct iovec handshake_body(const struct handshake *handshake);

/* After HANDSHAKE_VERSION: a sentence that names both sides' versions. */
void handshake_describe_versions(const struct handshake *handshake, char *words, size_t capacity);
