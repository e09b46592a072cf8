/* `railhead config` validates the settings, and prints those in effect. */
#include "cli/run/run.h"
#include "cli/ui/command.h"
#include "config/environment.h"
#include "config/print.h"
#include "config/settings.h"
#include "oob/oob.h"

#include <stdio.h>
#include <stdlib.h>

/* Prints `text`, and frees it. */
static int put(char *text)
{
    fputs(command_require_memory(text), stdout);
    free(text);
    return EXIT_SUCCESS;
}

static int show_settings(const char *file, bool with_origins)
{
    const struct logger log = {.level = RH_LOG_WARN, .name = "railhead config"};
    struct settings settings;
    rh_error why;
    command_require(settings_load_as(READER_CHECKER, &settings, &(rh_options){.file = file}, &why),
                    why.message);
    environment_warn(&log);
    command_require(oob_check_settings(&settings, &log, &why), why.message);
    run_check_settings(&settings, &log);
    int status = put(print_settings(&settings, with_origins));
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
        "It checks the `launch` section and its host file as `railhead run` would.\n"
        "A mistake is reported with its file, line and column, and the exit status is 1.\n",
    .has_bare_failures = true,
    .main = config_main,
};
