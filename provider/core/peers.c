#include "core/peers.h"

#include <stdlib.h>

/* Peer numbers are never reused, so a table of them all would grow with every client of a server. */
enum { SOURCES = 4096 };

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
    for (size_t i = 0; i < peers->capacity; i++) {
        if (peers->by_address[i])
            free(peers->by_address[i]->failure);
        free(peers->by_address[i]);
    }
    free(peers->by_address);
    free(peers->sources);
}

static bool grow(struct peers *peers, size_t capacity)
{
    struct av_peer **by_address = reallocarray(peers->by_address, capacity, sizeof(struct av_peer *));
    if (!by_address)
        return false;
    peers->by_address = by_address;
    while (peers->capacity < capacity)
        by_address[peers->capacity++] = NULL;
    return true;
}

struct av_peer *peers_get(struct peers *peers, const struct av *av, fi_addr_t address)
{
    if (address >= peers->capacity && !grow(peers, av->capacity))
        return NULL;
    struct av_peer **peer = &peers->by_address[address];
    if (!*peer && (*peer = calloc(1, sizeof **peer))) {
        backlog_init(&(*peer)->backlog);
        (*peer)->domain = av->domain;
    }
    return *peer;
}

static void on_dialled(rh_context *rh, const rh_result *result)
{
    (void)rh;
    struct av_peer *peer = result->user;
    domain_lock(peer->domain);
    if (result->status == RH_OK) {
        peer->number = result->peer;
        peer->generation = peer->dialled;
    } else if ((peer->failure = malloc(sizeof *peer->failure))) {
        peer->failure->status = result->status;
        memcpy(peer->failure->message, result->message, sizeof result->message);
    }
    peer->dialled = 0;
    domain_unlock(peer->domain);
}

static rh_status dial(struct av_peer *peer, rh_context *rh, const char *uri, uint64_t generation,
                      rh_error *why)
{
    *why = peer->failure ? *peer->failure : (rh_error){.status = RH_BUSY};
    free(peer->failure);
    peer->failure = NULL;
    if (peer->dialled || why->status != RH_BUSY)
        return why->status;
    rh_status status = rh_peer_add(rh, uri, &(rh_op){.callback = on_dialled, .user = peer}, NULL);
    peer->dialled = status == RH_OK ? generation : 0;
    return why->status = status == RH_OK ? RH_BUSY : status;
}

rh_status peer_resolve(struct av_peer *peer, rh_context *rh, const struct av_entry *entry, rh_error *why)
{
    if (peer->generation == entry->generation)
        return RH_OK;
    char uri[NAME_URI_MAX];
    if (!name_uri(&entry->name, uri)) {
        *why = (rh_error){RH_PEER_UNREACHABLE, "the address has no port"};
        return why->status;
    }
    if (!name_has_identity(&entry->name))
        return dial(peer, rh, uri, entry->generation, why);
    if (rh_peer_from_uri(rh, uri, &peer->number, why) != RH_OK)
        return why->status;
    peer->generation = entry->generation;
    return RH_OK;
}

/* An entry without an identity stands for whichever process listens there. */
static bool is_process(const struct name *entry, const struct name *process)
{
    if (name_has_identity(entry))
        return !memcmp(entry, process, NAME_IDENTITY_SIZE);
    struct name_location wanted;
    struct name_location own;
    for (size_t i = 0; name_location(entry, 0, &wanted) && name_location(process, i, &own); i++)
        if (own.port == wanted.port && !strcmp(own.host, wanted.host))
            return true;
    return false;
}

static fi_addr_t search(const struct peers *peers, rh_context *rh, const struct av *av, rh_peer peer)
{
    for (fi_addr_t address = 0; address < peers->capacity; address++) {
        const struct av_peer *known = peers->by_address[address];
        if (known && known->number == peer && av_get(av, address) &&
            known->generation == av_get(av, address)->generation)
            return address;
    }
    rh_peer_info *row;
    size_t count;
    if (rh_peer_list(rh, peer, &row, &count) != RH_OK)
        return FI_ADDR_NOTAVAIL;
    struct name name;
    bool named = count && name_from_process(&name, row->name);
    if (named)
        name_add_addresses(&name, row->uri);
    free(row);
    for (fi_addr_t address = 0; named && address < av->capacity; address++)
        if (av_get(av, address) && is_process(&av_get(av, address)->name, &name))
            return address;
    return FI_ADDR_NOTAVAIL;
}

fi_addr_t peers_address(struct peers *peers, rh_context *rh, const struct av *av, rh_peer peer)
{
    if (!peers->sources || peer < 0 || !av || !av->generation)
        return FI_ADDR_NOTAVAIL;
    struct source *source = &peers->sources[peer % SOURCES];
    if (source->peer != peer || source->generation != av->generation)
        *source = (struct source){peer, search(peers, rh, av, peer), av->generation};
    return source->address;
}
