#include "config/environment.h"

#include "base/error.h"
#include "config/assign.h"
#include "config/types/suggest.h"

#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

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

/* Kubernetes sets these for every Service, and one may be called railhead or railhead-ui. */
static bool is_of_a_service(const char *name, const char *value)
{
    static const char *const patterns[] = {"*_SERVICE_HOST",     "*_SERVICE_PORT",     "*_SERVICE_PORT_*",
                                           "*_PORT_[0-9]*_TCP*", "*_PORT_[0-9]*_UDP*", "*_PORT_[0-9]*_SCTP*"};
    static const char *const schemes[] = {"tcp://", "udp://", "sctp://"};
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    for (size_t i = 0; i < COUNT_OF(schemes) && !strcmp(strrchr(name, '_'), "_PORT"); i++)
        if (!strncmp(value, schemes[i], strlen(schemes[i])))
            return true;
    return false;
}

/* Returns the value of an entry that is meant for the settings, and otherwise NULL. */
static const char *split_setting(const char *entry, char name[NAME_MAX_LENGTH])
{
    const char *value = split(entry, name);
    if (!value || !*value || is_of_a_service(name, value))
        return NULL;
    return strcmp(name, VARIABLE_PREFIX "AS_GLOO") == 0 ? NULL : value; /* The Python package reads it. */
}

/* Finds the variable that `name` is, or was meant to be. `*setting` is NULL for the one that names the
 * file. */
static bool recognise(const char *name, char meant[SETTING_NAME_MAX], const struct setting **setting)
{
    *setting = setting_find_variable(name + PREFIX_LENGTH);
    if (strcmp(name, VARIABLE_PREFIX "PORT") == 0)
        return false; /* Scripts use this name. */
    if (!*setting && strcmp(name, CONFIG_VARIABLE) != 0)
        *setting = setting_suggest(name + PREFIX_LENGTH);
    if (*setting)
        setting_variable(*setting, meant);
    else
        text_copy(meant, SETTING_NAME_MAX, CONFIG_VARIABLE);
    return *setting || suggest_is_close(name + PREFIX_LENGTH, meant + PREFIX_LENGTH);
}

/* ---- Variables that are no settings ---- */

/* A hint says what a variable with one of these words in its name probably meant. */
struct hint {
    const char *words;
    const char *meant;
    bool is_security;
};

static const struct hint hints[] = {
    {"ENCRYPT ENCRYPTED ENCRYPTION CRYPT CRYPTO CIPHER TLS MTLS SSL SECURE SECURITY", "SECURITY=encrypt",
     true},
    {"AUTH AUTHENTICATE AUTHENTICATION", "SECURITY", true},
    {"KEY SECRET PASSWORD TOKEN PSK", "KEY", false},
    {"DEBUG VERBOSE TRACE LOG", "LOG_LEVEL", false},
    {"PORT PORTS", "NETWORK_PORTS", false},
    {"IFNAME IFACE INTERFACE INTERFACES", "NETWORK_INCLUDE", false},
    {"TIMEOUT", "TIMEOUTS_PEER", false},
    {"TRANSPORT TRANSPORTS", "LINKS", false},
    {"MASTER", "ROOT", false},
};

/* Copies the word at `*rest`, and steps over it. Returns false at the end. */
static bool take_word(const char **rest, char word[SETTING_NAME_MAX])
{
    *rest += strspn(*rest, "_. ");
    size_t length = strcspn(*rest, "_. ");
    text_copy(word, MIN(length + 1, SETTING_NAME_MAX), *rest);
    *rest += length;
    return length > 0;
}

/* A long word may have one slip in it. */
static int count_shared_words(const char *name, const char *words)
{
    int count = 0;
    for (char known[SETTING_NAME_MAX]; take_word(&words, known);) {
        const char *rest = name + PREFIX_LENGTH;
        for (char typed[SETTING_NAME_MAX]; take_word(&rest, typed);)
            count += suggest_distance(typed, known) <= (strlen(known) > 6 ? 1U : 0U);
    }
    return count;
}

static const struct hint *find_hint(const char *name)
{
    static const struct hint etcd = {.meant = "ETCD_CA_FILE or RAILHEAD_ETCD_USER", .is_security = true};
    for (const struct hint *hint = hints; hint < hints + COUNT_OF(hints); hint++)
        if (count_shared_words(name, hint->words))
            return hint->is_security && count_shared_words(name, "ETCD") ? &etcd : hint;
    return NULL;
}

/* Returns the setting that shares most words with the name, if it shares at least `least`. */
static const struct setting *find_related(const char *name, int least)
{
    const struct setting *best = NULL;
    setting_for_each (row) {
        int count = count_shared_words(name, row->name);
        if (count >= least) {
            best = row;
            least = count + 1;
        }
    }
    return best;
}

static void warn_of(const char *name, const struct logger *log)
{
    const struct hint *hint = find_hint(name);
    const struct setting *related = find_related(name, hint ? 2 : 1);
    char variable[SETTING_NAME_MAX];
    if (related)
        setting_variable(related, variable);
    if (related || hint)
        log_warn(log, "%s is not a setting, and is ignored; did you mean " VARIABLE_PREFIX "%s?", name,
                 related ? variable + PREFIX_LENGTH : hint->meant);
    else
        log_warn(log, "%s is not a setting, and is ignored; `railhead config --reference` lists them", name);
}

void environment_warn(const struct logger *log)
{
    for (char **entry = environ; entry && *entry; entry++) {
        char name[NAME_MAX_LENGTH];
        char meant[SETTING_NAME_MAX];
        const struct setting *setting;
        if (split_setting(*entry, name) && !recognise(name, meant, &setting))
            warn_of(name, log);
    }
}

/* Nobody should run with less protection than they asked for. */
static rh_status refuse_if_security(const char *name, const char *value, rh_error *why)
{
    static const char *const denials[] = {"0", "no", "off", "false", "none"};
    const struct hint *hint = find_hint(name);
    if (!hint || !hint->is_security)
        return RH_OK;
    for (size_t i = 0; i < COUNT_OF(denials); i++)
        if (text_same_word(value, denials[i]))
            return RH_OK;
    return error_set(why, RH_BAD_CONFIG, "%s is not a setting; did you mean " VARIABLE_PREFIX "%s?", name,
                     hint->meant);
}

/* ---- Reading ---- */

static rh_status read_entry(struct settings *settings, const char *entry, rh_error *why)
{
    char name[NAME_MAX_LENGTH];
    char meant[SETTING_NAME_MAX];
    const struct setting *setting;
    const char *value = split_setting(entry, name);
    if (!value)
        return RH_OK;
    if (!recognise(name, meant, &setting))
        return refuse_if_security(name, value, why);
    if (strcmp(name, meant) != 0)
        return error_set(why, RH_BAD_CONFIG, "%s is not a setting; did you mean %s?", name, meant);
    struct source_location location = {.layer = LAYER_ENVIRONMENT, .source = name};
    return setting ? assign(settings, setting, value, &location, why) : RH_OK;
}

rh_status environment_read(struct settings *settings, rh_error *why)
{
    rh_status status = RH_OK;
    for (char **entry = environ; entry && *entry && status == RH_OK; entry++)
        status = read_entry(settings, *entry, why);
    return status;
}
