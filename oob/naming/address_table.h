/* The address table has every rank's card in one block of bytes, which is read in place and never changes. A
 * rank takes 21 bytes: its incarnation, its port, its pid, its queue pair, and the number of a card that it
 * shares with the others on its host. */
#pragma once

#include "oob/core/blob.h"
#include "proto/control.pb-c.h"

#include <stdbool.h>

/* NULL if memory ran out. */
struct blob *address_table_build(Wire__Card *const *cards, uint32_t size);

/* Whether these bytes can be read as the table of a job of this size. */
bool address_table_fits(const uint8_t *bytes, size_t length, uint32_t size);

/* Equal for ranks whose cards differ only in incarnation and port. */
uint32_t address_table_shared_part(const struct blob *table, uint32_t rank);

/* The caller passes it to card_free(). NULL if `table` is, memory ran out, or the entry is damaged. */
Wire__Card *address_table_card(const struct blob *table, uint32_t rank);
