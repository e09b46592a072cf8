/* Each rank greets its neighbours, and then does what its own argument says, or else the last one:
 *
 *   recv:R  send:R  lookup:R  with rank R, for a tag that nobody else uses
 *   fence                     waits at the fence
 *   sleep                     stays outside the library until the cue "wake", and then goes to the fence
 *   alone                     sleeps before it greets anybody
 */
#include "rank.h"

#include <stdlib.h>
#include <string.h>

enum { RECEIVE_TAG = 7, SEND_TAG = 8, LARGE = 1 << 20 };

static void act(rh_context *rh, const char *deed)
{
    static char buffer[LARGE];
    const char *colon = strchr(deed, ':');
    rh_peer peer = colon ? strtol(colon + 1, NULL, 10) : RH_ANY_PEER;
    if (!strncmp(deed, "recv", 4))
        receive_now(rh, peer, RECEIVE_TAG, buffer, 1);
    else if (!strncmp(deed, "send", 4))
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
