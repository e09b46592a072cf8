/* Admitting a process to a team.
 *
 * The newcomer gives its URI to one member. At the next admit, the lowest member that has such an applicant
 * broadcasts the URI, and each member welcomes the newcomer with its own rank. So the newcomer learns who is
 * who from the senders, and needs nobody's address. Until it has arrived, the members watch each other,
 * since it could not tell whose welcome is lost. */
#pragma once

#include "collective/team.h"

/* These two return false as teams_take_notice() does. `team` is NULL if it does not exist here. */
bool admission_take_join(struct teams *teams, rh_peer peer, const Team__Notice *notice);
bool admission_take_welcome(struct teams *teams, struct team *team, rh_peer peer, const Team__Notice *notice);

void admission_take_arrival(struct team *team);

/* Ends the joins that have succeeded or cannot, and forgets applicants that are gone. */
void admission_progress(struct teams *teams);

/* As teams_cancel() and teams_explain(). */
bool admission_cancel(struct teams *teams, const void *owner);
bool admission_explain(const struct teams *teams, const void *owner, rh_error *why);

void admission_free(struct teams *teams);
