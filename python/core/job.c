/* What concerns the job as a whole: joining, flushes and fences, peers and events. */
#include "request.h"

enum { EVENTS_MAX = 1024 };

static rh_status pass_on(rh_status status, const rh_error *why, rh_result *result)
{
    if (status != RH_OK)
        snprintf(result->message, sizeof result->message, "%s", why->message);
    return status;
}

static PyObject *join(struct context *self, PyObject *unused)
{
    (void)unused;
    static const struct kind kind = {0};
    struct request *request = request_new(self, &kind, RH_ANY_PEER);
    return request ? request_adopt(request, rh_join(self->rh, NULL, &request->handle)) : NULL;
}

/* ---- Flushes and fences ---- */

static rh_status start_flush(struct request *request, int timeout_ms, rh_result *result)
{
    if (requests_wait_for_room(request->context, request->peer))
        return RH_BUSY;
    rh_error why;
    struct unlocked call = context_enter(request->context, timeout_ms);
    rh_status status = rh_flush(call.rh, request->peer, timeout_ms, &why);
    context_leave(request->context, call);
    return pass_on(status, &why, result);
}

static PyObject *report_dropped(struct request *request)
{
    struct context *context = request->context;
    requests_sweep(context);
    if (context->unreported.status == RH_OK)
        Py_RETURN_NONE;
    request->outcome = context->unreported;
    context->unreported = (struct outcome){0};
    return raise_outcome(&request->outcome);
}

static PyObject *flush(struct context *self, PyObject *arguments)
{
    static const struct kind kind = {start_flush, report_dropped, .blocks = true};
    long long peer = RH_ALL_PEERS;
    return PyArg_ParseTuple(arguments, "|L", &peer) ? request_submit(request_new(self, &kind, peer)) : NULL;
}

static rh_status start_fence(struct request *request, int timeout_ms, rh_result *result)
{
    rh_error why;
    struct unlocked call = context_enter(request->context, timeout_ms);
    rh_status status = rh_fence(call.rh, timeout_ms, &why);
    context_leave(request->context, call);
    return pass_on(status, &why, result);
}

static PyObject *fence(struct context *self, PyObject *unused)
{
    (void)unused;
    static const struct kind kind = {start_fence, .order = ORDER_BY_PATTERN, .blocks = true};
    return request_submit(request_new(self, &kind, RH_ANY_PEER));
}

PyObject *list_of_ranks(const int *ranks, size_t count)
{
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *rank = PyLong_FromLong(ranks[i]);
        if (!rank || PyList_SetItem(list, (Py_ssize_t)i, rank) < 0)
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *fence_lost(struct context *self, PyObject *unused)
{
    (void)unused;
    if (!context_check(self))
        return NULL;
    size_t count = (size_t)rh_size(self->rh);
    int *ranks = malloc(count * sizeof *ranks);
    rh_status status = ranks ? rh_fence_lost(self->rh, ranks, count, &count) : RH_NO_MEMORY;
    PyObject *list =
        status == RH_OK ? list_of_ranks(ranks, count) : context_result(self, status, RH_ANY_PEER);
    free(ranks);
    return list;
}

/* ---- Peers ---- */

static PyObject *peer_of(struct request *request)
{
    return PyLong_FromLongLong(request->outcome.peer);
}

static PyObject *add_peer(struct context *self, PyObject *arguments)
{
    static const struct kind kind = {.value = peer_of};
    const char *uri;
    struct request *request =
        PyArg_ParseTuple(arguments, "s", &uri) ? request_new(self, &kind, RH_ANY_PEER) : NULL;
    return request ? request_adopt(request, rh_peer_add(self->rh, uri, NULL, &request->handle)) : NULL;
}

static bool take_peer(struct context *context, PyObject *arguments, rh_peer *peer)
{
    *peer = RH_ALL_PEERS;
    return PyArg_ParseTuple(arguments, "|L", peer) && context_check(context);
}

static PyObject *check_peer(struct context *self, PyObject *arguments)
{
    rh_peer peer;
    return take_peer(self, arguments, &peer)
               ? context_result(self, rh_peer_status(self->rh, peer, NULL), peer)
               : NULL;
}

/* The library would tell the next flush what the peer did not get, and so fail close(), which flushes. */
static PyObject *remove_peer(struct context *self, PyObject *arguments)
{
    rh_peer peer;
    if (!take_peer(self, arguments, &peer))
        return NULL;
    rh_status status = rh_peer_remove(self->rh, peer);
    if (status == RH_OK)
        (void)rh_flush(self->rh, peer, 0, NULL);
    return context_result(self, status, peer);
}

static PyObject *list_peers(struct context *self, PyObject *arguments)
{
    rh_peer peer;
    rh_peer_info *peers;
    size_t count;
    if (!take_peer(self, arguments, &peer))
        return NULL;
    rh_status status = rh_peer_list(self->rh, peer, &peers, &count);
    if (status != RH_OK)
        return context_result(self, status, peer);
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        const rh_peer_info *one = &peers[i];
        PyObject *fields =
            Py_BuildValue("LNNNN", (long long)one->peer, text_from(one->name), text_from(one->host),
                          text_from(one->uri), PyBool_FromLong(one->status == RH_OK));
        if (!fields || PyList_SetItem(list, (Py_ssize_t)i, fields) < 0)
            Py_CLEAR(list);
    }
    free(peers);
    return list;
}

/* All of the struct's fields are 64-bit counts. */
static PyObject *get_counters(struct context *self, PyObject *arguments)
{
    rh_peer peer;
    rh_counters counters;
    if (!take_peer(self, arguments, &peer))
        return NULL;
    rh_status status = rh_peer_counters(self->rh, peer, &counters);
    return status == RH_OK ? PyBytes_FromStringAndSize((char *)&counters, sizeof counters)
                           : context_result(self, status, peer);
}

static PyObject *get_local_place(struct context *self, PyObject *unused)
{
    (void)unused;
    return context_check(self) ? Py_BuildValue("ii", rh_local_rank(self->rh), rh_local_size(self->rh)) : NULL;
}

/* ---- Events ---- */

static bool keep_event(struct context *context, const rh_event *event)
{
    Py_ssize_t kept = PyList_Size(context->events);
    if (kept > EVENTS_MAX)
        return true;
    if (kept == EVENTS_MAX)
        event = &(rh_event){RH_EVENT_OVERFLOW, .peer = RH_ANY_PEER, .message = "events were dropped here"};
    PyObject *fields =
        Py_BuildValue("iLN", (int)event->kind, (long long)event->peer, text_from(event->message));
    bool added = fields && PyList_Append(context->events, fields) == 0;
    Py_XDECREF(fields);
    return added;
}

bool events_read_ahead(struct context *context)
{
    for (rh_event event; context->events && rh_event_read(context->rh, 0, &event) == RH_OK;)
        if (!keep_event(context, &event))
            return false;
    if (context->events)
        requests_start_queued(context);
    return true;
}

static rh_status start_event(struct request *request, int timeout_ms, rh_result *result)
{
    (void)result;
    struct context *context = request->context;
    if (!PyList_Size(context->events)) {
        rh_event event;
        struct unlocked call = context_enter(context, timeout_ms);
        rh_status status = rh_event_read(call.rh, timeout_ms, &event);
        context_leave(context, call);
        if (status != RH_OK)
            return status;
        if (!keep_event(context, &event)) {
            PyErr_Clear();
            return RH_NO_MEMORY;
        }
    }
    request->object = Py_NewRef(PyList_GetItem(context->events, 0));
    PySequence_DelItem(context->events, 0);
    return RH_OK;
}

static PyObject *event_of(struct request *request)
{
    return Py_NewRef(request->object);
}

static void give_back_event(struct request *request)
{
    PyList_Insert(request->context->events, 0, request->object);
}

static PyObject *next_event(struct context *self, PyObject *unused)
{
    (void)unused;
    static const struct kind kind = {start_event,      event_of,       give_back_event,
                                     ORDER_BY_PATTERN, .blocks = true, .is_idle = true};
    if (!self->events && !(self->events = PyList_New(0)))
        return NULL;
    return request_submit(request_new(self, &kind, RH_ANY_PEER));
}

PyMethodDef job_methods[] = {METHOD("_join", join, METH_NOARGS, NULL),
                             METHOD("_flush", flush, METH_VARARGS, NULL),
                             METHOD("_fence", fence, METH_NOARGS, NULL),
                             METHOD("_fence_lost", fence_lost, METH_NOARGS, NULL),
                             METHOD("_add_peer", add_peer, METH_VARARGS, NULL),
                             METHOD("_check_peer", check_peer, METH_VARARGS, NULL),
                             METHOD("_remove_peer", remove_peer, METH_VARARGS, NULL),
                             METHOD("_list_peers", list_peers, METH_VARARGS, NULL),
                             METHOD("_counters", get_counters, METH_VARARGS, NULL),
                             METHOD("_local_place", get_local_place, METH_NOARGS, NULL),
                             METHOD("_next_event", next_event, METH_NOARGS, NULL),
                             {0}};
