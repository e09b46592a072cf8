/* A key file has one key on each line, in order of preference, among blank lines and # comments. No message
 * quotes any of it. Any thread may call these functions. */
#pragma once

#include "base/log.h"

#include <limits.h>
#include <railhead.h>
#include <stdbool.h>

enum { KEYS_MAX = 8, KEY_LENGTH_MIN = 16, KEY_LENGTH_MAX = 4096, KEYS_NO_FILE = 0 };

/* These return the keys joined by newlines, which the caller passes to keys_free(). The second also
 * refuses a file that another user could have written. */
rh_status keys_parse(const char *text, const char *source, char **keys, rh_error *why);
rh_status keys_read(const char *path, char **keys, rh_error *why);
void keys_free(char *keys);

void keys_warn_if_exposed(const char *path, const struct logger *log);

/* Returns a number that changes when the file does; call it before reading. A pipe gives KEYS_NO_FILE, since
 * it cannot be read again. */
uint64_t keys_stamp(const char *path);

/* `railhead keygen --install` writes the key that serves when no setting gives one. Its path is
 * $XDG_CONFIG_HOME/railhead/key or ~/.config/railhead/key. This returns false if the user has no home. */
bool installed_key_path(char path[PATH_MAX]);

/* Returns RH_NOT_FOUND if no key is installed, and RH_BAD_CONFIG if other users can access it. */
rh_status installed_key_find(char path[PATH_MAX], rh_error *why);
