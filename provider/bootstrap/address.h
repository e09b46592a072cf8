/* An address is a name in the format that the application has chosen. With FI_FORMAT_UNSPEC it is the name
 * itself. The three FI_SOCKADDR formats hold only a name's first host and port. Any thread may use these. */
#pragma once

#include "bootstrap/name.h"

#include <netinet/in.h>

union address {
    struct name name;
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

bool address_format_is_known(uint32_t format);

/* Returns AF_UNSPEC if the format takes both families. */
int address_format_family(uint32_t format);

/* Returns the address's size. If it is not valid, neither is the name. */
size_t address_to_name(uint32_t format, const void *address, struct name *name);

/* Returns the address's size, or 0 if the name has none in that format. */
size_t address_from_name(uint32_t format, const struct name *name, union address *address);
