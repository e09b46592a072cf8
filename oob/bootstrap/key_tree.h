/* How a job's key gets to every rank through a channel that others can read.
 *
 * The ranks form a binary tree. Each has a secret: rank 0's is the job's key, and any other's is what it and
 * its parent derive from each other's public keys. Each rank publishes its own secret wrapped under each
 * child's. A rank then unwraps its parent's secret, with that its grandparent's, and so on up to the key.
 *
 * If rank 0 wrapped the key for everybody, its work would grow with the job, and an all-gather's bytes with
 * the square of that. */
#pragma once

#include "base/tls/key_exchange.h"

enum { KEY_TREE_RADIX = 2, KEY_TREE_SECRET_BYTES = SHARED_SECRET_BYTES };

/* What one rank publishes: AES key wraps (RFC 3394), each 8 bytes longer than its secret. */
struct key_tree_branch {
    uint8_t wraps[KEY_TREE_RADIX][KEY_TREE_SECRET_BYTES + 8];
};

static inline int key_tree_parent(int rank)
{
    return (rank - 1) / KEY_TREE_RADIX;
}

static inline int key_tree_first_child(int rank)
{
    return rank * KEY_TREE_RADIX + 1;
}

/* False if memory ran out. */
bool key_tree_wrap(struct key_tree_branch *branch, int child,
                   const uint8_t childs_secret[KEY_TREE_SECRET_BYTES],
                   const uint8_t own_secret[KEY_TREE_SECRET_BYTES]);

/* Replaces a child's secret with its parent's. False if the branch was not made for that secret. */
bool key_tree_unwrap(const struct key_tree_branch *branch, int child, uint8_t secret[KEY_TREE_SECRET_BYTES]);
