#include "dataplane/tag/match.h"

/* Sorting costs about as much as passing over each message this often. */
enum { PASSES_PER_SORT = 8, PASSED_OVER_LEAST = 256 };

/* All that waits under one masked tag and one source, or one masked tag and RH_ANY_PEER. */
struct match_queue {
    rh_peer peer;
    uint64_t tag;
    struct list entries;
};

_Static_assert(sizeof(struct match_queue) <= MATCH_QUEUE_SIZE, "credit is reckoned with that size");

static bool fits(const struct pattern *pattern, rh_peer peer, uint64_t tag)
{
    return (pattern->peer == peer || pattern->peer == RH_ANY_PEER) && !((pattern->tag ^ tag) & pattern->mask);
}

/* ---- Tables ---- */

static struct match_queue *find_queue(const struct match_table *table, rh_peer peer, uint64_t tag)
{
    struct match_queue *recent = table->recent;
    tag &= table->mask;
    if (recent && recent->peer == peer && recent->tag == tag)
        return recent;
    return map_get(&table->queues, map_key(tag, (uint64_t)peer));
}

static NOINLINE void drop(struct pool *pool, struct match_table *table, struct match_queue *queue)
{
    map_remove(&table->queues, map_key(queue->tag, (uint64_t)queue->peer));
    pool_give(pool, queue, sizeof *queue);
}

static void drop_if_unused(struct pool *pool, struct match_table *table, struct match_queue *queue)
{
    if (queue && queue != table->recent && list_empty(&queue->entries))
        drop(pool, table, queue);
}

static NOINLINE struct match_queue *make_queue(struct pool *pool, struct match_table *table, rh_peer peer,
                                               uint64_t tag)
{
    struct match_queue *queue = pool_take(pool, sizeof *queue);
    if (!queue || !map_put(&table->queues, map_key(tag, (uint64_t)peer), queue)) {
        pool_give(pool, queue, sizeof *queue);
        return NULL;
    }
    *queue = (struct match_queue){.peer = peer, .tag = tag};
    list_init(&queue->entries);
    return queue;
}

/* NULL if memory ran out. */
static struct match_queue *enqueue(struct pool *pool, struct match_table *table, rh_peer peer, uint64_t tag,
                                   struct list *node)
{
    struct match_queue *queue = find_queue(table, peer, tag);
    if (!queue)
        queue = make_queue(pool, table, peer, tag & table->mask);
    if (!queue)
        return NULL;
    list_append(&queue->entries, node);
    struct match_queue *previous = table->recent;
    table->recent = queue;
    drop_if_unused(pool, table, previous);
    return queue;
}

static void dequeue(struct pool *pool, struct match_table *table, struct match_queue *queue,
                    struct list *node)
{
    list_remove(node);
    drop_if_unused(pool, table, queue);
}

/* The entries are left as they are. */
static void free_queues(struct pool *pool, struct match_table *table)
{
    size_t position = 0;
    for (struct match_queue *queue; (queue = map_next(&table->queues, &position));)
        pool_give(pool, queue, sizeof *queue);
    map_free(&table->queues);
    *table = (struct match_table){.mask = table->mask};
}

void matcher_init(struct matcher *matcher, struct pool *pool)
{
    *matcher = (struct matcher){
        .pool = pool, .exact.mask = RH_EXACT_TAG, .held.mask = RH_EXACT_TAG, .is_sorted = true};
    list_init(&matcher->untabled);
    list_init(&matcher->unmatched);
}

void matcher_free(struct matcher *matcher)
{
    free_queues(matcher->pool, &matcher->exact);
    free_queues(matcher->pool, &matcher->held);
    for (size_t i = 0; i < MATCH_MASKS; i++)
        free_queues(matcher->pool, &matcher->masked[i]);
}

/* ---- Posted receives ---- */

static struct match_table *table_for(struct matcher *matcher, uint64_t mask)
{
    if (mask == RH_EXACT_TAG)
        return &matcher->exact;
    size_t vacant = matcher->masked_count;
    for (size_t i = matcher->masked_count; i--;) {
        if (matcher->masked[i].mask == mask)
            return &matcher->masked[i];
        if (!matcher->masked[i].members)
            vacant = i;
    }
    if (vacant == MATCH_MASKS)
        return NULL;
    matcher->masked_count += vacant == matcher->masked_count;
    matcher->masked[vacant].mask = mask;
    return &matcher->masked[vacant];
}

bool matcher_post(struct matcher *matcher, struct posted *posted)
{
    const struct pattern *pattern = &posted->pattern;
    struct match_table *table = table_for(matcher, pattern->mask);
    posted->table = table;
    posted->order = matcher->posts++;
    if (UNLIKELY(!table)) {
        list_append(&matcher->untabled, &posted->node);
        return true;
    }
    posted->queue = enqueue(matcher->pool, table, pattern->peer, pattern->tag, &posted->node);
    if (!posted->queue)
        return false;
    table->members++;
    table->any_source += pattern->peer == RH_ANY_PEER;
    return true;
}

void matcher_unpost(struct matcher *matcher, struct posted *posted)
{
    struct match_table *table = posted->table;
    if (UNLIKELY(!table)) {
        list_remove(&posted->node);
        return;
    }
    dequeue(matcher->pool, table, posted->queue, &posted->node);
    table->members--;
    table->any_source -= posted->pattern.peer == RH_ANY_PEER;
    while (matcher->masked_count && !matcher->masked[matcher->masked_count - 1].members)
        matcher->masked_count--;
}

static struct posted *older(struct posted *one, struct posted *other)
{
    return !one || (other && other->order < one->order) ? other : one;
}

static struct posted *first_posted(const struct match_table *table, rh_peer peer, uint64_t tag)
{
    struct match_queue *queue = find_queue(table, peer, tag);
    return queue ? list_first(&queue->entries, struct posted, node) : NULL;
}

static struct posted *oldest_in(const struct match_table *table, rh_peer peer, uint64_t tag)
{
    struct posted *oldest = table->members > table->any_source ? first_posted(table, peer, tag) : NULL;
    return table->any_source ? older(oldest, first_posted(table, RH_ANY_PEER, tag)) : oldest;
}

struct posted *matcher_find_posted(struct matcher *matcher, rh_peer peer, uint64_t tag)
{
    struct posted *oldest = oldest_in(&matcher->exact, peer, tag);
    for (size_t i = 0; i < matcher->masked_count; i++)
        oldest = older(oldest, oldest_in(&matcher->masked[i], peer, tag));
    list_for_each (posted, &matcher->untabled, struct posted, node) {
        if (oldest && oldest->order < posted->order)
            break;
        if (fits(&posted->pattern, peer, tag))
            return posted;
    }
    return oldest;
}

/* ---- Unmatched messages ---- */

static bool sort_in(struct matcher *matcher, struct unmatched *message)
{
    struct match_table *held = &matcher->held;
    message->by_tag.queue = enqueue(matcher->pool, held, RH_ANY_PEER, message->tag, &message->by_tag.node);
    if (!message->by_tag.queue)
        return false;
    message->by_source.queue =
        enqueue(matcher->pool, held, message->peer, message->tag, &message->by_source.node);
    if (!message->by_source.queue)
        dequeue(matcher->pool, held, message->by_tag.queue, &message->by_tag.node);
    return message->by_source.queue;
}

/* A receive that ignores bits of the table's mask gets a mask that also serves the earlier receives, if there
 * is one. */
static COLD void sort_again(struct matcher *matcher, uint64_t mask)
{
    uint64_t common = matcher->held.mask & mask;
    free_queues(matcher->pool, &matcher->held);
    matcher->held.mask = common && common != matcher->held.mask ? common : mask;
    matcher->passed_over = 0;
    matcher->is_sorted = true;
    list_for_each (message, &matcher->unmatched, struct unmatched, by_age)
        matcher->is_sorted = matcher->is_sorted && sort_in(matcher, message);
    if (!matcher->is_sorted)
        free_queues(matcher->pool, &matcher->held);
}

bool matcher_hold(struct matcher *matcher, struct unmatched *unmatched)
{
    if (matcher->is_sorted && !sort_in(matcher, unmatched))
        return false;
    list_append(&matcher->unmatched, &unmatched->by_age);
    matcher->unmatched_count++;
    return true;
}

void matcher_unhold(struct matcher *matcher, struct unmatched *unmatched)
{
    list_remove(&unmatched->by_age);
    matcher->unmatched_count--;
    if (!matcher->is_sorted)
        return;
    dequeue(matcher->pool, &matcher->held, unmatched->by_tag.queue, &unmatched->by_tag.node);
    dequeue(matcher->pool, &matcher->held, unmatched->by_source.queue, &unmatched->by_source.node);
}

/* `offset` is that of the node by which the messages are in this list. */
static struct unmatched *search(struct matcher *matcher, const struct pattern *pattern,
                                const struct list *messages, size_t offset)
{
    for (struct list *node = messages->next; node != messages; node = node->next, matcher->passed_over++) {
        struct unmatched *message = (struct unmatched *)((char *)node - offset);
        if (fits(pattern, message->peer, message->tag))
            return message;
    }
    return NULL;
}

NOINLINE struct unmatched *matcher_find_unmatched(struct matcher *matcher, const struct pattern *pattern)
{
    if (UNLIKELY(matcher->passed_over > PASSES_PER_SORT * matcher->unmatched_count + PASSED_OVER_LEAST))
        sort_again(matcher, pattern->mask);
    if (!matcher->is_sorted || matcher->held.mask & ~pattern->mask)
        return search(matcher, pattern, &matcher->unmatched, offsetof(struct unmatched, by_age));
    struct match_queue *queue = find_queue(&matcher->held, pattern->peer, pattern->tag);
    size_t offset = pattern->peer == RH_ANY_PEER ? offsetof(struct unmatched, by_tag.node)
                                                 : offsetof(struct unmatched, by_source.node);
    return queue ? search(matcher, pattern, &queue->entries, offset) : NULL;
}
