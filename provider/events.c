#include "events.h"

#include <stdlib.h>

struct events {
    struct fid_eq fid;
    struct fabric *fabric;
};

static ssize_t read_event(struct fid_eq *fid, uint32_t *event, void *buffer, size_t capacity, uint64_t flags)
{
    (void)fid, (void)event, (void)buffer, (void)capacity, (void)flags;
    return -FI_EAGAIN;
}

static ssize_t read_error(struct fid_eq *fid, struct fi_eq_err_entry *entry, uint64_t flags)
{
    (void)fid, (void)entry, (void)flags;
    return -FI_EAGAIN;
}

static ssize_t await_event(struct fid_eq *fid, uint32_t *event, void *buffer, size_t capacity, int timeout_ms,
                           uint64_t flags)
{
    poll(NULL, 0, timeout_ms);
    return read_event(fid, event, buffer, capacity, flags);
}

static const char *describe_error(struct fid_eq *fid, int status, const void *diagnosis, char *buffer,
                                  size_t capacity)
{
    (void)fid;
    return provider_strerror(status, diagnosis, buffer, capacity);
}

static int close_events(struct fid *fid)
{
    struct events *events = container_of(fid, struct events, fid.fid);
    events->fabric->users--;
    free(events);
    return 0;
}

static struct fi_ops fid_ops = FID_OPS(close_events, UNSUPPORTED, UNSUPPORTED);

static struct fi_ops_eq events_ops = {
    .size = sizeof events_ops,
    .read = read_event,
    .readerr = read_error,
    .write = UNSUPPORTED,
    .sread = await_event,
    .strerror = describe_error,
};

int events_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **fid, void *context)
{
    if (attr->flags & FI_WRITE || (attr->wait_obj != FI_WAIT_NONE && attr->wait_obj != FI_WAIT_UNSPEC))
        return -FI_ENOSYS;
    struct events *events = malloc(sizeof *events);
    if (!events)
        return -FI_ENOMEM;
    *events = (struct events){{{FI_CLASS_EQ, context, &fid_ops}, &events_ops},
                              container_of(fabric, struct fabric, fid)};
    events->fabric->users++;
    *fid = &events->fid;
    return 0;
}
