/* This turns a peer's addresses into the candidates worth trying. Subnets only choose the device to leave by
 * and the order of the race; the handshake alone decides who was reached. */
#include "oob/dial/state.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* One of the peer's addresses. */
struct target {
    struct address address;
    const char *host; /* in its place, if it has no length */
    enum control_transport transport;
    struct device_pair devices;
    bool given;
    struct candidate *name;
    const char *zone; /* or NULL */
    bool advertised;
    bool last_resort;
};

enum path_priority priority_of_both(int one, int other)
{
    if (one < 0 || other < 0)
        return PATH_STANDBY;
    return one > 0 || other > 0 ? PATH_PREFERRED : PATH_NORMAL;
}

static int promise_of(const struct candidate *candidate)
{
    const struct peer *peer = candidate->dial->peer;
    bool proven = address_same(&candidate->params.to, &peer->proven);
    bool own = interfaces_find(&peer->oob->interfaces, &candidate->params.to);
    bool likely = !candidate->last_resort && candidate->source == SOURCE_OBVIOUS;
    return -64 * transport_order_place(candidate) + 32 * likely + 8 * (int)candidate->devices.priority +
           4 * proven + 2 * !own + (candidate->params.device[0] != '\0');
}

static void insert_in_order(struct dial *dial, struct candidate *candidate)
{
    candidate->promise = promise_of(candidate);
    struct list *after = dial->candidates.previous;
    while (after != &dial->candidates &&
           CONTAINER_OF(after, struct candidate, node)->promise < candidate->promise)
        after = after->previous;
    list_insert_after(after, &candidate->node);
}

void candidate_leave_from(struct candidate *candidate, const struct interface *from, bool by_its_device)
{
    candidate->params.from = from ? from->address : (struct address){0};
    text_copy(candidate->params.device, sizeof candidate->params.device, by_its_device ? from->name : "");
    candidate->devices.local = from ? from->device : 0;
    candidate->devices.priority =
        priority_of_both(candidate->remote_priority, from ? from->priority : PATH_NORMAL);
}

struct candidate *candidate_duplicate(const struct candidate *original, enum source source)
{
    struct candidate *candidate = oob_allocate(original->dial->peer->oob, sizeof *candidate + 1);
    if (!candidate)
        return NULL;
    *candidate = (struct candidate){.dial = original->dial,
                                    .transport = original->transport,
                                    .params.to = original->params.to,
                                    .devices.remote = original->devices.remote,
                                    .given = original->given,
                                    .last_resort = original->last_resort,
                                    .source = source,
                                    .is_detour = *original->params.device,
                                    .remote_priority = original->remote_priority,
                                    .name = original->name};
    candidate_leave_from(candidate, NULL, false);
    insert_in_order(original->dial, candidate);
    return candidate;
}

static bool is_listed(const struct dial *dial, const struct target *target, const char *host,
                      const char *device)
{
    list_for_each (other, &dial->candidates, struct candidate, node)
        if (other->transport == target->transport && other->params.to.port == target->address.port &&
            other->source == SOURCE_OBVIOUS && !strcmp(other->host, host) &&
            (*host || address_same(&other->params.to, &target->address)) &&
            !strcmp(other->params.device, device))
            return true;
    return false;
}

/* `from` is NULL to leave the device to the routing table. Gives NULL if nothing was added. */
static struct candidate *add(struct dial *dial, const struct target *target, const struct interface *from)
{
    const char *host = target->address.length ? "" : target->host;
    if (is_listed(dial, target, host, from ? from->name : ""))
        return NULL;
    struct candidate *candidate = oob_allocate(dial->peer->oob, sizeof *candidate + strlen(host) + 1);
    if (!candidate)
        return NULL;
    memcpy(candidate->host, host, strlen(host) + 1);
    candidate->dial = dial;
    candidate->transport = target->transport;
    candidate->params.to = target->address;
    candidate->devices = target->devices;
    candidate->given = target->given;
    candidate->last_resort = target->last_resort;
    candidate->name = target->name;
    candidate->remote_priority = target->devices.priority;
    candidate_leave_from(candidate, from, from);
    insert_in_order(dial, candidate);
    return candidate;
}

/* For control, an address stands for UDP as well. */
static void add_both(struct dial *dial, const struct target *target, const struct interface *from)
{
    add(dial, target, from);
    struct target by_udp = *target;
    by_udp.transport = CONTROL_UDP;
    if (dial->purpose == WIRE__PURPOSE__CONTROL && target->address.length &&
        transport_order_allows(dial->peer, CONTROL_UDP))
        add(dial, &by_udp, from);
}

static void skip(struct dial *dial, const struct target *target, const char *reason, const char *device)
{
    struct candidate *candidate = target->last_resort ? NULL : add(dial, target, NULL);
    if (!candidate)
        return;
    candidate->outcome = OUTCOME_SKIPPED;
    snprintf(candidate->words, sizeof candidate->words, "not tried: %s (%s)", reason, device);
}

/* One candidate for each device on the target's subnet, or else one by the routing table. */
static void add_remote(struct dial *dial, const struct target *target)
{
    const struct interfaces *interfaces = &dial->peer->oob->interfaces;
    const struct interface *excluded = NULL;
    bool on_link = false;
    for (size_t i = 0; i < interfaces->count; i++) {
        const struct interface *interface = &interfaces->items[i];
        if (!interface->up || !interface_reaches(interface, &target->address))
            continue;
        if (interface->included)
            add_both(dial, target, interface);
        else
            excluded = interface;
        on_link |= interface->included;
    }
    if (!on_link && excluded && !target->given)
        skip(dial, target, "the network settings leave out its subnet", excluded->name);
    else if (!on_link)
        add_both(dial, target, NULL);
}

static bool has_device(const struct interfaces *interfaces, const char *name)
{
    for (size_t i = 0; name && i < interfaces->count; i++)
        if (!strcmp(interfaces->items[i].name, name))
            return true;
    return false;
}

/* It may be on any link. A zone says which, unless it was meant for a host whose devices have other names. */
static void add_link_local(struct dial *dial, const struct target *target, bool elsewhere)
{
    const struct interfaces *interfaces = &dial->peer->oob->interfaces;
    bool zoned = target->zone && has_device(interfaces, target->zone);
    bool found = false;
    for (size_t i = 0; i < interfaces->count; i++) {
        const struct interface *interface = &interfaces->items[i];
        bool is_own = address_same(&interface->address, &target->address);
        if (!(interface->allowed || (interface->up && target->given)) || (is_own && elsewhere) ||
            !interface_reaches(interface, &target->address) ||
            (zoned && strcmp(interface->name, target->zone) != 0))
            continue;
        add_both(dial, target, interface);
        found = true;
    }
    if (!found && target->address.length == 4)
        add_remote(dial, target);
    else if (!found)
        skip(dial, target, "no device here can reach it", "it is link-local");
}

static void add_target(struct dial *dial, const struct target *target)
{
    const struct peer *peer = dial->peer;
    const struct interface *own = interfaces_find(&peer->oob->interfaces, &target->address);
    bool elsewhere = peer->card && peer->card->network && !peer_shares_host(peer);
    if (address_is_link_local(&target->address) && (target->address.length == 16 || !own))
        add_link_local(dial, target, elsewhere);
    else if (own && elsewhere && !target->given && !target->advertised)
        skip(dial, target, "this host has the same address", own->name);
    else if (own || !target->address.length)
        add_both(dial, target, NULL);
    else
        add_remote(dial, target);
}

static struct target target_of(const Wire__Card *card, const Wire__Contact *contact)
{
    return (struct target){
        .address = contact_address(card, contact),
        .host = contact->host,
        .devices = {.remote = contact->device, .priority = (enum path_priority)contact->priority},
        .advertised = contact->origin == WIRE__ORIGIN__ADVERTISED};
}

static bool is_own_loopback(const struct target *target)
{
    return address_is_loopback(&target->address) && !target->advertised;
}

/* Adds the card's loopback contacts, or all the others that the peer has listed. */
static void add_contacts(struct dial *dial, bool loopback)
{
    const Wire__Card *card = dial->peer->card;
    for (size_t i = 0; i < card->n_contacts; i++) {
        struct target target = target_of(card, card->contacts[i]);
        if (is_own_loopback(&target) == loopback && card->contacts[i]->origin != WIRE__ORIGIN__OBSERVED)
            add_target(dial, &target);
    }
}

/* A peer that seems to share this host is on a clone of it if it has addresses that this host lacks. */
static void add_contacts_of_clone(struct dial *dial)
{
    const Wire__Card *card = dial->peer->card;
    for (size_t i = 0; i < card->n_contacts; i++) {
        struct target target = target_of(card, card->contacts[i]);
        target.last_resort = card->contacts[i]->origin != WIRE__ORIGIN__INTERFACE;
        if (!interfaces_find(&dial->peer->oob->interfaces, &target.address))
            add_target(dial, &target);
    }
}

static void add_given(struct dial *dial, bool last_resort)
{
    const struct uri *given = dial->peer->given;
    for (size_t i = 0; given && i < given->count; i++)
        add_target(dial, &(struct target){.address = given->locations[i].address,
                                          .host = given->locations[i].host,
                                          .zone = given->locations[i].zone,
                                          .given = dial->purpose == WIRE__PURPOSE__CONTROL || last_resort,
                                          .last_resort = last_resort});
}

static void add_guess(struct dial *dial, struct address address)
{
    address.port = address.port ? address.port : (uint16_t)dial->peer->card->port;
    if (address.length && !interfaces_find(&dial->peer->oob->interfaces, &address))
        add_target(dial, &(struct target){.address = address, .host = "", .last_resort = true});
}

/* Where addresses are translated, the peer cannot know those that lead to it. But it, or another process on
 * its host, has been met at some. They might be on a network that the settings keep data off. */
static void add_last_resorts(struct dial *dial)
{
    const struct peer *peer = dial->peer;
    if (dial->purpose != WIRE__PURPOSE__CONTROL &&
        (peer->card->restricted || interfaces_are_restricted(peer->oob->settings)))
        return;
    if (!peer_shares_host(peer) || !interfaces_find(&peer->oob->interfaces, &peer->proven))
        add_given(dial, true);
    add_guess(dial, peer->proven);
    add_guess(dial, card_observed(peer->card));
    list_for_each (other, &peer->oob->peers->all, struct peer, node)
        if (other != peer && other->proven.port && other->card && other->card->network &&
            other->card->network == peer->card->network && !card_has_interface(other->card, &other->proven))
            add_guess(dial, address_with_port(other->proven, 0));
}

static void add_relay(struct dial *dial)
{
    const struct peer *peer = dial->peer;
    if (!peer->oob->settings->server.count || !peer->session || peer->session->with_server ||
        peer->session->between_servers || !*peer->job)
        return;
    struct candidate *candidate = oob_allocate(peer->oob, sizeof *candidate + 1);
    if (!candidate)
        return;
    candidate->dial = dial;
    candidate->relayed = true;
    candidate->promise = INT_MIN;
    list_append(&dial->candidates, &candidate->node);
}

/* The address at which a job meets may be on a network that is not meant for its data. */
static void add_by_tcp(struct dial *dial)
{
    const struct peer *peer = dial->peer;
    bool control = dial->purpose == WIRE__PURPOSE__CONTROL;
    if (peer_shares_host(peer))
        add_contacts(dial, true);
    if (!list_empty(&dial->candidates)) {
        add_contacts_of_clone(dial);
        add_last_resorts(dial);
        return;
    }
    if (control || (peer->session && peer->card))
        add_given(dial, false);
    if (peer->card)
        add_contacts(dial, false);
    if (peer->card && list_empty(&dial->candidates))
        add_contacts(dial, true);
    if (peer->card)
        add_last_resorts(dial);
    if (control)
        add_relay(dial);
}

static void add_ib(struct dial *dial, struct ib_address address, bool given)
{
    struct oob *oob = dial->peer->oob;
    if (!address.queue_pair || !oob->dialling->datagrams.ud)
        return;
    list_for_each (other, &dial->candidates, struct candidate, node)
        if (ib_address_same(&other->ib, &address))
            return;
    struct candidate *candidate = oob_allocate(oob, sizeof *candidate + 1);
    if (!candidate)
        return;
    *candidate = (struct candidate){.dial = dial, .transport = CONTROL_UD, .ib = address, .given = given};
    if (!address.lid != !oob->dialling->datagrams.ib.lid) {
        candidate->outcome = OUTCOME_SKIPPED;
        text_copy(candidate->words, sizeof candidate->words,
                  "not tried: one end is InfiniBand, and the other RoCE");
    }
    insert_in_order(dial, candidate);
}

/* What an earlier discovery attempt found was of an earlier start of the process. */
void candidates_discovered(struct dial *dial, const Wire__Card *card)
{
    struct ib_address address = card_ib(card);
    list_for_each (other, &dial->candidates, struct candidate, node)
        if (other->transport == CONTROL_UD && !other->given && !ib_address_same(&other->ib, &address))
            candidate_free(other);
    add_ib(dial, address, false);
    dial->discovered = true;
}

static void add_shared_memory(struct dial *dial)
{
    struct candidate *candidate = oob_allocate(dial->peer->oob, sizeof *candidate + 1);
    if (!candidate)
        return;
    candidate->dial = dial;
    candidate->params =
        (struct connect_params){.to = address_loopback(0), .unix_domain = peer_incarnation(dial->peer)};
    candidate->promise = INT_MAX;
    candidate->devices = (struct device_pair){DEVICE_SHM, DEVICE_SHM, PATH_NORMAL};
    list_insert_after(&dial->candidates, &candidate->node);
}

void candidates_gather(struct dial *dial)
{
    const struct oob *oob = dial->peer->oob;
    add_by_tcp(dial);
    if (dial->purpose == WIRE__PURPOSE__CONTROL && dial->peer->given)
        add_ib(dial, dial->peer->given->ib, true);
    if (dial->purpose == WIRE__PURPOSE__CONTROL && dial->peer->card)
        add_ib(dial, card_ib(dial->peer->card), false);
    if (dial->purpose != WIRE__PURPOSE__RAIL)
        return;
    if (!(oob->settings->links & LINK_TCP)) {
        list_for_each (candidate, &dial->candidates, struct candidate, node) {
            candidate->outcome = OUTCOME_SKIPPED;
            text_copy(candidate->words, sizeof candidate->words, "not tried: `links` leaves out tcp");
        }
    }
    if (oob->dialling->shares_memory && peer_shares_host(dial->peer))
        add_shared_memory(dial);
}

static bool among(const struct resolved *resolved, const struct address *address)
{
    for (size_t i = 0; i < resolved->count; i++)
        if (address_same(&resolved->addresses[i], address))
            return true;
    return false;
}

void candidates_resolved(struct candidate *name, const struct resolved *resolved)
{
    struct resolved usable = *resolved;
    for (size_t i = 0; i < usable.count; i++)
        usable.addresses[i] = address_to_call(usable.addresses[i], name->params.to.port);

    list_for_each (candidate, &name->dial->candidates, struct candidate, node)
        if (candidate->name == name && candidate->attempt == ATTEMPT_NONE &&
            !among(&usable, &candidate->params.to))
            candidate_free(candidate);
    for (size_t i = 0; i < usable.count; i++)
        add_target(name->dial, &(struct target){.address = usable.addresses[i],
                                                .host = "",
                                                .devices = name->devices,
                                                .given = name->given,
                                                .name = name,
                                                .last_resort = name->last_resort});
}

void candidate_free(struct candidate *candidate)
{
    attempt_abandon(candidate);
    list_remove(&candidate->node);
    free(candidate);
}

struct address_text candidate_label(const struct candidate *candidate)
{
    if (candidate->relayed)
        return (struct address_text){"by the server"};
    if (candidate->transport == CONTROL_UD)
        return ib_address_label(&candidate->ib);
    struct address_text label = address_format(&candidate->params.to);
    if (candidate->transport == CONTROL_UDP)
        snprintf(label.text, sizeof label.text, "udp %s", address_format(&candidate->params.to).text);
    if (candidate->params.unix_domain)
        text_copy(label.text, sizeof label.text, "shared memory");
    if (*candidate->host)
        snprintf(label.text, sizeof label.text, "%.56s:%u", candidate->host, candidate->params.to.port);
    text_sanitize(label.text);
    return label;
}
