/* Sends, receives and probes. The commonest are whole methods here, since a call through Python would cost as
 * much as the message. */
#include "order.h"

static PyTypeObject *status_type;
static PyObject *message_type;

static PyObject *new_status(const struct outcome *outcome)
{
    PyObject *fields[] = {PyLong_FromLongLong(outcome->peer), PyLong_FromUnsignedLongLong(outcome->tag),
                          PyLong_FromSize_t(outcome->length)};
    PyObject *status = fields[0] && fields[1] && fields[2] ? PyStructSequence_New(status_type) : NULL;
    for (int i = 0; i < 3; i++) {
        if (status)
            PyStructSequence_SetItem(status, i, fields[i]);
        else
            Py_XDECREF(fields[i]);
    }
    return status;
}

/* Making one costs as much as a small receive, and the messages of a stream tend to be alike. */
static PyObject *status_of(struct request *request)
{
    static PyObject *last;
    static struct outcome of_last;
    const struct outcome *outcome = &request->outcome;
    if (last && outcome->peer == of_last.peer && outcome->tag == of_last.tag &&
        outcome->length == of_last.length)
        return Py_NewRef(last);
    PyObject *status = new_status(outcome);
    Py_XDECREF(last);
    last = Py_XNewRef(status);
    of_last = *outcome;
    return status;
}

/* It is not filled with zeros first. */
static PyObject *new_message(size_t length)
{
    PyObject *message = PyObject_CallNoArgs(message_type);
    if (message && PyByteArray_Resize(message, (Py_ssize_t)length) < 0)
        Py_CLEAR(message);
    return message;
}

/* ---- The kinds ---- */

static rh_status start_send(struct request *request, int timeout_ms, rh_result *result)
{
    (void)timeout_ms;
    (void)result;
    struct context *context = request->context;
    const struct buffer *data = &request->buffers[0];
    bool is_copied = data->length <= context->copy_limit && !request->op.flags;
    return rh_send_with(context->rh, request->peer, request->tag, &data->layout, &request->op,
                        is_copied ? NULL : &request->handle);
}

static rh_status probe(struct request *request, struct pattern pattern, int timeout_ms, rh_claim **claim,
                       rh_result *result)
{
    struct unlocked call = context_enter(request->context, timeout_ms);
    rh_status status = rh_probe(call.rh, pattern.peer, pattern.tag, pattern.mask, timeout_ms, claim, result);
    context_leave(request->context, call);
    return status;
}

/* The library does not know of queued receives, so a later one must leave their messages to them. */
static rh_status claim_in_turn(struct request *request, int timeout_ms, rh_claim **claim, rh_result *result)
{
    struct pattern pattern = pattern_of(request);
    if (!order_has_rival(request, pattern))
        return probe(request, pattern, timeout_ms, claim, result);
    rh_status status = probe(request, pattern, timeout_ms, NULL, result);
    if (status != RH_OK)
        return status;
    pattern = (struct pattern){result->peer, result->tag, RH_EXACT_TAG};
    return order_has_rival(request, pattern) ? RH_BUSY : probe(request, pattern, 0, claim, result);
}

static rh_status start_receive_into(struct request *request, int timeout_ms, rh_result *result)
{
    const struct buffer *buffer = &request->buffers[0];
    PyObject *message;
    rh_status status = order_take_returned(request, result, &message);
    if (status == RH_OK) {
        buffer_write(buffer, PyByteArray_AsString(message), Py_MIN(result->length, buffer->length));
        Py_DECREF(message);
        return result->length > buffer->length ? RH_TRUNCATED : RH_OK;
    }
    if (status != RH_NOT_FOUND)
        return status;
    if (!order_has_rival(request, pattern_of(request)))
        return rh_recv_with(request->context->rh, request->peer, request->tag, request->mask, &buffer->layout,
                            NULL, &request->handle);
    rh_claim *claim;
    status = claim_in_turn(request, timeout_ms, &claim, result);
    return status == RH_OK
               ? rh_recv_claimed(request->context->rh, claim, &buffer->layout, NULL, &request->handle)
               : status;
}

static void give_back_copy(struct request *request)
{
    if (request->state != REQUEST_ENDED || !(request->object = new_message(request->outcome.length)))
        return;
    buffer_read(&request->buffers[0], PyByteArray_AsString(request->object), request->outcome.length);
    if (order_keep(request))
        order_give_back(request);
}

static rh_status start_probe(struct request *request, int timeout_ms, rh_result *result)
{
    return order_find_returned(request, result)
               ? RH_OK
               : probe(request, pattern_of(request), timeout_ms, NULL, result);
}

/* A message that there is no memory for is dropped, or its sender would wait for ever. */
static rh_status start_receive(struct request *request, int timeout_ms, rh_result *result)
{
    rh_claim *claim = NULL;
    rh_status status = order_take_returned(request, result, &request->object);
    if (status == RH_NOT_FOUND) {
        status = claim_in_turn(request, timeout_ms, &claim, result);
        request->serial = status == RH_OK ? ++request->context->serial : request->serial;
    }
    if (status != RH_OK)
        return status;
    request->outcome = (struct outcome){RH_OK, result->peer, result->tag, result->length, NULL};
    if (claim)
        request->object = new_message(result->length);
    if (!request->context->rh)
        return RH_CANCELLED;
    if (!request->object || !order_keep(request)) {
        PyErr_Clear();
        if (claim)
            rh_recv_claimed(request->context->rh, claim, NULL, NULL, NULL);
        return RH_NO_MEMORY;
    }
    rh_layout buffer = rh_buffer(PyByteArray_AsString(request->object), result->length);
    return claim ? rh_recv_claimed(request->context->rh, claim, &buffer, NULL, &request->handle) : RH_OK;
}

static bool set_field(PyObject *message, PyObject *name, PyObject *value)
{
    bool set = value && PyObject_SetAttr(message, name, value) == 0;
    Py_XDECREF(value);
    return set;
}

static PyObject *peer_name, *tag_name;

static PyObject *message_of(struct request *request)
{
    bool whole = set_field(request->object, peer_name, PyLong_FromLongLong(request->outcome.peer)) &&
                 set_field(request->object, tag_name, PyLong_FromUnsignedLongLong(request->outcome.tag));
    return whole ? Py_NewRef(request->object) : NULL;
}

static const struct kind send_kind = {start_send, .order = ORDER_BY_PEER};
static const struct kind receive_into_kind = {start_receive_into, status_of, give_back_copy,
                                              ORDER_OF_RECEIVES, .blocks = true};
static const struct kind probe_kind = {start_probe, status_of, .blocks = true, .is_idle = true};
static const struct kind receive_kind = {start_receive,     message_of,     order_give_back,
                                         ORDER_OF_RECEIVES, .blocks = true, .is_idle = true};

/* ---- Arguments ---- */

struct signature {
    const char *function;
    int required;
    int positional;
    const char *names[6];
};

struct call {
    PyObject *const *arguments;
    Py_ssize_t count;
    PyObject *keywords;
};

static int place_of(const struct signature *signature, PyObject *keyword)
{
    for (int place = 0; signature->names[place]; place++)
        if (PyUnicode_CompareWithASCIIString(keyword, signature->names[place]) == 0)
            return place;
    return -1;
}

/* The stable ABI has no parser for fast calls. This sets `values` in the signature's order. */
static bool sort_arguments(const struct signature *signature, struct call call, PyObject **values)
{
    if (call.count > signature->positional)
        return PyErr_Format(PyExc_TypeError, "%s() takes at most %d positional arguments",
                            signature->function, signature->positional);
    for (Py_ssize_t i = 0; i < call.count; i++)
        values[i] = call.arguments[i];
    for (Py_ssize_t i = 0; call.keywords && i < PyTuple_Size(call.keywords); i++) {
        PyObject *keyword = PyTuple_GetItem(call.keywords, i);
        int place = place_of(signature, keyword);
        if (place < 0 || values[place])
            return PyErr_Format(PyExc_TypeError, "%s() got an unexpected or repeated argument %R",
                                signature->function, keyword);
        values[place] = call.arguments[call.count + i];
    }
    for (int place = 0; place < signature->required; place++)
        if (!values[place])
            return PyErr_Format(PyExc_TypeError, "%s() needs the argument '%s'", signature->function,
                                signature->names[place]);
    return true;
}

int to_uint64(PyObject *object, void *number)
{
    PyObject *index = PyNumber_Index(object);
    *(uint64_t *)number = index ? PyLong_AsUnsignedLongLong(index) : UINT64_MAX;
    Py_XDECREF(index);
    return *(uint64_t *)number != UINT64_MAX || !PyErr_Occurred();
}

int to_handle(PyObject *object, void *handle)
{
    void *pointer = PyLong_AsVoidPtr(object);
    memcpy(handle, &pointer, sizeof pointer);
    return !PyErr_Occurred();
}

static bool is_given(PyObject *argument)
{
    return argument && argument != Py_None;
}

static struct request *new_with_peer(struct context *context, const struct kind *kind, PyObject *peer)
{
    rh_peer number = is_given(peer) ? PyLong_AsLongLong(peer) : RH_ANY_PEER;
    return number == -1 && PyErr_Occurred() ? NULL : request_new(context, kind, number);
}

enum { DATA, PEER, TAG, OPTION, TIMEOUT, ARGUMENTS };

static PyObject *submit_send(struct context *context, PyObject *const *values)
{
    struct request *request = new_with_peer(context, &send_kind, values[PEER]);
    int matched = request && values[OPTION] ? PyObject_IsTrue(values[OPTION]) : 0;
    if (!request || matched < 0 || (values[TAG] && !to_uint64(values[TAG], &request->tag)) ||
        !buffer_take(&request->buffers[0], values[DATA], BUFFER_READ))
        return request_discard(request);
    request->op.flags = matched ? RH_MATCHED : 0;
    return request_submit(request);
}

static PyObject *submit_receive(struct context *context, const struct kind *kind, PyObject *const *values)
{
    struct request *request = new_with_peer(context, kind, values[PEER]);
    if (!request)
        return NULL;
    request->mask = is_given(values[TAG]) ? RH_EXACT_TAG : RH_ANY_TAG;
    if ((is_given(values[TAG]) && !to_uint64(values[TAG], &request->tag)) ||
        (is_given(values[OPTION]) && !to_uint64(values[OPTION], &request->mask)) ||
        (values[DATA] && !buffer_take(&request->buffers[0], values[DATA], BUFFER_WRITE)))
        return request_discard(request);
    return request_submit(request);
}

/* ---- The methods ---- */

static PyObject *method_isend(struct context *self, PyObject *const *arguments, Py_ssize_t count,
                              PyObject *keywords)
{
    static const struct signature signature = {"isend", 2, 3, {"data", "peer", "tag", "matched"}};
    PyObject *values[ARGUMENTS] = {0};
    return sort_arguments(&signature, (struct call){arguments, count, keywords}, values)
               ? submit_send(self, values)
               : NULL;
}

static PyObject *method_send(struct context *self, PyObject *const *arguments, Py_ssize_t count,
                             PyObject *keywords)
{
    static const struct signature signature = {"send", 2, 3, {"data", "peer", "tag", "matched", "timeout"}};
    PyObject *values[ARGUMENTS] = {0};
    double seconds;
    if (!sort_arguments(&signature, (struct call){arguments, count, keywords}, values) ||
        !to_seconds(values[TIMEOUT], &seconds))
        return NULL;
    return request_finish(submit_send(self, values), seconds);
}

static PyObject *method_irecv_into(struct context *self, PyObject *const *arguments, Py_ssize_t count,
                                   PyObject *keywords)
{
    static const struct signature signature = {"irecv_into", 1, 3, {"buffer", "peer", "tag", "mask"}};
    PyObject *values[ARGUMENTS] = {0};
    if (!sort_arguments(&signature, (struct call){arguments, count, keywords}, values))
        return NULL;
    return submit_receive(self, &receive_into_kind, values);
}

static PyObject *method_recv_into(struct context *self, PyObject *const *arguments, Py_ssize_t count,
                                  PyObject *keywords)
{
    static const struct signature signature = {
        "recv_into", 1, 3, {"buffer", "peer", "tag", "mask", "timeout"}};
    PyObject *values[ARGUMENTS] = {0};
    double seconds;
    if (!sort_arguments(&signature, (struct call){arguments, count, keywords}, values) ||
        !to_seconds(values[TIMEOUT], &seconds))
        return NULL;
    return request_finish(submit_receive(self, &receive_into_kind, values), seconds);
}

static PyObject *method_irecv(struct context *self, PyObject *const *arguments, Py_ssize_t count,
                              PyObject *keywords)
{
    static const struct signature signature = {"irecv", 0, 2, {"peer", "tag", "mask"}};
    PyObject *values[ARGUMENTS] = {0};
    if (!sort_arguments(&signature, (struct call){arguments, count, keywords}, values + PEER))
        return NULL;
    return submit_receive(self, &receive_kind, values);
}

static PyObject *method_recv(struct context *self, PyObject *const *arguments, Py_ssize_t count,
                             PyObject *keywords)
{
    static const struct signature signature = {"recv", 0, 2, {"peer", "tag", "mask", "timeout"}};
    PyObject *values[ARGUMENTS] = {0};
    double seconds;
    if (!sort_arguments(&signature, (struct call){arguments, count, keywords}, values + PEER) ||
        !to_seconds(values[TIMEOUT], &seconds))
        return NULL;
    return request_finish(submit_receive(self, &receive_kind, values), seconds);
}

static PyObject *method_probe(struct context *self, PyObject *arguments)
{
    PyObject *values[ARGUMENTS] = {0};
    if (!PyArg_ParseTuple(arguments, "OOO", &values[PEER], &values[TAG], &values[OPTION]))
        return NULL;
    return submit_receive(self, &probe_kind, values);
}

enum { FAST = METH_FASTCALL | METH_KEYWORDS };

PyMethodDef message_methods[] = {
    METHOD("send", method_send, FAST,
           "send($self, /, data, peer, tag=0, *, matched=False, timeout=None)\n--\n\n"
           "Send a buffer or a tensor, and return once it may be changed again.\n\n"
           "With `matched`, return only once the peer has begun to receive it."),
    METHOD("isend", method_isend, FAST,
           "isend($self, /, data, peer, tag=0, *, matched=False)\n--\n\nStart send(), and return a Request."),
    METHOD("recv", method_recv, FAST,
           "recv($self, /, peer=None, tag=None, *, mask=None, timeout=None)\n--\n\n"
           "Receive a message of any length, and return it as a Message.\n\n"
           "None stands for any peer or any tag. With a mask, only those bits of the tag must be equal."),
    METHOD("irecv", method_irecv, FAST,
           "irecv($self, /, peer=None, tag=None, *, mask=None)\n--\n\nStart recv(), and return a Request."),
    METHOD("recv_into", method_recv_into, FAST,
           "recv_into($self, /, buffer, peer=None, tag=None, *, mask=None, timeout=None)\n--\n\n"
           "Receive a message into a buffer or a tensor, and return its Status.\n\n"
           "A message that is too long fills the buffer, and raises Truncated."),
    METHOD("irecv_into", method_irecv_into, FAST,
           "irecv_into($self, /, buffer, peer=None, tag=None, *, mask=None)\n--\n\n"
           "Start recv_into(), and return a Request."),
    METHOD("_probe", method_probe, METH_VARARGS, NULL),
    {0}};

bool messages_init(PyObject *module)
{
    static PyStructSequence_Field fields[] = {{"peer", "The sender."},
                                              {"tag", "The message's tag."},
                                              {"length", "The message's length in bytes."},
                                              {0}};
    static PyStructSequence_Desc description = {"railhead.Status", "Describes a message.", fields, 3};
    return (message_type = import_from("railhead.values", "Message")) &&
           (peer_name = PyUnicode_InternFromString("peer")) &&
           (tag_name = PyUnicode_InternFromString("tag")) &&
           (status_type = PyStructSequence_NewType(&description)) &&
           PyModule_AddType(module, status_type) == 0;
}
