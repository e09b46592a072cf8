#include "oob/job/state.h"

#include <stdlib.h>

/* Goodbyes go down in batches, or a whole job that leaves would send each rank a message for every other. */
#define BATCH_TIME (50 * MILLISECOND)

rh_status membership_status(const struct oob *oob, rh_peer rank)
{
    if (!rankset_has(&oob->job->membership.gone, rank))
        return RH_OK;
    return rankset_has(&oob->job->membership.by_reason[EXIT_REASON_LEFT], rank) ? RH_PEER_LEFT : RH_PEER_LOST;
}

uint32_t membership_root(const struct oob *oob)
{
    return rankset_next_absent(&oob->job->membership.gone, 0);
}

const struct rankset *membership_called_fence(const struct oob *oob)
{
    return oob->job->membership.fence == oob->job->fence.ended + 1 ? &oob->job->membership.called : NULL;
}

/* A rank calls a fence only after the last has been decided, so only the latest matters. */
static void note_called(struct membership_state *membership, uint64_t fence, const struct rankset *ranks)
{
    if (fence > membership->fence)
        rankset_clear(&membership->called);
    membership->fence = MAX(membership->fence, fence);
    if (fence == membership->fence)
        rankset_unite(&membership->called, ranks);
}

static void note_own_call(struct oob *oob)
{
    if (!oob->leaving || !oob->job->fence.entered)
        return;
    rankset_clear(&oob->job->scratch);
    rankset_add(&oob->job->scratch, oob->rank);
    note_called(&oob->job->membership, oob->job->fence.ended + 1, &oob->job->scratch);
    rankset_add(&oob->job->membership.for_parent, oob->rank);
}

static ProtobufCBinaryData pack_exits(struct oob *oob, const struct rankset *ranks, enum exit_reason reason)
{
    rankset_copy(&oob->job->scratch, ranks);
    rankset_intersect(&oob->job->scratch, &oob->job->membership.by_reason[reason]);
    return oob_pack_ranks(oob, &oob->job->scratch);
}

/* To one peer, or with NULL to all children. */
static void send_ranks(struct oob *oob, const struct rankset *ranks, struct peer *peer)
{
    if (rankset_empty(ranks))
        return;
    Wire__Membership membership = WIRE__MEMBERSHIP__INIT;
    membership.left = pack_exits(oob, ranks, EXIT_REASON_LEFT);
    membership.died = pack_exits(oob, ranks, EXIT_REASON_DIED);
    membership.cut_off = pack_exits(oob, ranks, EXIT_REASON_CUT_OFF);
    membership.expelled = pack_exits(oob, ranks, EXIT_REASON_EXPELLED);
    membership.fence = oob->job->membership.fence;
    membership.called = oob_pack_ranks(oob, &oob->job->membership.called);
    if (peer)
        control_send(peer, MESSAGE(MEMBERSHIP, .membership = &membership));
    else
        tree_send_down(oob, MESSAGE(MEMBERSHIP, .membership = &membership), NULL);
    free(membership.left.data);
    free(membership.died.data);
    free(membership.cut_off.data);
    free(membership.expelled.data);
    free(membership.called.data);
}

void membership_send_all(struct peer *peer)
{
    if (peer->connection)
        send_ranks(peer->oob, &peer->oob->job->membership.gone, peer);
}

/* A goodbye may end a fence, so the values that the rank brought to it go first. */
void membership_send_up(struct oob *oob)
{
    note_own_call(oob);
    if (oob->job->parent_link.parent && membership_called_fence(oob) &&
        !rankset_empty(&oob->job->membership.for_parent))
        fence_report(oob);
    if (oob->job->parent_link.parent)
        send_ranks(oob, &oob->job->membership.for_parent, oob->job->parent_link.parent);
    rankset_clear(&oob->job->membership.for_parent);
}

void membership_send_down(struct oob *oob)
{
    send_ranks(oob, &oob->job->membership.for_children, NULL);
    rankset_clear(&oob->job->membership.for_children);
    oob->job->membership.children_due = NEVER;
}

static void review(void *owner)
{
    struct oob *oob = owner;
    tree_changed(oob);
    membership_send_up(oob);
    if (oob_now(oob) >= oob->job->membership.children_due)
        membership_send_down(oob);
    timer_hasten(&oob->job->membership.timer, oob->job->membership.children_due);
}

static void describe(struct oob *oob, uint32_t rank, enum exit_reason reason, rh_error *why)
{
    static const char *const words[] = {
        [EXIT_REASON_LEFT] = "has left the job",
        [EXIT_REASON_DIED] = "is lost: it ended without leaving the job",
        [EXIT_REASON_CUT_OFF] = "is lost: the job found no path to it within timeouts.peer",
        [EXIT_REASON_EXPELLED] = "is lost: a team has expelled it",
    };
    error_set(why, reason == EXIT_REASON_LEFT ? RH_PEER_LEFT : RH_PEER_LOST, "%s: %s %s", oob->label,
              peer_label(oob, rank).text, words[reason]);
    struct peer *peer = peer_find(oob, rank);
    if (peer && reason == EXIT_REASON_CUT_OFF)
        dial_explain(peer->rails->wanted ? peer->rails : peer->control, why);
}

static void note(struct oob *oob, uint32_t rank, enum exit_reason reason)
{
    rankset_add(&oob->job->membership.by_reason[reason], rank);
    rankset_add(&oob->job->membership.gone, rank);
}

void membership_drop_peer(struct oob *oob, rh_peer rank, const rh_error *why)
{
    struct peer *peer = peer_find(oob, rank);
    if (!peer) {
        peer_report_unused(oob, rank, why);
        return;
    }
    peer_stop_routing(peer, why);
    control_need(peer, peer->needs, false);
    control_drop(peer, 0);
    dial_stop(peer->control);
}

void membership_record(struct oob *oob, uint32_t rank, enum exit_reason reason, const struct peer *source)
{
    struct membership_state *membership = &oob->job->membership;
    if (rankset_has(&membership->gone, rank) || oob->failure)
        return;
    if (rank == oob->rank) {
        if (reason == EXIT_REASON_LEFT && oob->leaving)
            leave_granted(oob);
        else
            oob_fail_because(oob, RH_PEER_LOST,
                             reason == EXIT_REASON_EXPELLED
                                 ? "a team has expelled this process, and the job has gone on without it"
                                 : "the job could not reach this process, and has gone on without it");
        return;
    }
    note(oob, rank, reason);
    if (!source || source != oob->job->parent_link.parent)
        rankset_add(&membership->for_parent, rank);
    rankset_add(&membership->for_children, rank);
    membership->children_due =
        MIN(membership->children_due, reason == EXIT_REASON_LEFT ? oob_now(oob) + BATCH_TIME : 0);
    timer_soon(&membership->timer);
    if (reason == EXIT_REASON_LEFT)
        leave_others_go(oob);

    /* The rank itself is told last of all, which for one that asked to leave is the answer. */
    struct peer *peer = peer_find(oob, rank);
    if (!peer && oob->leaving)
        return;
    if (peer && peer->connection) {
        if (peer->member->child)
            membership_send_up(oob);
        membership_send_all(peer);
    }
    rh_error why;
    describe(oob, rank, reason, &why);
    if (reason == EXIT_REASON_DIED)
        peer_report_death(oob, rank);
    membership_drop_peer(oob, rank, &why);
}

void membership_declare(struct oob *oob, uint32_t rank, enum exit_reason reason)
{
    if (rankset_has(&oob->job->membership.gone, rank))
        return;
    rh_error why;
    describe(oob, rank, reason, &why);
    log_info(oob->log, "%s", why.message);
    membership_record(oob, rank, reason, NULL);
}

void oob_expel(struct oob *oob, rh_peer number)
{
    if (oob->joined && !oob_is_open(oob) && !oob->leaving && number < oob->size)
        membership_declare(oob, (uint32_t)number, EXIT_REASON_EXPELLED);
}

void membership_say_goodbye(struct oob *oob)
{
    note_own_call(oob);
    fence_hand_on(oob);
    note(oob, oob->rank, EXIT_REASON_LEFT);
    list_for_each (peer, &oob->peers->all, struct peer, node)
        if (!peer->session)
            membership_send_all(peer);
}

static void take_exits(struct peer *source, struct rankset *ranks, ProtobufCBinaryData packed,
                       enum exit_reason reason)
{
    unpack_ranks(ranks, packed);
    rankset_subtract(ranks, &source->oob->job->membership.gone);
    rankset_for_each (rank, ranks)
        membership_record(source->oob, rank, reason, source);
}

void membership_take(struct peer *peer, const Wire__Membership *membership)
{
    struct oob *oob = peer->oob;
    struct rankset ranks;
    if (!rankset_init(&ranks, oob->size)) {
        oob_out_of_memory(oob);
        return;
    }
    unpack_ranks(&ranks, membership->called);
    note_called(&oob->job->membership, membership->fence, &ranks);
    take_exits(peer, &ranks, membership->died, EXIT_REASON_DIED);
    take_exits(peer, &ranks, membership->cut_off, EXIT_REASON_CUT_OFF);
    take_exits(peer, &ranks, membership->expelled, EXIT_REASON_EXPELLED);
    take_exits(peer, &ranks, membership->left, EXIT_REASON_LEFT);
    rankset_free(&ranks);
}

bool membership_init(struct oob *oob)
{
    struct membership_state *membership = &oob->job->membership;
    membership->children_due = NEVER;
    timer_init(&membership->timer, &oob->timers, review, oob);
    for (int reason = 0; reason < EXIT_REASONS; reason++)
        if (!rankset_init(&membership->by_reason[reason], oob->size))
            return false;
    return rankset_init(&membership->gone, oob->size) && rankset_init(&membership->for_parent, oob->size) &&
           rankset_init(&membership->for_children, oob->size) && rankset_init(&membership->called, oob->size);
}
