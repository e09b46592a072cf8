/* A search tree by name that is also a heap by a hash of each node's address, which keeps it shallow whatever
 * the names are. */
#include "base/containers/treap.h"

#include "base/hash.h"

#include <string.h>

static uint64_t priority(const struct treap_node *node)
{
    return hash_add(0, (uintptr_t)node);
}

static struct treap_node **towards(struct treap_node *from, const char *name)
{
    return strcmp(name, from->name) < 0 ? &from->left : &from->right;
}

void treap_insert(struct treap *set, struct treap_node *node)
{
    struct treap_node **link = &set->root;
    while (*link && priority(*link) > priority(node))
        link = towards(*link, node->name);

    struct treap_node **lesser = &node->left;
    struct treap_node **greater = &node->right;
    for (struct treap_node *rest = *link; rest;) {
        if (strcmp(rest->name, node->name) < 0) {
            *lesser = rest;
            lesser = &rest->right;
            rest = rest->right;
        } else {
            *greater = rest;
            greater = &rest->left;
            rest = rest->left;
        }
    }
    *lesser = NULL;
    *greater = NULL;
    *link = node;
}

void treap_remove(struct treap *set, struct treap_node *node)
{
    struct treap_node **link = &set->root;
    while (*link != node)
        link = towards(*link, node->name);

    struct treap_node *left = node->left;
    struct treap_node *right = node->right;
    while (left && right) {
        if (priority(left) > priority(right)) {
            *link = left;
            link = &left->right;
            left = left->right;
        } else {
            *link = right;
            link = &right->left;
            right = right->left;
        }
    }
    *link = left ? left : right;
}

/* The first node whose name compares to `name` with at least this result. */
static struct treap_node *first_with(const struct treap *set, const char *name, int least)
{
    struct treap_node *found = NULL;
    for (struct treap_node *node = set->root; node;) {
        if (strcmp(node->name, name) < least) {
            node = node->right;
        } else {
            found = node;
            node = node->left;
        }
    }
    return found;
}

struct treap_node *treap_from(const struct treap *set, const char *name)
{
    return first_with(set, name, 0);
}

struct treap_node *treap_after(const struct treap *set, const char *name)
{
    return first_with(set, name, 1);
}

struct treap_node *treap_find(const struct treap *set, const char *name)
{
    struct treap_node *node = treap_from(set, name);
    return node && !strcmp(node->name, name) ? node : NULL;
}
