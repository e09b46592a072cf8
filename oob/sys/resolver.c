/* Only getaddrinfo() honours all of the system's name services, and it blocks, so each question gets a
 * thread. The thread cannot be interrupted; a cancelled one is left to finish by itself. */
#include "base/descriptor.h"
#include "base/text.h"
#include "base/thread.h"
#include "oob/naming/uri.h"
#include "oob/sys/system.h"

#include <errno.h>
#include <event2/event.h>
#include <netdb.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>

struct resolution {
    char host[HOST_NAME_LENGTH_MAX + 1];
    resolved_fn *done;
    void *owner;
    struct event *event;
    pthread_t thread;

    pthread_mutex_t lock; /* over the rest */
    int wakeup_fd;
    bool answered;
    bool cancelled; /* so the thread frees this */
    struct resolved resolved;
};

void resolver_block(struct platform *platform, const char *host, struct resolved *resolved)
{
    (void)platform;
    struct addrinfo *list = NULL;
    descriptor_reserve_standard();
    int error = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &list);
    *resolved = (struct resolved){.failure = error ? gai_strerror(error) : NULL};
    if (error)
        return;
    for (struct addrinfo *entry = list; entry && resolved->count < RESOLVED_MAX; entry = entry->ai_next) {
        struct address address = address_from_socket(entry->ai_addr);
        if (address.length)
            resolved->addresses[resolved->count++] = address;
    }
    freeaddrinfo(list);
}

static void destroy(struct resolution *resolution)
{
    pthread_mutex_destroy(&resolution->lock);
    free(resolution);
}

static void *run_thread(void *argument)
{
    struct resolution *resolution = argument;
    struct resolved resolved;
    resolver_block(NULL, resolution->host, &resolved);

    pthread_mutex_lock(&resolution->lock);
    bool cancelled = resolution->cancelled;
    resolution->resolved = resolved;
    resolution->answered = true;
    if (!cancelled)
        eventfd_write(resolution->wakeup_fd, 1);
    pthread_mutex_unlock(&resolution->lock);
    if (cancelled)
        destroy(resolution);
    return NULL;
}

static void close_wakeup(struct resolution *resolution)
{
    if (resolution->event)
        event_free(resolution->event);
    descriptor_close(resolution->wakeup_fd);
}

void resolver_cancel(struct resolution *resolution)
{
    pthread_t thread = resolution->thread;
    pthread_mutex_lock(&resolution->lock);
    bool answered = resolution->answered;
    resolution->cancelled = true;
    close_wakeup(resolution);
    pthread_mutex_unlock(&resolution->lock);
    if (answered) {
        pthread_join(thread, NULL);
        destroy(resolution);
    } else {
        pthread_detach(thread);
    }
}

static void on_wakeup(evutil_socket_t fd, short events, void *argument)
{
    (void)fd;
    (void)events;
    struct resolution *resolution = argument;
    pthread_join(resolution->thread, NULL);
    close_wakeup(resolution);
    resolution->done(resolution->owner, &resolution->resolved);
    destroy(resolution);
}

static int launch(struct resolution *resolution, struct event_base *loop)
{
    resolution->wakeup_fd = descriptor_event();
    if (resolution->wakeup_fd < 0)
        return -errno;
    resolution->event = event_new(loop, resolution->wakeup_fd, EV_READ, on_wakeup, resolution);
    if (!resolution->event || event_add(resolution->event, NULL))
        return -ENOMEM;

    return -thread_start(&resolution->thread, run_thread, resolution);
}

int resolver_start(struct platform *platform, const char *host, resolved_fn *done, void *owner,
                   struct resolution **resolution)
{
    struct resolution *made = malloc(sizeof *made);
    if (!made)
        return -ENOMEM;
    *made = (struct resolution){.done = done, .owner = owner, .lock = PTHREAD_MUTEX_INITIALIZER};
    text_copy(made->host, sizeof made->host, host);
    int error = launch(made, system_of(platform)->loop);
    if (error) {
        close_wakeup(made);
        destroy(made);
        return error;
    }
    *resolution = made;
    return 0;
}
