/* stopped_target resume|abort: rank 0 puts to rank 1, which the script has stopped. The put must stay pending
 * well past timeouts.peer; then either the script lets rank 1 go on, or rank 0 aborts it. */
#include "rank.h"

#include <stdlib.h>
#include <string.h>

/* The second is more than the sockets hold, so that the window closes. */
enum { SMALL = 64 * 1024, LARGE = 32 * 1024 * 1024, SEED = 3 };

static void await_event(rh_context *rh, rh_event_kind kind, const char *lead)
{
    rh_event event;
    do {
        EXPECT_OK(rh_event_read(rh, PATIENCE_MS, &event));
        EXPECT(event.kind != RH_EVENT_PEER_GONE);
    } while (event.kind != kind);
    say("%s: %s", lead, event.message);
}

static void be_origin(rh_context *rh, bool resuming)
{
    char *data = patterned(SMALL + LARGE, SEED);
    rh_key key = key_of(rh, 1, "memory");
    say("ready");
    await_cue(rh, "stopped");
    rh_request *puts[2];
    EXPECT_OK(rh_put(rh, 1, key, 0, data, SMALL, &puts[0]));
    EXPECT_OK(rh_put(rh, 1, key, SMALL, data + SMALL, LARGE, &puts[1]));
    await_event(rh, RH_EVENT_PEER_UNRESPONSIVE, "warned");

    rh_result result;
    EXPECT_STATUS(rh_wait(rh, puts[0], 1000, &result), RH_TIMEOUT);
    EXPECT_OK(rh_peer_status(rh, 1, NULL));
    say("still pending: %s", result.message);
    if (resuming) {
        EXPECT_OK(rh_wait_all(rh, puts, COUNT_OF(puts), PATIENCE_MS, NULL, NULL));
        free(data);
        await_event(rh, RH_EVENT_PEER_RESPONSIVE, "relieved");
        send_now(rh, 1, 0, NULL, 0);
        leave(rh);
        return;
    }
    EXPECT_OK(rh_peer_abort(rh, 1));
    free(data);
    for (size_t i = 0; i < COUNT_OF(puts); i++)
        EXPECT_STATUS(rh_test(rh, puts[i], NULL), RH_PEER_ABORTED);
    rh_finalize(rh, 500, NULL); /* nobody can answer its goodbye */
}

static void be_target(rh_context *rh)
{
    char *memory = calloc(1, SMALL + LARGE);
    EXPECT(memory);
    offer(rh, "memory", memory, SMALL + LARGE, RH_WRITE);
    receive_now(rh, 0, 0, NULL, 0);
    EXPECT(pattern_matches(memory, SMALL + LARGE, SEED));
    leave(rh);
    free(memory);
}

int main(int argc, char **argv)
{
    EXPECT(argc == 2);
    rh_context *rh = join();
    greet(rh, 1 - rh_rank(rh));
    if (rh_rank(rh) == 0)
        be_origin(rh, strcmp(argv[1], "resume") == 0);
    else
        be_target(rh);
    return 0;
}
