#include "config/assign.h"

#include "base/error.h"
#include "config/types/type.h"

#include <stdlib.h>
#include <string.h>

#define SPACES " \t\r\n"
#define SEPARATORS "," SPACES

/* A span is part of a longer string. */
struct span {
    const char *start;
    size_t length;
};

static struct span trim(const char *text)
{
    struct span span = {.start = text + strspn(text, SPACES)};
    span.length = strlen(span.start);
    while (span.length && strchr(SPACES, span.start[span.length - 1]))
        span.length--;
    return span;
}

static rh_status check_printable(const char *text, rh_error *why)
{
    for (const char *at = text; *at; at++) {
        if (*at == '\n' || *at == '\r')
            return error_set(why, RH_BAD_CONFIG, "this has several lines; write it on one");
        if ((unsigned char)*at < ' ' || *at == '\x7f')
            return error_set(why, RH_BAD_CONFIG, "this has the control character 0x%02x; remove it",
                             (unsigned)*at);
    }
    return RH_OK;
}

/* path_resolve() parses it later. */
static rh_status keep_path(const char *text, char **field, rh_error *why)
{
    *field = strdup(text);
    return *field ? RH_OK : error_no_memory(why);
}

static rh_status parse(struct settings *settings, const struct setting *setting, struct span span,
                       const struct source_location *location, rh_error *why)
{
    char *text = strndup(span.start, span.length);
    if (!text)
        return error_no_memory(why);
    void *field = setting_field(setting, settings);
    rh_status status = check_printable(text, why);
    if (status == RH_OK && setting->type == &type_path)
        status = keep_path(text, field, why);
    else if (status == RH_OK)
        status = setting->type->parse(setting, text, field, why);
    explicit_bzero(text, span.length); /* It may be the key. */
    free(text);
    return location_prefix(location, setting, status, why);
}

bool assign_continues_uri(const char *text)
{
    size_t scheme = strspn(text, "abcdefghijklmnopqrstuvwxyz");
    return scheme && strncmp(text + scheme, "://", 3) == 0;
}

static size_t item_length(const char *text)
{
    size_t length = strcspn(text, SEPARATORS);
    bool is_uri = memchr(text, '@', length);
    while (is_uri && text[length] == ',' && assign_continues_uri(text + length + 1))
        length += 1 + strcspn(text + length + 1, SEPARATORS);
    return length;
}

static rh_status add_item(struct settings *settings, const struct setting *setting, struct span item,
                          const struct source_location *location, rh_error *why)
{
    const struct string_list *list = type_strings(setting, setting_field(setting, settings));
    rh_status status = parse(settings, setting, item, location, why);
    if (status != RH_OK || !list)
        return status;
    if (list->count > ASSIGN_ITEMS_MAX) {
        error_set(why, RH_BAD_CONFIG, "a list may have at most %d items", ASSIGN_ITEMS_MAX);
        return location_prefix(location, setting, RH_BAD_CONFIG, why);
    }
    return location_set(settings, setting, list->count - 1, location) ? RH_OK : error_no_memory(why);
}

static rh_status add_items(struct settings *settings, const struct setting *setting, struct span span,
                           const struct source_location *location, rh_error *why)
{
    const char *end = span.start + span.length;
    for (const char *at = span.start + strspn(span.start, SEPARATORS); at < end;
         at += strspn(at, SEPARATORS)) {
        struct span item = {at, MIN(item_length(at), (size_t)(end - at))};
        rh_status status = add_item(settings, setting, item, location, why);
        if (status != RH_OK)
            return status;
        at += item.length;
    }
    return RH_OK;
}

static bool is_bracketed_ipv6(struct span span)
{
    return 1 + strspn(span.start + 1, ":0123456789abcdefABCDEF") == span.length - 1 &&
           strchr(span.start, ':');
}

/* Strips the brackets of "[a, b]", but not those of "[fd00::1]" or of the glob "[ei]th[01]". */
static struct span unbracket(struct span span)
{
    if (span.start[0] != '[' || is_bracketed_ipv6(span))
        return span;
    size_t at = 1;
    for (int depth = 1; depth && at < span.length; at++)
        depth += (span.start[at] == '[') - (span.start[at] == ']');
    bool is_enclosed = at == span.length && span.start[at - 1] == ']';
    return is_enclosed ? (struct span){span.start + 1, span.length - 2} : span;
}

rh_status assign_empty(struct settings *settings, const struct setting *setting,
                       const struct source_location *location, rh_error *why)
{
    type_clear(setting, setting_field(setting, settings));
    return location_set(settings, setting, LOCATION_WHOLE, location) ? RH_OK : error_no_memory(why);
}

rh_status assign_items(struct settings *settings, const struct setting *setting, const char *text,
                       const struct source_location *location, rh_error *why)
{
    if (setting->type->is_verbatim)
        return add_item(settings, setting, (struct span){text, strlen(text)}, location, why);
    return add_items(settings, setting, trim(text), location, why);
}

rh_status assign(struct settings *settings, const struct setting *setting, const char *text,
                 const struct source_location *location, rh_error *why)
{
    struct span span = trim(text);
    if (!span.length)
        return RH_OK;
    rh_status status = assign_empty(settings, setting, location, why);
    if (status != RH_OK)
        return status;
    if (setting->type->is_verbatim)
        return add_item(settings, setting, span, location, why);
    if (setting->type->is_list)
        return add_items(settings, setting, unbracket(span), location, why);
    return parse(settings, setting, span, location, why);
}
