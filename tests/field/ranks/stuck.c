/* Each rank greets its neighbours, and then does what its own argument says, or else the last one:
 *
 *   recv:R  send:R  lookup:R  with rank R, for a tag that nobody else uses
 *   WAY:R                     sends R a small message with one tag, and waits for R to send another; see
 * `ways` late:R                    awaits the cue "send", and then does as send:R fence waits at the fence
 *   sleep                     stays outside the library until the cue "wake", and then goes to the fence
 *   alone                     sleeps before it greets anybody
 */
#include "rank.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

enum { RECEIVE_TAG = 7, SEND_TAG = 8, LARGE = 1 << 20 };

static const char *const ways[] = {"wait",         "any",  "all",  "queue",     "slices",
                                   "queue-slices", "test", "poll", "busy-poll", "descriptor"};
enum way { WAIT, ANY, ALL, QUEUE, SLICES, QUEUE_SLICES, TEST, POLL, BUSY_POLL, DESCRIPTOR };

static void wait_once(rh_context *rh, enum way way, rh_request *requests[2], rh_queue *queue)
{
    rh_result result;
    size_t count;
    if (way == WAIT || way == SLICES)
        rh_wait(rh, requests[0], way == WAIT ? PATIENCE_MS : 1, NULL);
    else if (way == ANY)
        rh_wait_any(rh, requests, 2, PATIENCE_MS, NULL, NULL);
    else if (way == ALL)
        rh_wait_all(rh, requests, 2, PATIENCE_MS, NULL, NULL);
    else if (queue)
        rh_queue_read(rh, queue, &result, 1, way == QUEUE ? PATIENCE_MS : 20, &count);
    else if (way == TEST)
        EXPECT(rh_test(rh, requests[0], NULL) == rh_test(rh, requests[1], NULL));
    else if (way != DESCRIPTOR || poll(&(struct pollfd){rh_descriptor(rh), POLLIN, 0}, 1, PATIENCE_MS))
        rh_poll(rh, way == POLL ? PATIENCE_MS : 0);
}

static _Noreturn void mistake_tags(rh_context *rh, enum way way, rh_peer peer)
{
    static char bytes[2];
    rh_queue *queue = NULL;
    rh_request *requests[2] = {0};
    if (way == QUEUE || way == QUEUE_SLICES)
        EXPECT_OK(rh_queue_create(rh, &queue));
    send_now(rh, peer, SEND_TAG, "x", 1);
    for (int i = 0; i < 2; i++) {
        rh_layout buffer = rh_buffer(&bytes[i], 1);
        EXPECT_OK(rh_recv_with(rh, peer, RECEIVE_TAG, RH_EXACT_TAG, &buffer, &(rh_op){.queue = queue},
                               queue ? NULL : &requests[i]));
    }
    for (nanos start = clock_now();; be_patient(start, "a message that never comes"))
        wait_once(rh, way, requests, queue);
}

static void act(rh_context *rh, const char *deed)
{
    static char buffer[LARGE];
    const char *colon = strchr(deed, ':');
    rh_peer peer = colon ? strtol(colon + 1, NULL, 10) : RH_ANY_PEER;
    for (enum way way = 0; colon && way < COUNT_OF(ways); way++)
        if (!strncmp(deed, ways[way], (size_t)(colon - deed)))
            mistake_tags(rh, way, peer);
    if (!strncmp(deed, "late", 4))
        await_cue(NULL, "send");
    if (!strncmp(deed, "recv", 4))
        receive_now(rh, peer, RECEIVE_TAG, buffer, 1);
    else if (!strncmp(deed, "send", 4) || !strncmp(deed, "late", 4))
        send_now(rh, peer, SEND_TAG, buffer, sizeof buffer);
    else if (!strncmp(deed, "lookup", 6))
        key_of(rh, peer, "\033[2J\"odd\\\xff caf\xc3\xa9");
    else if (!strcmp(deed, "sleep"))
        await_cue(NULL, "wake");
    while (rh_fence(rh, PATIENCE_MS, NULL) == RH_PEER_LOST)
        await_cue(rh, "wake");
}

int main(int argc, char **argv)
{
    rh_context *rh = join();
    int rank = rh_rank(rh);
    if (!strcmp(argv[1], "alone"))
        await_cue(NULL, "wake");
    if (rank > 0)
        greet(rh, rank - 1);
    if (rank + 1 < rh_size(rh))
        greet(rh, rank + 1);
    fence(rh);
    say("ready as %s", rh_uri(rh));
    act(rh, argv[MIN(rank + 1, argc - 1)]);
    leave(rh);
    return 0;
}
