/* This keeps a control connection to a peer for as long as some module needs one. wiring.c dispatches the
 * messages that come on it. */
#pragma once

#include "oob/peer/peer.h"
#include "oob/transport/connection.h"

enum need {
    NEED_JOIN = 1 << 0,        /* it is the root, and has yet to redirect this rank to a parent */
    NEED_PARENT_LINK = 1 << 1, /* it is this rank's parent, or might become that */
    NEED_PROBE = 1 << 2,       /* to learn whether it lives */
    NEED_FLOW = 1 << 3,        /* routed messages do not get through the tree */
    NEED_DIRECT = 1 << 4,      /* it is outside the tree */
    NEED_CHILD = 1 << 5,       /* keeps a connection, but leaves the dialling to the child */
};

/* Such as MESSAGE(ATTACH, .attach = &attach). */
#define MESSAGE(kind, ...)                                                                                   \
    (&(Wire__Message){.base = PROTOBUF_C_MESSAGE_INIT(&wire__message__descriptor),                           \
                      .body_case = WIRE__MESSAGE__BODY_##kind,                                               \
                      __VA_ARGS__})

#define EMPTY_BODY (&(Wire__Empty)WIRE__EMPTY__INIT)

/* `needs` is a set of enum need. */
void control_need(struct peer *peer, unsigned needs, bool needed);

/* These do nothing without a connection. A signal is a message with an empty body. */
void control_send(struct peer *peer, const Wire__Message *message);
void control_send_packed(struct peer *peer, struct blob *message);
void control_signal(struct peer *peer, Wire__Message__BodyCase kind);

/* Closes the connection, if there is one, after what has been sent. The peer had not been heard for
 * `silence`. It is dialled again if it is needed. */
void control_drop(struct peer *peer, nanos silence);

/* Something suggests that the peer has died, which on datagrams would go unnoticed for seconds. */
void control_doubt(struct peer *peer);

/* From the dial. `connection` is NULL if memory ran out. */
void control_adopt(struct peer *peer, struct connection *connection, bool dialled);
