/* Regions, and the operations on those of peers. */
#include "request.h"

#include <sys/mman.h>

/* ---- Memory that the library allocates ----
 *
 * The library unmaps such memory with its region, while arrays may still point to it. So Python gets a second
 * mapping of the same pages, which lasts as long as they do. */

struct mapping {
    PyObject base;
    void *start;
    size_t length;
};

static PyTypeObject *mapping_type;

static PyObject *map_again(void *start, size_t length)
{
    void *again = mremap(start, 0, length, MREMAP_MAYMOVE);
    if (again == MAP_FAILED)
        return PyErr_SetFromErrno(PyExc_OSError);
    struct mapping *mapping = (struct mapping *)PyType_GenericAlloc(mapping_type, 0);
    if (!mapping) {
        munmap(again, length);
        return NULL;
    }
    mapping->start = again;
    mapping->length = length;
    return (PyObject *)mapping;
}

static int export_mapping(struct mapping *self, Py_buffer *view, int flags)
{
    return PyBuffer_FillInfo(view, (PyObject *)self, self->start, (Py_ssize_t)self->length, false, flags);
}

static void free_mapping(struct mapping *self)
{
    munmap(self->start, self->length);
    PyObject_Free(self);
    Py_DECREF((PyObject *)mapping_type);
}

/* ---- Making and ending ---- */

static void free_held(PyObject *capsule)
{
    struct buffer *buffer = PyCapsule_GetPointer(capsule, NULL);
    buffer_release(buffer);
    free(buffer);
}

/* Returns the handle, the key and the memory. The context keeps `holder` as long as the region. */
static PyObject *describe(struct context *context, rh_region *region, PyObject *holder, PyObject *memory)
{
    rh_key key = rh_region_key(region);
    PyObject *handle = holder ? PyLong_FromVoidPtr(region) : NULL;
    PyObject *described =
        handle ? Py_BuildValue("Oy#O", handle, key.bytes, (Py_ssize_t)sizeof key, memory) : NULL;
    if (!described || PyDict_SetItem(context->regions, handle, holder) < 0) {
        rh_region_destroy(context->rh, region);
        Py_CLEAR(described);
    }
    Py_XDECREF(handle);
    return described;
}

static PyObject *expose_held(struct context *context, PyObject *holder, PyObject *object, unsigned rights)
{
    struct buffer *buffer = PyCapsule_GetPointer(holder, NULL);
    if (!buffer_take(buffer, object, rights & RH_WRITE ? BUFFER_WRITE : BUFFER_READ) ||
        !context_check(context))
        return NULL;
    if (!buffer_is_contiguous(buffer))
        return raise_status(RH_INVALID, "a region must be contiguous memory");
    rh_region *region;
    rh_status status = rh_region_create(context->rh, buffer_start(buffer), buffer->length, rights, &region);
    return status == RH_OK ? describe(context, region, holder, object)
                           : context_result(context, status, RH_ANY_PEER);
}

static PyObject *expose(struct context *self, PyObject *arguments)
{
    PyObject *object;
    unsigned rights;
    if (!PyArg_ParseTuple(arguments, "OI", &object, &rights))
        return NULL;
    struct buffer *buffer = calloc(1, sizeof *buffer);
    PyObject *holder = buffer ? PyCapsule_New(buffer, NULL, free_held) : PyErr_NoMemory();
    if (!holder) {
        free(buffer);
        return NULL;
    }
    PyObject *described = expose_held(self, holder, object, rights);
    Py_DECREF(holder);
    return described;
}

static PyObject *allocate(struct context *self, PyObject *arguments)
{
    uint64_t length;
    unsigned rights;
    if (!PyArg_ParseTuple(arguments, "O&I", to_uint64, &length, &rights) || !context_check(self))
        return NULL;
    void *start;
    rh_region *region;
    rh_status status = rh_region_allocate(self->rh, length, rights, &start, &region);
    if (status != RH_OK)
        return context_result(self, status, RH_ANY_PEER);
    PyObject *mapping = length ? map_again(start, length) : PyByteArray_FromStringAndSize(NULL, 0);
    PyObject *described = describe(self, region, mapping, mapping);
    Py_XDECREF(mapping);
    return described;
}

static PyObject *destroy(struct context *self, PyObject *handle)
{
    int exists = context_check(self) ? PyDict_Contains(self->regions, handle) : -1;
    if (exists > 0) {
        rh_region_destroy(self->rh, PyLong_AsVoidPtr(handle));
        exists = PyDict_DelItem(self->regions, handle);
    }
    return exists < 0 ? NULL : Py_NewRef(Py_None);
}

/* ---- Accesses ---- */

static rh_status start_put(struct request *request, int timeout_ms, rh_result *result)
{
    (void)timeout_ms;
    (void)result;
    return rh_put_with(request->context->rh, request->peer, &request->remote, &request->buffers[0].layout,
                       &request->op, &request->handle);
}

static rh_status start_get(struct request *request, int timeout_ms, rh_result *result)
{
    (void)timeout_ms;
    (void)result;
    return rh_get_with(request->context->rh, request->peer, &request->remote, &request->buffers[0].layout,
                       &request->op, &request->handle);
}

static rh_status start_atomic(struct request *request, int timeout_ms, rh_result *result)
{
    (void)timeout_ms;
    (void)result;
    return rh_atomic(request->context->rh, request->peer, request->remote.key, request->remote.offset,
                     &request->update, NULL, &request->handle);
}

static PyObject *old_value(struct request *request)
{
    uint32_t narrow;
    memcpy(&narrow, &request->fetched, sizeof narrow);
    return PyLong_FromUnsignedLongLong(request->update.width == sizeof narrow ? narrow : request->fetched);
}

static int to_key(PyObject *object, void *key)
{
    Py_buffer view;
    if (PyObject_GetBuffer(object, &view, PyBUF_SIMPLE) < 0)
        return false;
    bool fits = view.len == sizeof(rh_key);
    if (fits)
        memcpy(key, view.buf, sizeof(rh_key));
    PyBuffer_Release(&view);
    return fits || raise_status(RH_INVALID, "a region's key has 16 bytes");
}

static PyObject *submit_access(struct context *context, PyObject *arguments, const struct kind *kind,
                               enum buffer_use use)
{
    struct request *request = request_new(context, kind, RH_ANY_PEER);
    PyObject *memory;
    PyObject *notify;
    rh_key key;
    uint64_t offset;
    if (!request ||
        !PyArg_ParseTuple(arguments, "OLO&O&O", &memory, &request->peer, to_key, &key, to_uint64, &offset,
                          &notify) ||
        (notify != Py_None && !to_uint64(notify, &request->op.notify_tag)) ||
        !buffer_take(&request->buffers[0], memory, use))
        return request_discard(request);
    request->op.flags = notify != Py_None ? RH_NOTIFY : 0;
    request->remote = rh_remote_range(key, offset, request->buffers[0].length);
    return request_submit(request);
}

static PyObject *put(struct context *self, PyObject *arguments)
{
    static const struct kind kind = {start_put, .order = ORDER_BY_PEER};
    return submit_access(self, arguments, &kind, BUFFER_READ);
}

static PyObject *get(struct context *self, PyObject *arguments)
{
    static const struct kind kind = {start_get, .order = ORDER_BY_PEER};
    return submit_access(self, arguments, &kind, BUFFER_WRITE);
}

/* Operands wrap around, so that a negative one subtracts. */
static PyObject *atomic(struct context *self, PyObject *arguments)
{
    static const struct kind kind = {start_atomic, old_value, .order = ORDER_BY_PEER};
    struct request *request = request_new(self, &kind, RH_ANY_PEER);
    if (!request || !PyArg_ParseTuple(arguments, "iIKKLO&O&", &request->update.kind, &request->update.width,
                                      &request->update.operand, &request->update.expected, &request->peer,
                                      to_key, &request->remote.key, to_uint64, &request->remote.offset))
        return request_discard(request);
    request->update.fetched = &request->fetched;
    return request_submit(request);
}

PyMethodDef region_methods[] = {METHOD("_expose", expose, METH_VARARGS, NULL),
                                METHOD("_allocate", allocate, METH_VARARGS, NULL),
                                METHOD("_destroy_region", destroy, METH_O, NULL),
                                METHOD("_put", put, METH_VARARGS, NULL),
                                METHOD("_get", get, METH_VARARGS, NULL),
                                METHOD("_atomic", atomic, METH_VARARGS, NULL),
                                {0}};

bool regions_init(PyObject *module)
{
    (void)module;
    static PyType_Slot slots[] = {{Py_tp_dealloc, free_mapping}, {Py_bf_getbuffer, export_mapping}, {0}};
    static PyType_Spec spec = {"railhead._core.Mapping", sizeof(struct mapping), 0,
                               Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    mapping_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return mapping_type;
}
