/* What a program does with a request. */
#include "order.h"

#include <math.h>

enum {
    SLICE_MS = 100,    /* a wait looks for signals this often */
    GRACE_MS = 100,    /* for a cancelled operation to let go of its memory */
    ARRIVAL_MS = 1000, /* the same for a receive, whose message is on its way */
};

PyTypeObject *request_type;

struct request *request_new(struct context *context, const struct kind *kind, rh_peer peer)
{
    if (context_is_usable(context))
        requests_sweep_if_due(context);
    struct request *request =
        context_check(context) ? (struct request *)PyType_GenericAlloc(request_type, 0) : NULL;
    if (!request)
        return NULL;
    request->context = (struct context *)Py_NewRef((PyObject *)context);
    request->kind = kind;
    request->peer = peer;
    request->serial = ++context->serial;
    return request;
}

PyObject *request_discard(struct request *request)
{
    Py_XDECREF((PyObject *)request);
    return NULL;
}

/* ---- The outcome ---- */

static PyObject *value_of(struct request *request)
{
    PyObject *plain = request->kind->value ? request->kind->value(request) : Py_NewRef(Py_None);
    if (!plain || !request->convert)
        return plain;
    PyObject *converted = PyObject_CallFunctionObjArgs(request->convert, plain, NULL);
    Py_DECREF(plain);
    return converted;
}

static PyObject *take_outcome(struct request *request)
{
    request->seen = true;
    order_forget(request);
    buffer_release(&request->buffers[0]);
    if (request->outcome.status != RH_OK)
        return raise_outcome(&request->outcome);
    PyObject *value = request->value ? NULL : value_of(request);
    if (request->value)
        Py_XDECREF(value);
    else
        request->value = value;
    return Py_XNewRef(request->value);
}

/* A mistake in the call shows at once, and any other failure at the wait. */
static PyObject *hand_over(struct request *request)
{
    if (request->state != REQUEST_ENDED || request->outcome.status != RH_INVALID)
        return (PyObject *)request;
    take_outcome(request);
    return request_discard(request);
}

PyObject *request_submit(struct request *request)
{
    if (!request || !context_check(request->context))
        return request_discard(request);
    request_begin(request);
    return hand_over(request);
}

PyObject *request_adopt(struct request *request, rh_status status)
{
    rh_result result;
    result.peer = request->peer;
    result.tag = result.length = 0;
    result.message[0] = '\0';
    request_take_start(request, status, &result);
    return hand_over(request);
}

static void give_back(struct request *request)
{
    if (request->outcome.status != RH_OK || request->seen || !request->kind->give_back ||
        (request->state != REQUEST_ENDED && !request->is_kept))
        return;
    PyObject *raised[3];
    PyErr_Fetch(&raised[0], &raised[1], &raised[2]);
    request->kind->give_back(request);
    if (PyErr_Occurred())
        PyErr_WriteUnraisable(NULL);
    PyErr_Restore(raised[0], raised[1], raised[2]);
    if (!request->is_returned)
        request->outcome.status = RH_CANCELLED;
    buffer_release(&request->buffers[0]);
}

/* Nobody has looked at this request, so the next flush reports what went wrong. */
static void note_unseen(struct request *request)
{
    struct outcome *outcome = &request->outcome;
    if (request->kind->is_idle && request->kind->order != ORDER_OF_RECEIVES)
        give_back(request);
    if (outcome->status == RH_OK && request->overtaken) {
        outcome->status = RH_TRUNCATED;
        outcome->message =
            strdup("a message is lost, because its receive was given up while it was arriving");
    }
    bool is_receive = request->kind->give_back || request->kind->is_idle;
    bool matters = is_receive ? outcome->status == RH_TRUNCATED : outcome->status != RH_CANCELLED;
    if (outcome->status != RH_OK && matters && request->context->unreported.status == RH_OK) {
        request->context->unreported = *outcome;
        outcome->message = NULL;
    }
}

static void free_request(struct request *self)
{
    if (self->state == REQUEST_ENDED && !self->seen)
        note_unseen(self);
    buffer_release(&self->buffers[0]);
    buffer_release(&self->buffers[1]);
    Py_XDECREF(self->object);
    Py_XDECREF(self->value);
    Py_XDECREF(self->convert);
    Py_XDECREF(self->callbacks);
    Py_DECREF((PyObject *)self->context);
    free(self->outcome.message);
    PyObject_Free(self);
    Py_DECREF((PyObject *)request_type);
}

/* ---- Waiting ---- */

enum waited { WAIT_ENDED, WAIT_TIMED_OUT, WAIT_RAISED };

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

bool to_seconds(PyObject *timeout, double *seconds)
{
    *seconds = !timeout || timeout == Py_None ? INFINITY : PyFloat_AsDouble(timeout);
    if (*seconds >= 0)
        return true;
    if (!PyErr_Occurred())
        PyErr_SetString(PyExc_ValueError, "a timeout is None, or a number of seconds that is not negative");
    return false;
}

/* A wait that is not for 0 seconds ends with a slice of a millisecond, which gets a diagnosis. */
static enum waited wait_for(struct request *request, double seconds, rh_result *result)
{
    if (request->state == REQUEST_STARTED && seconds > 0 && context_is_usable(request->context))
        request_step(request, 0, result); /* which spares the GIL if it has completed */
    double deadline = isinf(seconds) ? seconds : now() + seconds;
    for (bool is_last = false; request->state != REQUEST_ENDED;) {
        if (!context_check(request->context))
            return WAIT_RAISED;
        if (is_last)
            return WAIT_TIMED_OUT;
        double left_ms = isinf(seconds) ? SLICE_MS : (deadline - now()) * 1000;
        is_last = left_ms < 1;
        request_step(request, is_last ? seconds > 0 : (int)Py_MIN(left_ms, SLICE_MS), result);
        if ((request->state != REQUEST_ENDED || request->kind->give_back) && PyErr_CheckSignals() < 0)
            return WAIT_RAISED;
    }
    return WAIT_ENDED;
}

/* The library's diagnosis has the length of the last slice, which gives way to that of the whole wait. */
static PyObject *raise_timeout(const struct request *request, double seconds, const char *diagnosis)
{
    static const char slice[] = "after 0.001 s";
    char message[RH_DIAGNOSIS_MAX];
    const char *at = strstr(diagnosis, slice);
    const char *cause = request->kind->order == ORDER_BY_PEER && request->state == REQUEST_QUEUED
                            ? "the peer has not taken what was sent before"
                            : "the operation has not completed";
    if (at)
        snprintf(message, sizeof message, "%.*safter %g s%s", (int)(at - diagnosis), diagnosis, seconds,
                 at + strlen(slice));
    else
        snprintf(message, sizeof message, "after %g s, %s", seconds,
                 seconds > 0 && *diagnosis ? diagnosis : cause);
    return raise_outcome(&(struct outcome){.status = RH_TIMEOUT, .peer = request->peer, .message = message});
}

static int grace_ms(const struct request *request)
{
    return request->kind->give_back ? ARRIVAL_MS : GRACE_MS;
}

static void cancel_and_linger(struct request *request)
{
    rh_result result;
    request_cancel(request);
    double deadline = now() + grace_ms(request) / 1000.0;
    while (request->state != REQUEST_ENDED && request->context->rh && now() < deadline)
        request_step(request, GRACE_MS, &result);
}

/* The program has an exception in place of the outcome. */
static void abandon(struct request *request)
{
    give_back(request);
    request->overtaken = request->state != REQUEST_ENDED && !request->is_kept;
    request->seen = !request->kind->give_back;
    request->overtaken &= !request->seen;
}

PyObject *request_finish(PyObject *object, double seconds)
{
    struct request *request = (struct request *)object;
    if (!request)
        return NULL;
    rh_result result;
    enum waited waited = wait_for(request, seconds, &result);
    if (waited == WAIT_TIMED_OUT)
        raise_timeout(request, seconds, result.message);
    if (waited != WAIT_ENDED) {
        PyObject *raised[3];
        PyErr_Fetch(&raised[0], &raised[1], &raised[2]);
        cancel_and_linger(request);
        PyErr_Restore(raised[0], raised[1], raised[2]);
    }
    if (waited == WAIT_TIMED_OUT && request->state == REQUEST_ENDED && request->outcome.status == RH_OK) {
        PyErr_Clear();
        waited = WAIT_ENDED;
    }
    PyObject *value = NULL;
    if (waited == WAIT_ENDED)
        value = take_outcome(request);
    else
        abandon(request);
    Py_DECREF(object);
    return value;
}

/* ---- The methods ---- */

static PyObject *method_wait(struct request *self, PyObject *arguments, PyObject *keywords)
{
    PyObject *timeout = NULL;
    double seconds;
    rh_result result;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|O:wait", (char *[]){"timeout", NULL}, &timeout) ||
        !to_seconds(timeout, &seconds))
        return NULL;
    enum waited waited = wait_for(self, seconds, &result);
    if (waited == WAIT_TIMED_OUT)
        return raise_timeout(self, seconds, result.message);
    return waited == WAIT_ENDED ? take_outcome(self) : NULL;
}

static PyObject *method_test(struct request *self, PyObject *unused)
{
    (void)unused;
    rh_result result;
    enum waited waited = wait_for(self, 0, &result);
    return waited == WAIT_RAISED ? NULL : PyBool_FromLong(waited == WAIT_ENDED);
}

static PyObject *method_cancel(struct request *self, PyObject *unused)
{
    (void)unused;
    request_cancel(self);
    Py_RETURN_NONE;
}

static PyObject *method_finish(struct request *self, PyObject *timeout)
{
    double seconds;
    if (to_seconds(timeout, &seconds))
        return request_finish(Py_NewRef((PyObject *)self), seconds);
    request_cancel(self);
    abandon(self);
    return NULL;
}

static PyObject *method_abandon(struct request *self, PyObject *unused)
{
    (void)unused;
    abandon(self);
    Py_RETURN_NONE;
}

static PyObject *method_then(struct request *self, PyObject *convert)
{
    PyObject *old = self->convert;
    self->convert = Py_NewRef(convert);
    Py_XDECREF(old);
    return Py_NewRef((PyObject *)self);
}

static PyObject *method_notify(struct request *self, PyObject *callback)
{
    if (self->state == REQUEST_ENDED)
        return PyObject_CallNoArgs(callback);
    if ((!self->callbacks && !(self->callbacks = PyList_New(0))) ||
        PyList_Append(self->callbacks, callback) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *get_context(struct request *self, void *unused)
{
    (void)unused;
    return Py_NewRef((PyObject *)self->context);
}

static PyObject *get_grace(struct request *self, void *unused)
{
    (void)unused;
    return PyFloat_FromDouble(grace_ms(self) / 1000.0);
}

/* Imported late, so that a program without an event loop does not load asyncio. */
static PyObject *await_request(PyObject *self)
{
    static PyObject *complete;
    if (!complete && !(complete = import_from("railhead._loop", "complete")))
        return NULL;
    return PyObject_CallFunctionObjArgs(complete, self, NULL);
}

bool request_init_type(PyObject *module)
{
    static PyMethodDef methods[] = {
        METHOD("wait", method_wait, METH_VARARGS | METH_KEYWORDS,
               "wait($self, /, timeout=None)\n--\n\n"
               "Return the operation's value, or raise its failure. After a Timeout the operation goes on."),
        METHOD(
            "test", method_test, METH_NOARGS,
            "test($self, /)\n--\n\nReturn whether the operation has ended, so that wait() would not block."),
        METHOD("cancel", method_cancel, METH_NOARGS,
               "cancel($self, /)\n--\n\n"
               "Ask the operation to end. Unless it is too late for that, wait() then raises Cancelled.\n\n"
               "Cancelling a collective revokes its team."),
        METHOD("_finish", method_finish, METH_O, NULL),
        METHOD("_abandon", method_abandon, METH_NOARGS, NULL),
        METHOD("_then", method_then, METH_O, NULL),
        METHOD("_notify", method_notify, METH_O, NULL),
        METHOD("__class_getitem__", Py_GenericAlias, METH_O | METH_CLASS, NULL),
        {0}};
    static PyGetSetDef properties[] = {
        {.name = "_context", .get = (getter)get_context}, {.name = "_grace", .get = (getter)get_grace}, {0}};
    static PyType_Slot slots[] = {
        {Py_tp_doc, "An operation that has been started. Call wait() for its value, or await it.\n\n"
                    "The operation keeps its buffers alive until it ends, even if the request is dropped."},
        {Py_tp_dealloc, free_request},
        {Py_tp_methods, methods},
        {Py_tp_getset, properties},
        {Py_am_await, await_request},
        {0}};
    static PyType_Spec spec = {"railhead.Request", sizeof(struct request), 0,
                               Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    return (request_type = (PyTypeObject *)PyType_FromSpec(&spec)) &&
           PyModule_AddType(module, request_type) == 0;
}
