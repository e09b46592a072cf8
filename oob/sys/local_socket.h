/* Unix sockets with abstract names. Such a name is no file: it belongs to the network namespace, and goes
 * with its socket. Any user can take or call one, but the kernel tells each end whose the other is. */
#pragma once

#include <stdbool.h>

enum { LOCAL_NAME_MAX = 107 };

/* These give a descriptor for descriptor_close(), or a negated errno. */
int local_socket_listen(const char *name);
int local_socket_connect(const char *name);

/* Whether the other end of a connected one belongs to this process's user. */
bool local_socket_is_own_users(int fd);

/* Closes the descriptor of a call that has failed, and gives that call's negated errno. */
int close_on_error(int fd);
