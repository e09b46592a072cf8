#include "dataplane/expel.h"

#include "dataplane/rail/tx.h"
#include "dataplane/rx.h"
#include "dataplane/team/transfer.h"

static const nanos TELLING_TIME = SECOND;

void expel_begin(struct endpoint *endpoint)
{
    if (endpoint->team.expelling_since)
        return;
    endpoint->team.expelling_since = endpoint->dp->now;
    tx_urgent(endpoint, &(struct frame){.kind = FRAME_EXPEL, .flags = FRAME_ACK_NOW});
    endpoint_arm_timer(endpoint);
}

/* The peer would stumble over a single copy that has been recalled, and never get to the frames behind it. */
static bool lends_memory(const struct rail *rail)
{
    list_for_each (buffer, &rail->kept, struct tx_buffer, node)
        if (buffer->by_reference)
            return true;
    return false;
}

/* What a proxy has taken may still be lost. */
static bool is_in_its_host(const struct endpoint *endpoint)
{
    struct rail *primary = endpoint->rails.primary;
    if (!primary || primary->state != RAIL_WORKING)
        return false;
    return !rail_holds_order(primary) ||
           (!primary->cursor && !primary->reserved.start && !primary->link->path.proxied &&
            !lends_memory(primary) && primary->link->kind->health(primary->link).idle);
}

static void check_left_out(struct endpoint *endpoint)
{
    endpoint->team.left_out = team_transfer_is_pending(endpoint);
    if (endpoint->team.left_out && endpoint->health.unresponsive)
        endpoint_fail(endpoint, RH_PEER_ABORTED, "was left out of a team, and does not answer");
}

nanos expel_check(struct endpoint *endpoint)
{
    if (endpoint->team.left_out)
        check_left_out(endpoint);
    if (!endpoint->team.expelling_since || endpoint_is_over(endpoint))
        return NEVER;
    endpoint->team.knows_of_expulsion = is_in_its_host(endpoint);
    if (!endpoint->team.knows_of_expulsion &&
        endpoint->dp->now - endpoint->team.expelling_since < TELLING_TIME)
        return HEALTH_TICK;
    list_for_each (rail, &endpoint->rails.all, struct rail, node)
        rx_drain(rail);
    endpoint_fail(endpoint, RH_PEER_ABORTED, "was expelled");
    return NEVER;
}
