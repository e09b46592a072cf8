#include "cli/discovery/discovery.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "cli/ui/command.h"
#include "oob/naming/uri.h"
#include "oob/sys/admin_socket.h"

#include <errno.h>
#include <event2/buffer.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* In a user namespace, every user from outside appears as this one. */
enum { NOBODY = 65534 };
enum { LINES = 4, OTHERS_MOST = 8, CHUNK = 65536 };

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
    struct text text = {0};
    const char *key_file = getenv("RAILHEAD_KEY_FILE");
    text_add(&text, "root=%s\n%s=%s\nsecurity=%s\npeers=%s\n", info->root, key_file ? "key_file" : "key",
             key_file ? key_file : getenv("RAILHEAD_KEY"), security_name(info->security),
             info->others.data ? info->others.data : "");
    for (const struct discovery_rank *rank = info->mpi.items; rank < info->mpi.items + info->mpi.count;
         rank++)
        text_add(&text, "%d%s\n", rank->finalized, rank->uri ? rank->uri : "");
    char *lines = text_finish(&text);
    if (lines && fcntl(fd, F_SETFL, 0) == 0 &&
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = 1}, sizeof(struct timeval)) == 0)
        send(fd, lines, strlen(lines), MSG_NOSIGNAL);
    free(lines);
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

/* Returns false if the launcher has not finished in time. */
static bool read_answer(int fd, nanos deadline, struct evbuffer *answer)
{
    while (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, clock_timeout_ms(clock_now(), deadline)) > 0)
        if (evbuffer_read(answer, fd, CHUNK) <= 0)
            return true;
    return false;
}

static void take_ranks(struct evbuffer *answer, struct discovery_ranks *ranks)
{
    for (char *line; (line = evbuffer_readln(answer, NULL, EVBUFFER_EOL_LF)); free(line)) {
        ranks->items =
            command_require_memory(reallocarray(ranks->items, ranks->count + 1, sizeof *ranks->items));
        ranks->items[ranks->count++] =
            (struct discovery_rank){*line == '1', *line && line[1] ? strdup(line + 1) : NULL};
    }
}

static rh_status take_settings(struct evbuffer *answer, struct settings *settings, rh_error *why)
{
    char *given[LINES + 1] = {0};
    for (size_t i = 0; i < LINES; i++)
        given[i] = evbuffer_readln(answer, NULL, EVBUFFER_EOL_LF);
    rh_status status = settings_load(
        settings, &(rh_options){.flags = RH_NO_ENVIRONMENT, .settings = (const char **)given}, why);
    for (size_t i = 0; i < LINES; i++)
        free(given[i]);
    return status;
}

rh_status discovery_ask(const struct admin_socket *admin_socket, nanos timeout, struct settings *settings,
                        struct discovery_ranks *mpi, rh_error *why)
{
    int fd = admin_socket_connect(admin_socket);
    if (fd < 0)
        return error_set_errno(why, -fd, "cannot ask the launcher (pid %d)", admin_socket->pid);
    struct evbuffer *answer = command_require_memory(evbuffer_new());
    bool answered = read_answer(fd, clock_now() + timeout, answer);
    descriptor_close(fd);
    rh_status status =
        answered && evbuffer_get_length(answer)
            ? take_settings(answer, settings, why)
            : error_set(why, RH_TIMEOUT, "the launcher (pid %d) %s", admin_socket->pid,
                        answered ? "has yet to reach the first host" : "does not answer; it may be stopped");
    if (status == RH_OK)
        take_ranks(answer, mpi);
    evbuffer_free(answer);
    return status;
}

void discovery_ranks_free(struct discovery_ranks *ranks)
{
    for (uint32_t i = 0; i < ranks->count; i++)
        free(ranks->items[i].uri);
    free(ranks->items);
    *ranks = (struct discovery_ranks){0};
}
