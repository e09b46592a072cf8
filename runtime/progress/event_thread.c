#include "runtime/progress/event_thread.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "base/thread.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

enum { BASE_DESCRIPTORS = 4 }; /* a poll set, a timer and a pipe */

struct posted_work {
    struct work work;
    max_align_t argument[];
};

static void run_work_items(evutil_socket_t wakeup_fd, short what, void *argument)
{
    (void)what;
    struct event_thread *loop = argument;
    eventfd_t rings;
    eventfd_read(wakeup_fd, &rings);
    pthread_mutex_lock(&loop->lock);
    for (struct work *work; (work = list_pop(&loop->work_items, struct work, node));) {
        pthread_mutex_unlock(&loop->lock);
        work->run(work->argument);
        pthread_mutex_lock(&loop->lock);
        work->done = true;
        if (work->awaited)
            pthread_cond_broadcast(&loop->work_done);
        else
            free(work);
    }
    bool lacks_memory = loop->lacks_memory;
    pthread_mutex_unlock(&loop->lock);
    if (lacks_memory)
        loop->on_no_memory(loop->owner);
}

/* libevent calls exit() if it finds no descriptors for its signal pipe, so they are tried for first. */
static bool descriptors_suffice(void)
{
    int trial[BASE_DESCRIPTORS];
    size_t made = 0;
    while (made < BASE_DESCRIPTORS && (trial[made] = descriptor_event()) >= 0)
        made++;
    for (size_t i = 0; i < made; i++)
        descriptor_close(trial[i]);
    return made == BASE_DESCRIPTORS;
}

/* Only one thread touches the loop, and the environment has no say in how it runs. */
static struct event_base *make_base(void)
{
    struct event_config *config = event_config_new();
    if (!config)
        return NULL;
    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV |
                                      EVENT_BASE_FLAG_PRECISE_TIMER);
    struct event_base *base = event_base_new_with_config(config);
    event_config_free(config);
    return base;
}

rh_status event_thread_init(struct event_thread *loop, rh_error *why)
{
    pthread_mutex_init(&loop->lock, NULL);
    pthread_cond_init(&loop->work_done, NULL);
    list_init(&loop->work_items);
    loop->wakeup_fd = descriptor_event();
    if (loop->wakeup_fd >= 0 && descriptors_suffice())
        loop->base = make_base();
    if (loop->base)
        loop->wakeup_event =
            event_new(loop->base, loop->wakeup_fd, EV_READ | EV_PERSIST, run_work_items, loop);
    if (!loop->wakeup_event || event_add(loop->wakeup_event, NULL))
        return error_set_errno(why, errno, "cannot make an event loop");
    return RH_OK;
}

static void *run_event_thread(void *argument)
{
    struct event_thread *loop = argument;
    pthread_setname_np(pthread_self(), "railhead");
    event_base_dispatch(loop->base);
    return NULL;
}

rh_status event_thread_start(struct event_thread *loop, rh_error *why)
{
    int number = thread_start(&loop->thread, run_event_thread, loop);
    loop->running = number == 0;
    return number ? error_set_errno(why, number, "cannot start a thread") : RH_OK;
}

static void break_event_thread(void *base)
{
    event_base_loopbreak(base);
}

void event_thread_stop(struct event_thread *loop)
{
    if (!loop->running)
        return;
    event_thread_call(loop, break_event_thread, loop->base);
    pthread_join(loop->thread, NULL);
    loop->running = false;
}

void event_thread_free(struct event_thread *loop)
{
    list_for_each (work, &loop->work_items, struct work, node)
        free(work);
    if (loop->wakeup_event)
        event_free(loop->wakeup_event);
    if (loop->base)
        event_base_free(loop->base);
    descriptor_close(loop->wakeup_fd);
    pthread_cond_destroy(&loop->work_done);
    pthread_mutex_destroy(&loop->lock);
}

static void submit(struct event_thread *loop, struct work *work)
{
    bool awaited = work->awaited;
    pthread_mutex_lock(&loop->lock);
    if (list_empty(&loop->work_items))
        eventfd_write(loop->wakeup_fd, 1);
    list_append(&loop->work_items, &work->node);
    while (awaited && !work->done)
        pthread_cond_wait(&loop->work_done, &loop->lock);
    pthread_mutex_unlock(&loop->lock);
}

bool event_thread_post(struct event_thread *loop, void (*run)(void *argument), const void *argument,
                       size_t size)
{
    struct posted_work *posted = malloc(sizeof *posted + size);
    if (!posted)
        return false;
    posted->work = (struct work){.run = run, .argument = memcpy(posted->argument, argument, size)};
    submit(loop, &posted->work);
    return true;
}

bool event_thread_post_or_fail(struct event_thread *loop, void (*run)(void *argument), const void *argument,
                               size_t size)
{
    if (event_thread_post(loop, run, argument, size))
        return true;
    pthread_mutex_lock(&loop->lock);
    loop->lacks_memory = true;
    eventfd_write(loop->wakeup_fd, 1);
    pthread_mutex_unlock(&loop->lock);
    return false;
}

void event_thread_call(struct event_thread *loop, void (*run)(void *argument), void *argument)
{
    submit(loop, &(struct work){.run = run, .argument = argument, .awaited = true});
}
