#include "oob/dial/state.h"

#include <stdlib.h>

#define STAGGER (25 * MILLISECOND)
#define RACE_TIME SECOND                      /* within which all candidates begin, if there are slots */
#define LAST_RESORT_AFTER (300 * MILLISECOND) /* and the relay; the others get this head start */
#define CONNECT_TIME (1500 * MILLISECOND)     /* room for TCP to send its SYN a second time */
#define SLOT_TIME SECOND                      /* after which an attempt no longer holds up other peers' */

enum { SLOTS_LEAST = 4, SLOTS_MOST = 64, DESCRIPTORS_PER_SLOT = 12 };

void dialling_init(struct oob *oob)
{
    size_t slots = oob->platform->host.descriptor_limit / DESCRIPTORS_PER_SLOT;
    oob->dialling->slots = MIN(MAX(slots, SLOTS_LEAST), SLOTS_MOST);
    list_init(&oob->dialling->queue);
    list_init(&oob->dialling->path_mtus);
    const struct ranking *control = &oob->settings->control;
    for (size_t i = 0; i < control->count; i++)
        oob->dialling->datagrams.transports |= transport_bit((enum control_transport)control->items[i]);
}

void dialling_free(struct oob *oob)
{
    list_for_each (mtu, &oob->dialling->path_mtus, struct path_mtu, node)
        free(mtu);
    demux_free(oob->dialling->datagrams.udp);
    demux_free(oob->dialling->datagrams.ud);
}

/* Otherwise all ranks could fill their tables with calls that none has a descriptor left to accept. */
void dialling_shed(struct oob *oob)
{
    list_for_each (peer, &oob->peers->all, struct peer, node) {
        list_for_each (candidate, &peer->rails->candidates, struct candidate, node) {
            if (candidate->attempt != ATTEMPT_HANDSHAKE || candidate->has_slot)
                continue;
            attempt_abandon(candidate);
            peer->rails->heard = oob_now(oob);
            candidate->due = peer->rails->heard + SLOT_TIME;
            timer_soon(&peer->rails->timer);
            return;
        }
    }
}

struct candidate *dial_committed(const struct dial *dial)
{
    list_for_each (candidate, &dial->candidates, struct candidate, node)
        if (candidate->attempt == ATTEMPT_COMMITTED)
            return candidate;
    return NULL;
}

/* ---- When to try which candidate. Each of these returns when to look again. ---- */

/* A rank that is cut off from its tree does not queue behind its own rails. */
static bool take_slot(struct candidate *candidate)
{
    struct dial *dial = candidate->dial;
    struct dialling *dialling = dial->peer->oob->dialling;
    if (dial->purpose == WIRE__PURPOSE__CONTROL && (dial->peer->needs & (NEED_JOIN | NEED_PARENT_LINK)))
        return true;
    if (!dialling->slots)
        return false;
    dialling->slots--;
    candidate->has_slot = true;
    return true;
}

/* What one pass over a dial's candidates shares. There may be thousands, so they are counted once. */
struct review_pass {
    nanos now;
    size_t candidates;
    bool starved;
};

static nanos review_idle(struct candidate *candidate, struct review_pass *pass)
{
    struct dial *dial = candidate->dial;
    nanos now = pass->now;
    nanos due = MAX(candidate->due, candidate->worked ? 0 : dial->next_start);
    due = MAX(due, transport_order_begin_at(candidate));
    if (candidate->relayed || candidate->last_resort ||
        (candidate->is_detour && candidate->source == SOURCE_OTHERS))
        due = MAX(due, dial->bare_since + LAST_RESORT_AFTER);
    if (now < due)
        return due;
    if (!take_slot(candidate)) {
        pass->starved = true;
        return NEVER;
    }
    dial->next_start = now + MIN(STAGGER, RACE_TIME / (nanos)MAX(pass->candidates, 1));
    attempt_begin(candidate);
    return now + SLOT_TIME;
}

/* A slow commitment gives way, unless it is for a program's own socket. The peer's program may have that one
 * already, and would find it closed. */
static nanos review_ready(struct candidate *candidate, nanos now)
{
    nanos turn = transport_order_commit_at(candidate);
    if (now < turn)
        return turn;
    struct candidate *rival = dial_committed(candidate->dial);
    if (rival && candidate->dial->purpose == WIRE__PURPOSE__SOCKET)
        return NEVER;
    if (rival && now < rival->began + COMMIT_TIME)
        return rival->began + COMMIT_TIME;
    if (rival) {
        attempt_abandon(rival);
        rival->due = now + COMMIT_TIME;
    }
    attempt_commit(candidate);
    return now + COMMIT_TIME;
}

static bool may_share_memory(const struct dial *dial)
{
    list_for_each (record, &dial->established, struct established, node)
        if (record->devices.local == DEVICE_SHM)
            return true;
    const struct candidate *first = list_first(&dial->candidates, struct candidate, node);
    return first->params.unix_domain && first->outcome != OUTCOME_SKIPPED &&
           dial->peer->oob->dialling->shares_memory;
}

/* Shared memory is not raced against TCP: it answers at once, and would gain nothing by a second rail. */
static bool is_useful(struct candidate *candidate)
{
    const struct dial *dial = candidate->dial;
    if (!dial->wanted || candidate->outcome == OUTCOME_SKIPPED)
        return false;
    if (may_share_memory(dial) != (candidate->params.unix_domain != 0))
        return false;
    if (candidate->last_resort && !candidate->worked && !list_empty(&dial->established))
        return false;
    if (candidate->outcome == OUTCOME_RESOLVED)
        return list_empty(&dial->established);
    if (candidate->source == SOURCE_OTHERS && candidate->attempt == ATTEMPT_NONE && !source_settle(candidate))
        return false;
    return dial_has_room(dial, candidate->devices, (uint32_t)dial->peer->oob->settings->network.streams);
}

static nanos review_connecting(struct candidate *candidate, const struct review_pass *pass)
{
    if (pass->now < candidate->began + CONNECT_TIME)
        return candidate->began + CONNECT_TIME;
    attempt_time_out(candidate);

    /* Slots go out in the list's order, so silent addresses must not stay ahead of those that wait for
     * one. */
    if (!candidate->worked && pass->candidates > SLOTS_LEAST && !candidate_is_proven(candidate)) {
        list_remove(&candidate->node);
        list_append(&candidate->dial->candidates, &candidate->node);
    }
    return NEVER;
}

static nanos review_candidate(struct candidate *candidate, struct review_pass *pass)
{
    nanos now = pass->now;
    if (candidate->attempt != ATTEMPT_COMMITTED && !is_useful(candidate)) {
        attempt_abandon(candidate);
        return NEVER;
    }
    if (candidate->attempt == ATTEMPT_NONE)
        return review_idle(candidate, pass);
    if (candidate->attempt == ATTEMPT_READY)
        return review_ready(candidate, now);
    nanos slot_ends = candidate->began + SLOT_TIME;
    if (now >= slot_ends)
        attempt_free_slot(candidate);
    nanos next = candidate->attempt == ATTEMPT_CONNECTING ? review_connecting(candidate, pass)
                                                          : attempt_inspect(candidate, now);
    return now < slot_ends ? MIN(next, slot_ends) : next;
}

static void free_candidates(struct dial *dial)
{
    dial->discovered = false;
    list_for_each (candidate, &dial->candidates, struct candidate, node)
        candidate_free(candidate);
}

static void set_queued(struct dial *dial, bool starved)
{
    struct dialling *dialling = dial->peer->oob->dialling;
    if (starved)
        list_append_once(&dialling->queue, &dial->queued);
    else
        list_remove(&dial->queued);
    struct dial *next = list_first(&dialling->queue, struct dial, queued);
    if (next && dialling->slots)
        timer_soon(&next->timer);
}

static void review(void *owner)
{
    struct dial *dial = owner;
    if (dial->outdated && !dial_committed(dial)) {
        dial->outdated = false;
        if (dial_finds_host(dial))
            dial->heard = oob_now(dial->peer->oob);
        free_candidates(dial);
    }
    if (dial->wanted && list_empty(&dial->candidates))
        candidates_gather(dial);
    nanos now = oob_now(dial->peer->oob);
    struct review_pass pass = {.now = now, .candidates = list_length(&dial->candidates)};
    list_for_each (candidate, &dial->candidates, struct candidate, node) {
        timer_hasten(&dial->timer, review_candidate(candidate, &pass));
        timer_hasten(&dial->timer, source_review(candidate, now));
    }
    timer_hasten(&dial->timer, stalls_review(dial, now));
    if (!dial->wanted && !dial_committed(dial))
        free_candidates(dial);
    set_queued(dial, pass.starved);
}

void dial_init(struct dial *dial, struct peer *peer, Wire__Purpose purpose)
{
    *dial = (struct dial){.peer = peer, .purpose = purpose};
    list_init(&dial->candidates);
    list_init(&dial->established);
    list_init(&dial->stalls);
    list_init(&dial->queued);
    timer_init(&dial->timer, &peer->oob->timers, review, dial);
}

void dial_want(struct dial *dial, bool wanted)
{
    if (wanted == dial->wanted)
        return;
    dial->wanted = wanted;
    dial->bare_since = oob_now(dial->peer->oob);
    timer_soon(&dial->timer);
}

void dial_start_over(struct dial *dial)
{
    free_candidates(dial);
    timer_soon(&dial->timer);
}

void dial_outdate(struct dial *dial)
{
    if (list_empty(&dial->candidates))
        return;
    dial->outdated = true;
    timer_soon(&dial->timer);
}

void dial_stop(struct dial *dial)
{
    dial->wanted = false;
    set_queued(dial, false);
    free_candidates(dial);
    while (!list_empty(&dial->established))
        free(list_pop(&dial->established, struct established, node));
    stalls_free(dial);
    timer_stop(&dial->timer);
}
