/* whereabouts [CONTEXTS]: greets the next rank and says where the two are. Further contexts are opened beside
 * the first, and a last one after they have all left. If there is a cue "hold", it stays until the cue
 * "stop". */
#include "rank.h"

#include <stdlib.h>

enum { CONTEXTS_MAX = 4 };

static rh_context *join_ring(void)
{
    rh_context *rh = join();
    int size = rh_size(rh);
    int own = rh_rank(rh);
    int theirs = -1;
    send_now(rh, (own + 1) % size, 1, &own, sizeof own);
    receive_now(rh, RH_ANY_PEER, 1, &theirs, sizeof theirs);
    EXPECT(theirs == (own + size - 1) % size);
    fence(rh);
    return rh;
}

static void describe(rh_context *rh)
{
    rh_peer_info *peers = NULL;
    size_t count = 0;
    EXPECT_OK(rh_peer_list(rh, RH_ALL_PEERS, &peers, &count));
    say("%d/%d local %d/%d on %s, next on %s; %s", rh_rank(rh), rh_size(rh), rh_local_rank(rh),
        rh_local_size(rh), peers[rh_rank(rh)].host, peers[(rh_rank(rh) + 1) % rh_size(rh)].host, rh_uri(rh));
    free(peers);
}

int main(int argc, char **argv)
{
    long count = argc > 1 ? argument(argc, argv, 1) : 1;
    EXPECT(count >= 1 && count <= CONTEXTS_MAX);
    rh_context *contexts[CONTEXTS_MAX] = {0};
    for (long i = 0; i < count; i++)
        contexts[i] = join_ring();
    describe(contexts[0]);
    if (cued("hold"))
        await_cue(contexts[0], "stop");
    for (long i = 0; i < count; i++)
        leave(contexts[i]);
    if (count > 1)
        leave(join_ring());
    return 0;
}
