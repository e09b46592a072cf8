#include "config/installed_key.h"

#include "base/error.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static bool below(const char *folder, const char *rest, char path[PATH_MAX])
{
    return folder && *folder == '/' && snprintf(path, PATH_MAX, "%s/%s", folder, rest) < PATH_MAX;
}

/* A launcher need not pass HOME on. */
bool installed_key_path(char path[PATH_MAX])
{
    if (below(secure_getenv("XDG_CONFIG_HOME"), "railhead/key", path) ||
        below(secure_getenv("HOME"), ".config/railhead/key", path))
        return true;
    struct passwd entry;
    struct passwd *found = NULL;
    char texts[4096];
    getpwuid_r(geteuid(), &entry, texts, sizeof texts, &found);
    return found && below(found->pw_dir, ".config/railhead/key", path);
}

rh_status installed_key_find(char path[PATH_MAX], rh_error *why)
{
    struct stat status;
    if (!installed_key_path(path) || stat(path, &status) != 0)
        return RH_NOT_FOUND;
    if (status.st_mode & (S_IRWXG | S_IRWXO))
        return error_set(why, RH_BAD_CONFIG, "%s is open to other users; mend that with: chmod 600 %s", path,
                         path);
    return RH_OK;
}
