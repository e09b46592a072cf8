/* Published values: changing them, looking them up, listing and following them. Names are bytes here. */
#include "request.h"

enum { VALUE_MAX = 64 << 10 };

/* ---- Changes ---- */

static PyObject *version_of(struct request *request)
{
    return PyLong_FromUnsignedLongLong(request->outcome.tag);
}

static PyObject *publish(struct context *self, PyObject *arguments)
{
    static const struct kind kind = {.value = version_of};
    struct request *request = request_new(self, &kind, RH_ANY_PEER);
    const char *name;
    PyObject *value;
    PyObject *condition;
    uint64_t expected = 0;
    if (!request || !PyArg_ParseTuple(arguments, "yOO", &name, &value, &condition) ||
        (condition != Py_None && !to_uint64(condition, &expected)))
        return request_discard(request);
    struct buffer *data = &request->buffers[0];
    if (!buffer_take(data, value, BUFFER_READ) || !buffer_stage(data))
        return request_discard(request);
    const void *start = buffer_start(data);
    rh_status status =
        condition == Py_None
            ? rh_publish_with(self->rh, name, start, data->length, NULL, &request->handle)
            : rh_publish_if(self->rh, name, expected, start, data->length, NULL, &request->handle);
    return request_adopt(request, status);
}

static PyObject *withdraw(struct context *self, PyObject *arguments)
{
    static const struct kind kind = {0};
    struct request *request = request_new(self, &kind, RH_ANY_PEER);
    const char *name;
    PyObject *condition;
    uint64_t expected = 0;
    if (!request || !PyArg_ParseTuple(arguments, "yO", &name, &condition) ||
        (condition != Py_None && !to_uint64(condition, &expected)))
        return request_discard(request);
    rh_status status = condition == Py_None
                           ? rh_withdraw_with(self->rh, name, NULL, &request->handle)
                           : rh_withdraw_if(self->rh, name, expected, NULL, &request->handle);
    return request_adopt(request, status);
}

/* ---- Lookups and watches ---- */

/* The request's object has room for the value, and after that the name. */
static const char *name_of(const struct request *request)
{
    return PyByteArray_AsString(request->object) + VALUE_MAX;
}

static rh_status start_lookup(struct request *request, int timeout_ms, rh_result *result)
{
    const char *name = name_of(request);
    char *room = PyByteArray_AsString(request->object);
    struct unlocked call = context_enter(request->context, timeout_ms);
    rh_status status = rh_lookup(call.rh, request->peer, name, room, VALUE_MAX, timeout_ms, result);
    context_leave(request->context, call);
    return status;
}

static rh_status start_watch(struct request *request, int timeout_ms, rh_result *result)
{
    (void)timeout_ms;
    (void)result;
    rh_layout room = rh_buffer(PyByteArray_AsString(request->object), VALUE_MAX);
    return rh_watch(request->context->rh, request->peer, name_of(request), request->tag, &room, NULL,
                    &request->handle);
}

static PyObject *value_and_version(struct request *request)
{
    return Py_BuildValue("y#K", PyByteArray_AsString(request->object), (Py_ssize_t)request->outcome.length,
                         (unsigned long long)request->outcome.tag);
}

/* With a version, it is a watch. */
static PyObject *look_up(struct context *self, PyObject *arguments)
{
    static const struct kind lookup_kind = {start_lookup, value_and_version, .blocks = true, .is_idle = true};
    static const struct kind watch_kind = {start_watch, value_and_version, .is_idle = true};
    const char *name;
    struct request *request =
        request_new(self, PyTuple_Size(arguments) > 2 ? &watch_kind : &lookup_kind, RH_ANY_PEER);
    if (!request || !PyArg_ParseTuple(arguments, "Ly|O&", &request->peer, &name, to_uint64, &request->tag) ||
        !(request->object = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)(VALUE_MAX + strlen(name) + 1))))
        return request_discard(request);
    memcpy((char *)name_of(request), name, strlen(name) + 1);
    return request_submit(request);
}

/* ---- Listings. The request's object is a capsule, which owns the place for the listing. ---- */

static rh_listing **place_in(PyObject *capsule)
{
    return (rh_listing **)PyCapsule_GetPointer(capsule, NULL);
}

static void free_listing(PyObject *capsule)
{
    rh_listing **place = place_in(capsule);
    free(*place);
    free((void *)place);
}

static PyObject *listing_of(struct request *request)
{
    const rh_listing *listing = *place_in(request->object);
    PyObject *list = PyList_New((Py_ssize_t)listing->count);
    for (size_t i = 0; list && i < listing->count; i++) {
        const rh_entry *entry = &listing->entries[i];
        PyObject *name =
            PyUnicode_DecodeUTF8(entry->name, (Py_ssize_t)strlen(entry->name), "surrogateescape");
        PyObject *fields = Py_BuildValue("Ny#K", name, (const char *)entry->value, (Py_ssize_t)entry->length,
                                         (unsigned long long)entry->version);
        if (!fields || PyList_SetItem(list, (Py_ssize_t)i, fields) < 0)
            Py_CLEAR(list);
    }
    return list ? Py_BuildValue("NN", list, PyBool_FromLong(listing->whole)) : NULL;
}

/* NULL with an exception. */
static struct request *new_for_listing(struct context *context)
{
    static const struct kind kind = {.value = listing_of, .is_idle = true};
    struct request *request = request_new(context, &kind, RH_ANY_PEER);
    if (!request)
        return NULL;
    void *place = calloc(1, sizeof(rh_listing *));
    request->object = place ? PyCapsule_New(place, NULL, free_listing) : PyErr_NoMemory();
    if (request->object)
        return request;
    free(place);
    request_discard(request);
    return NULL;
}

static PyObject *list_values(struct context *self, PyObject *arguments)
{
    const char *prefix;
    struct request *request = PyArg_ParseTuple(arguments, "y", &prefix) ? new_for_listing(self) : NULL;
    if (!request)
        return NULL;
    return request_adopt(request,
                         rh_list(self->rh, prefix, place_in(request->object), NULL, &request->handle));
}

/* ---- Followers ---- */

static PyObject *create_follower(struct context *self, PyObject *arguments)
{
    const char *prefix;
    rh_follower *follower;
    if (!PyArg_ParseTuple(arguments, "y", &prefix) || !context_check(self))
        return NULL;
    rh_status status = rh_follower_create(self->rh, prefix, &follower);
    return status == RH_OK ? PyLong_FromVoidPtr(follower) : context_result(self, status, RH_ANY_PEER);
}

static PyObject *next_listing(struct context *self, PyObject *handle)
{
    rh_follower *follower;
    struct request *request = to_handle(handle, (void *)&follower) ? new_for_listing(self) : NULL;
    if (!request)
        return NULL;
    return request_adopt(
        request, rh_follower_next(self->rh, follower, place_in(request->object), NULL, &request->handle));
}

static PyObject *destroy_follower(struct context *self, PyObject *handle)
{
    rh_follower *follower;
    if (!to_handle(handle, (void *)&follower) || !context_check(self))
        return NULL;
    return context_result(self, rh_follower_destroy(self->rh, follower), RH_ANY_PEER);
}

PyMethodDef publication_methods[] = {METHOD("_publish", publish, METH_VARARGS, NULL),
                                     METHOD("_withdraw", withdraw, METH_VARARGS, NULL),
                                     METHOD("_look_up", look_up, METH_VARARGS, NULL),
                                     METHOD("_list_values", list_values, METH_VARARGS, NULL),
                                     METHOD("_create_follower", create_follower, METH_VARARGS, NULL),
                                     METHOD("_next_listing", next_listing, METH_O, NULL),
                                     METHOD("_destroy_follower", destroy_follower, METH_O, NULL),
                                     {0}};
