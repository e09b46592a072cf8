#include "core/backlog.h"

#include "core/transfer.h"

static void enter(struct backlog *backlog, struct operation *operation)
{
    if (backlog_is_empty(backlog))
        LIST_INSERT_HEAD(&operation->ep->backlogs, backlog, node);
    operation->backlog = backlog;
    operation->ep->has_backlog = true;
}

void backlog_append(struct backlog *backlog, struct operation *operation)
{
    enter(backlog, operation);
    TAILQ_INSERT_TAIL(&backlog->operations, operation, backlog_node);
}

void backlog_prepend(struct backlog *backlog, struct operation *operation)
{
    enter(backlog, operation);
    TAILQ_INSERT_HEAD(&backlog->operations, operation, backlog_node);
}

void backlog_remove(struct operation *operation)
{
    struct backlog *backlog = operation->backlog;
    TAILQ_REMOVE(&backlog->operations, operation, backlog_node);
    operation->backlog = NULL;
    if (backlog_is_empty(backlog))
        LIST_REMOVE(backlog, node);
}

/* Programs keep several multi-receive buffers posted, which must not cost every poll a look. */
static void resume(const struct ep *ep, struct backlog *backlog)
{
    for (struct operation *first; (first = TAILQ_FIRST(&backlog->operations));) {
        if (backlog == &ep->untagged_receives && ep->multi_recv)
            return;
        backlog_remove(first);
        if (!transfer_resume(first)) {
            backlog_prepend(backlog, first);
            return;
        }
    }
}

void backlog_resume(struct ep *ep)
{
    ep->has_backlog = false;
    for (struct backlog *backlog = LIST_FIRST(&ep->backlogs), *next; backlog; backlog = next) {
        next = LIST_NEXT(backlog, node);
        resume(ep, backlog);
    }
    notification_listen(ep);
}
