/* `railhead config` validates the settings, and prints those in effect. */
#include "cli/ui/command.h"
#include "config/print.h"
#include "config/settings.h"
#include "oob/oob.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Prints `text`, and frees it. */
static int put(char *text)
{
    fputs(command_require_memory(text), stdout);
    free(text);
    return EXIT_SUCCESS;
}

static void warn_of_ignored_variables(const struct logger *log)
{
    for (char **entry = environ; *entry; entry++)
        if (environment_ignores(*entry))
            log_warn(log, "%.*s is not a setting, and is ignored", (int)strcspn(*entry, "="), *entry);
}

/* The message stands alone, so that an editor finds file:line:column at its start. */
static int report(const rh_error *why)
{
    fprintf(stderr, "%s\n", why->message);
    return EXIT_FAILURE;
}

static int show_settings(const char *file, bool with_origins)
{
    struct settings settings;
    rh_error why;
    if (settings_load(&settings, &(rh_options){.file = file}, &why) != RH_OK)
        return report(&why);
    const struct logger log = {.level = RH_LOG_WARN, .name = "railhead config"};
    warn_of_ignored_variables(&log);
    int status = oob_check_settings(&settings, &log, &why) == RH_OK
                     ? put(print_settings(&settings, with_origins))
                     : report(&why);
    settings_free(&settings);
    return status;
}

static int config_main(int argc, char **argv)
{
    bool origins = false;
    bool reference = false;
    const struct flag flags[] = {
        {"origins", .help = "say where each value was given", .on = &origins},
        {"reference", .help = "instead, list every setting with its default and meaning", .on = &reference},
        {0},
    };
    struct operands operands = command_parse(flags, 1, argc, argv);
    if (reference && (origins || operands.count))
        command_misused("--reference goes with nothing else");
    return reference ? put(print_reference()) : show_settings(operands.words[0], origins);
}

const struct command config_command = {
    .name = "config",
    .summary = "validate the settings, and print those in effect",
    .synopsis = "[--origins] [FILE]",
    .help =
        "Reads FILE, or else the file that RAILHEAD_CONFIG names, and then the RAILHEAD_* variables, as a\n"
        "process on this host would. Prints the result as YAML that loads again, but never the key.\n"
        "A mistake is reported with its file, line and column, and the exit status is 1.\n",
    .main = config_main,
};
