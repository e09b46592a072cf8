#include "runtime/api/awaited.h"

#include "dataplane/core/queue.h"
#include "runtime/api/completion.h"
#include "runtime/context.h"

/* A program that has not looked for so long has turned to something else. */
static const nanos PAUSE_MOST = SECOND;

/* A generous cost for one call and the loop around it. */
static const nanos CALL_COST = 50 * MICROSECOND;

bool awaited_may_be(const struct request *request)
{
    return request && request->state != REQUEST_DONE && request->kind != REQUEST_FLUSH &&
           request->kind != REQUEST_PULL && request->kind != REQUEST_GET_REPLY &&
           !(request->flags & REQUEST_OF_TEAM);
}

/* Other traffic does not interrupt a run of waits for one request. */
static bool run_goes_on(const rh_context *rh, const rh_request *request, nanos now)
{
    const struct timeouts *run = &rh->timeouts;
    return run->last_ended && now - run->last_ended < PAUSE_MOST &&
           (run->event_seq == rh->dp.event_seq || (request && request == run->request));
}

void awaited_note_timeout(const struct wait *wait, const rh_request *request, int timeout_ms)
{
    rh_context *rh = wait->rh;
    struct timeouts *run = &rh->timeouts;
    if (!run_goes_on(rh, request, wait->began)) {
        run->first_began = wait->began;
        run->request = request;
    } else if (request != run->request) {
        run->request = NULL;
    }
    nanos timeout = MAX(timeout_ms, 0) * MILLISECOND;
    run->last_ended = wait->began + timeout;
    run->next_due = run->last_ended + timeout;
    run->event_seq = rh->dp.event_seq;
    run->polling_ns += (uint64_t)(CALL_COST + MIN(timeout, rh->settings.data.spin));
}

void awaited_note_poll(const struct wait *wait, int timeout_ms)
{
    awaited_note_timeout(wait, NULL, timeout_ms);
    wait->rh->timeouts.next_due = 0;
}

const struct request *awaited_next(const rh_context *rh, const struct awaited *awaited, size_t *cursor)
{
    const struct queue *queue = awaited->queue ? queue_find(&rh->dp, awaited->queue) : NULL;
    while (*cursor < (awaited->handles ? awaited->count : rh->dp.requests.count)) {
        size_t i = (*cursor)++;
        const struct request *request = awaited->handles ? request_find(&rh->dp, awaited->handles[i])
                                                         : handle_table_at(&rh->dp.requests, i);
        if (awaited_may_be(request) &&
            (!awaited->queue || (request->report == REPORT_BY_QUEUE && request->queue == queue)))
            return request;
    }
    return NULL;
}

/* A program cannot have waited for these operations before it had started them. 0 if there are none. */
static nanos last_start(const rh_context *rh, const struct awaited *awaited)
{
    nanos last = 0;
    size_t cursor = 0;
    for (const struct request *request; (request = awaited_next(rh, awaited, &cursor));)
        last = MAX(last, request->began);
    return last;
}

static void await_only(struct awaited *awaited, const rh_request *const *handle)
{
    awaited->handles = (rh_request *const *)handle;
    awaited->count = 1;
}

bool awaited_by_thread(const struct wait *wait, struct awaited *awaited)
{
    const rh_context *rh = wait->rh;
    *awaited = (struct awaited){.since = wait->began, .outside = wait->deadline <= wait->began};
    bool polls = poll_owns(wait);
    if (!polls && !completion_describe(wait, awaited)) {
        if (!wait->awaited)
            return false;
        await_only(awaited, &wait->awaited);
    }
    awaited->tentative = polls || awaited->outside;
    if (run_goes_on(rh, wait->awaited, wait->began))
        awaited->since = MIN(wait->began, MAX(rh->timeouts.first_began, last_start(rh, awaited)));

    /* A test says nothing of what else the loop around it tests. */
    if (awaited->outside && (!wait->awaited || wait->awaited != rh->timeouts.request))
        *awaited = (struct awaited){.tentative = true, .outside = true, .since = awaited->since};
    return true;
}

bool awaited_between_calls(rh_context *rh, nanos now, struct awaited *awaited)
{
    const struct timeouts *run = &rh->timeouts;
    *awaited = (struct awaited){.tentative = true, .outside = true};
    const rh_request *request = awaited_may_be(request_find(&rh->dp, run->request)) ? run->request : NULL;
    bool looks = run_goes_on(rh, request, now);
    if (looks && request)
        await_only(awaited, &run->request);
    awaited->since = last_start(rh, awaited);
    if (!looks || !awaited->since)
        return awaited->since && rh->wait_fd.epoll >= 0;
    awaited->since = MAX(awaited->since, run->first_began);
    awaited->tentative = now >= run->next_due;
    return true;
}
