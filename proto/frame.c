#include "proto/frame.h"

#include "base/cursor.h"

/* One bit for each entry of frame.fields. */
enum {
    TAG = 1 << 0,
    ID = 1 << 1,
    REPLY = 1 << 2,
    RKEY = 1 << 3,
    OFFSET = 1 << 4,
    END_OFFSET = 1 << 5,
    POSITION = 1 << 6,
    TOTAL = 1 << 7,
    VALUE = 1 << 8,
    EXPECTED = 1 << 9,
};

static const struct form {
    uint16_t fields;
    uint8_t field_count;
    bool may_be_bulk;
    uint32_t iov_max;
    uint32_t length_max;
} forms[FRAME_KINDS] = {
    [FRAME_MESSAGE] = {TAG, 1, false, 0, FRAME_EAGER_MAX},
    [FRAME_RTS] = {TAG | ID | TOTAL, 3, false, 0, FRAME_EAGER_MAX},
    [FRAME_CTS] = {ID | REPLY | TOTAL, 3, false, 0, 0},
    [FRAME_WITHDRAW] = {ID, 1, false, 0, 0},
    [FRAME_DATA] = {ID | POSITION, 2, true, 0, FRAME_PAYLOAD_MAX},
    [FRAME_PUT] = {ID | RKEY | OFFSET | END_OFFSET, 4, true, FRAME_IOV_MAX, FRAME_PAYLOAD_MAX},
    [FRAME_GET] = {ID | RKEY | OFFSET | END_OFFSET | POSITION | TOTAL, 6, false, FRAME_IOV_MAX, 0},
    [FRAME_ATOMIC] = {ID | RKEY | OFFSET | VALUE | EXPECTED, 5, false, FRAME_IOV_MAX, 0},
    [FRAME_REPLY] = {ID | TOTAL | VALUE, 3, false, 0, 0},
    [FRAME_FLUSH] = {ID, 1, false, 0, 0},
    [FRAME_CREDIT] = {TAG | TOTAL | VALUE, 3, false, 0, 0},
    [FRAME_CREDIT_REQUEST] = {TOTAL, 1, false, 0, 0},
    [FRAME_CREDIT_RETURN] = {TOTAL, 1, false, 0, 0},
    [FRAME_NOTICE] = {0, 0, false, 0, FRAME_EAGER_MAX},
    [FRAME_EXPEL] = {0, 0, false, 0, 0},
    [FRAME_RDMA_SETUP] = {0, 0, false, 0, FRAME_SETUP_MAX},

    [FRAME_ACK] = {ID | TOTAL, 2, false, 0, 0},
    [FRAME_PING] = {0, 0, false, 0, 0},
    [FRAME_RAIL_FIN] = {ID | TOTAL, 2, false, 0, 0},
    [FRAME_RAIL_FIN_ACK] = {ID, 1, false, 0, 0},
    [FRAME_GOODBYE] = {0, 0, false, 0, 0},
};

size_t frame_header_size(enum frame_kind kind)
{
    return FRAME_FIXED + 8 * (size_t)forms[kind].field_count;
}

uint8_t *frame_encode(const struct frame *frame, uint8_t *to)
{
    struct cursor out = cursor_over(to, frame_header_size(frame->kind));
    cursor_put(&out, frame->kind, 1);
    cursor_put(&out, frame->flags, 1);
    cursor_put(&out, frame->iov_size, 2);
    cursor_put(&out, frame->length, 4);
    cursor_put(&out, frame->sequence, 4);
    cursor_put(&out, frame->word, 4);
    for (unsigned left = forms[frame->kind].fields; left; left &= left - 1)
        cursor_put(&out, frame->fields[__builtin_ctz(left)], 8);
    return out.at;
}

static bool is_well_formed(const struct frame *frame)
{
    if (frame->kind == 0 || frame->kind >= FRAME_KINDS)
        return false;
    const struct form *form = &forms[frame->kind];
    return frame->length <= form->length_max && frame->iov_size <= form->iov_max &&
           (form->may_be_bulk || !(frame->flags & FRAME_BULK));
}

int frame_decode(struct frame *frame, const uint8_t *bytes, size_t length)
{
    if (length < FRAME_FIXED)
        return FRAME_INCOMPLETE;
    struct cursor in = cursor_over(bytes, length);
    frame->kind = (uint8_t)cursor_get(&in, 1);
    frame->flags = (uint8_t)cursor_get(&in, 1);
    frame->iov_size = (uint16_t)cursor_get(&in, 2);
    frame->length = (uint32_t)cursor_get(&in, 4);
    frame->sequence = (uint32_t)cursor_get(&in, 4);
    frame->word = (uint32_t)cursor_get(&in, 4);
    if (!is_well_formed(frame))
        return FRAME_MALFORMED;
    for (unsigned left = forms[frame->kind].fields; left; left &= left - 1)
        frame->fields[__builtin_ctz(left)] = cursor_get(&in, 8);
    return in.failed ? FRAME_INCOMPLETE : (int)(length - in.left);
}

rh_key frame_key_of(uint64_t rkey)
{
    rh_key key;
    struct cursor out = cursor_over(key.bytes, sizeof key.bytes);
    cursor_put(&out, rkey, 8);
    cursor_put(&out, ~rkey, 8);
    return key;
}

uint64_t frame_rkey_of(const rh_key *key)
{
    struct cursor in = cursor_over(key->bytes, sizeof key->bytes);
    uint64_t rkey = cursor_get(&in, 8);
    return cursor_get(&in, 8) == ~rkey ? rkey : 0;
}
