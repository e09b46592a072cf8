/* Text that came from other processes, made safe to print: it can neither steer a terminal nor break out of a
 * JSON string, whatever bytes it holds. */
#pragma once

#include <stddef.h>

/* Appends printable ASCII as it is, and any other byte as \xNN. */
char *quote_plain(const char *text);

/* Prints lines of UTF-8 as they are, with their tabs, and any other byte as \xNN. A NUL must follow them. */
void quote_lines(const char *bytes, size_t length);
