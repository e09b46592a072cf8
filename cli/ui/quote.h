/* These functions escape text from other processes, so that it cannot control a terminal. */
#pragma once

#include <stddef.h>

/* Returns a copy in which each byte that is not printable ASCII is \xNN. The caller frees it. */
char *quote_plain(const char *text);

/* Prints lines of UTF-8 as they are, with their tabs, and any other byte as \xNN. A NUL must follow them. */
void quote_lines(const char *bytes, size_t length);

/* The same for what must stay on one line. */
void quote_line(const char *text);
