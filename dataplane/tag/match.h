/* Matches receives with messages, in a time that does not depend on how many others wait. Entries live inside
 * their owners.
 *
 * A table sorts entries into queues by their source and by the bits of their tag that its mask selects.
 * Posted receives have a table for each mask in use, and a message is looked up in all of those. Unmatched
 * messages have one table, so that each costs a fixed amount of memory. Its mask follows the receives: when
 * searches have passed over several times as many messages as there are, the messages are sorted again. */
#pragma once

#include "base/containers/list.h"
#include "base/containers/map.h"
#include "base/containers/pool.h"

#include <railhead.h>

struct pattern {
    rh_peer peer; /* or RH_ANY_PEER */
    uint64_t tag;
    uint64_t mask;
    bool of_team; /* which of the data plane's two matchers it is for */
};

struct posted {
    struct list node;
    struct match_table *table; /* NULL if all were taken by other masks */
    struct match_queue *queue;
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

enum {
    MATCH_QUEUE_SIZE = 48, /* at most */
    MATCH_MASKS = 8,       /* beside RH_EXACT_TAG; receives with further masks are searched in turn */
};

struct match_table {
    uint64_t mask;
    struct map queues;
    struct match_queue *recent; /* kept even when empty, since the same tag tends to come again */
    size_t members;
    size_t any_source; /* receives among them for RH_ANY_PEER */
};

struct matcher {
    struct pool *pool;
    uint64_t posts;
    struct match_table exact;
    struct match_table masked[MATCH_MASKS];
    size_t masked_count; /* tables from here on have no members */
    struct list untabled;

    struct list unmatched; /* oldest first */
    struct match_table held;
    bool is_sorted; /* false if memory ran out while sorting them, so that `held` is empty */
    size_t unmatched_count;
    size_t passed_over; /* by searches, since they were last sorted */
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
