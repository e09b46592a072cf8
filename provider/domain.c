#include "domain.h"

#include "endpoint.h"
#include "info.h"
#include "operation.h"
#include "queue.h"
#include "region.h"
#include "transfer.h"
#include "vector.h"

#include <rdma/providers/fi_log.h>
#include <stdio.h>
#include <stdlib.h>

/* The sends have had their completions, or were injected, so the entry has no context. Open MPI crashes on
 * such an entry, sooner than the log's thread can say why. */
static void report_loss(struct endpoint *endpoint, const rh_event *event)
{
    if (!endpoint->transmit.queue)
        return;
    const char *diagnosis = event->message;
    rh_error cause;
    if (rh_peer_status(endpoint->rh, event->peer, &cause) != RH_OK)
        fprintf(stderr, PROVIDER_NAME ": %s: %s\n", diagnosis, cause.message);
    rh_result result = {.status = event->status};
    snprintf(result.message, sizeof result.message, "%s", diagnosis);
    domain_lock(endpoint->domain);
    struct operation *operation = operation_begin(endpoint, &endpoint->transmit, FI_SEND, NULL);
    if (operation)
        operation_finish(operation, &result);
    else
        FI_WARN(&provider, FI_LOG_CQ, "out of memory for an error entry: %s\n", diagnosis);
    domain_unlock(endpoint->domain);
}

/* Looking for an event drives the context as a poll does, but only a poll puts its descriptor to rest. */
static void drive(struct endpoint *endpoint)
{
    for (rh_event event; rh_event_read(endpoint->rh, 0, &event) == RH_OK;)
        if (event.kind == RH_EVENT_MESSAGES_LOST)
            report_loss(endpoint, &event);
    if (endpoint->domain->watched)
        rh_poll(endpoint->rh, 0);
}

void domain_progress(struct domain *domain)
{
    struct endpoint *endpoint;
    pthread_rwlock_rdlock(&domain->roster);
    LIST_FOREACH (endpoint, &domain->endpoints, node)
        drive(endpoint);
    pthread_rwlock_unlock(&domain->roster);
}

static int close_domain(struct fid *fid)
{
    struct domain *domain = container_of(fid, struct domain, fid.fid);
    if (domain->users)
        return -FI_EBUSY;
    operation_free_spares(domain);
    pthread_rwlock_destroy(&domain->roster);
    pthread_mutex_destroy(&domain->lock);
    domain->fabric->users--;
    free(domain);
    return 0;
}

static int bind_domain(struct fid *fid, struct fid *other, uint64_t flags)
{
    (void)fid;
    if (other->fclass != FI_CLASS_EQ)
        return -FI_EINVAL;
    return flags & FI_REG_MR ? -FI_ENOSYS : 0;
}

static struct fi_ops fid_ops = FID_OPS(close_domain, bind_domain, UNSUPPORTED);

static struct fi_ops_domain domain_ops = {
    .size = sizeof domain_ops,
    .av_open = vector_open,
    .cq_open = queue_open,
    .endpoint = endpoint_open,
    .scalable_ep = UNSUPPORTED,
    .cntr_open = UNSUPPORTED,
    .poll_open = UNSUPPORTED,
    .stx_ctx = UNSUPPORTED,
    .srx_ctx = UNSUPPORTED,
    .query_atomic = atomic_query,
    .query_collective = UNSUPPORTED,
    .endpoint2 = UNSUPPORTED,
};

int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **fid, void *context)
{
    if (!info || !info_fits(info))
        return -FI_EINVAL;
    struct domain *domain = malloc(sizeof *domain);
    if (!domain)
        return -FI_ENOMEM;
    *domain = (struct domain){
        .fid = {{FI_CLASS_DOMAIN, context, &fid_ops}, &domain_ops, &region_ops},
        .fabric = container_of(fabric, struct fabric, fid),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .roster = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP, /* pollers never pause */
        .spare = TAILQ_HEAD_INITIALIZER(domain->spare),
    };
    domain->fabric->users++;
    *fid = &domain->fid;
    return 0;
}
