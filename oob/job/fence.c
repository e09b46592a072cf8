#include "oob/state.h"

#include <stdlib.h>

/* A quick fence costs one message up and one down each edge. A slow one also says whom it waits for. */
#define PARTIAL_AFTER (300 * MILLISECOND)

void fence_report(struct oob *oob)
{
    struct fence *fence = &oob->fence;
    Wire__Arrival arrival = WIRE__ARRIVAL__INIT;
    arrival.fence = fence->ended + 1;
    arrival.ranks = oob_pack_ranks(oob, &fence->arrived);
    arrival.values = values_take_unsent(oob, &arrival.n_values);
    if (!oob->failure)
        control_send(oob->uplink.parent, MESSAGE(ARRIVAL, .arrival = &arrival));
    free(arrival.ranks.data);
    free(arrival.values);
    rankset_copy(&fence->reported, &fence->arrived);
}

void fence_hand_on(struct oob *oob)
{
    if (!news_called_fence(oob))
        return;
    Wire__Arrival arrival = WIRE__ARRIVAL__INIT;
    arrival.fence = oob->fence.ended + 1;
    values_unsend(oob);
    arrival.values = values_take_unsent(oob, &arrival.n_values);
    list_for_each (peer, &oob->peers.all, struct peer, node)
        if (!peer->association && peer != oob->uplink.parent && !oob->failure)
            control_send(peer, MESSAGE(ARRIVAL, .arrival = &arrival));
    free(arrival.values);
}

static ProtobufCBinaryData pack_lost(struct oob *oob)
{
    rankset_copy(&oob->scratch, &oob->news.gone);
    rankset_subtract(&oob->scratch, &oob->news.by_fate[FATE_LEFT]);
    rankset_subtract(&oob->scratch, &oob->fence.left);
    rankset_unite(&oob->scratch, &oob->fence.lost);
    return oob_pack_ranks(oob, &oob->scratch);
}

static ProtobufCBinaryData pack_left(struct oob *oob)
{
    rankset_copy(&oob->scratch, &oob->news.by_fate[FATE_LEFT]);
    if (news_called_fence(oob))
        rankset_subtract(&oob->scratch, news_called_fence(oob));
    rankset_subtract(&oob->scratch, &oob->fence.lost);
    rankset_unite(&oob->scratch, &oob->fence.left);
    return oob_pack_ranks(oob, &oob->scratch);
}

static void decide(struct oob *oob)
{
    Wire__Outcome outcome = WIRE__OUTCOME__INIT;
    outcome.fence = oob->fence.ended + 1;
    outcome.lost = pack_lost(oob);
    outcome.left = pack_left(oob);
    values_unsend(oob);
    outcome.values = values_take_unsent(oob, &outcome.n_values);
    if (!oob->failure)
        fence_take_outcome(oob, NULL, &outcome);
    free(outcome.lost.data);
    free(outcome.left.data);
    free(outcome.values);
}

/* Those that this rank waits for: all ranks at the root, and elsewhere those below it. */
static void find_awaited(const struct oob *oob, struct rankset *awaited)
{
    if (news_root(oob) == oob->rank) {
        rankset_copy(awaited, &oob->news.gone);
        rankset_invert(awaited);
    } else {
        rankset_copy(awaited, &oob->tree.below);
    }
    rankset_subtract(awaited, &oob->fence.arrived);
}

static void count_arrivals(struct oob *oob)
{
    struct rankset *arrived = &oob->fence.arrived;
    rankset_clear(arrived);
    list_for_each (child, &oob->tree.children, struct child, node)
        rankset_unite(arrived, &child->arrived);
    if (oob->fence.entered)
        rankset_add(arrived, oob->rank);
}

static bool partial_is_due(struct oob *oob)
{
    struct fence *fence = &oob->fence;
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
    struct fence *fence = &oob->fence;
    if (!join_done(oob) || leave_is_final(oob))
        return;
    count_arrivals(oob);
    find_awaited(oob, &oob->scratch);
    bool complete = rankset_empty(&oob->scratch);
    if (news_root(oob) == oob->rank) {
        if (complete)
            decide(oob);
        else if (!rankset_empty(&fence->arrived) && partial_is_due(oob))
            tree_announce_waiting(oob, fence->ended + 1, &oob->scratch, NULL);
    } else if (oob->uplink.parent && !rankset_equal(&fence->arrived, &fence->reported)) {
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
    oob->fence.entered = true;
    if (oob_is_open(oob)) {
        rh_error why;
        error_set(&why, RH_INVALID,
                  "%s: a job with `membership: open` has no fence, since it waits for nobody", oob->label);
        fence_fail(oob, &why);
        return;
    }
    values_offer_own(oob);
    timer_soon(&oob->fence.timer);
}

void fence_fail(struct oob *oob, const rh_error *why)
{
    if (!oob->fence.entered)
        return;
    oob->fence.entered = false;
    oob->callbacks.fenced(oob->callbacks.user, why);
}

void fence_take_arrival(struct peer *peer, const Wire__Arrival *arrival)
{
    struct oob *oob = peer->oob;
    if (!join_done(oob) || arrival->fence != oob->fence.ended + 1)
        return;
    if (peer->child)
        unpack_ranks(&peer->child->arrived, arrival->ranks);
    values_store(oob, arrival->values, arrival->n_values, true);
    timer_soon(&oob->fence.timer);
}

static void begin_next(struct oob *oob)
{
    struct fence *fence = &oob->fence;
    fence->ended++;
    fence->partial_due = NEVER;
    rankset_clear(&fence->arrived);
    rankset_clear(&fence->reported);
    list_for_each (child, &oob->tree.children, struct child, node)
        rankset_clear(&child->arrived);
    values_end_fence(oob);
}

/* Adds to `known` those that the last outcome did not have yet, and counts them as missed. */
static void note_missed(struct oob *oob, struct rankset *known, ProtobufCBinaryData packed)
{
    unpack_ranks(&oob->scratch, packed);
    rankset_subtract(&oob->scratch, known);
    rankset_unite(known, &oob->scratch);
    rankset_unite(&oob->fence.missed, &oob->scratch);
}

static void describe_missed(const struct oob *oob, rh_error *why)
{
    const struct fence *fence = &oob->fence;
    error_set(why, rankset_within(&fence->missed, &fence->left) ? RH_PEER_LEFT : RH_PEER_LOST,
              "%s: the fence ended without ", oob->label);
    rankset_describe(&fence->missed, why);
    rankset_for_each (rank, &fence->missed)
        error_append(why, "\n  %s %s", peer_label(oob, rank).text,
                     rankset_has(&fence->left, rank) ? "left the job without calling it" : "is lost");
}

static void conclude(struct oob *oob, const Wire__Outcome *outcome)
{
    struct fence *fence = &oob->fence;
    rankset_clear(&fence->missed);
    note_missed(oob, &fence->lost, outcome->lost);
    note_missed(oob, &fence->left, outcome->left);

    rh_error why;
    error_clear(&why);
    if (!rankset_empty(&fence->missed))
        describe_missed(oob, &why);
    rankset_for_each (rank, &fence->missed)
        news_record(oob, rank, rankset_has(&fence->left, rank) ? FATE_LEFT : FATE_DIED, NULL);
    fence_fail(oob, &why);
}

void fence_take_outcome(struct oob *oob, struct peer *source, Wire__Outcome *outcome)
{
    struct fence *fence = &oob->fence;
    if (outcome->fence != fence->ended + 1 || !join_done(oob))
        return;
    blob_release(fence->outcome);
    fence->outcome = blob_pack(&MESSAGE(OUTCOME, .outcome = outcome)->base);
    if (!fence->outcome) {
        oob_out_of_memory(oob);
        return;
    }
    if (outcome->lost.len || outcome->left.len)
        news_send_down(oob);
    list_for_each (child, &oob->tree.children, struct child, node)
        if (child->peer != source)
            control_send_packed(child->peer, fence->outcome);
    if (oob->uplink.parent && oob->uplink.parent != source)
        control_send_packed(oob->uplink.parent, fence->outcome);
    if (oob->failure)
        return;
    if (source)
        values_store(oob, outcome->values, outcome->n_values, false);
    begin_next(oob);
    conclude(oob, outcome);
}

void fence_catch_up(struct peer *peer, uint64_t ended)
{
    if (ended < peer->oob->fence.ended)
        control_send_packed(peer, peer->oob->fence.outcome);
}

void fence_report_again(struct oob *oob)
{
    rankset_clear(&oob->fence.reported);
    values_unsend(oob);
    timer_soon(&oob->fence.timer);
}

void oob_explain_fence(const struct oob *oob, rh_error *why)
{
    struct rankset awaited;
    bool root = news_root(oob) == oob->rank;
    if (!join_done(oob)) {
        error_append(why, "waiting for the job to start");
    } else if ((root || !tree_explain_waiting(oob, oob->fence.ended + 1, why)) &&
               rankset_init(&awaited, oob->size)) {
        find_awaited(oob, &awaited);
        if (rankset_empty(&awaited))
            error_append(why, "waiting for word from %s", peer_label(oob, news_root(oob)).text);
        else
            tree_describe_waiting(&awaited, NULL, why);
        rankset_free(&awaited);
    }
}

bool fence_init(struct oob *oob)
{
    struct fence *fence = &oob->fence;
    fence->partial_due = NEVER;
    timer_init(&fence->timer, &oob->timers, review, oob);
    return rankset_init(&fence->lost, oob->size) && rankset_init(&fence->left, oob->size) &&
           rankset_init(&fence->missed, oob->size) && rankset_init(&fence->arrived, oob->size) &&
           rankset_init(&fence->reported, oob->size);
}

void fence_free(struct oob *oob)
{
    blob_release(oob->fence.outcome);
    rankset_free(&oob->fence.lost);
    rankset_free(&oob->fence.left);
    rankset_free(&oob->fence.missed);
    rankset_free(&oob->fence.arrived);
    rankset_free(&oob->fence.reported);
}
