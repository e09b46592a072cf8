#include "oob/job/state.h"

#include <stdlib.h>

/* A quick fence costs one message up and one down each edge. A slow one also says whom it waits for. */
#define PARTIAL_AFTER (300 * MILLISECOND)

void fence_report(struct oob *oob)
{
    struct fence *fence = &oob->job->fence;
    Wire__Contribution contribution = WIRE__CONTRIBUTION__INIT;
    contribution.fence = fence->ended + 1;
    contribution.ranks = oob_pack_ranks(oob, &fence->arrived);
    contribution.values = oob->job->hooks->payload.take_unsent(oob, &contribution.n_values);
    if (!oob->failure)
        control_send(oob->job->parent_link.parent, MESSAGE(CONTRIBUTION, .contribution = &contribution));
    free(contribution.ranks.data);
    free(contribution.values);
    rankset_copy(&fence->reported, &fence->arrived);
}

void fence_hand_on(struct oob *oob)
{
    if (!membership_called_fence(oob))
        return;
    Wire__Contribution contribution = WIRE__CONTRIBUTION__INIT;
    contribution.fence = oob->job->fence.ended + 1;
    oob->job->hooks->payload.unsend(oob);
    contribution.values = oob->job->hooks->payload.take_unsent(oob, &contribution.n_values);
    list_for_each (peer, &oob->peers->all, struct peer, node)
        if (!peer->session && peer != oob->job->parent_link.parent && !oob->failure)
            control_send(peer, MESSAGE(CONTRIBUTION, .contribution = &contribution));
    free(contribution.values);
}

static ProtobufCBinaryData pack_lost(struct oob *oob)
{
    rankset_copy(&oob->job->scratch, &oob->job->membership.gone);
    rankset_subtract(&oob->job->scratch, &oob->job->membership.by_reason[EXIT_REASON_LEFT]);
    rankset_subtract(&oob->job->scratch, &oob->job->fence.left);
    rankset_unite(&oob->job->scratch, &oob->job->fence.lost);
    return oob_pack_ranks(oob, &oob->job->scratch);
}

static ProtobufCBinaryData pack_left(struct oob *oob)
{
    rankset_copy(&oob->job->scratch, &oob->job->membership.by_reason[EXIT_REASON_LEFT]);
    if (membership_called_fence(oob))
        rankset_subtract(&oob->job->scratch, membership_called_fence(oob));
    rankset_subtract(&oob->job->scratch, &oob->job->fence.lost);
    rankset_unite(&oob->job->scratch, &oob->job->fence.left);
    return oob_pack_ranks(oob, &oob->job->scratch);
}

static void decide(struct oob *oob)
{
    Wire__Release release = WIRE__RELEASE__INIT;
    release.fence = oob->job->fence.ended + 1;
    release.lost = pack_lost(oob);
    release.left = pack_left(oob);
    oob->job->hooks->payload.unsend(oob);
    release.values = oob->job->hooks->payload.take_unsent(oob, &release.n_values);
    if (!oob->failure)
        fence_take_release(oob, NULL, &release);
    free(release.lost.data);
    free(release.left.data);
    free(release.values);
}

/* Those that this rank waits for: all ranks at the root, and elsewhere those below it. */
static void find_awaited(const struct oob *oob, struct rankset *awaited)
{
    if (membership_root(oob) == oob->rank)
        rankset_complement(awaited, &oob->job->membership.gone);
    else
        rankset_copy(awaited, &oob->job->tree.below);
    rankset_subtract(awaited, &oob->job->fence.arrived);
}

static void count_contributions(struct oob *oob)
{
    struct rankset *arrived = &oob->job->fence.arrived;
    rankset_clear(arrived);
    list_for_each (child, &oob->job->tree.children, struct child, node)
        rankset_unite(arrived, &child->arrived);
    if (oob->job->fence.entered)
        rankset_add(arrived, oob->rank);
}

static bool partial_is_due(struct oob *oob)
{
    struct fence *fence = &oob->job->fence;
    nanos now = oob_now(oob);
    if (fence->partial_due == NEVER)
        fence->partial_due = now + PARTIAL_AFTER;
    bool due = now >= fence->partial_due;
    if (due)
        fence->partial_due = NEVER;
    timer_hasten(&fence->timer, fence->partial_due);
    return due;
}

static void review(void *owner)
{
    struct oob *oob = owner;
    struct fence *fence = &oob->job->fence;
    if (!oob->joined || oob->said_goodbye)
        return;
    count_contributions(oob);
    find_awaited(oob, &oob->job->scratch);
    bool complete = rankset_empty(&oob->job->scratch);
    if (membership_root(oob) == oob->rank) {
        if (complete)
            decide(oob);
        else if (!rankset_empty(&fence->arrived) && partial_is_due(oob))
            tree_announce_waiting(oob, fence->ended + 1, &oob->job->scratch, NULL);
    } else if (oob->job->parent_link.parent && !rankset_equal(&fence->arrived, &fence->reported)) {
        if (complete || partial_is_due(oob))
            fence_report(oob);
    }
}

void oob_fence(struct oob *oob)
{
    if (oob->failure) {
        oob->callbacks.fenced(oob->callbacks.user, oob->failure);
        return;
    }
    oob->job->fence.entered = true;
    if (oob_is_open(oob)) {
        rh_error why;
        error_set(&why, RH_INVALID,
                  "%s: a job with `membership: open` has no fence, since it waits for nobody", oob->label);
        fence_fail(oob, &why);
        return;
    }
    oob->job->hooks->payload.offer_own(oob);
    timer_soon(&oob->job->fence.timer);
}

size_t oob_fence_lost(const struct oob *oob, int *ranks, size_t capacity)
{
    const struct fence *fence = &oob->job->fence;
    size_t count = 0;
    for (uint32_t rank = 0; fence->ended && rank < oob->size; rank++)
        if ((rankset_has(&fence->lost, rank) || rankset_has(&fence->left, rank)) && count++ < capacity)
            ranks[count - 1] = (int)rank;
    return count;
}

void fence_fail(struct oob *oob, const rh_error *why)
{
    if (!oob->job->fence.entered)
        return;
    oob->job->fence.entered = false;
    oob->callbacks.fenced(oob->callbacks.user, why);
}

void fence_take_contribution(struct peer *peer, const Wire__Contribution *contribution)
{
    struct oob *oob = peer->oob;
    if (!oob->joined || contribution->fence != oob->job->fence.ended + 1)
        return;
    if (peer->member->child)
        unpack_ranks(&peer->member->child->arrived, contribution->ranks);
    oob->job->hooks->payload.store(oob, contribution->values, contribution->n_values, true);
    timer_soon(&oob->job->fence.timer);
}

static void begin_next(struct oob *oob)
{
    struct fence *fence = &oob->job->fence;
    fence->ended++;
    fence->partial_due = NEVER;
    rankset_clear(&fence->arrived);
    rankset_clear(&fence->reported);
    list_for_each (child, &oob->job->tree.children, struct child, node)
        rankset_clear(&child->arrived);
    oob->job->hooks->payload.end_fence(oob);
}

/* Adds to `known` those that the last release did not have yet, and counts them as missed. */
static void note_missed(struct oob *oob, struct rankset *known, ProtobufCBinaryData packed)
{
    unpack_ranks(&oob->job->scratch, packed);
    rankset_subtract(&oob->job->scratch, known);
    rankset_unite(known, &oob->job->scratch);
    rankset_unite(&oob->job->fence.missed, &oob->job->scratch);
}

static void describe_missed(const struct oob *oob, rh_error *why)
{
    const struct fence *fence = &oob->job->fence;
    error_set(why, rankset_within(&fence->missed, &fence->left) ? RH_PEER_LEFT : RH_PEER_LOST,
              "%s: the fence ended without ", oob->label);
    rankset_describe(&fence->missed, why);
    rankset_for_each (rank, &fence->missed)
        error_append(why, "\n  %s %s", peer_label(oob, rank).text,
                     rankset_has(&fence->left, rank) ? "left the job without calling it" : "is lost");
}

static void conclude(struct oob *oob, const Wire__Release *release)
{
    struct fence *fence = &oob->job->fence;
    rankset_clear(&fence->missed);
    note_missed(oob, &fence->lost, release->lost);
    note_missed(oob, &fence->left, release->left);

    rh_error why;
    error_clear(&why);
    if (!rankset_empty(&fence->missed))
        describe_missed(oob, &why);
    rankset_for_each (rank, &fence->missed)
        membership_record(oob, rank, rankset_has(&fence->left, rank) ? EXIT_REASON_LEFT : EXIT_REASON_DIED,
                          NULL);
    fence_fail(oob, &why);
}

void fence_take_release(struct oob *oob, struct peer *source, Wire__Release *release)
{
    struct fence *fence = &oob->job->fence;
    if (release->fence != fence->ended + 1 || !oob->joined)
        return;
    blob_release(fence->release);
    fence->release = blob_pack(&MESSAGE(RELEASE, .release = release)->base);
    if (!fence->release) {
        oob_out_of_memory(oob);
        return;
    }
    if (release->lost.len || release->left.len)
        membership_send_down(oob);
    list_for_each (child, &oob->job->tree.children, struct child, node)
        if (child->peer != source)
            control_send_packed(child->peer, fence->release);
    if (oob->job->parent_link.parent && oob->job->parent_link.parent != source)
        control_send_packed(oob->job->parent_link.parent, fence->release);
    if (oob->failure)
        return;
    if (source)
        oob->job->hooks->payload.store(oob, release->values, release->n_values, false);
    begin_next(oob);
    conclude(oob, release);
}

void fence_catch_up(struct peer *peer, uint64_t ended)
{
    if (ended < peer->oob->job->fence.ended)
        control_send_packed(peer, peer->oob->job->fence.release);
}

void fence_report_again(struct oob *oob)
{
    rankset_clear(&oob->job->fence.reported);
    oob->job->hooks->payload.unsend(oob);
    timer_soon(&oob->job->fence.timer);
}

void oob_explain_fence(const struct oob *oob, rh_error *why)
{
    struct rankset awaited;
    bool root = membership_root(oob) == oob->rank;
    if (!oob->joined) {
        error_append(why, "waiting for the job to start");
    } else if ((root || !tree_explain_waiting(oob, oob->job->fence.ended + 1, why)) &&
               rankset_init(&awaited, oob->size)) {
        find_awaited(oob, &awaited);
        if (rankset_empty(&awaited))
            error_append(why, "waiting for word from %s", peer_label(oob, membership_root(oob)).text);
        else
            tree_describe_waiting(&awaited, NULL, why);
        rankset_free(&awaited);
    }
}

bool fence_init(struct oob *oob)
{
    struct fence *fence = &oob->job->fence;
    fence->partial_due = NEVER;
    timer_init(&fence->timer, &oob->timers, review, oob);
    return rankset_init(&fence->lost, oob->size) && rankset_init(&fence->left, oob->size) &&
           rankset_init(&fence->missed, oob->size) && rankset_init(&fence->arrived, oob->size) &&
           rankset_init(&fence->reported, oob->size);
}
