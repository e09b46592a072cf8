/* The data plane's poll set: it watches the links that have a descriptor, and tells the data plane which are
 * ready.
 *
 * A socket in an epoll set costs its sender and its receiver a little for every packet. So while a caller
 * spins, the few links that keep answering become hot: they leave the set and are polled directly. They go
 * back before anybody sleeps on it.
 *
 * The driver's lock guards all of it, except for poller_look(), which works on a private copy. */
#pragma once

#include "dataplane/link/link.h"

#include <poll.h>
#include <sys/epoll.h>

enum { POLLER_HOT = 4, POLLER_BATCH = 64 };

/* A link's place in the poll set. */
struct watch {
    struct link *link;
    int fd;
    bool wants_room;
    bool hot;
    unsigned streak;  /* times found ready by a spinner */
    uint64_t cooling; /* poller.coolings when the streak began */
};

struct poller {
    int epoll;
    int alarm;            /* an eventfd in the set, to wake a sleeper */
    struct watch **by_fd; /* events name descriptors, as a link may be gone by the time they are handled */
    size_t capacity;
    struct watch *hot[POLLER_HOT];
    size_t hot_count;
    uint64_t coolings;
    uint64_t changes; /* when this moves, a view is out of date */
};

/* What one thread looks at, and what it saw. */
struct poller_view {
    struct pollfd hot[POLLER_HOT];
    size_t hot_count;
    int epoll;
    unsigned looks;
    struct epoll_event events[POLLER_BATCH];
    int event_count;
};

rh_status poller_init(struct poller *poller, rh_error *why);
void poller_free(struct poller *poller);

/* False, with errno set, on failure. */
bool poller_add(struct poller *poller, struct watch *watch);
void poller_remove(struct poller *poller, struct watch *watch);
void poller_want_room(struct poller *poller, struct watch *watch, bool wanted);

/* Puts the hot links back into the set. False if one could not go, so that sleeping long is unsafe. */
bool poller_cool(struct poller *poller);

/* Wakes whoever sleeps in poller_look(), until poller_rearm(). */
void poller_wake(const struct poller *poller);
void poller_rearm(const struct poller *poller);

void poller_view(const struct poller *poller, struct poller_view *view);

/* True if anything is ready. Only a cool view may be given a timeout. */
bool poller_look(struct poller_view *view, int timeout_ms);

/* Hands what the view saw to the data plane. */
void poller_deliver(struct poller *poller, const struct poller_view *view, bool may_heat);
