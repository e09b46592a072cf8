/* The provider announces each tagged endpoint by a datagram that holds its URI. That shows whether a program
 * uses Railhead at all, and tells `railhead status` where to ask. */
#pragma once

#include <stdbool.h>

enum { ANNOUNCEMENT_MAX = 512 };

/* An endpoint's job is named by this, its launcher's rank, a dash and random digits. */
#define ENDPOINT_PREFIX "rank"

/* Opens a non-blocking socket, and names it in the environment. Returns -1 and sets errno on failure. */
int announcements_open(void);

/* Takes the next that a process of this user has sent. */
bool announcements_read(int fd, char uri[ANNOUNCEMENT_MAX]);

/* Returns the rank in an endpoint's name or URI, or -1 if it is no such name. */
int endpoint_rank(const char *name);
