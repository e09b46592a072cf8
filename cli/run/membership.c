#include "cli/run/membership.h"

#include "base/hex.h"
#include "base/random.h"
#include "cli/command.h"
#include "config/environment.h"
#include "config/file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { KEY_BYTES = 32, NAME_BYTES = 3 };

void membership_export(const char *name, const char *value)
{
    if (setenv(name, value, 1) != 0)
        exit(command_fail(&run_command, "cannot set %s: %s", name, strerror(errno)));
}

static void export_random(const char *name, const char *prefix, size_t count)
{
    unsigned char bytes[KEY_BYTES];
    if (!random_fill(bytes, count))
        exit(command_fail(&run_command, "cannot get random bytes: %s", strerror(errno)));
    char text[2 * KEY_BYTES + 16];
    hex_encode(bytes, count, stpcpy(text, prefix));
    membership_export(name, text);
}

void membership_renew(void)
{
    export_random("RAILHEAD_KEY", "", KEY_BYTES);
    if (getenv("RAILHEAD_RANK")) {
        unsetenv("RAILHEAD_JOB");
        unsetenv("RAILHEAD_SIZE");
    }
    unsetenv("RAILHEAD_RANK");
    unsetenv("RAILHEAD_ROOT");
    unsetenv("RAILHEAD_KEY_FILE");
    unsetenv("RAILHEAD_LISTEN_FD");
}

/* By its full path, because a rank may start in another directory, or change it. */
static void export_config(const char *file)
{
    char *path;
    rh_error why;
    if (file_resolve(file, NULL, &path, &why) != RH_OK)
        exit(command_fail(&run_command, "%s", why.message));
    membership_export(CONFIG_VARIABLE, path);
    free(path);
}

void membership_describe(const char *job, int size, const char *file)
{
    char text[16];
    snprintf(text, sizeof text, "%d", size);
    membership_export("RAILHEAD_SIZE", text);
    if (job)
        membership_export("RAILHEAD_JOB", job);
    else
        export_random("RAILHEAD_JOB", "job-", NAME_BYTES);
    if (file)
        export_config(file);
}
