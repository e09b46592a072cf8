/* A pairing heap whose nodes live inside their items. The first is the one with the least key, and of equal
 * keys the one that was inserted first. All zeros is an empty heap, and there is no lock. */
#pragma once

#include <stdint.h>

struct heap_node {
    struct heap_node *child;
    struct heap_node *sibling;
    struct heap_node *previous; /* the sibling before it, or else its parent */
    int64_t key;
    uint64_t serial;
};

struct heap {
    struct heap_node *first; /* NULL if it is empty */
    uint64_t inserted;
};

void heap_insert(struct heap *heap, struct heap_node *node, int64_t key);
void heap_remove(struct heap *heap, struct heap_node *node);
