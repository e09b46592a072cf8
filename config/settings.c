#include "config/settings.h"

#include "base/error.h"
#include "config/assign.h"
#include "config/files/file.h"
#include "config/files/key_file.h"
#include "config/types/suggest.h"
#include "config/types/type.h"
#include "config/yaml_parser.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ---- The environment ---- */

enum { PREFIX_LENGTH = sizeof VARIABLE_PREFIX - 1, NAME_MAX_LENGTH = 2 * SETTING_NAME_MAX };

/* Returns the value of an entry that has the prefix, and otherwise NULL. */
static const char *split(const char *entry, char name[NAME_MAX_LENGTH])
{
    const char *equals = strchr(entry, '=');
    if (!equals || strncmp(entry, VARIABLE_PREFIX, PREFIX_LENGTH) != 0)
        return NULL;
    text_copy(name, MIN((size_t)(equals - entry) + 1, NAME_MAX_LENGTH), entry);
    text_sanitize(name);
    return equals + 1;
}

/* Kubernetes sets NAME_PORT for every Service, and one may be called railhead or railhead-ui. */
static bool is_of_a_service(const char *name, const char *value)
{
    static const char *const schemes[] = {"tcp://", "udp://", "sctp://"};
    if (!strcmp(name, VARIABLE_PREFIX "PORT"))
        return true; /* Its value does not matter, since scripts use the name too. */
    for (size_t i = 0; i < COUNT_OF(schemes) && !strcmp(strrchr(name, '_'), "_PORT"); i++)
        if (!strncmp(value, schemes[i], strlen(schemes[i])))
            return true;
    return false;
}

/* Finds the variable that `name` is, or was meant to be. `*setting` is NULL for the one that names the
 * file. */
static bool recognise(const char *name, char meant[SETTING_NAME_MAX], const struct setting **setting)
{
    *setting = setting_find_variable(name + PREFIX_LENGTH);
    if (!*setting && strcmp(name, CONFIG_VARIABLE) != 0)
        *setting = setting_suggest(name + PREFIX_LENGTH);
    if (*setting)
        setting_variable(*setting, meant);
    else
        text_copy(meant, SETTING_NAME_MAX, CONFIG_VARIABLE);
    return *setting || suggest_is_close(name + PREFIX_LENGTH, meant + PREFIX_LENGTH);
}

static rh_status read_entry(struct settings *settings, const char *entry, rh_error *why)
{
    char name[NAME_MAX_LENGTH];
    char meant[SETTING_NAME_MAX];
    const struct setting *setting;
    const char *value = split(entry, name);
    if (!value || !*value || is_of_a_service(name, value) || !recognise(name, meant, &setting))
        return RH_OK;
    if (strcmp(name, meant) != 0)
        return error_set(why, RH_BAD_CONFIG, "%s is not a setting; did you mean %s?", name, meant);
    struct source_location location = {.layer = LAYER_ENVIRONMENT, .source = name};
    return setting ? assign(settings, setting, value, &location, why) : RH_OK;
}

/* A variable whose name is nearly a setting's is an error. Any other is ignored, since launchers, scripts and
 * container systems also make names with this prefix. */
static rh_status read_environment(struct settings *settings, rh_error *why)
{
    rh_status status = RH_OK;
    for (char **entry = environ; entry && *entry && status == RH_OK; entry++)
        status = read_entry(settings, *entry, why);
    return status;
}

bool environment_ignores(const char *entry)
{
    char name[NAME_MAX_LENGTH];
    char meant[SETTING_NAME_MAX];
    const struct setting *setting;
    const char *value = split(entry, name);
    return value && (is_of_a_service(name, value) || !recognise(name, meant, &setting));
}

/* ---- Loading ---- */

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
static rh_status choose_key(struct settings *settings, rh_error *why)
{
    const struct setting *key_file = setting_find("key_file");
    const struct source_location *location = location_get(settings, key_file, LOCATION_WHOLE);
    if (location->layer <= location_get(settings, setting_find("key"), LOCATION_WHOLE)->layer) {
        type_clear(key_file, &settings->key_file);
        return RH_OK;
    }
    type_clear(setting_find("key"), &settings->key);
    settings->key_file_stamp = keys_stamp(settings->key_file);
    return location_prefix(location, key_file, keys_read(settings->key_file, &settings->key, why), why);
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

static rh_status load(struct settings *settings, const rh_options *options, bool with_installed_key,
                      rh_error *why)
{
    *settings = (struct settings){0};
    rh_status status = read_defaults(settings, why);
    if (status == RH_OK)
        status = read_file(settings, options, why);
    if (status == RH_OK && !(options->flags & RH_NO_ENVIRONMENT))
        status = read_environment(settings, why);
    if (options->flags & RH_NO_JOB)
        clear_job(settings);
    if (status == RH_OK)
        status = read_code(settings, options, why);
    if (status == RH_OK && with_installed_key)
        status = use_installed_key(settings, options, why);
    if (status == RH_OK)
        status = choose_key(settings, why);
    if (status == RH_OK)
        status = validate(settings, why);
    if (status == RH_OK)
        return error_clear(why);
    settings_free(settings);
    return status;
}

rh_status settings_load(struct settings *settings, const rh_options *options, rh_error *why)
{
    return load(settings, options ? options : &(rh_options){0}, true, why);
}

rh_status settings_load_without_installed_key(struct settings *settings, const rh_options *options,
                                              rh_error *why)
{
    return load(settings, options ? options : &(rh_options){0}, false, why);
}

void settings_free(struct settings *settings)
{
    setting_for_each (row)
        type_clear(row, setting_field(row, settings));
    locations_free(settings);
}
