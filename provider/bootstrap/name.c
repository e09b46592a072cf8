#include "bootstrap/name.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

enum { VERSION = 1, RANK_AT = 1, RANK_SIZE = 4, RANDOM_AT = 5, RANDOM_SIZE = 7, PORT_SIZE = 2 };
enum { LENGTH_BITS = 0x3f, IS_TEXT = 0x40, HAS_PORT = 0x80 };
#define NO_RANK UINT32_MAX

static void put(uint8_t *to, uint64_t value, size_t size)
{
    for (; size--; value >>= 8)
        to[size] = (uint8_t)value;
}

static uint64_t get(const uint8_t *from, size_t size)
{
    uint64_t value = 0;
    while (size--)
        value = value << 8 | *from++;
    return value;
}

static void identify(struct name *name, uint64_t rank, uint64_t random)
{
    *name = (struct name){{VERSION}};
    put(name->bytes + RANK_AT, rank, RANK_SIZE);
    put(name->bytes + RANDOM_AT, random, RANDOM_SIZE);
}

bool name_generate(struct name *name, long rank)
{
    uint64_t random;
    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return false;
    identify(name, rank < 0 ? NO_RANK : (uint64_t)rank, random);
    return true;
}

void name_job(const struct name *name, char job[NAME_JOB_MAX])
{
    uint64_t rank = get(name->bytes + RANK_AT, RANK_SIZE);
    uint64_t random = get(name->bytes + RANDOM_AT, RANDOM_SIZE);
    if (rank == NO_RANK)
        snprintf(job, NAME_JOB_MAX, "endpoint-%014" PRIx64, random);
    else
        snprintf(job, NAME_JOB_MAX, "rank%" PRIu64 "-%014" PRIx64, rank, random);
}

bool name_from_process(struct name *name, const char *process)
{
    const char *dash = strchr(process, '-');
    if (!dash)
        return false;
    bool ranked = !strncmp(process, "rank", strlen("rank"));
    identify(name, ranked ? strtoul(process + strlen("rank"), NULL, 10) : NO_RANK,
             strtoull(dash + 1, NULL, 16));
    return true;
}

/* ---- Packing ---- */

struct packing {
    struct name *name;
    size_t used;
    unsigned long port;
};

static void pack(struct packing *packing, const char *host, unsigned long port)
{
    uint8_t literal[sizeof(struct in6_addr)];
    size_t length = inet_pton(AF_INET, host, literal) == 1    ? sizeof(struct in_addr)
                    : inet_pton(AF_INET6, host, literal) == 1 ? sizeof(struct in6_addr)
                                                              : 0;
    unsigned kind = (length ? 0 : IS_TEXT) | (port == packing->port ? 0 : HAS_PORT);
    length = length ? length : strlen(host);
    size_t size = 1 + length + (kind & HAS_PORT ? PORT_SIZE : 0);
    if (size > sizeof packing->name->bytes - packing->used)
        return;
    uint8_t *to = packing->name->bytes + packing->used;
    to[0] = (uint8_t)(kind | length);
    memcpy(to + 1, kind & IS_TEXT ? (const void *)host : literal, length);
    if (kind & HAS_PORT)
        put(to + 1 + length, port, PORT_SIZE);
    packing->used += size;
    packing->port = port;
}

bool name_add_addresses(struct name *name, const char *uri)
{
    struct packing packing = {name, NAME_IDENTITY_SIZE, 0};
    for (const char *at = uri; (at = strstr(at, "tcp://"));) {
        at += strlen("tcp://");
        const char *colon = memrchr(at, ':', strcspn(at, ","));
        int brackets = *at == '[';
        char host[NAME_HOST_MAX];
        if (colon && snprintf(host, sizeof host, "%.*s", (int)(colon - at) - 2 * brackets, at + brackets) <
                         NAME_HOST_MAX)
            pack(&packing, host, strtoul(colon + 1, NULL, 10));
    }
    return packing.used > NAME_IDENTITY_SIZE;
}

bool name_from_socket(struct name *name, const struct sockaddr *address, socklen_t length)
{
    char host[NAME_HOST_MAX];
    char port[sizeof "65535"];
    if (getnameinfo(address, length, host, sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV) !=
        0)
        return false;
    identify(name, 0, 0);
    struct packing packing = {name, NAME_IDENTITY_SIZE, 0};
    pack(&packing, host, strtoul(port, NULL, 10));
    return packing.used > NAME_IDENTITY_SIZE;
}

bool name_resolve(struct name *name, const char *node, const char *service, int flags, int family)
{
    struct addrinfo *found;
    if (getaddrinfo(node, service,
                    &(struct addrinfo){.ai_flags = flags, .ai_family = family, .ai_socktype = SOCK_STREAM},
                    &found) != 0)
        return false;
    bool made = name_from_socket(name, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return made;
}

/* ---- Unpacking ---- */

bool name_has_identity(const struct name *name)
{
    return get(name->bytes + RANDOM_AT, RANDOM_SIZE) != 0;
}

static bool is_visible(const uint8_t *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (text[i] <= ' ' || text[i] > '~')
            return false;
    return true;
}

static bool unpack_host(unsigned kind, const uint8_t *from, char host[NAME_HOST_MAX])
{
    size_t length = kind & LENGTH_BITS;
    if (kind & IS_TEXT)
        return is_visible(from, length) &&
               snprintf(host, NAME_HOST_MAX, "%.*s", (int)length, (const char *)from) > 0;
    if (length == sizeof(struct in_addr))
        return inet_ntop(AF_INET, from, host, NAME_HOST_MAX);
    return length == sizeof(struct in6_addr) && inet_ntop(AF_INET6, from, host, NAME_HOST_MAX);
}

/* Returns what follows the address at `at`, or NULL if it is invalid. `*port` starts as that of the last. */
static const uint8_t *unpack(const struct name *name, const uint8_t *at, char host[NAME_HOST_MAX],
                             uint16_t *port)
{
    unsigned kind = *at++;
    size_t size = (kind & LENGTH_BITS) + (kind & HAS_PORT ? PORT_SIZE : 0);
    if (name->bytes[0] != VERSION || size > (size_t)(name->bytes + sizeof name->bytes - at) ||
        !unpack_host(kind, at, host))
        return NULL;
    if (kind & HAS_PORT)
        *port = (uint16_t)get(at + size - PORT_SIZE, PORT_SIZE);
    return at + size;
}

bool name_location(const struct name *name, size_t index, struct name_location *location)
{
    const uint8_t *at = name->bytes + NAME_IDENTITY_SIZE;
    location->port = 0;
    for (size_t i = 0; i <= index && at; i++)
        at = at < name->bytes + sizeof name->bytes ? unpack(name, at, location->host, &location->port) : NULL;
    location->is_wildcard = at && (!strcmp(location->host, "0.0.0.0") || !strcmp(location->host, "::"));
    return at;
}

bool name_uri(const struct name *name, char uri[NAME_URI_MAX])
{
    char job[NAME_JOB_MAX];
    name_job(name, job);
    size_t used = name_has_identity(name) ? (size_t)snprintf(uri, NAME_URI_MAX, "%s.0@", job) : 0;
    const uint8_t *end = name->bytes + sizeof name->bytes;
    uint16_t port = 0;
    for (const uint8_t *at = name->bytes + NAME_IDENTITY_SIZE; at < end && *at && used < NAME_URI_MAX;) {
        const char *separator = port ? "," : "";
        char host[NAME_HOST_MAX];
        at = unpack(name, at, host, &port);
        if (!at || !port)
            return false;
        used +=
            (size_t)snprintf(uri + used, NAME_URI_MAX - used,
                             strchr(host, ':') ? "%stcp://[%s]:%u" : "%stcp://%s:%u", separator, host, port);
    }
    return port && used < NAME_URI_MAX;
}
