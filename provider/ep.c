#include "ep.h"

#include "context.h"
#include "core/cntr.h"
#include "core/cq.h"
#include "core/transfer.h"
#include "info.h"
#include "mr.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>
#include <stdlib.h>

/* libfabric's own providers start with this. */
enum { MIN_MULTI_RECV = 16384 };

static struct ep *ep_of_fid(struct fid *fid)
{
    return container_of(fid, struct ep, fid.fid);
}

/* ---- Setting up ---- */

static void bind_direction(struct direction *direction, struct cq *cq, uint64_t flags)
{
    direction->cq = cq;
    direction->selective = flags & FI_SELECTIVE_COMPLETION;
    cq->refcount++;
}

static int bind_cq(struct ep *ep, struct cq *cq, uint64_t flags)
{
    if (flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION) || !(flags & (FI_TRANSMIT | FI_RECV)))
        return -FI_EBADFLAGS;
    if (cq->domain != ep->domain || (flags & FI_TRANSMIT && ep->tx.cq) || (flags & FI_RECV && ep->rx.cq))
        return -FI_EINVAL;
    if (flags & FI_TRANSMIT)
        bind_direction(&ep->tx, cq, flags);
    if (flags & FI_RECV)
        bind_direction(&ep->rx, cq, flags);
    return 0;
}

/* Counting peers' accesses would take FI_RMA_EVENT. */
static int bind_cntr(struct ep *ep, struct cntr *cntr, uint64_t flags)
{
    static const uint64_t ways[] = {
        [CNTR_SEND] = FI_SEND, [CNTR_RECV] = FI_RECV, [CNTR_READ] = FI_READ, [CNTR_WRITE] = FI_WRITE};
    if (!flags || flags & ~(FI_SEND | FI_RECV | FI_READ | FI_WRITE))
        return -FI_EBADFLAGS;
    for (size_t i = 0; i < CNTR_WAYS; i++)
        if (cntr->domain != ep->domain || (flags & ways[i] && ep->cntrs[i]))
            return -FI_EINVAL;
    for (size_t i = 0; i < CNTR_WAYS; i++) {
        if (flags & ways[i]) {
            ep->cntrs[i] = cntr;
            cntr->refcount++;
        }
    }
    return 0;
}

static int bind_av(struct ep *ep, struct av *av)
{
    if (av->domain != ep->domain || ep->av)
        return -FI_EINVAL;
    ep->av = av;
    av->refcount++;
    return 0;
}

static int ep_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
    struct ep *ep = ep_of_fid(fid);
    int error = other->fclass == FI_CLASS_EQ ? 0 : -FI_EINVAL;
    domain_lock(ep->domain);
    if (ep->state != EP_NEW)
        error = -FI_EOPBADSTATE;
    else if (other->fclass == FI_CLASS_CQ)
        error = bind_cq(ep, container_of(other, struct cq, fid.fid), flags);
    else if (other->fclass == FI_CLASS_CNTR)
        error = bind_cntr(ep, container_of(other, struct cntr, fid.fid), flags);
    else if (other->fclass == FI_CLASS_AV)
        error = bind_av(ep, container_of(other, struct av, fid.fid));
    domain_unlock(ep->domain);
    return error;
}

static int ep_enable(struct ep *ep)
{
    if (!ep->av)
        return -FI_ENOAV;
    if (!ep->tx.cq && !ep->rx.cq && !ep->cntrs[CNTR_SEND] && !ep->cntrs[CNTR_RECV] &&
        ep->caps & (FI_SEND | FI_RECV))
        return -FI_ENOCQ;
    ep->state = EP_ENABLED;
    notification_listen(ep);
    if (ep->caps & FI_TAGGED)
        context_announce(&ep->name);
    return 0;
}

static int access_flags(struct ep *ep, int command, uint64_t *flags)
{
    uint64_t which = *flags & (FI_TRANSMIT | FI_RECV);
    if (which != FI_TRANSMIT && which != FI_RECV)
        return -FI_EINVAL;
    struct direction *direction = which == FI_TRANSMIT ? &ep->tx : &ep->rx;
    if (command == FI_GETOPSFLAG)
        *flags = direction->flags;
    else if (*flags & ~which & ~(which == FI_TRANSMIT ? INFO_TX_FLAGS : INFO_RX_FLAGS))
        return -FI_EBADFLAGS;
    else
        direction->flags = *flags & ~which;
    return 0;
}

static int ep_control(struct fid *fid, int command, void *argument)
{
    struct ep *ep = ep_of_fid(fid);
    int error = -FI_ENOSYS;
    domain_lock(ep->domain);
    if (command == FI_ENABLE)
        error = ep_enable(ep);
    else if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
        error = access_flags(ep, command, argument);
    domain_unlock(ep->domain);
    return error;
}

static int ep_getname(struct fid *fid, void *name, size_t *capacity)
{
    const struct ep *ep = ep_of_fid(fid);
    union address address;
    size_t size = address_from_name(ep->domain->address_format, &ep->name, &address);
    return !size ? -FI_EADDRNOTAVAIL : provider_copy_out(name, capacity, &address, size) ? 0 : -FI_ETOOSMALL;
}

static int ep_getopt(struct fid *fid, int level, int option, void *value, size_t *size)
{
    struct ep *ep = ep_of_fid(fid);
    if (level != FI_OPT_ENDPOINT || option != FI_OPT_MIN_MULTI_RECV)
        return -FI_ENOPROTOOPT;
    domain_lock(ep->domain);
    bool fits = provider_copy_out(value, size, &ep->min_multi_recv, sizeof ep->min_multi_recv);
    domain_unlock(ep->domain);
    return fits ? 0 : -FI_ETOOSMALL;
}

static int ep_setopt(struct fid *fid, int level, int option, const void *value, size_t size)
{
    struct ep *ep = ep_of_fid(fid);
    if (level != FI_OPT_ENDPOINT || option != FI_OPT_MIN_MULTI_RECV)
        return -FI_ENOPROTOOPT;
    if (size != sizeof ep->min_multi_recv)
        return -FI_EINVAL;
    domain_lock(ep->domain);
    memcpy(&ep->min_multi_recv, value, size);
    domain_unlock(ep->domain);
    return 0;
}

static ssize_t ep_cancel(struct fid *fid, void *context)
{
    struct ep *ep = ep_of_fid(fid);
    struct operation *operation;
    domain_lock(ep->domain);
    TAILQ_FOREACH (operation, &ep->pending, node)
        if (operation->entry.op_context == context)
            break;
    if (operation && context)
        operation_cancel(operation);
    backlog_resume(ep);
    domain_unlock(ep->domain);
    return 0;
}

/* ---- Beginning and end ---- */

static int enter_domain(struct ep *ep)
{
    struct domain *domain = ep->domain;
    domain->refcount++;
    pthread_rwlock_wrlock(&domain->eps_lock);
    domain_lock(domain);
    LIST_INSERT_HEAD(&domain->eps, ep, node);
    int error = mr_register_all(ep);
    if (!error)
        error = waitset_watch_ep(ep);
    domain_unlock(domain);
    pthread_rwlock_unlock(&domain->eps_lock);
    return error;
}

/* A send that nothing has matched would hold up the close, and libfabric says to discard it. Injected data
 * has been promised to the peer, and stays, as do writes. */
static void leave_domain(struct ep *ep)
{
    struct domain *domain = ep->domain;
    pthread_rwlock_wrlock(&domain->eps_lock);
    domain_lock(domain);
    ep->state = EP_CLOSING;
    LIST_REMOVE(ep, node);
    mr_deregister_all(ep);
    waitset_unwatch_ep(ep);
    struct operation *operation;
    TAILQ_FOREACH (operation, &ep->pending, node)
        if (operation->request && !operation->copy && !(operation->entry.flags & FI_WRITE))
            rh_cancel(ep->rh, operation->request);
    domain_unlock(domain);
    pthread_rwlock_unlock(&domain->eps_lock);
}

/* An inject has been promised to the peer even if it waits behind a fence. */
static bool holds_inject(struct ep *ep)
{
    bool found = false;
    const struct operation *operation;
    domain_lock(ep->domain);
    TAILQ_FOREACH (operation, &ep->pending, node)
        found |= operation->backlog && operation->saved->silent;
    domain_unlock(ep->domain);
    return found;
}

static int ep_close(struct fid *fid)
{
    struct ep *ep = ep_of_fid(fid);
    for (int64_t deadline = waitset_deadline(CONTEXT_CLOSE_TIMEOUT_MS);
         holds_inject(ep) && !waitset_has_passed(deadline);) {
        rh_poll(ep->rh, 1);
        domain_progress(ep->domain);
    }
    leave_domain(ep);
    context_close(ep->rh);
    domain_lock(ep->domain);
    operation_recycle_all(ep->domain, &ep->pending);
    domain_unlock(ep->domain);
    if (ep->tx.cq)
        ep->tx.cq->refcount--;
    if (ep->rx.cq)
        ep->rx.cq->refcount--;
    for (size_t i = 0; i < CNTR_WAYS; i++)
        if (ep->cntrs[i])
            ep->cntrs[i]->refcount--;
    if (ep->av)
        ep->av->refcount--;
    ep->domain->refcount--;
    peers_free(&ep->peers);
    free(ep);
    return 0;
}

static struct fi_ops fid_ops = FID_OPS(ep_close, ep_bind, ep_control);

static struct fi_ops_ep ep_ops = {
    sizeof ep_ops, ep_cancel, ep_getopt, ep_setopt, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED,
};

static struct fi_ops_cm cm_ops = {
    sizeof cm_ops, UNSUPPORTED, ep_getname,  UNSUPPORTED, UNSUPPORTED,
    UNSUPPORTED,   UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED,
};

static struct fi_ops_collective collective_ops = {
    sizeof collective_ops, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED,
    UNSUPPORTED,           UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED,
};

int ep_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **fid, void *context)
{
    if (!info || !info_fits(info))
        return -FI_EINVAL;
    struct ep *ep = malloc(sizeof *ep);
    if (!ep)
        return -FI_ENOMEM;
    *ep = (struct ep){
        .fid = {{FI_CLASS_EP, context, &fid_ops},
                &ep_ops,
                &cm_ops,
                &msg_ops,
                &rma_ops,
                &tagged_ops,
                &atomic_ops,
                &collective_ops},
        .domain = container_of(domain, struct domain, fid),
        .caps = info->caps,
        .tx.flags = info->tx_attr ? info->tx_attr->op_flags : 0,
        .rx.flags = info->rx_attr ? info->rx_attr->op_flags : 0,
        .pending = TAILQ_HEAD_INITIALIZER(ep->pending),
        .min_multi_recv = MIN_MULTI_RECV,
    };
    backlog_init(&ep->untagged_receives);
    struct name source = {0};
    if (info->src_addr)
        address_to_name(info->addr_format, info->src_addr, &source);
    int error = peers_init(&ep->peers, info->caps & FI_SOURCE) ? context_open(&source, &ep->rh, &ep->name)
                                                               : -FI_ENOMEM;
    if (error) {
        peers_free(&ep->peers);
        free(ep);
        return error;
    }
    rh_limits limits;
    rh_context_limits(ep->rh, &limits);
    ep->copy_limit = limits.copy_limit;
    error = enter_domain(ep);
    if (error)
        ep_close(&ep->fid.fid);
    else
        *fid = &ep->fid;
    return error;
}
