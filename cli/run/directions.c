#include "cli/run/directions.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "oob/transport/door.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* In a user namespace, every user from outside passes for this one. */
enum { NOBODY = 65534 };
enum { LINES = 3, BYTES_MAX = 8192 };

int directions_open(void)
{
    char name[sizeof((struct door *)0)->name];
    snprintf(name, sizeof name, "%s" DIRECTIONS_SUFFIX, getenv("RAILHEAD_JOB"));
    int door = geteuid() == NOBODY ? -1 : door_listen(name);
    return MAX(door, -1);
}

bool directions_give(int door, const char *root, enum security security)
{
    int fd = door_accept(door);
    if (fd < 0)
        return fd == -EAGAIN;
    char lines[BYTES_MAX];
    snprintf(lines, sizeof lines, "root=%s\nkey=%s\nsecurity=%s", root ? root : "", getenv("RAILHEAD_KEY"),
             security == SECURITY_AUTH   ? "auth"
             : security == SECURITY_NONE ? "none"
                                         : "encrypt");
    if (root)
        send(fd, lines, strlen(lines), MSG_NOSIGNAL);
    descriptor_close(fd);
    return true;
}

rh_status directions_ask(const struct door *door, nanos patience, struct settings *settings, rh_error *why)
{
    char lines[BYTES_MAX] = "";
    int fd = door_connect(door);
    if (fd < 0)
        return error_set_errno(why, -fd, "cannot ask the launcher (pid %d)", door->pid);
    bool answered = poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, clock_timeout_ms(0, patience)) > 0;
    ssize_t length = answered ? read(fd, lines, sizeof lines - 1) : 0;
    descriptor_close(fd);
    if (length <= 0)
        return error_set(why, RH_TIMEOUT, "the launcher (pid %d) %s", door->pid,
                         answered ? "has yet to reach the first host" : "does not answer; it may be stopped");

    const char *given[LINES + 1] = {0};
    char *rest = lines;
    for (size_t i = 0; i < LINES; i++)
        given[i] = strsep(&rest, "\n");
    return settings_load(settings, &(rh_options){.flags = RH_NO_ENVIRONMENT, .settings = given}, why);
}
