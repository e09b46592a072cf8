/* Two ranks play ping-pong until the cue "stop", and print their events. */
#include "rank.h"

#include <inttypes.h>
#include <unistd.h>

enum { PAUSE_US = 2000 };

static void print_events(rh_context *rh)
{
    for (rh_event event; rh_event_read(rh, 0, &event) == RH_OK;) {
        const char *kind = event.kind == RH_EVENT_RAIL_UP     ? "up"
                           : event.kind == RH_EVENT_RAIL_DOWN ? "down"
                                                              : "other";
        say("%s, peer %" PRId64 ": %s", kind, event.peer, event.message);
    }
}

int main(void)
{
    rh_context *rh = join();
    rh_peer other = 1 - rh_rank(rh);
    for (bool going = true; going; usleep(PAUSE_US)) {
        going = !cued("stop");
        if (other == 1)
            send_now(rh, other, 0, &going, sizeof going);
        receive_now(rh, other, 0, &going, sizeof going);
        if (other == 0)
            send_now(rh, other, 0, &going, sizeof going);
        print_events(rh);
    }
    leave(rh);
    return 0;
}
