/* idle SECONDS: every pair speaks once; then even ranks wait in the library, and odd ones sleep outside it.
 * Each says what share of a core it used meanwhile. */
#include "rank.h"

#include <unistd.h>

enum { SETTLE_MS = 300 };

static void idle(rh_context *rh, int milliseconds)
{
    if (rh_rank(rh) % 2)
        usleep((useconds_t)milliseconds * 1000);
    else
        EXPECT_STATUS(rh_probe(rh, RH_ANY_PEER, 0, RH_EXACT_TAG, milliseconds, NULL, NULL), RH_TIMEOUT);
}

int main(int argc, char **argv)
{
    int seconds = (int)argument(argc, argv, 1);
    rh_context *rh = join();
    for (int peer = 0; peer < rh_size(rh); peer++)
        if (peer != rh_rank(rh))
            greet(rh, peer);
    fence(rh);
    idle(rh, SETTLE_MS);
    double before = cpu_seconds();
    idle(rh, seconds * 1000);
    say("{\"cpu_percent\": %.4f}", 100 * (cpu_seconds() - before) / seconds);
    fence(rh);
    leave(rh);
    return 0;
}
