#include "fixture.h"

#include "base/text.h"

#include <fnmatch.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct settings loaded;
static char folder[PATH_MAX];

int fixture_enter(void **state)
{
    (void)state;
    snprintf(folder, sizeof folder, "%s/railhead-config-XXXXXX", P_tmpdir);
    return clearenv() || !mkdtemp(folder) || chdir(folder) || setenv("XDG_CONFIG_HOME", folder, 1);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status;
    (void)type;
    (void)walk;
    return remove(path);
}

int fixture_leave(void **state)
{
    (void)state;
    settings_free(&loaded);
    return chdir("/") || nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void write_bytes(const char *path, const void *bytes, size_t length)
{
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, length, file), length);
    assert_int_equal(fclose(file), 0);
}

void write_file(const char *path, const char *text)
{
    write_bytes(path, text, strlen(text));
}

const struct settings *load(const rh_options *options)
{
    rh_error why;
    settings_free(&loaded);
    if (settings_load(&loaded, options, &why) != RH_OK)
        fail_msg("%s", why.message);
    return &loaded;
}

const struct settings *load_yaml(const char *text)
{
    write_file("job.yaml", text);
    return load(&(rh_options){.file = "job.yaml"});
}

void assert_refused(const rh_options *options, const char *message)
{
    struct settings settings;
    rh_error why;
    rh_status status = settings_load(&settings, options, &why);
    if (status != RH_BAD_CONFIG || why.status != status || fnmatch(message, why.message, FNM_NOESCAPE) != 0)
        fail_msg("\nexpected: %s\n     got: %s: %s", message, rh_status_text(status), why.message);
    assert_int_equal(settings_load(&settings, options, NULL), RH_BAD_CONFIG);
}

void assert_yaml_refused(const char *text, const char *message)
{
    write_file("job.yaml", text);
    assert_refused(&(rh_options){.file = "job.yaml"}, message);
}

void assert_list(const struct string_list *list, const char *items)
{
    struct text text = {0};
    for (size_t at = 0; at < list->count; at++)
        text_add(&text, "%s%s", at ? "|" : "", list->items[at]);
    char *joined = text_finish(&text);
    assert_string_equal(joined, items);
    free(joined);
}
