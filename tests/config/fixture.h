/* Each test of settings runs in an empty folder of its own, with no RAILHEAD_* variable. */
#pragma once

#include "config/settings.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

int fixture_enter(void **state);
int fixture_leave(void **state);
#define fixture_test(name) cmocka_unit_test_setup_teardown(name, fixture_enter, fixture_leave)

#define SETTINGS(...) (&(rh_options){.settings = (const char *[]){__VA_ARGS__, NULL}})

void write_bytes(const char *path, const void *bytes, size_t length);
void write_file(const char *path, const char *text);

/* These fail the test unless the settings load. What they return lasts until the next call. */
const struct settings *load(const rh_options *options);
const struct settings *load_yaml(const char *text); /* The text is saved as job.yaml. */

/* These fail the test unless loading gives RH_BAD_CONFIG with this message. A '*' in it stands for any
 * text. */
void assert_refused(const rh_options *options, const char *message);
void assert_yaml_refused(const char *text, const char *message);

/* `items` are separated by '|'. */
void assert_list(const struct string_list *list, const char *items);
