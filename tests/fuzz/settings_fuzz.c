/* Settings are refused with a diagnosis, or load the same when they have been printed. The first byte says
 * whether the rest is a YAML file, an assignment in code, a variable, or a key file. */
#include "fuzz.h"

#include "base/text.h"
#include "config/files/key_file.h"
#include "config/print.h"
#include "oob/settings_check.h"

#include <sys/mman.h>
#include <unistd.h>

/* It wins over any key_file, so that no input makes this read a file. */
#define KEY "key=a key for the fuzzer"

/* A path from the environment may be in another encoding, which YAML cannot hold. */
static bool is_utf8(const char *text)
{
    while (*text)
        if (text_decode(&text) == TEXT_NO_CHARACTER)
            return false;
    return true;
}

static void require_round_trip(const struct settings *settings)
{
    char *printed = print_settings(settings, false);
    if (!is_utf8(printed)) {
        free(printed);
        return;
    }
    const char *key[] = {KEY, NULL};
    struct settings again;
    rh_error why;
    if (settings_load(&again, &(rh_options){RH_NO_ENVIRONMENT, key, .yaml = printed}, &why) != RH_OK)
        require(false, why.message, __FILE__, __LINE__);
    char *printed_again = print_settings(&again, false);
    REQUIRE(strcmp(printed, printed_again) == 0);
    free(printed_again);
    free(printed);
    settings_free(&again);
}

static void check_addresses(const struct settings *settings)
{
    struct interface loopback = {.name = "lo", .address = {.length = 4, .bytes = {127, 0, 0, 1}}, .up = true};
    struct interfaces interfaces = {.items = &loopback, .count = 1};
    rh_error why;
    interfaces_choose(&interfaces, settings);
    rh_status status = check_settings(settings, &interfaces, &(struct logger){.level = RH_LOG_OFF}, &why);
    if (status != RH_OK)
        require_diagnosis(status, &why);
}

static void load(rh_options options, const char *assignment)
{
    options.settings = assignment ? (const char *[]){assignment, KEY, NULL} : (const char *[]){KEY, NULL};
    struct settings settings;
    rh_error why;
    rh_status status = settings_load(&settings, &options, &why);
    if (status != RH_OK) {
        require_diagnosis(status, &why);
        return;
    }
    require_round_trip(&settings);
    check_addresses(&settings);
    settings_free(&settings);
}

static void load_file(const char *bytes, size_t length)
{
    int fd = memfd_create("settings", MFD_CLOEXEC);
    REQUIRE(write(fd, bytes, length) == (ssize_t)length);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    load((rh_options){.flags = RH_NO_ENVIRONMENT, .file = path}, NULL);
    close(fd);
}

static void load_variable(char *entry)
{
    char **usual = environ;
    environ = (char *[]){entry, NULL};
    if (!getenv("RAILHEAD_CONFIG"))
        load((rh_options){0}, NULL);
    environ = usual;
}

static void load_keys(const char *text)
{
    char *keys;
    rh_error why;
    rh_status status = keys_parse(text, "train.key", &keys, &why);
    if (status == RH_OK)
        keys_free(keys);
    else
        require_diagnosis(status, &why);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    if (!length)
        return 0;
    char *text = fuzz_text(bytes + 1, length - 1);
    if (*bytes == 'c')
        load((rh_options){.flags = RH_NO_ENVIRONMENT}, text);
    else if (*bytes == 'v')
        load_variable(text);
    else if (*bytes == 'k')
        load_keys(text);
    else
        load_file(text, length - 1);
    free(text);
    return 0;
}
