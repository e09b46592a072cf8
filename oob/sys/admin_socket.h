/* A door is a Unix socket by which a user's own processes on one host find and ask each other, with no key.
 * It has an abstract name, `railhead/UID/PID:PORT/NAME`, which is no file and goes with the process.
 * Anybody can take or call such a name, so both ends check the other's user with the kernel.
 *
 * A call that can fail returns a negated errno. Those that take a platform need the real one. */
#pragma once

#include "oob/core/platform.h"

#include <sys/un.h>

struct door {
    char path[sizeof((struct sockaddr_un *)0)->sun_path];
    char name[sizeof((struct sockaddr_un *)0)->sun_path];
    int pid;       /* as its owner sees it */
    uint16_t port; /* on which its owner listens, or 0 */
};

/* These give a descriptor for descriptor_close(). A caller of another user is dropped, with -EAGAIN. */
int door_listen(const char *name, uint16_t port);
int door_accept(int listener);
int door_connect(const struct door *door);

/* The same, as a platform's sockets. */
int door_open(struct platform *platform, const char *name, uint16_t port, struct socket **listener);
int door_answer(struct platform *platform, struct socket *listener, struct socket **socket);
int door_knock(struct platform *platform, const struct door *door, struct socket **socket);

/* This user's doors in this network namespace. The caller frees `*doors`. */
int doors_list(struct door **doors, size_t *count);
