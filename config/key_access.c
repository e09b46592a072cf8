#include "config/key_access.h"

#include "base/error.h"
#include "base/text.h"

#include <grp.h>
#include <libgen.h>
#include <limits.h>
#include <pwd.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { ENTRY_MAX = 4096 };

static bool is_mounted_read_only(const char *path)
{
    struct statvfs mount;
    return statvfs(path, &mount) == 0 && mount.f_flag & ST_RDONLY;
}

/* Where each user has a group of their own, the usual umask lets that group write. With an access list, the
 * group's bits speak for other users too. */
static bool group_is_private(const char *path, const struct stat *file)
{
    struct passwd user;
    struct passwd *owner = NULL;
    struct group entry;
    struct group *group = NULL;
    char texts[2][ENTRY_MAX];
    getpwuid_r(file->st_uid, &user, texts[0], ENTRY_MAX, &owner);
    getgrgid_r(file->st_gid, &entry, texts[1], ENTRY_MAX, &group);
    if (!owner || !group || owner->pw_gid != file->st_gid || strcmp(owner->pw_name, group->gr_name) != 0)
        return false;
    for (char **member = group->gr_mem; *member; member++)
        if (strcmp(*member, owner->pw_name) != 0)
            return false;
    return getxattr(path, "system.posix_acl_access", NULL, 0) < 0;
}

static bool lies_in_a_public_folder(const char *path)
{
    char copy[PATH_MAX];
    struct stat folder;
    text_copy(copy, sizeof copy, path);
    return stat(dirname(copy), &folder) == 0 && folder.st_mode & S_IWOTH && !is_mounted_read_only(path);
}

/* The mode of a terminal, a socket or a file with no name says nothing of who supplies it. */
rh_status keys_check_writers(const char *path, const struct stat *file, rh_error *why)
{
    if (!(S_ISREG(file->st_mode) || S_ISFIFO(file->st_mode)) || file->st_nlink == 0)
        return RH_OK;
    if (file->st_mode & S_IWOTH || (file->st_mode & S_IWGRP && !group_is_private(path, file)))
        return error_set(why, RH_BAD_CONFIG, "other users can write the key file; run: chmod 600 %s", path);
    if (file->st_uid != 0 && file->st_uid != geteuid() && lies_in_a_public_folder(path))
        return error_set(
            why, RH_BAD_CONFIG,
            "%s is another user's, in a folder where anybody could have put it; keep the key in a "
            "folder of your own",
            path);
    return RH_OK;
}

/* A group is how systemd and Kubernetes hand a secret to a process: the group root, or any on a read-only
 * mount. */
void keys_warn_if_exposed(const char *path, const struct logger *log)
{
    struct stat file;
    if (!path || stat(path, &file) || !S_ISREG(file.st_mode) || !(file.st_mode & (S_IRGRP | S_IROTH)))
        return;
    bool is_fixed = is_mounted_read_only(path);
    if (!(file.st_mode & S_IROTH) && (is_fixed || file.st_gid == 0))
        return;
    if (is_fixed)
        log_warn(log,
                 "other users can read the key file %s; mount it with the mode 0440, which for a "
                 "Kubernetes Secret is `defaultMode`",
                 path);
    else
        log_warn(log, "other users can read the key file; run: chmod 600 %s", path);
}
