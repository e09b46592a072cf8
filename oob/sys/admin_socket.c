#include "oob/sys/admin_socket.h"

#include "base/descriptor.h"
#include "base/text.h"
#include "oob/sys/local_socket.h"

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
int admin_socket_listen(const char *name, uint16_t port)
{
    struct admin_socket admin;
    snprintf(admin.path, sizeof admin.path, PREFIX "%d:%u/%s", geteuid(), getpid(), port, name);
    return local_socket_listen(admin.path);
}

int admin_socket_accept(int listener)
{
    int fd = descriptor_accept(listener, NULL, NULL);
    return fd < 0 ? -errno : own_user_only(fd, EAGAIN);
}

int admin_socket_connect(const struct admin_socket *admin)
{
    return own_user_only(local_socket_connect(admin->path), EACCES);
}

/* A line of /proc/net/unix ends with the name. Connections bear their listener's name, but not its flag. */
static bool parse(char *line, struct admin_socket *admin)
{
    char prefix[48];
    int length = snprintf(prefix, sizeof prefix, " @" PREFIX, geteuid());
    line[strcspn(line, "\n")] = '\0';
    char *path = strstr(line, prefix);
    const char *name = path ? strchr(path + length, '/') : NULL;
    if (!name || !strstr(line, " 00010000 "))
        return false;
    text_copy(admin->path, sizeof admin->path, path + strlen(" @"));
    text_copy(admin->name, sizeof admin->name, name + 1);
    char *colon;
    admin->pid = (int)strtol(path + length, &colon, 10);
    admin->port = (uint16_t)strtoul(colon + 1, NULL, 10);
    return *colon == ':';
}

int admin_socket_list(struct admin_socket **sockets, size_t *count)
{
    *sockets = NULL;
    *count = 0;
    FILE *table = fopen("/proc/net/unix", "re");
    if (!table)
        return -errno;
    int error = 0;
    struct admin_socket admin;
    for (char line[256]; !error && fgets(line, sizeof line, table);) {
        if (!parse(line, &admin))
            continue;
        struct admin_socket *more = reallocarray(*sockets, *count + 1, sizeof admin);
        if (more) {
            more[(*count)++] = admin;
            *sockets = more;
        }
        error = more ? 0 : -ENOMEM;
    }
    fclose(table);
    return error;
}
