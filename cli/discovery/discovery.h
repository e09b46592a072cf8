/* A launcher whose ranks are on other hosts tells its user's `railhead status` where some of them listen, and
 * the key. It does so at a door (oob/sys/admin_socket.h), as lines of NAME=VALUE. */
#pragma once

#include "base/text.h"
#include "config/settings.h"

struct door;

/* The door's name is the job's, with this in place of a rank. */
#define DISCOVERY_SUFFIX ".launcher"

struct discovery_info {
    const char *root; /* NULL until it is known */
    enum security security;
    struct text others; /* one URI, whose addresses belong to different ranks */
    size_t count;
};

/* For an agent: where this rank of the job listens, or 0 if it does not yet. */
int discovery_find_port(int rank);

/* `host` is as ssh takes it. */
void discovery_add(struct discovery_info *info, const char *host, uint16_t port);

/* A descriptor to watch, or -1. */
int discovery_open(void);

/* Answers one caller without blocking. It frees the directions. False if the door must be closed. */
bool discovery_answer(int door, struct discovery_info *info);

/* On success the caller frees the settings, which have `root` and may have `peers`. */
rh_status discovery_ask(const struct door *door, nanos patience, struct settings *settings, rh_error *why);
