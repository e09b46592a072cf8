/* What the subcommands share: how one is described, how it reads its options, and how it complains.
 *
 * A subcommand is a file or folder that defines one `struct command`, declared below and listed in main.c.
 * Unlike the library, this code may print and exit. It runs on the main thread. */
#pragma once

#include "base/clock.h"
#include "base/compiler.h"

#include <stdbool.h>
#include <stdint.h>

/* Besides EXIT_SUCCESS and EXIT_FAILURE. */
enum { EXIT_USAGE = 2 };

struct command {
    const char *name;
    const char *summary;  /* a few words for `railhead --help` */
    const char *synopsis; /* what follows the name in the usage line */
    const char *help;     /* whole lines, printed between the usage line and the options */
    bool takes_program;   /* options end at the first operand, since the rest belong to another program */
    int (*main)(int argc, char **argv);
};

/* Runs a subcommand. The functions below name it in their messages. */
int command_run(const struct command *chosen, int argc, char **argv);

/* A list that grows, and ends with NULL once it has an item. Its owner frees `items`, which owns no word. */
struct words {
    char **items;
    size_t count;
};

/* Exits if memory runs out. */
void words_add(struct words *words, char *word);

/* One option. Exactly one of `on`, `text` and `list` is set, and is left alone unless the option is given. */
struct flag {
    const char *name;  /* without its dashes; NULL ends a table */
    char letter;       /* or 0 */
    const char *value; /* what the help calls its argument, such as FILE */
    const char *help;
    bool *on;
    const char **text;
    struct words *list; /* for one that may be given many times */
};

/* What is left of the command line after the options. The list ends with NULL. */
struct operands {
    char **words;
    int count;
};

/* Exits after --help, and after a mistake. `flags` may be NULL, and `most` is -1 for any number. */
struct operands command_parse(const struct flag *flags, int most, int argc, char **argv);

/* These read an option's argument, or exit with a message that names the option. */
int command_integer(const char *option, const char *text, int least, int most);
double command_seconds(const char *option, const char *text);
nanos command_duration(const char *option, const char *text);
uint64_t command_bytes(const char *option, const char *text, uint64_t most);

/* Says what is wrong with the command line, points to --help, and exits with EXIT_USAGE. */
_Noreturn void command_misused(const char *format, ...) PRINTF_LIKE(1, 2);

/* Writes "railhead NAME: ..." to stderr in one piece, and returns EXIT_FAILURE. */
int command_fail(const char *format, ...) PRINTF_LIKE(1, 2);

/* The first returns its argument, and the second is like calloc(). Both exit instead of returning NULL. */
void *command_require_memory(void *memory);
void *command_allocate(size_t count, size_t size);
