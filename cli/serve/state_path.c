#include "cli/serve/state_path.h"

#include "base/error.h"
#include "base/hash.h"
#include "cli/ui/command.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define ADVICE "set serve.state_file, or serve.durable to false to keep nothing"

static const char *absolute_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value == '/' ? value : NULL;
}

static rh_status make_folders(char *path, rh_error *why)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        struct stat facts;
        if (stat(path, &facts) && mkdir(path, S_IRWXU) && errno != EEXIST)
            return error_set(why, RH_SYSTEM, "cannot make the folder %s: %s; " ADVICE, path,
                             errno_text(errno));
    }
    return RH_OK;
}

/* Clients find a server without a port through its uri_file. */
static char *name_of_server(const struct settings *settings, int port, int index)
{
    if (port)
        return command_format("%d", port);
    if (!settings->uri_file)
        return command_format("any-%d", index);
    return command_format("any-%" PRIx64 "-%d", bytes_hash(settings->uri_file, strlen(settings->uri_file)),
                          index);
}

/* A unit's folder is its host's own, but many hosts may share a home. */
static char *default_path(const char *server)
{
    const char *unit = absolute_variable("STATE_DIRECTORY");
    const char *state = absolute_variable("XDG_STATE_HOME");
    const char *home = absolute_variable("HOME");
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    if (unit)
        return command_format("%.*s/serve-%s.db", (int)strcspn(unit, ":"), unit, server);
    if (state || home)
        return command_format("%s%s/railhead/serve-%s-%s.db", state ? state : home,
                              state ? "" : "/.local/state", host, server);
    return NULL;
}

rh_status state_path(const struct settings *settings, int port, int index, char **path, rh_error *why)
{
    if (settings->serve.state_file) {
        *path = command_format("%s", settings->serve.state_file);
        return RH_OK;
    }
    char *server = name_of_server(settings, port, index);
    *path = default_path(server);
    free(server);
    rh_status status =
        *path ? make_folders(*path, why)
              : error_set(why, RH_BAD_CONFIG, "HOME is not set, so the state has no place; " ADVICE);
    if (status != RH_OK) {
        free(*path);
        *path = NULL;
    }
    return status;
}
