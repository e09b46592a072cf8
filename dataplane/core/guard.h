/* Copies to and from memory that can fault, such as a mapped file that somebody may cut short.
 *
 * Touching such memory would end the process with SIGBUS, and giving it to a link would break the rail in
 * mid-frame. So its layout is marked as guarded, no link ever sees it, and the kernel makes each copy, which
 * turns a fault into an error. Ordinary memory is copied as ever. */
#pragma once

#include "dataplane/dataplane.h"

/* Up to this length an operation's own buffer is simply copied: asking about it would cost more than that. */
enum { GUARD_THRESHOLD = 16 << 10 };

/* Guards an operation's own buffer if it needs that, before `length` bytes go into it or out of it. */
static inline void guard_buffer(struct dataplane *dp, struct layout *buffer, uint64_t length, unsigned rights)
{
    if (MIN(length, buffer->total) > GUARD_THRESHOLD)
        buffer->guarded |= dp->callbacks.buffer_can_fault(dp->callbacks.user, buffer, rights);
}

/* As layout_read() and layout_write(). False after a fault, when a part may have been copied. */
bool guard_read(const struct layout *layout, uint64_t position, void *to, size_t length);
bool guard_write(const struct layout *layout, uint64_t position, const void *from, size_t length);

/* Whether the aligned word can be changed now. The kernel cannot make the change itself. */
bool guard_probe_word(void *word);
