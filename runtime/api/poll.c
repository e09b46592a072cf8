#include "runtime/api/poll.h"

#include "runtime/context.h"

static bool has_heard(const struct polls *polls, uint64_t event_seq, pthread_t thread)
{
    if (polls->event_seq != event_seq)
        return false;
    for (size_t i = 0; i < MIN(polls->count, POLLS_REMEMBERED); i++)
        if (pthread_equal(polls->heard[i], thread))
            return true;
    return false;
}

static void tell(struct polls *polls, uint64_t event_seq, pthread_t thread)
{
    if (has_heard(polls, event_seq, thread))
        return;
    if (polls->event_seq != event_seq)
        polls->count = 0;
    polls->event_seq = event_seq;
    polls->heard[polls->count++ % POLLS_REMEMBERED] = thread;
}

struct poll_wait {
    struct wait wait;
    bool behind; /* from the start */
    uint64_t event_seq;
};

static bool has_new_events(struct wait *wait)
{
    const struct poll_wait *polling = CONTAINER_OF(wait, struct poll_wait, wait);
    return polling->behind || polling->event_seq != wait->rh->dp.event_seq;
}

bool poll_owns(const struct wait *wait)
{
    return wait->is_over == has_new_events;
}

rh_status rh_poll(rh_context *rh, int timeout_ms)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    pthread_t self = pthread_self();
    context_lock(rh);
    struct poll_wait polling = {
        .wait = {.rh = rh, .is_over = has_new_events, .peer = RH_ANY_PEER, .always_looks = true},
        .behind = !has_heard(&rh->polls, rh->dp.event_seq, self),
        .event_seq = rh->dp.event_seq,
    };
    rh_status status = wait_until(&polling.wait, timeout_ms);
    if (status == RH_TIMEOUT)
        awaited_note_poll(&polling.wait, timeout_ms);
    dataplane_uncork(&rh->dp);
    tell(&rh->polls, rh->dp.event_seq, self);

    /* A thread that blocks here is not the event loop, and must not use up the loop's wake-up. */
    if (timeout_ms == 0)
        rh->wait_fd.seq_seen = rh->dp.event_seq;
    context_unlock(rh);
    return timeout_ms == 0 ? RH_OK : status;
}
