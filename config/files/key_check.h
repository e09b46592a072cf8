/* Any text can be a passphrase, so these checks know only the guessable forms that get into a key's place
 * by mistake. Any thread may call them. */
#pragma once

#include <stdbool.h>

/* Tells whether the text is hexadecimal or base64, as a program makes it from random bytes. */
bool key_is_generated(const char *text);

/* If the text is no key, these say what it is, in words that can follow "this looks like". Otherwise they
 * return NULL. */
const char *key_mistaken_for(const char *text);

/* This one also knows the mistakes that only a line of a key file can have. */
const char *key_line_mistaken_for(const char *line);
