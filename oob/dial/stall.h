/* This tracks paths on which connections can be made, and then stall. To dial such a path again is no
 * progress, and it takes traffic from the sound ones. So a path that stalls twice running is left alone for a
 * while, if there may be another. A peer whose control connections do nothing else for timeouts.peer is
 * unreachable. */
#pragma once

#include "oob/dial/dial.h"

/* The connection, which still counts as established, has ended because nothing got through. */
void stalls_note(struct dial *dial, uint64_t id);

/* Whether a new connection may not take this path now. */
bool stalls_bar(const struct dial *dial, struct device_pair devices);

/* For how long connections have done nothing but stall, once that is reason to give up; and otherwise 0. */
nanos stalls_futile_for(const struct dial *dial);

/* Returns when a bar is next lifted. */
nanos stalls_review(struct dial *dial, nanos now);

void stalls_free(struct dial *dial);

#define STALL_WORDS                                                                                          \
    "connections are made, and then stall (something on the way may drop large packets or flows)"
