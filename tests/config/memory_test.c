/* The linker sends this program's allocations, and so those of the settings, through a countdown. */
#include "config/print.h"
#include "fixture.h"

#include <stdlib.h>
#include <string.h>

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *old, size_t size);
char *__real_strdup(const char *string);
char *__real_strndup(const char *string, size_t length);
__typeof__(malloc) __wrap_malloc;
__typeof__(calloc) __wrap_calloc;
__typeof__(realloc) __wrap_realloc;
__typeof__(strdup) __wrap_strdup;
__typeof__(strndup) __wrap_strndup;

static int countdown;

static bool fails_now(void)
{
    return countdown && --countdown == 0;
}

void *__wrap_malloc(size_t size)
{
    return fails_now() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return fails_now() ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *old, size_t size)
{
    return fails_now() ? NULL : __real_realloc(old, size);
}

char *__wrap_strdup(const char *string)
{
    return fails_now() ? NULL : __real_strdup(string);
}

char *__wrap_strndup(const char *string, size_t length)
{
    return fails_now() ? NULL : __real_strndup(string, length);
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    write_file("train.key", "correct horse battery staple");
    write_file("job.yaml", "{job: a, key_file: train.key, peers: [a:1, b:1, c:1], network: {include: e0}}");
    setenv("RAILHEAD_NETWORK_INCLUDE", "e1,e2", 1);
    int failures = 0;
    for (bool failed = true; failed; failures += failed) {
        struct settings settings;
        countdown = failures + 1;
        rh_status status = settings_load(&settings, &(rh_options){.file = "job.yaml"}, NULL);
        failed = countdown == 0;
        assert_int_equal(status, failed ? RH_NO_MEMORY : RH_OK);
        if (status != RH_OK)
            continue;
        char *printed = print_settings(&settings, true);
        failed = countdown == 0;
        assert_int_equal(printed == NULL, failed);
        free(printed);
        settings_free(&settings);
    }
    countdown = 0;
    assert_true(failures > 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        fixture_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
