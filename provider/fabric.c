#include "provider.h"

#include "cq.h"
#include "domain.h"
#include "ep.h"
#include "eq.h"
#include "info.h"

#include <stdio.h>
#include <stdlib.h>

ssize_t provider_enosys(void)
{
    return -FI_ENOSYS;
}

int provider_errno(rh_status status)
{
    switch (status) {
    case RH_OK:
        return 0;
    case RH_BUSY:
        return FI_EAGAIN;
    case RH_TRUNCATED:
        return FI_ETRUNC;
    case RH_CANCELLED:
        return FI_ECANCELED;
    case RH_REFUSED:
        return FI_EACCES;
    case RH_NOT_FOUND:
        return FI_ENOMSG;
    case RH_PEER_LEFT:
        return FI_ESHUTDOWN;
    case RH_PEER_UNREACHABLE:
        return FI_EHOSTUNREACH;
    case RH_PEER_LOST:
        return FI_ECONNRESET;
    case RH_PEER_ABORTED:
        return FI_ECONNABORTED;
    case RH_INVALID:
    case RH_BAD_CONFIG:
        return FI_EINVAL;
    case RH_DENIED:
        return FI_EKEYREJECTED;
    case RH_NO_MEMORY:
        return FI_ENOMEM;
    default:
        return FI_EIO;
    }
}

const char *provider_strerror(int status, const void *diagnosis, char *buffer, size_t capacity)
{
    const char *text = diagnosis ? diagnosis : rh_status_text((rh_status)status);
    if (!buffer || !capacity)
        return text;
    snprintf(buffer, capacity, "%s", text);
    return buffer;
}

bool provider_copy_out(void *buffer, size_t *capacity, const void *value, size_t size)
{
    bool fits = size <= *capacity;
    if (buffer)
        memcpy(buffer, value, fits ? size : *capacity);
    *capacity = size;
    return fits && buffer;
}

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

struct fi_provider provider = {
    .version = FI_VERSION(PROVIDER_MAJOR, PROVIDER_MINOR),
    .fi_version = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION),
    .name = PROVIDER_NAME,
    .getinfo = info_get,
    .fabric = fabric_open,
};

FI_EXT_INI;
FI_EXT_INI
{
    ep_define_parameters();
    return &provider;
}
