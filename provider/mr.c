#include "mr.h"

#include "ep.h"

#include <endian.h>
#include <stdlib.h>

struct registration {
    LIST_ENTRY(registration) node;
    rh_context *rh;
    rh_region *region;
};

struct mr {
    struct fid_mr fid;
    LIST_ENTRY(mr) node;
    struct domain *domain;
    struct iovec memory;
    unsigned rights;
    LIST_HEAD(, registration) registrations;
};

static int register_with(struct mr *mr, rh_context *rh)
{
    struct registration *registration = malloc(sizeof *registration);
    if (!registration)
        return -FI_ENOMEM;
    registration->rh = rh;
    rh_status status = rh_region_create_numbered(rh, mr->fid.key, mr->memory.iov_base, mr->memory.iov_len,
                                                 mr->rights | (mr->domain->by_address ? RH_BY_ADDRESS : 0),
                                                 &registration->region);
    if (status != RH_OK) {
        free(registration);
        return status == RH_BUSY ? -FI_ENOKEY : -provider_errno(status);
    }
    LIST_INSERT_HEAD(&mr->registrations, registration, node);
    return 0;
}

/* Deregisters from one context, or with NULL from all. */
static void deregister(struct mr *mr, const rh_context *rh)
{
    for (struct registration *registration = LIST_FIRST(&mr->registrations), *next; registration;
         registration = next) {
        next = LIST_NEXT(registration, node);
        if (rh && registration->rh != rh)
            continue;
        rh_region_destroy(registration->rh, registration->region);
        LIST_REMOVE(registration, node);
        free(registration);
    }
}

int mr_register_all(struct ep *ep)
{
    int error = 0;
    struct mr *mr;
    LIST_FOREACH (mr, &ep->domain->mrs, node)
        error = error ? error : register_with(mr, ep->rh);
    return error;
}

void mr_deregister_all(struct ep *ep)
{
    struct mr *mr;
    LIST_FOREACH (mr, &ep->domain->mrs, node)
        deregister(mr, ep->rh);
}

static bool key_is_taken(const struct domain *domain, uint64_t key)
{
    const struct mr *mr;
    LIST_FOREACH (mr, &domain->mrs, node)
        if (mr->fid.key == key)
            return true;
    return false;
}

/* An endpoint detects a duplicate key faster than a search of the list does. */
static int publish(struct mr *mr)
{
    struct domain *domain = mr->domain;
    int error = LIST_EMPTY(&domain->eps) && key_is_taken(domain, mr->fid.key) ? -FI_ENOKEY : 0;
    struct ep *ep;
    LIST_FOREACH (ep, &domain->eps, node)
        error = error ? error : register_with(mr, ep->rh);
    if (error)
        deregister(mr, NULL);
    else
        LIST_INSERT_HEAD(&domain->mrs, mr, node);
    return error;
}

static int mr_close(struct fid *fid)
{
    struct mr *mr = container_of(fid, struct mr, fid.fid);
    if (mr->rights) {
        domain_lock(mr->domain);
        deregister(mr, NULL);
        LIST_REMOVE(mr, node);
        domain_unlock(mr->domain);
    }
    mr->domain->refcount--;
    free(mr);
    return 0;
}

/* A raw key is the ordinary one, in little-endian order. */
static int mr_control(struct fid *fid, int command, void *argument)
{
    const struct mr *mr = container_of(fid, struct mr, fid.fid);
    if (command != FI_GET_RAW_MR)
        return -FI_ENOSYS;
    const struct fi_mr_raw_attr *raw = argument;
    uint64_t key = htole64(mr->fid.key);
    *raw->base_addr = mr->domain->by_address ? (uintptr_t)mr->memory.iov_base : 0;
    return provider_copy_out(raw->raw_key, raw->key_size, &key, sizeof key) ? 0 : -FI_ETOOSMALL;
}

int mr_control_domain(struct fid *domain, int command, void *argument)
{
    (void)domain;
    if (command != FI_MAP_RAW_MR)
        return command == FI_UNMAP_KEY ? 0 : -FI_ENOSYS;
    const struct fi_mr_map_raw *map = argument;
    if (map->key_size != sizeof *map->key)
        return -FI_EINVAL;
    memcpy(map->key, map->raw_key, sizeof *map->key);
    *map->key = le64toh(*map->key);
    return 0;
}

static struct fi_ops fid_ops = FID_OPS(mr_close, UNSUPPORTED, mr_control);

static int mr_reg(struct fid *owner, const void *base, size_t length, uint64_t access, uint64_t offset,
                  uint64_t key, uint64_t flags, struct fid_mr **fid, void *context)
{
    unsigned rights = (access & FI_REMOTE_READ ? RH_READ : 0) | (access & FI_REMOTE_WRITE ? RH_WRITE : 0);
    if (flags)
        return -FI_EBADFLAGS;
    if (offset || (!base && length))
        return -FI_EINVAL;
    struct domain *domain = container_of(owner, struct domain, fid.fid);
    if (rights && key == FI_KEY_NOTAVAIL && !domain->chooses_keys)
        return -FI_EKEYREJECTED;
    struct mr *mr = malloc(sizeof *mr);
    if (!mr)
        return -FI_ENOMEM;
    *mr = (struct mr){.fid = {{FI_CLASS_MR, context, &fid_ops}, mr, key},
                      .domain = domain,
                      .memory = {(void *)base, length},
                      .rights = rights};
    domain_lock(domain);
    if (domain->chooses_keys)
        mr->fid.key = ++domain->last_key;
    int error = rights ? publish(mr) : 0;
    domain_unlock(domain);
    if (error) {
        free(mr);
        return error;
    }
    domain->refcount++;
    *fid = &mr->fid;
    return 0;
}

static int mr_regv(struct fid *owner, const struct iovec *iov, size_t count, uint64_t access, uint64_t offset,
                   uint64_t key, uint64_t flags, struct fid_mr **fid, void *context)
{
    if (count != 1 || !iov)
        return -FI_EINVAL;
    return mr_reg(owner, iov->iov_base, iov->iov_len, access, offset, key, flags, fid, context);
}

static int mr_regattr(struct fid *owner, const struct fi_mr_attr *attr, uint64_t flags, struct fid_mr **fid)
{
    if (!domain_has_short_structs(container_of(owner, struct domain, fid.fid)) && attr->auth_key_size)
        return -FI_ENOSYS;
    return mr_regv(owner, attr->mr_iov, attr->iov_count, attr->access, attr->offset, attr->requested_key,
                   flags, fid, attr->context);
}

struct fi_ops_mr mr_ops = {sizeof mr_ops, mr_reg, mr_regv, mr_regattr};
