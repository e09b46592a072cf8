/* This is a member's side of listing and following. It subscribes at each server that it meets, and gathers
 * what comes until the program asks for it. The server's side is server/followers.h. */
#pragma once

#include "oob/peer/peer.h"

/* Each of these may be open at once: so many followers, and as many listings. */
enum { FOLLOWS_MAX = 1024 };

struct following {
    struct list all;
    size_t followers;
    size_t listings;
    uint64_t last_id;
};

void following_free(struct oob *oob);

/* The server has been met. */
void following_resend(struct oob *oob);

/* Does nothing for a peer that is not the server. */
void following_take_listing(struct peer *peer, const Wire__Listing *listing);

/* Fails the requests that wait. The followers go on. */
void following_fail_requests(struct oob *oob, const rh_error *why);
