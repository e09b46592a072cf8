/* What the data plane keeps for the teams above it: for one endpoint, and as a whole. */
#pragma once

#include "base/clock.h"
#include "base/containers/list.h"

struct team_peer {
    bool used;
    nanos expelling_since;   /* 0 unless this process has begun to expel the peer */
    bool knows_of_expulsion; /* or will, before it can act on anything else */
    bool has_expelled_us;
    bool left_out; /* of a team that still waits for a transfer with it, so it must answer or be given up */
};

struct team_space {
    bool due;           /* the callback run_teams is */
    bool peers_changed; /* one has ended, or has expelled this process */
    struct list ended;  /* transfers */
    struct list notices;
};
