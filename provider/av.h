/* An address vector is a table of names, whichever type was asked for. Inserting a name opens no
 * connection. The domain's lock guards it. */
#pragma once

#include "bootstrap/address.h"
#include "domain.h"

struct av_entry {
    struct name name;
    uint64_t generation; /* This is the AV's generation at insertion, or 0 if the entry is free. */
};

struct av {
    struct fid_av fid;
    struct domain *domain;
    atomic_int refcount;
    struct av_entry *entries;
    size_t capacity;
    size_t lowest_free;  /* No entry below this one is free. */
    uint64_t generation; /* It grows with every change. */
};

int av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **fid, void *context);

static inline const struct av_entry *av_get(const struct av *av, fi_addr_t address)
{
    return address < av->capacity && av->entries[address].generation ? &av->entries[address] : NULL;
}
