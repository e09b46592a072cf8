/* These tests pin what rails carry, and the keys of regions. */
#include "dataplane/core/remote_iov.h"
#include "specimen.h"

#include <string.h>

/* The baseline knows a frame by its place in this list, so add to the end. */
static const uint8_t kinds[] = {FRAME_MESSAGE,       FRAME_RTS,     FRAME_CTS,    FRAME_WITHDRAW,
                                FRAME_DATA,          FRAME_PUT,     FRAME_GET,    FRAME_ATOMIC,
                                FRAME_REPLY,         FRAME_FLUSH,   FRAME_CREDIT, FRAME_CREDIT_REQUEST,
                                FRAME_CREDIT_RETURN, FRAME_ACK,     FRAME_PING,   FRAME_RAIL_FIN,
                                FRAME_RAIL_FIN_ACK,  FRAME_GOODBYE, FRAME_NOTICE, FRAME_EXPEL,
                                FRAME_RDMA_SETUP};

/* A field's first byte on the wire tells which it is. */
static struct frame frame_of(uint8_t kind)
{
    const uint64_t field = 0x8877665544332200;
    struct frame frame = {.kind = kind, .flags = FRAME_ACK_NOW, .sequence = 0xa4a3a2a1, .word = 0xb4b3b2b1};
    frame.tag = field + 1;
    frame.id = field + 2;
    frame.reply = field + 3;
    frame.rkey = field + 4;
    frame.offset = field + 5;
    frame.end_offset = field + 6;
    frame.position = field + 7;
    frame.total = field + 8;
    frame.value = field + 9;
    frame.expected = field + 10;
    if (kind == FRAME_MESSAGE || kind == FRAME_RTS || kind == FRAME_DATA || kind == FRAME_PUT)
        frame.length = 0x030201;
    if (kind == FRAME_NOTICE)
        frame.length = 0x0201;
    if (kind == FRAME_PUT || kind == FRAME_GET)
        frame.iov_size = 0x0120;
    return frame;
}

static void every_kind_of_frame_is_as_stored(void **state)
{
    (void)state;
    assert_int_equal(COUNT_OF(kinds), FRAME_KINDS - 1);
    for (size_t place = 0; place < COUNT_OF(kinds); place++) {
        struct frame frame = frame_of(kinds[place]);
        uint8_t bytes[FRAME_HEADER_MAX];
        size_t length = (size_t)(frame_encode(&frame, bytes) - bytes);
        struct frame decoded = {0};
        assert_int_equal(frame_decode(&decoded, specimen(bytes, length, "frame.%zu", place + 1), length),
                         length);
        assert_memory_equal(&decoded, &frame, FRAME_FIXED);
        size_t present = 0;
        for (size_t i = 0; i < FRAME_FIELDS; i++)
            present += decoded.fields[i] == frame.fields[i];
        assert_int_equal(FRAME_FIXED + 8 * present, length);
    }
}

static void flags_and_refusals_keep_their_numbers(void **state)
{
    (void)state;
    SPECIMEN_NUMBERS("flag", FRAME_BULK, FRAME_ACK_NOW, FRAME_AFTER_PUT, FRAME_SMALL, FRAME_STRIDED,
                     FRAME_FETCH, FRAME_ANSWER, FRAME_RECEIVER_WAITS, FRAME_OVERDRAFT, FRAME_HAVE_YOURS,
                     FRAME_RELEASED, FRAME_OF_GET, FRAME_OF_REGION, FRAME_OF_TEAM, FRAME_ARRAY);
    SPECIMEN_NUMBERS("error", REFUSAL_NO_REGION, REFUSAL_RIGHTS, REFUSAL_BOUNDS, REFUSAL_ALIGNMENT,
                     REFUSAL_TOO_MANY, REFUSAL_WITHDRAWN, REFUSAL_LEAVING, REFUSAL_FAULT);
}

/* Checks all of `remote` but its first three bytes. */
static void check_shape(const char *name, const struct layout *remote, struct pool *pool)
{
    struct frame frame = {.kind = FRAME_PUT, .end_offset = layout_end(remote)};
    uint64_t length = remote_iov_plan(&frame, remote, 3, remote->total - 3);
    uint8_t bytes[64];
    remote_iov_encode(&frame, remote, 3, length, bytes);
    struct layout decoded;
    uint64_t position = 0;
    assert_int_equal(remote_iov_decode(&frame, specimen(bytes, frame.iov_size, "%s", name), length, 0, pool,
                                       &decoded, &position),
                     RH_OK);

    struct iov_iter meant = layout_iter(remote, 3, length);
    struct iov_iter understood = layout_iter(&decoded, position, length);
    while (meant.left) {
        struct iovec one = iov_iter_next(&meant);
        struct iovec other = iov_iter_next(&understood);
        assert_memory_equal(&one, &other, sizeof one);
    }
    layout_free(&decoded, pool);
}

static void shapes_are_as_stored(void **state)
{
    (void)state;
    struct pool pool = {0};
    struct layout remote;
    assert_true(layout_strided(&remote, 0x1000, 0x0102, 0x030405, 3));
    check_shape("iov.strided", &remote, &pool);
    assert_true(layout_list(&remote, &pool, 2) && layout_add(&remote, 0x0102030400, 0x0607) &&
                layout_add(&remote, 0x08, 0x090a));
    check_shape("iov.list", &remote, &pool);
    layout_free(&remote, &pool);
    pool_drain(&pool);
}

static void a_region_key_is_as_stored(void **state)
{
    (void)state;
    rh_key key = frame_key_of(0x8877665544332211);
    memmove(&key, specimen(&key, sizeof key, "region_key"), sizeof key);
    assert_int_equal(frame_rkey_of(&key), 0x8877665544332211);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_frame_is_as_stored),
        cmocka_unit_test(flags_and_refusals_keep_their_numbers),
        cmocka_unit_test(shapes_are_as_stored),
        cmocka_unit_test(a_region_key_is_as_stored),
        cmocka_unit_test(no_stored_specimen_is_left_out),
    };
    specimens_open("frames");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
