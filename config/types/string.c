#include "base/error.h"
#include "config/files/key_check.h"
#include "config/types/type.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz" DIGITS "_.-"

static bool consists_of(const char *text, const char *letters)
{
    return !text[strspn(text, letters)];
}

/* ---- One string ---- */

static void clear_text(const struct setting *setting, void *field)
{
    char **string = field;
    if (*string && setting->type == &type_secret)
        explicit_bzero(*string, strlen(*string));
    free(*string);
    *string = NULL;
}

static rh_status parse_text(const struct setting *setting, const char *text, void *field, rh_error *why)
{
    int64_t length = (int64_t)strlen(text);
    if (length < setting->min || length > setting->max)
        return type_reject(setting, why, "this is too %s, at %" PRId64 " characters",
                           length < setting->min ? "short" : "long", length);
    *(char **)field = strdup(text);
    return *(char **)field ? RH_OK : error_no_memory(why);
}

static rh_status parse_name(const struct setting *setting, const char *text, void *field, rh_error *why)
{
    if (consists_of(text, NAME_LETTERS))
        return parse_text(setting, text, field, why);
    return type_reject(setting, why, QUOTED " is not a name", text);
}

static rh_status parse_secret(const struct setting *setting, const char *text, void *field, rh_error *why)
{
    const char *what = key_mistaken_for(text);
    if (what)
        return error_set(why, RH_BAD_CONFIG,
                         "this looks like %s; give the key itself, which `railhead keygen` makes", what);
    return parse_text(setting, text, field, why);
}

static bool needs_quotes(const char *string)
{
    return !consists_of(string, NAME_LETTERS "/:@") || strchr("-:@", string[0]) ||
           string[strlen(string) - 1] == ':' || text_same_word(string, "null");
}

/* YAML forbids these, or takes them for line breaks. */
static bool needs_escape(uint32_t point)
{
    return (point >= 0x80 && point < 0xa0) || point == 0x2028 || point == 0x2029 || point == 0xfeff ||
           point == 0xfffe || point == 0xffff;
}

static void print_string(const char *string, struct text *out)
{
    if (!needs_quotes(string)) {
        text_add(out, "%s", string);
        return;
    }
    text_add(out, "\"");
    for (const char *at = string, *next = at; *at; at = next) {
        uint32_t point = text_decode(&next);
        if (needs_escape(point))
            text_add(out, "\\u%04" PRIx32, point);
        else
            text_add(out, "%s%.*s", *at == '"' || *at == '\\' ? "\\" : "", (int)(next - at), at);
    }
    text_add(out, "\"");
}

static void print_text(const struct setting *setting, const void *field, struct text *out)
{
    (void)setting;
    const char *string = *(char *const *)field;
    if (string)
        print_string(string, out);
    else
        text_add(out, "null");
}

/* Each "$" is doubled, so that the path is not expanded when it is loaded again. */
static void print_path(const struct setting *setting, const void *field, struct text *out)
{
    const char *path = *(char *const *)field;
    if (!path || !strchr(path, '$')) {
        print_text(setting, field, out);
        return;
    }
    struct text text = {0};
    for (; *path; path++)
        text_add(&text, "%c%s", *path, *path == '$' ? "$" : "");
    char *escaped = text_finish(&text);
    out->failed |= !escaped;
    print_text(setting, &escaped, out);
    free(escaped);
}

static void describe_text(const struct setting *setting, struct text *out)
{
    if (setting->type == &type_name)
        text_add(out, "up to %" PRId64 " letters, digits, dots, dashes and underscores", setting->max);
    else
        text_add(out, "text of %" PRId64 " to %" PRId64 " characters", setting->min, setting->max);
}

/* ---- Lists of strings ---- */

static void clear_list(const struct setting *setting, void *field)
{
    (void)setting;
    struct string_list *list = field;
    for (size_t at = 0; at < list->count; at++)
        free(list->items[at]);
    free(list->items);
    *list = (struct string_list){0};
}

static rh_status parse_item(const struct setting *setting, const char *text, void *field, rh_error *why)
{
    (void)setting;
    struct string_list *list = field;
    /* The array doubles whenever the count reaches a power of two. */
    if ((list->count & (list->count - 1)) == 0) {
        char **items = realloc(list->items, MAX(2 * list->count, 1) * sizeof *items);
        if (!items)
            return error_no_memory(why);
        list->items = items;
    }
    list->items[list->count] = strdup(text);
    if (!list->items[list->count])
        return error_no_memory(why);
    list->count++;
    return RH_OK;
}

/* Accepts an address with or without a prefix length. */
static bool is_subnet(const char *text)
{
    char address[INET6_ADDRSTRLEN];
    size_t length = strcspn(text, "/");
    if (length >= sizeof address)
        return false;
    text_copy(address, length + 1, text);

    struct in6_addr bytes;
    bool is_ipv6 = strchr(address, ':');
    if (inet_pton(is_ipv6 ? AF_INET6 : AF_INET, address, &bytes) != 1)
        return false;
    if (!text[length])
        return true;
    const char *bits = text + length + 1;
    return *bits && consists_of(bits, DIGITS) && strtoul(bits, NULL, 10) <= (is_ipv6 ? 128U : 32U);
}

static rh_status parse_interface(const struct setting *setting, const char *text, void *field, rh_error *why)
{
    bool is_numeric = strchr(text, '.') && consists_of(text, DIGITS ".*-");
    if (is_numeric || strchr(text, '/') || strstr(text, "::")) {
        if (!is_subnet(text))
            return error_set(why, RH_BAD_CONFIG,
                             QUOTED " is not a subnet; write it like 10.0.0.0/16 or fd00::/64", text);
    } else if (*text == '^' || *text == '!') {
        return error_set(why, RH_BAD_CONFIG,
                         QUOTED " is not an interface; to leave one out, name it in network.exclude", text);
    }
    return parse_item(setting, text, field, why);
}

static void print_list(const struct setting *setting, const void *field, struct text *out)
{
    (void)setting;
    const struct string_list *list = field;
    text_add(out, "[");
    for (size_t at = 0; at < list->count; at++) {
        text_add(out, "%s", at ? ", " : "");
        print_string(list->items[at], out);
    }
    text_add(out, "]");
}

static void print_one_or_list(const struct setting *setting, const void *field, struct text *out)
{
    const struct string_list *list = field;
    if (list->count == 1)
        print_string(list->items[0], out);
    else
        print_list(setting, field, out);
}

#define STRING(parse, print) sizeof(char *), parse, print, .clear = clear_text
#define LIST(parse) sizeof(struct string_list), parse, print_list, .clear = clear_list, .is_list = true

const struct type type_text = {STRING(parse_text, print_text), .describe = describe_text};
const struct type type_name = {STRING(parse_name, print_text), .describe = describe_text};
const struct type type_path = {STRING(parse_text, print_path), .syntax = "a path"};
const struct type type_secret = {STRING(parse_secret, NULL), .describe = describe_text};
const struct type type_addresses = {LIST(parse_item), .syntax = "a list of addresses"};
const struct type type_servers = {
    sizeof(struct string_list), parse_item,      print_one_or_list,
    .clear = clear_list,        .is_list = true, .syntax = "an address, or a list of addresses"};
const struct type type_devices = {LIST(parse_item), .syntax = "a list of device names"};
const struct type type_interfaces = {LIST(parse_interface),
                                     .syntax = "a list of interface names, globs or subnets"};
const struct type type_words = {LIST(parse_item), .is_verbatim = true,
                                .syntax = "a list of words, or one line"};
const struct type type_variables = {LIST(parse_item), .is_verbatim = true,
                                    .syntax = "a list of NAME or NAME=VALUE, or lines of NAME: VALUE"};
