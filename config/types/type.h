/* A type says how a setting's value is parsed, printed and described. Types are constant, and touch only
 * the field that they are given. */
#pragma once

#include "base/text.h"
#include "config/settings.h"

#define KIB ((int64_t)1 << 10)
#define MIB ((int64_t)1 << 20)
#define GIB ((int64_t)1 << 30)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)

/* Messages quote what the user wrote in this format. */
#define QUOTED "\"%.100s\""

struct word {
    const char *text;
    int value;
};

struct setting {
    const char *name; /* This is "key" or "section.key", the path of the field in struct settings. */
    size_t offset;
    size_t size;
    const struct type *type;
    const char *default_text; /* The default is written as a user would, or is NULL for unset. */
    const char *help;

    int64_t min; /* These bound a number, or the length of a text. */
    int64_t max;
    const struct word *words; /* A choice has these words, which end with all zeros. */
};

struct type {
    size_t size;

    /* Stores a value, or adds an item to a list. `text` is trimmed, is not empty, and has no control
     * character. An error says what is wrong and what to write, but not where. */
    rh_status (*parse)(const struct setting *setting, const char *text, void *field, rh_error *why);

    /* Writes YAML that parse() accepts. It is NULL for a secret. */
    void (*print)(const struct setting *setting, const void *field, struct text *out);

    /* Frees what the field owns, and leaves it unset. If it is NULL, the field is zeroed. */
    void (*clear)(const struct setting *setting, void *field);

    /* One of these two says in a few words what a user may write. */
    const char *syntax;
    void (*describe)(const struct setting *setting, struct text *out);

    bool is_list;
    bool is_verbatim; /* The list's items may hold spaces and commas, so one text is one item. */
};

/* These store an int, a size_t, nanos and two kinds of struct port_range. An int that is unset is `min` - 1.
 */
extern const struct type type_integer, type_size, type_duration, type_ports, type_some_ports;

/* These store a bool, an enum, an unsigned with the bits of each word, and a struct ranking. */
extern const struct type type_boolean, type_choice, type_choices, type_ranking;

/* These store a char *. A name is safe in a URI and in a file name, a path is made absolute, and a secret is
 * never printed or quoted. */
extern const struct type type_text, type_name, type_path, type_secret;

/* These store a struct string_list. The control plane checks the addresses. */
extern const struct type type_addresses, type_servers, type_devices, type_interfaces, type_words,
    type_variables;

/* Reads numbers with units, the largest unit first, such as "1.5s" or "1m30s". A duration that is too long
 * becomes INT64_MAX. */
bool duration_parse(const char *text, nanos *duration);

void type_clear(const struct setting *setting, void *field);
void type_describe(const struct setting *setting, struct text *out);

/* Returns RH_BAD_CONFIG with this message, followed by "; write " and the description of the type. */
rh_status type_reject(const struct setting *setting, rh_error *why, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Returns the field as a list of strings, or NULL if it is something else. */
const struct string_list *type_strings(const struct setting *setting, const void *field);
