/* A launcher whose ranks are on other hosts tells its user's `railhead status` where rank 0 listens, and the
 * key. It does so at a door (oob/transport/door.h), as lines of NAME=VALUE. */
#pragma once

#include "config/settings.h"

struct door;

/* The door's name is the job's, with this in place of a rank. */
#define DIRECTIONS_SUFFIX ".launcher"

/* A descriptor to watch, or -1. */
int directions_open(void);

/* Answers one caller without blocking. `root` is NULL until it is known. False if the door must be closed. */
bool directions_give(int door, const char *root, enum security security);

/* On success the caller frees the settings. */
rh_status directions_ask(const struct door *door, nanos patience, struct settings *settings, rh_error *why);
