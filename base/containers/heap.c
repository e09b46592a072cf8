#include "base/containers/heap.h"

#include <stdbool.h>
#include <stddef.h>

/* Each is the root of a tree, or NULL. */
static struct heap_node *meld(struct heap_node *one, struct heap_node *other)
{
    if (!one || !other)
        return one ? one : other;
    bool is_less = one->key != other->key ? one->key < other->key : one->serial < other->serial;
    struct heap_node *root = is_less ? one : other;
    struct heap_node *child = is_less ? other : one;
    child->previous = root;
    child->sibling = root->child;
    if (root->child)
        root->child->previous = child;
    root->child = child;
    return root;
}

/* Melds them in pairs from the first on, and then the pairs from the last back. */
static struct heap_node *meld_siblings(struct heap_node *next)
{
    struct heap_node *pairs = NULL;
    while (next) {
        struct heap_node *one = next;
        struct heap_node *other = one->sibling;
        next = other ? other->sibling : NULL;
        struct heap_node *pair = meld(one, other);
        pair->sibling = pairs;
        pairs = pair;
    }
    struct heap_node *root = NULL;
    for (; pairs; pairs = next) {
        next = pairs->sibling;
        root = meld(root, pairs);
    }
    return root;
}

void heap_insert(struct heap *heap, struct heap_node *node, int64_t key)
{
    *node = (struct heap_node){.key = key, .serial = heap->inserted++};
    heap->first = meld(heap->first, node);
}

void heap_remove(struct heap *heap, struct heap_node *node)
{
    if (node == heap->first) {
        heap->first = NULL;
    } else {
        *(node->previous->child == node ? &node->previous->child : &node->previous->sibling) = node->sibling;
        if (node->sibling)
            node->sibling->previous = node->previous;
    }
    heap->first = meld(heap->first, meld_siblings(node->child));
}
