/* A completion queue that several queue pairs share, and its place in the poll set. A spinning caller polls
 * it, and a sleeping one waits on its completion channel. It has room for all that its members can have
 * posted, so it never overflows. The driver's lock guards these calls. */
#pragma once

#include "dataplane/link/poller.h"
#include "dataplane/link/rdma/device.h"

enum { MEMBER_COMPLETIONS = 128 }; /* the most work requests that one member has posted at once */

struct completion_queue;

struct completion_member {
    /* It only takes note, since it may run inside any call on any link of the queue. `work` is the low byte
     * of the work request's id. */
    void (*completed)(struct completion_member *member, uint8_t work, const struct ibv_wc *completion);

    /* This follows, from the poller, and may call the data plane. */
    void (*visit)(struct completion_member *member);

    /* Set on joining. */
    struct completion_queue *queue;
    struct ibv_cq *cq;
    uint64_t work_id; /* with 0 in its low byte */
    struct list in_ready;
};

/* Finds room on the device, or makes another queue. Returns 0 or an errno value. */
int completion_queue_join(struct rdma_device *device, struct poller *poller,
                          struct completion_member *member);

/* The member's queue pair must have been destroyed. */
void completion_queue_leave(struct completion_member *member);

/* Hands out all the completions that there are now. */
void completion_queue_drain(struct completion_queue *queue);

/* Has the member visited at the next look. */
void completion_queue_mark_ready(struct completion_member *member);

/* Gives up the opener's hold on the device, and ends each of its queues once that has no member. */
void completion_queues_retire(struct rdma_device *device);
