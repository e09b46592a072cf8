/* The user's own key file, which `railhead keygen --install` makes, and which serves when no setting gives a
 * key. Any thread may call these. */
#pragma once

#include <limits.h>
#include <railhead.h>
#include <stdbool.h>

/* $XDG_CONFIG_HOME/railhead/key, or else ~/.config/railhead/key. False if the user has no home. */
bool installed_key_path(char path[PATH_MAX]);

/* RH_NOT_FOUND if there is none, and RH_BAD_CONFIG if other users can get at it. */
rh_status installed_key_find(char path[PATH_MAX], rh_error *why);
