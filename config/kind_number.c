/* Numbers are read by hand, since strtod() follows the locale and strtol() takes signs and spaces. */
#include "base/error.h"
#include "config/kind.h"

#include <inttypes.h>
#include <string.h>

struct unit {
    const char *name;
    int64_t worth;
};

/* A kind of amount. Both lists end with all zeros. */
struct measure {
    const char *noun;
    const struct unit *units; /* those that are printed, largest first */
    const struct unit *synonyms;
};

/* clang-format off */
static const struct measure counts = {
    "a whole number",
    (const struct unit[]){{"", 1}, {0}},
    (const struct unit[]){{0}},
};

static const struct measure sizes = {
    "a size",
    (const struct unit[]){{"GiB", GIB}, {"MiB", MIB}, {"KiB", KIB}, {"B", 1}, {0}},
    (const struct unit[]){{"", 1}, {"bytes", 1}, {"K", KIB}, {"M", MIB}, {"G", GIB}, {"Ki", KIB}, {"Mi", MIB},
                          {"Gi", GIB}, {"kB", 1000}, {"MB", 1000000}, {"GB", 1000000000}, {0}},
};

static const struct measure durations = {
    "a duration",
    (const struct unit[]){{"h", HOUR}, {"s", SECOND}, {"ms", MILLISECOND}, {"us", MICROSECOND},
                          {"ns", 1}, {0}},
    (const struct unit[]){{"\u00b5s", MICROSECOND}, {"\u03bcs", MICROSECOND}, {"sec", SECOND},
                          {"second", SECOND}, {"seconds", SECOND}, {"m", MINUTE}, {"min", MINUTE},
                          {"minute", MINUTE}, {"minutes", MINUTE}, {"hour", HOUR}, {"hours", HOUR}, {0}},
};
/* clang-format on */

static const struct measure *measure_of(const struct setting *setting)
{
    if (setting->kind == &kind_size)
        return &sizes;
    return setting->kind == &kind_duration ? &durations : &counts;
}

static bool is_digit(char letter)
{
    return letter >= '0' && letter <= '9';
}

/* Steps over digits. A number that is too large stays at INT64_MAX, which no range admits. */
static int64_t take_digits(const char **at)
{
    int64_t value = 0;
    for (; is_digit(**at); ++*at)
        value = value > (INT64_MAX - 9) / 10 ? INT64_MAX : value * 10 + (**at - '0');
    return value;
}

/* Steps over a point and its digits, and returns them in billionths. */
static int64_t take_fraction(const char **at)
{
    int64_t billionths = 0;
    if (**at != '.' || !is_digit((*at)[1]))
        return 0;
    ++*at;
    for (int64_t place = 100000000; is_digit(**at); ++*at, place /= 10)
        billionths += (**at - '0') * place;
    return billionths;
}

static int64_t worth_among(const struct unit *units, const char *name)
{
    for (const struct unit *unit = units; unit->name; unit++)
        if (text_same_word(unit->name, name))
            return unit->worth;
    return 0;
}

static int64_t worth_of(const struct measure *measure, const char *name)
{
    int64_t worth = worth_among(measure->units, name);
    return worth ? worth : worth_among(measure->synonyms, name);
}

static int64_t scale(int64_t whole, int64_t billionths, int64_t worth)
{
    const int64_t billion = 1000000000;
    if (whole >= INT64_MAX / worth - 1)
        return INT64_MAX;
    return whole * worth + worth / billion * billionths + worth % billion * billionths / billion;
}

static rh_status parse_amount(const struct setting *setting, const char *text, int64_t *amount, rh_error *why)
{
    const struct measure *measure = measure_of(setting);
    const char *at = text;
    int64_t whole = take_digits(&at);
    int64_t billionths = take_fraction(&at);
    bool has_number = at != text;
    at += strspn(at, " ");

    int64_t worth = !*at && !whole && !billionths ? 1 : worth_of(measure, at);
    if (!worth && !*at)
        return error_set(why, RH_BAD_CONFIG, QUOTED " has no unit; write %.100ss or %.100sms", text, text,
                         text);
    if (!has_number || !worth || (worth == 1 && billionths)) {
        error_set(why, RH_BAD_CONFIG, QUOTED " is not %s", text, measure->noun);
        return kind_advise(setting, why);
    }
    *amount = scale(whole, billionths, worth);
    if (*amount < setting->least || *amount > setting->most) {
        error_set(why, RH_BAD_CONFIG, QUOTED " is too %s", text,
                  *amount < setting->least ? "small" : "large");
        return kind_advise(setting, why);
    }
    return RH_OK;
}

static void print_amount(const struct setting *setting, int64_t amount, struct text *out)
{
    const struct unit *unit = measure_of(setting)->units;
    while (amount % unit->worth)
        unit++;
    text_add(out, "%" PRId64 "%s", amount / unit->worth, amount ? unit->name : "");
}

static void describe_amount(const struct setting *setting, struct text *out)
{
    text_add(out, "%s from ", measure_of(setting)->noun);
    print_amount(setting, setting->least, out);
    text_add(out, " to ");
    print_amount(setting, setting->most, out);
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
    *(int *)field = (int)setting->least - 1;
}

static void print_integer(const struct setting *setting, const void *field, struct text *out)
{
    if (*(const int *)field < setting->least)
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
    return parse_amount(setting, text, field, why);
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
    int64_t first = take_digits(&at);
    const char *between = at + strspn(at, " ");
    size_t gap = strcspn(between, "0123456789");
    at = between + gap;
    bool is_range = *between;
    int64_t last = is_range ? take_digits(&at) : first;

    if (*at || !is_port(first) || !is_port(last)) {
        error_set(why, RH_BAD_CONFIG, QUOTED " is not a port range", text);
        return kind_advise(setting, why);
    }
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

static void describe_ports(const struct setting *setting, struct text *out)
{
    (void)setting;
    text_add(out, "a port from 1 to 65535, a range such as 7000-7099, or any");
}

const struct kind kind_integer = {
    .size = sizeof(int),
    .parse = parse_integer,
    .clear = clear_integer,
    .print = print_integer,
    .describe = describe_amount,
};

const struct kind kind_size = {
    .size = sizeof(size_t),
    .parse = parse_size,
    .print = print_size,
    .describe = describe_amount,
};

const struct kind kind_duration = {
    .size = sizeof(nanos),
    .parse = parse_duration,
    .print = print_duration,
    .describe = describe_amount,
};

const struct kind kind_ports = {
    .size = sizeof(struct port_range),
    .parse = parse_ports,
    .print = print_ports,
    .describe = describe_ports,
};
