#include "cli/ui/command.h"

#include "base/text.h"
#include "config/types/type.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FLAGS_MAX = 32, FIRST_WORD_CODE = 256, MESSAGE_MAX = 4096 };

static const double YEAR_SECONDS = 365 * 24 * 3600;

static const struct command *command = &(struct command){.name = ""};

int command_run(const struct command *chosen, int argc, char **argv)
{
    command = chosen;
    return command->main(argc, argv);
}

static void PRINTF_LIKE(2, 0) print_error(bool is_named, const char *format, va_list arguments)
{
    char text[MESSAGE_MAX];
    vsnprintf(text, sizeof text, format, arguments);
    text_sanitize_lines(text); /* It may quote a peer. */
    if (is_named)
        fprintf(stderr, "railhead %s: %s\n", command->name, text);
    else
        fprintf(stderr, "%s\n", text);
}

int command_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_error(!command->has_bare_failures, format, arguments);
    va_end(arguments);
    return EXIT_FAILURE;
}

void command_misused(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_error(true, format, arguments);
    va_end(arguments);
    fprintf(stderr, "Try 'railhead %s --help'.\n", command->name);
    exit(EXIT_USAGE);
}

void command_require(rh_status status, const char *diagnosis)
{
    if (status != RH_OK)
        exit(command_fail("%s", diagnosis && *diagnosis ? diagnosis : rh_status_text(status)));
}

void *command_require_memory(void *memory)
{
    if (!memory)
        exit(command_fail("out of memory"));
    return memory;
}

void *command_allocate(size_t count, size_t size)
{
    return command_require_memory(calloc(MAX(count, 1), size));
}

void words_add(struct words *words, char *word)
{
    char **items = command_require_memory(reallocarray(words->items, words->count + 2, sizeof *items));
    items[words->count++] = word;
    items[words->count] = NULL;
    words->items = items;
}

/* ---- Options ---- */

/* This holds a command's flags and --help, also in the two forms that getopt_long() wants. */
struct option_table {
    struct flag flags[FLAGS_MAX];
    size_t count;
    struct option words[FLAGS_MAX + 1];
    char letters[2 * FLAGS_MAX + 3];
};

static void option_table_add(struct option_table *table, const struct flag *flag)
{
    assert(table->count < FLAGS_MAX);
    size_t at = table->count++;
    table->flags[at] = *flag;
    table->words[at] = (struct option){.name = flag->name,
                                       .has_arg = flag->on ? no_argument : required_argument,
                                       .val = FIRST_WORD_CODE + (int)at};
    if (!flag->letter)
        return;
    char *end = strchr(table->letters, '\0');
    end[0] = flag->letter;
    end[1] = flag->on ? '\0' : ':';
}

static const struct flag *option_table_find(const struct option_table *table, int code)
{
    for (size_t i = 0; code && i < table->count; i++)
        if (code == table->words[i].val || code == table->flags[i].letter)
            return &table->flags[i];
    return NULL;
}

static void print_help(const struct option_table *table)
{
    printf("Usage: railhead %s %s\n\n%s\nOptions:\n", command->name, command->synopsis, command->help);
    for (size_t i = 0; i < table->count; i++) {
        const struct flag *flag = &table->flags[i];
        char spelling[64];
        snprintf(spelling, sizeof spelling, "--%s %s", flag->name, flag->value ? flag->value : "");
        if (flag->letter)
            printf("  -%c, %-18s %s\n", flag->letter, spelling, flag->help);
        else
            printf("      %-18s %s\n", spelling, flag->help);
    }
}

/* `code` is what getopt_long() returned, and `word` the last one that it finished. */
static _Noreturn void reject_option(const struct option_table *table, int code, const char *word)
{
    const struct flag *flag = option_table_find(table, optopt);
    if (flag && code == ':')
        command_misused("%s needs a value: %s %s", word, word, flag->value);
    if (flag)
        command_misused("--%s takes no value", flag->name);
    if (optopt)
        command_misused("there is no option -%c", optopt);
    command_misused("there is no option %s", word);
}

struct operands command_parse(const struct flag *flags, int most, int argc, char **argv)
{
    bool help = false;
    struct option_table table = {.letters = {command->takes_program ? '+' : ':', ':'}};
    for (const struct flag *flag = flags; flag && flag->name; flag++)
        option_table_add(&table, flag);
    option_table_add(&table, &(struct flag){"help", 'h', .help = "print this text", .on = &help});

    for (int code; !help && (code = getopt_long(argc, argv, table.letters, table.words, NULL)) != -1;) {
        const struct flag *flag = option_table_find(&table, code);
        if (!flag)
            reject_option(&table, code, argv[optind - 1]);
        if (flag->text)
            *flag->text = optarg;
        else if (flag->list)
            words_add(flag->list, optarg);
        else
            *flag->on = true;
    }
    if (help) {
        print_help(&table);
        exit(EXIT_SUCCESS);
    }
    if (most >= 0 && argc - optind > most)
        command_misused("\"%s\" is one argument too many", argv[optind + most]);
    return (struct operands){argv + optind, argc - optind};
}

/* ---- Values ---- */

int command_integer(const char *option, const char *text, int least, int most)
{
    char *end;
    long value = strtol(text, &end, 10);
    if (end == text || *end || value < least || value > most)
        command_misused("%s: \"%s\" is not a whole number from %d to %d", option, text, least, most);
    return (int)value;
}

double command_seconds(const char *option, const char *text)
{
    char *end;
    double value = strtod(text, &end);
    bool is_valid = end != text && (!*end || strcmp(end, "s") == 0);
    nanos duration;
    if (!is_valid && duration_parse(text, &duration)) {
        value = clock_seconds(duration);
        is_valid = true;
    }
    if (!is_valid || !(value >= 0 && value <= YEAR_SECONDS))
        command_misused(
            "%s: \"%s\" is not a number of seconds or a duration, from 0 to a year; write it like "
            "10, 0.5, 2min or 1m30s",
            option, text);
    return value;
}

nanos command_duration(const char *option, const char *text)
{
    return (nanos)(command_seconds(option, text) * (double)SECOND);
}

/* Returns the power of two that a unit such as K or MiB stands for, or -1. */
static int unit_shift(const char *unit)
{
    static const char prefixes[] = "KMG";
    if (!*unit || strcmp(unit, "B") == 0)
        return 0;
    const char *prefix = strchr(prefixes, toupper((unsigned char)*unit));
    if (!prefix || (unit[1] && strcmp(unit + 1, "iB") != 0))
        return -1;
    return 10 * (int)(prefix - prefixes + 1);
}

uint64_t command_bytes(const char *option, const char *text, uint64_t most)
{
    char *unit;
    errno = 0;
    uint64_t value = strtoull(text, &unit, 10);
    int shift = unit_shift(unit);
    if (!isdigit((unsigned char)*text) || shift < 0)
        command_misused("%s: \"%s\" is not a size; write 4096, 64KiB or 1MiB", option, text);
    if (errno == ERANGE || value > most >> shift)
        command_misused("%s: %s is more than the limit of %" PRIu64 " bytes", option, text, most);
    return value << shift;
}

char *command_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return command_require_memory(length < 0 ? NULL : text);
}
