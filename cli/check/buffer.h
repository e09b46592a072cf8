/* A buffer for one payload, in one of the three shapes that the library takes. */
#pragma once

#include <railhead.h>
#include <stdbool.h>

enum shape { SHAPE_BUFFER, SHAPE_STRIDED, SHAPE_IOVEC, SHAPES };

enum { SLOT_PIECES = 5 };

struct slot {
    rh_layout layout; /* may point into this struct */
    struct iovec pieces[SLOT_PIECES];
    rh_request *request;
};

/* Lays out `length` bytes in `memory`, which has room for twice that unless the shape is a buffer. */
void slot_shape(struct slot *slot, enum shape shape, uint8_t *memory, size_t length);

/* The same bytes as a peer addresses them, in the region that starts at `base`. */
rh_remote slot_remote(const struct slot *slot, rh_key key, const uint8_t *base,
                      rh_extent extents[SLOT_PIECES]);

/* Both work on the first `length` bytes. */
void slot_fill(const struct slot *slot, const uint8_t *bytes, size_t length);
bool slot_holds(const struct slot *slot, const uint8_t *bytes, size_t length);
