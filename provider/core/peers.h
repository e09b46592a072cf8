/* This maps an address vector's addresses to one context's peers, and back. A peer is added on first use. The
 * domain's lock guards it. */
#pragma once

#include "av.h"
#include "core/backlog.h"

struct av_peer {
    rh_peer number;
    uint64_t generation; /* The number belongs to this generation of the AV entry. */
    size_t under_way;    /* So many transmissions have started and not completed. */
    struct backlog backlog;

    /* An address without an identity has no number until its process has answered. */
    struct domain *domain;
    uint64_t dialled;  /* This is the generation that is being dialled, or 0. */
    rh_error *failure; /* This says why the last dial failed, until an operation has reported it. */
};

struct peers {
    struct av_peer **by_address; /* An fi_addr_t indexes this. */
    size_t capacity;
    struct source *sources; /* This caches addresses by peer number. It is NULL without FI_SOURCE. */
};

bool peers_init(struct peers *peers, bool with_sources);
void peers_free(struct peers *peers);

/* The address must be in the vector. Returns NULL if memory ran out. */
struct av_peer *peers_get(struct peers *peers, const struct av *av, fi_addr_t address);

/* Makes `peer->number` that of the entry. Returns RH_BUSY while it has to wait for an answer. */
rh_status peer_resolve(struct av_peer *peer, rh_context *rh, const struct av_entry *entry, rh_error *why);

/* Returns FI_ADDR_NOTAVAIL if the peer is not in the AV, or sources are not reported. */
fi_addr_t peers_address(struct peers *peers, rh_context *rh, const struct av *av, rh_peer peer);
