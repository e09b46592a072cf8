/* Handlers by tag. Their messages wait in each endpoint, in order, until the driver takes them one by one and
 * calls the handler, which it does without any lock. */
#pragma once

#include "dataplane/tag/unexpected.h"

struct handler {
    rh_handler_fn *function; /* NULL while it is being removed */
    void *user;
    uint64_t tag;
};

/* One call for the driver to make, between handler_next() and handler_done(). */
struct handler_call {
    struct handler handler;
    rh_message message;
    struct unexpected *whole;
    uint8_t
        start[RH_HEADER_MAX]; /* a copy, since the handler may use up its claim and still read message.data */
};

rh_status handler_set(struct dataplane *dp, uint64_t tag, rh_handler_fn *function, void *user);

static inline struct handler *handler_find(const struct dataplane *dp, uint64_t tag)
{
    return dp->tag.handlers.count ? map_get(&dp->tag.handlers, map_key(tag, 0)) : NULL;
}

void handler_queue(struct unexpected *unexpected);

/* False if no message is ready. */
bool handler_next(struct dataplane *dp, struct handler_call *call);
void handler_done(struct dataplane *dp, struct handler_call *call);

/* Has handler_next() look at this endpoint again. */
void handler_resume(struct endpoint *endpoint);

/* For operation_finish(). */
void handler_end_pull(struct request *request);
