/* This is what other subcommands need of `railhead run`. It runs on the main thread. */
#pragma once

#include "config/settings.h"

/* Exits with the message of `railhead run` if that would refuse these settings. What its command line could
 * still supply is not required. It starts nothing, but may change the working directory. */
void run_check_settings(const struct settings *settings, const struct logger *log);
