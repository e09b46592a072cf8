/* What a text that is offered as a key looks like. Any text can be a passphrase, so these know only the forms
 * that get into a key's place by mistake, and that a stranger could guess. Any thread may call them. */
#pragma once

#include <stdbool.h>

/* Whether it is hexadecimal or base64, as a program makes it of random bytes. */
bool key_is_generated(const char *text);

/* What the text is if it is no key, in words that can follow "this is". Otherwise NULL. */
const char *key_mistaken_for(const char *text);

/* The same for a line of a key file, where there is more room for mistakes. */
const char *key_line_mistaken_for(const char *line);
