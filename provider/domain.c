#include "domain.h"

#include "av.h"
#include "cq.h"
#include "ep.h"
#include "info.h"
#include "mr.h"
#include "transfer.h"

#include <rdma/providers/fi_log.h>
#include <stdio.h>
#include <stdlib.h>

/* The sends have had their completions, or were injected, so the entry has no context. Open MPI crashes on
 * such an entry, sooner than the log's thread can say why. */
static void report_loss(struct ep *ep, const rh_event *event)
{
    if (!ep->tx.cq)
        return;
    const char *diagnosis = event->message;
    rh_error cause;
    if (rh_peer_status(ep->rh, event->peer, &cause) != RH_OK)
        fprintf(stderr, PROVIDER_NAME ": %s: %s\n", diagnosis, cause.message);
    rh_result result = {.status = event->status};
    snprintf(result.message, sizeof result.message, "%s", diagnosis);
    domain_lock(ep->domain);
    struct operation *operation = operation_begin(ep, &ep->tx, FI_SEND, NULL);
    if (operation)
        operation_finish(operation, &result);
    else
        FI_WARN(&provider, FI_LOG_CQ, "out of memory for an error entry: %s\n", diagnosis);
    domain_unlock(ep->domain);
}

/* Reading events makes progress as a poll does, but only a poll clears the context's descriptor. */
static void progress_ep(struct ep *ep)
{
    for (rh_event event; rh_event_read(ep->rh, 0, &event) == RH_OK;)
        if (event.kind == RH_EVENT_MESSAGES_LOST)
            report_loss(ep, &event);
    if (ep->domain->has_waitable_cq)
        rh_poll(ep->rh, 0);
}

void domain_progress(struct domain *domain)
{
    struct ep *ep;
    pthread_rwlock_rdlock(&domain->eps_lock);
    LIST_FOREACH (ep, &domain->eps, node)
        progress_ep(ep);
    pthread_rwlock_unlock(&domain->eps_lock);
}

static int domain_close(struct fid *fid)
{
    struct domain *domain = container_of(fid, struct domain, fid.fid);
    if (domain->refcount)
        return -FI_EBUSY;
    operation_free_all(domain);
    pthread_rwlock_destroy(&domain->eps_lock);
    pthread_mutex_destroy(&domain->lock);
    domain->fabric->refcount--;
    free(domain);
    return 0;
}

static int domain_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
    (void)fid;
    if (other->fclass != FI_CLASS_EQ)
        return -FI_EINVAL;
    return flags & FI_REG_MR ? -FI_ENOSYS : 0;
}

static struct fi_ops fid_ops = FID_OPS(domain_close, domain_bind, UNSUPPORTED);

static struct fi_ops_domain domain_ops = {
    .size = sizeof domain_ops,
    .av_open = av_open,
    .cq_open = cq_open,
    .endpoint = ep_open,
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
        .fid = {{FI_CLASS_DOMAIN, context, &fid_ops}, &domain_ops, &mr_ops},
        .fabric = container_of(fabric, struct fabric, fid),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .eps_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP, /* Pollers would starve a writer. */
        .free_list = TAILQ_HEAD_INITIALIZER(domain->free_list),
    };
    domain->fabric->refcount++;
    *fid = &domain->fid;
    return 0;
}
