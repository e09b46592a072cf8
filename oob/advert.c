#include "oob/advert.h"

#include "oob/state.h"

struct draft {
    Wire__Card card;
    Wire__Contact contacts[CARD_CONTACTS_MAX];
    Wire__Contact *pointers[CARD_CONTACTS_MAX];
    struct location advertised[ADVERTISED_MAX];
    Wire__Fabric fabric;
};

static Wire__Contact *add_contact(struct draft *draft, struct address *address)
{
    Wire__Contact *contact = &draft->contacts[draft->card.n_contacts];
    draft->pointers[draft->card.n_contacts++] = contact;
    wire__contact__init(contact);
    contact->ip = (ProtobufCBinaryData){address->length, address->bytes};
    contact->port = address->port;
    return contact;
}

static void draft_contacts(struct oob *oob, struct addresses *addresses, struct draft *draft)
{
    _Static_assert(ADVERTISED_MAX + ADDRESSES_MAX <= CARD_CONTACTS_MAX, "a card has room for them all");
    const struct string_list *advertise = &oob->settings->network.advertise;
    for (size_t i = 0; i < advertise->count; i++) {
        struct location *location = &draft->advertised[i];
        location_parse(advertise->items[i], location, NULL);
        Wire__Contact *contact = add_contact(draft, &location->address);
        if (!location->address.length)
            contact->host = location->host;
    }
    for (size_t i = 0; i < addresses->count; i++) {
        const struct interface *interface = interfaces_find(&oob->interfaces, &addresses->items[i]);
        bool loopback = address_is_loopback(&addresses->items[i]);
        if (i > 0 && (loopback || (interface && !interface->included)))
            continue;
        Wire__Contact *contact = add_contact(draft, &addresses->items[i]);
        contact->device = interface ? interface->device : 0;
        contact->priority = interface ? interface->priority : PATH_NORMAL;
    }
}

static void draft_fabric(struct fabric_address *address, struct draft *draft)
{
    wire__fabric__init(&draft->fabric);
    draft->fabric.gid = (ProtobufCBinaryData){fabric_has_gid(address) ? GID_BYTES : 0, address->gid};
    draft->fabric.lid = address->lid;
    draft->fabric.port = address->port;
    draft->fabric.qkey = address->qkey;
    draft->card.fabric = &draft->fabric;
    draft->card.queue_pair = address->queue_pair;
}

rh_status advert_make(struct oob *oob, struct addresses *addresses, rh_error *why)
{
    struct host_facts *host = &oob->platform->host;
    struct draft draft = {.card = WIRE__CARD__INIT};
    draft.card.incarnation = oob->incarnation;
    draft.card.port = oob->listening.port;
    draft.card.host = host->name;
    draft.card.pid = host->pid;
    draft.card.machine = host->machine;
    draft.card.network = host->network;
    draft.card.contacts = draft.pointers;
    draft.card.transports = oob->datagrams.transports;
    draft_contacts(oob, addresses, &draft);
    if (oob->datagrams.ud)
        draft_fabric(&oob->datagrams.fabric, &draft);

    struct text uri = {0};
    text_add(&uri, "%s@", oob->name);
    card_write_uri(&draft.card, &uri);
    oob->listening.uri = text_finish(&uri);
    oob->listening.card = card_copy(&draft.card);
    return oob->listening.uri && oob->listening.card ? RH_OK : error_no_memory(why);
}
