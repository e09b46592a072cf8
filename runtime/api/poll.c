#include "runtime/api/poll.h"

#include "runtime/context.h"

static bool has_heard(const struct polls *polls, uint64_t news, pthread_t thread)
{
    if (polls->news != news)
        return false;
    for (size_t i = 0; i < MIN(polls->count, POLLS_REMEMBERED); i++)
        if (pthread_equal(polls->heard[i], thread))
            return true;
    return false;
}

static void tell(struct polls *polls, uint64_t news, pthread_t thread)
{
    if (has_heard(polls, news, thread))
        return;
    if (polls->news != news)
        polls->count = 0;
    polls->news = news;
    polls->heard[polls->count++ % POLLS_REMEMBERED] = thread;
}

struct poll_wait {
    struct wait wait;
    bool behind; /* from the start */
    uint64_t news;
};

static bool has_news(struct wait *wait)
{
    const struct poll_wait *polling = CONTAINER_OF(wait, struct poll_wait, wait);
    return polling->behind || polling->news != wait->rh->dp.news;
}

bool poll_owns(const struct wait *wait)
{
    return wait->is_over == has_news;
}

rh_status rh_poll(rh_context *rh, int timeout_ms)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    pthread_t self = pthread_self();
    context_lock(rh);
    struct poll_wait polling = {
        .wait = {.rh = rh, .is_over = has_news, .peer = RH_ANY_PEER, .always_looks = true},
        .behind = !has_heard(&rh->polls, rh->dp.news, self),
        .news = rh->dp.news,
    };
    rh_status status = wait_until(&polling.wait, timeout_ms);
    if (status == RH_TIMEOUT)
        awaited_note_poll(&polling.wait, timeout_ms);
    dataplane_push(&rh->dp);
    tell(&rh->polls, rh->dp.news, self);

    /* A thread that blocks here is not the event loop, and must not use up the loop's wake-up. */
    if (timeout_ms == 0)
        rh->beacon.news_seen = rh->dp.news;
    context_unlock(rh);
    return timeout_ms == 0 ? RH_OK : status;
}
