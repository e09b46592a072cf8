#include "vector.h"

#include <stdio.h>
#include <stdlib.h>

static struct vector *vector_of(struct fid_av *fid)
{
    return container_of(fid, struct vector, fid);
}

fi_addr_t vector_find(const struct vector *vector, const struct name *name)
{
    for (fi_addr_t address = 0; address < vector->capacity; address++)
        if (vector_at(vector, address) && !memcmp(&vector->entries[address].name, name, NAME_IDENTITY_SIZE))
            return address;
    return FI_ADDR_NOTAVAIL;
}

static bool grow(struct vector *vector)
{
    size_t capacity = 2 * vector->capacity + 16;
    struct vector_entry *entries = reallocarray(vector->entries, capacity, sizeof *entries);
    if (!entries)
        return false;
    memset(entries + vector->capacity, 0, (capacity - vector->capacity) * sizeof *entries);
    vector->entries = entries;
    vector->capacity = capacity;
    return true;
}

/* Returns 0 or a positive error. */
static int insert_one(struct vector *vector, const struct name *name, fi_addr_t *address)
{
    char uri[NAME_URI_MAX];
    *address = FI_ADDR_NOTAVAIL;
    if (!name_uri(name, uri))
        return FI_EADDRNOTAVAIL;
    while (vector_at(vector, vector->lowest_free))
        vector->lowest_free++;
    if (vector->lowest_free == vector->capacity && !grow(vector))
        return FI_ENOMEM;
    *address = vector->lowest_free;
    vector->entries[*address] = (struct vector_entry){*name, ++vector->edition};
    return 0;
}

static int insert(struct fid_av *fid, const void *names, size_t count, fi_addr_t *addresses, uint64_t flags,
                  void *context)
{
    if (flags & ~(FI_MORE | FI_SYNC_ERR))
        return -FI_EBADFLAGS;
    if (count && (!names || (flags & FI_SYNC_ERR && !context)))
        return -FI_EINVAL;
    struct vector *vector = vector_of(fid);
    int inserted = 0;
    domain_lock(vector->domain);
    for (size_t i = 0; i < count; i++) {
        fi_addr_t unwanted;
        int error = insert_one(vector, (const struct name *)names + i, addresses ? &addresses[i] : &unwanted);
        if (flags & FI_SYNC_ERR)
            ((int *)context)[i] = error;
        inserted += !error;
    }
    domain_unlock(vector->domain);
    return inserted;
}

/* Connections stay until either endpoint closes: what was sent must still arrive, and the peer may go on
 * sending. */
static int remove_addresses(struct fid_av *fid, fi_addr_t *addresses, size_t count, uint64_t flags)
{
    if (flags)
        return -FI_EBADFLAGS;
    struct vector *vector = vector_of(fid);
    int error = 0;
    domain_lock(vector->domain);
    for (size_t i = 0; i < count; i++) {
        if (!vector_at(vector, addresses[i])) {
            error = -FI_EINVAL;
            continue;
        }
        vector->entries[addresses[i]].edition = 0;
        vector->edition++;
        if (addresses[i] < vector->lowest_free)
            vector->lowest_free = addresses[i];
    }
    domain_unlock(vector->domain);
    return error;
}

static int look_up(struct fid_av *fid, fi_addr_t address, void *name, size_t *capacity)
{
    struct vector *vector = vector_of(fid);
    domain_lock(vector->domain);
    const struct vector_entry *entry = vector_at(vector, address);
    if (entry)
        provider_give(name, capacity, &entry->name, sizeof entry->name);
    domain_unlock(vector->domain);
    return entry ? 0 : -FI_EINVAL;
}

static const char *describe(struct fid_av *fid, const void *name, char *buffer, size_t *capacity)
{
    (void)fid;
    char uri[NAME_URI_MAX];
    *capacity =
        (size_t)snprintf(buffer, *capacity, "%s", name_uri(name, uri) ? uri : "(no name of Railhead's)") + 1;
    return buffer;
}

static int close_vector(struct fid *fid)
{
    struct vector *vector = container_of(fid, struct vector, fid.fid);
    if (vector->users)
        return -FI_EBUSY;
    vector->domain->users--;
    free(vector->entries);
    free(vector);
    return 0;
}

static struct fi_ops fid_ops = FID_OPS(close_vector, UNSUPPORTED, UNSUPPORTED);

static struct fi_ops_av vector_ops = {
    .size = sizeof vector_ops,
    .insert = insert,
    .insertsvc = UNSUPPORTED,
    .insertsym = UNSUPPORTED,
    .remove = remove_addresses,
    .lookup = look_up,
    .straddr = describe,
    .av_set = UNSUPPORTED,
};

int vector_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **fid, void *context)
{
    if (attr->name || attr->rx_ctx_bits || attr->flags & ~FI_SYMMETRIC)
        return -FI_ENOSYS;
    struct vector *vector = malloc(sizeof *vector);
    if (!vector)
        return -FI_ENOMEM;
    *vector = (struct vector){.fid = {{FI_CLASS_AV, context, &fid_ops}, &vector_ops},
                              .domain = container_of(domain, struct domain, fid)};
    vector->domain->users++;
    if (attr->type == FI_AV_UNSPEC)
        attr->type = FI_AV_TABLE;
    *fid = &vector->fid;
    return 0;
}
