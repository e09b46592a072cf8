#include "core/operation.h"

#include "core/cntr.h"
#include "core/cq.h"
#include "core/transfer.h"

#include <stdio.h>
#include <stdlib.h>

struct operation *operation_begin(struct ep *ep, struct direction *direction, uint64_t kind, void *context)
{
    struct operation *operation = TAILQ_FIRST(&ep->domain->free_list);
    if (operation)
        TAILQ_REMOVE(&ep->domain->free_list, operation, node);
    else if (!(operation = malloc(sizeof *operation)))
        return NULL;
    *operation = (struct operation){
        .ep = ep,
        .direction = direction,
        .cntr = ep_cntr(ep, kind),
        .wanted = true,
        .entry = {.op_context = context, .flags = kind},
        .source = FI_ADDR_NOTAVAIL,
    };
    TAILQ_INSERT_TAIL(&ep->pending, operation, node);
    direction->pending++;
    return operation;
}

static void detach(struct operation *operation)
{
    TAILQ_REMOVE(&operation->ep->pending, operation, node);
    operation->direction->pending--;
    if (operation->target)
        operation->target->under_way--;
    if (operation->backlog)
        backlog_remove(operation);
    if (operation->ep->multi_recv == operation) {
        operation->ep->multi_recv = NULL;
        operation->ep->has_backlog = true;
    }
}

void operation_drop(struct operation *operation)
{
    detach(operation);
    operation_recycle(operation->ep->domain, operation);
}

static void fill_receive_entry(struct operation *operation, const rh_result *result)
{
    struct ep *ep = operation->ep;
    struct fi_cq_tagged_entry *entry = &operation->entry;
    if (result->status == RH_TRUNCATED)
        operation->overflow = result->length - entry->len;
    else
        entry->len = result->length;
    if (entry->flags & FI_TAGGED)
        entry->tag = result->tag & TAG_BITS;
    if (result->tag & TAG_HAS_DATA)
        entry->flags |= FI_REMOTE_CQ_DATA;
    entry->data = result->immediate;
    operation->source = peers_address(&ep->peers, ep->rh, ep->av, result->peer);
}

/* The entry says all about these, and programs read them without preparing for error data. */
static bool is_routine(rh_status status)
{
    return status == RH_OK || status == RH_NOT_FOUND || status == RH_CANCELLED;
}

void operation_finish(struct operation *operation, const rh_result *result)
{
    struct ep *ep = operation->ep;
    if (operation->cntr && ep->state != EP_CLOSING)
        cntr_count(operation->cntr, result->status == RH_OK);
    if (ep->state == EP_CLOSING || !operation->direction->cq ||
        (result->status == RH_OK && !operation->wanted)) {
        operation_drop(operation);
        return;
    }
    if (operation->direction == &ep->rx && (result->status == RH_OK || result->status == RH_TRUNCATED))
        fill_receive_entry(operation, result);
    else
        operation->entry.len = 0;
    operation->status = result->status;
    if (!is_routine(result->status) && *result->message)
        operation->diagnosis = strdup(result->message);
    detach(operation);
    cq_write(operation->direction->cq, operation);
}

void operation_fail(struct operation *operation, rh_status status, const char *diagnosis)
{
    rh_result result = {.status = status};
    snprintf(result.message, sizeof result.message, "%s", diagnosis);
    operation_finish(operation, &result);
}

void operation_cancel(struct operation *operation)
{
    if (operation->saved)
        operation->saved->flags &= ~FI_MULTI_RECV; /* A message that has matched is the buffer's last. */
    if (operation->backlog)
        operation_fail(operation, RH_CANCELLED, "");
    else
        rh_cancel(operation->ep->rh, operation->request);
}

void operation_recycle(struct domain *domain, struct operation *operation)
{
    free(operation->saved);
    free(operation->copy);
    free(operation->diagnosis);
    TAILQ_INSERT_HEAD(&domain->free_list, operation, node);
}

void operation_recycle_all(struct domain *domain, struct operations *operations)
{
    for (struct operation *operation = TAILQ_FIRST(operations), *next; operation; operation = next) {
        next = TAILQ_NEXT(operation, node);
        operation_recycle(domain, operation);
    }
    TAILQ_INIT(operations);
}

void operation_free_all(struct domain *domain)
{
    for (struct operation *operation = TAILQ_FIRST(&domain->free_list), *next; operation; operation = next) {
        next = TAILQ_NEXT(operation, node);
        free(operation);
    }
}
