/* What goes over a status connection: questions one way; and back, updates, or to a rank that was asked alone
 * its bare report. Nothing is sent if memory runs out, which the asker takes as silence. */
#pragma once

#include "oob/transport/connection.h"
#include "proto/status.pb-c.h"

/* Such as UPDATE(SILENCE, .silence = &silence). */
#define UPDATE(kind, ...)                                                                                    \
    (&(Status__Update){.base = PROTOBUF_C_MESSAGE_INIT(&status__update__descriptor),                         \
                       .body_case = STATUS__UPDATE__BODY_##kind,                                             \
                       __VA_ARGS__}                                                                          \
          .base)

static inline void status_wire_send(struct connection *connection, const ProtobufCMessage *message)
{
    struct blob *packed = blob_pack(message);
    if (packed)
        connection->calls->send(connection, packed);
    blob_release(packed);
}

static inline void status_wire_ask(struct connection *connection, bool alone)
{
    Status__Question question = STATUS__QUESTION__INIT;
    question.alone = alone;
    status_wire_send(connection, &question.base);
}
