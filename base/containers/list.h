/* A circular, doubly linked list whose nodes live inside their items. The same struct is head and node. A
 * node that is in no list points at itself, so removing it twice is harmless. */
#pragma once

#include "base/compiler.h"

#include <stdbool.h>

struct list {
    struct list *next;
    struct list *previous;
};

static inline void list_init(struct list *list)
{
    list->next = list;
    list->previous = list;
}

/* For a node: whether it is in no list. */
static inline bool list_empty(const struct list *list)
{
    return list->next == list;
}

static inline void list_insert_after(struct list *at, struct list *node)
{
    node->next = at->next;
    node->previous = at;
    at->next->previous = node;
    at->next = node;
}

static inline void list_append(struct list *list, struct list *node)
{
    list_insert_after(list->previous, node);
}

/* Appends a node unless it is in a list already. */
static inline void list_append_once(struct list *list, struct list *node)
{
    if (list_empty(node))
        list_append(list, node);
}

static inline void list_remove(struct list *node)
{
    node->previous->next = node->next;
    node->next->previous = node->previous;
    list_init(node);
}

/* Moves all of `from`, in order, behind the node or head `at`. */
static inline void list_splice_after(struct list *at, struct list *from)
{
    if (list_empty(from))
        return;
    from->previous->next = at->next;
    at->next->previous = from->previous;
    from->next->previous = at;
    at->next = from->next;
    list_init(from);
}

static inline size_t list_length(const struct list *list)
{
    size_t length = 0;
    for (const struct list *node = list->next; node != list; node = node->next)
        length++;
    return length;
}

static inline void *list_item(const struct list *list, struct list *node, size_t offset)
{
    return node == list ? NULL : (char *)node - offset;
}

static inline void *list_take(struct list *list, size_t offset)
{
    struct list *node = list->next;
    if (node == list)
        return NULL;
    list->next = node->next;
    node->next->previous = list;
    list_init(node);
    return (char *)node - offset;
}

/* These give an item, or NULL at the end of the list. */
#define list_first(list, type, member) ((type *)list_item(list, (list)->next, offsetof(type, member)))
#define list_last(list, type, member) ((type *)list_item(list, (list)->previous, offsetof(type, member)))
#define list_next(list, item, type, member)                                                                  \
    ((type *)list_item(list, (item)->member.next, offsetof(type, member)))
#define list_pop(list, type, member) ((type *)list_take(list, offsetof(type, member)))

/* Declares `item`. The body may remove or free that item, but no other. */
#define list_for_each(item, list, type, member)                                                              \
    for (__typeof__(type) *item##_next, *(item) = list_first(list, type, member);                            \
         (item) && (item##_next = list_next(list, item, type, member), true); (item) = item##_next)
