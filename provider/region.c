#include "region.h"

#include "endpoint.h"

#include <stdlib.h>

struct offer {
    LIST_ENTRY(offer) node;
    rh_context *rh;
    rh_region *region;
};

struct region {
    struct fid_mr fid;
    LIST_ENTRY(region) node;
    struct domain *domain;
    struct iovec memory;
    unsigned rights;
    LIST_HEAD(, offer) offers;
};

static int offer_through(struct region *region, rh_context *rh)
{
    struct offer *offer = malloc(sizeof *offer);
    if (!offer)
        return -FI_ENOMEM;
    offer->rh = rh;
    rh_status status = rh_region_create_numbered(rh, region->fid.key, region->memory.iov_base,
                                                 region->memory.iov_len, region->rights, &offer->region);
    if (status != RH_OK) {
        free(offer);
        return status == RH_BUSY ? -FI_ENOKEY : -provider_errno(status);
    }
    LIST_INSERT_HEAD(&region->offers, offer, node);
    return 0;
}

/* From one context, or with NULL from all. */
static void withdraw(struct region *region, const rh_context *rh)
{
    for (struct offer *offer = LIST_FIRST(&region->offers), *next; offer; offer = next) {
        next = LIST_NEXT(offer, node);
        if (rh && offer->rh != rh)
            continue;
        rh_region_destroy(offer->rh, offer->region);
        LIST_REMOVE(offer, node);
        free(offer);
    }
}

int regions_offer(struct endpoint *endpoint)
{
    int error = 0;
    struct region *region;
    LIST_FOREACH (region, &endpoint->domain->regions, node)
        error = error ? error : offer_through(region, endpoint->rh);
    return error;
}

void regions_withdraw(struct endpoint *endpoint)
{
    struct region *region;
    LIST_FOREACH (region, &endpoint->domain->regions, node)
        withdraw(region, endpoint->rh);
}

static bool key_is_taken(const struct domain *domain, uint64_t key)
{
    const struct region *region;
    LIST_FOREACH (region, &domain->regions, node)
        if (region->fid.key == key)
            return true;
    return false;
}

/* Any endpoint finds a key that is taken more quickly than a search does. */
static int publish(struct region *region)
{
    struct domain *domain = region->domain;
    int error = LIST_EMPTY(&domain->endpoints) && key_is_taken(domain, region->fid.key) ? -FI_ENOKEY : 0;
    struct endpoint *endpoint;
    LIST_FOREACH (endpoint, &domain->endpoints, node)
        error = error ? error : offer_through(region, endpoint->rh);
    if (error)
        withdraw(region, NULL);
    else
        LIST_INSERT_HEAD(&domain->regions, region, node);
    return error;
}

static int close_region(struct fid *fid)
{
    struct region *region = container_of(fid, struct region, fid.fid);
    if (region->rights) {
        domain_lock(region->domain);
        withdraw(region, NULL);
        LIST_REMOVE(region, node);
        domain_unlock(region->domain);
    }
    region->domain->users--;
    free(region);
    return 0;
}

static struct fi_ops fid_ops = FID_OPS(close_region, UNSUPPORTED, UNSUPPORTED);

static int register_buffer(struct fid *owner, const void *base, size_t length, uint64_t access,
                           uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **fid, void *context)
{
    unsigned rights = (access & FI_REMOTE_READ ? RH_READ : 0) | (access & FI_REMOTE_WRITE ? RH_WRITE : 0);
    if (flags)
        return -FI_EBADFLAGS;
    if (offset || (!base && length))
        return -FI_EINVAL;
    if (rights && key == FI_KEY_NOTAVAIL)
        return -FI_EKEYREJECTED;
    struct domain *domain = container_of(owner, struct domain, fid.fid);
    struct region *region = malloc(sizeof *region);
    if (!region)
        return -FI_ENOMEM;
    *region = (struct region){.fid = {{FI_CLASS_MR, context, &fid_ops}, region, key},
                              .domain = domain,
                              .memory = {(void *)base, length},
                              .rights = rights};
    domain_lock(domain);
    int error = rights ? publish(region) : 0;
    domain_unlock(domain);
    if (error) {
        free(region);
        return error;
    }
    domain->users++;
    *fid = &region->fid;
    return 0;
}

static int register_vector(struct fid *owner, const struct iovec *pieces, size_t count, uint64_t access,
                           uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **fid, void *context)
{
    if (count != 1 || !pieces)
        return -FI_EINVAL;
    return register_buffer(owner, pieces->iov_base, pieces->iov_len, access, offset, key, flags, fid,
                           context);
}

static int register_described(struct fid *owner, const struct fi_mr_attr *attr, uint64_t flags,
                              struct fid_mr **fid)
{
    return register_vector(owner, attr->mr_iov, attr->iov_count, attr->access, attr->offset,
                           attr->requested_key, flags, fid, attr->context);
}

struct fi_ops_mr region_ops = {sizeof region_ops, register_buffer, register_vector, register_described};
