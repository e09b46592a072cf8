#include "cli/run/job/job_key.h"

#include "base/error.h"
#include "cli/run/job/environment.h"
#include "config/files/key_file.h"
#include "config/paths.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEY "RAILHEAD_KEY"
#define KEY_FILE "RAILHEAD_KEY_FILE"

enum { KEY_BYTES = 32 };

static bool begins(const char *text, const char *beginning)
{
    return strncmp(text, beginning, strlen(beginning)) == 0;
}

/* A pipe, or a name for one of this process's descriptors, would give a rank something else. */
static bool ranks_can_read(const struct settings *settings)
{
    const char *path = settings->key_file;
    return settings->key_file_stamp != KEYS_NO_FILE && !begins(path, "/dev/fd/") &&
           !begins(path, "/dev/std") && !begins(path, "/proc/self/");
}

/* The ranks get a key file by its name, so that they follow its changes. */
static void export_given(struct run_plan *plan, const struct settings *settings)
{
    if (!settings->key_file) {
        job_env_export(KEY, settings->key);
        return;
    }
    plan->keys = command_require_memory(strdup(settings->key));
    if (ranks_can_read(settings))
        job_env_export(KEY_FILE, settings->key_file);
    else if (!job_env_export_copy(KEY_FILE, plan->keys, strlen(plan->keys)))
        exit(command_fail("cannot copy the keys: %s", strerror(errno)));
}

/* Removes the variables that give a key, and returns the last of them, or NULL. */
static const char *take_key_variable(struct words *variables)
{
    const char *taken = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < variables->count; i++) {
        char *variable = variables->items[i];
        variables->items[i] = NULL;
        if (!begins(variable, KEY "=") && !begins(variable, KEY_FILE "="))
            variables->items[kept++] = variable;
        else if (strchr(variable, '=')[1])
            taken = variable;
    }
    variables->count = kept;
    return taken;
}

static void load_variable(struct settings *settings, const char *variable)
{
    rh_error why;
    char *path = NULL;
    if (begins(variable, KEY_FILE "=") && path_expand(strchr(variable, '=') + 1, &path, &why) != RH_OK)
        exit(command_fail("the ranks' " KEY_FILE ": %s", why.message));
    char *assignment =
        path ? command_format("key_file=%s", path) : command_format("key%s", strchr(variable, '='));
    free(path);
    const rh_options options = {.flags = RH_NO_ENVIRONMENT, .settings = (const char *[]){assignment, NULL}};
    rh_status status = settings_load(settings, &options, &why);
    keys_free(assignment);
    if (status != RH_OK) /* The message begins by naming rh_options. */
        exit(command_fail("the ranks' %.*s%s", (int)strcspn(variable, "="), variable,
                          why.message + strcspn(why.message, ":")));
}

void job_key_check(struct words *variables)
{
    struct settings chosen = {0};
    const char *variable = take_key_variable(variables);
    if (variable)
        load_variable(&chosen, variable);
    settings_free(&chosen);
}

void job_key_export(struct run_plan *plan, const struct settings *settings)
{
    struct settings chosen = {0};
    const char *variable = take_key_variable(&plan->variables);
    if (variable) {
        load_variable(&chosen, variable);
        settings = &chosen;
    }
    unsetenv(KEY);
    unsetenv(KEY_FILE);
    if (settings->key)
        export_given(plan, settings);
    else
        job_env_export_random(KEY, "", KEY_BYTES);
    settings_free(&chosen);
}

rh_status job_key_provide(const char *keys, rh_error *why)
{
    unsetenv(KEY); /* A key from the login scripts would override the file. */
    const char *path = getenv(KEY_FILE);
    char *own = NULL;
    bool same = path && !begins(path, "/proc/") && keys_stamp(path) != KEYS_NO_FILE &&
                keys_read(path, &own, NULL) == RH_OK && strcmp(own, keys) == 0;
    keys_free(own);
    return same || job_env_export_copy(KEY_FILE, keys, strlen(keys))
               ? RH_OK
               : error_set_errno(why, errno, "cannot copy the keys");
}
