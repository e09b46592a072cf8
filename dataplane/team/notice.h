/* Notices between the members of a team. They need no receive and no credit, so nothing that the program has
 * left unreceived can hold one up. The driver takes them as soon as they have come. */
#pragma once

#include "dataplane/core/endpoint.h"

struct notice {
    struct list node;
    struct endpoint *endpoint;
    size_t length;
    uint8_t bytes[];
};

/* Queues one, and returns where the caller must put its bytes. NULL if the peer is gone, perhaps only now. */
uint8_t *notice_queue(struct dataplane *dp, rh_peer peer, size_t length);

/* As for the other frames with a payload, in rx.c. */
bool notice_rx_begin(struct endpoint *endpoint, struct rx_frame *rx_frame);
void notice_rx_finish(struct rx_frame *rx_frame);

/* The oldest that has come, or NULL. The caller frees it. */
struct notice *notice_next(struct dataplane *dp);
void notice_free(struct notice *notice);
