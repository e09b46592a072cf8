/* A rank is doomed if each of its waits can be ended only by a doomed rank. Starting from all that are stuck,
 * those that somebody could still release are struck off, until none is. What remains holds a cycle.
 *
 * A program that polls may also be waiting for a timer or a file, so a cycle through it is only a stall,
 * unless tags that do not match bear it out. */
#include "base/error.h"
#include "cli/status/diagnosis.h"
#include "cli/ui/command.h"

#include <stdlib.h>

enum { LINKS_SHOWN = 8 };

static bool is_stuck(const struct member *member, nanos patience)
{
    if (!member_is_at_a_standstill(member) || member->report->delivering)
        return false;
    for (size_t i = 0; i < member->report->n_waits; i++)
        if (member->report->waits[i]->age_ms < (uint64_t)(patience / MILLISECOND))
            return false;
    return member->report->n_waits > 0;
}

/* A service rightly waits for any peer for as long as no client comes. */
static bool expects_outsiders(const struct picture *picture)
{
    for (uint32_t rank = 0; rank < picture->size; rank++) {
        const Status__Report *report = picture->members[rank].report;
        for (size_t i = 0; report && i < report->n_endpoints; i++)
            if (report->endpoints[i]->peer >= picture->size)
                return true;
    }
    return picture->open || picture->size == 1;
}

/* What holds for all waits of a kind, given the ranks that are still thought doomed. */
struct outlook {
    const struct rankset *doomed;
    uint32_t holding_fence; /* a doomed rank that has not reached it, or the size */
    bool any_may_send;
};

static struct outlook outlook_of(const struct diagnosis *diagnosis, const struct rankset *doomed,
                                 bool outsiders)
{
    const struct picture *picture = diagnosis->picture;
    struct outlook outlook = {doomed, picture->size, outsiders};
    for (uint32_t rank = picture->size; rank-- > 0;) {
        enum state state = member_state(&picture->members[rank]);
        if (!rankset_has(doomed, rank))
            outlook.any_may_send |= state != STATE_LEFT && state != STATE_LOST;
        else if (rankset_has(&diagnosis->tardy, rank))
            outlook.holding_fence = rank;
    }
    return outlook;
}

static bool all_are_doomed(const struct rankset *doomed, const Status__Wait *wait)
{
    for (size_t i = 0; i < wait->n_peers; i++)
        if (!rankset_has(doomed, wait->peers[i]))
            return false;
    return wait->n_peers > 0;
}

/* A doomed rank that holds up this wait, or the size. */
static uint32_t holder_of(const struct outlook *outlook, uint32_t rank, const Status__Wait *wait)
{
    const struct rankset *doomed = outlook->doomed;
    if (wait->aim == STATUS__WAIT__AIM__PEER && rankset_has(doomed, wait->peer))
        return (uint32_t)wait->peer;
    if (wait->aim == STATUS__WAIT__AIM__PEERS && all_are_doomed(doomed, wait))
        return (uint32_t)wait->peers[0];
    if (wait->aim == STATUS__WAIT__AIM__FENCE)
        return outlook->holding_fence;
    if (wait->aim != STATUS__WAIT__AIM__MESSAGE || outlook->any_may_send)
        return doomed->size;
    uint32_t next = rankset_next(doomed, rank + 1);
    return next < doomed->size ? next : rankset_next(doomed, 0);
}

static bool strike_off(const struct picture *picture, const struct outlook *outlook, struct rankset *doomed)
{
    bool struck = false;
    rankset_for_each (rank, doomed) {
        const Status__Report *report = picture->members[rank].report;
        for (size_t i = 0; i < report->n_waits && rankset_has(doomed, rank); i++) {
            if (holder_of(outlook, rank, report->waits[i]) < picture->size)
                continue;
            rankset_remove(doomed, rank);
            struck = true;
        }
    }
    return struck;
}

static const Status__Wait *first_wait(const struct picture *picture, uint32_t rank)
{
    return picture->members[rank].report->waits[0];
}

static const char *link_of(const Status__Wait *wait)
{
    if (wait->aim == STATUS__WAIT__AIM__FENCE)
        return "at the fence for";
    if (wait->aim == STATUS__WAIT__AIM__PEERS)
        return "for one of several peers, such as";
    return wait->aim == STATUS__WAIT__AIM__MESSAGE ? "for any peer, such as" : "for";
}

static void report_cycle(struct diagnosis *diagnosis, const struct outlook *outlook, uint32_t rank,
                         bool certain)
{
    struct remark *finding = diagnosis_add(diagnosis, certain ? "deadlock" : "stall", certain);
    if (!finding)
        return;
    error_append(&finding->text, "rank %u", rank);
    for (unsigned links = 0; !rankset_has(&finding->ranks, rank); links++) {
        const Status__Wait *wait = first_wait(diagnosis->picture, rank);
        rankset_add(&finding->ranks, rank);
        rank = holder_of(outlook, rank, wait);
        if (links == LINKS_SHOWN)
            error_append(&finding->text, ", and so on round");
        if (links < LINKS_SHOWN)
            error_append(&finding->text, "%s waits %s rank %u", links ? ", which" : "", link_of(wait), rank);
    }
    if (!certain)
        error_append(&finding->text, "; a rank that polls may be waiting for something else too");
}

/* Follows the waits from each rank. A walk that meets itself has found a new cycle. */
static void report_cycles(struct diagnosis *diagnosis, const struct outlook *outlook, bool certain)
{
    const struct picture *picture = diagnosis->picture;
    uint32_t *walks = command_allocate(picture->size, sizeof *walks);
    rankset_for_each (start, outlook->doomed) {
        uint32_t rank = start;
        for (; !walks[rank]; rank = holder_of(outlook, rank, first_wait(picture, rank)))
            walks[rank] = start + 1;
        if (walks[rank] == start + 1)
            report_cycle(diagnosis, outlook, rank, certain);
    }
    free(walks);
}

static struct outlook narrow_down(const struct diagnosis *diagnosis, struct rankset *doomed)
{
    bool outsiders = expects_outsiders(diagnosis->picture);
    struct outlook outlook;
    do
        outlook = outlook_of(diagnosis, doomed, outsiders);
    while (strike_off(diagnosis->picture, &outlook, doomed));
    return outlook;
}

static bool has_mismatch(const struct picture *picture, const struct rankset *ranks, nanos patience)
{
    rankset_for_each (rank, ranks) {
        const struct member *member = &picture->members[rank];
        for (size_t i = 0; i < member->report->n_waits; i++)
            if (wait_is_mismatched(member, member->report->waits[i], patience))
                return true;
    }
    return false;
}

static void strike_off_pollers(const struct picture *picture, struct rankset *doomed)
{
    rankset_for_each (rank, doomed) {
        const Status__Report *report = picture->members[rank].report;
        for (size_t i = 0; i < report->n_waits; i++)
            if (report->waits[i]->tentative)
                rankset_remove(doomed, rank);
    }
}

void deadlock_find(struct diagnosis *diagnosis, nanos patience, struct rankset *doomed)
{
    const struct picture *picture = diagnosis->picture;
    struct rankset stalled = picture_no_ranks(picture);
    for (uint32_t rank = 0; rank < picture->size; rank++)
        if (is_stuck(&picture->members[rank], patience))
            rankset_add(&stalled, rank);
    struct outlook stall = narrow_down(diagnosis, &stalled);

    rankset_copy(doomed, &stalled);
    if (!has_mismatch(picture, &stalled, patience))
        strike_off_pollers(picture, doomed);
    struct outlook deadlock = narrow_down(diagnosis, doomed);
    bool certain = !rankset_empty(doomed);
    report_cycles(diagnosis, certain ? &deadlock : &stall, certain);
    rankset_free(&stalled);
}
