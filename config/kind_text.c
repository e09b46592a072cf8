#include "base/error.h"
#include "config/key_form.h"
#include "config/kind.h"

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
    if (*string && setting->kind == &kind_secret)
        explicit_bzero(*string, strlen(*string));
    free(*string);
    *string = NULL;
}

static rh_status parse_text(const struct setting *setting, const char *text, void *field, rh_error *why)
{
    int64_t length = (int64_t)strlen(text);
    if (length < setting->least || length > setting->most) {
        error_set(why, RH_BAD_CONFIG, "this is too %s, at %" PRId64 " characters",
                  length < setting->least ? "short" : "long", length);
        return kind_advise(setting, why);
    }
    *(char **)field = strdup(text);
    return *(char **)field ? RH_OK : error_no_memory(why);
}

static rh_status parse_name(const struct setting *setting, const char *text, void *field, rh_error *why)
{
    if (consists_of(text, NAME_LETTERS))
        return parse_text(setting, text, field, why);
    error_set(why, RH_BAD_CONFIG, QUOTED " is not a name", text);
    return kind_advise(setting, why);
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

static void describe_text(const struct setting *setting, struct text *out)
{
    if (setting->kind == &kind_name)
        text_add(out, "up to %" PRId64 " letters, digits, dots, dashes and underscores", setting->most);
    else if (setting->kind == &kind_path)
        text_add(out, "a path");
    else
        text_add(out, "text of %" PRId64 " to %" PRId64 " characters", setting->least, setting->most);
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

/* An address, with or without a prefix length. */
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

static void describe_list(const struct setting *setting, struct text *out)
{
    if (setting->kind == &kind_interfaces)
        text_add(out, "a list of interface names, globs or subnets");
    else if (setting->kind == &kind_words)
        text_add(out, "a list of words, or one line");
    else if (setting->kind == &kind_variables)
        text_add(out, "a list of NAME or NAME=VALUE, or lines of NAME: VALUE");
    else
        text_add(out, "a list of addresses");
}

const struct kind kind_text = {
    .size = sizeof(char *),
    .parse = parse_text,
    .clear = clear_text,
    .print = print_text,
    .describe = describe_text,
};

const struct kind kind_name = {
    .size = sizeof(char *),
    .parse = parse_name,
    .clear = clear_text,
    .print = print_text,
    .describe = describe_text,
};

const struct kind kind_path = {
    .size = sizeof(char *),
    .parse = parse_text,
    .clear = clear_text,
    .print = print_text,
    .describe = describe_text,
};

const struct kind kind_secret = {
    .size = sizeof(char *),
    .parse = parse_secret,
    .clear = clear_text,
    .describe = describe_text,
};

const struct kind kind_addresses = {
    .size = sizeof(struct string_list),
    .is_list = true,
    .parse = parse_item,
    .clear = clear_list,
    .print = print_list,
    .describe = describe_list,
};

const struct kind kind_interfaces = {
    .size = sizeof(struct string_list),
    .is_list = true,
    .parse = parse_interface,
    .clear = clear_list,
    .print = print_list,
    .describe = describe_list,
};

const struct kind kind_words = {
    .size = sizeof(struct string_list),
    .is_list = true,
    .is_verbatim = true,
    .parse = parse_item,
    .clear = clear_list,
    .print = print_list,
    .describe = describe_list,
};

const struct kind kind_variables = {
    .size = sizeof(struct string_list),
    .is_list = true,
    .is_verbatim = true,
    .parse = parse_item,
    .clear = clear_list,
    .print = print_list,
    .describe = describe_list,
};
