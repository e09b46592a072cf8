#include "oob/sys/local_socket.h"

#include "base/descriptor.h"
#include "base/text.h"
#include "config/files/file.h"

#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

/* In a user namespace, every user from outside passes for this one. */
enum { OVERFLOW_UID = 65534, UID_MAP_MAX = 16384 };

static socklen_t address_of(const char *name, struct sockaddr_un *address)
{
    _Static_assert(LOCAL_NAME_MAX == sizeof address->sun_path - 1, "a name follows one zero byte");
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    text_copy(address->sun_path + 1, LOCAL_NAME_MAX, name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address->sun_path + 1));
}

int close_on_error(int fd)
{
    descriptor_close(fd);
    return -errno;
}

int local_socket_listen(const char *name)
{
    struct sockaddr_un address;
    socklen_t length = address_of(name, &address);
    int fd = descriptor_socket(AF_UNIX, SOCK_STREAM);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, length) || listen(fd, INT32_MAX))
        return close_on_error(fd);
    return fd;
}

int local_socket_connect(const char *name)
{
    struct sockaddr_un address;
    socklen_t length = address_of(name, &address);
    int fd = descriptor_socket(AF_UNIX, SOCK_STREAM);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, length))
        return close_on_error(fd);
    return fd;
}

/* Such a map has one range, of 2^32 - 1 users. */
static bool maps_every_user(void)
{
    char *map = NULL;
    size_t length = 0;
    bool whole = file_read("/proc/self/uid_map", UID_MAP_MAX, &map, &length, NULL) == RH_OK &&
                 strstr(map, " 4294967295\n");
    free(map);
    return whole;
}

bool local_socket_is_own_users(int fd)
{
    struct ucred other;
    socklen_t length = sizeof other;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &other, &length) || other.uid != geteuid())
        return false;
    return other.uid != OVERFLOW_UID || other.pid == getpid() || maps_every_user();
}
