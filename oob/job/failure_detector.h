/* The root decides here which ranks are lost. A live rank is always in the tree or on its way back into it,
 * so the root probes only those that are missing from it. One whose host says that it is not there has died;
 * one whose host says nothing for timeouts.peer is cut off; one whose host accepts is alive, however long it
 * takes. */
#pragma once

#include "oob/peer/peer.h"

struct failure_detector {
    struct rankset missing;
    struct timer timer;
};

bool failure_detector_init(struct oob *oob);
