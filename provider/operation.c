#include "operation.h"

#include "queue.h"

#include <stdlib.h>

struct operation *operation_begin(struct endpoint *endpoint, struct side *side, uint64_t kind, void *context)
{
    struct operation *operation = TAILQ_FIRST(&endpoint->domain->spare);
    if (operation)
        TAILQ_REMOVE(&endpoint->domain->spare, operation, node);
    else if (!(operation = malloc(sizeof *operation)))
        return NULL;
    *operation = (struct operation){
        .endpoint = endpoint,
        .side = side,
        .wanted = true,
        .entry = {.op_context = context, .flags = kind},
        .source = FI_ADDR_NOTAVAIL,
    };
    TAILQ_INSERT_TAIL(&endpoint->under_way, operation, node);
    side->under_way++;
    return operation;
}

static void detach(struct operation *operation)
{
    TAILQ_REMOVE(&operation->endpoint->under_way, operation, node);
    operation->side->under_way--;
}

void operation_drop(struct operation *operation)
{
    detach(operation);
    operation_recycle(operation->endpoint->domain, operation);
}

static void describe_arrival(struct operation *operation, const rh_result *result)
{
    struct endpoint *endpoint = operation->endpoint;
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
    operation->source = peers_address(&endpoint->peers, endpoint->rh, endpoint->vector, result->peer);
}

void operation_finish(struct operation *operation, const rh_result *result)
{
    struct endpoint *endpoint = operation->endpoint;
    if (endpoint->state == ENDPOINT_CLOSING || (result->status == RH_OK && !operation->wanted)) {
        operation_drop(operation);
        return;
    }
    if (operation->side == &endpoint->receive && (result->status == RH_OK || result->status == RH_TRUNCATED))
        describe_arrival(operation, result);
    else
        operation->entry.len = 0;
    operation->status = result->status;
    if (result->status != RH_OK && *result->message)
        operation->diagnosis = strdup(result->message);
    detach(operation);
    queue_add(operation->side->queue, operation);
}

void operation_on_result(rh_context *rh, const rh_result *result)
{
    (void)rh;
    struct operation *operation = result->user;
    struct domain *domain = operation->endpoint->domain;
    domain_lock(domain);
    operation_finish(operation, result);
    domain_unlock(domain);
}

void operation_recycle(struct domain *domain, struct operation *operation)
{
    free(operation->copy);
    free(operation->diagnosis);
    TAILQ_INSERT_HEAD(&domain->spare, operation, node);
}

void operation_recycle_all(struct domain *domain, struct operations *operations)
{
    for (struct operation *operation = TAILQ_FIRST(operations), *next; operation; operation = next) {
        next = TAILQ_NEXT(operation, node);
        operation_recycle(domain, operation);
    }
    TAILQ_INIT(operations);
}

void operation_free_spares(struct domain *domain)
{
    for (struct operation *operation = TAILQ_FIRST(&domain->spare), *next; operation; operation = next) {
        next = TAILQ_NEXT(operation, node);
        free(operation);
    }
}
