/* An admin socket is a Unix socket by which a user's own processes on one host find and ask each other, with
 * no key. It has an abstract name, `railhead/UID/PID:PORT/NAME`, which is no file and goes with the process.
 * Anybody can take or call such a name, so both ends check the other's user with the kernel.
 *
 * A call that can fail returns a negated errno. */
#pragma once

#include "oob/sys/system.h"

#include <sys/un.h>

struct admin_socket {
    char path[sizeof((struct sockaddr_un *)0)->sun_path];
    char name[sizeof((struct sockaddr_un *)0)->sun_path];
    int pid;       /* as its owner sees it */
    uint16_t port; /* on which its owner listens, or 0 */
};

/* These give a descriptor for socket_wrap(). A caller of another user is dropped, with -EAGAIN. */
int admin_socket_listen(const char *name, uint16_t port);
int admin_socket_accept(int listener);
int admin_socket_connect(const struct admin_socket *admin);

/* This user's admin sockets in this network namespace. The caller frees `*sockets`. */
int admin_socket_list(struct admin_socket **sockets, size_t *count);
