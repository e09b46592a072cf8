#include "job.h"

#include <limits.h>
#include <string.h>

/* Bytes spread over an area twice their size. The extents say where, in order, for checking. */
struct iov_iter {
    uint8_t *area;
    size_t total;
    size_t count;
    rh_extent *extents;
    rh_layout layout;
    rh_remote remote;
};

enum shape { PLAIN, CRUMBS, BLOCKS, LIST_OF_CRUMBS, LIST_OF_BLOCKS, SHAPES };
enum { CRUMB = 24, BLOCK = 1200 };

static void lay_out_strided(struct iov_iter *spread, size_t block, size_t stride)
{
    spread->count = spread->total / block;
    for (size_t i = 0; i < spread->count; i++)
        spread->extents[i] = (rh_extent){1 + i * stride, block};
    spread->layout = rh_strided(spread->area + 1, block, stride, spread->count);
    spread->remote = rh_remote_strided((rh_key){0}, 1, block, stride, spread->count);
}

/* Backwards through the area, in uneven pieces, some of them empty. */
static void lay_out_list(struct iov_iter *spread, size_t usual)
{
    struct iovec *pieces = zeros(spread->total / 8 * sizeof *pieces);
    size_t end = 2 * spread->total;
    for (size_t left = spread->total; left; spread->count++) {
        size_t length = spread->count % 3 * usual + spread->count % 3 / 2;
        length = length < left ? length : left;
        left -= length;
        end -= length + length / 2;
        spread->extents[spread->count] = (rh_extent){end, length};
        pieces[spread->count] = (struct iovec){length ? spread->area + end : NULL, length};
    }
    spread->layout = rh_iovec(pieces, spread->count);
    spread->remote = rh_remote_extents((rh_key){0}, spread->extents, spread->count);
}

static struct iov_iter spread_out(enum shape shape, size_t total, uint8_t *area)
{
    struct iov_iter spread = {.area = area, .total = total, .extents = zeros(total / 8 * sizeof(rh_extent))};
    size_t piece = shape == CRUMBS || shape == LIST_OF_CRUMBS ? CRUMB : BLOCK;
    if (shape == PLAIN)
        lay_out_strided(&spread, total, total);
    else if (shape == CRUMBS || shape == BLOCKS)
        lay_out_strided(&spread, piece, piece + 7);
    else
        lay_out_list(&spread, piece);
    return spread;
}

static uint8_t *gather(const struct iov_iter *spread)
{
    uint8_t *bytes = zeros(spread->total);
    for (size_t i = 0, at = 0; i < spread->count; at += spread->extents[i++].length)
        memcpy(bytes + at, spread->area + spread->extents[i].offset, spread->extents[i].length);
    return bytes;
}

/* The right bytes are in the pieces and none between them. It leaves the area all zeros again. */
static void check_and_clear(const struct iov_iter *spread, const uint8_t *expected)
{
    for (size_t i = 0; i < spread->count; expected += spread->extents[i++].length) {
        uint8_t *piece = spread->area + spread->extents[i].offset;
        must(!memcmp(piece, expected, spread->extents[i].length));
        memset(piece, 0, spread->extents[i].length);
    }
    assert_true(is_zero(spread->area, 2 * spread->total));
}

typedef void move_fn(struct iov_iter *from, struct iov_iter *to);

static void move_between_all_shapes(move_fn *move)
{
    const size_t totals[] = {2 * BLOCK, 13 * BLOCK, 50 * BLOCK, 250 * BLOCK};
    start_job(2, "data.fragment_size=128KiB");
    for (size_t i = 0; i < COUNT_OF(totals); i++) {
        struct iov_iter targets[SHAPES];
        for (enum shape shape = 0; shape < SHAPES; shape++)
            targets[shape] = spread_out(shape, totals[i], zeros(2 * totals[i]));
        for (enum shape shape = 0; shape < SHAPES; shape++) {
            struct iov_iter source = spread_out(shape, totals[i], pattern(2 * totals[i], shape));
            uint8_t *expected = gather(&source);
            for (struct iov_iter *target = targets; target < targets + SHAPES; target++) {
                move(&source, target);
                check_and_clear(target, expected);
            }
        }
    }
}

static void by_message(struct iov_iter *from, struct iov_iter *to)
{
    rh_request *sent;
    rh_request *received;
    ok(rh_send_with(rank[0], 1, TAG, &from->layout, NULL, &sent));
    if (to->count % 2)
        exchange(0, 1);
    ok(rh_recv_with(rank[1], 0, TAG, RH_EXACT_TAG, &to->layout, NULL, &received));
    assert_int_equal(completes(rank[1], received).length, from->total);
    completes(rank[0], sent);
}

static void by_put(struct iov_iter *from, struct iov_iter *to)
{
    rh_request *request;
    to->remote.key = offer(rank[1], to->area, 2 * to->total, RH_WRITE);
    ok(rh_put_with(rank[0], 1, &to->remote, &from->layout, NULL, &request));
    assert_int_equal(completes(rank[0], request).length, from->total);
    touch(rank[1]);
}

static void by_get(struct iov_iter *from, struct iov_iter *to)
{
    rh_request *request;
    from->remote.key = offer(rank[1], from->area, 2 * from->total, RH_READ);
    ok(rh_get_with(rank[0], 1, &from->remote, &to->layout, NULL, &request));
    assert_int_equal(completes(rank[0], request).length, from->total);
}

static void any_shape_is_sent_into_any_other(void **state)
{
    (void)state;
    move_between_all_shapes(by_message);
}

static void any_shape_is_put_into_any_other(void **state)
{
    (void)state;
    move_between_all_shapes(by_put);
}

static void any_shape_is_got_into_any_other(void **state)
{
    (void)state;
    move_between_all_shapes(by_get);
}

static void list_of_blocks_may_be_longer_than_iov_max(void **state)
{
    (void)state;
    enum { TOTAL = 4 * IOV_MAX * BLOCK };
    start_job(2);
    struct iov_iter source = spread_out(LIST_OF_BLOCKS, TOTAL, pattern(2 * TOTAL, 1));
    struct iov_iter target = spread_out(LIST_OF_BLOCKS, TOTAL, zeros(2 * TOTAL));
    uint8_t *expected = gather(&source);
    move_fn *moves[] = {by_message, by_put, by_get};
    for (size_t i = 0; i < COUNT_OF(moves); i++) {
        moves[i](&source, &target);
        check_and_clear(&target, expected);
    }
}

static void list_is_copied_by_the_call(void **state)
{
    (void)state;
    start_job(2);
    uint8_t *data = pattern(LARGE, 1);
    uint8_t *buffer = zeros(LARGE);
    struct iovec pieces[] = {{buffer + 10, LARGE - 10}, {buffer, 10}};
    rh_layout layout = rh_iovec(pieces, 2);
    rh_request *received;
    ok(rh_recv_with(rank[1], 0, TAG, RH_EXACT_TAG, &layout, NULL, &received));
    memset(pieces, 0xff, sizeof pieces);
    ok(rh_send(rank[0], 1, TAG, data, LARGE, NULL));
    completes(rank[1], received);
    assert_true(!memcmp(buffer + 10, data, LARGE - 10) && !memcmp(buffer, data + LARGE - 10, 10));
}

static void layouts_of_nothing_work(void **state)
{
    (void)state;
    start_job(2);
    char byte = 0;
    const struct iovec empty[3] = {{NULL, 0}, {&byte, 0}, {NULL, 0}};
    const rh_layout nothings[] = {rh_buffer(NULL, 0),         rh_iovec(NULL, 0),
                                  rh_iovec(empty, 0),         rh_iovec(empty, 3),
                                  rh_strided(&byte, 0, 8, 5), rh_strided(&byte, 8, 16, 0)};
    rh_remote nowhere = rh_remote_extents(offer(rank[1], NULL, 0, RH_READ | RH_WRITE), &(rh_extent){0}, 1);
    for (size_t i = 0; i < COUNT_OF(nothings); i++) {
        rh_request *requests[3];
        rh_request *received;
        ok(rh_recv_with(rank[1], 0, TAG, RH_EXACT_TAG, &nothings[i], NULL, &received));
        ok(rh_send_with(rank[0], 1, TAG, &nothings[i], NULL, &requests[0]));
        ok(rh_put_with(rank[0], 1, &nowhere, &nothings[i], NULL, &requests[1]));
        ok(rh_get_with(rank[0], 1, &nowhere, &nothings[i], NULL, &requests[2]));
        ok(rh_wait_all(rank[0], requests, 3, PATIENCE, NULL, NULL));
        assert_int_equal(completes(rank[1], received).length, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(any_shape_is_sent_into_any_other), job_test(any_shape_is_put_into_any_other),
        job_test(any_shape_is_got_into_any_other),  job_test(list_of_blocks_may_be_longer_than_iov_max),
        job_test(list_is_copied_by_the_call),       job_test(layouts_of_nothing_work),
    };
    return run_on_every_link(tests);
}
