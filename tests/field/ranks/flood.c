/* flood MESSAGES SIZE: every other rank sends that many to rank 0, as fast as it may. Rank 0 polls, but posts
 * nothing until they are all held up and its memory has stopped growing. Then it takes them all, in order. */
#include "rank.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BODY_SEED = 5, QUIET_MS = 1000 };

/* The number is the header, so that all of a sender's messages can share one buffer. */
static void send_all(rh_context *rh, uint64_t count, size_t size)
{
    char name[32];
    snprintf(name, sizeof name, "held-%d", rh_rank(rh));
    void *body = patterned(size, BODY_SEED);
    rh_layout layout = rh_buffer(body, size);
    bool held = false;
    nanos progress_at = clock_now();
    for (uint64_t number = 0; number < count;) {
        rh_op op = {.header = &number, .header_length = sizeof number};
        rh_status status = rh_send_with(rh, 0, 0, &layout, &op, NULL);
        if (status == RH_OK) {
            number++;
            progress_at = clock_now();
            continue;
        }
        EXPECT_STATUS(status, RH_BUSY);
        if (!held) {
            say("busy after %" PRIu64, number);
            cue(name);
        }
        held = true;
        rh_poll(rh, 10);
        be_patient(progress_at, "room to send");
    }
    cue(name);
    EXPECT_OK(rh_flush(rh, 0, PATIENCE_MS, NULL));
    fence(rh);
    free(body);
}

static void hold_out(rh_context *rh)
{
    size_t before = resident_bytes();
    for (int sender = 1; sender < rh_size(rh); sender++) {
        char name[32];
        snprintf(name, sizeof name, "held-%d", sender);
        await_cue(rh, name);
    }
    uint64_t held = 0;
    nanos start = clock_now();
    for (nanos grew_at = start; clock_now() - grew_at < QUIET_MS * MILLISECOND;
         be_patient(start, "a level")) {
        rh_poll(rh, 10);
        uint64_t now_held = counters_of(rh, RH_ALL_PEERS).bytes_held;
        if (now_held > held)
            grew_at = clock_now();
        held = MAX(held, now_held);
    }
    say("{\"held_mib\": %.1f, \"grown_mib\": %.1f}", (double)held / (1 << 20),
        ((double)resident_bytes() - (double)before) / (1 << 20));
}

/* From all senders at once, since each message that was held back costs a round trip. */
static void receive_all(rh_context *rh, uint64_t count, size_t size)
{
    size_t senders = (size_t)rh_size(rh) - 1;
    size_t length = sizeof count + size;
    char *expected = patterned(size, BODY_SEED);
    char *messages = calloc(senders, length);
    rh_request **requests = calloc(senders, sizeof(rh_request *));
    EXPECT(messages && requests);
    for (uint64_t number = 0; number < count; number++) {
        for (size_t i = 0; i < senders; i++)
            EXPECT_OK(
                rh_recv(rh, (rh_peer)i + 1, 0, RH_EXACT_TAG, messages + i * length, length, &requests[i]));
        for (size_t i = 0; i < senders; i++) {
            EXPECT(await_status(rh, requests[i], RH_OK).length == length);
            EXPECT(memcmp(messages + i * length, &number, sizeof number) == 0);
            EXPECT(memcmp(messages + i * length + sizeof number, expected, size) == 0);
        }
    }
    fence(rh);
    free(requests);
    free(messages);
    free(expected);
}

int main(int argc, char **argv)
{
    uint64_t count = (uint64_t)argument(argc, argv, 1);
    size_t size = (size_t)argument(argc, argv, 2);
    rh_context *rh = join();
    fence(rh);
    if (rh_rank(rh) == 0) {
        hold_out(rh);
        receive_all(rh, count, size);
    } else {
        send_all(rh, count, size);
    }
    leave(rh);
    return 0;
}
