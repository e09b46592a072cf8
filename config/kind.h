/* The kinds of value that a setting can have: how each is read from text, printed and described. They
 * are constant, and touch only the field that they are given. */
#pragma once

#include "base/text.h"
#include "config/table.h"

#define KIB ((int64_t)1 << 10)
#define MIB ((int64_t)1 << 20)
#define GIB ((int64_t)1 << 30)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)

/* How a message quotes what the user wrote. */
#define QUOTED "\"%.100s\""

struct kind {
    size_t size; /* of the field */
    bool is_list;
    bool is_verbatim; /* a list whose items may hold spaces and commas, so that one text is one item */

    /* Stores a value, or adds an item to a list. `text` is not empty, and has no control character and no
     * space around it. A failure says what is wrong and what to write, but not where. */
    rh_status (*parse)(const struct setting *setting, const char *text, void *field, rh_error *why);

    /* Frees what the field owns, and leaves it "not set". NULL if zeros will do. */
    void (*clear)(const struct setting *setting, void *field);

    /* As YAML that parse() takes. NULL for what must not be shown. */
    void (*print)(const struct setting *setting, const void *field, struct text *out);

    /* What may be written, in a few words. */
    void (*describe)(const struct setting *setting, struct text *out);
};

/* kind_number.c */
extern const struct kind kind_integer;  /* int; one less than `least` while not set */
extern const struct kind kind_size;     /* size_t */
extern const struct kind kind_duration; /* nanos */
extern const struct kind kind_ports;    /* struct port_range */

/* kind_choice.c */
extern const struct kind kind_boolean; /* bool */
extern const struct kind kind_choice;  /* an enum */
extern const struct kind kind_choices; /* unsigned, with the bits of each word */
extern const struct kind kind_ranking; /* struct ranking */

/* kind_text.c */
extern const struct kind kind_text;       /* char * */
extern const struct kind kind_name;       /* char *, safe in a URI and a file name */
extern const struct kind kind_path;       /* char *, which the loader makes absolute */
extern const struct kind kind_secret;     /* char *, never printed or quoted */
extern const struct kind kind_addresses;  /* struct string_list, which the control plane checks */
extern const struct kind kind_interfaces; /* struct string_list of names, globs, addresses and subnets */

extern const struct kind kind_words;     /* struct string_list, verbatim */
extern const struct kind kind_variables; /* the same, of NAME or NAME=VALUE; in YAML also a mapping */

void kind_clear(const struct setting *setting, void *field);

/* RH_BAD_CONFIG, for a message that `why` already has: adds "; write " and the kind's description. */
rh_status kind_advise(const struct setting *setting, rh_error *why);

/* The field as a list of strings, or NULL if it is something else. */
const struct string_list *kind_strings(const struct setting *setting, const void *field);
