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

struct posted_errand {
    struct errand errand;
    max_align_t argument[];
};

static void run_errands(evutil_socket_t bell, short what, void *argument)
{
    (void)what;
    struct loop *loop = argument;
    eventfd_t rings;
    eventfd_read(bell, &rings);
    pthread_mutex_lock(&loop->lock);
    for (struct errand *errand; (errand = list_pop(&loop->errands, struct errand, node));) {
        pthread_mutex_unlock(&loop->lock);
        errand->run(errand->argument);
        pthread_mutex_lock(&loop->lock);
        errand->done = true;
        if (errand->awaited)
            pthread_cond_broadcast(&loop->errand_done);
        else
            free(errand);
    }
    bool starved = loop->starved;
    pthread_mutex_unlock(&loop->lock);
    if (starved)
        loop->starve(loop->owner);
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

rh_status loop_init(struct loop *loop, rh_error *why)
{
    pthread_mutex_init(&loop->lock, NULL);
    pthread_cond_init(&loop->errand_done, NULL);
    list_init(&loop->errands);
    loop->bell = descriptor_event();
    if (loop->bell >= 0 && descriptors_suffice())
        loop->base = make_base();
    if (loop->base)
        loop->bell_event = event_new(loop->base, loop->bell, EV_READ | EV_PERSIST, run_errands, loop);
    if (!loop->bell_event || event_add(loop->bell_event, NULL))
        return error_set_errno(why, errno, "cannot make an event loop");
    return RH_OK;
}

static void *run_loop(void *argument)
{
    struct loop *loop = argument;
    pthread_setname_np(pthread_self(), "railhead");
    event_base_dispatch(loop->base);
    return NULL;
}

rh_status loop_start(struct loop *loop, rh_error *why)
{
    int number = thread_start(&loop->thread, run_loop, loop);
    loop->running = number == 0;
    return number ? error_set_errno(why, number, "cannot start a thread") : RH_OK;
}

static void break_loop(void *base)
{
    event_base_loopbreak(base);
}

void loop_stop(struct loop *loop)
{
    if (!loop->running)
        return;
    loop_call(loop, break_loop, loop->base);
    pthread_join(loop->thread, NULL);
    loop->running = false;
}

void loop_free(struct loop *loop)
{
    list_for_each (errand, &loop->errands, struct errand, node)
        free(errand);
    if (loop->bell_event)
        event_free(loop->bell_event);
    if (loop->base)
        event_base_free(loop->base);
    descriptor_close(loop->bell);
    pthread_cond_destroy(&loop->errand_done);
    pthread_mutex_destroy(&loop->lock);
}

static void submit(struct loop *loop, struct errand *errand)
{
    bool awaited = errand->awaited;
    pthread_mutex_lock(&loop->lock);
    if (list_empty(&loop->errands))
        eventfd_write(loop->bell, 1);
    list_append(&loop->errands, &errand->node);
    while (awaited && !errand->done)
        pthread_cond_wait(&loop->errand_done, &loop->lock);
    pthread_mutex_unlock(&loop->lock);
}

bool loop_post(struct loop *loop, void (*run)(void *argument), const void *argument, size_t size)
{
    struct posted_errand *posted = malloc(sizeof *posted + size);
    if (!posted)
        return false;
    posted->errand = (struct errand){.run = run, .argument = memcpy(posted->argument, argument, size)};
    submit(loop, &posted->errand);
    return true;
}

bool loop_insist(struct loop *loop, void (*run)(void *argument), const void *argument, size_t size)
{
    if (loop_post(loop, run, argument, size))
        return true;
    pthread_mutex_lock(&loop->lock);
    loop->starved = true;
    eventfd_write(loop->bell, 1);
    pthread_mutex_unlock(&loop->lock);
    return false;
}

void loop_call(struct loop *loop, void (*run)(void *argument), void *argument)
{
    submit(loop, &(struct errand){.run = run, .argument = argument, .awaited = true});
}
