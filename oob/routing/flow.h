/* A flow carries messages from one process to another, in order and exactly once, over a tree that may change
 * or lose them on the way. They are cut into segments, which are numbered by their offset in the flow,
 * acknowledged end to end, and sent again from the first one that is missing. route.h chooses their hops. */
#pragma once

#include "oob/peer/peer.h"

/* Each has its own order, so that the control plane's messages never wait behind the application's. */
enum lane { LANE_OWN, LANE_USER, LANE_COUNT };

/* Such as ROUTED(GET, .get = &get). */
#define ROUTED(kind, ...)                                                                                    \
    (&(Wire__Routed){.base = PROTOBUF_C_MESSAGE_INIT(&wire__routed__descriptor),                             \
                     .body_case = WIRE__ROUTED__BODY_##kind,                                                 \
                     __VA_ARGS__})

/* Both directions of one lane. */
struct flow {
    struct peer *peer;
    struct timer timer;

    struct list messages;          /* not yet wholly acknowledged */
    struct queued_message *cursor; /* the one last sent from, or NULL */
    size_t queries;                /* among them: gets, and their cancellations */
    uint64_t acknowledged;
    uint64_t sent;
    uint64_t queued;
    uint64_t last_multicast; /* that it has a segment in */
    nanos retry_at;
    unsigned retries;
    nanos unanswered_since; /* NEVER while nothing is out */

    uint64_t received;
    struct blob *partial; /* a routed message that has begun to come */
    size_t filled;
    bool turned_away; /* for want of room */
    bool ack_due;
    enum { GAP_NONE, GAP_SEEN, GAP_TOLD } gap;
};

void flows_init(struct peer *peer);

/* These drop all that is queued. */
void flow_stop(struct flow *flow);
void flows_stop(struct peer *peer);

/* The route has changed, so what is on its way may be lost. */
void flows_rewind(struct peer *peer);

/* Does nothing if the peer's process is gone. */
void flows_send(struct peer *peer, const Wire__Routed *routed);

/* Sends this process's card, if the peer may lack some of it. */
void flows_send_card(struct peer *peer);

/* Takes a reference. The user message has arrived once so much of its flow is acknowledged. */
uint64_t flows_send_user_message(struct peer *peer, struct blob *user_message);

/* There may be room for a message that was turned away. */
void flows_resume(struct peer *peer, enum lane lane);

/* One that is for this process. */
void flows_take_segment(struct peer *origin, const Wire__Segment *segment);

/* Whether any peer has yet to acknowledge one of the control plane's own routed messages. */
bool flows_are_busy(const struct oob *oob);

static inline bool flow_is_busy(const struct flow *flow)
{
    return flow->acknowledged < flow->queued;
}
