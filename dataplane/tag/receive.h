/* Receives, probes and claims: the application's side of matching. */
#pragma once

#include "dataplane/tag/unexpected.h"

/* These two take over the list of `buffer` if they return RH_OK. Claims have been checked. */
rh_status receive_start(struct dataplane *dp, const struct pattern *pattern, struct layout *buffer,
                        struct completion completion);
rh_status receive_claimed(struct dataplane *dp, rh_claim *claim, struct layout *buffer,
                          struct completion completion);

rh_status receive_discard(struct dataplane *dp, rh_claim *claim, struct completion completion);

/* RH_TIMEOUT if no such message waits, or the peer's status if none can come. `claim` and `result` may be
 * NULL. */
rh_status receive_probe(struct dataplane *dp, const struct pattern *pattern, rh_claim **claim,
                        rh_result *result);

/* Claims an unexpected message that is in no queue. NULL if memory ran out. */
rh_claim *receive_claim(struct unexpected *unexpected);

void receive_cancel(struct dataplane *dp, struct request *request);
void receive_cancel_all(struct dataplane *dp);

/* Takes the oldest posted receive for such a message and ties it to the endpoint; NULL if there is none. */
struct request *receive_match(struct endpoint *endpoint, uint64_t tag, bool of_team);

/* Completes the receive that waits for this whole message, if one does and it has room in one piece. */
bool receive_at_once(struct endpoint *endpoint, const struct frame *frame, const uint8_t *payload);

/* For a matched receive that has the bytes that came: completes it, or asks for the rest. */
void receive_accept(struct request *request, const struct envelope *envelope);

/* The same from an unexpected message, which it frees. */
void receive_fill(struct request *request, struct unexpected *unexpected);

/* The sender cannot read the rest of the message. */
bool receive_take_refusal(struct request *request, const struct frame *frame);

void receive_send_cts(struct endpoint *endpoint, uint64_t id, uint64_t wanted, uint64_t reply);

void receive_end(struct request *request);
