#include "oob/naming/uri.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "_.-"
#define SCHEME "tcp://"
#define UDP_SCHEME "udp://"

enum {
    LOCATION_TEXT_MAX = HOST_NAME_LENGTH_MAX + 32,
    URI_TEXT_ENOUGH = 15000, /* with the addresses that may follow, it fits an address file's 16 KiB */
};

static bool made_of(const char *text, const char *characters)
{
    return *text && !text[strspn(text, characters)];
}

static bool begins_with(const char *text, const char *start)
{
    return !strncmp(text, start, strlen(start));
}

static bool parse_number(const char *text, unsigned long most, unsigned long *number)
{
    if (!made_of(text, DIGITS) || strlen(text) > 10)
        return false;
    *number = strtoul(text, NULL, 10);
    return *number <= most;
}

/* Copies `length` characters as a string, if they fit. */
static bool cut_out(char *to, size_t capacity, const char *from, size_t length)
{
    if (length >= capacity)
        return false;
    memcpy(to, from, length);
    to[length] = '\0';
    return true;
}

rh_status job_name_check(const char *job, rh_error *why)
{
    if (made_of(job, NAME_CHARACTERS) && strlen(job) <= JOB_NAME_MAX)
        return RH_OK;
    return error_set(why, RH_INVALID, "\"%.80s\" is not a job name; use up to %d letters, digits, _ . and -",
                     job, JOB_NAME_MAX);
}

/* Takes the zone off a literal such as fe80::1%eth0, if that leaves an address. */
static bool parse_literal(struct location *location)
{
    char *sign = strchr(location->host, '%');
    if (!sign)
        return address_parse(location->host, &location->address);
    *sign = '\0';
    bool sound = address_parse(location->host, &location->address) && made_of(sign + 1, NAME_CHARACTERS) &&
                 cut_out(location->zone, sizeof location->zone, sign + 1, strlen(sign + 1));
    if (!sound)
        *sign = '%';
    return sound;
}

/* Fills in the host, and returns what follows it, or NULL. */
static const char *parse_host(const char *text, struct location *location)
{
    bool bracketed = *text == '[';
    text += bracketed;
    if (!bracketed && cut_out(location->host, sizeof location->host, text, strlen(text)) &&
        parse_literal(location))
        return text + strlen(text);
    size_t length = strcspn(text, bracketed ? "]" : ":");
    if (!cut_out(location->host, sizeof location->host, text, length) || (bracketed && !text[length]))
        return NULL;
    bool literal = parse_literal(location);
    bool name =
        !bracketed && made_of(location->host, NAME_CHARACTERS) && !made_of(location->host, DIGITS ".");
    return literal || name ? text + length + bracketed : NULL;
}

rh_status location_parse(const char *text, struct location *location, rh_error *why)
{
    *location = (struct location){0};
    const char *host =
        begins_with(text, SCHEME) || begins_with(text, UDP_SCHEME) ? text + strlen(SCHEME) : text;
    if (strstr(host, "://"))
        return error_set(why, RH_INVALID, "\"%.80s\" has an unknown scheme; write " SCHEME, text);
    const char *rest = parse_host(host, location);
    if (!rest || (*rest && *rest != ':'))
        return error_set(why, RH_INVALID,
                         "\"%.80s\" is not an address; write node1:7000, 10.0.0.1:7000 or [fd00::1]:7000",
                         text);
    unsigned long port = 0;
    if (*rest && (!parse_number(rest + 1, UINT16_MAX, &port) || !port))
        return error_set(why, RH_INVALID, "\"%.80s\" needs a port from 1 to 65535", text);
    location->address.port = (uint16_t)port;
    return RH_OK;
}

bool location_is_loopback(const struct location *location)
{
    return address_is_loopback(&location->address) || !strcmp(location->host, "localhost");
}

rh_status name_parse(const char *text, size_t length, char job[JOB_NAME_MAX + 1], uint32_t *rank,
                     rh_error *why)
{
    char name[JOB_NAME_MAX + 16];
    char *dot = cut_out(name, sizeof name, text, length) ? strrchr(name, '.') : NULL;
    unsigned long number = 0;
    if (!dot || !parse_number(dot + 1, INT32_MAX, &number))
        return error_set(why, RH_INVALID, "\"%.*s\" is not a name; write a job and a rank, such as train.3",
                         (int)MIN(length, 80), text);
    *dot = '\0';
    text_copy(job, JOB_NAME_MAX + 1, name);
    *rank = (uint32_t)number;
    return job_name_check(name, why);
}

static rh_status add_address(const char *text, struct uri *uri, rh_error *why)
{
    if (begins_with(text, IB_SCHEME) && uri->ib.queue_pair)
        return error_set(why, RH_INVALID, "a URI may have only one " IB_SCHEME " address");
    if (begins_with(text, IB_SCHEME))
        return ib_address_parse(text, &uri->ib, why);
    struct location *location = &uri->locations[uri->count++];
    rh_status status = location_parse(text, location, why);
    if (status == RH_OK && !location->address.port)
        return error_set(why, RH_INVALID, "\"%.80s\" has no port; write node1:7000 or [fd00::1]:7000", text);
    return status;
}

static rh_status parse_addresses(const char *text, size_t count, struct uri *uri, rh_error *why)
{
    for (size_t i = 0; i < count; i++) {
        char one[LOCATION_TEXT_MAX];
        size_t length = strcspn(text, ",");
        if (!cut_out(one, sizeof one, text, length))
            return error_set(why, RH_INVALID, "\"%.80s...\" is too long for an address", text);
        rh_status status = add_address(one, uri, why);
        if (status != RH_OK)
            return status;
        text += length + (text[length] == ',');
    }
    return RH_OK;
}

rh_status uri_parse(const char *text, struct uri **uri, rh_error *why)
{
    *uri = NULL;
    const char *at = strchr(text, '@');
    const char *locations = at ? at + 1 : text;
    size_t count = 1;
    for (const char *c = locations; *c; c++)
        count += *c == ',';
    if (count - (strstr(locations, IB_SCHEME) != NULL) > URI_LOCATIONS_MAX)
        return error_set(why, RH_INVALID, "a URI may have at most %d addresses", URI_LOCATIONS_MAX);

    struct uri *parsed = calloc(1, sizeof *parsed + count * sizeof *parsed->locations);
    if (!parsed)
        return error_no_memory(why);
    rh_status status = at ? name_parse(text, (size_t)(at - text), parsed->job, &parsed->rank, why) : RH_OK;
    if (status == RH_OK)
        status = parse_addresses(locations, count, parsed, why);
    if (status == RH_OK)
        *uri = parsed;
    else
        free(parsed);
    return status;
}

bool uri_has_room(const struct text *uri)
{
    return uri->length < URI_TEXT_ENOUGH;
}

void uri_add_location(struct text *uri, const char *host, uint16_t port)
{
    const char *comma = uri->length && uri->data[uri->length - 1] != '@' ? "," : "";
    if (strchr(host, ':'))
        text_add(uri, "%s" SCHEME "[%s]:%u", comma, host, port);
    else
        text_add(uri, "%s" SCHEME "%s:%u", comma, host, port);
}
