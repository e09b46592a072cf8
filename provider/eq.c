#include "eq.h"

#include <stdlib.h>

struct eq {
    struct fid_eq fid;
    struct fabric *fabric;
};

static ssize_t eq_read(struct fid_eq *fid, uint32_t *event, void *buffer, size_t capacity, uint64_t flags)
{
    (void)fid, (void)event, (void)buffer, (void)capacity, (void)flags;
    return -FI_EAGAIN;
}

static ssize_t eq_readerr(struct fid_eq *fid, struct fi_eq_err_entry *entry, uint64_t flags)
{
    (void)fid, (void)entry, (void)flags;
    return -FI_EAGAIN;
}

static ssize_t eq_sread(struct fid_eq *fid, uint32_t *event, void *buffer, size_t capacity, int timeout_ms,
                        uint64_t flags)
{
    poll(NULL, 0, timeout_ms);
    return eq_read(fid, event, buffer, capacity, flags);
}

static const char *eq_strerror(struct fid_eq *fid, int status, const void *diagnosis, char *buffer,
                               size_t capacity)
{
    (void)fid;
    return provider_strerror(status, diagnosis, buffer, capacity);
}

static int eq_close(struct fid *fid)
{
    struct eq *eq = container_of(fid, struct eq, fid.fid);
    eq->fabric->refcount--;
    free(eq);
    return 0;
}

static struct fi_ops fid_ops = FID_OPS(eq_close, UNSUPPORTED, UNSUPPORTED);

static struct fi_ops_eq eq_ops = {
    .size = sizeof eq_ops,
    .read = eq_read,
    .readerr = eq_readerr,
    .write = UNSUPPORTED,
    .sread = eq_sread,
    .strerror = eq_strerror,
};

int eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **fid, void *context)
{
    if (attr->flags & FI_WRITE || (attr->wait_obj != FI_WAIT_NONE && attr->wait_obj != FI_WAIT_UNSPEC))
        return -FI_ENOSYS;
    struct eq *eq = malloc(sizeof *eq);
    if (!eq)
        return -FI_ENOMEM;
    *eq = (struct eq){{{FI_CLASS_EQ, context, &fid_ops}, &eq_ops}, container_of(fabric, struct fabric, fid)};
    eq->fabric->refcount++;
    *fid = &eq->fid;
    return 0;
}
