#include "oob/job/state.h"

#include <stdlib.h>

#define GATHER_TIME (100 * MILLISECOND) /* for the rest of a subtree to attach, while the job starts */

bool ranks_include(const uint32_t *ranks, size_t count, uint32_t rank)
{
    for (size_t i = 0; i < count; i++)
        if (ranks[i] == rank)
            return true;
    return false;
}

uint32_t tree_first_parent(const struct oob *oob, uint32_t rank)
{
    return (rank - 1) / oob->job->tree.radix;
}

/* How many ranks this one has below it in the heap, with itself. */
static uint32_t first_subtree_size(const struct oob *oob)
{
    uint64_t count = 0;
    for (uint64_t first = oob->rank, width = 1; first < oob->size; width *= oob->job->tree.radix) {
        count += MIN(width, oob->size - first);
        first = first * oob->job->tree.radix + 1;
    }
    return (uint32_t)count;
}

struct peer *tree_child_towards(const struct oob *oob, rh_peer rank)
{
    list_for_each (child, &oob->job->tree.children, struct child, node)
        if (rankset_has(&child->below, rank))
            return child->peer;
    return NULL;
}

void tree_send_down(struct oob *oob, const Wire__Message *message, const struct peer *except)
{
    if (list_empty(&oob->job->tree.children))
        return;
    struct blob *packed = blob_pack(&message->base);
    if (!packed)
        oob_out_of_memory(oob);
    list_for_each (child, &oob->job->tree.children, struct child, node)
        if (child->peer != except)
            control_send_packed(child->peer, packed);
    blob_release(packed);
}

/* Membership updates go first, so that a rank which has left is never just missing. */
void tree_report(struct oob *oob)
{
    struct tree *tree = &oob->job->tree;
    membership_send_up(oob);
    Wire__Subtree subtree = WIRE__SUBTREE__INIT;
    subtree.ranks = oob_pack_ranks(oob, &tree->below);
    subtree.silent_ms = (uint32_t)(tree->silence / MILLISECOND);
    control_send(oob->job->parent_link.parent, MESSAGE(SUBTREE, .subtree = &subtree));
    free(subtree.ranks.data);
    rankset_copy(&tree->reported, &tree->below);
    tree->silence = 0;
    timer_stop(&tree->timer);
}

static void review(void *owner)
{
    struct oob *oob = owner;
    if (oob->job->parent_link.parent && !rankset_equal(&oob->job->tree.below, &oob->job->tree.reported))
        tree_report(oob);
}

void tree_changed(struct oob *oob)
{
    struct tree *tree = &oob->job->tree;
    rankset_clear(&tree->below);
    list_for_each (child, &tree->children, struct child, node)
        rankset_unite(&tree->below, &child->below);
    rankset_add(&tree->below, oob->rank);
    rankset_subtract(&tree->below, &oob->job->membership.gone);
    rankset_subtract(&tree->reported, &oob->job->membership.gone);

    bool gathering = !oob->joined && rankset_within(&tree->reported, &tree->below) &&
                     rankset_count(&tree->below) < first_subtree_size(oob);
    timer_hasten(&tree->timer, gathering ? oob_now(oob) + GATHER_TIME : 0);
    registry_progress(oob);
    timer_soon(&oob->job->parent_link.timer);
    timer_soon(&oob->job->failure_detector.timer);
    timer_soon(&oob->job->fence.timer);
    leave_progress(oob);
}

static void child_free(struct child *child)
{
    child->peer->member->child = NULL;
    list_remove(&child->node);
    rankset_free(&child->below);
    rankset_free(&child->arrived);
    free(child);
}

static bool add_child(struct peer *peer)
{
    struct oob *oob = peer->oob;
    if (peer->member->child)
        child_free(peer->member->child);
    struct child *child = oob_allocate(oob, sizeof *child);
    if (!child)
        return false;
    child->peer = peer;
    peer->member->child = child;
    list_insert_after(&oob->job->tree.children, &child->node); /* so the latest claim to a rank wins */
    if (!rankset_init(&child->below, oob->size) || !rankset_init(&child->arrived, oob->size)) {
        child_free(child);
        oob_out_of_memory(oob);
        return false;
    }
    rankset_add(&child->below, peer->rank);
    control_need(peer, NEED_CHILD, true);
    return true;
}

/* A rank that comes from below a child may have left it for being stopped. So nothing that the child has said
 * counts until it says so again. */
static void doubt_former_relay(struct peer *peer)
{
    list_for_each (child, &peer->oob->job->tree.children, struct child, node) {
        if (child->peer == peer || !rankset_has(&child->below, peer->rank))
            continue;
        rankset_clear(&child->below);
        rankset_add(&child->below, child->peer->rank);
        control_signal(child->peer, WIRE__MESSAGE__BODY_RESYNC);
    }
}

void tree_take_resync(struct peer *peer)
{
    if (peer == peer->oob->job->parent_link.parent)
        tree_report(peer->oob);
}

void tree_take_attach(struct peer *peer, const Wire__Attach *attach)
{
    struct oob *oob = peer->oob;
    if (!parent_link_may_adopt(oob, peer->rank) || (attach->joined && !oob->joined)) {
        control_signal(peer, WIRE__MESSAGE__BODY_REJECT);
        return;
    }
    if (!add_child(peer))
        return;
    doubt_former_relay(peer);
    parent_link_send_ancestors(oob, peer);
    if (oob->joined && !attach->joined)
        join_send_table(peer);
    fence_catch_up(peer, attach->fences);
    membership_send_all(peer);
    tree_send_waiting(peer);
    tree_changed(oob);
}

void tree_take_subtree(struct peer *peer, const Wire__Subtree *subtree)
{
    struct oob *oob = peer->oob;
    struct child *child = peer->member->child;
    if (!child)
        return;
    unpack_ranks(&child->below, subtree->ranks);
    rankset_add(&child->below, peer->rank);
    oob->job->tree.silence = MAX(oob->job->tree.silence, subtree->silent_ms * MILLISECOND);
    tree_changed(oob);
}

void tree_remove_child(struct peer *peer, nanos silence)
{
    struct oob *oob = peer->oob;
    if (!peer->member->child)
        return;
    child_free(peer->member->child);
    control_need(peer, NEED_CHILD, false);
    oob->job->tree.silence = MAX(oob->job->tree.silence, silence);
    tree_changed(oob);
}

bool tree_init(struct oob *oob)
{
    struct tree *tree = &oob->job->tree;
    tree->radix = (uint32_t)oob->settings->tree.radix;
    timer_init(&tree->timer, &oob->timers, review, oob);
    if (!rankset_init(&tree->below, oob->size) || !rankset_init(&tree->reported, oob->size))
        return false;
    rankset_add(&tree->below, oob->rank);
    return true;
}

void tree_free(struct oob *oob)
{
    list_for_each (child, &oob->job->tree.children, struct child, node)
        child_free(child);
    rankset_free(&oob->job->tree.below);
    rankset_free(&oob->job->tree.reported);
    wire__waiting__free_unpacked(oob->job->tree.waiting, NULL);
}
