/* The railhead command finds the subcommand and runs it. */
#include "base/descriptor.h"
#include "cli/ui/command.h"

#include <errno.h>
#include <railhead.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern const struct command run_command, mpi_command, status_command, check_command, bench_command,
    serve_command, publish_command, lookup_command, list_command, health_command, config_command,
    info_command, keygen_command;

static const struct command *const commands[] = {
    &run_command,    &mpi_command,   &status_command, &health_command,
    &check_command,  &bench_command, &serve_command,  &publish_command,
    &lookup_command, &list_command,  &config_command, &info_command,
    &keygen_command, NULL,
};

static void print_usage(FILE *stream)
{
    fputs("Usage: railhead COMMAND [OPTION...] [ARGUMENT...]\n"
          "       railhead --version\n\n"
          "Railhead gets the processes of a cluster job talking, and keeps them talking.\n\n"
          "Commands:\n",
          stream);
    for (const struct command *const *command = commands; *command; command++)
        fprintf(stream, "  %-8s %s\n", (*command)->name, (*command)->summary);
    fputs("\n'railhead COMMAND --help' describes one of them.\n", stream);
}

static int dispatch(const char *name, int argc, char **argv)
{
    for (const struct command *const *command = commands; *command; command++)
        if (strcmp(name, (*command)->name) == 0)
            return command_run(*command, argc, argv);
    fprintf(stderr, "railhead: there is no %s \"%s\"\nTry 'railhead --help'.\n",
            name[0] == '-' ? "option" : "command", name);
    return EXIT_USAGE;
}

/* Output that never arrived, as on a full disk, must not pass for success. */
static void check_output(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return;
    fprintf(stderr, "railhead: cannot write to standard output: %s\n", strerror(errno));
    _exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    descriptor_reserve_standard();
    atexit(check_output);
    const char *word = argv[1];
    if (strcmp(word, "help") == 0 && argc > 2)
        return dispatch(argv[2], 2, (char *[]){argv[2], "--help", NULL});
    if (strcmp(word, "help") == 0 || strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
        print_usage(stdout);
        return EXIT_SUCCESS;
    }
    if (strcmp(word, "--version") == 0) {
        puts("railhead " RH_VERSION);
        return EXIT_SUCCESS;
    }
    return dispatch(word, argc - 1, argv + 1);
}
