/* User messages are the application's control messages. This tells a sender when one has arrived, and bounds
 * what a receiver buffers. A user message that would pass that bound stays with its sender. */
#pragma once

#include "oob/peer/peer.h"

/* These take the length of a whole user message. */
bool user_messages_reserve(struct oob *oob, size_t length);
void user_messages_unreserve(struct oob *oob, size_t length);

/* Lets those that were turned away try again. */
void user_messages_resume(struct oob *oob);

/* Takes over the user message, with its reservation. */
void user_messages_deliver(struct peer *origin, struct blob *message);

/* A peer that has yet to acknowledge a user message, or NULL. */
const struct peer *user_messages_first_awaited(const struct oob *oob);

/* More of the peer's flow may be acknowledged. */
void user_messages_progress(struct peer *peer);

/* Fails what is on its way to the peer. */
void user_messages_forget_peer(struct peer *peer, const rh_error *why);

void user_messages_free_peer(struct peer *peer);
