/* A key file's text: one key a line, in order of preference, among blank lines and # comments. No message
 * quotes any of it. */
#pragma once

#include "config/key_access.h"

#include <railhead.h>

enum { KEYS_MAX = 8, KEY_LENGTH_LEAST = 16, KEY_LENGTH_MOST = 4096 };

/* These give the keys with a newline between them and nothing around them, for keys_free(). */
rh_status keys_parse(const char *text, const char *source, char **keys, rh_error *why);
rh_status keys_read(const char *path, char **keys, rh_error *why);

void keys_free(char *keys);

/* Changes when the file does; take it before reading. A pipe counts as no file, since it cannot be read
 * again. */
enum { KEYS_NO_FILE = 0 };
uint64_t keys_stamp(const char *path);
