#include "config/settings.h"

#include "base/error.h"
#include "config/assign.h"
#include "config/environment.h"
#include "config/files/file.h"
#include "config/files/key_file.h"
#include "config/paths.h"
#include "config/types/type.h"
#include "config/yaml_parser.h"

#include <stdlib.h>
#include <string.h>

static rh_status read_defaults(struct settings *settings, rh_error *why)
{
    const struct source_location location = {.layer = LAYER_DEFAULT};
    setting_for_each (row) {
        type_clear(row, setting_field(row, settings));
        rh_status status =
            row->default_text ? assign(settings, row, row->default_text, &location, why) : RH_OK;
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
    rh_status status = file_read(path, YAML_BYTES_MAX, &bytes, &length, why);
    if (status != RH_OK)
        return location_prefix(&(struct source_location){.source = options->file ? NULL : CONFIG_VARIABLE},
                               NULL, status, why);
    status = yaml_settings_read(settings, bytes, length,
                                &(struct source_location){.layer = LAYER_FILE, .source = path}, why);
    free(bytes);
    return status;
}

/* A process with RH_NO_JOB shares a job's key and network, but is none of its ranks. */
static void clear_job(struct settings *settings)
{
    static const char *const names[] = {
        "job", "rank", "size", "root", "listen_fd", "peers", "membership", "uri_file", "shared_directory"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        type_clear(setting_find(names[i]), setting_field(setting_find(names[i]), settings));
}

static rh_status read_assignment(struct settings *settings, const char *assignment, rh_error *why)
{
    const struct source_location location = {.layer = LAYER_CODE, .source = "rh_options.settings"};
    char name[SETTING_NAME_MAX];
    size_t length = strcspn(assignment, "=: ");
    text_copy(name, MIN(length + 1, sizeof name), assignment);
    text_sanitize(name);
    const char *equals = assignment + length + strspn(assignment + length, " ");

    const struct setting *setting = setting_find(name);
    if (setting && *equals == '=')
        return assign(settings, setting, equals + 1, &location, why);
    const struct setting *nearest = setting_suggest(name);
    if (setting)
        error_set(why, RH_BAD_CONFIG, "write %s=VALUE", name);
    else if (nearest)
        error_set(why, RH_BAD_CONFIG, QUOTED " is not a setting; did you mean %s?", name, nearest->name);
    else
        error_set(why, RH_BAD_CONFIG, QUOTED " is not a setting; `railhead config` lists them", name);
    return location_prefix(&location, NULL, RH_BAD_CONFIG, why);
}

static rh_status read_code(struct settings *settings, const rh_options *options, rh_error *why)
{
    const struct source_location location = {.layer = LAYER_CODE_YAML, .source = "rh_options.yaml"};
    rh_status status =
        options->yaml ? yaml_settings_read(settings, options->yaml, strlen(options->yaml), &location, why)
                      : RH_OK;
    for (const char *const *each = options->settings; each && *each && status == RH_OK; each++)
        status = read_assignment(settings, *each, why);
    return status;
}

/* Of key and key_file, the one from the later layer counts. In one layer that is key, which a launcher
 * sets without knowing what else is there. */
static void choose_key(struct settings *settings)
{
    const struct setting *key = setting_find("key");
    const struct setting *key_file = setting_find("key_file");
    if (location_get(settings, key_file, LOCATION_WHOLE)->layer <=
        location_get(settings, key, LOCATION_WHOLE)->layer)
        type_clear(key_file, &settings->key_file);
    else
        type_clear(key, &settings->key);
}

static rh_status read_key_file(struct settings *settings, rh_error *why)
{
    const struct setting *key_file = setting_find("key_file");
    settings->key_file_stamp = keys_stamp(settings->key_file);
    return location_prefix(location_get(settings, key_file, LOCATION_WHOLE), key_file,
                           keys_read(settings->key_file, &settings->key, why), why);
}

/* Ranks read the launcher's file too, but need not have the variables that its own paths name. */
static rh_status resolve_paths(struct settings *settings, const rh_options *options,
                               enum settings_reader reader, rh_error *why)
{
    setting_for_each (row) {
        if (row->type != &type_path)
            continue;
        bool is_needed = reader != READER_RANK || strncmp(row->name, "launch.", strlen("launch.")) != 0;
        rh_status status = path_resolve(settings, row, !(options->flags & RH_NO_ENVIRONMENT), why);
        if (status != RH_OK && (is_needed || status != RH_BAD_CONFIG))
            return status;
    }
    return RH_OK;
}

static rh_status use_installed_key(struct settings *settings, const rh_options *options, rh_error *why)
{
    if (settings->key || settings->key_file || settings->security == SECURITY_NONE ||
        options->flags & RH_NO_ENVIRONMENT)
        return RH_OK;
    char path[PATH_MAX];
    rh_status status = installed_key_find(path, why);
    if (status != RH_OK)
        return status == RH_NOT_FOUND ? RH_OK : status;
    settings->key_is_installed = true;
    struct source_location location = {.layer = LAYER_FILE, .source = "railhead keygen --install"};
    return assign(settings, setting_find("key_file"), path, &location, why);
}

/* Checks the rules that involve more than the syntax of one value. */
static rh_status validate(struct settings *settings, rh_error *why)
{
    if (settings->size && settings->rank >= settings->size)
        return settings_reject(settings, &settings->rank, why,
                               "a job of size %d has no rank %d; write 0 to %d", settings->size,
                               settings->rank, settings->size - 1);
    if (!settings->links)
        return settings_reject(settings, &settings->links, why,
                               "nothing could carry data; write shm, rdma, tcp or several");
    if (settings->links & LINK_RDMA)
        settings->links |= LINK_TCP; /* over which its rails are set up, and to which they fail over */
    if (settings->rdma.ring_size & (settings->rdma.ring_size - 1))
        return settings_reject(settings, &settings->rdma.ring_size, why,
                               "%zu bytes is not a power of two; write a size such as 64KiB",
                               settings->rdma.ring_size);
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

rh_status settings_load_as(enum settings_reader reader, struct settings *settings, const rh_options *options,
                           rh_error *why)
{
    *settings = (struct settings){0};
    rh_status status = read_defaults(settings, why);
    if (status == RH_OK)
        status = read_file(settings, options, why);
    if (status == RH_OK && !(options->flags & RH_NO_ENVIRONMENT))
        status = environment_read(settings, why);
    if (options->flags & RH_NO_JOB)
        clear_job(settings);
    if (status == RH_OK)
        status = read_code(settings, options, why);
    if (status == RH_OK && reader != READER_LAUNCHER)
        status = use_installed_key(settings, options, why);
    choose_key(settings);
    if (status == RH_OK)
        status = resolve_paths(settings, options, reader, why);
    if (status == RH_OK && settings->key_file)
        status = read_key_file(settings, why);
    if (status == RH_OK)
        status = validate(settings, why);
    if (status == RH_OK)
        return error_clear(why);
    settings_free(settings);
    return status;
}

rh_status settings_load(struct settings *settings, const rh_options *options, rh_error *why)
{
    return settings_load_as(READER_RANK, settings, options ? options : &(rh_options){0}, why);
}

void settings_free(struct settings *settings)
{
    setting_for_each (row)
        type_clear(row, setting_field(row, settings));
    locations_free(settings);
}
