#include "dataplane/team/notice.h"

#include "dataplane/rail/tx.h"

uint8_t *notice_queue(struct dataplane *dp, rh_peer peer, size_t length)
{
    rh_status status;
    struct endpoint *endpoint = endpoint_open_for(dp, peer, &status);
    if (!endpoint)
        return NULL;
    uint8_t *bytes = tx_copy(endpoint, &(struct frame){.kind = FRAME_NOTICE, .length = (uint32_t)length});
    if (!bytes) {
        endpoint_fail_no_memory(endpoint);
        return NULL;
    }
    endpoint->team.used = true;
    endpoint->rma.unflushed = true;
    endpoint_arm_timer(endpoint);
    tx_schedule(endpoint);
    return bytes;
}

bool notice_rx_begin(struct endpoint *endpoint, struct rx_frame *rx_frame)
{
    size_t length = rx_frame->frame.length;
    struct notice *notice = pool_take(&endpoint->dp->pool, sizeof *notice + length);
    if (!notice) {
        endpoint_fail_no_memory(endpoint);
        return false;
    }
    notice->endpoint = endpoint;
    notice->length = length;
    rx_frame->notice = notice;
    rx_frame->own = layout_buffer(notice->bytes, length);
    rx_frame->memory = &rx_frame->own;
    rx_frame->position = 0;
    rx_frame->room = length;
    return true;
}

void notice_rx_finish(struct rx_frame *rx_frame)
{
    struct dataplane *dp = rx_frame->notice->endpoint->dp;
    list_append(&dp->team.notices, &rx_frame->notice->node);
    dp->team.due = true;
}

struct notice *notice_next(struct dataplane *dp)
{
    return list_pop(&dp->team.notices, struct notice, node);
}

void notice_free(struct notice *notice)
{
    pool_give(&notice->endpoint->dp->pool, notice, sizeof *notice + notice->length);
}
