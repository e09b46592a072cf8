#include "config/settings.h"

#include "base/error.h"
#include "config/assign.h"
#include "config/document.h"
#include "config/environment.h"
#include "config/file.h"
#include "config/installed_key.h"
#include "config/keys.h"
#include "config/kind.h"
#include "config/syntax.h"

#include <stdlib.h>
#include <string.h>

static rh_status read_defaults(struct settings *settings, const rh_options *options, rh_error *why)
{
    (void)options;
    const struct origin origin = {.layer = LAYER_DEFAULT};
    table_for_each (row) {
        kind_clear(row, setting_field(row, settings));
        rh_status status = row->fallback ? assign(settings, row, row->fallback, &origin, why) : RH_OK;
        if (status != RH_OK)
            return status;
    }
    return RH_OK;
}

static rh_status read_file(struct settings *settings, const rh_options *options, rh_error *why)
{
    const char *path = options->file;
    if (!path && !(options->flags & RH_NO_ENVIRONMENT))
        path = getenv(CONFIG_VARIABLE);
    if (!path || (!*path && !options->file))
        return RH_OK;

    char *bytes;
    size_t length;
    rh_status status = file_read(path, SYNTAX_BYTES_MAX, &bytes, &length, why);
    if (status != RH_OK)
        return origin_blame(&(struct origin){.source = options->file ? NULL : CONFIG_VARIABLE}, NULL, status,
                            why);
    status =
        document_read(settings, bytes, length, &(struct origin){.layer = LAYER_FILE, .source = path}, why);
    free(bytes);
    return status;
}

static rh_status read_environment(struct settings *settings, const rh_options *options, rh_error *why)
{
    return options->flags & RH_NO_ENVIRONMENT ? RH_OK : environment_read(settings, why);
}

static rh_status read_code_yaml(struct settings *settings, const rh_options *options, rh_error *why)
{
    const struct origin origin = {.layer = LAYER_CODE_YAML, .source = "rh_options.yaml"};
    return options->yaml ? document_read(settings, options->yaml, strlen(options->yaml), &origin, why)
                         : RH_OK;
}

/* For a process that shares a job's key and network, but is none of its ranks. */
static rh_status forget_job(struct settings *settings, const rh_options *options, rh_error *why)
{
    (void)why;
    static const char *const names[] = {
        "job", "rank", "size", "root", "listen_fd", "peers", "membership", "uri_file", "shared_directory"};
    for (size_t i = 0; i < COUNT_OF(names) && options->flags & RH_NO_JOB; i++)
        kind_clear(table_find(names[i]), setting_field(table_find(names[i]), settings));
    return RH_OK;
}

static rh_status read_assignment(struct settings *settings, const char *assignment, rh_error *why)
{
    const struct origin origin = {.layer = LAYER_CODE, .source = "rh_options.settings"};
    char name[SETTING_NAME_MAX];
    size_t length = strcspn(assignment, "=: ");
    text_copy(name, MIN(length + 1, sizeof name), assignment);
    text_defuse(name);
    const char *equals = assignment + length + strspn(assignment + length, " ");

    const struct setting *setting = table_find(name);
    if (setting && *equals == '=')
        return assign(settings, setting, equals + 1, &origin, why);
    const struct setting *nearest = table_nearest(name);
    if (setting)
        error_set(why, RH_BAD_CONFIG, "write %s=VALUE", name);
    else if (nearest)
        error_set(why, RH_BAD_CONFIG, QUOTED " is not a setting; did you mean %s?", name, nearest->name);
    else
        error_set(why, RH_BAD_CONFIG, QUOTED " is not a setting; `railhead config` lists them", name);
    return origin_blame(&origin, NULL, RH_BAD_CONFIG, why);
}

static rh_status read_code(struct settings *settings, const rh_options *options, rh_error *why)
{
    rh_status status = RH_OK;
    for (const char *const *each = options->settings; each && *each && status == RH_OK; each++)
        status = read_assignment(settings, *each, why);
    return status;
}

/* Of key and key_file, the one from the later layer counts. In one layer that is key, which a launcher
 * sets without knowing what else is there. */
static rh_status settle_key(struct settings *settings, const rh_options *options, rh_error *why)
{
    (void)options;
    const struct setting *key_file = table_find("key_file");
    const struct origin *origin = origin_of(settings, key_file, ORIGIN_WHOLE);
    if (origin->layer <= origin_of(settings, table_find("key"), ORIGIN_WHOLE)->layer) {
        kind_clear(key_file, &settings->key_file);
        return RH_OK;
    }
    kind_clear(table_find("key"), &settings->key);
    settings->key_file_stamp = keys_stamp(settings->key_file);
    return origin_blame(origin, key_file, keys_read(settings->key_file, &settings->key, why), why);
}

static rh_status offer_installed_key(struct settings *settings, const rh_options *options, rh_error *why)
{
    if (settings->key || settings->key_file || settings->security == SECURITY_NONE ||
        options->flags & RH_NO_ENVIRONMENT)
        return RH_OK;
    char path[PATH_MAX];
    rh_status status = installed_key_find(path, why);
    if (status != RH_OK)
        return status == RH_NOT_FOUND ? RH_OK : status;
    settings->key_is_installed = true;
    struct origin origin = {.layer = LAYER_FILE, .source = "railhead keygen --install"};
    return assign(settings, table_find("key_file"), path, &origin, why);
}

/* The rules that no single value can break by its form. */
static rh_status reconcile(struct settings *settings, const rh_options *options, rh_error *why)
{
    (void)options;
    if (settings->size && settings->rank >= settings->size)
        return settings_reject(settings, &settings->rank, why,
                               "a job of size %d has no rank %d; write 0 to %d", settings->size,
                               settings->rank, settings->size - 1);
    if (!settings->links)
        return settings_reject(settings, &settings->links, why,
                               "nothing could carry data; write shm, tcp or both");
    if (!settings->control.count)
        return settings_reject(settings, &settings->control, why,
                               "nothing could carry control messages; write tcp, udp or ud");
    if (!settings_given(settings, &settings->data.eager_limit))
        settings->data.eager_limit = MIN(settings->data.eager_limit, settings->data.fragment_size);
    if (settings->data.eager_limit > settings->data.fragment_size)
        return settings_reject(
            settings, &settings->data.eager_limit, why,
            "%zu bytes is more than data.fragment_size, which is %zu; lower the one or raise the other",
            settings->data.eager_limit, settings->data.fragment_size);
    return RH_OK;
}

static rh_status load(struct settings *settings, const rh_options *options, bool with_installed_key,
                      rh_error *why)
{
    static rh_status (*const steps[])(struct settings *, const rh_options *, rh_error *) = {
        read_defaults, read_file,           read_environment, forget_job, read_code_yaml,
        read_code,     offer_installed_key, settle_key,       reconcile,
    };
    static const rh_options no_options;

    *settings = (struct settings){0};
    for (size_t at = 0; at < COUNT_OF(steps); at++) {
        if (steps[at] == offer_installed_key && !with_installed_key)
            continue;
        rh_status status = steps[at](settings, options ? options : &no_options, why);
        if (status != RH_OK) {
            settings_free(settings);
            return status;
        }
    }
    return error_clear(why);
}

rh_status settings_load(struct settings *settings, const rh_options *options, rh_error *why)
{
    return load(settings, options, true, why);
}

rh_status settings_load_without_installed_key(struct settings *settings, const rh_options *options,
                                              rh_error *why)
{
    return load(settings, options, false, why);
}

void settings_free(struct settings *settings)
{
    table_for_each (row)
        kind_clear(row, setting_field(row, settings));
    origins_free(settings);
}
