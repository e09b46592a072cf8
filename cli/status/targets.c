#include "cli/status/targets.h"

#include "base/error.h"
#include "cli/discovery/discovery.h"
#include "cli/ui/command.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static void add(struct entrances *entrances, const struct entrance *entrance)
{
    entrances->items =
        command_require_memory(reallocarray(entrances->items, entrances->count + 1, sizeof *entrance));
    entrances->items[entrances->count++] = *entrance;
}

static rh_status add_uri(struct entrances *entrances, const char *text, rh_error *why)
{
    struct entrance entrance = {0};
    rh_status status = uri_parse(text, &entrance.uri, why);
    if (status == RH_OK)
        add(entrances, &entrance);
    return status;
}

static rh_status add_settings(struct entrances *entrances, rh_error *why)
{
    const struct settings *settings = &entrances->settings;
    rh_status status = settings->root ? add_uri(entrances, settings->root, why) : RH_OK;
    for (size_t i = 0; i < settings->peers.count && status == RH_OK; i++)
        status = add_uri(entrances, settings->peers.items[i], why);
    return status;
}

/* ---- On this host ---- */

/* The length of the job's name, with which a door's name begins. */
static int job_length(const struct door *door)
{
    const char *dot = strrchr(door->name, '.');
    return dot ? (int)(dot - door->name) : 0;
}

static bool same_job(const struct door *one, const struct door *other)
{
    return job_length(one) == job_length(other) && !memcmp(one->name, other->name, (size_t)job_length(one));
}

static bool is_called(const struct door *door, const char *word)
{
    char *end;
    size_t length = (size_t)job_length(door);
    return !strcmp(word, door->name) || (strlen(word) == length && !memcmp(word, door->name, length)) ||
           (strtol(word, &end, 10) == door->pid && !*end);
}

/* By job, and within it by rank. A launcher comes last. */
static int compare_doors(const void *left, const void *right)
{
    const struct door *one = left;
    const struct door *other = right;
    return strverscmp(one->name, other->name);
}

static rh_status check_for_one_job(const struct door *doors, size_t count, rh_error *why)
{
    size_t others = 0;
    for (size_t i = 1; i < count; i++)
        others += !same_job(&doors[0], &doors[i]);
    for (size_t i = 1; !others && i < count; i++)
        if (!strcmp(doors[i - 1].name, doors[i].name))
            return error_set(why, RH_INVALID, "two jobs on this host have a %s; give one's pid, %d or %d",
                             doors[i].name, doors[i - 1].pid, doors[i].pid);
    if (!others)
        return RH_OK;
    error_set(why, RH_INVALID, "several jobs of yours run on this host; name one:");
    for (size_t i = 0; i < count; i++)
        if (i == 0 || !same_job(&doors[i - 1], &doors[i]))
            error_append(why, "\n%.*s (pid %d)", job_length(&doors[i]), doors[i].name, doors[i].pid);
    return RH_INVALID;
}

/* A launcher's directions take the place of the user's settings. They are the last resort if ranks are
 * here. */
static rh_status ask_launcher(struct entrances *entrances, const struct door *door, nanos patience,
                              rh_error *why)
{
    struct settings settings;
    bool needed = entrances->count == 0;
    rh_status status = directions_ask(door, needed ? patience : patience / 8, &settings, why);
    if (status != RH_OK)
        return needed ? status : RH_OK;
    settings_free(&entrances->settings);
    entrances->settings = settings;
    return add_settings(entrances, why);
}

static rh_status add_doors(struct entrances *entrances, struct door *doors, size_t count, nanos patience,
                           rh_error *why)
{
    qsort(doors, count, sizeof *doors, compare_doors);
    rh_status status = check_for_one_job(doors, count, why);
    text_copy(entrances->job, MIN(sizeof entrances->job, (size_t)job_length(doors) + 1), doors->name);
    for (size_t i = 0; i < count && status == RH_OK; i++) {
        if (!strcmp(doors[i].name + job_length(&doors[i]), DIRECTIONS_SUFFIX))
            status = ask_launcher(entrances, &doors[i], patience, why);
        else
            add(entrances, &(struct entrance){.door = doors[i]});
    }
    return status;
}

static rh_status find_here(struct entrances *entrances, const char *word, nanos patience, rh_error *why)
{
    struct door *doors;
    size_t all;
    size_t count = 0;
    int error = doors_list(&doors, &all);
    for (size_t i = 0; i < all; i++)
        if (!word || is_called(&doors[i], word))
            doors[count++] = doors[i];

    rh_status status = RH_NOT_FOUND;
    if (error)
        status = error_set_errno(why, -error, "cannot read /proc/net/unix, to find the jobs on this host");
    else if (count)
        status = add_doors(entrances, doors, count, patience, why);
    else if (word)
        error_set(why, status, "\"%s\" is no file, no URI, and no job or process of yours on this host",
                  word);
    else
        error_set(why, status,
                  "no job of yours runs on this host; give a rank's URI, or the job's YAML file");
    free(doors);
    return status;
}

/* ---- What the user meant ---- */

/* A job is often named like its program, or its folder. */
static bool is_file(const char *word)
{
    struct stat file;
    if (!word || stat(word, &file) != 0 || S_ISDIR(file.st_mode))
        return false;
    return strpbrk(word, "./") || !(file.st_mode & S_IXUSR);
}

rh_status entrances_find(struct entrances *entrances, struct wanted wanted, rh_error *why)
{
    *entrances = (struct entrances){0};
    if (!wanted.file && is_file(wanted.word)) {
        wanted.file = wanted.word;
        wanted.word = NULL;
    }
    const struct settings *settings = &entrances->settings;
    rh_status status = settings_load(&entrances->settings, &(rh_options){.file = wanted.file}, why);
    if (status != RH_OK)
        return status;
    entrances->one_process = wanted.word && strchr(wanted.word, ':');
    if (entrances->one_process)
        return add_uri(entrances, wanted.word, why);
    if (!wanted.word && (settings->root || settings->peers.count))
        return add_settings(entrances, why);
    if (!wanted.word)
        return find_here(entrances, wanted.job ? wanted.job : settings->job, wanted.patience, why);
    status = find_here(entrances, wanted.word, wanted.patience, why);
    entrances->one_process =
        entrances->count && !entrances->items[0].uri && strcmp(wanted.word, entrances->job) != 0;
    return status;
}

void entrances_free(struct entrances *entrances)
{
    for (size_t i = 0; i < entrances->count; i++)
        free(entrances->items[i].uri);
    free(entrances->items);
    settings_free(&entrances->settings);
}
