/* This records a dial's established connections, and breaks the tie when two processes call at once. */
#include "oob/dial/state.h"

#include <stdlib.h>
#include <string.h>

/* Paths that share a device share its speed and its failures, so only a better one may join another. */
bool dial_has_room(const struct dial *dial, struct device_pair devices, uint32_t streams)
{
    if (stalls_bar(dial, devices))
        return false;
    if (dial->purpose == WIRE__PURPOSE__CONTROL)
        return list_empty(&dial->established);
    if (dial->purpose == WIRE__PURPOSE__SOCKET)
        return true;
    uint32_t same = 0;
    list_for_each (record, &dial->established, struct established, node) {
        bool local = record->devices.local == devices.local;
        bool remote = record->devices.remote == devices.remote;
        if (local && remote)
            same++;
        else if (((local && devices.local) || (remote && devices.remote)) &&
                 record->devices.priority >= devices.priority)
            return false;
    }
    return same < (devices.local == DEVICE_SHM ? 1 : streams);
}

/* The process whose name sorts first wins a tie, and chooses the even ids. */
static bool sorts_first(const struct dial *dial)
{
    const struct peer *peer = dial->peer;
    int order = strcmp(peer_own_job(peer), peer->job);
    return order ? order < 0 : peer->oob->rank < peer->rank;
}

uint64_t dial_new_id(struct dial *dial)
{
    return 2 * ++dial->peer->oob->dialling->last_id + !sorts_first(dial);
}

void dial_establish(struct dial *dial, uint64_t id, struct device_pair devices)
{
    struct established *record = oob_allocate(dial->peer->oob, sizeof *record);
    if (!record)
        return;
    *record = (struct established){.id = id, .devices = devices, .since = oob_now(dial->peer->oob)};
    list_append(&dial->established, &record->node);
    list_for_each (candidate, &dial->candidates, struct candidate, node)
        if (candidate->outcome == OUTCOME_REFUSED || candidate->outcome == OUTCOME_OTHER_PROCESS)
            candidate->outcome = OUTCOME_FAILED; /* no longer a sign of death */
    timer_soon(&dial->timer);
}

void dial_deliver(struct dial *dial, uint64_t id, struct device_pair devices, struct socket *socket)
{
    struct oob *oob = dial->peer->oob;
    bool dialled = id % 2 != sorts_first(dial);
    if (dial->purpose == WIRE__PURPOSE__CONTROL) {
        list_for_each (record, &dial->established, struct established, node)
            record->local = socket->local;
        struct connection *connection = socket->calls
                                            ? datagram_conn_connection(socket, &oob->connections)
                                            : tcp_connection_new(&oob->timers, socket, &oob->connections);
        control_adopt(dial->peer, connection, dialled);
    } else if (dial->purpose == WIRE__PURPOSE__RAIL) {
        oob->dialling->hooks->rail_connected(dial->peer, id, devices, socket);
    } else {
        dial_forget(dial, id);
        oob->dialling->hooks->socket_connected(dial->peer, socket, dialled);
    }
}

void dial_forget(struct dial *dial, uint64_t id)
{
    dial->bare_since = oob_now(dial->peer->oob);
    list_for_each (record, &dial->established, struct established, node) {
        if (record->id != id)
            continue;
        list_remove(&record->node);
        free(record);
    }
    /* Paths that were not worth another look while this one worked may now be all there is. */
    list_for_each (candidate, &dial->candidates, struct candidate, node) {
        if (candidate->backoff)
            candidate->due = 0;
        candidate->backoff = 0;
    }
    timer_soon(&dial->timer);
}

static bool peer_has(const Wire__Hello *hello, uint64_t id)
{
    for (size_t i = 0; i < hello->n_established; i++)
        if (hello->established[i] == id)
            return true;
    return false;
}

/* A connection that the peer knew of when it spoke, and no longer believed in; or NULL. */
static struct established *find_stale(const struct dial *dial, const Wire__Hello *hello)
{
    list_for_each (record, &dial->established, struct established, node) {
        bool its_own = record->id % 2 == hello->id % 2;
        if ((its_own || record->id <= hello->seen) && !peer_has(hello, record->id))
            return record;
    }
    return NULL;
}

static void forget_stale(struct dial *dial, const Wire__Hello *hello)
{
    if (dial->purpose == WIRE__PURPOSE__CONTROL && find_stale(dial, hello))
        control_drop(dial->peer, 0);
    for (struct established *stale; (stale = find_stale(dial, hello));)
        dial_forget(dial, stale->id);
}

/* Whether an attempt of this side's, whose answer is still out, goes before the peer's. A program's own
 * sockets never tie, since each side has asked for its own. */
static bool wins_tie(struct dial *dial, const Wire__Hello *hello)
{
    struct candidate *own = dial_committed(dial);
    if (!own || dial->purpose == WIRE__PURPOSE__SOCKET)
        return false;
    if (peer_has(hello, own->id))
        return true;
    if (own->id > hello->seen && !sorts_first(dial))
        return false;
    if (own->id > hello->seen && oob_now(dial->peer->oob) < own->began + COMMIT_TIME)
        return true;
    attempt_abandon(own);
    timer_soon(&dial->timer);
    return false;
}

bool dial_admit(struct dial *dial, const Wire__Hello *hello, struct device_pair devices)
{
    if (hello->id <= dial->seen || hello->id % 2 != sorts_first(dial) || wins_tie(dial, hello))
        return false;
    forget_stale(dial, hello);
    uint32_t streams = MAX((uint32_t)dial->peer->oob->settings->network.streams, hello->streams);
    if (!dial_has_room(dial, devices, streams))
        return false;
    dial->seen = hello->id;
    dial_establish(dial, hello->id, devices);
    return true;
}
