/* The context's own thread, which runs the libevent loop, and the work items by which other threads get work
 * done on it. Work items run in the order posted. Posting takes only the loop's own lock. */
#pragma once

#include "base/containers/list.h"

#include <pthread.h>
#include <railhead.h>

struct work {
    struct list node;
    void (*run)(void *argument);
    void *argument;
    bool awaited;
    bool done;
};

struct event_thread {
    struct event_base *base;
    struct event *wakeup_event;
    int wakeup_fd; /* an eventfd */
    pthread_t thread;
    bool running;

    pthread_mutex_t lock;
    pthread_cond_t work_done;
    struct list work_items;

    /* Set by the owner. It runs on the event thread after event_thread_post_or_fail() has found no memory. */
    void (*on_no_memory)(void *owner);
    void *owner;
    bool lacks_memory;
};

/* event_thread_free() follows even a failure. */
rh_status event_thread_init(struct event_thread *loop, rh_error *why);
rh_status event_thread_start(struct event_thread *loop, rh_error *why);
void event_thread_stop(struct event_thread *loop);
void event_thread_free(struct event_thread *loop);

/* Runs a function on the event thread with a copy of `size` bytes at `argument`. False if memory ran out. */
bool event_thread_post(struct event_thread *loop, void (*run)(void *argument), const void *argument,
                       size_t size);

/* The same for a work item whose caller has no way to go on without it. */
bool event_thread_post_or_fail(struct event_thread *loop, void (*run)(void *argument), const void *argument,
                               size_t size);

/* Runs it there and waits for it. The caller is another thread, and does not hold the context's lock. */
void event_thread_call(struct event_thread *loop, void (*run)(void *argument), void *argument);
