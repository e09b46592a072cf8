#include "oob/sys/admin_socket.h"

#include "base/descriptor.h"
#include "base/text.h"
#include "oob/sys/local_socket.h"
#include "oob/sys/system.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PREFIX "railhead/%u/"

static int own_user_only(int fd, int error)
{
    if (fd < 0 || local_socket_is_own_users(fd))
        return fd;
    descriptor_close(fd);
    return -error;
}

/* The port also keeps apart the contexts of one process, and containers that share a network. */
int door_listen(const char *name, uint16_t port)
{
    struct door door;
    snprintf(door.path, sizeof door.path, PREFIX "%d:%u/%s", geteuid(), getpid(), port, name);
    return local_socket_listen(door.path);
}

int door_accept(int listener)
{
    int fd = descriptor_accept(listener, NULL, NULL);
    return fd < 0 ? -errno : own_user_only(fd, EAGAIN);
}

int door_connect(const struct door *door)
{
    return own_user_only(local_socket_connect(door->path), EACCES);
}

static int wrap(struct platform *platform, int fd, struct socket **socket)
{
    return fd < 0 ? fd : socket_wrap(platform, fd, socket);
}

int door_open(struct platform *platform, const char *name, uint16_t port, struct socket **listener)
{
    return wrap(platform, door_listen(name, port), listener);
}

int door_answer(struct platform *platform, struct socket *listener, struct socket **socket)
{
    return wrap(platform, door_accept(socket_descriptor(listener)), socket);
}

int door_knock(struct platform *platform, const struct door *door, struct socket **socket)
{
    return wrap(platform, door_connect(door), socket);
}

/* A line of /proc/net/unix ends with the name. Connections bear their listener's name, but not its flag. */
static bool parse(char *line, struct door *door)
{
    char prefix[48];
    int length = snprintf(prefix, sizeof prefix, " @" PREFIX, geteuid());
    line[strcspn(line, "\n")] = '\0';
    char *path = strstr(line, prefix);
    const char *name = path ? strchr(path + length, '/') : NULL;
    if (!name || !strstr(line, " 00010000 "))
        return false;
    text_copy(door->path, sizeof door->path, path + strlen(" @"));
    text_copy(door->name, sizeof door->name, name + 1);
    char *colon;
    door->pid = (int)strtol(path + length, &colon, 10);
    door->port = (uint16_t)strtoul(colon + 1, NULL, 10);
    return *colon == ':';
}

int doors_list(struct door **doors, size_t *count)
{
    *doors = NULL;
    *count = 0;
    FILE *table = fopen("/proc/net/unix", "re");
    if (!table)
        return -errno;
    int error = 0;
    struct door door;
    for (char line[256]; !error && fgets(line, sizeof line, table);) {
        if (!parse(line, &door))
            continue;
        struct door *more = reallocarray(*doors, *count + 1, sizeof door);
        if (more) {
            more[(*count)++] = door;
            *doors = more;
        }
        error = more ? 0 : -ENOMEM;
    }
    fclose(table);
    return error;
}
