#include "dataplane/tag/match.h"

#include <stdlib.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { STEPS = 3000 };

/* The model: two arrays in order of age, searched from the start. */
static struct {
    struct posted entry;
    bool waits;
} receives[STEPS];

static struct {
    struct unmatched entry;
    bool waits;
} messages[STEPS];

static bool fits(const struct pattern *pattern, const struct unmatched *message)
{
    return (pattern->peer == RH_ANY_PEER || pattern->peer == message->peer) &&
           (pattern->tag & pattern->mask) == (message->tag & pattern->mask);
}

static void post(struct matcher *matcher, size_t step, struct pattern pattern)
{
    size_t oldest = 0;
    while (oldest < step && !(messages[oldest].waits && fits(&pattern, &messages[oldest].entry)))
        oldest++;
    assert_ptr_equal(matcher_find_unmatched(matcher, &pattern),
                     oldest < step ? &messages[oldest].entry : NULL);
    if (oldest < step) {
        matcher_unhold(matcher, &messages[oldest].entry);
        messages[oldest].waits = false;
        return;
    }
    receives[step].entry.pattern = pattern;
    receives[step].waits = matcher_post(matcher, &receives[step].entry);
}

static void take_back(struct matcher *matcher, size_t index)
{
    if (receives[index].waits)
        matcher_unpost(matcher, &receives[index].entry);
    receives[index].waits = false;
}

static void arrive(struct matcher *matcher, size_t step, rh_peer peer, uint64_t tag)
{
    struct unmatched *message = &messages[step].entry;
    *message = (struct unmatched){.peer = peer, .tag = tag};
    size_t oldest = 0;
    while (oldest < step && !(receives[oldest].waits && fits(&receives[oldest].entry.pattern, message)))
        oldest++;
    assert_ptr_equal(matcher_find_posted(matcher, peer, tag), oldest < step ? &receives[oldest].entry : NULL);
    if (oldest < step)
        take_back(matcher, oldest);
    else
        messages[step].waits = matcher_hold(matcher, message);
}

static void oldest_that_fits_is_matched_and_nothing_is_left_behind(void **state)
{
    (void)state;
    const uint64_t masks[] = {RH_EXACT_TAG, RH_EXACT_TAG, RH_EXACT_TAG, RH_ANY_TAG, 1, 6, 3, 5, 7, 9,
                              11,           13,           14,           15};
    struct pool pool = {0};
    struct matcher matcher;
    matcher_init(&matcher, &pool);
    unsigned seed = 1;
    for (size_t step = 0; step < STEPS; step++) {
        uint64_t tag = (uint64_t)rand_r(&seed) % 32;
        int posting = step / 200 % 2 ? 7 : 3; /* out of ten, so that each side gets ahead in turn */
        if (rand_r(&seed) % 10 < posting)
            post(&matcher, step,
                 (struct pattern){rand_r(&seed) % 4 - 1, tag,
                                  masks[(size_t)rand_r(&seed) % (step / 600 % 2 ? COUNT_OF(masks) : 6)],
                                  false});
        else
            arrive(&matcher, step, rand_r(&seed) % 3, tag);
        if (rand_r(&seed) % 8 == 0)
            take_back(&matcher, step - (size_t)rand_r(&seed) % (MIN(step, 20) + 1));
    }
    for (size_t i = 0; i < STEPS; i++) {
        take_back(&matcher, i);
        if (messages[i].waits)
            matcher_unhold(&matcher, &messages[i].entry);
    }
    assert_true(matcher.exact.queues.count <= 1 && matcher.held.queues.count <= 1);
    assert_true(!matcher.exact.members && !matcher.masked_count && !matcher.unmatched_count);
    matcher_free(&matcher);
}

static void masked_receives_in_reverse_order_pass_over_few_messages(void **state)
{
    (void)state;
    const uint64_t masks[] = {UINT32_MAX, RH_EXACT_TAG, UINT32_MAX >> 1};
    struct pool pool = {0};
    struct matcher matcher;
    matcher_init(&matcher, &pool);
    for (size_t i = 0; i < STEPS; i++) {
        messages[i].entry = (struct unmatched){.peer = 1, .tag = i};
        assert_true(matcher_hold(&matcher, &messages[i].entry));
    }
    size_t passed_over = 0;
    for (size_t i = STEPS; i--;) {
        size_t before = matcher.passed_over;
        assert_ptr_equal(
            matcher_find_unmatched(&matcher, &(struct pattern){1, i, masks[i % COUNT_OF(masks)], false}),
            &messages[i].entry);
        passed_over += matcher.passed_over - (matcher.passed_over < before ? 0 : before);
        matcher_unhold(&matcher, &messages[i].entry);
    }
    assert_in_range(passed_over, 0, 40 * STEPS);
    matcher_free(&matcher);
}

static void masked_receives_wait_in_queues_of_their_own(void **state)
{
    (void)state;
    struct pool pool = {0};
    struct matcher matcher;
    matcher_init(&matcher, &pool);
    for (size_t i = 0; i < STEPS; i++) {
        receives[i].entry.pattern = (struct pattern){1, i, UINT32_MAX, false};
        assert_true(matcher_post(&matcher, &receives[i].entry));
    }
    assert_int_equal(matcher.masked[0].queues.count, STEPS);
    for (size_t i = STEPS; i--;) {
        assert_ptr_equal(matcher_find_posted(&matcher, 1, i | 1ULL << 40), &receives[i].entry);
        matcher_unpost(&matcher, &receives[i].entry);
    }
    matcher_free(&matcher);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(oldest_that_fits_is_matched_and_nothing_is_left_behind),
        cmocka_unit_test(masked_receives_in_reverse_order_pass_over_few_messages),
        cmocka_unit_test(masked_receives_wait_in_queues_of_their_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
