/* The work that other calls leave for later, and the order in which the layers do it. */
#include "base/error.h"
#include "dataplane/close.h"
#include "dataplane/rail/rail_set.h"
#include "dataplane/rail/recovery.h"
#include "dataplane/rail/tx.h"
#include "dataplane/rma/flush.h"
#include "dataplane/rma/mapped.h"
#include "dataplane/rx.h"
#include "dataplane/tag/send.h"

static void close_broken_rails(struct endpoint *endpoint)
{
    list_for_each (rail, &endpoint->rails.all, struct rail, node) {
        /* What the link still holds may say why it closed: a goodbye, or a release. */
        if (rail->write_error && rail->state == RAIL_WORKING) {
            rx_drain(rail);
            rail_break(rail, errno_text(rail->write_error));
        }
        if (rail->state == RAIL_BROKEN && !endpoint_is_over(endpoint)) {
            recovery_close_broken(rail);
            rx_abandon(rail);
        }
    }
    recovery_progress(endpoint);
}

static void read_back(struct endpoint *endpoint)
{
    struct rail *rail = list_first(&endpoint->rails.all, struct rail, node);
    if (!rail || rail->traffic.bytes_sent == rail->traffic.bytes_received)
        return;
    rx_read(rail);
    if (rail->blocked)
        dataplane_writable(rail->link);
    endpoint_schedule(endpoint);
}

static NOINLINE void endpoint_progress(struct endpoint *endpoint)
{
    if (endpoint_is_self(endpoint))
        read_back(endpoint);
    if (!endpoint_is_over(endpoint))
        close_broken_rails(endpoint);
    if (endpoint->dp->leaving)
        close_continue(endpoint);
    if (endpoint_is_over(endpoint)) {
        close_endpoint(endpoint);
        return;
    }
    send_drain_backlog(endpoint);
    tx_choose_primary(endpoint);
    if (!endpoint->rails.wanted && endpoint_has_output(endpoint))
        endpoint_want_rails(endpoint, 0);
    if (endpoint->rails.tx_due)
        tx_write(endpoint);
}

void dataplane_readable(struct link *link)
{
    rx_read(link->rail);
}

void dataplane_writable(struct link *link)
{
    link->rail->blocked = false;
    tx_schedule(link->rail->endpoint);
}

void dataplane_shared(struct link *link, int fd)
{
    mapped_add(link->rail->endpoint, fd);
}

static void write_corked(struct dataplane *dp)
{
    for (struct endpoint *endpoint;
         (endpoint = list_first(&dp->rails.corked, struct endpoint, rails.in_corked));)
        tx_write(endpoint);
}

/* Other members wait for what a team sends, so none of it stays corked. */
static NOINLINE void run_teams(struct dataplane *dp)
{
    dp->team.due = false;
    dp->rails.round++;
    dp->callbacks.run_teams(dp->callbacks.user);
    write_corked(dp);
}

void dataplane_run_deferred(struct dataplane *dp)
{
    while (dataplane_has_deferred(dp)) {
        struct endpoint *endpoint = list_pop(&dp->scheduled, struct endpoint, in_scheduled);
        if (endpoint)
            endpoint_progress(endpoint);
        else
            run_teams(dp);
    }
}

void dataplane_uncork(struct dataplane *dp)
{
    dp->rails.round++;
    dataplane_run_deferred(dp); /* first, so that what it adds, such as a flush, shares the write */
    write_corked(dp);
    dataplane_run_deferred(dp);
}

struct request *dataplane_flush(struct dataplane *dp, rh_peer peer)
{
    dataplane_run_deferred(dp);
    return flush_start(dp, peer);
}
