#include "dataplane/loss.h"

/* A buffer with an owner is of a send that is still under way, and a notification right behind its put fails
 * with that. */
static size_t count_in_tx_buffers(const struct list *buffers, const struct rail *rail)
{
    size_t count = 0;
    list_for_each (buffer, buffers, struct tx_buffer, node) {
        size_t acknowledged = rail_acknowledged_in(rail, buffer);
        struct frame frame;
        for (size_t at = buffer->start; at < buffer->used; at += (size_t)frame.iov_size + frame.length) {
            at += (size_t)frame_decode(&frame, buffer->bytes + at, buffer->used - at);
            if (acknowledged)
                acknowledged -= frame_is_counted(&frame);
            else
                count += frame.kind == FRAME_MESSAGE && !(frame.flags & (FRAME_AFTER_PUT | FRAME_OF_TEAM)) &&
                         !buffer->owner;
        }
    }
    return count;
}

size_t loss_count_messages(const struct endpoint *endpoint)
{
    size_t count = count_in_tx_buffers(&endpoint->rails.parked, NULL) +
                   count_in_tx_buffers(&endpoint->rails.resend, NULL);
    list_for_each (rail, &endpoint->rails.all, struct rail, node)
        count += count_in_tx_buffers(&rail->kept, rail);
    list_for_each (request, &endpoint->moving, struct request, in_endpoint)
        count += request->kind == REQUEST_SEND && request->report == REPORT_TO_NOBODY &&
                 !(request->flags & REQUEST_OF_TEAM);
    return count;
}
