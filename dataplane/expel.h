/* Giving up a peer that may be stopped, in such a way that it will not go on by itself when it wakes.
 *
 * The peer is sent a frame that says so. Once that frame lies in the peer's host, the peer is sure to read it
 * before it learns of anything that follows. Only then, or when that has taken too long, is it given up. What
 * it has sent is read first, so of two peers that expel each other at least one finds out. */
#pragma once

#include "dataplane/core/endpoint.h"

void expel_begin(struct endpoint *endpoint);

/* For each tick. Returns how soon it wants the next. */
nanos expel_check(struct endpoint *endpoint);
