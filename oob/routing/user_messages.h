/* The application's control messages: telling a sender when its parcels have arrived, and bounding what a
 * receiver holds. A parcel that would pass that bound stays with its sender. */
#pragma once

#include "oob/core/blob.h"

#include <railhead.h>
#include <stdbool.h>

struct oob;
struct peer;

struct post {
    size_t held;  /* by parcels that are coming in, or that the application has yet to take */
    bool crowded; /* one has been turned away */
};

/* These take the length of a whole parcel. */
bool post_reserve(struct oob *oob, size_t length);
void post_unreserve(struct oob *oob, size_t length);

/* Lets those that were turned away try again. */
void post_invite(struct oob *oob);

/* Takes over the parcel, with its reservation. */
void post_deliver(struct peer *origin, struct blob *parcel);

/* A peer that has yet to acknowledge a parcel, or NULL. */
const struct peer *post_first_awaited(const struct oob *oob);

/* More of the peer's flow may be acknowledged. */
void post_progress(struct peer *peer);

/* Fails what is on its way to the peer. */
void post_forget_peer(struct peer *peer, const rh_error *why);

void post_free_peer(struct peer *peer);
