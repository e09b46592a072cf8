#include "av.h"

#include <stdio.h>
#include <stdlib.h>

static struct av *av_of(struct fid_av *fid)
{
    return container_of(fid, struct av, fid);
}

static bool grow(struct av *av)
{
    size_t capacity = 2 * av->capacity + 16;
    struct av_entry *entries = reallocarray(av->entries, capacity, sizeof *entries);
    if (!entries)
        return false;
    memset(entries + av->capacity, 0, (capacity - av->capacity) * sizeof *entries);
    av->entries = entries;
    av->capacity = capacity;
    return true;
}

/* Returns 0 or a positive error. */
static int insert_one(struct av *av, const struct name *name, fi_addr_t *address)
{
    char uri[NAME_URI_MAX];
    struct name_location first;
    *address = FI_ADDR_NOTAVAIL;
    if (name_has_identity(name) ? !name_uri(name, uri) : !name_location(name, 0, &first) || first.is_wildcard)
        return FI_EADDRNOTAVAIL;
    while (av_get(av, av->lowest_free))
        av->lowest_free++;
    if (av->lowest_free == av->capacity && !grow(av))
        return FI_ENOMEM;
    *address = av->lowest_free;
    av->entries[*address] = (struct av_entry){*name, ++av->generation};
    return 0;
}

static int insert_all(struct av *av, uint32_t format, const char *names, size_t count, fi_addr_t *addresses,
                      uint64_t flags, void *context)
{
    if (flags & ~(FI_MORE | FI_SYNC_ERR))
        return -FI_EBADFLAGS;
    if (count && (!names || (flags & FI_SYNC_ERR && !context)))
        return -FI_EINVAL;
    int inserted = 0;
    domain_lock(av->domain);
    for (size_t i = 0; i < count; i++) {
        fi_addr_t unwanted;
        struct name name;
        names += address_to_name(format, names, &name);
        int error = insert_one(av, &name, addresses ? &addresses[i] : &unwanted);
        if (flags & FI_SYNC_ERR)
            ((int *)context)[i] = error;
        inserted += !error;
    }
    domain_unlock(av->domain);
    return inserted;
}

static int av_insert(struct fid_av *fid, const void *names, size_t count, fi_addr_t *addresses,
                     uint64_t flags, void *context)
{
    return insert_all(av_of(fid), av_of(fid)->domain->address_format, names, count, addresses, flags,
                      context);
}

static int av_insertsvc(struct fid_av *fid, const char *node, const char *service, fi_addr_t *address,
                        uint64_t flags, void *context)
{
    struct name name = {0}; /* If it stays invalid, the insertion reports that. */
    if (!node || !service)
        return -FI_EINVAL;
    name_resolve(&name, node, service, 0, address_format_family(av_of(fid)->domain->address_format));
    return insert_all(av_of(fid), FI_FORMAT_UNSPEC, (const char *)&name, 1, address, flags, context);
}

/* Connections stay until either endpoint closes: what was sent must still arrive, and the peer may go on
 * sending. */
static int av_remove(struct fid_av *fid, fi_addr_t *addresses, size_t count, uint64_t flags)
{
    if (flags)
        return -FI_EBADFLAGS;
    struct av *av = av_of(fid);
    int error = 0;
    domain_lock(av->domain);
    for (size_t i = 0; i < count; i++) {
        if (!av_get(av, addresses[i])) {
            error = -FI_EINVAL;
            continue;
        }
        av->entries[addresses[i]].generation = 0;
        av->generation++;
        if (addresses[i] < av->lowest_free)
            av->lowest_free = addresses[i];
    }
    domain_unlock(av->domain);
    return error;
}

static int av_lookup(struct fid_av *fid, fi_addr_t address, void *name, size_t *capacity)
{
    struct av *av = av_of(fid);
    domain_lock(av->domain);
    const struct av_entry *entry = av_get(av, address);
    if (entry) {
        union address found;
        size_t length = address_from_name(av->domain->address_format, &entry->name, &found);
        provider_copy_out(name, capacity, &found, length);
    }
    domain_unlock(av->domain);
    return entry ? 0 : -FI_EINVAL;
}

static const char *av_straddr(struct fid_av *fid, const void *address, char *buffer, size_t *capacity)
{
    struct name name;
    address_to_name(av_of(fid)->domain->address_format, address, &name);
    char uri[NAME_URI_MAX];
    *capacity =
        (size_t)snprintf(buffer, *capacity, "%s", name_uri(&name, uri) ? uri : "(no name of Railhead's)") + 1;
    return buffer;
}

static int av_close(struct fid *fid)
{
    struct av *av = container_of(fid, struct av, fid.fid);
    if (av->refcount)
        return -FI_EBUSY;
    av->domain->refcount--;
    free(av->entries);
    free(av);
    return 0;
}

static struct fi_ops fid_ops = FID_OPS(av_close, UNSUPPORTED, UNSUPPORTED);

static struct fi_ops_av av_ops = {
    .size = sizeof av_ops,
    .insert = av_insert,
    .insertsvc = av_insertsvc,
    .insertsym = UNSUPPORTED,
    .remove = av_remove,
    .lookup = av_lookup,
    .straddr = av_straddr,
    .av_set = UNSUPPORTED,
};

int av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **fid, void *context)
{
    if (attr->name || attr->rx_ctx_bits || attr->flags & ~FI_SYMMETRIC)
        return -FI_ENOSYS;
    struct av *av = malloc(sizeof *av);
    if (!av)
        return -FI_ENOMEM;
    *av = (struct av){.fid = {{FI_CLASS_AV, context, &fid_ops}, &av_ops},
                      .domain = container_of(domain, struct domain, fid)};
    av->domain->refcount++;
    if (attr->type == FI_AV_UNSPEC)
        attr->type = FI_AV_TABLE;
    *fid = &av->fid;
    return 0;
}
