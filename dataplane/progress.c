/* The work that other calls leave for later, and the order in which the layers do it. */
#include "base/error.h"
#include "dataplane/close.h"
#include "dataplane/rail/rail_set.h"
#include "dataplane/rail/recovery.h"
#include "dataplane/rail/tx.h"
#include "dataplane/rma/flush.h"
#include "dataplane/rx.h"
#include "dataplane/tag/send.h"

static void close_broken_rails(struct endpoint *endpoint)
{
    list_for_each (rail, &endpoint->rails.all, struct rail, node) {
        /* What the link still holds may say why it closed: a goodbye, or a release. */
        if (rail->write_error && rail->state == RAIL_WORKING) {
            intake_drain(rail);
            rail_break(rail, errno_text(rail->write_error));
        }
        if (rail->state == RAIL_BROKEN && !endpoint_is_over(endpoint)) {
            recovery_close_broken(rail);
            intake_abandon(rail);
        }
    }
    recovery_tend(endpoint);
}

static void read_back(struct endpoint *endpoint)
{
    struct rail *rail = list_first(&endpoint->rails.all, struct rail, node);
    if (!rail || rail->traffic.bytes_sent == rail->traffic.bytes_received)
        return;
    intake_read(rail);
    if (rail->blocked)
        dataplane_writable(rail->link);
    endpoint_stir(endpoint);
}

static APART void endpoint_tend(struct endpoint *endpoint)
{
    if (endpoint_is_self(endpoint))
        read_back(endpoint);
    if (!endpoint_is_over(endpoint))
        close_broken_rails(endpoint);
    if (endpoint->dp->leaving)
        ending_continue_leaving(endpoint);
    if (endpoint_is_over(endpoint)) {
        ending_carry_out(endpoint);
        return;
    }
    send_drain_backlog(endpoint);
    output_elect(endpoint);
    if (!endpoint->rails.wanted && endpoint_has_output(endpoint))
        endpoint_want_rails(endpoint, 0);
    if (endpoint->rails.hurried)
        output_write(endpoint);
}

void dataplane_readable(struct link *link)
{
    intake_read(link->rail);
}

void dataplane_writable(struct link *link)
{
    link->rail->blocked = false;
    output_hurry(link->rail->endpoint);
}

void dataplane_settle(struct dataplane *dp)
{
    for (struct endpoint *endpoint; (endpoint = list_pop(&dp->stirred, struct endpoint, in_stirred));)
        endpoint_tend(endpoint);
}

void dataplane_push(struct dataplane *dp)
{
    dp->rails.round++;
    dataplane_settle(dp); /* first, so that what it adds, such as a flush, shares the write */
    for (struct endpoint *endpoint; (endpoint = list_first(&dp->rails.held, struct endpoint, rails.in_held));)
        output_write(endpoint);
    dataplane_settle(dp);
}

struct request *dataplane_flush(struct dataplane *dp, rh_peer peer)
{
    dataplane_settle(dp);
    return flush_start(dp, peer);
}
