/* The library's descriptors, on the one list that a forked child closes, so that a child keeps no connection
 * or port alive. Any thread may call these. Each is non-blocking and closes on exec; a failure
 * gives -1 and errno. */
#pragma once

#include <sys/socket.h>

int descriptor_socket(int family, int type);
int descriptor_accept(int listener, struct sockaddr *address, socklen_t *length);
int descriptor_epoll(void);
int descriptor_event(void); /* an eventfd */
int descriptor_timer(void); /* a timerfd on the monotonic clock */

/* Takes over a descriptor made elsewhere, and closes it on failure. */
int descriptor_adopt(int fd);

/* Takes a descriptor off the list, for a caller who now owns it. */
void descriptor_disown(int fd);

/* Does nothing for a negative number, and keeps errno. */
void descriptor_close(int fd);
