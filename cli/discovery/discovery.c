#include "cli/discovery/discovery.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "oob/naming/uri.h"
#include "oob/sys/admin_socket.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* In a user namespace, every user from outside appears as this one. */
enum { NOBODY = 65534 };
enum { LINES = 4, OTHERS_MOST = 8, BYTES_MAX = 8192 };

int discovery_find_port(int rank)
{
    char name[sizeof((struct admin_socket *)0)->name];
    snprintf(name, sizeof name, "%s.%d", getenv("RAILHEAD_JOB"), rank);
    struct admin_socket *sockets;
    size_t count;
    int port = 0;
    admin_socket_list(&sockets, &count);
    for (size_t i = 0; i < count; i++)
        port = strcmp(sockets[i].name, name) ? port : sockets[i].port;
    free(sockets);
    return port;
}

void discovery_add(struct discovery_info *info, const char *host, uint16_t port)
{
    const char *at = strrchr(host, '@');
    struct location location;
    if (info->count == OTHERS_MOST || location_parse(at ? at + 1 : host, &location, NULL) != RH_OK)
        return;
    uri_add_location(&info->others, location.host, port);
    info->count++;
}

int discovery_open(void)
{
    char name[sizeof((struct admin_socket *)0)->name];
    snprintf(name, sizeof name, "%s" DISCOVERY_SUFFIX, getenv("RAILHEAD_JOB"));
    int admin_socket = geteuid() == NOBODY ? -1 : admin_socket_listen(name, 0);
    return MAX(admin_socket, -1);
}

static void write_lines(int fd, const struct discovery_info *info)
{
    char lines[BYTES_MAX];
    const char *key_file = getenv("RAILHEAD_KEY_FILE");
    snprintf(lines, sizeof lines, "root=%s\n%s=%s\nsecurity=%s\npeers=%s", info->root,
             key_file ? "key_file" : "key", key_file ? key_file : getenv("RAILHEAD_KEY"),
             security_name(info->security), info->others.data ? info->others.data : "");
    send(fd, lines, strlen(lines), MSG_NOSIGNAL);
}

bool discovery_answer(int admin_socket, struct discovery_info *info)
{
    int fd = admin_socket_accept(admin_socket);
    if (fd >= 0 && info->root)
        write_lines(fd, info);
    descriptor_close(fd);
    free(text_finish(&info->others));
    return fd >= 0 || fd == -EAGAIN;
}

rh_status discovery_ask(const struct admin_socket *admin_socket, nanos timeout, struct settings *settings,
                        rh_error *why)
{
    char lines[BYTES_MAX] = "";
    int fd = admin_socket_connect(admin_socket);
    if (fd < 0)
        return error_set_errno(why, -fd, "cannot ask the launcher (pid %d)", admin_socket->pid);
    bool answered = poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, clock_timeout_ms(0, timeout)) > 0;
    ssize_t length = answered ? read(fd, lines, sizeof lines - 1) : 0;
    descriptor_close(fd);
    if (length <= 0)
        return error_set(why, RH_TIMEOUT, "the launcher (pid %d) %s", admin_socket->pid,
                         answered ? "has yet to reach the first host" : "does not answer; it may be stopped");

    const char *given[LINES + 1] = {0};
    char *rest = lines;
    for (size_t i = 0; i < LINES; i++)
        given[i] = strsep(&rest, "\n");
    return settings_load(settings, &(rh_options){.flags = RH_NO_ENVIRONMENT, .settings = given}, why);
}
