/* A buffer holds one payload, in one of the three layouts that the library takes. */
#pragma once

#include <railhead.h>
#include <stdbool.h>

enum shape { SHAPE_BUFFER, SHAPE_STRIDED, SHAPE_IOVEC, SHAPES };

enum { BUFFER_PIECES = 5 };

struct buffer {
    rh_layout layout; /* This may point into the struct itself. */
    struct iovec pieces[BUFFER_PIECES];
    rh_request *request;
};

/* Lays out `length` bytes in `memory`, which must be twice as long unless the shape is SHAPE_BUFFER. */
void buffer_shape(struct buffer *buffer, enum shape shape, uint8_t *memory, size_t length);

/* Describes the same bytes as a peer addresses them, in the region that starts at `base`. */
rh_remote buffer_remote(const struct buffer *buffer, rh_key key, const uint8_t *base,
                        rh_extent extents[BUFFER_PIECES]);

/* Both work on the first `length` bytes. */
void buffer_fill(const struct buffer *buffer, const uint8_t *bytes, size_t length);
bool buffer_holds(const struct buffer *buffer, const uint8_t *bytes, size_t length);
