#include "dataplane/core/queue.h"

#include "dataplane/core/handle.h"

#include <stdlib.h>

rh_status queue_create(struct dataplane *dp, rh_queue **handle)
{
    struct queue *queue = calloc(1, sizeof *queue);
    *handle = queue ? handle_open(dp, HANDLE_QUEUE, queue) : NULL;
    if (!*handle) {
        free(queue);
        return RH_NO_MEMORY;
    }
    list_init(&queue->done);
    return RH_OK;
}

rh_status queue_destroy(struct dataplane *dp, rh_queue *handle)
{
    struct queue *queue = queue_find(dp, handle);
    if (!queue)
        return RH_INVALID;
    if (queue->expected)
        return RH_BUSY;
    queue_read(dp, queue, NULL, SIZE_MAX);
    free(handle_close(dp, HANDLE_QUEUE, handle));
    dp->event_seq++;
    return RH_OK;
}

struct queue *queue_find(const struct dataplane *dp, const rh_queue *handle)
{
    return handle_find(dp, HANDLE_QUEUE, handle);
}

NOINLINE void queue_add(struct dataplane *dp, struct queue *queue, struct request *request)
{
    queue->expected--;
    list_append(&queue->done, &request->node);
    dp->queued_count++;
}

size_t queue_read(struct dataplane *dp, struct queue *queue, rh_result *results, size_t capacity)
{
    size_t count = 0;
    for (; count < capacity && !list_empty(&queue->done); count++)
        request_reap(dp, list_pop(&queue->done, struct request, node), results ? &results[count] : NULL);
    dp->queued_count -= count;
    return count;
}
