/* A set of items in the order of their names, as strcmp() gives it. The nodes live inside the items, so
 * nothing here allocates. All zeros is an empty set, and there is no lock. */
#pragma once

struct treap_node {
    struct treap_node *left;
    struct treap_node *right;
    const char *name; /* the item's; it does not change while the node is in a set */
};

struct treap {
    struct treap_node *root;
};

/* No other node of the set may have its name. */
void treap_insert(struct treap *set, struct treap_node *node);
void treap_remove(struct treap *set, struct treap_node *node);

/* The node with this name, the first that is not before it, and the first after it. Each may give NULL. */
struct treap_node *treap_find(const struct treap *set, const char *name);
struct treap_node *treap_from(const struct treap *set, const char *name);
struct treap_node *treap_after(const struct treap *set, const char *name);
