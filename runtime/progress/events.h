/* Events about peers and rails: each is logged, and kept until the application reads it. When too many are
 * unread, the oldest go, and a peer's end goes last. Guarded by the context's lock. */
#pragma once

#include "base/containers/list.h"

#include <railhead.h>

enum { EVENTS_MAX = 1024 };

struct events {
    struct list unread;
    size_t count;
    size_t dropped;
    bool wanted;   /* the application reads them */
    bool unlogged; /* they only repeat a failure that has been reported */
};

void events_add(void *context, rh_event_kind kind, rh_peer peer, rh_status status, const char *message);
void events_free(struct events *events);
