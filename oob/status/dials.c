
#include "oob/status/state.h"

static bool lacks_rail(const struct peer *peer)
{
    return peer->rails->wanted && list_empty(&peer->rails->established);
}

/* Once the job has started, its ranks can do without a control connection of their own: the tree relays. */
static bool lacks_control(const struct peer *peer)
{
    return peer->control->wanted && !peer->connection && (peer->session || !peer->oob->joined);
}

static nanos dialled_since(const struct peer *peer)
{
    if (lacks_rail(peer))
        return peer->handover->request.began;
    return lacks_control(peer) ? peer->control->bare_since : NEVER;
}

static size_t find_oldest(const struct oob *oob, const struct peer *oldest[DIALS_MOST])
{
    size_t count = 0;
    list_for_each (peer, &oob->peers->all, struct peer, node) {
        nanos since = dialled_since(peer);
        if (since == NEVER || (count == DIALS_MOST && dialled_since(oldest[count - 1]) <= since))
            continue;
        size_t at = count < DIALS_MOST ? count++ : count - 1;
        for (; at > 0 && dialled_since(oldest[at - 1]) > since; at--)
            oldest[at] = oldest[at - 1];
        oldest[at] = peer;
    }
    return count;
}

void dials_report(const struct oob *oob, struct dials *dials, Status__Report *report)
{
    const struct peer *oldest[DIALS_MOST];
    report->dials = dials->list;
    report->n_dials = find_oldest(oob, oldest);
    for (size_t i = 0; i < report->n_dials; i++) {
        const struct peer *peer = oldest[i];
        dials->names[i] = peer_name(peer);
        dials->attempts[i] = (rh_error){0};
        dial_explain(lacks_rail(peer) && peer->card ? peer->rails : peer->control, &dials->attempts[i]);

        Status__Dial *shown = dials->list[i] = &dials->items[i];
        status__dial__init(shown);
        shown->peer = peer->number;
        shown->name = dials->names[i].text;
        shown->age_ms = (uint64_t)(MAX(oob_now(oob) - dialled_since(peer), 0) / MILLISECOND);
        shown->attempts = dials->attempts[i].message;
    }
}

static bool has_tried_everything(const struct dial *dial)
{
    list_for_each (candidate, &dial->candidates, struct candidate, node)
        if (candidate->outcome == OUTCOME_NONE || candidate->outcome == OUTCOME_REACHED)
            return false;
    return !list_empty(&dial->candidates);
}

bool dials_find_no_path(const struct oob *oob, rh_peer number, nanos stall_timeout, rh_error *why)
{
    const struct peer *peer = peer_find(oob, number);
    if (!peer || !lacks_rail(peer) || dial_finds_host(peer->rails) || !has_tried_everything(peer->rails) ||
        oob_now(oob) < MAX(peer->handover->request.began, peer->rails->heard) + stall_timeout)
        return false;
    dial_explain(peer->rails, why);
    return true;
}
