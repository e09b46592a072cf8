#include "peers.h"

#include <stdio.h>
#include <stdlib.h>

/* Peer numbers are never reused, so a table of them all would grow with every client of a server. */
enum { SOURCES = 4096 };

struct route {
    rh_peer peer;
    uint64_t edition; /* of the entry that it was made for */
};

struct source {
    rh_peer peer;
    fi_addr_t address;
    uint64_t edition; /* of the vector */
};

bool peers_init(struct peers *peers, bool with_sources)
{
    *peers = (struct peers){.sources = with_sources ? calloc(SOURCES, sizeof *peers->sources) : NULL};
    return peers->sources || !with_sources;
}

void peers_free(struct peers *peers)
{
    free(peers->routes);
    free(peers->sources);
}

static bool grow(struct peers *peers, size_t capacity)
{
    struct route *routes = reallocarray(peers->routes, capacity, sizeof *routes);
    if (!routes)
        return false;
    memset(routes + peers->capacity, 0, (capacity - peers->capacity) * sizeof *routes);
    peers->routes = routes;
    peers->capacity = capacity;
    return true;
}

rh_status peers_number(struct peers *peers, rh_context *rh, const struct vector *vector, fi_addr_t address,
                       rh_peer *peer, rh_error *why)
{
    if (address >= peers->capacity && !grow(peers, vector->capacity)) {
        snprintf(why->message, sizeof why->message, "%s", rh_status_text(RH_NO_MEMORY));
        return why->status = RH_NO_MEMORY;
    }
    const struct vector_entry *entry = &vector->entries[address];
    struct route *route = &peers->routes[address];
    if (route->edition != entry->edition) {
        char uri[NAME_URI_MAX];
        name_uri(&entry->name, uri);
        if (rh_peer_from_uri(rh, uri, &route->peer, why) != RH_OK)
            return why->status;
        route->edition = entry->edition;
    }
    *peer = route->peer;
    return RH_OK;
}

static fi_addr_t search(rh_context *rh, const struct vector *vector, rh_peer peer)
{
    rh_peer_info *row;
    size_t count;
    if (rh_peer_list(rh, peer, &row, &count) != RH_OK)
        return FI_ADDR_NOTAVAIL;
    struct name name;
    bool named = count && name_from_process(&name, row->name);
    free(row);
    return named ? vector_find(vector, &name) : FI_ADDR_NOTAVAIL;
}

fi_addr_t peers_address(struct peers *peers, rh_context *rh, const struct vector *vector, rh_peer peer)
{
    if (!peers->sources || peer < 0 || !vector || !vector->edition)
        return FI_ADDR_NOTAVAIL;
    struct source *source = &peers->sources[peer % SOURCES];
    if (source->peer != peer || source->edition != vector->edition)
        *source = (struct source){peer, search(rh, vector, peer), vector->edition};
    return source->address;
}
