/* The memory of a Python object that has the buffer protocol or DLPack. It stays valid from buffer_take() to
 * buffer_release(), whatever the program does with its references. Bytes count in row-major order. */
#pragma once

#include "errors.h"

enum buffer_use {
    BUFFER_READ = 0,
    BUFFER_WRITE = 1 << 0,
    BUFFER_TYPED = 1 << 1, /* without this, the last three fields may be unset */
};

enum number_kind { NUMBER_NONE, NUMBER_REAL, NUMBER_COMPLEX, NUMBER_BOOL };

/* All zeros is an empty one. */
struct buffer {
    Py_buffer view;
    PyObject *capsule; /* in place of the view */
    rh_layout layout;
    size_t length;
    char *staged; /* a contiguous stand-in, from malloc */
    bool writable;

    size_t item_size;
    enum number_kind number;
    rh_type type; /* of an item or its parts; RH_UINT8 if it is no number that Railhead knows */
};

/* False with an exception. The caller releases the buffer either way. */
bool buffer_take(struct buffer *buffer, PyObject *object, enum buffer_use use);
void buffer_release(struct buffer *buffer);

static inline bool buffer_is_contiguous(const struct buffer *buffer)
{
    return !buffer->layout.pieces && buffer->layout.count == 1;
}

/* Makes a contiguous copy unless the memory is contiguous. False with an exception. */
bool buffer_stage(struct buffer *buffer);

static inline void *buffer_start(const struct buffer *buffer)
{
    return buffer->staged ? buffer->staged : buffer->layout.base;
}

/* These copy the first `length` bytes. They run no Python code. */
void buffer_read(const struct buffer *buffer, char *to, size_t length);
void buffer_write(const struct buffer *buffer, const char *from, size_t length);
