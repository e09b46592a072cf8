/* A card is what a process says of itself: its incarnation, its host and its contacts. The functions that
 * make one return NULL if memory ran out. */
#pragma once

#include "base/text.h"
#include "config/settings.h"
#include "oob/naming/ib_address.h"
#include "proto/control.pb-c.h"

/* A handshake has the first few, to stay short; the table and routed messages have them all. */
enum { CARD_CONTACTS_MAX = 4096, HANDSHAKE_CONTACTS_MAX = 32, ADVERTISED_MAX = 8 };

Wire__Card *card_copy(const Wire__Card *card);

/* Does nothing for NULL. */
void card_free(Wire__Card *card);

/* Whether one from the wire, which may be NULL, can be used. */
bool card_is_sound(const Wire__Card *card);

/* Whether its process says more in it than in `known`. */
bool card_supersedes(const Wire__Card *card, const Wire__Card *known);

/* A copy with one more contact, at which the process was seen. */
Wire__Card *card_copy_with_observed(const Wire__Card *card, struct address observed);

bool card_has_interface(const Wire__Card *card, const struct address *address);

/* No address if it has none. */
struct address card_observed(const Wire__Card *card);

/* Has only a port if the contact is a host name. */
struct address contact_address(const Wire__Card *card, const Wire__Contact *contact);

static inline unsigned transport_bit(enum control_transport transport)
{
    return 1U << transport;
}

/* The bits of those that it takes for control. */
unsigned card_transports(const Wire__Card *card);

/* The same in words, such as "tcp or udp". */
const char *card_transport_names(const Wire__Card *card);

/* Has no queue pair if the card has none. */
struct ib_address card_ib(const Wire__Card *card);

/* Adds the addresses of a URI, after its name, for as long as there is room. */
void card_write_uri(const Wire__Card *card, struct text *uri);
