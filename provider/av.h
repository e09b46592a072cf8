/* An address vector is a table of names, whichever type was asked for. Inserting a name opens no
 * connection. The domain's lock guards it. */
#pragma once

#include "bootstrap/name.h"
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

/* Compares only the name's identity. Returns FI_ADDR_NOTAVAIL if it is absent. */
fi_addr_t av_find(const struct av *av, const struct name *name);

/* This maps an address vector's addresses to one context's peer numbers, and back. A peer is added on first
 * use. */
struct peers {
    struct av_peer *by_address; /* An fi_addr_t indexes this. */
    size_t capacity;
    struct source *sources; /* This caches addresses by peer number. It is NULL without FI_SOURCE. */
};

bool peers_init(struct peers *peers, bool with_sources);
void peers_free(struct peers *peers);

/* The address must be in the vector. */
rh_status peers_number(struct peers *peers, rh_context *rh, const struct av *av, fi_addr_t address,
                       rh_peer *peer, rh_error *why);

/* Returns FI_ADDR_NOTAVAIL if the peer is not in the AV, or sources are not reported. */
fi_addr_t peers_address(struct peers *peers, rh_context *rh, const struct av *av, rh_peer peer);
