#include "av.h"

#include <stdio.h>
#include <stdlib.h>

static struct av *av_of(struct fid_av *fid)
{
    return container_of(fid, struct av, fid);
}

fi_addr_t av_find(const struct av *av, const struct name *name)
{
    for (fi_addr_t address = 0; address < av->capacity; address++)
        if (av_get(av, address) && !memcmp(&av->entries[address].name, name, NAME_IDENTITY_SIZE))
            return address;
    return FI_ADDR_NOTAVAIL;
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
    *address = FI_ADDR_NOTAVAIL;
    if (!name_uri(name, uri))
        return FI_EADDRNOTAVAIL;
    while (av_get(av, av->lowest_free))
        av->lowest_free++;
    if (av->lowest_free == av->capacity && !grow(av))
        return FI_ENOMEM;
    *address = av->lowest_free;
    av->entries[*address] = (struct av_entry){*name, ++av->generation};
    return 0;
}

static int av_insert(struct fid_av *fid, const void *names, size_t count, fi_addr_t *addresses,
                     uint64_t flags, void *context)
{
    if (flags & ~(FI_MORE | FI_SYNC_ERR))
        return -FI_EBADFLAGS;
    if (count && (!names || (flags & FI_SYNC_ERR && !context)))
        return -FI_EINVAL;
    struct av *av = av_of(fid);
    int inserted = 0;
    domain_lock(av->domain);
    for (size_t i = 0; i < count; i++) {
        fi_addr_t unwanted;
        int error = insert_one(av, (const struct name *)names + i, addresses ? &addresses[i] : &unwanted);
        if (flags & FI_SYNC_ERR)
            ((int *)context)[i] = error;
        inserted += !error;
    }
    domain_unlock(av->domain);
    return inserted;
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
    if (entry)
        provider_copy_out(name, capacity, &entry->name, sizeof entry->name);
    domain_unlock(av->domain);
    return entry ? 0 : -FI_EINVAL;
}

static const char *av_straddr(struct fid_av *fid, const void *name, char *buffer, size_t *capacity)
{
    (void)fid;
    char uri[NAME_URI_MAX];
    *capacity =
        (size_t)snprintf(buffer, *capacity, "%s", name_uri(name, uri) ? uri : "(no name of Railhead's)") + 1;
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
    .insertsvc = UNSUPPORTED,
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

/* ---- Peer numbers ---- */

/* Peer numbers are never reused, so a table of them all would grow with every client of a server. */
enum { SOURCES = 4096 };

struct av_peer {
    rh_peer peer;
    uint64_t generation; /* This is the generation of the AV entry. */
};

struct source {
    rh_peer peer;
    fi_addr_t address;
    uint64_t generation; /* This is the generation of the AV. */
};

bool peers_init(struct peers *peers, bool with_sources)
{
    *peers = (struct peers){.sources = with_sources ? calloc(SOURCES, sizeof *peers->sources) : NULL};
    return peers->sources || !with_sources;
}

void peers_free(struct peers *peers)
{
    free(peers->by_address);
    free(peers->sources);
}

static bool grow_peers(struct peers *peers, size_t capacity)
{
    struct av_peer *by_address = reallocarray(peers->by_address, capacity, sizeof *by_address);
    if (!by_address)
        return false;
    memset(by_address + peers->capacity, 0, (capacity - peers->capacity) * sizeof *by_address);
    peers->by_address = by_address;
    peers->capacity = capacity;
    return true;
}

rh_status peers_number(struct peers *peers, rh_context *rh, const struct av *av, fi_addr_t address,
                       rh_peer *peer, rh_error *why)
{
    if (address >= peers->capacity && !grow_peers(peers, av->capacity)) {
        snprintf(why->message, sizeof why->message, "%s", rh_status_text(RH_NO_MEMORY));
        return why->status = RH_NO_MEMORY;
    }
    const struct av_entry *entry = &av->entries[address];
    struct av_peer *av_peer = &peers->by_address[address];
    if (av_peer->generation != entry->generation) {
        char uri[NAME_URI_MAX];
        name_uri(&entry->name, uri);
        if (rh_peer_from_uri(rh, uri, &av_peer->peer, why) != RH_OK)
            return why->status;
        av_peer->generation = entry->generation;
    }
    *peer = av_peer->peer;
    return RH_OK;
}

static fi_addr_t search(rh_context *rh, const struct av *av, rh_peer peer)
{
    rh_peer_info *row;
    size_t count;
    if (rh_peer_list(rh, peer, &row, &count) != RH_OK)
        return FI_ADDR_NOTAVAIL;
    struct name name;
    bool named = count && name_from_process(&name, row->name);
    free(row);
    return named ? av_find(av, &name) : FI_ADDR_NOTAVAIL;
}

fi_addr_t peers_address(struct peers *peers, rh_context *rh, const struct av *av, rh_peer peer)
{
    if (!peers->sources || peer < 0 || !av || !av->generation)
        return FI_ADDR_NOTAVAIL;
    struct source *source = &peers->sources[peer % SOURCES];
    if (source->peer != peer || source->generation != av->generation)
        *source = (struct source){peer, search(rh, av, peer), av->generation};
    return source->address;
}
