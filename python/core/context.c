#include "context.h"

#include "request.h"

#include <stdatomic.h>
#include <sys/socket.h>

PyTypeObject *context_type;
static PyObject *closed_error;
static unsigned forks;

bool context_is_usable(const struct context *context)
{
    return context->rh && context->forks == forks;
}

bool context_check(const struct context *context)
{
    if (context_is_usable(context))
        return true;
    PyErr_SetString(closed_error, context->rh ? "the context belongs to the parent of this process"
                                              : "the context is closed");
    return false;
}

void context_yield(void)
{
    PyThreadState *thread = PyEval_SaveThread();
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    PyEval_RestoreThread(thread);
}

/* ---- Diagnoses and the log ---- */

/* This never takes the GIL, since the library may wait for a line in a call that holds it. A Python thread
 * reads the socket. A line about a wrong argument goes into the call's exception instead. */
static void forward_line(void *user, rh_log_level level, const char *line)
{
    struct context *context = user;
    const char *cause = strstr(line, ": error: rh_");
    if (cause) {
        free(atomic_exchange(&context->wrong_argument, strdup(strstr(cause, "rh_"))));
        return;
    }
    struct iovec parts[] = {{&(uint8_t){(uint8_t)level}, 1}, {(void *)line, strlen(line)}};
    sendmsg(context->log_fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL);
}

void context_explain(struct context *context, rh_status status, rh_peer peer, char message[RH_DIAGNOSIS_MAX])
{
    rh_error why = {0};
    bool is_logged = status == RH_INVALID || status == RH_BAD_CONFIG || status == RH_LIMIT;
    char *wrong = is_logged ? atomic_exchange(&context->wrong_argument, NULL) : NULL;
    if (status >= RH_PEER_LEFT && status <= RH_PEER_ABORTED && peer >= 0)
        rh_peer_status(context->rh, peer, &why);
    snprintf(message, RH_DIAGNOSIS_MAX, "%s", wrong ? wrong : why.message);
    free(wrong);
}

PyObject *context_result(struct context *context, rh_status status, rh_peer peer)
{
    if (status == RH_OK)
        Py_RETURN_NONE;
    char message[RH_DIAGNOSIS_MAX];
    context_explain(context, status, peer, message);
    return raise_outcome(&(struct outcome){.status = status, .peer = peer, .message = message});
}

/* ---- Opening ---- */

struct gatherer {
    PyObject *function;
    int size;
    PyThreadState *thread;
};

/* An exception stays set until rh_open() has returned. */
static int gather_in_python(void *user, const void *own, void *all, size_t length)
{
    struct gatherer *gatherer = user;
    PyEval_RestoreThread(gatherer->thread);
    PyObject *joined =
        PyErr_Occurred() ? NULL : PyObject_CallFunction(gatherer->function, "y#", own, (Py_ssize_t)length);
    size_t expected = length * (size_t)gatherer->size;
    bool whole = joined && PyBytes_Size(joined) == (Py_ssize_t)expected;
    if (whole)
        memcpy(all, PyBytes_AsString(joined), expected);
    else if (!PyErr_Occurred())
        PyErr_SetString(PyExc_ValueError, "the group's allgather must return the bytes of every rank");
    Py_XDECREF(joined);
    gatherer->thread = PyEval_SaveThread();
    return !whole;
}

/* The caller frees the list. The tuple keeps its strings. */
static const char **list_strings(PyObject *tuple)
{
    Py_ssize_t count = PyTuple_Size(tuple);
    const char **strings = calloc((size_t)count + 1, sizeof *strings);
    for (Py_ssize_t i = 0; strings && i < count; i++) {
        if (!PyArg_Parse(PyTuple_GetItem(tuple, i), "y", &strings[i])) {
            free(strings);
            return NULL;
        }
    }
    return strings ? strings : (void *)PyErr_NoMemory();
}

static PyObject *open_context(struct context *self, PyObject *arguments)
{
    PyObject *settings;
    struct gatherer gatherer = {0};
    rh_group group = {.allgather = gather_in_python, .user = &gatherer};
    rh_options options = {.log = forward_line, .log_user = self};
    if (self->regions)
        return raise_status(RH_INVALID, "a context is opened only once");
    if (!PyArg_ParseTuple(arguments, "O!zIi|iiO", &PyTuple_Type, &settings, &options.file, &options.flags,
                          &self->log_fd, &group.rank, &group.size, &gatherer.function) ||
        !(self->regions = PyDict_New()) || !(self->kept = PyList_New(0)) ||
        !(options.settings = list_strings(settings)))
        return NULL;
    options.flags |= RH_SURVIVE_ABORT;
    options.group = gatherer.function ? &group : NULL;
    gatherer.size = group.size;

    rh_context *rh;
    rh_error why;
    gatherer.thread = PyEval_SaveThread();
    rh_status status = rh_open(&options, &rh, &why);
    PyEval_RestoreThread(gatherer.thread);
    free((void *)options.settings);
    if (status != RH_OK)
        return PyErr_Occurred() ? NULL : raise_status(status, why.message);

    rh_limits limits;
    rh_context_limits(rh, &limits);
    self->copy_limit = limits.copy_limit;
    self->forks = forks;
    self->rh = rh;
    Py_INCREF((PyObject *)self); /* the library's threads use it until it is closed */
    return Py_BuildValue("iiNN", rh_rank(rh), rh_size(rh), text_from(rh_name(rh)), text_from(rh_uri(rh)));
}

/* ---- Closing ---- */

/* Threads that wait notice within a slice. */
static PyObject *finalize(struct context *self, PyObject *arguments)
{
    int timeout_ms;
    if (!PyArg_ParseTuple(arguments, "i", &timeout_ms))
        return NULL;
    if (context_is_usable(self))
        requests_sweep(self);
    if (!context_is_usable(self))
        Py_RETURN_NONE;
    rh_context *rh = self->rh;
    self->rh = NULL;
    while (self->callers)
        context_yield();
    rh_error why;
    PyThreadState *thread = PyEval_SaveThread();
    rh_status status = rh_finalize(rh, timeout_ms, &why);
    PyEval_RestoreThread(thread);
    requests_end_all(self);
    PyDict_Clear(self->regions);
    PyList_SetSlice(self->kept, 0, PY_SSIZE_T_MAX, NULL);
    Py_DECREF((PyObject *)self);
    return status == RH_OK ? Py_NewRef(Py_None) : raise_status(status, why.message);
}

static PyObject *abort_job(struct context *self, PyObject *arguments)
{
    int status;
    const char *message;
    if (!PyArg_ParseTuple(arguments, "is", &status, &message))
        return NULL;
    rh_abort(context_enter(self, RH_FOREVER).rh, status, message);
}

static PyObject *is_closed(struct context *self, void *unused)
{
    (void)unused;
    return PyBool_FromLong(!context_is_usable(self));
}

static void free_context(struct context *self)
{
    Py_XDECREF(self->kept);
    Py_XDECREF(self->events);
    Py_XDECREF(self->regions);
    free(self->unreported.message);
    free(self->wrong_argument);
    PyTypeObject *type = Py_TYPE((PyObject *)self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

/* ---- For an event loop ---- */

static PyObject *get_descriptor(struct context *self, PyObject *unused)
{
    (void)unused;
    if (!context_check(self))
        return NULL;
    int fd = rh_descriptor(self->rh);
    return fd < 0 ? raise_status(RH_SYSTEM, "cannot make a descriptor to wait on") : PyLong_FromLong(fd);
}

static PyObject *advance(struct context *self, PyObject *unused)
{
    (void)unused;
    if (!context_check(self))
        return NULL;
    rh_poll(self->rh, 0);
    requests_start_queued(self);
    requests_sweep(self);
    return events_read_ahead(self) ? Py_NewRef(Py_None) : NULL;
}

/* ---- The type ---- */

static void count_fork(void)
{
    forks++;
}

static bool add_methods(PyMethodDef *methods)
{
    for (PyMethodDef *method = methods; method->ml_name; method++) {
        PyObject *descriptor = PyDescr_NewMethod(context_type, method);
        bool added =
            descriptor && PyObject_SetAttrString((PyObject *)context_type, method->ml_name, descriptor) == 0;
        Py_XDECREF(descriptor);
        if (!added)
            return false;
    }
    return true;
}

bool context_init_type(PyObject *module)
{
    static PyMethodDef methods[] = {METHOD("_open", open_context, METH_VARARGS, NULL),
                                    METHOD("_finalize", finalize, METH_VARARGS, NULL),
                                    METHOD("_abort", abort_job, METH_VARARGS, NULL),
                                    METHOD("_descriptor", get_descriptor, METH_NOARGS, NULL),
                                    METHOD("_advance", advance, METH_NOARGS, NULL),
                                    {0}};
    static PyGetSetDef properties[] = {
        {"closed", (getter)is_closed, NULL,
         "Whether the context has been closed, or belongs to a parent process.", NULL},
        {0}};
    static PyType_Slot slots[] = {{Py_tp_doc, "The part of railhead.Context that is written in C."},
                                  {Py_tp_new, PyType_GenericNew},
                                  {Py_tp_dealloc, free_context},
                                  {Py_tp_methods, methods},
                                  {Py_tp_getset, properties},
                                  {0}};
    static PyType_Spec spec = {"railhead._core.Context", sizeof(struct context), 0, Py_TPFLAGS_BASETYPE,
                               slots};
    pthread_atfork(NULL, NULL, count_fork);
    return (closed_error = import_from("railhead.errors", "Closed")) &&
           (context_type = (PyTypeObject *)PyType_FromSpec(&spec)) && add_methods(message_methods) &&
           add_methods(region_methods) && add_methods(team_methods) && add_methods(job_methods) &&
           add_methods(publication_methods) && PyModule_AddType(module, context_type) == 0;
}
