/* This detects whether the other end of a TCP connection is the peer's own kernel. Only then does an
 * acknowledgement, or a call that is accepted, show that the peer's host is there.
 *
 * Address translation changes a segment's addresses and leaves its timestamp. A proxy makes a connection of
 * its own, with another timestamp if it is on another host. On the same host it has another port, and the
 * usual hop limit in place of the one that Railhead sets. */
#pragma once

#include "oob/peer/peer.h"

struct candidate;

#define PROXY_WORDS "the call is accepted, perhaps by a proxy on the way, but the process does not answer"

/* The dialler says how its end looks. The Hello then points into the socket. */
void proxy_describe_end(struct socket *socket, Wire__Hello *hello);

/* The callee compares that with what has reached it. */
bool proxy_is_between(const struct socket *socket, const Wire__Hello *hello);

/* The dialler has the answer. */
void proxy_learn(struct candidate *candidate, bool proxied);

/* Whether something other than the peer's host may be what accepts this candidate's calls. */
bool proxy_may_accept(const struct candidate *candidate);
