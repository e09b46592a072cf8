/* This method starts a job through a directory that all hosts share. Each rank leaves its URI there, in a
 * file that has its name, and takes it away when it ends. A file may be left from an earlier run, so rank 0's
 * is read until it leads somewhere. */
#include "base/error.h"
#include "config/files/file.h"
#include "oob/bootstrap/bootstrap.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FILE_MAX = 16384 };

struct directory {
    const struct settings *settings;
    char *published; /* this rank's URI, once it is there */
    char *root;      /* what rank 0's file last held */
};

struct file_name {
    char path[PATH_MAX + JOB_NAME_MAX + 16];
};

static struct file_name file_of(const struct job_info *info, int rank)
{
    const struct directory *directory = info->state;
    struct file_name name;
    snprintf(name.path, sizeof name.path, "%s/%s.%d", directory->settings->shared_directory, info->job, rank);
    return name;
}

/* NULL if there is no such file. */
static char *read_line(const struct job_info *info, int rank)
{
    char *line = NULL;
    size_t length = 0;
    if (file_read(file_of(info, rank).path, FILE_MAX, &line, &length, NULL) == RH_OK)
        line[strcspn(line, "\n")] = '\0';
    return line;
}

static rh_status prepare(const struct bootstrap_env *env, struct job_info *info, rh_error *why)
{
    if (job_info_check_place(info, why) != RH_OK)
        return RH_BAD_CONFIG;
    struct directory *directory = calloc(1, sizeof *directory);
    if (!directory)
        return error_no_memory(why);
    directory->settings = env->settings;
    info->state = directory;
    return RH_OK;
}

static rh_status publish_uri(struct job_info *info, const char *uri, rh_error *why)
{
    struct directory *directory = info->state;
    const struct settings *settings = directory->settings;
    directory->published = strdup(uri);
    if (!directory->published)
        return error_no_memory(why);
    bool exists = mkdir(settings->shared_directory, 0777) == 0 || errno == EEXIST;
    int error = exists ? -uri_file_write(file_of(info, info->rank).path, uri) : errno;
    if (error)
        return settings_reject(settings, &settings->shared_directory, why, "cannot write %s: %s",
                               file_of(info, info->rank).path, errno_text(error));
    return RH_OK;
}

static struct uri *read_root(struct job_info *info)
{
    struct directory *directory = info->state;
    /* An NFS client remembers that a file was missing, until its directory is opened and found changed. */
    int fd = open(directory->settings->shared_directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0)
        close(fd);

    char *line = read_line(info, 0);
    struct uri *root = NULL;
    bool changed = line && (!directory->root || strcmp(line, directory->root) != 0);
    if (changed && uri_parse(line, &root, NULL) == RH_OK) {
        free(directory->root);
        directory->root = line;
    } else {
        free(line);
    }
    return root;
}

/* The next run may have replaced the file. */
static void release(struct job_info *info)
{
    struct directory *directory = info->state;
    char *line = directory->published ? read_line(info, info->rank) : NULL;
    if (line && !strcmp(line, directory->published))
        unlink(file_of(info, info->rank).path);
    free(line);
    free(directory->published);
    free(directory->root);
    free(directory);
}

const struct bootstrap_method bootstrap_shared_directory = {.needs_key = true,
                                                            .prepare = prepare,
                                                            .publish_uri = publish_uri,
                                                            .read_root = read_root,
                                                            .release = release};
