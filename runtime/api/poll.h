/* What rh_poll() has told to whom. A thread looks at its own state and then polls, so its poll must end at
 * once if anything has happened since its last one, even if another thread has seen that meanwhile. Guarded
 * by the context's lock. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

struct wait;

enum { POLLS_REMEMBERED = 32 };

struct polls {
    uint64_t event_seq;

    /* The latest threads to have heard exactly that. One that is forgotten merely polls once too often. */
    pthread_t heard[POLLS_REMEMBERED];
    size_t count;
};

/* Whether this is the wait of an rh_poll(). */
bool poll_owns(const struct wait *wait);
