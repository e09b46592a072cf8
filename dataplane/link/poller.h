/* The data plane's poll set: it watches the links, and tells the data plane which are ready.
 *
 * A link is armed while epoll watches it, and busy-polled while a spinning caller looks at it directly. A
 * socket in an epoll set costs its sender and its receiver a little for every packet, so the few that keep
 * answering become busy-polled. A link in shared memory costs its sender a system call while it is armed, so
 * it becomes busy-polled at its first word. All are armed before anybody sleeps.
 *
 * The driver's lock guards all of it, except for poller_look(), which works on a private copy. */
#pragma once

#include "base/containers/list.h"
#include "dataplane/link/link.h"

#include <poll.h>
#include <stdatomic.h>
#include <sys/epoll.h>

enum { POLLER_POLLED_SOCKETS = 4, POLLER_POLLED_RINGS = 64, POLLER_BATCH = 64, WATCH_WORDS = 2 };

/* A word in shared memory. Its link is ready once it holds anything but `idle_value`. */
struct poll_word {
    const _Atomic uint32_t *word;
    uint32_t idle_value;
};

struct watch;

/* What the poller asks of a link in shared memory, or of a completion queue. Its descriptor is only a
 * doorbell. */
struct watch_calls {
    void (*visit)(struct watch *watch, bool rung); /* tells the data plane, and sets the poll words anew */
    void (*want_doorbell)(struct watch *watch, bool wanted);
    void (*release)(struct watch *watch); /* after poller_remove(), once nobody looks at its poll words */
    void (*refresh)(struct watch *watch); /* optional: brings the poll words up to date, with no lock held */
};

/* A link's place in the poll set. */
struct watch {
    struct link *link;
    int fd;
    const struct watch_calls *calls; /* NULL for a socket */
    struct poll_word words[WATCH_WORDS];

    /* The poller's own. */
    struct list node; /* in the ready list, or among the removed */
    bool wants_room;
    bool polled;
    unsigned streak;   /* times found ready, lately */
    uint64_t armed_at; /* poller.arm_count when a socket's streak began */
};

struct link_events {
    void (*readable)(struct link *link);
    void (*writable)(struct link *link);
    void (*shared)(struct link *link, int fd); /* the peer has passed a file, which stays the link's */
};

struct poller {
    struct link_events events;
    int epoll;
    int wakeup_fd;        /* an eventfd in the set, to wake a sleeper */
    int ready_fd;         /* another, readable while there are `ready_list` */
    struct watch **by_fd; /* events name descriptors, as a link may be gone by the time they are handled */
    size_t capacity;
    size_t count;
    struct list ready_list;
    struct list removed;

    struct watch *sockets[POLLER_POLLED_SOCKETS];
    size_t socket_count;
    struct watch *rings[POLLER_POLLED_RINGS];
    size_t ring_count;

    bool viewed;
    nanos epolled_at;
    nanos epoll_every;
    nanos swept_at;
    uint64_t arm_count;
    uint64_t changes; /* when this moves, a view is out of date */
};

/* What one thread looks at, and what it saw. */
struct poller_view {
    size_t word_count;
    size_t refreshed_count;
    size_t socket_count;
    int event_count;
    int epoll;
    nanos epoll_every;
    nanos epolled_at;
    struct pollfd sockets[POLLER_POLLED_SOCKETS];
    struct poll_word words[WATCH_WORDS * POLLER_POLLED_RINGS];
    struct watch *refreshed[POLLER_POLLED_RINGS];
    struct epoll_event events[POLLER_BATCH];
};

/* Which links may become busy-polled; none, unless the caller will be back soon or the progress thread will
 * take over. */
enum busy_poll { BUSY_POLL_NONE, BUSY_POLL_RINGS, BUSY_POLL_ALL };

rh_status poller_init(struct poller *poller, struct link_events events, rh_error *why);
void poller_free(struct poller *poller);

/* False, with errno set, on failure. */
bool poller_add(struct poller *poller, struct watch *watch);
void poller_remove(struct poller *poller, struct watch *watch);

/* For a socket. */
void poller_want_room(struct poller *poller, struct watch *watch, bool wanted);

/* Has a link visited at the next look, for a readiness that its descriptor does not show. */
void poller_mark_ready(struct poller *poller, struct watch *watch);

/* Leaves every link to epoll. False if one could not go, so that sleeping long is unsafe. */
bool poller_arm_all(struct poller *poller);

/* Wakes whoever sleeps in poller_look(), until poller_rearm(). */
void poller_wake(const struct poller *poller);
void poller_rearm(const struct poller *poller);

/* Whether all that needs a look now are the busy-polled rings. Those can be visited without a view; the
 * second is true if any was ready. */
bool poller_has_only_rings_due(const struct poller *poller, nanos now);
bool poller_visit_rings(struct poller *poller);

/* There is one view at a time, which ends with poller_deliver(). */
void poller_view(struct poller *poller, struct poller_view *view);

/* True if anything is ready. While there are busy-polled links, it asks after the armed ones only every few
 * microseconds, and not at all while `now` stands still. Only an armed view may be given a timeout. */
bool poller_look(struct poller_view *view, nanos now, int timeout_ms);

/* Hands what the view saw to the data plane. */
void poller_deliver(struct poller *poller, const struct poller_view *view, enum busy_poll busy_poll);

static inline bool poller_view_is_in_memory(const struct poller_view *view)
{
    return view->word_count && !view->socket_count;
}
