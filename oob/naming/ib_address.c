#include "oob/naming/ib_address.h"

#include "base/error.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool ib_address_has_gid(const struct ib_address *address)
{
    return memcmp(address->gid, (uint8_t[GID_BYTES]){0}, GID_BYTES) != 0;
}

bool ib_address_same(const struct ib_address *one, const struct ib_address *other)
{
    return !memcmp(one->gid, other->gid, GID_BYTES) && one->lid == other->lid &&
           one->queue_pair == other->queue_pair && one->qkey == other->qkey;
}

/* Takes `name=value` and a slash off the front. Gives false, and takes nothing, if something else is
 * there. */
static bool take_field(const char **text, const char *name, char value[INET6_ADDRSTRLEN])
{
    size_t length = strcspn(*text, "/");
    size_t skipped = strlen(name) + 1;
    if (length <= skipped || length - skipped >= INET6_ADDRSTRLEN || strncmp(*text, name, skipped - 1) != 0 ||
        (*text)[skipped - 1] != '=')
        return false;
    text_copy(value, length - skipped + 1, *text + skipped);
    *text += length + ((*text)[length] == '/');
    return true;
}

/* Gives 0 for one that is missing or out of range. */
static uint32_t take_number(const char **text, const char *name, uint32_t most)
{
    char digits[INET6_ADDRSTRLEN];
    const char *rest = *text;
    if (!take_field(&rest, name, digits) || !isdigit((unsigned char)*digits))
        return 0;
    char *end = NULL;
    unsigned long long number = strtoull(digits, &end, strncmp(digits, "0x", 2) ? 10 : 16);
    if (*end || number > most)
        return 0;
    *text = rest;
    return (uint32_t)number;
}

rh_status ib_address_parse(const char *text, struct ib_address *address, rh_error *why)
{
    *address = (struct ib_address){0};
    const char *rest = text + strlen(IB_SCHEME);
    char gid[INET6_ADDRSTRLEN];
    address->lid = (uint16_t)take_number(&rest, "lid", UINT16_MAX);
    bool sound = !take_field(&rest, "gid", gid) || inet_pton(AF_INET6, gid, address->gid) == 1;
    address->port = (uint8_t)take_number(&rest, "port", UINT8_MAX);
    address->queue_pair = take_number(&rest, "qpn", QUEUE_PAIR_MAX);
    address->qkey = take_number(&rest, "qkey", INT32_MAX);
    if (sound && !*rest && (address->lid || ib_address_has_gid(address)) && address->port &&
        address->queue_pair && address->qkey)
        return RH_OK;
    return error_set(why, RH_INVALID,
                     "\"%.120s\" is not a fabric address; write " IB_SCHEME
                     "lid=12/port=1/qpn=583/qkey=0x1234, with gid=fd00::1 after the LID or in its place",
                     text);
}

void ib_address_write(const struct ib_address *address, struct text *uri)
{
    char gid[INET6_ADDRSTRLEN];
    text_add(uri, IB_SCHEME);
    if (address->lid)
        text_add(uri, "lid=%u/", address->lid);
    if (ib_address_has_gid(address))
        text_add(uri, "gid=%s/", inet_ntop(AF_INET6, address->gid, gid, sizeof gid));
    text_add(uri, "port=%u/qpn=%u/qkey=0x%x", address->port, address->queue_pair, address->qkey);
}

struct address_text ib_address_label(const struct ib_address *address)
{
    struct address_text label;
    char gid[INET6_ADDRSTRLEN];
    if (ib_address_has_gid(address))
        snprintf(label.text, sizeof label.text, "ud %s qpn %u",
                 inet_ntop(AF_INET6, address->gid, gid, sizeof gid), address->queue_pair);
    else
        snprintf(label.text, sizeof label.text, "ud lid %u qpn %u", address->lid, address->queue_pair);
    return label;
}
