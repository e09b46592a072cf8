/* `railhead health` is a probe. It asks each context on this host about itself, and about no peer. */
#include "base/error.h"
#include "cli/discovery/discovery.h"
#include "cli/ui/command.h"
#include "cli/ui/quote.h"
#include "oob/oob.h"
#include "oob/status/status_wire.h"
#include "oob/sys/admin_socket.h"

#include <errno.h>
#include <event2/event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct inquiry {
    struct event_base *loop;
    struct timers timers;
    struct timer deadline;
    struct list connections;
    bool needs_ready;
    size_t unanswered;
};

struct question {
    struct inquiry *inquiry;
    const struct admin_socket *socket;
    enum { UNANSWERED, GONE, WELL, NOT_READY, FAILED } verdict;
    char *failure;
};

static void stop(void *owner)
{
    event_base_loopbreak(((struct inquiry *)owner)->loop);
}

static void on_ended(void *owner, int error)
{
    (void)error;
    struct question *question = owner;
    if (question->verdict != UNANSWERED)
        return;
    question->verdict = GONE;
    if (--question->inquiry->unanswered == 0)
        stop(question->inquiry);
}

static void on_report(void *owner, const uint8_t *bytes, size_t length)
{
    struct question *question = owner;
    Status__Report *report =
        question->verdict == UNANSWERED ? status__report__unpack(NULL, length, bytes) : NULL;
    if (!report)
        return;
    on_ended(question, 0);
    question->failure = quote_plain(report->failure);
    question->verdict = *report->failure                                   ? FAILED
                        : question->inquiry->needs_ready && !report->ready ? NOT_READY
                                                                           : WELL;
    status__report__free_unpacked(report, NULL);
}

/* A process that is stopped may have a full queue of callers. */
static void ask(struct question *question)
{
    struct inquiry *inquiry = question->inquiry;
    struct socket *socket;
    int error = socket_wrap(inquiry->timers.platform, admin_socket_connect(question->socket), &socket);
    if (error) {
        question->verdict = error == -ECONNREFUSED || error == -EACCES ? GONE : UNANSWERED;
        return;
    }
    struct connection *connection =
        command_require_memory(tcp_connection_new(&inquiry->timers, socket, &inquiry->connections));
    connection->received = on_report;
    connection->ended = on_ended;
    connection->owner = question;
    status_wire_ask(connection, true);
    inquiry->unanswered++;
}

static void ask_all(struct question *questions, size_t count, bool needs_ready, nanos timeout)
{
    struct inquiry inquiry = {.loop = command_require_memory(event_base_new()), .needs_ready = needs_ready};
    struct platform *platform = command_require_memory(platform_new(inquiry.loop));
    timers_init(&inquiry.timers, platform);
    list_init(&inquiry.connections);
    timer_init(&inquiry.deadline, &inquiry.timers, stop, &inquiry);
    timer_set(&inquiry.deadline, timers_now(&inquiry.timers) + timeout);
    for (size_t i = 0; i < count; i++) {
        questions[i].inquiry = &inquiry;
        ask(&questions[i]);
    }
    if (inquiry.unanswered)
        event_base_dispatch(inquiry.loop);
    list_for_each (connection, &inquiry.connections, struct connection, node)
        connection->calls->destroy(connection);
    platform->calls->destroy(platform);
    event_base_free(inquiry.loop);
}

static int print_verdicts(struct question *questions, size_t count)
{
    static const char *const words[] = {
        [UNANSWERED] = "does not answer", [WELL] = "ok", [NOT_READY] = "not ready", [FAILED] = "failed: "};
    size_t found = 0;
    size_t well = 0;
    for (struct question *question = questions; question < questions + count; question++) {
        if (question->verdict == GONE)
            continue;
        found++;
        well += question->verdict == WELL;
        char *name = quote_plain(question->socket->name);
        printf("%s (pid %d): %s%s\n", name, question->socket->pid, words[question->verdict],
               question->failure ? question->failure : "");
        free(name);
        free(question->failure);
    }
    if (!found)
        return command_fail("no such process of yours has a context open on this host");
    return well == found ? EXIT_SUCCESS : EXIT_FAILURE;
}

static bool is_program(const struct admin_socket *socket)
{
    const char *suffix = strrchr(socket->name, '.');
    return suffix && strcmp(suffix, DISCOVERY_SUFFIX) != 0 &&
           strncmp(socket->name, TOOL_JOB_PREFIX, strlen(TOOL_JOB_PREFIX)) != 0;
}

static int health_main(int argc, char **argv)
{
    bool needs_ready = false;
    const char *timeout_text = "3";
    const struct flag flags[] = {
        {"ready", .help = "it must also have joined, and a server must be able to serve", .on = &needs_ready},
        {"timeout", 0, "S", "how long to wait for the answers (3)", .text = &timeout_text},
        {0},
    };
    const char *pid_text = command_parse(flags, 1, argc, argv).words[0];
    int pid = pid_text ? command_integer("PID", pid_text, 1, INT32_MAX) : 0;
    nanos timeout = command_duration("--timeout", timeout_text);
    struct admin_socket *sockets;
    size_t all;
    int error = admin_socket_list(&sockets, &all);
    if (error) {
        free(sockets);
        return command_fail("cannot read /proc/net/unix: %s", errno_text(-error));
    }
    struct question *questions = command_allocate(all + 1, sizeof *questions);
    size_t count = 0;
    for (size_t i = 0; i < all; i++)
        if (is_program(&sockets[i]) && (!pid || sockets[i].pid == pid))
            questions[count++].socket = &sockets[i];
    ask_all(questions, count, needs_ready, timeout);
    int status = print_verdicts(questions, count);
    free(questions);
    free(sockets);
    return status;
}

const struct command health_command = {
    .name = "health",
    .summary = "say whether the processes here are well, whatever their peers are",
    .synopsis = "[OPTION...] [PID]",
    .help =
        "Asks every context of yours on this host or in this pod, or those of one process. The exit status\n"
        "is 0 if there is one, each answers, and none has failed. It needs no key.\n",
    .main = health_main,
};
