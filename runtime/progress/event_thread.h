/* The context's own thread, which runs the libevent loop, and the errands by which other threads get work
 * done on it. Errands run in the order posted. Posting takes only the loop's own lock. */
#pragma once

#include "base/containers/list.h"

#include <pthread.h>
#include <railhead.h>

struct errand {
    struct list node;
    void (*run)(void *argument);
    void *argument;
    bool awaited;
    bool done;
};

struct loop {
    struct event_base *base;
    struct event *bell_event;
    int bell; /* an eventfd */
    pthread_t thread;
    bool running;

    pthread_mutex_t lock;
    pthread_cond_t errand_done;
    struct list errands;

    /* Set by the owner. It runs on the loop's thread after loop_insist() has found no memory. */
    void (*starve)(void *owner);
    void *owner;
    bool starved;
};

/* loop_free() follows even a failure. */
rh_status loop_init(struct loop *loop, rh_error *why);
rh_status loop_start(struct loop *loop, rh_error *why);
void loop_stop(struct loop *loop);
void loop_free(struct loop *loop);

/* Runs a function on the loop's thread with a copy of `size` bytes at `argument`. False if memory ran out. */
bool loop_post(struct loop *loop, void (*run)(void *argument), const void *argument, size_t size);

/* The same for an errand whose caller has no way to go on without it. */
bool loop_insist(struct loop *loop, void (*run)(void *argument), const void *argument, size_t size);

/* Runs it there and waits for it. The caller is another thread, and does not hold the context's lock. */
void loop_call(struct loop *loop, void (*run)(void *argument), void *argument);
