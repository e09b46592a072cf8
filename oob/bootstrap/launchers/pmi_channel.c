#include "oob/bootstrap/launchers/pmi_channel.h"

#include "base/error.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define GOODBYE_TIME (10 * SECOND)

enum { REQUEST_MAX = 1024 }; /* Slurm reads no more */

static struct {
    pthread_mutex_t lock;
    pid_t owner; /* 0 until the launcher has answered `init` */
    int fd;
    ino_t socket; /* MPI closes the descriptor, and its number is then used again */
    bool out_of_step;
    unsigned holders;
} channel = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* 0 unless it is a Unix socket. */
static ino_t socket_at(int fd)
{
    struct stat status;
    int domain = 0;
    socklen_t length = sizeof domain;
    bool is_unix = !getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &length) && domain == AF_UNIX;
    return is_unix && !fstat(fd, &status) ? status.st_ino : 0;
}

static bool is_open(void)
{
    return channel.socket && channel.socket == socket_at(channel.fd);
}

/* Each of these returns 0 or an errno value. Whether the descriptor blocks is not this library's to
 * change. */
static int await_ready(short events, nanos deadline)
{
    int ready = (int)TEMP_FAILURE_RETRY(
        poll(&(struct pollfd){channel.fd, events, 0}, 1, clock_timeout_ms(clock_now(), deadline)));
    if (ready < 0)
        return errno;
    return ready ? 0 : ETIMEDOUT;
}

static int send_line(const char *line, nanos deadline)
{
    int error = 0;
    while (*line && !(error = await_ready(POLLOUT, deadline))) {
        ssize_t sent = send(channel.fd, line, strlen(line), MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            return errno;
        line += MAX(sent, 0);
    }
    return error;
}

static int receive_reply(struct pmi_reply *reply, nanos deadline)
{
    char line[PMI_LINE_MAX];
    size_t length = 0;
    while (length < sizeof line && !memchr(line, '\n', length)) {
        int error = await_ready(POLLIN, deadline);
        if (error)
            return error;
        ssize_t got = recv(channel.fd, line + length, sizeof line - length, MSG_DONTWAIT);
        if (got == 0 || (got < 0 && errno != EAGAIN))
            return got ? errno : ECONNRESET;
        length += (size_t)MAX(got, 0);
    }
    return pmi_reply_parse(line, length, reply) ? 0 : EBADMSG;
}

static rh_status converse(const char *request, const char *wanted, nanos deadline, struct pmi_reply *reply,
                          rh_error *why)
{
    if (!is_open())
        return error_set(why, RH_BAD_CONFIG,
                         "the launcher's socket, PMI_FD=%d, has been closed, as by MPI_Finalize() or by a "
                         "program between the launcher and this one",
                         channel.fd);
    if (channel.out_of_step)
        return error_set(why, RH_PROTOCOL, "the launcher has left an earlier PMI request unanswered");
    int name = (int)strcspn(request, " \n");
    int error = send_line(request, deadline);
    if (!error)
        error = receive_reply(reply, deadline);
    channel.out_of_step = error != 0;
    if (error)
        return error_set(why, error == ETIMEDOUT ? RH_TIMEOUT : RH_PROTOCOL,
                         "the launcher did not answer the PMI request %.*s: %s", name, request,
                         errno_text(error));

    const char *command = pmi_reply_get(reply, "cmd");
    const char *code = pmi_reply_get(reply, "rc");
    const char *words = pmi_reply_get(reply, "msg");
    if (strcmp(command, wanted) != 0 || (code && strcmp(code, "0") != 0))
        return error_set(why, RH_PROTOCOL,
                         "the launcher answered the PMI request %.*s with cmd=%.40s rc=%.10s %.80s", name,
                         request, command, code ? code : "0", words ? words : "");
    return RH_OK;
}

static rh_status begin_handshake(nanos deadline, rh_error *why)
{
    const char *number = getenv("PMI_FD");
    char *end = NULL;
    long fd = strtol(number ? number : "", &end, 10);
    if (!number || end == number || *end || fd < 0 || fd > INT_MAX)
        return error_set(why, RH_BAD_CONFIG, "the launcher has not set PMI_FD to a descriptor");
    channel.fd = (int)fd;
    channel.socket = socket_at(channel.fd);
    struct pmi_reply reply;
    rh_status status =
        converse("cmd=init pmi_version=1 pmi_subversion=1\n", "response_to_init", deadline, &reply, why);
    if (status == RH_OK)
        channel.owner = getpid();
    return status == RH_TIMEOUT ? error_set(why, RH_PROTOCOL, "the launcher does not answer on PMI_FD")
                                : status;
}

rh_status pmi_channel_hold(nanos deadline, rh_error *why)
{
    pthread_mutex_lock(&channel.lock);
    rh_status status = channel.owner ? RH_OK : begin_handshake(deadline, why);
    channel.holders += status == RH_OK;
    pthread_mutex_unlock(&channel.lock);
    return status;
}

void pmi_channel_release(void)
{
    pthread_mutex_lock(&channel.lock);
    channel.holders--;
    pthread_mutex_unlock(&channel.lock);
}

rh_status pmi_channel_ask(nanos deadline, const char *wanted, struct pmi_reply *reply, rh_error *why,
                          const char *format, ...)
{
    char request[REQUEST_MAX];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(request, sizeof request - 1, format, arguments);
    va_end(arguments);
    if (length < 0 || length >= REQUEST_MAX - 1)
        return error_set(why, RH_LIMIT, "a PMI request is longer than %d bytes", REQUEST_MAX);
    memcpy(request + length, "\n", 2);

    pthread_mutex_lock(&channel.lock);
    rh_status status = converse(request, wanted, deadline, reply, why);
    pthread_mutex_unlock(&channel.lock);
    return status;
}

/* It takes no lock, so that another thread may still ask. The descriptor is fixed once the channel is held.
 */
void pmi_channel_await_end(nanos deadline)
{
    if (is_open())
        await_ready(POLLRDHUP, deadline);
}

/* A destructor runs after the program's own exit handlers, one of which may be MPI's end. */
__attribute__((destructor)) static void say_goodbye(void)
{
    if (pthread_mutex_trylock(&channel.lock) != 0)
        return;
    struct pmi_reply reply;
    if (channel.owner == getpid() && !channel.holders)
        converse("cmd=finalize\n", "finalize_ack", clock_now() + GOODBYE_TIME, &reply, NULL);
    pthread_mutex_unlock(&channel.lock);
}
