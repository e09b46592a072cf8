#include "cli/run/job/hosts.h"

#include "base/error.h"
#include "cli/ui/command.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz" DIGITS "_.-@:%"
#define SEPARATORS ", \t\r\n"

enum { NUMBER_DIGITS_MAX = 9 };

/* This holds one entry of a list while its ranges are expanded. */
struct list_entry {
    struct hosts *hosts;
    struct host_attributes attributes;
    char pattern[HOST_LENGTH_MAX + 1];
    rh_error *why;
};

static int by_name(const void *one, const void *other)
{
    return strcmp(((const struct host *)one)->name, ((const struct host *)other)->name);
}

/* Returns NULL if there are too many hosts. The items never move, since the tree points at them. */
static struct host *find_or_add(struct hosts *hosts, const char *name)
{
    struct host **found = tfind(&(struct host){.name = (char *)name}, &hosts->tree, by_name);
    if (found || hosts->count == HOSTS_MAX)
        return found ? *found : NULL;
    if (!hosts->items)
        hosts->items = command_allocate(HOSTS_MAX, sizeof *hosts->items);
    struct host *host = &hosts->items[hosts->count++];
    host->name = command_require_memory(strdup(name));
    command_require_memory(tsearch(host, &hosts->tree, by_name));
    return host;
}

/* A name that began with a dash would be an option to ssh. */
static rh_status add_host(const struct list_entry *entry, const char *name)
{
    if (!*name || strchr("-.@", *name) || name[strspn(name, NAME_LETTERS)])
        return error_set(entry->why, RH_BAD_CONFIG,
                         "\"%s\" is not a host; write node1, node1:4 or node[01-16]:4", entry->pattern);
    struct host *host = find_or_add(entry->hosts, name);
    struct host_attributes attributes = entry->attributes;
    if (host) {
        host->slots += attributes.slots ? attributes.slots : MAX(attributes.limit, 1);
        host->limit = MIN(host->limit + (attributes.limit ? attributes.limit : SLOTS_MAX), SLOTS_MAX);
    }
    if (!host || host->slots > SLOTS_MAX)
        return error_set(entry->why, RH_BAD_CONFIG, "the limit is %d hosts, each with %d slots", HOSTS_MAX,
                         SLOTS_MAX);
    return RH_OK;
}

/* Reads a number and moves past it. Returns -1 if there is none. */
static long take_number(const char **at)
{
    size_t digits = strspn(*at, DIGITS);
    long number = digits && digits <= NUMBER_DIGITS_MAX ? strtol(*at, NULL, 10) : -1;
    *at += digits;
    return number;
}

static rh_status expand(const struct list_entry *entry, const char *head, const char *rest);

/* `at` is just inside a bracket. Numbers are as wide as the first of their range is written. */
static rh_status expand_ranges(const struct list_entry *entry, const char *head, const char *at)
{
    const char *end = strchr(at, ']');
    rh_status status = RH_OK;
    do {
        int width = (int)strspn(at, DIGITS);
        long first = take_number(&at);
        long last = first;
        if (*at == '-') {
            at++;
            last = take_number(&at);
        }
        if (!end || first < 0 || last < first || (at != end && *at != ','))
            return error_set(entry->why, RH_BAD_CONFIG,
                             "\"%s\" has no proper range; write node[01-16] or node[1-3,7]", entry->pattern);
        for (long number = first; number <= last && status == RH_OK; number++) {
            char name[2 * HOST_LENGTH_MAX + 2];
            snprintf(name, sizeof name, "%s%0*ld", head, width, number);
            status = expand(entry, name, end + 1);
        }
    } while (status == RH_OK && at++ != end);
    return status;
}

static rh_status expand(const struct list_entry *entry, const char *head, const char *rest)
{
    if (++entry->hosts->expansions > HOST_EXPANSIONS_MAX)
        return error_set(
            entry->why, RH_BAD_CONFIG,
            "hosts are named more often than the limit of %d times; give slots instead, as in node1:4",
            HOST_EXPANSIONS_MAX);
    size_t plain = strcspn(rest, "[");
    char name[2 * HOST_LENGTH_MAX + 2];
    snprintf(name, sizeof name, "%s%.*s", head, (int)plain, rest);
    return rest[plain] ? expand_ranges(entry, name, rest + plain + 1) : add_host(entry, name);
}

rh_status hosts_read_slots(const char *text, size_t length, int *slots, rh_error *why)
{
    const char *end = text;
    long number = take_number(&end);
    if (end != text + length || number < 1 || number > SLOTS_MAX)
        return error_set(why, RH_BAD_CONFIG, "\"%.*s\" is not a number of slots from 1 to %d",
                         (int)MIN(length, (size_t)HOST_LENGTH_MAX), text, SLOTS_MAX);
    *slots = (int)number;
    return RH_OK;
}

/* A bare IPv6 address has several colons and no slots; in brackets it may have slots. */
static rh_status take_slots(struct list_entry *entry)
{
    char *colon = strrchr(entry->pattern, ':');
    if (!colon || strchr(colon, ']') || (colon != strchr(entry->pattern, ':') && colon[-1] != ']'))
        return RH_OK;
    if (entry->attributes.slots)
        return error_set(entry->why, RH_BAD_CONFIG, "%s has its slots given twice; remove one",
                         entry->pattern);
    *colon = '\0';
    return hosts_read_slots(colon + 1, strlen(colon + 1), &entry->attributes.slots, entry->why);
}

static void unbracket_ipv6(char *pattern)
{
    char *open = strchr(pattern, '[');
    size_t length = open ? strlen(open) : 0;
    if (!open || open[length - 1] != ']' || !strchr(open, ':'))
        return;
    memmove(open, open + 1, length - 2);
    open[length - 2] = '\0';
}

static rh_status add_entry(struct list_entry *entry, const char *text, size_t length)
{
    const char *user = entry->attributes.user;
    if (snprintf(entry->pattern, sizeof entry->pattern, "%s%s%.*s", user ? user : "", user ? "@" : "",
                 (int)length, text) > HOST_LENGTH_MAX)
        return error_set(entry->why, RH_BAD_CONFIG, "\"%.40s...\" is longer than the limit of %d characters",
                         entry->pattern, HOST_LENGTH_MAX);
    rh_status status = take_slots(entry);
    if (status != RH_OK)
        return status;
    if (entry->attributes.limit && entry->attributes.slots > entry->attributes.limit)
        return error_set(entry->why, RH_BAD_CONFIG, "%s has more slots than its max_slots", entry->pattern);
    unbracket_ipv6(entry->pattern);
    return expand(entry, "", entry->pattern);
}

/* A comma between brackets belongs to the range. */
static size_t entry_length(const char *text)
{
    size_t length = 0;
    for (bool inside = false; text[length] && (inside || !strchr(SEPARATORS, text[length])); length++)
        inside = text[length] == '[' || (inside && text[length] != ']');
    return length;
}

bool hosts_is_number(const char *text, size_t length)
{
    return length && strspn(text, DIGITS) >= length;
}

/* In "a 2 b 4", as LSF writes it, a number after a name and a space gives that host's slots. */
static rh_status take_spaced_slots(const char **rest, struct host_attributes *attributes, rh_error *why)
{
    const char *next = *rest + strspn(*rest, " \t");
    size_t length = entry_length(next);
    if (!hosts_is_number(next, length))
        return RH_OK;
    *rest = next + length;
    return hosts_read_slots(next, length, &attributes->slots, why);
}

rh_status hosts_add(struct hosts *hosts, const char *list, struct host_attributes attributes, rh_error *why)
{
    rh_status status = RH_OK;
    for (list += strspn(list, SEPARATORS); *list && status == RH_OK; list += strspn(list, SEPARATORS)) {
        struct list_entry entry = {.hosts = hosts, .attributes = attributes, .why = why};
        const char *text = list;
        size_t length = entry_length(text);
        list += length;
        if (!hosts_is_number(text, strcspn(text, ":" SEPARATORS)))
            status = take_spaced_slots(&list, &entry.attributes, why);
        if (status == RH_OK)
            status = add_entry(&entry, text, length);
    }
    return status;
}

long hosts_slots(const struct hosts *hosts)
{
    long slots = 0;
    for (int i = 0; i < hosts->count; i++)
        slots += hosts->items[i].slots;
    return slots;
}

static void remove_last(struct hosts *hosts)
{
    struct host *host = &hosts->items[--hosts->count];
    tdelete(host, &hosts->tree, by_name);
    free(host->name);
}

rh_status hosts_map_ranks(struct hosts *hosts, int ranks, rh_error *why)
{
    for (int left = ranks, before = 0; left > 0;) {
        if (left == before)
            return error_set(why, RH_BAD_CONFIG, "max_slots allows these hosts %d ranks, not %d",
                             ranks - left, ranks);
        before = left;
        for (struct host *host = hosts->items; host < hosts->items + hosts->count; host++) {
            int more = MIN(MIN(host->slots, host->limit - host->ranks), left);
            host->ranks += more;
            left -= more;
        }
    }
    while (hosts->items[hosts->count - 1].ranks == 0)
        remove_last(hosts);
    return RH_OK;
}

void hosts_free(struct hosts *hosts)
{
    while (hosts->count)
        remove_last(hosts);
    free(hosts->items);
    *hosts = (struct hosts){0};
}
