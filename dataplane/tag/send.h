/* Sending messages.
 *
 * A small one is copied and done. One up to the eager limit leaves at once from the caller's memory. A larger
 * one, or one that must be matched first, goes by rendezvous: a request to send (RTS) carries its start, and
 * the rest follows the receiver's clear to send (CTS). Without credit, sends wait in the endpoint's backlog,
 * in order. */
#pragma once

#include "dataplane/core/endpoint.h"

/* Each makes a send wait for a word from the peer. */
enum { SEND_FLAGS = RH_MATCHED | RH_DELIVERED };

/* Takes over the list of `data`, and the fragment (which may be NULL), if it returns RH_OK. */
rh_status send_start(struct dataplane *dp, rh_peer peer, uint64_t tag, struct layout *data, void *fragment,
                     struct completion completion);

/* An empty message on the library's own behalf, which is never told "busy". */
void send_notification(struct endpoint *endpoint, uint64_t tag, uint32_t immediate);

/* Whether a message of this length would leave ahead of nothing that was sent before it. */
bool send_can_go(const struct endpoint *endpoint, size_t length);

/* Whether one more send may wait for credit or for a CTS. If not, it sees to it that the caller reads. */
bool send_can_wait(struct endpoint *endpoint);

void send_drain_backlog(struct endpoint *endpoint);
void send_cancel(struct request *request);

bool send_take_cts(struct endpoint *endpoint, const struct frame *frame);
bool send_take_refusal(struct request *request, const struct frame *frame);

/* For operation_finish(). */
void send_end(struct request *request);
