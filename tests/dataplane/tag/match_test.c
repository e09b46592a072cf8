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
    const uint64_t masks[] = {RH_EXACT_TAG, RH_EXACT_TAG, RH_EXACT_TAG, RH_ANY_TAG, 1, 6};
    struct pool pool = {0};
    struct matcher matcher;
    matcher_init(&matcher, &pool);
    unsigned seed = 1;
    for (size_t step = 0; step < STEPS; step++) {
        uint64_t tag = (uint64_t)rand_r(&seed) % 8;
        int posting = step / 200 % 2 ? 7 : 3; /* out of ten, so that each side gets ahead in turn */
        if (rand_r(&seed) % 10 < posting)
            post(&matcher, step, (struct pattern){rand_r(&seed) % 4 - 1, tag, masks[rand_r(&seed) % 6]});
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
    assert_true(matcher.queues.count <= 1 && !matcher.any_source && !matcher.any_source_exact);
    matcher_free(&matcher);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(oldest_that_fits_is_matched_and_nothing_is_left_behind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
