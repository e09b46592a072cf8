#include "oob/interface_monitor.h"

#include "oob/status/state.h"

#include <stdlib.h>

#define SETTLING_TIME (100 * MILLISECOND) /* a change comes in several steps */
#define POLL_PERIOD (2 * SECOND)

enum { NOTICES_PER_TURN = 64 };

/* A connection from an address that is gone would fail only after seconds of silence. Meanwhile its next
 * owner might refuse the peer's calls, which passes for this process's death. */
static void update_peer(struct peer *peer)
{
    const struct established *record = list_first(&peer->control->established, struct established, node);
    if (record && record->local.length && !interfaces_find(&peer->oob->interfaces, &record->local))
        control_drop(peer, 0);
    peer->oob->peers->hooks->addresses_changed(peer);
    if (peer->final_status == RH_OK &&
        (peer->connection || peer->rails->wanted || !list_empty(&peer->rails->established)))
        flows_send_card(peer);
}

static void adopt_change(struct oob *oob)
{
    log_info(oob->log, "this host's addresses have changed");
    listening_update(oob);
    if (local_card_make(oob, NULL) != RH_OK) {
        oob_out_of_memory(oob);
        return;
    }
    list_for_each (peer, &oob->peers->all, struct peer, node)
        update_peer(peer);
}

static void review(void *owner)
{
    struct oob *oob = owner;
    if (oob->failure)
        return;
    struct interfaces listed;
    int error = oob->platform->calls->interfaces(oob->platform, &listed);
    if (error || !oob->monitor->socket)
        timer_set(&oob->monitor->timer, oob_now(oob) + POLL_PERIOD);
    if (error)
        return;
    interfaces_choose(&listed, oob->settings);
    bool changed = !interfaces_equal(&listed, &oob->interfaces);
    free(oob->interfaces.items);
    oob->interfaces = listed;
    if (changed)
        adopt_change(oob);
}

/* What the notices say does not matter, and so neither does losing some. */
static void on_ready(void *owner)
{
    struct oob *oob = owner;
    uint8_t byte;
    for (int turn = 0; turn < NOTICES_PER_TURN; turn++)
        if (oob->platform->calls->read(oob->monitor->socket, &byte, 1) <= 0)
            break;
    timer_hasten(&oob->monitor->timer, oob_now(oob) + SETTLING_TIME);
}

void monitor_start(struct oob *oob)
{
    struct monitor *monitor = oob->monitor;
    const struct platform_calls *calls = oob->platform->calls;
    timer_init(&monitor->timer, &oob->timers, review, oob);
    if (oob->job_info->local || !listening_may_be_public(oob))
        return;
    if (!calls->watch_interfaces(oob->platform, &monitor->socket)) {
        monitor->socket->ready = on_ready;
        monitor->socket->owner = oob;
        if (calls->watch(monitor->socket, SOCKET_READABLE))
            monitor_stop(oob);
    }
    /* Meeting the others may have taken long, and something may have changed before the watch began. */
    timer_set(&monitor->timer, oob_now(oob) + (monitor->socket ? SETTLING_TIME : POLL_PERIOD));
}

void monitor_stop(struct oob *oob)
{
    if (oob->monitor->socket)
        oob->platform->calls->close(oob->monitor->socket);
    oob->monitor->socket = NULL;
}
