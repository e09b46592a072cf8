/* railhead.Request: one operation, with the memory that it uses. A blocking call is a request and a wait.
 *
 * A request is *queued* while the library cannot take it: a send that was told RH_BUSY, or a call such as
 * rh_fence() that has no request of its own and is repeated. Every wait tries the queued requests again. It
 * is *started* while the library has a request for it. The context holds both kinds, so the program may drop
 * them. Whichever thread first sees the end releases the memory and calls the callbacks. */
#pragma once

#include "buffer.h"
#include "context.h"

struct request;

/* Which queued requests a new one must stay behind. */
enum order {
    ORDER_NONE,
    ORDER_BY_PEER,     /* those of any kind with this order and the same peer */
    ORDER_BY_PATTERN,  /* those of its kind with the same peer, tag and mask */
    ORDER_OF_RECEIVES, /* the same, and order.h has more to say */
};

struct kind {
    /* Tries to start the operation, and sets the request's handle if that goes on in the library. Otherwise
     * it gives the operation's status, or RH_BUSY or RH_TIMEOUT to be tried again. The timeout is 0 unless
     * the kind `blocks`. `result` comes cleared, but for the peer. */
    rh_status (*start)(struct request *request, int timeout_ms, rh_result *result);

    /* Makes the value of a success, which is None without this. */
    PyObject *(*value)(struct request *request);

    /* For a receive: hands the message on to later receives, since the program will not see it. */
    void (*give_back)(struct request *request);

    enum order order;
    bool blocks;
    bool is_idle; /* while it is queued, it has no effect but its value */
};

enum request_state { REQUEST_NEW, REQUEST_QUEUED, REQUEST_STARTED, REQUEST_ENDED };

struct request {
    PyObject base;
    struct context *context;
    const struct kind *kind;
    enum request_state state;
    rh_request *handle;
    bool in_call;    /* a thread is in the library for it, without the GIL */
    uint64_t serial; /* its place among the requests, and once it has a message, among the messages */
    bool is_blocked; /* its last attempt gave RH_BUSY */
    bool is_kept;    /* see order.h for these two */
    bool is_returned;
    bool cancelled; /* or asked to be */
    bool seen;      /* the program has had the outcome, or has given up on it */
    bool overtaken; /* it was abandoned, and still wrote to the program's buffer */

    /* In the context's list. Only the first of each order is in the queued list, and the rest are behind it.
     */
    struct request *next;
    struct request **link;
    struct request *behind;
    struct request *last_behind;

    rh_peer peer;
    uint64_t tag;
    uint64_t mask;
    rh_op op;
    rh_remote remote;
    rh_update update;
    uint64_t fetched;
    rh_team *team;
    struct buffer buffers[2];
    PyObject *object; /* whatever else the kind keeps */

    struct outcome outcome;
    PyObject *value;
    PyObject *convert;   /* makes the program's value from the kind's */
    PyObject *callbacks; /* a list of what to call at the end, or NULL */
};

extern PyTypeObject *request_type;

bool request_init_type(PyObject *module);

/* NULL with an exception, also if the context cannot be used. */
struct request *request_new(struct context *context, const struct kind *kind, rh_peer peer);

/* These take the caller's reference, and pass NULL through. The first returns the request. The second is for
 * one that the caller has tried to start itself, with this status. The third is for one whose arguments
 * raised an exception, and returns NULL. */
PyObject *request_submit(struct request *request);
PyObject *request_adopt(struct request *request, rh_status status);
PyObject *request_discard(struct request *request);

/* Waits as a blocking call does, and returns the value. It takes the reference, and passes NULL through. */
PyObject *request_finish(PyObject *object, double seconds);

/* None and NULL are infinite. False with an exception. */
bool to_seconds(PyObject *timeout, double *seconds);

/* ---- progress.c. These keep any exception that is set. ---- */

/* Starts or queues a new request. */
void request_begin(struct request *request);

/* Acts on the status of an attempt to start a request that is in no list. */
void request_take_start(struct request *request, rh_status status, rh_result *result);

/* Gives the request a chance to end, for up to the timeout. If it has not, `result` may say why. */
void request_step(struct request *request, int timeout_ms, rh_result *result);

void request_cancel(struct request *request);

/* Takes a started receive back from the library, unless it has matched, and starts it anew. */
void request_restart(struct request *request);

void requests_start_queued(struct context *context);

/* Ends the requests that have completed in the library. */
void requests_sweep(struct context *context);
void requests_sweep_if_due(struct context *context);

/* After rh_finalize(). */
void requests_end_all(struct context *context);

/* Whether anything for this peer, or for RH_ALL_PEERS, waits for room. */
bool requests_wait_for_room(const struct context *context, rh_peer peer);

/* ---- job.c ---- */

/* Unread events would keep an event loop spinning. False with an exception. */
bool events_read_ahead(struct context *context);

PyObject *list_of_ranks(const int *ranks, size_t count);

/* ---- collectives.c, messages.c and regions.c ---- */

PyObject *collective_start(struct context *self, PyObject *arguments);

bool messages_init(PyObject *module);
bool regions_init(PyObject *module);

/* Converters for PyArg_Parse(), which unlike its own refuse what is out of range. */
int to_uint64(PyObject *object, void *number);
int to_handle(PyObject *object, void *handle);
