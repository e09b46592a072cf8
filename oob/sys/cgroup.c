#include "oob/sys/cgroup.h"

#include "base/compiler.h"
#include "config/files/file.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FILE_MAX = 65536 };

/* Where each version of cgroups keeps the limit. */
struct version {
    const char *hierarchy; /* below the mount */
    const char *quota_file;
    const char *period_file; /* NULL if the period follows the quota */
};

/* Where the controller shares a hierarchy, as in "cpu,cpuacct", its own name is a link to that. */
static const struct version version_1 = {"/cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"};
static const struct version version_2 = {"", "cpu.max", NULL};

/* The first two numbers in a file. What is missing or is a word, such as "max", gives 0. */
static void read_numbers(const char *folder, const char *file, long numbers[2])
{
    char path[PATH_MAX + NAME_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, file);
    char *text = NULL;
    size_t length = 0;
    numbers[0] = numbers[1] = 0;
    if (file_read(path, FILE_MAX, &text, &length, NULL) != RH_OK)
        return;
    char *rest = NULL;
    numbers[0] = strtol(text, &rest, 10);
    numbers[1] = strtol(rest, NULL, 10);
    free(text);
}

static int quota_in(const char *folder, const struct version *version)
{
    long numbers[2];
    read_numbers(folder, version->quota_file, numbers);
    long quota = numbers[0];
    long period = numbers[1];
    if (quota > 0 && version->period_file) {
        read_numbers(folder, version->period_file, numbers);
        period = numbers[0];
    }
    return quota > 0 && period > 0 ? (int)MIN((quota - 1) / period + 1, INT_MAX) : 0;
}

static int tighter(int one, int other)
{
    return one && other ? MIN(one, other) : one + other;
}

/* A container may be told its group's path on the host, while that group is mounted as the top. Then only the
 * last step finds anything. */
static int quota_from(const char *mount, const char *group, const struct version *version)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s%s", mount, version->hierarchy, group);
    size_t top = strlen(mount) + strlen(version->hierarchy);
    int least = quota_in(folder, version);
    for (char *slash; (slash = strrchr(folder, '/')) && slash >= folder + top;) {
        *slash = '\0';
        least = tighter(least, quota_in(folder, version));
    }
    return least;
}

static bool includes_cpu(char *controllers)
{
    while (controllers)
        if (!strcmp(strsep(&controllers, ","), "cpu"))
            return true;
    return false;
}

/* A line is NUMBER:CONTROLLERS:GROUP. That of version 2 names no controllers, and a host may have both. */
static int quota_of_line(char *line, const char *mount)
{
    strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    if (!line)
        return 0;
    if (!*controllers)
        return quota_from(mount, line, &version_2);
    return includes_cpu(controllers) ? quota_from(mount, line, &version_1) : 0;
}

int cgroup_cpu_quota(const char *membership, const char *mount)
{
    char *lines = NULL;
    size_t length = 0;
    if (file_read(membership, FILE_MAX, &lines, &length, NULL) != RH_OK)
        return 0;
    int least = 0;
    for (char *rest = lines; rest;)
        least = tighter(least, quota_of_line(strsep(&rest, "\n"), mount));
    free(lines);
    return least;
}
