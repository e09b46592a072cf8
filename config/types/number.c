/* Numbers are parsed by hand, since strtod() follows the locale and strtol() accepts signs and spaces. */
#include "base/error.h"
#include "config/types/type.h"

#include <inttypes.h>
#include <string.h>

struct unit {
    const char *name;
    int64_t factor;
};

/* A quantity is a count, a size or a duration. Both lists end with all zeros. */
struct quantity {
    const char *noun;
    const struct unit *units; /* These are printed, and the largest comes first. */
    const struct unit *synonyms;
};

/* clang-format off */
static const struct quantity counts = {
    "a whole number",
    (const struct unit[]){{"", 1}, {0}},
    (const struct unit[]){{0}},
};

static const struct quantity sizes = {
    "a size",
    (const struct unit[]){{"GiB", GIB}, {"MiB", MIB}, {"KiB", KIB}, {"B", 1}, {0}},
    (const struct unit[]){{"", 1}, {"bytes", 1}, {"K", KIB}, {"M", MIB}, {"G", GIB}, {"Ki", KIB}, {"Mi", MIB},
                          {"Gi", GIB}, {"kB", 1000}, {"MB", 1000000}, {"GB", 1000000000}, {0}},
};

static const struct quantity durations = {
    "a duration",
    (const struct unit[]){{"h", HOUR}, {"s", SECOND}, {"ms", MILLISECOND}, {"us", MICROSECOND},
                          {"ns", 1}, {0}},
    (const struct unit[]){{"\u00b5s", MICROSECOND}, {"\u03bcs", MICROSECOND}, {"sec", SECOND},
                          {"second", SECOND}, {"seconds", SECOND}, {"m", MINUTE}, {"min", MINUTE},
                          {"minute", MINUTE}, {"minutes", MINUTE}, {"hour", HOUR}, {"hours", HOUR},
                          {"secs", SECOND}, {"mins", MINUTE}, {"hr", HOUR}, {"hrs", HOUR}, {"d", 24 * HOUR},
                          {"day", 24 * HOUR}, {"days", 24 * HOUR}, {0}},
};
/* clang-format on */

static const struct quantity *quantity_of(const struct setting *setting)
{
    if (setting->type == &type_size)
        return &sizes;
    return setting->type == &type_duration ? &durations : &counts;
}

static bool is_digit(char letter)
{
    return letter >= '0' && letter <= '9';
}

/* Steps over digits. A number that is too large stays at INT64_MAX, which no range admits. */
static int64_t read_digits(const char **at)
{
    int64_t value = 0;
    for (; is_digit(**at); ++*at)
        value = value > (INT64_MAX - 9) / 10 ? INT64_MAX : value * 10 + (**at - '0');
    return value;
}

/* Steps over a point and its digits, and returns them in billionths. */
static int64_t read_fraction(const char **at)
{
    int64_t billionths = 0;
    if (**at != '.' || !is_digit((*at)[1]))
        return 0;
    ++*at;
    for (int64_t place = 100000000; is_digit(**at); ++*at, place /= 10)
        billionths += (**at - '0') * place;
    return billionths;
}

static int64_t find_factor(const struct unit *units, const char *name)
{
    for (const struct unit *unit = units; unit->name; unit++)
        if (text_same_word(unit->name, name))
            return unit->factor;
    return 0;
}

static int64_t factor_of(const struct quantity *quantity, const char *name)
{
    int64_t factor = find_factor(quantity->units, name);
    return factor ? factor : find_factor(quantity->synonyms, name);
}

static int64_t scale(int64_t whole, int64_t billionths, int64_t factor)
{
    const int64_t billion = 1000000000;
    if (whole >= INT64_MAX / factor - 1)
        return INT64_MAX;
    return whole * factor + factor / billion * billionths + factor % billion * billionths / billion;
}

/* Steps over the name of a unit and the spaces around it. Returns 0 if it is no unit of time. */
static int64_t read_time_unit(const char **at)
{
    char name[16];
    *at += strspn(*at, " ");
    size_t length = strcspn(*at, " .0123456789");
    text_copy(name, MIN(length + 1, sizeof name), *at);
    *at += length;
    *at += strspn(*at, " ");
    return factor_of(&durations, name);
}

bool duration_parse(const char *text, nanos *duration)
{
    *duration = 0;
    int64_t previous = INT64_MAX;
    do {
        const char *start = text;
        int64_t whole = read_digits(&text);
        int64_t billionths = read_fraction(&text);
        int64_t factor = text == start ? 0 : read_time_unit(&text);
        if (!factor || factor >= previous || (factor == 1 && billionths))
            return false;
        int64_t part = scale(whole, billionths, factor);
        *duration = part > INT64_MAX - *duration ? INT64_MAX : *duration + part;
        previous = factor;
    } while (*text);
    return true;
}

static rh_status check_range(const struct setting *setting, const char *text, int64_t amount, rh_error *why)
{
    if (amount < setting->min || amount > setting->max)
        return type_reject(setting, why, QUOTED " is too %s", text,
                           amount < setting->min ? "small" : "large");
    return RH_OK;
}

static rh_status parse_amount(const struct setting *setting, const char *text, int64_t *amount, rh_error *why)
{
    const struct quantity *quantity = quantity_of(setting);
    const char *at = text;
    int64_t whole = read_digits(&at);
    int64_t billionths = read_fraction(&at);
    bool has_number = at != text;
    at += strspn(at, " ");

    int64_t factor = !*at && !whole && !billionths ? 1 : factor_of(quantity, at);
    if (!factor && !*at)
        return error_set(why, RH_BAD_CONFIG, QUOTED " has no unit; write %.100ss or %.100sms", text, text,
                         text);
    if (!has_number || !factor || (factor == 1 && billionths))
        return type_reject(setting, why, QUOTED " is not %s", text, quantity->noun);
    *amount = scale(whole, billionths, factor);
    return check_range(setting, text, *amount, why);
}

static void print_amount(const struct setting *setting, int64_t amount, struct text *out)
{
    const struct unit *unit = quantity_of(setting)->units;
    while (amount % unit->factor)
        unit++;
    text_add(out, "%" PRId64 "%s", amount / unit->factor, amount ? unit->name : "");
}

static void describe_amount(const struct setting *setting, struct text *out)
{
    text_add(out, "%s from ", quantity_of(setting)->noun);
    print_amount(setting, setting->min, out);
    text_add(out, " to ");
    print_amount(setting, setting->max, out);
}

static rh_status parse_integer(const struct setting *setting, const char *text, void *field, rh_error *why)
{
    int64_t amount = 0;
    rh_status status = parse_amount(setting, text, &amount, why);
    *(int *)field = (int)amount;
    return status;
}

static void clear_integer(const struct setting *setting, void *field)
{
    *(int *)field = (int)setting->min - 1;
}

static void print_integer(const struct setting *setting, const void *field, struct text *out)
{
    if (*(const int *)field < setting->min)
        text_add(out, "null");
    else
        print_amount(setting, *(const int *)field, out);
}

static rh_status parse_size(const struct setting *setting, const char *text, void *field, rh_error *why)
{
    int64_t amount = 0;
    rh_status status = parse_amount(setting, text, &amount, why);
    *(size_t *)field = (size_t)MIN((uint64_t)amount, SIZE_MAX);
    return status;
}

static void print_size(const struct setting *setting, const void *field, struct text *out)
{
    print_amount(setting, (int64_t)(*(const size_t *)field), out);
}

static rh_status parse_duration(const struct setting *setting, const char *text, void *field, rh_error *why)
{
    if (duration_parse(text, field))
        return check_range(setting, text, *(nanos *)field, why);
    return parse_amount(setting, text, field, why); /* It takes a bare 0, and explains a mistake. */
}

static void print_duration(const struct setting *setting, const void *field, struct text *out)
{
    print_amount(setting, *(const nanos *)field, out);
}

static bool is_port(int64_t number)
{
    return number >= 1 && number <= UINT16_MAX;
}

static rh_status parse_ports(const struct setting *setting, const char *text, void *field, rh_error *why)
{
    struct port_range *range = field;
    *range = (struct port_range){0};
    if (text_same_word(text, "any") || strcmp(text, "0") == 0)
        return RH_OK;

    const char *at = text;
    int64_t first = read_digits(&at);
    const char *between = at + strspn(at, " ");
    size_t gap = strcspn(between, "0123456789");
    at = between + gap;
    bool is_range = *between;
    int64_t last = is_range ? read_digits(&at) : first;

    if (*at || !is_port(first) || !is_port(last))
        return type_reject(setting, why, QUOTED " is not a port range", text);
    if (first > last || (is_range && (*between != '-' || 1 + strspn(between + 1, " ") != gap)))
        return error_set(why, RH_BAD_CONFIG, QUOTED " is not a port range; write %" PRId64 "-%" PRId64, text,
                         MIN(first, last), MAX(first, last));
    *range = (struct port_range){(uint16_t)first, (uint16_t)last};
    return RH_OK;
}

static void print_ports(const struct setting *setting, const void *field, struct text *out)
{
    (void)setting;
    const struct port_range *range = field;
    if (!range->first)
        text_add(out, "any");
    else if (range->first == range->last)
        text_add(out, "%d", range->first);
    else
        text_add(out, "%d-%d", range->first, range->last);
}

static rh_status parse_some_ports(const struct setting *setting, const char *text, void *field, rh_error *why)
{
    if (text_same_word(text, "any") || strcmp(text, "0") == 0)
        return type_reject(setting, why, QUOTED " is not a port range", text);
    return parse_ports(setting, text_same_word(text, "none") ? "any" : text, field, why);
}

static void print_some_ports(const struct setting *setting, const void *field, struct text *out)
{
    if (((const struct port_range *)field)->first)
        print_ports(setting, field, out);
    else
        text_add(out, "none");
}

const struct type type_some_ports = {sizeof(struct port_range), parse_some_ports, print_some_ports,
                                     .syntax = "a port from 1 to 65535, a range such as 9400-9499, or none"};
const struct type type_integer = {sizeof(int), parse_integer, print_integer, .describe = describe_amount,
                                  .clear = clear_integer};
const struct type type_size = {sizeof(size_t), parse_size, print_size, .describe = describe_amount};
const struct type type_duration = {sizeof(nanos), parse_duration, print_duration,
                                   .describe = describe_amount};
const struct type type_ports = {sizeof(struct port_range), parse_ports, print_ports,
                                .syntax = "a port from 1 to 65535, a range such as 7000-7099, or any"};
