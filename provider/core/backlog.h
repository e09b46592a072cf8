/* A backlog holds the operations that cannot start yet, in their order. Transmissions to one address wait
 * behind a fence, and untagged receives behind a multi-receive buffer. The domain's lock guards it. */
#pragma once

#include "domain.h"

struct ep;

struct backlog {
    struct operations operations;
    LIST_ENTRY(backlog) node; /* It is in its endpoint's list unless it is empty. */
};

static inline void backlog_init(struct backlog *backlog)
{
    TAILQ_INIT(&backlog->operations);
}

static inline bool backlog_is_empty(const struct backlog *backlog)
{
    return TAILQ_EMPTY(&backlog->operations);
}

/* The operation must have its transfer saved. */
void backlog_append(struct backlog *backlog, struct operation *operation);
void backlog_prepend(struct backlog *backlog, struct operation *operation);
void backlog_remove(struct operation *operation);

/* Starts the endpoint's operations whose turn has come. */
void backlog_resume(struct ep *ep);
