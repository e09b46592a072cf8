#include "cli/run/job/environment.h"

#include "base/hex.h"
#include "base/random.h"
#include "cli/ui/command.h"
#include "config/files/file.h"
#include "config/location.h"
#include "oob/bootstrap/launchers/inheritance.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { RANDOM_MAX = 32, NAME_BYTES = 3 };

void job_env_export(const char *name, const char *value)
{
    if (setenv(name, value, 1) != 0)
        exit(command_fail("cannot set %s: %s", name, strerror(errno)));
}

bool job_env_export_number(const char *name, int value)
{
    char text[16];
    snprintf(text, sizeof text, "%d", value);
    return setenv(name, text, 1) == 0;
}

void job_env_export_random(const char *name, const char *prefix, size_t count)
{
    unsigned char bytes[RANDOM_MAX];
    if (!random_fill(bytes, count))
        exit(command_fail("cannot get random bytes: %s", strerror(errno)));
    char text[2 * RANDOM_MAX + 16];
    hex_encode(bytes, count, stpcpy(text, prefix));
    job_env_export(name, text);
}

bool job_env_export_copy(const char *name, const void *bytes, size_t length)
{
    int fd = memfd_create(name, MFD_CLOEXEC);
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), fd);
    return fd >= 0 && fchmod(fd, S_IRUSR) == 0 && write(fd, bytes, length) == (ssize_t)length &&
           setenv(name, path, 1) == 0;
}

void job_env_reset(void)
{
    if (inheritance_has_noted((const char *[]){"RAILHEAD_KEY", NULL}))
        unsetenv("RAILHEAD_KEY");
    if (inheritance_has_noted((const char *[]){"RAILHEAD_KEY_FILE", NULL}))
        unsetenv("RAILHEAD_KEY_FILE");
    if (getenv("RAILHEAD_RANK")) {
        unsetenv("RAILHEAD_JOB");
        unsetenv("RAILHEAD_SIZE");
    }
    unsetenv("RAILHEAD_RANK");
    unsetenv("RAILHEAD_ROOT");
    unsetenv("RAILHEAD_LISTEN_FD");
}

/* Exports the full path, because a rank may start in another directory, or change it. */
static void export_config(const char *file)
{
    char *path;
    rh_error why;
    command_require(file_resolve(file, NULL, &path, &why), why.message);
    job_env_export(CONFIG_VARIABLE, path);
    free(path);
}

void job_env_describe(const char *job, int size, const char *file)
{
    char text[16];
    snprintf(text, sizeof text, "%d", size);
    job_env_export("RAILHEAD_SIZE", text);
    if (job)
        job_env_export("RAILHEAD_JOB", job);
    else
        job_env_export_random("RAILHEAD_JOB", "job-", NAME_BYTES);
    if (file)
        export_config(file);
}

void job_env_export_paths(const struct settings *settings)
{
    setting_for_each (row) {
        char *const *path = setting_field(row, settings);
        bool is_for_ranks = path != &settings->key_file && path != &settings->launch.host_file &&
                            path != &settings->launch.directory;
        if (!is_for_ranks || !location_get(settings, row, LOCATION_WHOLE)->used_variables)
            continue;
        char variable[SETTING_NAME_MAX];
        setting_variable(row, variable);
        job_env_export(variable, *path);
    }
}
