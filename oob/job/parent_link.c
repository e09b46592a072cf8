#include "oob/job/state.h"

#include <string.h>

#define HEARTBEAT (2 * SECOND)
#define REJECTION_TIME (100 * MILLISECOND)

enum { UNANSWERED_MAX = 2 };

bool parent_link_may_adopt(const struct oob *oob, uint32_t rank)
{
    const struct parent_link *link = &oob->job->parent_link;
    return (rank > oob->rank || link->rooted) && link->depth + 1 < TREE_DEPTH_MAX &&
           !ranks_include(link->ancestors, link->depth, rank);
}

void parent_link_send_ancestors(struct oob *oob, struct peer *child)
{
    struct parent_link *link = &oob->job->parent_link;
    link->ancestors[link->depth] = oob->rank;
    Wire__Ancestors ancestors = WIRE__ANCESTORS__INIT;
    ancestors.n_ranks = link->depth + 1;
    ancestors.ranks = link->ancestors;
    ancestors.rooted = link->rooted;
    ancestors.fences = oob->job->fence.ended;
    if (child)
        control_send(child, MESSAGE(ANCESTORS, .ancestors = &ancestors));
    else
        tree_send_down(oob, MESSAGE(ANCESTORS, .ancestors = &ancestors), NULL);
}

static void set_ancestors(struct oob *oob, const uint32_t *ranks, size_t depth, bool rooted)
{
    struct parent_link *link = &oob->job->parent_link;
    if (depth == link->depth && rooted == link->rooted &&
        !memcmp(ranks, link->ancestors, depth * sizeof *ranks))
        return;
    memmove(link->ancestors, ranks, depth * sizeof *ranks);
    link->depth = depth;
    link->rooted = rooted;
    parent_link_send_ancestors(oob, NULL);
}

void parent_link_seek(struct oob *oob, struct peer *first)
{
    set_ancestors(oob, oob->job->parent_link.ancestors, 0, false);
    reparent_begin(oob, first);
    leave_progress(oob);
}

static void leave_parent(struct oob *oob)
{
    struct peer *parent = oob->job->parent_link.parent;
    if (!parent)
        return;
    oob->job->parent_link.parent = NULL;
    timer_stop(&oob->job->parent_link.heartbeat);
    control_signal(parent, WIRE__MESSAGE__BODY_DETACH);
    control_need(parent, NEED_PARENT_LINK, false);
}

void parent_link_stop(struct oob *oob)
{
    reparent_end(oob);
    leave_parent(oob);
}

static void attach_to(struct peer *parent, const Wire__Ancestors *ancestors)
{
    struct oob *oob = parent->oob;
    log_debug(oob->log, "attached to %s", peer_name(parent).text);
    oob->job->parent_link.parent = parent;
    oob->job->parent_link.unanswered = 0;
    reparent_end(oob);
    timer_set(&oob->job->parent_link.heartbeat, oob_now(oob) + HEARTBEAT);

    fence_catch_up(parent, ancestors->fences);
    fence_report_again(oob);
    if (membership_called_fence(oob))
        fence_report(oob);
    membership_send_all(parent);
    tree_report(oob);
    oob->job->hooks->parent_changed(oob);
    tree_changed(oob);
}

void parent_link_take_ancestors(struct peer *peer, const Wire__Ancestors *ancestors)
{
    struct oob *oob = peer->oob;
    struct parent_link *link = &oob->job->parent_link;
    if (peer != link->asked && peer != link->parent)
        return;
    if (ancestors->n_ranks && ancestors->n_ranks < TREE_DEPTH_MAX &&
        (peer->rank < oob->rank || ancestors->rooted) &&
        !ranks_include(ancestors->ranks, ancestors->n_ranks, oob->rank)) {
        set_ancestors(oob, ancestors->ranks, ancestors->n_ranks, ancestors->rooted);
        if (peer == link->asked)
            attach_to(peer, ancestors);
    } else if (peer == link->parent) {
        leave_parent(oob);
        parent_link_seek(oob, NULL);
    } else {
        control_signal(peer, WIRE__MESSAGE__BODY_DETACH);
        parent_link_take_reject(peer);
    }
}

void parent_link_take_reject(struct peer *peer)
{
    struct parent_link *link = &peer->oob->job->parent_link;
    if (peer != link->asked)
        return;
    link->asked = NULL;
    peer->member->rejected_until = oob_now(peer->oob) + REJECTION_TIME;
    timer_soon(&link->timer);
}

void parent_link_disconnected(struct peer *peer)
{
    struct oob *oob = peer->oob;
    parent_link_take_reject(peer);
    if (peer != oob->job->parent_link.parent)
        return;
    leave_parent(oob);
    if (oob->failure || oob->said_goodbye)
        return;
    parent_link_seek(oob, membership_status(oob, peer->number) == RH_OK ? peer : NULL);
    oob->job->parent_link.heard = peer->control->heard;
    if (oob_now(oob) - peer->control->heard >= oob->platform->stall_timeout)
        oob->job->parent_link.widen_at = 0; /* after silence, the old parent gets no head start */
}

void parent_link_take_pong(struct peer *peer)
{
    if (peer == peer->oob->job->parent_link.parent)
        peer->oob->job->parent_link.unanswered = 0;
}

/* The kernel watches the parent's host; this watches its process. There is no way around a stopped root, so
 * its children do not wake for it. */
static void beat(void *owner)
{
    struct oob *oob = owner;
    struct parent_link *link = &oob->job->parent_link;
    struct peer *parent = link->parent;
    if (parent->rank == membership_root(oob))
        return;
    if (link->unanswered++ < UNANSWERED_MAX) {
        control_signal(parent, WIRE__MESSAGE__BODY_PING);
        timer_set(&link->heartbeat, oob_now(oob) + HEARTBEAT);
        return;
    }
    log_info(oob->log, "%s does not answer; looking for another parent", peer_name(parent).text);
    leave_parent(oob);
    parent_link_seek(oob, NULL);
    link->avoided = parent;
}

static void review(void *owner)
{
    struct oob *oob = owner;
    if (oob->failure || oob->said_goodbye)
        return;
    if (membership_root(oob) == oob->rank) {
        parent_link_stop(oob);
        set_ancestors(oob, oob->job->parent_link.ancestors, 0, true);
    } else if (oob->job->parent_link.searching) {
        reparent_review(oob);
    }
}

bool parent_link_init(struct oob *oob)
{
    struct parent_link *link = &oob->job->parent_link;
    link->rooted = oob->rank == 0;
    timer_init(&link->timer, &oob->timers, review, oob);
    timer_init(&link->heartbeat, &oob->timers, beat, oob);
    return rankset_init(&link->candidates, oob->size);
}
