/* The library's descriptors, on the one list that a forked child closes, so that a child keeps no connection
 * or port alive. Any thread may call these. Each is non-blocking and closes on exec; a failure gives -1 and
 * errno.
 *
 * None of them is 0, 1 or 2, where it would take in what the program prints, or be replaced by a dup2(). */
#pragma once

#include <sys/socket.h>

/* Puts a placeholder at each of 0, 1 and 2 that is closed, for before a descriptor is made in any other way.
 * It acts as a closed one: reading and writing give EBADF, and exec closes it. It stays, since to close it
 * might be to close what the program has put there since. */
void descriptor_reserve_standard(void);

int descriptor_socket(int family, int type);
int descriptor_accept(int listener, struct sockaddr *address, socklen_t *length);
int descriptor_epoll(void);
int descriptor_event(void); /* an eventfd */
int descriptor_timer(void); /* a timerfd on the monotonic clock */

/* Takes over a descriptor made elsewhere, and closes it on failure. Returns its number, which may be new. */
int descriptor_adopt(int fd);

/* Takes a descriptor off the list, for a caller who now owns it. */
void descriptor_disown(int fd);

/* Does nothing for a negative number, and keeps errno. */
void descriptor_close(int fd);
