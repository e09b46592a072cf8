#include "name.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

enum { VERSION = 1, RANK_AT = 1, RANK_SIZE = 4, RANDOM_AT = 5, RANDOM_SIZE = 7, PORT_SIZE = 2 };
enum { LENGTH_BITS = 0x3f, IS_TEXT = 0x40, HAS_PORT = 0x80 };
enum { HOST_MAX = 64 };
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
        char host[HOST_MAX];
        if (colon &&
            snprintf(host, sizeof host, "%.*s", (int)(colon - at) - 2 * brackets, at + brackets) < HOST_MAX)
            pack(&packing, host, strtoul(colon + 1, NULL, 10));
    }
    return packing.used > NAME_IDENTITY_SIZE;
}

/* ---- Unpacking ---- */

static bool is_visible(const uint8_t *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (text[i] <= ' ' || text[i] > '~')
            return false;
    return true;
}

static bool unpack_host(unsigned kind, const uint8_t *from, char host[HOST_MAX])
{
    size_t length = kind & LENGTH_BITS;
    if (kind & IS_TEXT)
        return is_visible(from, length) &&
               snprintf(host, HOST_MAX, "%.*s", (int)length, (const char *)from) > 0;
    if (length == sizeof(struct in_addr))
        return inet_ntop(AF_INET, from, host, HOST_MAX);
    return length == sizeof(struct in6_addr) && inet_ntop(AF_INET6, from, host, HOST_MAX);
}

bool name_uri(const struct name *name, char uri[NAME_URI_MAX])
{
    char job[NAME_JOB_MAX];
    name_job(name, job);
    size_t used = (size_t)snprintf(uri, NAME_URI_MAX, "%s.0", job);
    const uint8_t *end = name->bytes + sizeof name->bytes;
    uint64_t port = 0;
    for (const uint8_t *at = name->bytes + NAME_IDENTITY_SIZE; at < end && *at && used < NAME_URI_MAX;) {
        unsigned kind = *at++;
        size_t size = (kind & LENGTH_BITS) + (kind & HAS_PORT ? PORT_SIZE : 0);
        char host[HOST_MAX];
        if (size > (size_t)(end - at) || !unpack_host(kind, at, host))
            return false;
        char separator = port ? ',' : '@';
        at += size;
        port = kind & HAS_PORT ? get(at - PORT_SIZE, PORT_SIZE) : port;
        if (!port)
            return false;
        used += (size_t)snprintf(uri + used, NAME_URI_MAX - used,
                                 strchr(host, ':') ? "%ctcp://[%s]:%" PRIu64 : "%ctcp://%s:%" PRIu64,
                                 separator, host, port);
    }
    return name->bytes[0] == VERSION && port && used < NAME_URI_MAX;
}
