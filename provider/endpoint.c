#include "endpoint.h"

#include "context.h"
#include "info.h"
#include "operation.h"
#include "queue.h"
#include "region.h"
#include "transfer.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>
#include <stdlib.h>

static struct endpoint *endpoint_of_fid(struct fid *fid)
{
    return container_of(fid, struct endpoint, fid.fid);
}

/* ---- Setting up ---- */

static void bind_side(struct side *side, struct queue *queue, uint64_t flags)
{
    side->queue = queue;
    side->selective = flags & FI_SELECTIVE_COMPLETION;
    queue->users++;
}

static int bind_queue(struct endpoint *endpoint, struct queue *queue, uint64_t flags)
{
    if (flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION) || !(flags & (FI_TRANSMIT | FI_RECV)))
        return -FI_EBADFLAGS;
    if (queue->domain != endpoint->domain || (flags & FI_TRANSMIT && endpoint->transmit.queue) ||
        (flags & FI_RECV && endpoint->receive.queue))
        return -FI_EINVAL;
    if (flags & FI_TRANSMIT)
        bind_side(&endpoint->transmit, queue, flags);
    if (flags & FI_RECV)
        bind_side(&endpoint->receive, queue, flags);
    return 0;
}

static int bind_vector(struct endpoint *endpoint, struct vector *vector)
{
    if (vector->domain != endpoint->domain || endpoint->vector)
        return -FI_EINVAL;
    endpoint->vector = vector;
    vector->users++;
    return 0;
}

static int bind_object(struct fid *fid, struct fid *other, uint64_t flags)
{
    struct endpoint *endpoint = endpoint_of_fid(fid);
    int error = other->fclass == FI_CLASS_EQ ? 0 : -FI_EINVAL;
    domain_lock(endpoint->domain);
    if (endpoint->state != ENDPOINT_NEW)
        error = -FI_EOPBADSTATE;
    else if (other->fclass == FI_CLASS_CQ)
        error = bind_queue(endpoint, container_of(other, struct queue, fid.fid), flags);
    else if (other->fclass == FI_CLASS_AV)
        error = bind_vector(endpoint, container_of(other, struct vector, fid.fid));
    domain_unlock(endpoint->domain);
    return error;
}

static int enable(struct endpoint *endpoint)
{
    if (!endpoint->vector)
        return -FI_ENOAV;
    if (!endpoint->transmit.queue && !endpoint->receive.queue && endpoint->caps & (FI_SEND | FI_RECV))
        return -FI_ENOCQ;
    endpoint->state = ENDPOINT_ENABLED;
    return -provider_errno(rma_listen(endpoint));
}

static int access_flags(struct endpoint *endpoint, int command, uint64_t *flags)
{
    uint64_t which = *flags & (FI_TRANSMIT | FI_RECV);
    if (which != FI_TRANSMIT && which != FI_RECV)
        return -FI_EINVAL;
    struct side *side = which == FI_TRANSMIT ? &endpoint->transmit : &endpoint->receive;
    if (command == FI_GETOPSFLAG)
        *flags = side->flags;
    else if (*flags & ~which & ~(which == FI_TRANSMIT ? INFO_TRANSMIT_FLAGS : INFO_RECEIVE_FLAGS))
        return -FI_EBADFLAGS;
    else
        side->flags = *flags & ~which;
    return 0;
}

static int control(struct fid *fid, int command, void *argument)
{
    struct endpoint *endpoint = endpoint_of_fid(fid);
    int error = -FI_ENOSYS;
    domain_lock(endpoint->domain);
    if (command == FI_ENABLE)
        error = enable(endpoint);
    else if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
        error = access_flags(endpoint, command, argument);
    domain_unlock(endpoint->domain);
    return error;
}

static int get_name(struct fid *fid, void *name, size_t *capacity)
{
    return provider_give(name, capacity, &endpoint_of_fid(fid)->name, sizeof(struct name)) ? 0
                                                                                           : -FI_ETOOSMALL;
}

static int get_option(struct fid *fid, int level, int option, void *value, size_t *size)
{
    (void)fid, (void)level, (void)option, (void)value, (void)size;
    return -FI_ENOPROTOOPT;
}

static int set_option(struct fid *fid, int level, int option, const void *value, size_t size)
{
    (void)fid, (void)level, (void)option, (void)value, (void)size;
    return -FI_ENOPROTOOPT;
}

static ssize_t cancel(struct fid *fid, void *context)
{
    struct endpoint *endpoint = endpoint_of_fid(fid);
    struct operation *operation;
    domain_lock(endpoint->domain);
    TAILQ_FOREACH (operation, &endpoint->under_way, node)
        if (operation->entry.op_context == context)
            break;
    if (operation && context)
        rh_cancel(endpoint->rh, operation->request);
    domain_unlock(endpoint->domain);
    return 0;
}

/* ---- Beginning and end ---- */

static int enter_domain(struct endpoint *endpoint)
{
    struct domain *domain = endpoint->domain;
    domain->users++;
    pthread_rwlock_wrlock(&domain->roster);
    domain_lock(domain);
    LIST_INSERT_HEAD(&domain->endpoints, endpoint, node);
    int error = regions_offer(endpoint);
    if (!error)
        error = queues_watch(endpoint);
    domain_unlock(domain);
    pthread_rwlock_unlock(&domain->roster);
    return error;
}

/* A send that nothing has matched would hold up the close, and libfabric says to discard it. Injected data
 * has been promised to the peer, and stays. */
static void leave_domain(struct endpoint *endpoint)
{
    struct domain *domain = endpoint->domain;
    pthread_rwlock_wrlock(&domain->roster);
    domain_lock(domain);
    endpoint->state = ENDPOINT_CLOSING;
    LIST_REMOVE(endpoint, node);
    regions_withdraw(endpoint);
    queues_unwatch(endpoint);
    struct operation *operation;
    TAILQ_FOREACH (operation, &endpoint->under_way, node)
        if (!operation->copy)
            rh_cancel(endpoint->rh, operation->request);
    domain_unlock(domain);
    pthread_rwlock_unlock(&domain->roster);
}

static int close_endpoint(struct fid *fid)
{
    struct endpoint *endpoint = endpoint_of_fid(fid);
    leave_domain(endpoint);
    context_close(endpoint->rh);
    domain_lock(endpoint->domain);
    operation_recycle_all(endpoint->domain, &endpoint->under_way);
    domain_unlock(endpoint->domain);
    if (endpoint->transmit.queue)
        endpoint->transmit.queue->users--;
    if (endpoint->receive.queue)
        endpoint->receive.queue->users--;
    if (endpoint->vector)
        endpoint->vector->users--;
    endpoint->domain->users--;
    peers_free(&endpoint->peers);
    free(endpoint);
    return 0;
}

static struct fi_ops fid_ops = FID_OPS(close_endpoint, bind_object, control);

static struct fi_ops_ep endpoint_ops = {
    sizeof endpoint_ops, cancel, get_option, set_option, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED,
};

static struct fi_ops_cm connection_ops = {
    sizeof connection_ops, UNSUPPORTED, get_name,    UNSUPPORTED, UNSUPPORTED,
    UNSUPPORTED,           UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED,
};

static struct fi_ops_collective collective_ops = {
    sizeof collective_ops, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED,
    UNSUPPORTED,           UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, UNSUPPORTED,
};

int endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **fid, void *context)
{
    if (!info || !info_fits(info))
        return -FI_EINVAL;
    struct endpoint *endpoint = malloc(sizeof *endpoint);
    if (!endpoint)
        return -FI_ENOMEM;
    *endpoint = (struct endpoint){
        .fid = {{FI_CLASS_EP, context, &fid_ops},
                &endpoint_ops,
                &connection_ops,
                &untagged_ops,
                &rma_ops,
                &tagged_ops,
                &atomic_ops,
                &collective_ops},
        .domain = container_of(domain, struct domain, fid),
        .caps = info->caps,
        .transmit.flags = info->tx_attr ? info->tx_attr->op_flags : 0,
        .receive.flags = info->rx_attr ? info->rx_attr->op_flags : 0,
        .under_way = TAILQ_HEAD_INITIALIZER(endpoint->under_way),
    };
    int error = peers_init(&endpoint->peers, info->caps & FI_SOURCE)
                    ? context_open(&endpoint->rh, &endpoint->name)
                    : -FI_ENOMEM;
    if (error) {
        peers_free(&endpoint->peers);
        free(endpoint);
        return error;
    }
    rh_limits limits;
    rh_context_limits(endpoint->rh, &limits);
    endpoint->copy_limit = limits.copy_limit;
    error = enter_domain(endpoint);
    if (error)
        close_endpoint(&endpoint->fid.fid);
    else
        *fid = &endpoint->fid;
    return error;
}
