#include "oob/naming/card.h"

#include "oob/core/platform.h"
#include "oob/naming/uri.h"

#include <stdlib.h>
#include <string.h>

Wire__Card *card_copy(const Wire__Card *card)
{
    struct blob *packed = blob_pack(&card->base);
    Wire__Card *copy = packed ? wire__card__unpack(NULL, packed->length, packed->bytes) : NULL;
    blob_release(packed);
    return copy;
}

void card_free(Wire__Card *card)
{
    wire__card__free_unpacked(card, NULL);
}

static bool contact_is_sound(const Wire__Contact *contact)
{
    if (contact->port > UINT16_MAX || contact->priority < PATH_STANDBY || contact->priority > PATH_PREFERRED)
        return false;
    if (contact->ip.len)
        return contact->ip.len == 4 || contact->ip.len == 16;
    return *contact->host && strlen(contact->host) <= HOST_NAME_LENGTH_MAX;
}

static bool ib_address_is_sound(const Wire__Ib *ib)
{
    return (ib->gid.len == GID_BYTES || (!ib->gid.len && ib->lid)) && ib->lid <= UINT16_MAX &&
           ib->port <= UINT8_MAX && ib->qkey <= INT32_MAX;
}

bool card_is_sound(const Wire__Card *card)
{
    if (!card || !card->incarnation || card->port > UINT16_MAX || strlen(card->host) >= HOST_LABEL_MAX ||
        card->n_contacts > CARD_CONTACTS_MAX)
        return false;
    if (card->queue_pair > QUEUE_PAIR_MAX || (card->ib && !ib_address_is_sound(card->ib)))
        return false;
    for (size_t i = 0; i < card->n_contacts; i++)
        if (!contact_is_sound(card->contacts[i]))
            return false;
    return true;
}

static size_t count_listed(const Wire__Card *card)
{
    return card->n_contacts - (card_observed(card).length > 0);
}

bool card_supersedes(const Wire__Card *card, const Wire__Card *known)
{
    return card->edition != known->edition ? card->edition > known->edition
                                           : count_listed(card) > count_listed(known);
}

Wire__Card *card_copy_with_observed(const Wire__Card *card, struct address observed)
{
    Wire__Contact contact = WIRE__CONTACT__INIT;
    contact.ip = (ProtobufCBinaryData){observed.length, observed.bytes};
    contact.origin = WIRE__ORIGIN__OBSERVED;
    Wire__Card longer = *card;
    longer.n_contacts = MIN(card->n_contacts + 1, CARD_CONTACTS_MAX);
    longer.contacts = calloc(longer.n_contacts, sizeof(Wire__Contact *));
    if (!longer.contacts)
        return NULL;
    for (size_t i = 0; i < longer.n_contacts; i++)
        longer.contacts[i] = i + 1 < longer.n_contacts ? card->contacts[i] : &contact;
    Wire__Card *copy = card_copy(&longer);
    free(longer.contacts);
    return copy;
}

bool card_has_interface(const Wire__Card *card, const struct address *address)
{
    for (size_t i = 0; i < card->n_contacts; i++) {
        struct address listed = contact_address(card, card->contacts[i]);
        if (card->contacts[i]->origin == WIRE__ORIGIN__INTERFACE && address_same(&listed, address))
            return true;
    }
    return false;
}

struct address card_observed(const Wire__Card *card)
{
    const Wire__Contact *last = card->n_contacts ? card->contacts[card->n_contacts - 1] : NULL;
    return last && last->origin == WIRE__ORIGIN__OBSERVED ? contact_address(card, last) : (struct address){0};
}

struct address contact_address(const Wire__Card *card, const Wire__Contact *contact)
{
    struct address address = {.length = (uint8_t)contact->ip.len};
    address.port = (uint16_t)(contact->port ? contact->port : card->port);
    if (address.length)
        memcpy(address.bytes, contact->ip.data, address.length);
    return address;
}

unsigned card_transports(const Wire__Card *card)
{
    return card->transports ? card->transports : transport_bit(CONTROL_TCP);
}

const char *card_transport_names(const Wire__Card *card)
{
    static const char *const names[] = {"another transport", "tcp",       "udp",           "tcp or udp", "ud",
                                        "tcp or ud",         "udp or ud", "tcp, udp or ud"};
    return names[card_transports(card) % COUNT_OF(names)];
}

struct ib_address card_ib(const Wire__Card *card)
{
    const Wire__Ib *ib = card->ib;
    if (!ib)
        return (struct ib_address){0};
    struct ib_address address = {.queue_pair = card->queue_pair,
                                 .qkey = ib->qkey,
                                 .lid = (uint16_t)ib->lid,
                                 .port = (uint8_t)ib->port};
    if (ib->gid.len)
        memcpy(address.gid, ib->gid.data, GID_BYTES);
    return address;
}

static void write_contacts(const Wire__Card *card, bool loopback, struct text *uri)
{
    for (size_t i = 0; i < card->n_contacts && uri_has_room(uri); i++) {
        struct address address = contact_address(card, card->contacts[i]);
        if (address_is_loopback(&address) != loopback || card->contacts[i]->origin == WIRE__ORIGIN__OBSERVED)
            continue;
        struct address bare = address_with_port(address, 0);
        struct address_text literal = address_format(&bare);
        uri_add_location(uri, address.length ? literal.text : card->contacts[i]->host, address.port);
    }
}

/* Loopback means something else on every host, so it is named only if there is nothing else. */
void card_write_uri(const Wire__Card *card, struct text *uri)
{
    size_t before = uri->length;
    write_contacts(card, false, uri);
    if (uri->length == before)
        write_contacts(card, true, uri);
    struct ib_address ib = card_ib(card);
    if (!ib.queue_pair)
        return;
    text_add(uri, "%s", uri->length == before ? "" : ",");
    ib_address_write(&ib, uri);
}
