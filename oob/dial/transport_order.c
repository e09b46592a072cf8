
#include "oob/dial/state.h"

#include <string.h>

#define HEAD_START (250 * MILLISECOND)
#define JOINING_HEAD_START (1500 * MILLISECOND) /* over a discovery attempt, as the peer may be starting */

bool transport_order_allows(const struct peer *peer, enum control_transport transport)
{
    unsigned theirs = peer->card ? card_transports(peer->card) : ~0U;
    return peer->oob->dialling->datagrams.transports & theirs & transport_bit(transport);
}

int transport_order_place(const struct candidate *candidate)
{
    const struct ranking *control = &candidate->dial->peer->oob->settings->control;
    int place = 0;
    while ((size_t)place < control->count && control->items[place] != (int)candidate->transport)
        place++;
    return place;
}

static bool is_better(const struct candidate *other, const struct candidate *candidate)
{
    return other->transport != candidate->transport && other->outcome != OUTCOME_SKIPPED &&
           other->outcome != OUTCOME_RESOLVED && !other->relayed &&
           (other->transport != CONTROL_TCP || !transport_order_discovers(other)) &&
           transport_order_place(other) < transport_order_place(candidate);
}

/* Processes of two jobs need not agree on their settings, so they can always fall back on TCP. */
static bool tcp_may_carry(const struct peer *peer)
{
    return transport_order_allows(peer, CONTROL_TCP) || strcmp(peer->job, peer->oob->job_info->job) != 0;
}

/* Whether the peer may have a queue pair that this process would rather use, and has not heard of. */
static bool may_miss_ib(const struct candidate *candidate)
{
    const struct peer *peer = candidate->dial->peer;
    struct candidate by_ud = {.dial = candidate->dial, .transport = CONTROL_UD};
    return !peer->card && !(peer->given && peer->given->ib.queue_pair) && !candidate->dial->discovered &&
           transport_order_allows(peer, CONTROL_UD) &&
           transport_order_place(&by_ud) < transport_order_place(candidate);
}

bool transport_order_discovers(const struct candidate *candidate)
{
    if (candidate->dial->purpose != WIRE__PURPOSE__CONTROL || candidate->relayed)
        return false;
    return may_miss_ib(candidate) ||
           (candidate->transport == CONTROL_TCP && !tcp_may_carry(candidate->dial->peer));
}

nanos transport_order_begin_at(const struct candidate *candidate)
{
    const struct dial *dial = candidate->dial;
    if (dial->purpose != WIRE__PURPOSE__CONTROL || candidate->relayed || *candidate->host)
        return 0;
    bool in_no_hurry = !dial->peer->oob->joined && !(dial->peer->needs & NEED_PROBE) &&
                       candidate->transport == CONTROL_TCP && !tcp_may_carry(dial->peer);
    enum outcome hopeless = in_no_hurry ? OUTCOME_OTHER_PROCESS : OUTCOME_FAILED;
    list_for_each (other, &dial->candidates, struct candidate, node)
        if (is_better(other, candidate) && other->outcome < hopeless)
            return dial->bare_since + (in_no_hurry ? JOINING_HEAD_START : HEAD_START);
    return 0;
}

nanos transport_order_commit_at(const struct candidate *candidate)
{
    nanos at = 0;
    if (candidate->discovering || candidate->relayed)
        return at;
    list_for_each (other, &candidate->dial->candidates, struct candidate, node) {
        if (!is_better(other, candidate))
            continue;
        if (other->attempt >= ATTEMPT_HANDSHAKE)
            return NEVER;
        if (other->attempt != ATTEMPT_NONE || other->outcome < OUTCOME_FAILED ||
            other->began < candidate->answered)
            at = candidate->answered + HEAD_START;
    }
    return at;
}

/* A process that goes on after a long stop needs a moment to answer datagrams too, before it is judged. */
void transport_order_answered(struct candidate *candidate)
{
    struct dial *dial = candidate->dial;
    const struct oob *oob = dial->peer->oob;
    nanos now = oob_now(oob);
    candidate->answered = now;
    if (candidate->discovering && candidate->outcome < OUTCOME_OTHER_PROCESS &&
        now > candidate->began + ATTEMPT_STALL)
        dial->heard = MAX(dial->heard, MIN(now, now - oob->settings->timeouts.peer + DISCOVERY_PAUSE / 2));
    list_for_each (other, &dial->candidates, struct candidate, node)
        if (is_better(other, candidate))
            other->due = 0;
}
