/* A request is one operation, from its start until its end has been reported. It completes exactly once, in
 * request_complete(), which is also the only place that chooses how to report. Requests belong to the data
 * plane; users and peers know them by id. */
#pragma once

#include "dataplane/core/layout.h"
#include "dataplane/dataplane.h"
#include "proto/frame.h"

enum request_kind {
    REQUEST_SEND,
    REQUEST_RECEIVE,
    REQUEST_PUT,
    REQUEST_GET,
    REQUEST_ATOMIC,
    REQUEST_FLUSH,
    REQUEST_PULL,      /* fetches the rest of a small message for its handler */
    REQUEST_GET_REPLY, /* answers a peer's get */
    REQUEST_EXTERNAL,  /* has no frames of its own, and only reports through here */
};

enum request_state {
    REQUEST_WAITING,    /* a receive for its message, a send for credit, a flush for its reply */
    REQUEST_AWAITS_CTS, /* a send, for its CTS */
    REQUEST_MOVING,     /* done once `remaining` and `holds` are 0 */
    REQUEST_DONE,
};

/* Among a request's flags: it has taken the place of a cancelled put or get; see rma/cancel.h. */
enum { REQUEST_CANCELLED = 1 << 30 };

/* Among the flags of a request or of its rh_op: it is a team's send or receive; see team/transfer.h. */
enum { REQUEST_OF_TEAM = 1 << 29 };

/* A get that brings the old elements of an atomic. Its `immediate` is their width. */
enum { REQUEST_FETCHES_ARRAY = 1 << 28 };

enum report {
    REPORT_BY_HANDLE,
    REPORT_BY_CALLBACK,
    REPORT_BY_QUEUE,
    REPORT_BY_FLUSH,
    REPORT_TO_NOBODY,
    REPORT_TO_TEAM,
};

/* The bytes from `next` to `end` of a request's memory, which leave as bulk fragments. */
struct bulk_cursor {
    uint64_t next;
    uint64_t end;
    uint64_t id;   /* for the frames */
    uint64_t bias; /* from a position here to the one that the peer knows */
};

struct request {
    struct slot slot;
    enum request_kind kind;
    enum request_state state;
    enum report report;
    nanos began; /* to within a few milliseconds */

    /* The result. */
    rh_status status;
    enum refusal refusal;
    uint32_t immediate;
    rh_peer peer;
    uint64_t tag;
    uint64_t length;
    void *user;
    union {
        rh_callback_fn *callback;
        struct queue *queue;
    };

    struct endpoint *endpoint; /* NULL until a receive from any peer is matched */
    struct list in_endpoint;
    struct list node; /* in a backlog or a bulk queue; once done, among callbacks or in a queue */
    unsigned flags;
    unsigned holds;     /* frames, leaving or being read, that point into `memory` */
    uint64_t remaining; /* bytes that the peer has yet to send or to answer for */
    struct layout memory;

    union {
        struct posted posted;
        struct {
            struct bulk_cursor bulk_cursor;
            union {
                struct {
                    uint8_t *own; /* from the pool: the header, and the data too if that was copied */
                    size_t own_size;
                    size_t header_length; /* the part of the message that is not in `memory` */
                    uint64_t sent;        /* with the RTS */
                    void *fragment;
                } send;
                struct {
                    struct layout target;
                    uint64_t rkey;
                    uint64_t end_offset;
                    uint64_t region_serial; /* from the first reply; 0 until then */
                    uint64_t cancelled_id;  /* with REQUEST_CANCELLED */
                } put;
                struct list in_region; /* a reply to a get */
            };
        };
        struct unexpected *unexpected; /* a pull */
        struct {
            struct request *whole; /* the caller's request */
            uint64_t epoch;        /* that it began; see unreported.h */
            bool asked_twice;
        } flush;       /* of one endpoint */
        char *message; /* an external request: the diagnosis, from malloc */
    };
};

/* What the lower layers need done for each kind of request that has an endpoint. */
struct request_ops {
    void (*release)(struct request *request);    /* gives back what it holds, as it ends */
    void (*at_front)(struct endpoint *endpoint); /* optional: it has become the first of the flushable ones */
    void (*launch)(struct request *request);     /* optional: the sends before it have left the backlog */
};

/* How the caller wants to hear of the end. `op` is never NULL. */
struct completion {
    const rh_op *op;
    rh_request **handle;
};

/* For a call that takes no rh_op. */
static inline struct completion completion_plain(rh_request **handle)
{
    static const rh_op defaults;
    return (struct completion){&defaults, handle};
}

static inline bool completion_is_unsignaled(struct completion completion)
{
    return !completion.handle && !completion.op->callback && !completion.op->queue;
}

static inline uint8_t frame_flags_for(unsigned request_flags)
{
    return request_flags & REQUEST_OF_TEAM ? FRAME_OF_TEAM : 0;
}

/* NULL if memory ran out. The caller must then start it, or discard it. Any queue has been checked. */
struct request *request_open(struct dataplane *dp, enum request_kind kind, rh_peer peer,
                             struct completion completion);
struct request *request_open_silent(struct dataplane *dp, enum request_kind kind, rh_peer peer);
void request_discard(struct dataplane *dp, struct request *request);

/* Reports request->status. The request may be gone afterwards. */
void request_complete(struct dataplane *dp, struct request *request);

/* For an external request. */
void request_complete_with(struct dataplane *dp, struct request *request, const rh_error *why);

/* NULL for a handle that is stale, external or made up. */
struct request *request_find(const struct dataplane *dp, const rh_request *handle);

/* The same, and also one that is yet to report to a callback or a queue. */
struct request *request_find_to_cancel(const struct dataplane *dp, const rh_request *handle);

/* Fills `result`, which may be NULL, from a finished request, and frees the request. */
rh_status request_reap(struct dataplane *dp, struct request *request, rh_result *result);

/* Its owner no longer cares: it is freed when it is done. */
void request_abandon(struct dataplane *dp, struct request *request);

/* Takes the next callback that is due, with its result; NULL if there is none. */
rh_callback_fn *request_next_callback(struct dataplane *dp, rh_result *result);

void request_free_all(struct dataplane *dp);
