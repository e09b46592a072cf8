/* Address vectors: tables of names, whichever type was asked for. Inserting one connects to nobody. Guarded
 * by the domain's lock. */
#pragma once

#include "domain.h"
#include "name.h"

struct vector_entry {
    struct name name;
    uint64_t edition; /* the vector's when this was inserted, or 0 if the place is free */
};

struct vector {
    struct fid_av fid;
    struct domain *domain;
    atomic_int users;
    struct vector_entry *entries;
    size_t capacity;
    size_t lowest_free; /* or below it */
    uint64_t edition;   /* grows with every change */
};

int vector_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **fid, void *context);

static inline const struct vector_entry *vector_at(const struct vector *vector, fi_addr_t address)
{
    return address < vector->capacity && vector->entries[address].edition ? &vector->entries[address] : NULL;
}

/* Goes by the name's identity alone. FI_ADDR_NOTAVAIL if it is not there. */
fi_addr_t vector_find(const struct vector *vector, const struct name *name);
