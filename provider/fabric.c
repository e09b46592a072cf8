/* This has libfabric's entry point, and the fabric. */
#include "context.h"
#include "core/cntr.h"
#include "core/cq.h"
#include "domain.h"
#include "eq.h"
#include "info.h"

#include <stdlib.h>

static int fabric_close(struct fid *fid)
{
    struct fabric *fabric = container_of(fid, struct fabric, fid.fid);
    if (fabric->refcount)
        return -FI_EBUSY;
    free(fabric);
    return 0;
}

static int fabric_trywait(struct fid_fabric *fabric, struct fid **fids, int count)
{
    (void)fabric;
    int error = 0;
    for (int i = 0; i < count && !error; i++) {
        if (fids[i]->fclass == FI_CLASS_CQ)
            error = cq_trywait(container_of(fids[i], struct cq, fid.fid));
        else if (fids[i]->fclass == FI_CLASS_CNTR)
            error = cntr_trywait(container_of(fids[i], struct cntr, fid.fid));
        else if (fids[i]->fclass != FI_CLASS_EQ)
            error = -FI_EINVAL;
    }
    return error;
}

static struct fi_ops fid_ops = FID_OPS(fabric_close, UNSUPPORTED, UNSUPPORTED);

static struct fi_ops_fabric fabric_ops = {
    .size = sizeof fabric_ops,
    .domain = domain_open,
    .passive_ep = UNSUPPORTED,
    .eq_open = eq_open,
    .wait_open = UNSUPPORTED,
    .trywait = fabric_trywait,
    .domain2 = UNSUPPORTED,
};

static int fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fid, void *context)
{
    if (attr->name && strcmp(attr->name, PROVIDER_NAME) != 0)
        return -FI_ENODATA;
    struct fabric *fabric = calloc(1, sizeof *fabric);
    if (!fabric)
        return -FI_ENOMEM;
    fabric->fid = (struct fid_fabric){{FI_CLASS_FABRIC, context, &fid_ops}, &fabric_ops, attr->api_version};
    *fid = &fabric->fid;
    return 0;
}

/* libfabric passes over a provider that is older than the API which a program asks for, and MPICH asks for
 * the library's own. So one binary declares the version that loads it, up to the last whose additions it
 * knows. */
#define API_VERSION_MAX FI_VERSION(2, 6)

FI_EXT_INI;
FI_EXT_INI
{
    provider.getinfo = info_get;
    provider.fabric = fabric_open;
    provider.fi_version = MIN(fi_version(), API_VERSION_MAX);
    context_define_parameters();
    return &provider;
}
