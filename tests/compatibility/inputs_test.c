/* These tests read URIs and key files that people have kept. Those in inputs/ are only ever added to. */
#include "config/files/key_file.h"
#include "oob/naming/uri.h"
#include "specimen.h"

#include <stdio.h>
#include <stdlib.h>

static void expect_meaning(const char *text, const char *meaning)
{
    struct uri *uri = NULL;
    rh_error why;
    if (uri_parse(text, &uri, &why) != RH_OK)
        fail_msg("%s", why.message);
    struct text said = {0};
    text_add(&said, "%s %u", *uri->job ? uri->job : "-", uri->rank);
    for (size_t i = 0; i < uri->count; i++)
        text_add(&said, " %s %u", uri->locations[i].host, uri->locations[i].address.port);
    assert_string_equal(said.data, meaning);
    free(text_finish(&said));
    free(uri);
}

/* A line has a URI, and then its job, its rank, and each host and port. */
static void stored_uris_mean_what_they_did(void **state)
{
    (void)state;
    FILE *file = fopen(STORED "/inputs/uris.txt", "re");
    assert_non_null(file);
    char text[256];
    char meaning[256];
    while (fscanf(file, "%255s %255[^\n]", text, meaning) == 2)
        expect_meaning(text, meaning);
    assert_true(feof(file) && ftell(file) > 0);
    fclose(file);
}

static void expect_keys(const char *path, const char *expected)
{
    char *keys = NULL;
    rh_error why;
    if (keys_read(path, &keys, &why) != RH_OK)
        fail_msg("%s", why.message);
    assert_string_equal(keys, expected);
    keys_free(keys);
}

static void stored_key_files_give_the_keys_that_they_did(void **state)
{
    (void)state;
    expect_keys(STORED "/inputs/keygen.txt",
                "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f");
    expect_keys(STORED "/inputs/windows.txt", "a phrase, caf\xc3\xa9 and all");
    expect_keys(STORED "/inputs/rotating.txt", "the new key of a job\nthe old key of a job");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stored_uris_mean_what_they_did),
        cmocka_unit_test(stored_key_files_give_the_keys_that_they_did),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
