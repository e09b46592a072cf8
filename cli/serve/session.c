#include "cli/serve/session.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum { LEAVE_MS = 2000 };

int session_close(rh_context *rh, int status)
{
    rh_error why;
    if (rh_finalize(rh, status == EXIT_SUCCESS ? LEAVE_MS : 0, &why) != RH_OK && status == EXIT_SUCCESS)
        return command_fail("%s", why.message);
    return status;
}

static sigset_t stop_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    return signals;
}

void session_defer_signals(void)
{
    sigset_t signals = stop_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
}

bool session_is_told_to_stop(void)
{
    sigset_t pending;
    return sigpending(&pending) == 0 && (sigismember(&pending, SIGTERM) || sigismember(&pending, SIGINT));
}

int session_run(rh_context *rh, void (*on_event)(rh_context *rh, const rh_event *event))
{
    sigset_t signals = stop_signals();
    struct pollfd watched[] = {{signalfd(-1, &signals, SFD_CLOEXEC), POLLIN, 0},
                               {rh_descriptor(rh), POLLIN, 0}};
    bool failed = watched[0].fd < 0 || watched[1].fd < 0;
    while (!failed && !watched[0].revents) {
        rh_poll(rh, 0);
        for (rh_event event; on_event && rh_event_read(rh, 0, &event) == RH_OK;)
            on_event(rh, &event);
        failed = poll(watched, COUNT_OF(watched), -1) < 0 && errno != EINTR;
    }
    int status = failed ? command_fail("cannot wait: %s", strerror(errno)) : EXIT_SUCCESS;
    if (watched[0].fd >= 0)
        close(watched[0].fd);
    return status;
}
