/* What rank 0 broadcasts where a way of starting has a channel: one text, which is one of
 *
 *     KEY URI      a key made for this run
 *     - URI        each rank has the key already, which is not exposed to the channel
 *     ! MESSAGE    why rank 0 cannot start
 */
#pragma once

#include "oob/bootstrap/bootstrap.h"

enum { INVITATION_MAX = 16384 };

/* Gives the plan a key, where one is to be made. Other ranks listen under their own until they are
 * invited. */
rh_status invitation_prepare(const struct surroundings *surroundings, struct plan *plan, rh_error *why);

/* As bootstrap_meet(). */
rh_status invitation_pass(const struct surroundings *surroundings, struct plan *plan, const char *uri,
                          rh_error *why);
