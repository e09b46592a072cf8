#include "dataplane/core/layout.h"
#include "dataplane/core/remote_iov.h"

#include <stdlib.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { TOTAL_MAX = 4096, BASE = 1 << 20 };

static struct pool pool;

/* A layout of offsets, and the offset of each of its bytes. */
struct sample {
    struct layout layout;
    uint64_t places[TOTAL_MAX];
    uint64_t end_offset;
};

static void note(struct sample *sample, size_t *total, uint64_t offset, uint64_t length)
{
    for (uint64_t i = 0; i < length; i++)
        sample->places[(*total)++] = offset + i;
    if (length && offset + length > sample->end_offset)
        sample->end_offset = offset + length;
}

static void roll_sample(struct sample *sample, unsigned *seed)
{
    size_t total = 0;
    uint64_t count = 1 + (uint64_t)rand_r(seed) % (rand_r(seed) % 2 ? 3 : 1000);
    sample->end_offset = 0;
    if (rand_r(seed) % 2) {
        uint64_t block = 1 + (uint64_t)rand_r(seed) % 4;
        uint64_t stride = (uint64_t)rand_r(seed) % 8;
        assert_true(layout_strided(&sample->layout, 5, block, stride, count));
        for (uint64_t i = 0; i < count; i++)
            note(sample, &total, 5 + i * stride, block);
    } else {
        assert_true(layout_list(&sample->layout, &pool, count));
        for (uint64_t i = 0; i < count; i++) {
            rh_extent extent = {(uint64_t)rand_r(seed) % 16, (uint64_t)rand_r(seed) % 4 + (i == 0)};
            assert_true(layout_add(&sample->layout, extent.offset, extent.length));
            note(sample, &total, extent.offset, extent.length);
        }
    }
    assert_int_equal(sample->layout.total, total);
}

static void check_walk(const struct layout *layout, uint64_t position, uint64_t length,
                       const uint64_t *places, uint64_t base)
{
    for (struct iov_iter iter = layout_iter(layout, position, length); iter.left;) {
        struct iovec piece = iov_iter_next(&iter);
        assert_in_range(piece.iov_len, 1, length);
        for (uint64_t i = 0; i < piece.iov_len; i++)
            assert_int_equal((uintptr_t)piece.iov_base + i, base + *places++);
        length -= piece.iov_len;
    }
    assert_int_equal(length, 0);
}

static void walk_from_any_position_finds_each_byte(void **state)
{
    (void)state;
    static struct sample sample;
    for (unsigned seed = 0, round = 0; round < 300; round++) {
        roll_sample(&sample, &seed);
        assert_int_equal(layout_end(&sample.layout), sample.end_offset);
        uint64_t position = (uint64_t)rand_r(&seed) % sample.layout.total;
        uint64_t length = (uint64_t)rand_r(&seed) % (sample.layout.total - position + 1);
        check_walk(&sample.layout, position, length, sample.places + position, 0);
        layout_free(&sample.layout, &pool);
    }
}

static void target_finds_the_same_bytes_from_the_shapes_of_frames(void **state)
{
    (void)state;
    static struct sample sample;
    for (unsigned seed = 1, round = 0; round < 300; round++) {
        roll_sample(&sample, &seed);
        for (uint64_t position = 0, length; position < sample.layout.total; position += length) {
            struct frame frame = {.kind = FRAME_PUT, .end_offset = sample.end_offset};
            uint8_t remote_iov[FRAME_IOV_MAX];
            length = 1 + (uint64_t)rand_r(&seed) % (sample.layout.total - position);
            length = remote_iov_plan(&frame, &sample.layout, position, length);
            if (frame.iov_size)
                remote_iov_encode(&frame, &sample.layout, position, length, remote_iov);
            struct layout there;
            uint64_t start;
            assert_int_equal(remote_iov_decode(&frame, remote_iov, length, BASE, &pool, &there, &start),
                             RH_OK);
            check_walk(&there, start, length, sample.places + position, BASE);
            layout_free(&there, &pool);
        }
        layout_free(&sample.layout, &pool);
    }
}

static rh_status decode(uint8_t flags, uint64_t offset, const uint64_t *numbers, size_t size, uint64_t length)
{
    struct frame frame = {
        .kind = FRAME_PUT, .flags = flags, .iov_size = (uint16_t)size, .offset = offset, .end_offset = 100};
    uint8_t remote_iov[32];
    for (size_t i = 0; i < size; i++)
        remote_iov[i] = (uint8_t)(numbers[i / 8] >> i % 8 * 8);
    struct layout layout;
    rh_status status = remote_iov_decode(&frame, remote_iov, length, BASE, &pool, &layout, &(uint64_t){0});
    layout_free(&layout, &pool);
    return status;
}

static void shape_that_is_malformed_or_beyond_its_reach_is_rejected(void **state)
{
    (void)state;
    assert_int_equal(decode(0, 90, NULL, 0, 10), RH_OK);
    assert_int_equal(decode(0, 91, NULL, 0, 10), RH_PROTOCOL);
    assert_int_equal(decode(0, UINT64_MAX, NULL, 0, 10), RH_PROTOCOL);

    assert_int_equal(decode(0, 0, (uint64_t[]){0, 5, 95, 5}, 32, 10), RH_OK);
    assert_int_equal(decode(0, 0, (uint64_t[]){0, 5, 96, 5}, 32, 10), RH_PROTOCOL);
    assert_int_equal(decode(0, 0, (uint64_t[]){0, 5, 95, 5}, 32, 11), RH_PROTOCOL);
    assert_int_equal(decode(0, 0, (uint64_t[]){0, 10, 0}, 17, 10), RH_PROTOCOL);

    assert_int_equal(decode(FRAME_STRIDED, 0, (uint64_t[]){5, 95, 0}, 24, 10), RH_OK);
    assert_int_equal(decode(FRAME_STRIDED, 0, (uint64_t[]){5, 95, 1}, 24, 10), RH_PROTOCOL);
    assert_int_equal(decode(FRAME_STRIDED, 0, (uint64_t[]){0, 1, 0}, 24, 10), RH_PROTOCOL);
    assert_int_equal(decode(FRAME_STRIDED, 0, (uint64_t[]){5, UINT64_MAX, 0}, 24, 10), RH_PROTOCOL);
    assert_int_equal(decode(FRAME_STRIDED, 0, (uint64_t[]){5, 10}, 16, 10), RH_PROTOCOL);
}

static void pieces_that_touch_are_joined(void **state)
{
    (void)state;
    struct layout layout;
    assert_true(layout_list(&layout, &pool, 4));
    assert_true(layout_add(&layout, 10, 5) && layout_add(&layout, 99, 0) && layout_add(&layout, 15, 5));
    assert_true(layout_is_plain(&layout) && layout.base == 10 && layout.total == 10);
    assert_true(layout_add(&layout, 21, 1));
    assert_true(!layout_is_plain(&layout) && layout_is_fine(&layout));
    layout_free(&layout, &pool);
}

static void layout_that_wraps_is_not_made(void **state)
{
    (void)state;
    struct layout layout;
    assert_false(layout_strided(&layout, 0, UINT64_MAX / 2, 0, 3));
    assert_false(layout_strided(&layout, 0, 1, UINT64_MAX / 2, 4));
    assert_false(layout_strided(&layout, UINT64_MAX - 1, 2, 2, 1));
    assert_false(layout_list(&layout, &pool, SIZE_MAX));
    assert_true(layout_list(&layout, &pool, 1));
    assert_false(layout_add(&layout, UINT64_MAX, 1));
    layout_free(&layout, &pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(walk_from_any_position_finds_each_byte),
        cmocka_unit_test(target_finds_the_same_bytes_from_the_shapes_of_frames),
        cmocka_unit_test(shape_that_is_malformed_or_beyond_its_reach_is_rejected),
        cmocka_unit_test(pieces_that_touch_are_joined),
        cmocka_unit_test(layout_that_wraps_is_not_made),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
