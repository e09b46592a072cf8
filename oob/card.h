/* A card is what a process says of itself: its incarnation, its host and its contacts. The functions that
 * make one return NULL if memory ran out. */
#pragma once

#include "base/text.h"
#include "oob/address.h"
#include "proto/control.pb-c.h"

enum { CARD_CONTACTS_MAX = 32, ADVERTISED_MAX = 8 };

Wire__Card *card_copy(const Wire__Card *card);

/* Does nothing for NULL. */
void card_free(Wire__Card *card);

/* Whether one from the wire, which may be NULL, can be used. */
bool card_is_sound(const Wire__Card *card);

/* Has only a port if the contact is a host name. */
struct address contact_address(const Wire__Card *card, const Wire__Contact *contact);

/* Adds the addresses of a URI, after its name. */
void card_write_uri(const Wire__Card *card, struct text *uri);
