/* Admission control. This builds the Hello that a dialler sends, and decides whether the callee accepts it.
 * Both happen only once the other side has proven the key. */
#pragma once

#include "oob/listen/state.h"

/* These are hooks of dial/state.h and listen/state.h, which describe them. */
Wire__Hello admit_hello(struct dial *dial, uint64_t id, struct device_pair devices,
                        uint64_t established_ids[ESTABLISHED_MAX]);
Wire__Answer admit_answer(struct oob *oob, const Wire__Hello *hello, struct device_pair devices,
                          struct admission *admission);
bool admit_is_outdated(const struct peer *peer, const Wire__Answer *answer);
void admit_learn(struct peer *peer, const Wire__Answer *answer);
void admit_refused(struct dial *dial, const Wire__Answer *answer);
