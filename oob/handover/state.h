/* What the hand-over of rails and sockets keeps for each peer. */
#pragma once

#include "oob/handover/rails.h"
#include "oob/handover/sockets.h"
#include "oob/routing/state.h"

struct handover_peer {
    struct rail_request request;
    struct sockets *sockets; /* NULL until one is asked for */
};
