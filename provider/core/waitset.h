/* A thread sleeps on a wait set until there may be progress to make. It is an epoll set of the descriptors of
 * the domain's endpoints, and of an eventfd that another thread signals when it completes something. The set
 * is made on first use, because a context whose descriptor is in use is a little slower.
 *
 * The caller holds the domain's lock, except for waitset_sleep(). Errors are negative. */
#pragma once

#include "core/provider.h"

#include <rdma/fi_eq.h>
#include <sys/queue.h>

struct domain;
struct ep;

struct waitset {
    LIST_ENTRY(waitset) node;
    struct domain *domain;
    enum fi_wait_obj kind; /* This is FI_WAIT_FD or FI_WAIT_NONE. */
    int epoll;             /* It is -1 until it is needed. */
    int wakeup_fd;
    bool armed; /* A thread may be sleeping, and wakeup_fd is not signalled yet. */
};

bool waitset_offers(enum fi_wait_obj kind);
struct waitset waitset_make(struct domain *domain, enum fi_wait_obj kind);
void waitset_close(struct waitset *waitset);

/* Arming comes between the last look at what is awaited and the sleep. */
int waitset_arm(struct waitset *waitset);
void waitset_wake(struct waitset *waitset);

/* A negative timeout gives a deadline that never comes. */
int64_t waitset_deadline(int timeout_ms);
bool waitset_has_passed(int64_t deadline);
int waitset_sleep(struct waitset *waitset, int64_t deadline);

/* Answers FI_GETWAIT and FI_GETWAITOBJ. */
int waitset_control(struct waitset *waitset, int command, void *argument);

/* These are called when an endpoint joins or leaves the domain. */
int waitset_watch_ep(struct ep *ep);
void waitset_unwatch_ep(struct ep *ep);
