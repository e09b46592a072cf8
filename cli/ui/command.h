/* Every subcommand reads its options and reports its errors through these functions. A subcommand is a file
 * or folder that defines one `struct command`, which main.c lists. Unlike the library, this code may print
 * and exit. It runs on the main thread. */
#pragma once

#include "base/clock.h"
#include "base/compiler.h"

#include <railhead.h>
#include <stdbool.h>
#include <stdint.h>

enum { EXIT_USAGE = 2 };

struct command {
    const char *name;
    const char *summary;    /* `railhead --help` shows these few words. */
    const char *synopsis;   /* This follows the name in the usage line. */
    const char *help;       /* These lines come between the usage line and the options. */
    bool takes_program;     /* Options end at the first operand, since the rest belong to another program. */
    bool has_bare_failures; /* A failure omits "railhead NAME: ", so that an editor finds file:line:column. */
    int (*main)(int argc, char **argv);
};

/* Runs a subcommand. The functions below name it in their messages. */
int command_run(const struct command *chosen, int argc, char **argv);

/* This list grows, and ends with NULL once it has an item. Its owner frees `items`, but not the words. */
struct words {
    char **items;
    size_t count;
};

/* Exits if memory runs out. */
void words_add(struct words *words, char *word);

/* A flag is one option. It sets exactly one of `on`, `text` and `list`, and only if the option is given. */
struct flag {
    const char *name;  /* The name has no dashes. NULL ends a table. */
    char letter;       /* This may be 0. */
    const char *value; /* The help calls the argument this, such as FILE. */
    const char *help;
    bool *on;
    const char **text;
    struct words *list; /* This is for an option that may be given many times. */
};

/* The operands are what is left of the command line after the options. They end with NULL. */
struct operands {
    char **words;
    int count;
};

/* Exits after --help, and after a mistake. `flags` may be NULL, and `most` is -1 for any number. */
struct operands command_parse(const struct flag *flags, int most, int argc, char **argv);

/* These read an option's argument, or exit with a message that names the option. A time is a number of
 * seconds, or a duration as in the settings. */
int command_integer(const char *option, const char *text, int least, int most);
double command_seconds(const char *option, const char *text);
nanos command_duration(const char *option, const char *text);
uint64_t command_bytes(const char *option, const char *text, uint64_t most);

/* Says what is wrong with the command line, points to --help, and exits with EXIT_USAGE. */
_Noreturn void command_misused(const char *format, ...) PRINTF_LIKE(1, 2);

/* Writes "railhead NAME: ..." to stderr in one piece, and returns EXIT_FAILURE. */
int command_fail(const char *format, ...) PRINTF_LIKE(1, 2);

/* Exits with the diagnosis, or else the text of the status, unless the status is RH_OK. */
void command_require(rh_status status, const char *diagnosis);

/* The first returns its argument, and the second is like calloc(). Both exit instead of returning NULL. */
void *command_require_memory(void *memory);
void *command_allocate(size_t count, size_t size);

/* Like asprintf(), but it exits if memory runs out. The caller frees the text. */
char *command_format(const char *format, ...) PRINTF_LIKE(1, 2);
