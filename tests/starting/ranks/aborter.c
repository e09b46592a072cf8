/* aborter RANK [survive]: that rank aborts the job with status 42, once there is no cue "hold" or a cue
 * "stop". The others never call the library again, or with `survive` wait for a message that does not
 * come. With no RANK, it aborts before it has a context. */
#include "rank.h"

#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc == 1)
        rh_abort(NULL, 42, "there is no mesh");
    long culprit = argument(argc, argv, 1);
    bool survive = argc > 2;
    rh_context *rh;
    rh_error why;
    if (rh_init(&(rh_options){.flags = survive ? RH_SURVIVE_ABORT : 0}, &rh, &why) != RH_OK)
        die("%s", why.message);
    printf("last words of %d\n", rh_rank(rh));
    if (rh_rank(rh) != culprit) {
        EXPECT_OK(rh_send(rh, culprit, 0, NULL, 0, NULL));
    } else {
        for (int others = 1; others < rh_size(rh); others++)
            receive_now(rh, RH_ANY_PEER, 0, NULL, 0);
        cue("running");
        if (cued("hold"))
            await_cue(NULL, "stop");
        rh_abort(rh, 42, "the mesh is torn");
    }
    if (!survive)
        for (;;)
            pause();

    rh_request *request;
    rh_status status = rh_recv(rh, culprit, 0, RH_ANY_TAG, NULL, 0, &request);
    EXPECT_STATUS(status == RH_OK ? rh_wait(rh, request, PATIENCE_MS, NULL) : status, RH_PEER_ABORTED);
    rh_peer_status(rh, culprit, &why);
    say("survived: %s", why.message);
    rh_finalize(rh, 0, NULL);
    return 0;
}
