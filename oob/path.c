/* From a peer's addresses to the candidates worth trying. Subnets only choose the device to leave by and the
 * order of the race; the handshake alone decides who was reached. */
#include "oob/candidate.h"
#include "oob/preference.h"
#include "oob/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* One of the peer's addresses. */
struct target {
    struct address address;
    const char *host; /* in its place, if it has no length */
    enum control_transport transport;
    struct way way;
    bool given;
    struct candidate *name;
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
    bool proven = address_same(&candidate->route.to, &peer->proven);
    bool own = interfaces_find(&peer->oob->interfaces, &candidate->route.to);
    return -32 * preference_place(candidate) + 8 * (int)candidate->way.priority + 4 * proven + 2 * !own +
           (candidate->route.device[0] != '\0');
}

static void insert_in_order(struct dial *dial, struct candidate *candidate)
{
    struct list *after = &dial->candidates;
    list_for_each (other, &dial->candidates, struct candidate, node)
        if (promise_of(other) >= promise_of(candidate))
            after = &other->node;
    list_insert_after(after, &candidate->node);
}

static bool is_listed(const struct dial *dial, const struct target *target, const char *host,
                      const char *device)
{
    list_for_each (other, &dial->candidates, struct candidate, node)
        if (other->transport == target->transport && other->route.to.port == target->address.port &&
            !strcmp(other->host, host) && (*host || address_same(&other->route.to, &target->address)) &&
            !strcmp(other->route.device, device))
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
    candidate->route.to = target->address;
    candidate->way = target->way;
    candidate->given = target->given;
    candidate->name = target->name;
    if (from) {
        candidate->route.from = from->address;
        text_copy(candidate->route.device, sizeof candidate->route.device, from->name);
        candidate->way.local = from->device;
        candidate->way.priority = priority_of_both(target->way.priority, from->priority);
    }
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
        preference_allows(dial->peer, CONTROL_UDP))
        add(dial, &by_udp, from);
}

static void skip(struct dial *dial, const struct target *target, const char *reason, const char *device)
{
    struct candidate *candidate = add(dial, target, NULL);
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

static void add_target(struct dial *dial, const struct target *target)
{
    const struct peer *peer = dial->peer;
    const struct interface *own = interfaces_find(&peer->oob->interfaces, &target->address);
    bool elsewhere = peer->card && peer->card->network && !peer_shares_host(peer);
    if (own && elsewhere && !target->given)
        skip(dial, target, "this host has the same address", own->name);
    else if (own || !target->address.length)
        add_both(dial, target, NULL);
    else
        add_remote(dial, target);
}

/* Adds the card's loopback contacts, or all its others. */
static void add_contacts(struct dial *dial, bool loopback)
{
    const Wire__Card *card = dial->peer->card;
    for (size_t i = 0; i < card->n_contacts; i++) {
        const Wire__Contact *contact = card->contacts[i];
        struct target target = {.address = contact_address(card, contact), .host = contact->host};
        target.way =
            (struct way){.remote = contact->device, .priority = (enum path_priority)contact->priority};
        if (address_is_loopback(&target.address) == loopback)
            add_target(dial, &target);
    }
}

static void add_relay(struct dial *dial)
{
    const struct peer *peer = dial->peer;
    if (!peer->oob->settings->server || !peer->association || peer->association->with_server || !*peer->job)
        return;
    struct candidate *candidate = oob_allocate(peer->oob, sizeof *candidate + 1);
    if (!candidate)
        return;
    candidate->dial = dial;
    candidate->relayed = true;
    list_append(&dial->candidates, &candidate->node);
}

static void add_by_tcp(struct dial *dial)
{
    const struct peer *peer = dial->peer;
    if (peer_shares_host(peer))
        add_contacts(dial, true);
    if (!list_empty(&dial->candidates))
        return;

    /* The address at which a job meets may be on a network that is not meant for its data. */
    bool control = dial->purpose == WIRE__PURPOSE__CONTROL;
    for (size_t i = 0;
         peer->given && (control || (peer->association && peer->card)) && i < peer->given->count; i++) {
        const struct location *location = &peer->given->locations[i];
        add_target(dial,
                   &(struct target){.address = location->address, .host = location->host, .given = control});
    }
    if (peer->card)
        add_contacts(dial, false);
    if (peer->card && list_empty(&dial->candidates))
        add_contacts(dial, true);
    if (control)
        add_relay(dial);
}

static void add_fabric(struct dial *dial, struct fabric_address address, bool given)
{
    struct oob *oob = dial->peer->oob;
    if (!address.queue_pair || !oob->datagrams.ud)
        return;
    list_for_each (other, &dial->candidates, struct candidate, node)
        if (fabric_same(&other->fabric, &address))
            return;
    struct candidate *candidate = oob_allocate(oob, sizeof *candidate + 1);
    if (!candidate)
        return;
    *candidate = (struct candidate){.dial = dial, .transport = CONTROL_UD, .fabric = address, .given = given};
    if (!address.lid != !oob->datagrams.fabric.lid) {
        candidate->outcome = OUTCOME_SKIPPED;
        text_copy(candidate->words, sizeof candidate->words,
                  "not tried: one end is InfiniBand, and the other RoCE");
    }
    insert_in_order(dial, candidate);
}

/* What an earlier scout found was of an earlier start of the process. */
void candidates_scouted(struct dial *dial, const Wire__Card *card)
{
    struct fabric_address address = card_fabric(card);
    list_for_each (other, &dial->candidates, struct candidate, node)
        if (other->transport == CONTROL_UD && !other->given && !fabric_same(&other->fabric, &address))
            candidate_free(other);
    add_fabric(dial, address, false);
    dial->scouted = true;
}

static void add_shared_memory(struct dial *dial)
{
    struct candidate *candidate = oob_allocate(dial->peer->oob, sizeof *candidate + 1);
    if (!candidate)
        return;
    candidate->dial = dial;
    candidate->route = (struct route){.to = address_loopback(0), .nearby = peer_incarnation(dial->peer)};
    candidate->way = (struct way){DEVICE_SHM, DEVICE_SHM, PATH_NORMAL};
    list_insert_after(&dial->candidates, &candidate->node);
}

void candidates_gather(struct dial *dial)
{
    const struct oob *oob = dial->peer->oob;
    add_by_tcp(dial);
    if (dial->purpose == WIRE__PURPOSE__CONTROL && dial->peer->given)
        add_fabric(dial, dial->peer->given->fabric, true);
    if (dial->purpose == WIRE__PURPOSE__CONTROL && dial->peer->card)
        add_fabric(dial, card_fabric(dial->peer->card), false);
    if (dial->purpose != WIRE__PURPOSE__RAIL)
        return;
    if (!(oob->settings->links & LINK_TCP)) {
        list_for_each (candidate, &dial->candidates, struct candidate, node) {
            candidate->outcome = OUTCOME_SKIPPED;
            text_copy(candidate->words, sizeof candidate->words, "not tried: `links` leaves out tcp");
        }
    }
    if (oob->listening.nearby && peer_shares_host(dial->peer))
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
        usable.addresses[i] = address_to_call(usable.addresses[i], name->route.to.port);

    list_for_each (candidate, &name->dial->candidates, struct candidate, node)
        if (candidate->name == name && candidate->attempt == ATTEMPT_NONE &&
            !among(&usable, &candidate->route.to))
            candidate_free(candidate);
    for (size_t i = 0; i < usable.count; i++)
        add_target(name->dial,
                   &(struct target){usable.addresses[i], "", CONTROL_TCP, name->way, name->given, name});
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
        return fabric_label(&candidate->fabric);
    struct address_text label = address_format(&candidate->route.to);
    if (candidate->transport == CONTROL_UDP)
        snprintf(label.text, sizeof label.text, "udp %s", address_format(&candidate->route.to).text);
    if (candidate->route.nearby)
        text_copy(label.text, sizeof label.text, "shared memory");
    if (*candidate->host)
        snprintf(label.text, sizeof label.text, "%.56s:%u", candidate->host, candidate->route.to.port);
    text_defuse(label.text);
    return label;
}
