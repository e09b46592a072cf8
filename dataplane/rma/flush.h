/* Flushing. Each endpoint gets a flush of its own, which stands in line behind the operations that it waits
 * for. If there are frames that nothing else would confirm, it also sends one that the peer answers in order.
 * The caller's request is done when all of these are. */
#pragma once

#include "dataplane/core/endpoint.h"

/* `peer` may be RH_ALL_PEERS. The request is done when the flush is, and flush_outcome() tells how it went.
 * NULL if memory ran out. */
struct request *flush_start(struct dataplane *dp, rh_peer peer);

/* Takes the first failure that concerns the calling thread, among the operations that had no other way to
 * report. If there is none, it tells of a peer that has ended without all that was sent to it. */
rh_status flush_outcome(struct dataplane *dp, rh_peer peer, rh_error *why);

/* The first part of that for all peers, once the data plane has left. */
rh_status flush_last_outcome(struct dataplane *dp, rh_error *why);

/* These keep what later flushes must report, of an endpoint that is about to end or to be freed. */
void flush_note_end(struct endpoint *endpoint, bool undelivered);
void flush_note_forgetting(struct endpoint *endpoint);

/* For an operation with no peer in particular. RH_OK is no failure. */
void flush_note_failure(struct dataplane *dp, const rh_error *why);

/* Sends the frame of a flush that has reached the head of the backlog. */
void flush_launch(struct request *flush);

bool flush_take_reply(struct request *flush);

/* Finishes the flushes that have nothing ahead of them any more. */
void flush_advance(struct endpoint *endpoint);

/* For operation_finish(). */
void flush_end(struct request *flush);
