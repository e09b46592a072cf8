
#include "oob/dial/state.h"

#include <stdlib.h>

#define FIRST_RAIL_PAUSE (4 * SECOND) /* ten times what it takes to notice a stall beside another rail */
#define CONTROL_PAUSE SECOND          /* a head start for the other paths */

enum { DOUBLINGS_MAX = 4, FUTILE_STALLS = 3 };

/* A run of stalls on one path. */
struct stall {
    struct list node;
    struct device_pair devices;
    unsigned count;
    nanos began;
    nanos barred_until;
    bool futile;
};

static bool is_control(const struct dial *dial)
{
    return dial->purpose == WIRE__PURPOSE__CONTROL;
}

static struct stall *find(const struct dial *dial, struct device_pair devices)
{
    list_for_each (stall, &dial->stalls, struct stall, node)
        if (stall->devices.local == devices.local && stall->devices.remote == devices.remote)
            return stall;
    return NULL;
}

/* A connection that comes only after an outage, or that works for a while, ends the run. */
static bool continues(const struct stall *stall, const struct established *record, const struct oob *oob)
{
    nanos stall_timeout = oob->platform->stall_timeout;
    return record->since < stall->barred_until + stall_timeout &&
           oob_now(oob) < record->since + stall_timeout + SECOND;
}

static void judge_control(struct peer *peer, struct stall *stall, nanos now)
{
    struct oob *oob = peer->oob;
    nanos allowed = oob->settings->timeouts.peer;
    if (stall->count == 2)
        log_warn(oob->log, "control messages do not reach %s: " STALL_WORDS, peer_name(peer).text);
    stall->futile = stall->count >= FUTILE_STALLS && now - stall->began >= allowed;
    if (stall->count > 1)
        stall->barred_until =
            now + (stall->futile ? 2 * allowed + 2 * oob->platform->stall_timeout : CONTROL_PAUSE);
}

static void add(struct dial *dial, const struct established *record)
{
    struct oob *oob = dial->peer->oob;
    struct stall *stall = find(dial, record->devices);
    if (!stall && (stall = oob_allocate(oob, sizeof *stall)))
        list_append(&dial->stalls, &stall->node);
    if (!stall)
        return;
    nanos now = oob_now(oob);
    if (!stall->count || !continues(stall, record, oob))
        *stall = (struct stall){stall->node, record->devices, .began = now - oob->platform->stall_timeout};
    stall->count++;
    stall->barred_until = now;
    if (is_control(dial))
        judge_control(dial->peer, stall, now);
    else if (stall->count > 1)
        stall->barred_until += FIRST_RAIL_PAUSE << MIN(stall->count - 2, DOUBLINGS_MAX);
}

void stalls_note(struct dial *dial, uint64_t id)
{
    list_for_each (record, &dial->established, struct established, node)
        if (record->id == id)
            add(dial, record);
}

nanos stalls_futile_for(const struct dial *dial)
{
    list_for_each (stall, &dial->stalls, struct stall, node)
        if (stall->futile && oob_now(dial->peer->oob) < stall->barred_until)
            return oob_now(dial->peer->oob) - stall->began;
    return 0;
}

bool stalls_bar(const struct dial *dial, struct device_pair devices)
{
    const struct stall *stall = find(dial, devices);
    bool may_have_other = is_control(dial) || !list_empty(&dial->established);
    return (stall && may_have_other && oob_now(dial->peer->oob) < stall->barred_until) ||
           stalls_futile_for(dial);
}

nanos stalls_review(struct dial *dial, nanos now)
{
    nanos next = NEVER;
    list_for_each (stall, &dial->stalls, struct stall, node)
        if (now < stall->barred_until)
            next = MIN(next, stall->barred_until);
    return next;
}

void stalls_free(struct dial *dial)
{
    for (struct stall *stall; (stall = list_pop(&dial->stalls, struct stall, node));)
        free(stall);
}
