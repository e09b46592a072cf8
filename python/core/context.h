/* The base of railhead.Context. The GIL guards all of its fields but the last two. Python code can run
 * wherever a reference is dropped, and may close the context, so `rh` is read afresh for every call. */
#pragma once

#include "errors.h"

#include <pthread.h>

struct request;

struct context {
    PyObject base;
    rh_context *rh; /* NULL unless it is open */
    unsigned forks; /* how many lay behind the process that opened it */
    size_t copy_limit;
    int callers; /* threads that are in the library without the GIL */

    /* These lists hold a reference to each unfinished request. See request.h. */
    struct request *started;
    struct request *queued;
    size_t started_count;
    size_t sweep_at_count;
    size_t unswept_bytes;
    struct outcome unreported; /* the first failure of a request that the program dropped */

    uint64_t serial;
    PyObject *kept;    /* see order.h */
    PyObject *events;  /* a list of those read ahead, or NULL until the program has asked for one */
    PyObject *regions; /* for the handle of each, what holds its memory */

    int log_fd;
    char *_Atomic wrong_argument; /* the log's last word on one, from malloc */
};

extern PyTypeObject *context_type;

bool context_init_type(PyObject *module);

/* Both are false if it is closed or was inherited, and the second sets an exception. */
bool context_is_usable(const struct context *context);
bool context_check(const struct context *context);

/* A call that may block stands between these two, which let other threads run unless the timeout is 0. */
struct unlocked {
    rh_context *rh;
    PyThreadState *thread;
};

static inline struct unlocked context_enter(struct context *context, int timeout_ms)
{
    rh_context *rh = context->rh;
    context->callers++;
    return (struct unlocked){rh, timeout_ms ? PyEval_SaveThread() : NULL};
}

static inline void context_leave(struct context *context, struct unlocked call)
{
    if (call.thread)
        PyEval_RestoreThread(call.thread);
    context->callers--;
}

/* Sleeps for a millisecond without the GIL. */
void context_yield(void);

/* Fills in the diagnosis for a call that gives only a status. */
void context_explain(struct context *context, rh_status status, rh_peer peer, char message[RH_DIAGNOSIS_MAX]);

/* Returns None for RH_OK, and else NULL with an exception. */
PyObject *context_result(struct context *context, rh_status status, rh_peer peer);

/* A method of the type, whatever its calling convention. */
#define METHOD(name, function, flags, doc)                                                                   \
    {                                                                                                        \
        name, (PyCFunction)(void (*)(void))(function), flags, doc                                            \
    }

/* Each of these files adds methods to the type. */
extern PyMethodDef message_methods[], region_methods[], team_methods[], job_methods[], publication_methods[];
