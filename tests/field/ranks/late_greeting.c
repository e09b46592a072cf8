/* Ranks 1 and 2 have nothing to do with each other until the cue, and then exchange a message. */
#include "rank.h"

int main(void)
{
    rh_context *rh = join();
    say("ready");
    await_cue(rh, "greet");
    if (rh_rank(rh))
        greet(rh, 3 - rh_rank(rh));
    leave(rh);
    return 0;
}
