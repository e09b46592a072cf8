/* A control operation is an operation that waits on the control plane. Its request reports the end like any
 * other, and the control plane knows it by a number that is never used again, so an answer that comes after a
 * cancellation finds nothing. Guarded by the context's lock. */
#pragma once

#include "dataplane/core/request.h"

struct call;
struct control_op;

struct control_op_kind {
    /* Lets go of what it holds, before it completes in any way. May be NULL. */
    void (*release)(struct control_op *control_op, rh_status status);

    /* Appends what it waits for. */
    void (*explain)(const struct control_op *control_op, const char *peer_name, rh_error *why);

    bool cancellable;
    bool without_control; /* it waits on what takes the control plane's place */
};

struct control_op {
    rh_context *rh;
    const struct control_op_kind *kind;
    struct request *request;
    uint64_t number;
    struct list node;
    union {
        struct posted posted; /* a receive */
        uint64_t seen;        /* a watch */
        rh_listing **listing;
        struct {
            rh_peer target;
            uint64_t order;
            struct list in_quiet;
        } send;
    };
    char text[]; /* a value's name, or a URI */
};

struct control_ops {
    struct map by_number;
    struct list all;
};

/* Takes the call's memory. NULL if the call has failed, now or earlier. */
struct control_op *control_op_open(struct call *call, const struct control_op_kind *kind, rh_peer peer,
                                   const char *text);

/* For an operation that could not start after all: frees it without a report, and fails the call. */
void control_op_discard(struct call *call, struct control_op *control_op);

struct control_op *control_op_find(const rh_context *rh, uint64_t number);

/* Completes the request, and frees the control operation. */
void control_op_close(struct control_op *control_op, const rh_error *why);

/* The same for an answer that fills the buffer. `what` names it, should it not fit. */
void control_op_fill(struct control_op *control_op, const void *data, size_t length, const char *what);

/* For a request that may have a control operation. The second lets the lock go, and is false if there is
 * none. */
void control_op_cancel(rh_context *rh, const struct request *request);
bool control_op_explain(rh_context *rh, const struct request *request, rh_error *why);

/* The same, for a caller that is on the event thread already. */
void control_op_describe(const struct control_op *control_op, rh_error *why);

/* Closes those that name this peer, or with RH_ALL_PEERS every one. */
void control_ops_fail(rh_context *rh, rh_peer peer, const rh_error *why);
void control_ops_free(struct control_ops *control_ops);
