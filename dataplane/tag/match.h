/* Matches receives with messages. Each waits in a queue for its tag and source, so an exact tag is matched in
 * constant time however many others wait; only receives with a mask are searched in turn. Entries live inside
 * their owners. */
#pragma once

#include "base/containers/list.h"
#include "base/containers/map.h"
#include "base/containers/pool.h"

#include <railhead.h>

struct pattern {
    rh_peer peer; /* or RH_ANY_PEER */
    uint64_t tag;
    uint64_t mask;
};

struct posted {
    struct list node;
    struct match_queue *queue; /* NULL with a mask */
    uint64_t order;
    struct pattern pattern;
};

struct unmatched {
    struct list by_age;
    struct {
        struct list node;
        struct match_queue *queue;
    } by_source, by_tag;
    rh_peer peer;
    uint64_t tag;
};

enum { MATCH_QUEUE_SIZE = 64 }; /* at most */

struct matcher {
    struct pool *pool;
    struct map queues;
    struct match_queue *recent; /* kept even when empty, since the same tag tends to come again */
    struct list masked;
    struct list unmatched;
    uint64_t posts;
    size_t any_source;       /* posted receives for RH_ANY_PEER */
    size_t any_source_exact; /* those of them without a mask */
};

void matcher_init(struct matcher *matcher, struct pool *pool);
void matcher_free(struct matcher *matcher);

/* These two give false if memory ran out. */
bool matcher_post(struct matcher *matcher, struct posted *posted);
bool matcher_hold(struct matcher *matcher, struct unmatched *unmatched);

void matcher_unpost(struct matcher *matcher, struct posted *posted);
void matcher_unhold(struct matcher *matcher, struct unmatched *unmatched);

/* The oldest match, which stays where it is; or NULL. */
struct posted *matcher_find_posted(struct matcher *matcher, rh_peer peer, uint64_t tag);
struct unmatched *matcher_find_unmatched(struct matcher *matcher, const struct pattern *pattern);
