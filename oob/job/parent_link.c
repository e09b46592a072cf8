#include "oob/job/reparent.h"
#include "oob/job/state.h"

#include <string.h>

#define HEARTBEAT (2 * SECOND)
#define REJECTION_TIME (100 * MILLISECOND)

enum { UNANSWERED_MAX = 2 };

static bool in_lineage(const uint32_t *lineage, size_t depth, uint32_t rank)
{
    for (size_t i = 0; i < depth; i++)
        if (lineage[i] == rank)
            return true;
    return false;
}

bool uplink_may_adopt(const struct oob *oob, uint32_t rank)
{
    const struct uplink *uplink = &oob->job->uplink;
    return (rank > oob->rank || uplink->rooted) && uplink->depth + 1 < TREE_DEPTH_MAX &&
           !in_lineage(uplink->lineage, uplink->depth, rank);
}

void uplink_send_lineage(struct oob *oob, struct peer *child)
{
    struct uplink *uplink = &oob->job->uplink;
    uplink->lineage[uplink->depth] = oob->rank;
    Wire__Lineage lineage = WIRE__LINEAGE__INIT;
    lineage.n_ranks = uplink->depth + 1;
    lineage.ranks = uplink->lineage;
    lineage.rooted = uplink->rooted;
    lineage.fences = oob->job->fence.ended;
    if (child)
        control_send(child, MESSAGE(LINEAGE, .lineage = &lineage));
    else
        tree_send_down(oob, MESSAGE(LINEAGE, .lineage = &lineage), NULL);
}

static void set_lineage(struct oob *oob, const uint32_t *ranks, size_t depth, bool rooted)
{
    struct uplink *uplink = &oob->job->uplink;
    if (depth == uplink->depth && rooted == uplink->rooted &&
        !memcmp(ranks, uplink->lineage, depth * sizeof *ranks))
        return;
    memmove(uplink->lineage, ranks, depth * sizeof *ranks);
    uplink->depth = depth;
    uplink->rooted = rooted;
    uplink_send_lineage(oob, NULL);
}

void uplink_seek(struct oob *oob, struct peer *first)
{
    set_lineage(oob, oob->job->uplink.lineage, 0, false);
    search_begin(oob, first);
    leave_progress(oob);
}

static void leave_parent(struct oob *oob)
{
    struct peer *parent = oob->job->uplink.parent;
    if (!parent)
        return;
    oob->job->uplink.parent = NULL;
    timer_stop(&oob->job->uplink.heartbeat);
    control_signal(parent, WIRE__MESSAGE__BODY_DETACH);
    control_need(parent, NEED_UPLINK, false);
}

void uplink_stop(struct oob *oob)
{
    search_end(oob);
    leave_parent(oob);
}

static void attach_to(struct peer *parent, const Wire__Lineage *lineage)
{
    struct oob *oob = parent->oob;
    log_debug(oob->log, "attached to %s", peer_name(parent).text);
    oob->job->uplink.parent = parent;
    oob->job->uplink.unanswered = 0;
    search_end(oob);
    timer_set(&oob->job->uplink.heartbeat, oob_now(oob) + HEARTBEAT);

    fence_catch_up(parent, lineage->fences);
    fence_report_again(oob);
    if (news_called_fence(oob))
        fence_report(oob);
    news_send_all(parent);
    tree_report(oob);
    oob->job->hooks->parent_changed(oob);
    tree_changed(oob);
}

void uplink_take_lineage(struct peer *peer, const Wire__Lineage *lineage)
{
    struct oob *oob = peer->oob;
    struct uplink *uplink = &oob->job->uplink;
    if (peer != uplink->asked && peer != uplink->parent)
        return;
    if (lineage->n_ranks && lineage->n_ranks < TREE_DEPTH_MAX &&
        (peer->rank < oob->rank || lineage->rooted) &&
        !in_lineage(lineage->ranks, lineage->n_ranks, oob->rank)) {
        set_lineage(oob, lineage->ranks, lineage->n_ranks, lineage->rooted);
        if (peer == uplink->asked)
            attach_to(peer, lineage);
    } else if (peer == uplink->parent) {
        leave_parent(oob);
        uplink_seek(oob, NULL);
    } else {
        control_signal(peer, WIRE__MESSAGE__BODY_DETACH);
        uplink_take_reject(peer);
    }
}

void uplink_take_reject(struct peer *peer)
{
    struct uplink *uplink = &peer->oob->job->uplink;
    if (peer != uplink->asked)
        return;
    uplink->asked = NULL;
    peer->member->rejected_until = oob_now(peer->oob) + REJECTION_TIME;
    timer_soon(&uplink->timer);
}

void uplink_disconnected(struct peer *peer)
{
    struct oob *oob = peer->oob;
    uplink_take_reject(peer);
    if (peer != oob->job->uplink.parent)
        return;
    leave_parent(oob);
    if (oob->failure || oob->said_goodbye)
        return;
    uplink_seek(oob, news_status(oob, peer->number) == RH_OK ? peer : NULL);
    oob->job->uplink.heard = peer->control->heard;
    if (oob_now(oob) - peer->control->heard >= oob->platform->patience)
        oob->job->uplink.widen_at = 0; /* after silence, the old parent gets no head start */
}

void uplink_take_pong(struct peer *peer)
{
    if (peer == peer->oob->job->uplink.parent)
        peer->oob->job->uplink.unanswered = 0;
}

/* The kernel watches the parent's host; this watches its process. There is no way around a stopped root, so
 * its children do not wake for it. */
static void beat(void *owner)
{
    struct oob *oob = owner;
    struct uplink *uplink = &oob->job->uplink;
    struct peer *parent = uplink->parent;
    if (parent->rank == news_root(oob))
        return;
    if (uplink->unanswered++ < UNANSWERED_MAX) {
        control_signal(parent, WIRE__MESSAGE__BODY_PING);
        timer_set(&uplink->heartbeat, oob_now(oob) + HEARTBEAT);
        return;
    }
    log_info(oob->log, "%s does not answer; looking for another parent", peer_name(parent).text);
    leave_parent(oob);
    uplink_seek(oob, NULL);
    uplink->avoided = parent;
}

static void review(void *owner)
{
    struct oob *oob = owner;
    if (oob->failure || oob->said_goodbye)
        return;
    if (news_root(oob) == oob->rank) {
        uplink_stop(oob);
        set_lineage(oob, oob->job->uplink.lineage, 0, true);
    } else if (oob->job->uplink.searching) {
        search_review(oob);
    }
}

bool uplink_init(struct oob *oob)
{
    struct uplink *uplink = &oob->job->uplink;
    uplink->rooted = oob->rank == 0;
    timer_init(&uplink->timer, &oob->timers, review, oob);
    timer_init(&uplink->heartbeat, &oob->timers, beat, oob);
    return rankset_init(&uplink->candidates, oob->size);
}

void uplink_free(struct oob *oob)
{
    rankset_free(&oob->job->uplink.candidates);
}
