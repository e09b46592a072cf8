#include "dataplane/tag/match.h"

/* All that waits under one tag and one source, or one tag and RH_ANY_PEER. */
struct match_queue {
    rh_peer peer;
    uint64_t tag;
    struct list posted;
    struct list unmatched;
    size_t members;
};

_Static_assert(sizeof(struct match_queue) <= MATCH_QUEUE_SIZE, "credit is reckoned with that size");

static bool fits(const struct pattern *pattern, rh_peer peer, uint64_t tag)
{
    return (pattern->peer == peer || pattern->peer == RH_ANY_PEER) && !((pattern->tag ^ tag) & pattern->mask);
}

static struct match_queue *find_queue(const struct matcher *matcher, rh_peer peer, uint64_t tag)
{
    struct match_queue *recent = matcher->recent;
    if (recent && recent->peer == peer && recent->tag == tag)
        return recent;
    return map_get(&matcher->queues, map_key(tag, (uint64_t)peer));
}

static NOINLINE void drop(struct matcher *matcher, struct match_queue *queue)
{
    map_remove(&matcher->queues, map_key(queue->tag, (uint64_t)queue->peer));
    pool_give(matcher->pool, queue, sizeof *queue);
}

static void drop_if_unused(struct matcher *matcher, struct match_queue *queue)
{
    if (queue && queue != matcher->recent && !queue->members)
        drop(matcher, queue);
}

static NOINLINE struct match_queue *make_queue(struct matcher *matcher, rh_peer peer, uint64_t tag)
{
    struct match_queue *queue = pool_take(matcher->pool, sizeof *queue);
    if (!queue || !map_put(&matcher->queues, map_key(tag, (uint64_t)peer), queue)) {
        pool_give(matcher->pool, queue, sizeof *queue);
        return NULL;
    }
    *queue = (struct match_queue){.peer = peer, .tag = tag};
    list_init(&queue->posted);
    list_init(&queue->unmatched);
    return queue;
}

static struct match_queue *enter_queue(struct matcher *matcher, rh_peer peer, uint64_t tag)
{
    struct match_queue *queue = find_queue(matcher, peer, tag);
    if (!queue)
        queue = make_queue(matcher, peer, tag);
    if (!queue)
        return NULL;
    queue->members++;
    struct match_queue *previous = matcher->recent;
    matcher->recent = queue;
    drop_if_unused(matcher, previous);
    return queue;
}

static void leave_queue(struct matcher *matcher, struct match_queue *queue)
{
    queue->members--;
    drop_if_unused(matcher, queue);
}

void matcher_init(struct matcher *matcher, struct pool *pool)
{
    *matcher = (struct matcher){.pool = pool};
    list_init(&matcher->masked);
    list_init(&matcher->unmatched);
}

void matcher_free(struct matcher *matcher)
{
    size_t position = 0;
    for (struct match_queue *queue; (queue = map_next(&matcher->queues, &position));)
        pool_give(matcher->pool, queue, sizeof *queue);
    map_free(&matcher->queues);
}

bool matcher_post(struct matcher *matcher, struct posted *posted)
{
    const struct pattern *pattern = &posted->pattern;
    posted->queue = NULL;
    if (pattern->mask == RH_EXACT_TAG) {
        posted->queue = enter_queue(matcher, pattern->peer, pattern->tag);
        if (!posted->queue)
            return false;
    }
    posted->order = matcher->posts++;
    list_append(posted->queue ? &posted->queue->posted : &matcher->masked, &posted->node);
    if (pattern->peer == RH_ANY_PEER) {
        matcher->any_source++;
        matcher->any_source_exact += posted->queue != NULL;
    }
    return true;
}

void matcher_unpost(struct matcher *matcher, struct posted *posted)
{
    list_remove(&posted->node);
    if (posted->pattern.peer == RH_ANY_PEER) {
        matcher->any_source--;
        matcher->any_source_exact -= posted->queue != NULL;
    }
    if (posted->queue)
        leave_queue(matcher, posted->queue);
}

bool matcher_hold(struct matcher *matcher, struct unmatched *unmatched)
{
    struct match_queue *by_tag = enter_queue(matcher, RH_ANY_PEER, unmatched->tag);
    if (!by_tag)
        return false;
    struct match_queue *by_source = enter_queue(matcher, unmatched->peer, unmatched->tag);
    if (!by_source) {
        leave_queue(matcher, by_tag);
        return false;
    }
    unmatched->by_tag.queue = by_tag;
    unmatched->by_source.queue = by_source;
    list_append(&by_tag->unmatched, &unmatched->by_tag.node);
    list_append(&by_source->unmatched, &unmatched->by_source.node);
    list_append(&matcher->unmatched, &unmatched->by_age);
    return true;
}

void matcher_unhold(struct matcher *matcher, struct unmatched *unmatched)
{
    list_remove(&unmatched->by_age);
    list_remove(&unmatched->by_tag.node);
    list_remove(&unmatched->by_source.node);
    leave_queue(matcher, unmatched->by_tag.queue);
    leave_queue(matcher, unmatched->by_source.queue);
}

static struct posted *first_posted(const struct matcher *matcher, rh_peer peer, uint64_t tag)
{
    struct match_queue *queue = find_queue(matcher, peer, tag);
    return queue ? list_first(&queue->posted, struct posted, node) : NULL;
}

struct posted *matcher_find_posted(struct matcher *matcher, rh_peer peer, uint64_t tag)
{
    struct posted *oldest = first_posted(matcher, peer, tag);
    struct posted *any = matcher->any_source_exact ? first_posted(matcher, RH_ANY_PEER, tag) : NULL;
    if (any && (!oldest || any->order < oldest->order))
        oldest = any;
    list_for_each (masked, &matcher->masked, struct posted, node) {
        if (oldest && oldest->order < masked->order)
            break;
        if (fits(&masked->pattern, peer, tag))
            return masked;
    }
    return oldest;
}

struct unmatched *matcher_find_unmatched(struct matcher *matcher, const struct pattern *pattern)
{
    if (list_empty(&matcher->unmatched))
        return NULL;
    if (pattern->mask != RH_EXACT_TAG) {
        list_for_each (unmatched, &matcher->unmatched, struct unmatched, by_age)
            if (fits(pattern, unmatched->peer, unmatched->tag))
                return unmatched;
        return NULL;
    }
    struct match_queue *queue = find_queue(matcher, pattern->peer, pattern->tag);
    if (!queue)
        return NULL;
    if (pattern->peer == RH_ANY_PEER)
        return list_first(&queue->unmatched, struct unmatched, by_tag.node);
    return list_first(&queue->unmatched, struct unmatched, by_source.node);
}
