/* This reads and writes datagrams; docs/internals/datagrams.md has the layout. These functions keep no state,
 * allocate nothing and trust nothing. What they read points into the bytes that they were given. */
#pragma once

#include "base/cursor.h"

#include <sys/uio.h>

enum {
    MTU_LEAST = 256, /* InfiniBand's smallest */
    MTU_MOST = 9000,
    COOKIE_BYTES = 16,
    TAG_BYTES = 16,

    HEADER_BYTES = 11,
    HANDSHAKE_HEAD_BYTES = HEADER_BYTES + 30,
    SEALED_HEAD_BYTES = HEADER_BYTES + 8,
    SEALED_OVERHEAD = SEALED_HEAD_BYTES + 25 + TAG_BYTES,

    ACK_SPAN = 64,
};

enum packet_kind { PACKET_HANDSHAKE = 1, PACKET_COOKIE, PACKET_RESET, PACKET_SEALED };

struct header {
    enum packet_kind kind;
    bool from_dialler;
    uint64_t conn; /* the dialler chooses it at random */
};

/* A stretch of the handshake's bytes. A PACKET_COOKIE has the same layout, and no bytes. */
struct slice {
    uint16_t mtu;
    uint8_t cookie[COOKIE_BYTES];
    uint32_t token; /* names the callee's state, once it has any */
    uint16_t have;  /* of the other side's bytes */
    uint16_t total; /* of the sender's, so far */
    uint16_t offset;
    struct iovec bytes;
};

struct packet {
    struct header header;
    struct slice slice; /* of a handshake or a cookie */
    uint64_t number;    /* of a sealed one: from 1, and new even when its chunk is a repeat */
};

/* From CHUNK_PING on they are numbered, and taken once and in order. */
enum chunk_kind {
    CHUNK_NONE,
    CHUNK_ABORT,
    CHUNK_PING,
    CHUNK_MESSAGE,
    CHUNK_REQUEST,
    CHUNK_CLEAR,
    CHUNK_SEGMENT,
    CHUNK_FINISH,
};

enum { REQUEST_BYTES = 4 };

struct chunk {
    enum chunk_kind kind;
    uint32_t sequence; /* wraps around */
    struct iovec bytes;
};

struct ack {
    uint32_t next; /* all chunks before this have been taken */
    uint64_t held; /* bit i: chunk next + i has come */
    uint64_t echo; /* the highest datagram number seen */
};

/* What is under the seal. */
struct contents {
    struct ack ack;
    struct chunk chunk;
};

/* Each is false for what is malformed. The first needs only the start of a datagram. */
bool header_read(struct cursor *cursor, struct header *header);
bool packet_read(const uint8_t *datagram, size_t length, struct packet *packet);
bool contents_read(const uint8_t *bytes, size_t length, struct contents *contents);

void packet_write(struct cursor *cursor, const struct packet *packet);
void contents_write(struct cursor *cursor, const struct contents *contents);
