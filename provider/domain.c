#include "domain.h"

#include "av.h"
#include "core/cntr.h"
#include "core/cq.h"
#include "core/transfer.h"
#include "ep.h"
#include "info.h"
#include "mr.h"

#include <stdlib.h>

static int domain_close(struct fid *fid)
{
    struct domain *domain = container_of(fid, struct domain, fid.fid);
    if (domain->refcount)
        return -FI_EBUSY;
    domain_stop_progressing(domain);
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
    return flags ? -FI_ENOSYS : 0;
}

static struct fi_ops fid_ops = FID_OPS(domain_close, domain_bind, mr_control_domain);

static struct fi_ops_domain domain_ops = {
    .size = sizeof domain_ops,
    .av_open = av_open,
    .cq_open = cq_open,
    .endpoint = ep_open,
    .scalable_ep = UNSUPPORTED,
    .cntr_open = cntr_open,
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
        .address_format = info->addr_format,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .eps_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP, /* Pollers would starve a writer. */
        .free_list = TAILQ_HEAD_INITIALIZER(domain->free_list),
    };
    domain->progress.waitset = waitset_make(domain, FI_WAIT_FD);
    if (!info->domain_attr || info->domain_attr->data_progress != FI_PROGRESS_MANUAL)
        domain->progress.state = PROGRESS_UNSTARTED;
    int mr_mode = info->domain_attr ? info->domain_attr->mr_mode : 0;
    domain->by_address = mr_mode & (INFO_MR_BASIC | FI_MR_VIRT_ADDR);
    domain->chooses_keys = mr_mode & (INFO_MR_BASIC | FI_MR_PROV_KEY);
    domain->fabric->refcount++;
    *fid = &domain->fid;
    return 0;
}
