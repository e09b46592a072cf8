/* What two processes say first on a socket that the application has supplied: who each is, whom it expects,
 * and the rail's id, which the lower rank chooses. That catches crossed wires and restarts. It proves
 * nothing: who may be at the other end is the application's concern. For the event thread. */
#pragma once

#include "base/clock.h"
#include "base/containers/list.h"

#include <railhead.h>

struct event_base;

struct rail_hello_words {
    uint32_t from;
    uint32_t to;
    uint64_t incarnation;
    uint64_t rail_id;
};

/* The callee owns the descriptor. `theirs` is NULL, and `failure` says why, unless the right rank
 * answered. */
typedef void rail_hello_done_fn(void *owner, int fd, const struct rail_hello_words *ours,
                                const struct rail_hello_words *theirs, const char *failure);

struct rail_hello_setup {
    struct event_base *loop;
    struct list *all; /* which holds it meanwhile */
    int fd;
    struct rail_hello_words ours;
    nanos stall_timeout;
    rail_hello_done_fn *done;
    void *owner;
};

/* `done` comes once, perhaps before this returns. */
void rail_hello_begin(const struct rail_hello_setup *setup);

/* Closes those that are under way, without a word. */
void rail_hello_free_all(struct list *all);
