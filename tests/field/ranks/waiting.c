/* waiting WAY: rank 0 waits in that way for a message from rank 1, which the script stops. It says when it is
 * told that rank 1 does not answer, and when that rank answers again. */
#include "rank.h"

#include <poll.h>
#include <string.h>
#include <unistd.h>

enum { TAG = 5, SLICE_MS = 50 };

struct waiter {
    rh_context *rh;
    const char *way;
    rh_request *request;
    rh_queue *queue;
};

static bool is(const struct waiter *waiter, const char *way)
{
    return !strcmp(waiter->way, way);
}

static void wait_briefly(struct waiter *waiter)
{
    rh_context *rh = waiter->rh;
    rh_result result;
    size_t count;
    if (is(waiter, "test")) {
        rh_test(rh, waiter->request, NULL);
        usleep(1000);
    } else if (is(waiter, "slices")) {
        rh_wait(rh, waiter->request, SLICE_MS, NULL);
    } else if (is(waiter, "probe")) {
        rh_probe(rh, 1, TAG, RH_EXACT_TAG, SLICE_MS, NULL, NULL);
    } else if (is(waiter, "queue")) {
        rh_queue_read(rh, waiter->queue, &result, 1, SLICE_MS, &count);
    } else if (is(waiter, "poll")) {
        rh_poll(rh, SLICE_MS);
    } else {
        EXPECT(is(waiter, "descriptor"));
        EXPECT(poll(&(struct pollfd){rh_descriptor(rh), POLLIN, 0}, 1, PATIENCE_MS) == 1);
        rh_poll(rh, 0);
    }
}

static void wait_for_event(struct waiter *waiter, rh_event_kind kind)
{
    for (nanos start = clock_now();; be_patient(start, "the event")) {
        for (rh_event event; rh_event_read(waiter->rh, 0, &event) == RH_OK;) {
            if (event.kind == kind) {
                say("told: %s", event.message);
                return;
            }
        }
        wait_briefly(waiter);
    }
}

static void be_waiter(struct waiter *waiter)
{
    EXPECT_OK(rh_queue_create(waiter->rh, &waiter->queue));
    rh_layout nothing = rh_buffer(NULL, 0);
    if (is(waiter, "queue"))
        EXPECT_OK(
            rh_recv_with(waiter->rh, 1, TAG, RH_EXACT_TAG, &nothing, &(rh_op){.queue = waiter->queue}, NULL));
    else if (!is(waiter, "probe"))
        EXPECT_OK(rh_recv(waiter->rh, 1, TAG, RH_EXACT_TAG, NULL, 0, &waiter->request));
    wait_for_event(waiter, RH_EVENT_PEER_UNRESPONSIVE);
    wait_for_event(waiter, RH_EVENT_PEER_RESPONSIVE);
}

int main(int argc, char **argv)
{
    EXPECT(argc == 2);
    rh_context *rh = join();
    greet(rh, 1 - rh_rank(rh));
    fence(rh);
    say("ready");
    await_cue(NULL, "stopped");
    if (rh_rank(rh) == 0)
        be_waiter(&(struct waiter){.rh = rh, .way = argv[1]});
    fence(rh);
    leave(rh);
    return 0;
}
