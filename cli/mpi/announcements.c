#include "cli/mpi/announcements.h"

#include "base/descriptor.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* An address without a name makes the kernel choose an abstract one, of five hexadecimal digits. */
int announcements_open(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t length = sizeof address;
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, (struct sockaddr *)&address, sizeof address.sun_family) == 0 &&
        getsockname(fd, (struct sockaddr *)&address, &length) == 0 &&
        setenv("RH_ENDPOINT_SOCKET", address.sun_path + 1, 1) == 0)
        return fd;
    descriptor_close(fd);
    return -1;
}

bool announcements_read(int fd, char uri[ANNOUNCEMENT_MAX])
{
    for (;;) {
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))];
        struct msghdr message = {.msg_iov = &(struct iovec){uri, ANNOUNCEMENT_MAX - 1},
                                 .msg_iovlen = 1,
                                 .msg_control = control,
                                 .msg_controllen = sizeof control};
        ssize_t length = recvmsg(fd, &message, 0);
        if (length < 0)
            return false;
        uri[length] = '\0';
        const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        struct ucred sender;
        if (header && header->cmsg_type == SCM_CREDENTIALS &&
            ((struct ucred *)memcpy(&sender, CMSG_DATA(header), sizeof sender))->uid == getuid())
            return true;
    }
}

int endpoint_rank(const char *name)
{
    enum { RANDOM_DIGITS = 14 };
    if (strncmp(name, ENDPOINT_PREFIX, strlen(ENDPOINT_PREFIX)) != 0 ||
        !isdigit((unsigned char)name[strlen(ENDPOINT_PREFIX)]))
        return -1;
    char *end;
    long rank = strtol(name + strlen(ENDPOINT_PREFIX), &end, 10);
    return rank <= INT_MAX && *end == '-' && strspn(end + 1, "0123456789abcdef") == RANDOM_DIGITS ? (int)rank
                                                                                                  : -1;
}
