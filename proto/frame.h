/* The frames that rails carry. All numbers are little-endian.
 *
 *     kind:1  flags:1  iov_size:2  length:4  sequence:4  word:4     the fixed header
 *     8 bytes for each field that the kind has, in the order of struct frame
 *     `iov_size` bytes that say where in a region the payload lies
 *     `length` bytes of payload
 *
 * These are pure functions of their arguments. */
#pragma once

#include <railhead.h>
#include <stdbool.h>

enum frame_kind {
    /* Counted by their rail, and kept by the sender until acknowledged. */
    FRAME_MESSAGE = 1,    /* tag; word: immediate data */
    FRAME_RTS,            /* tag, id, total; word: immediate data; payload: the start of the message */
    FRAME_CTS,            /* id of the RTS, reply: id for the data, total: bytes wanted */
    FRAME_WITHDRAW,       /* id of the RTS or of the get, or the rkey of a region to unmap */
    FRAME_DATA,           /* id, position */
    FRAME_PUT,            /* id (0: answer only a refusal), rkey, offset, end_offset */
    FRAME_GET,            /* id, rkey, offset, end_offset, position, total */
    FRAME_ATOMIC,         /* id (as for a put), rkey, offset, value, expected; word: kind | width << 8 */
    FRAME_REPLY,          /* id, total: bytes answered for, value; word: a refusal */
    FRAME_FLUSH,          /* id */
    FRAME_CREDIT,         /* total; with FRAME_RECEIVER_WAITS, tag and value: its mask */
    FRAME_CREDIT_REQUEST, /* total */
    FRAME_CREDIT_RETURN,  /* total: credit handed back */
    FRAME_NOTICE,         /* payload: a notice between the members of a team, as in team.proto */
    FRAME_EXPEL,          /* the sender has expelled the receiver from its teams, and is about to close */
    FRAME_RDMA_SETUP,     /* payload: a step in making an RDMA rail, as in rdma.proto */

    /* These are not counted, and are harmless when repeated. */
    FRAME_ACK,          /* id of a rail, total: frames taken from it */
    FRAME_PING,         /* asks for an acknowledgement */
    FRAME_RAIL_FIN,     /* id of a closed rail, total: its final count */
    FRAME_RAIL_FIN_ACK, /* id of a closed rail whose counts both sides have */
    FRAME_GOODBYE,      /* all that the sender had to say is acknowledged, and it is leaving; or the answer to
                         * that */

    FRAME_KINDS
};

enum {
    FRAME_BULK = 1 << 0,    /* data, put: has no sequence number, and may take any rail */
    FRAME_ACK_NOW = 1 << 1, /* the sender's operation waits for the acknowledgement */
    FRAME_OF_TEAM = 1 << 4, /* message, RTS, data, credit: the tag or the message is a team's */

    /* The other bits depend on the kind. */
    FRAME_AFTER_PUT = 1 << 2, /* message: drop it if the put just before it was refused */
    FRAME_SMALL = 1 << 2,     /* RTS: within the sender's eager limit */
    FRAME_OVERDRAFT = 1 << 3, /* RTS: takes no credit */
    FRAME_STRIDED = 1 << 2,   /* put, get: the remote iov is block, stride and bytes to skip; else extents */
    FRAME_OF_GET = 1 << 2,    /* withdraw */
    FRAME_OF_REGION = 1 << 3, /* withdraw */
    FRAME_FETCH = 1 << 2,     /* atomic */
    FRAME_ARRAY = 1 << 3, /* atomic: `word` has a type for the width, `value` a count, and the iov operands */
    FRAME_ANSWER = 1 << 2,         /* credit: answers a request */
    FRAME_RECEIVER_WAITS = 1 << 3, /* credit: the receiver waits for a message with such a tag */
    FRAME_HAVE_YOURS = 1 << 2,     /* RAIL_FIN */
    FRAME_RELEASED = 1 << 3,       /* RAIL_FIN: closed on purpose, and not to be dialled again */
};

enum refusal {
    REFUSAL_NONE,
    REFUSAL_NO_REGION,
    REFUSAL_RIGHTS,
    REFUSAL_BOUNDS,
    REFUSAL_ALIGNMENT,
    REFUSAL_TOO_MANY,
    REFUSAL_WITHDRAWN,
    REFUSAL_LEAVING,
    REFUSAL_FAULT,
    REFUSAL_KINDS
};

enum {
    FRAME_FIXED = 16,
    FRAME_FIELDS = 10,
    FRAME_HEADER_MAX = FRAME_FIXED + 6 * 8,
    FRAME_EXTENT_SIZE = 16,
    FRAME_STRIDED_SIZE = 24,
    FRAME_IOV_MAX = 512 * FRAME_EXTENT_SIZE,
    FRAME_SETUP_MAX = 8 << 10,
    FRAME_EAGER_MAX = 1 << 20,    /* payload of a message, an RTS or a notice */
    FRAME_PAYLOAD_MAX = 16 << 20, /* of any other */
};

struct frame {
    uint8_t kind;
    uint8_t flags;
    uint16_t iov_size;
    uint32_t length;
    uint32_t sequence;
    uint32_t word;
    union {
        struct {
            uint64_t tag;
            uint64_t id;
            uint64_t reply;
            uint64_t rkey;
            uint64_t offset;
            uint64_t
                end_offset; /* where the whole operation ends in the region, so that all of it is refused */
            uint64_t position;
            uint64_t total;
            uint64_t value;
            uint64_t expected;
        };
        uint64_t fields[FRAME_FIELDS];
    };
};

/* For the paths where clearing every field would show: the caller sets those that the kind has. */
static inline void frame_init(struct frame *frame, enum frame_kind kind, size_t length)
{
    frame->kind = (uint8_t)kind;
    frame->flags = 0;
    frame->iov_size = 0;
    frame->length = (uint32_t)length;
    frame->word = 0;
}

static inline bool frame_is_counted(const struct frame *frame)
{
    return frame->kind < FRAME_ACK;
}

static inline bool frame_is_ordered(const struct frame *frame)
{
    return frame_is_counted(frame) && !(frame->flags & FRAME_BULK);
}

/* The fixed header and the fields. */
size_t frame_header_size(enum frame_kind kind);

/* Writes frame_header_size() bytes, and returns their end. */
uint8_t *frame_encode(const struct frame *frame, uint8_t *to);

enum { FRAME_INCOMPLETE = 0, FRAME_MALFORMED = -1 };

/* Returns the size of the header that it read, or one of the two above. Fields that the kind does not have
 * are left as they were. */
int frame_decode(struct frame *frame, const uint8_t *bytes, size_t length);

/* A region's key is its rkey and the rkey's complement. A damaged key gives 0, which no region has. */
rh_key frame_key_of(uint64_t rkey);
uint64_t frame_rkey_of(const rh_key *key);
