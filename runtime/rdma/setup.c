/* How an RDMA rail comes about. Each side tells its ports. One of them then offers a queue pair, the other
 * answers with its own, and each attaches the link once a probe has gone both ways. */
#include "runtime/rdma/state.h"

#include "base/error.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

static const nanos PROBE_TIMEOUT = 3 * SECOND;

static bool is_open(const struct rdma_peer *peer)
{
    const struct connector *connector = peer->connector;
    return peer->endpoint && peer->endpoint->state == ENDPOINT_OPEN && !connector->rh->dp.leaving &&
           !connector->is_stopping;
}

/* Even within one host, where an adapter may send the packets out to its switch. */
static bool seals(const struct connector *connector)
{
    enum security level = connector->rh->settings.security;
    return level == SECURITY_AUTO || level == SECURITY_ENCRYPT;
}

static struct rdma_path *path_with_id(const struct rdma_peer *peer, uint64_t rail_id)
{
    list_for_each (path, &peer->paths, struct rdma_path, node)
        if (path->link && path->link->path.rail_id == rail_id)
            return path;
    return NULL;
}

/* ---- Giving up ---- */

static void warn_if_none_works(const struct rdma_peer *peer, const char *cause)
{
    if (peer->makes_offers && is_open(peer) && paths_have_all_failed(peer))
        connector_warn(peer->connector, WARNING_PATHS,
                       "TCP carries the data to %s, since no RDMA path to it works: %s",
                       endpoint_name(peer->endpoint), cause);
}

/* An attached link is the data plane's to close. */
static void close_path(struct rdma_path *path, const char *cause)
{
    if (path->state == PATH_UP) {
        rail_break(path->link->rail, cause);
        return;
    }
    char words[RH_DIAGNOSIS_MAX];
    snprintf(words, sizeof words, "%s to %s: %s", path->link->path.local, path->link->path.remote, cause);
    log_debug(&path->peer->connector->rh->log, "no RDMA rail from %s", words);
    path->link->kind->close(path->link);
    warn_if_none_works(path->peer, words);
}

static void give_up(struct rdma_path *path, const char *cause)
{
    if (path->state != PATH_UP)
        setup_send_refusal(path->peer, path->link->path.rail_id, cause);
    close_path(path, cause);
}

/* The peer may attach its end, and would then write to a ring that nobody reads. */
static void give_up_unattached(struct rdma_peer *peer)
{
    list_for_each (path, &peer->paths, struct rdma_path, node)
        if (path->link && path->state != PATH_UP)
            give_up(path, "the peer is leaving");
}

static void free_path(struct rdma_path *path)
{
    list_remove(&path->node);
    free(path);
}

void setup_end(struct rdma_peer *peer)
{
    list_for_each (path, &peer->paths, struct rdma_path, node) {
        if (path->link)
            path->link->kind->close(path->link);
        free_path(path);
    }
}

/* ---- Making a link ---- */

static void name_path(const struct rdma_path *path, const struct rdma_device *device, uint64_t rail_id)
{
    struct path *named = &path->link->path;
    *named = (struct path){.rail_id = rail_id, .same_host = path->peer->same_host};
    char port[sizeof device->name + sizeof ":255"];
    snprintf(port, sizeof port, "%s:%u", device->name, path->local.port.number);
    text_copy(named->interface, sizeof named->interface, port);
    text_copy(named->local, sizeof named->local, rdma_port_address(&path->local.port).text);
    text_copy(named->remote, sizeof named->remote, rdma_port_address(&path->remote.port).text);
}

/* Returns 0 or an errno value. */
static int open_link(struct rdma_path *path, uint64_t rail_id, size_t ring_size, struct rdma_link_terms *own)
{
    struct connector *connector = path->peer->connector;
    struct rdma_device *device = local_ports_device(&connector->ports, &path->local);
    struct rdma_link_setup setup = {&connector->links, path,      device,
                                    &path->local.port, ring_size, seals(connector)};
    path->link = rdma_link_open(&setup, own);
    if (path->link) {
        name_path(path, device, rail_id);
        return 0;
    }
    int error = errno;
    connector_warn(connector, WARNING_RESOURCES,
                   "TCP carries the data to %s, since %s gives no queue pair: %s%s",
                   endpoint_name(path->peer->endpoint), device->name, errno_text(error),
                   error == ENOMEM || error == EPERM ? "; raise the limit on locked memory (ulimit -l)" : "");
    path_rest(path, connector->rh->dp.now);
    return error;
}

/* False if the path was given up. */
static bool connect_link(struct rdma_path *path, const Rdma__End *end, const struct received_setup *received)
{
    struct rdma_peer *peer = path->peer;
    struct connector *connector = peer->connector;
    if (seals(connector) != (end->secret.len != 0)) {
        give_up(path, "the two processes differ in their security");
        return false;
    }
    path->link->path.key = received->key;
    path->key_changes = received->key_changes;
    struct rdma_link_terms theirs = setup_terms(end);
    context_unlock(connector->rh);
    int error = rdma_link_connect(path->link, &path->remote.port, &theirs);
    connector_lock(connector);
    if (!error)
        error = rdma_link_start(path->link, &theirs, peer->makes_offers);
    explicit_bzero(&theirs, sizeof theirs);
    path->state = PATH_PROBING;
    path->due = peer->makes_offers ? connector->rh->dp.now + PROBE_TIMEOUT : NEVER;
    if (error)
        give_up(path, errno_text(error));
    return !error;
}

static void offer(struct rdma_path *path)
{
    struct connector *connector = path->peer->connector;
    struct rdma_link_terms own;
    if (open_link(path, RAIL_ID_RDMA | ++connector->last_rail_id, connector->rh->settings.rdma.ring_size,
                  &own))
        return;
    path->state = PATH_OFFERED;
    path->due = NEVER;
    setup_send_end(path, &own, seals(connector));
    explicit_bzero(&own, sizeof own);
}

/* ---- What the peer says ---- */

static void take_ports(struct rdma_peer *peer, const Rdma__Ports *ports)
{
    free(peer->ports);
    peer->ports = calloc(ports->n_ports + 1, sizeof *peer->ports);
    peer->port_count = peer->ports ? ports->n_ports : 0;
    for (size_t i = 0; i < peer->port_count; i++)
        peer->ports[i] = setup_port(ports->ports[i]);
    peer->makes_offers = peer->connector->nonce > ports->nonce;
    if (peer->port_count && peer->connector->ports.count && list_empty(&peer->paths))
        warn_if_none_works(peer, "its ports are on another kind of fabric, or another subnet");
}

static void take_offer(struct rdma_peer *peer, const Rdma__End *end, const struct received_setup *received)
{
    struct connector *connector = peer->connector;
    struct named_port remote = setup_port(end->from);
    struct named_port wanted = setup_port(end->to);
    const struct named_port *local = local_ports_find(&connector->ports, &wanted.port);
    if (!local || connector->has_forked || peer->makes_offers || list_length(&peer->paths) > RDMA_PORTS_MAX) {
        setup_send_refusal(peer, end->rail_id, "the peer no longer uses that port");
        return;
    }
    struct rdma_path *path = path_add(peer, local, &remote);
    struct rdma_link_terms own;
    int error = path ? open_link(path, end->rail_id, end->ring_size, &own) : ENOMEM;
    if (error) {
        char cause[RAIL_CAUSE_MAX];
        snprintf(cause, sizeof cause, "the peer gets no queue pair: %s", errno_text(error));
        setup_send_refusal(peer, end->rail_id, cause);
    } else if (connect_link(path, end, received)) {
        setup_send_end(path, &own, seals(connector));
    }
    explicit_bzero(&own, sizeof own);
}

static void take_setup(struct rdma_peer *peer, const struct received_setup *received)
{
    const Rdma__Setup *setup = received->setup;
    if (setup->body_case == RDMA__SETUP__BODY_PORTS) {
        take_ports(peer, setup->ports);
    } else if (setup->body_case == RDMA__SETUP__BODY_OFFER) {
        take_offer(peer, setup->offer, received);
    } else if (setup->body_case == RDMA__SETUP__BODY_ANSWER) {
        struct rdma_path *path = path_with_id(peer, setup->answer->rail_id);
        if (path && path->state == PATH_OFFERED)
            connect_link(path, setup->answer, received);
    } else {
        char cause[RAIL_CAUSE_MAX];
        text_copy(cause, sizeof cause, setup->refusal->cause);
        text_sanitize(cause);
        struct rdma_path *path = path_with_id(peer, setup->refusal->rail_id);
        if (path)
            close_path(path, cause);
    }
}

/* ---- Reviewing ---- */

/* If the data plane refuses it, it is closed at once. */
bool setup_attach_if_proven(struct rdma_path *path)
{
    struct rdma_peer *peer = path->peer;
    const struct connector *connector = peer->connector;
    if (path->state != PATH_PROBING || !rdma_link_is_proven(path->link) || !peer->endpoint ||
        path->key_changes != connector->key_changes || connector->has_forked)
        return false;
    path->state = PATH_UP;
    path->due = NEVER;
    path->has_worked = true;
    dataplane_attach(&connector->rh->dp, peer->endpoint->peer, path->link);
    if (path->link)
        rdma_link_wake(path->link);
    return true;
}

static void review_probe(struct rdma_path *path)
{
    const struct connector *connector = path->peer->connector;
    path->link->kind->health(path->link); /* which takes the completions that have come */
    if (path->link->failure)
        give_up(path, path->link->failure);
    else if (path->state == PATH_PROBING && path->key_changes != connector->key_changes)
        give_up(path, "the keys have changed");
    else if (!setup_attach_if_proven(path) && path->due <= connector->rh->dp.now)
        give_up(path, "no answer to a probe");
}

static bool peer_has_port(const struct rdma_peer *peer, const struct rdma_port *address)
{
    for (size_t i = 0; i < peer->port_count; i++)
        if (rdma_port_same_address(&peer->ports[i].port, address))
            return true;
    return false;
}

/* A pair whose port has gone is tried at once when the port returns. It is remembered only if it has worked.
 */
static void review_path(struct rdma_path *path)
{
    const struct rdma_peer *peer = path->peer;
    const struct connector *connector = peer->connector;
    bool is_here = !connector->has_forked && local_ports_find(&connector->ports, &path->local.port);
    bool is_there = peer_has_port(peer, &path->remote.port);
    if (path->link && !(is_here && is_there))
        give_up(path, is_here ? "the peer's port went down" : "its port went down");
    else if (path->link && path->state != PATH_UP)
        review_probe(path);
    if (path->link || (is_here && is_there && peer->makes_offers))
        return;
    if (path->has_worked && peer->makes_offers)
        path->due = path->pause = 0;
    else
        free_path(path);
}

static nanos next_due(const struct rdma_peer *peer, nanos now)
{
    nanos soonest = NEVER;
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a path leaves the list before it is freed. */
    list_for_each (path, &peer->paths, struct rdma_path, node)
        if (path->link || path->due > now)
            soonest = MIN(soonest, path->due);
    return soonest;
}

nanos setup_review(struct rdma_peer *peer)
{
    struct connector *connector = peer->connector;
    if (peer->told_of != connector->ports_version + connector->has_forked && is_open(peer)) {
        peer->told_of = connector->ports_version + connector->has_forked;
        setup_send_ports(peer);
    }
    for (struct received_setup *received; (received = list_pop(&peer->inbox, struct received_setup, node));) {
        if (is_open(peer))
            take_setup(peer, received);
        rdma__setup__free_unpacked(received->setup, NULL);
        free(received);
    }
    if (!is_open(peer)) {
        give_up_unattached(peer);
        return NEVER;
    }
    list_for_each (path, &peer->paths, struct rdma_path, node)
        review_path(path);
    nanos now = connector->rh->dp.now;
    if (peer->makes_offers && !connector->has_forked)
        for (struct rdma_path *path; (path = paths_choose(peer, now));)
            offer(path);
    return next_due(peer, now);
}
