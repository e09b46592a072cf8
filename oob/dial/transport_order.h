/* A control connection takes the first transport in the `control` setting that reaches the peer.
 *
 * Every process listens on TCP, for its rails. So where TCP may not carry control messages, a TCP candidate
 * still serves as a discovery attempt, whose handshake asks for no connection. It learns the queue pair of a
 * process that is known only by host and port. And it tells a dead process from a stopped one, and both from
 * a cut wire, which silence on datagrams cannot. */
#pragma once

#include "oob/dial/candidate.h"

#define DISCOVERY_PAUSE (2 * SECOND) /* after one has had its answer */

/* Whether both this process and, as far as is known, the peer take it. */
bool transport_order_allows(const struct peer *peer, enum control_transport transport);

/* 0 for the first choice. */
int transport_order_place(const struct candidate *candidate);

/* Whether its next attempt is to be a discovery attempt. */
bool transport_order_discovers(const struct candidate *candidate);

/* When it may begin an attempt, and when it may prove the key, for all that better candidates are
 * concerned. */
nanos transport_order_begin_at(const struct candidate *candidate);
nanos transport_order_commit_at(const struct candidate *candidate);

/* The process has answered this candidate, so better ones that had found nobody there try again. */
void transport_order_answered(struct candidate *candidate);
