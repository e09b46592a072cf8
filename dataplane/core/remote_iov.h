/* The part of a put or get frame that says where in the region its bytes lie: nothing for one range, three
 * numbers for strided blocks, or a list of extents. Each frame is complete in itself, so the target keeps no
 * state for a transfer. */
#pragma once

#include "dataplane/core/layout.h"
#include "proto/frame.h"

/* A remote iov says where in a region a payload lies. This sets the frame's offset, iov_size and flags for
 * the bytes of `remote` from `position`. Returns how many of `length` one frame can describe. */
uint64_t remote_iov_plan(struct frame *frame, const struct layout *remote, uint64_t position,
                         uint64_t length);

/* Writes the frame->iov_size bytes that were planned. */
void remote_iov_encode(const struct frame *frame, const struct layout *remote, uint64_t position,
                       uint64_t length, uint8_t *to);

/* Makes the layout of `length` bytes in the memory from `base`; they start at `*position` in it. Gives
 * RH_PROTOCOL if the remote iov is malformed or goes beyond frame->end_offset, which the caller has
 * checked. */
rh_status remote_iov_decode(const struct frame *frame, const uint8_t *remote_iov, uint64_t length,
                            uint64_t base, struct pool *pool, struct layout *layout, uint64_t *position);

static inline bool remote_iov_is_within(uint64_t offset, uint64_t length, uint64_t end_offset)
{
    return offset <= end_offset && length <= end_offset - offset;
}
