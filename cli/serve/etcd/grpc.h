/* This makes gRPC calls on one connection to a member of etcd, with nghttp2. Every call sends one message,
 * and gets any number back. It runs on the event thread, and no callback comes from inside one of these
 * calls. */
#pragma once

#include "cli/serve/etcd/cluster.h"
#include "oob/core/platform.h"

/* gRPC's status codes, as far as they are told apart. */
enum {
    GRPC_OK = 0,
    GRPC_INVALID_ARGUMENT = 3,
    GRPC_DEADLINE_EXCEEDED = 4,
    GRPC_PERMISSION_DENIED = 7,
    GRPC_RESOURCE_EXHAUSTED = 8,
    GRPC_FAILED_PRECONDITION = 9,
    GRPC_UNAVAILABLE = 14,
    GRPC_UNAUTHENTICATED = 16,
};

struct grpc_channel;

struct grpc_method {
    const char *path;
    const ProtobufCMessageDescriptor *reply;
    bool is_stream; /* so it may not end, and has no timeout */

    /* The reply lasts for the call. */
    void (*replied)(void *owner, const void *reply);

    /* May be NULL. True if it has dealt with the failure, which otherwise ends the channel. */
    bool (*failed)(void *owner, int status, const char *message);
};

struct grpc_params {
    struct event_base *loop;
    struct platform *platform; /* to resolve names */
    const struct etcd_member *member;
    size_t attempt; /* chooses among a name's addresses */

    /* Comes once, and is the last callback. Only this callback may close the channel. */
    void (*ended)(void *owner, int status, const char *message);
    void *owner;
};

struct grpc_channel *grpc_open(const struct grpc_params *params);
void grpc_close(struct grpc_channel *channel);

/* Has `ended` come soon, and no other callback before it. */
void grpc_fail(struct grpc_channel *channel, int status, const char *message);

/* For all later calls. */
void grpc_set_token(struct grpc_channel *channel, const char *token);

/* A call that takes longer than `timeout` fails with GRPC_DEADLINE_EXCEEDED. */
void grpc_call(struct grpc_channel *channel, const struct grpc_method *method,
               const ProtobufCMessage *request, nanos timeout);
