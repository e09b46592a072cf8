#include "proto/frame.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void header_is_little_endian_with_only_the_fields_of_its_kind(void **state)
{
    (void)state;
    const struct frame frame = {.kind = FRAME_DATA,
                                .flags = FRAME_BULK,
                                .length = 0x010203,
                                .sequence = 0x04050607,
                                .word = 0x08090a0b,
                                .tag = 99,
                                .id = 0x1112131415161718,
                                .position = 0x21};
    const uint8_t expected[] = "\x05\x01\0\0\x03\x02\x01\0\x07\x06\x05\x04\x0b\x0a\x09\x08"
                               "\x18\x17\x16\x15\x14\x13\x12\x11\x21\0\0\0\0\0\0\0";
    uint8_t bytes[FRAME_HEADER_MAX];
    assert_int_equal(frame_encode(&frame, bytes) - bytes, sizeof expected - 1);
    assert_memory_equal(bytes, expected, sizeof expected - 1);
}

static void every_kind_comes_back_whole_and_no_sooner(void **state)
{
    (void)state;
    for (enum frame_kind kind = FRAME_MESSAGE; kind < FRAME_KINDS; kind++) {
        struct frame frame = {
            .kind = (uint8_t)kind, .flags = FRAME_ACK_NOW, .sequence = UINT32_MAX, .word = 5};
        for (size_t i = 0; i < FRAME_FIELDS; i++)
            frame.fields[i] = UINT64_MAX - i;
        uint8_t bytes[FRAME_HEADER_MAX];
        size_t size = (size_t)(frame_encode(&frame, bytes) - bytes);
        assert_int_equal(size, frame_header_size(kind));

        struct frame back = {0};
        for (size_t length = 0; length < size; length++)
            assert_int_equal(frame_decode(&(struct frame){0}, bytes, length), FRAME_INCOMPLETE);
        assert_int_equal(frame_decode(&back, bytes, sizeof bytes), size);
        assert_memory_equal(&back, &frame, offsetof(struct frame, fields));
        size_t fields = 0;
        for (size_t i = 0; i < FRAME_FIELDS; i++) {
            assert_true(!back.fields[i] || back.fields[i] == frame.fields[i]);
            fields += back.fields[i] != 0;
        }
        assert_int_equal(FRAME_FIXED + 8 * fields, size);
    }
}

static int decode(struct frame frame, uint8_t kind_on_the_wire)
{
    uint8_t bytes[FRAME_HEADER_MAX] = {0};
    frame_encode(&frame, bytes);
    bytes[0] = kind_on_the_wire;
    return frame_decode(&frame, bytes, sizeof bytes);
}

static void what_a_kind_cannot_have_is_malformed(void **state)
{
    (void)state;
    const struct frame wrong[] = {
        {.kind = FRAME_MESSAGE, .length = FRAME_EAGER_MAX + 1},
        {.kind = FRAME_MESSAGE, .flags = FRAME_BULK},
        {.kind = FRAME_MESSAGE, .iov_size = 1},
        {.kind = FRAME_DATA, .length = FRAME_PAYLOAD_MAX + 1},
        {.kind = FRAME_PUT, .iov_size = FRAME_IOV_MAX + 1},
        {.kind = FRAME_GET, .length = 1},
        {.kind = FRAME_ACK, .length = 1},
    };
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++)
        assert_int_equal(decode(wrong[i], wrong[i].kind), FRAME_MALFORMED);
    assert_int_equal(decode((struct frame){.kind = FRAME_PING}, 0), FRAME_MALFORMED);
    assert_int_equal(decode((struct frame){.kind = FRAME_PING}, FRAME_KINDS), FRAME_MALFORMED);

    const struct frame largest = {
        .kind = FRAME_PUT, .flags = FRAME_BULK, .iov_size = FRAME_IOV_MAX, .length = FRAME_PAYLOAD_MAX};
    assert_true(decode(largest, FRAME_PUT) > 0);
}

static void key_with_any_bit_flipped_names_no_region(void **state)
{
    (void)state;
    rh_key key = frame_key_of(0x0123456789abcdef);
    assert_int_equal(frame_rkey_of(&key), 0x0123456789abcdef);
    for (size_t bit = 0; bit < 8 * sizeof key.bytes; bit++) {
        rh_key damaged = key;
        damaged.bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
        assert_int_equal(frame_rkey_of(&damaged), 0);
    }
    assert_int_equal(frame_rkey_of(&(rh_key){0}), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(header_is_little_endian_with_only_the_fields_of_its_kind),
        cmocka_unit_test(every_kind_comes_back_whole_and_no_sooner),
        cmocka_unit_test(what_a_kind_cannot_have_is_malformed),
        cmocka_unit_test(key_with_any_bit_flipped_names_no_region),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
