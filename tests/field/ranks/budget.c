/* budget in|out SIZE: messages of that size, each with a tag of its own, go from all other ranks to rank 0,
 * or from it to them, until the senders are held back. Their receivers wait only for other tags. Rank 0
 * prints how far its heap has grown. */
#include "rank.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { QUIET_MS = 200, AWAITED_TAG = 0, HANDLED_TAG = 1, FIRST_TAG = 2 };

/* Without the rings, which are shared and have a limit of their own. */
static double anonymous_mib(void)
{
    char line[256] = "";
    FILE *status = fopen("/proc/self/status", "re");
    while (strncmp(line, "RssAnon:", 8) != 0)
        EXPECT(status && fgets(line, sizeof line, status));
    fclose(status);
    return strtod(line + 8, NULL) / 1024;
}

static void unexpected(rh_context *rh, const rh_message *message, void *user)
{
    (void)rh;
    (void)user;
    die("a message from rank %d reached the handler", (int)message->peer);
}

static void flood(rh_context *rh, rh_peer first, rh_peer last, const void *data, size_t size)
{
    uint64_t tag = (uint64_t)rh_rank(rh) << 32 | FIRST_TAG;
    do {
        for (rh_peer peer = first; peer <= last; peer++) {
            rh_status status;
            while ((status = rh_send(rh, peer, tag++, data, size, NULL)) == RH_OK)
                continue;
            EXPECT_STATUS(status, RH_BUSY);
        }
    } while (rh_poll(rh, QUIET_MS) == RH_OK);
}

int main(int argc, char **argv)
{
    size_t size = (size_t)argument(argc, argv, 2);
    bool inwards = !strcmp(argv[1], "in");
    void *data = patterned(size, 1);
    rh_context *rh = join();
    bool is_hub = rh_rank(rh) == 0;
    rh_peer first = is_hub ? 1 : 0;
    rh_peer last = is_hub ? rh_size(rh) - 1 : 0;
    for (rh_peer peer = first; peer <= last; peer++)
        greet(rh, peer);
    rh_request *awaited;
    EXPECT_OK(rh_recv(rh, RH_ANY_PEER, AWAITED_TAG, RH_EXACT_TAG, NULL, 0, &awaited));
    EXPECT_OK(rh_handler_set(rh, HANDLED_TAG, unexpected, NULL));

    double before = anonymous_mib();
    fence(rh);
    if (is_hub != inwards)
        flood(rh, first, last, data, size);
    fence(rh);
    rh_counters counters = counters_of(rh, RH_ALL_PEERS);
    if (is_hub)
        say("{\"counted_mib\": %.1f, \"grown_mib\": %.1f}",
            (double)(inwards ? counters.bytes_held : counters.bytes_kept) / (1 << 20),
            anonymous_mib() - before);
    fence(rh);
    rh_finalize(rh, 0, NULL);
    free(data);
    return 0;
}
