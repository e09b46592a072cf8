#include "buffer.h"

#include "dlpack.h"

enum { DIMENSIONS_MAX = PyBUF_MAX_NDIM };

/* The dimensions, with the innermost first. Strides are in bytes. */
struct shape {
    int count;
    struct {
        size_t extent;
        ptrdiff_t stride;
    } dimensions[DIMENSIONS_MAX + 1];
};

/* ---- From a shape to a layout ---- */

static void shape_begin(struct shape *shape, size_t item_size)
{
    shape->count = 1;
    shape->dimensions[0].extent = item_size;
    shape->dimensions[0].stride = 1;
}

/* A dimension that merely continues the one inside it is merged with that. */
static void shape_add(struct shape *shape, size_t extent, ptrdiff_t stride)
{
    __auto_type inner = &shape->dimensions[shape->count - 1];
    if (extent == 1 || stride == inner->stride * (ptrdiff_t)inner->extent) {
        inner->extent *= extent;
        return;
    }
    inner[1].extent = extent;
    inner[1].stride = stride;
    shape->count++;
}

static struct iovec *list_pieces(struct iovec *piece, char *base, const struct shape *shape, int dimension)
{
    if (dimension == 0) {
        *piece = (struct iovec){base, shape->dimensions[0].extent};
        return piece + 1;
    }
    for (size_t i = 0; i < shape->dimensions[dimension].extent; i++)
        piece = list_pieces(piece, base + (ptrdiff_t)i * shape->dimensions[dimension].stride, shape,
                            dimension - 1);
    return piece;
}

static bool lay_out(struct buffer *buffer, char *base, const struct shape *shape)
{
    size_t block = shape->dimensions[0].extent;
    size_t blocks = 1;
    for (int i = 1; i < shape->count; i++)
        blocks *= shape->dimensions[i].extent;
    buffer->length = block * blocks;
    if (shape->count == 1 || !buffer->length) {
        buffer->layout = rh_buffer(base, buffer->length);
        return true;
    }
    if (shape->count == 2 && shape->dimensions[1].stride > (ptrdiff_t)block) {
        buffer->layout = rh_strided(base, block, (size_t)shape->dimensions[1].stride, blocks);
        return true;
    }
    struct iovec *pieces = reallocarray(NULL, blocks, sizeof *pieces);
    if (!pieces)
        return PyErr_NoMemory();
    list_pieces(pieces, base, shape, shape->count - 1);
    buffer->layout = rh_iovec(pieces, blocks);
    return true;
}

/* ---- Types ---- */

static void set_type(struct buffer *buffer, int code, size_t item_size)
{
    static const struct {
        int code;
        unsigned item_size;
        rh_type type;
    } known[] = {
        {DLPACK_INT, 1, RH_INT8},        {DLPACK_INT, 2, RH_INT16},       {DLPACK_INT, 4, RH_INT32},
        {DLPACK_INT, 8, RH_INT64},       {DLPACK_UINT, 1, RH_UINT8},      {DLPACK_UINT, 2, RH_UINT16},
        {DLPACK_UINT, 4, RH_UINT32},     {DLPACK_UINT, 8, RH_UINT64},     {DLPACK_FLOAT, 2, RH_FLOAT16},
        {DLPACK_FLOAT, 4, RH_FLOAT32},   {DLPACK_FLOAT, 8, RH_FLOAT64},   {DLPACK_BFLOAT, 2, RH_BFLOAT16},
        {DLPACK_COMPLEX, 4, RH_FLOAT16}, {DLPACK_COMPLEX, 8, RH_FLOAT32}, {DLPACK_COMPLEX, 16, RH_FLOAT64},
        {DLPACK_BOOL, 1, RH_UINT8},
    };
    buffer->item_size = item_size;
    buffer->number = NUMBER_NONE;
    buffer->type = RH_UINT8;
    for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
        if (known[i].code != code || known[i].item_size != item_size)
            continue;
        buffer->number = code == DLPACK_COMPLEX ? NUMBER_COMPLEX
                         : code == DLPACK_BOOL  ? NUMBER_BOOL
                                                : NUMBER_REAL;
        buffer->type = known[i].type;
    }
}

/* Gives DLPack's code for a format of the module `struct`, or -1. */
static int code_of(const char *format)
{
    if (*format && strchr(PY_LITTLE_ENDIAN ? "@=<" : "@=>!", *format))
        format++;
    bool is_complex = *format == 'Z';
    format += is_complex;
    if (!format[0] || format[1])
        return -1;
    if (strchr("efd", *format))
        return is_complex ? DLPACK_COMPLEX : DLPACK_FLOAT;
    if (strchr("bhilqn", *format))
        return DLPACK_INT;
    if (strchr("BHILQN", *format))
        return DLPACK_UINT;
    return *format == '?' ? DLPACK_BOOL : -1;
}

/* The names of a record's fields stand between colons. */
static bool holds_objects(const char *format)
{
    for (bool in_name = false; *format; format++) {
        in_name ^= *format == ':';
        if (*format == 'O' && !in_name)
            return true;
    }
    return false;
}

/* ---- Taking ---- */

static bool refuse(PyObject *kind, const char *cause)
{
    PyErr_SetString(kind, cause);
    return false;
}

static bool take_view(struct buffer *buffer, PyObject *object, enum buffer_use use)
{
    Py_buffer *view = &buffer->view;
    if (PyObject_GetBuffer(object, view, use & BUFFER_WRITE ? PyBUF_RECORDS : PyBUF_RECORDS_RO) < 0)
        return false;
    if (view->format && holds_objects(view->format))
        return refuse(PyExc_TypeError, "an array of Python objects holds addresses; use the _pyobj methods");
    if (use & BUFFER_TYPED)
        set_type(buffer, code_of(view->format ? view->format : "B"), (size_t)view->itemsize);
    struct shape shape;
    shape_begin(&shape, (size_t)(view->strides ? view->itemsize : view->len));
    for (int i = view->ndim - 1; view->strides && i >= 0; i--)
        shape_add(&shape, (size_t)view->shape[i], view->strides[i]);
    return lay_out(buffer, view->buf, &shape);
}

/* DLPack tells a consumer to ask again without a version, if the producer does not know that argument. */
static PyObject *export_tensor(PyObject *object)
{
    if (PyCapsule_CheckExact(object))
        return Py_NewRef(object);
    PyObject *export = PyObject_GetAttrString(object, "__dlpack__");
    if (!export) {
        PyErr_Clear();
        return PyErr_Format(
            PyExc_TypeError, "a buffer or a DLPack tensor is needed, not %S; %s", Py_TYPE(object),
            PyUnicode_Check(object) ? "encode the text" : "the _pyobj methods take any object");
    }
    PyObject *none = PyTuple_New(0);
    PyObject *version = Py_BuildValue("{s(ii)}", "max_version", DLPACK_MAJOR, 0);
    PyObject *capsule = none && version ? PyObject_Call(export, none, version) : NULL;
    if (!capsule && PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Clear();
        capsule = PyObject_CallNoArgs(export);
    }
    Py_XDECREF(version);
    Py_XDECREF(none);
    Py_DECREF(export);
    return capsule;
}

static const struct dlpack_tensor *open_capsule(PyObject *capsule, enum buffer_use use)
{
    if (!PyCapsule_IsValid(capsule, DLPACK_CAPSULE))
        return PyCapsule_GetPointer(capsule, DLPACK_UNVERSIONED_CAPSULE);
    const struct dlpack_versioned *managed = PyCapsule_GetPointer(capsule, DLPACK_CAPSULE);
    if (managed->major != DLPACK_MAJOR)
        refuse(PyExc_BufferError, "the tensor has an unknown version of DLPack");
    else if (use & BUFFER_WRITE && managed->flags & (DLPACK_READ_ONLY | DLPACK_IS_COPY))
        refuse(PyExc_BufferError, "the tensor is not writable");
    else
        return &managed->tensor;
    return NULL;
}

/* The capsule is held and not consumed, so its own destructor lets go of the tensor. */
static bool take_tensor(struct buffer *buffer, PyObject *object, enum buffer_use use)
{
    buffer->capsule = export_tensor(object);
    const struct dlpack_tensor *tensor = buffer->capsule ? open_capsule(buffer->capsule, use) : NULL;
    if (!tensor)
        return false;
    int device = tensor->device_type;
    if (device != DLPACK_CPU && device != DLPACK_CUDA_HOST && device != DLPACK_ROCM_HOST)
        return refuse(PyExc_BufferError, "the tensor is in a device's memory; copy it to the CPU");
    if (tensor->dimensions > DIMENSIONS_MAX || tensor->bits * tensor->lanes % CHAR_BIT)
        return refuse(PyExc_BufferError, "the tensor has over 64 dimensions, or items of less than a byte");
    size_t item_size = (size_t)tensor->bits * tensor->lanes / CHAR_BIT;
    set_type(buffer, tensor->lanes == 1 ? tensor->code : -1, item_size);
    struct shape shape;
    shape_begin(&shape, item_size);
    for (int i = tensor->dimensions - 1; i >= 0; i--)
        shape_add(&shape, (size_t)tensor->shape[i],
                  (ptrdiff_t)(tensor->strides ? (size_t)tensor->strides[i] * item_size
                                              : shape.dimensions[0].extent));
    return lay_out(buffer, tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL, &shape);
}

bool buffer_take(struct buffer *buffer, PyObject *object, enum buffer_use use)
{
    buffer->writable = use & BUFFER_WRITE;
    return PyObject_CheckBuffer(object) ? take_view(buffer, object, use) : take_tensor(buffer, object, use);
}

void buffer_release(struct buffer *buffer)
{
    if (buffer->layout.pieces || buffer->staged) {
        free((void *)buffer->layout.pieces);
        free(buffer->staged);
        buffer->layout.pieces = NULL;
        buffer->staged = NULL;
    }
    if (buffer->view.obj)
        PyBuffer_Release(&buffer->view);
    Py_CLEAR(buffer->capsule);
}

/* ---- Copying ---- */

static struct iovec piece_of(const rh_layout *layout, size_t index, size_t most)
{
    struct iovec piece = layout->pieces
                             ? layout->pieces[index]
                             : (struct iovec){(char *)layout->base + index * layout->stride, layout->length};
    piece.iov_len = Py_MIN(piece.iov_len, most);
    return piece;
}

void buffer_read(const struct buffer *buffer, char *to, size_t length)
{
    for (size_t index = 0, done = 0; done < length; index++) {
        struct iovec piece = piece_of(&buffer->layout, index, length - done);
        memcpy(to + done, piece.iov_base, piece.iov_len);
        done += piece.iov_len;
    }
}

void buffer_write(const struct buffer *buffer, const char *from, size_t length)
{
    for (size_t index = 0, done = 0; done < length; index++) {
        struct iovec piece = piece_of(&buffer->layout, index, length - done);
        memcpy(piece.iov_base, from + done, piece.iov_len);
        done += piece.iov_len;
    }
}

bool buffer_stage(struct buffer *buffer)
{
    if (buffer_is_contiguous(buffer))
        return true;
    buffer->staged = malloc(buffer->length);
    if (!buffer->staged)
        return PyErr_NoMemory();
    buffer_read(buffer, buffer->staged, buffer->length);
    return true;
}
