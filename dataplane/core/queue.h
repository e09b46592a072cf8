/* Queues of completions: finished requests, in the order that they finished. */
#pragma once

#include "dataplane/core/request.h"

struct queue {
    struct list done;
    size_t expected; /* unfinished requests that will report here */
};

rh_status queue_create(struct dataplane *dp, rh_queue **handle);
rh_status queue_destroy(struct dataplane *dp, rh_queue *handle);
struct queue *queue_find(const struct dataplane *dp, const rh_queue *handle);

void queue_add(struct dataplane *dp, struct queue *queue, struct request *request);

/* `results` may be NULL, to drop them. Returns how many it took. */
size_t queue_read(struct dataplane *dp, struct queue *queue, rh_result *results, size_t capacity);
