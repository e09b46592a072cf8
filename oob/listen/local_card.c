/* This builds the process's own card and URI from what it listens on. */

#include "oob/listen/state.h"

#include <stdlib.h>

struct draft {
    Wire__Card card;
    Wire__Contact *contacts;
    size_t capacity;
    struct location advertised[ADVERTISED_MAX];
    Wire__Ib ib;
};

static Wire__Contact *add_contact(struct draft *draft, struct address *address)
{
    Wire__Contact *contact = &draft->contacts[draft->card.n_contacts];
    draft->card.contacts[draft->card.n_contacts++] = contact;
    wire__contact__init(contact);
    contact->ip = (ProtobufCBinaryData){address->length, address->bytes};
    contact->port = address->port;
    return contact;
}

static void add_own(struct draft *draft, struct address *address, const struct interface *interface)
{
    Wire__Contact *contact = add_contact(draft, address);
    contact->device = interface ? interface->device : 0;
    contact->priority = interface ? interface->priority : PATH_NORMAL;
}

static bool is_listed(const struct oob *oob, const struct interface *interface)
{
    return interface->included && !oob->job_info->local && !address_is_loopback(&interface->address) &&
           !address_same(&interface->address, &oob->listening->on_host) &&
           listening_covers(oob, &interface->address);
}

static void add_interfaces(struct oob *oob, struct draft *draft, bool aliases)
{
    for (size_t i = 0; i < oob->interfaces.count && draft->card.n_contacts < draft->capacity; i++) {
        struct interface *interface = &oob->interfaces.items[i];
        if (is_listed(oob, interface) && interface->is_alias == aliases)
            add_own(draft, &interface->address, interface);
    }
}

/* Those that are likeliest to be needed come first. */
static void draft_contacts(struct oob *oob, struct draft *draft)
{
    const struct string_list *advertise = &oob->settings->network.advertise;
    for (size_t i = 0; i < advertise->count; i++) {
        struct location *location = &draft->advertised[i];
        location_parse(advertise->items[i], location, NULL);
        Wire__Contact *contact = add_contact(draft, &location->address);
        contact->origin = WIRE__ORIGIN__ADVERTISED;
        if (!location->address.length)
            contact->host = location->host;
    }
    add_own(draft, &oob->listening->on_host, interfaces_find(&oob->interfaces, &oob->listening->on_host));
    add_interfaces(oob, draft, false);
    add_interfaces(oob, draft, true);
}

static void draft_ib(struct ib_address *address, struct draft *draft)
{
    wire__ib__init(&draft->ib);
    draft->ib.gid = (ProtobufCBinaryData){ib_address_has_gid(address) ? GID_BYTES : 0, address->gid};
    draft->ib.lid = address->lid;
    draft->ib.port = address->port;
    draft->ib.qkey = address->qkey;
    draft->card.ib = &draft->ib;
    draft->card.queue_pair = address->queue_pair;
}

static Wire__Card *finish_card(struct oob *oob, struct draft *draft)
{
    struct host_facts *host = &oob->platform->host;
    Wire__Card *card = &draft->card;
    card->incarnation = oob->incarnation;
    card->edition = oob->listening->card ? oob->listening->card->edition + 1 : 0;
    card->port = oob->listening->port;
    card->host = host->name;
    card->pid = host->pid;
    card->machine = host->machine;
    card->network = host->network;
    card->transports = oob->dialling->datagrams.transports;
    card->restricted = interfaces_are_restricted(oob->settings);
    draft_contacts(oob, draft);
    if (oob->dialling->datagrams.ud)
        draft_ib(&oob->dialling->datagrams.ib, draft);
    return card_copy(card);
}

static Wire__Card *make_card(struct oob *oob)
{
    struct draft draft = {.card = WIRE__CARD__INIT};
    draft.capacity = MIN(ADVERTISED_MAX + 1 + oob->interfaces.count, CARD_CONTACTS_MAX);
    draft.contacts = calloc(draft.capacity, sizeof *draft.contacts);
    draft.card.contacts = calloc(draft.capacity, sizeof(Wire__Contact *));
    Wire__Card *card = draft.contacts && draft.card.contacts ? finish_card(oob, &draft) : NULL;
    free(draft.contacts);
    free(draft.card.contacts);
    return card;
}

rh_status local_card_make(struct oob *oob, rh_error *why)
{
    struct listening *listening = oob->listening;
    Wire__Card *card = make_card(oob);
    if (!card)
        return error_no_memory(why);
    card_free(listening->card);
    listening->card = card;
    listening->brief_card = *card;
    listening->brief_card.n_contacts = MIN(card->n_contacts, HANDSHAKE_CONTACTS_MAX);
    if (listening->uri)
        return RH_OK;

    struct text uri = {0};
    text_add(&uri, "%s@", oob->name);
    card_write_uri(card, &uri);
    listening->uri = text_finish(&uri);
    return listening->uri ? RH_OK : error_no_memory(why);
}
