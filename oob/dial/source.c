/* This tries other source addresses and devices when the obvious one has not worked. A host's rules may pick
 * a route by the source address or the device, a filter may do the same, and a device on the right subnet may
 * lead nowhere. So every address is tried in the end, both bound to its device and not. */
#include "oob/dial/state.h"

#define HEAD_START (250 * MILLISECOND)
#define BREAKING_TIME SECOND /* for so long, calls that are accepted and break off may do so by chance */

/* Hundreds of addresses may fail at once. Their alternatives are listed one address at a time, so that the
 * attempts that are under way, and everything else on the loop, get their turn in between. */
#define LISTING_GAP MILLISECOND

/* So many candidates share the choices for one address, however many those are. */
enum { AT_ONCE = 32 };

/* The choices go through all interfaces in each of these. A device that has no route fails only after
 * seconds, so its further addresses come last. */
enum pass { PASS_DEVICES, PASS_UNBOUND, PASS_ALIASES, PASSES };

static const struct interfaces *interfaces_of(const struct candidate *candidate)
{
    return &candidate->dial->peer->oob->interfaces;
}

static size_t count_choices(const struct candidate *candidate)
{
    return PASSES * interfaces_of(candidate)->count;
}

static bool binds_device(const struct candidate *candidate, size_t choice)
{
    return choice / interfaces_of(candidate)->count != PASS_UNBOUND;
}

/* NULL if that choice is none for this candidate's address. A device on its subnet is listed already. */
static const struct interface *interface_for(const struct candidate *candidate, size_t choice)
{
    const struct interfaces *interfaces = interfaces_of(candidate);
    const struct interface *from = &interfaces->items[choice % interfaces->count];
    const struct address *to = &candidate->params.to;
    bool fits = from->included && from->address.length == to->length &&
                !address_is_loopback(&from->address) && !address_is_link_local(&from->address);
    if (binds_device(candidate, choice))
        fits &=
            !interface_reaches(from, to) && from->is_alias == (choice / interfaces->count == PASS_ALIASES);
    return fits ? from : NULL;
}

/* Without its device, a source does not say which wire it takes, so it adds no rail to those that there are.
 * Like a detour it is standby, which lets a better path take its place. */
static bool choose(struct candidate *candidate, size_t choice)
{
    const struct dial *dial = candidate->dial;
    const struct interface *from = interface_for(candidate, choice);
    bool is_doubtful = candidate->is_detour || !binds_device(candidate, choice);
    if (!from || (is_doubtful && !list_empty(&dial->established)))
        return false;
    candidate->choice = choice;
    candidate_leave_from(candidate, from, binds_device(candidate, choice));
    if (is_doubtful)
        candidate->devices.priority = PATH_STANDBY;
    return dial_has_room(dial, candidate->devices, (uint32_t)dial->peer->oob->settings->network.streams);
}

static bool choose_from(struct candidate *candidate, size_t first)
{
    for (size_t choice = first; choice < count_choices(candidate); choice += AT_ONCE)
        if (choose(candidate, choice))
            return true;
    return false;
}

bool source_settle(struct candidate *candidate)
{
    return candidate->worked || choose_from(candidate, candidate->choice) ||
           choose_from(candidate, candidate->choice % AT_ONCE);
}

bool source_advance(struct candidate *candidate)
{
    if (candidate->source != SOURCE_OTHERS || candidate->worked)
        return false;
    if (choose_from(candidate, candidate->choice + AT_ONCE))
        return true;
    candidate->choice %= AT_ONCE;
    return false;
}

static bool has_choice(const struct candidate *candidate, size_t first)
{
    for (size_t choice = first; choice < count_choices(candidate); choice += AT_ONCE)
        if (interface_for(candidate, choice))
            return true;
    return false;
}

static void list_alternatives(struct candidate *original)
{
    list_for_each (other, &original->dial->candidates, struct candidate, node)
        if (other->transport == original->transport && other->params.to.port == original->params.to.port &&
            address_same(&other->params.to, &original->params.to))
            other->has_alternatives = true;
    if (*original->params.device)
        candidate_duplicate(original, SOURCE_ROUTED);
    for (size_t first = 0; first < AT_ONCE; first++) {
        struct candidate *candidate =
            has_choice(original, first) ? candidate_duplicate(original, SOURCE_OTHERS) : NULL;
        if (candidate)
            candidate->choice = first;
    }
    timer_soon(&original->dial->timer);
}

static bool may_have_alternatives(const struct candidate *candidate)
{
    const struct address *to = &candidate->params.to;
    return candidate->source == SOURCE_OBVIOUS && !candidate->has_alternatives && to->length &&
           candidate->outcome != OUTCOME_SKIPPED && !(to->length == 16 && address_is_link_local(to)) &&
           !address_is_loopback(to);
}

/* The routing table's device has a rail already, but another might lead to the peer's other device. */
static bool is_displaced(const struct candidate *candidate)
{
    const struct dial *dial = candidate->dial;
    struct device_pair any_device = {.remote = candidate->devices.remote,
                                     .priority = candidate->devices.priority};
    return dial->purpose == WIRE__PURPOSE__RAIL && !*candidate->params.device && candidate->devices.remote &&
           !dial_has_room(dial, candidate->devices, 1) && dial_has_room(dial, any_device, 1);
}

nanos source_review(struct candidate *candidate, nanos now)
{
    if (!candidate->dial->wanted || !may_have_alternatives(candidate))
        return NEVER;
    bool connecting = candidate->attempt == ATTEMPT_CONNECTING;
    bool failed = candidate_has_failed(candidate) &&
                  (!candidate->broke_off || now >= candidate->dial->bare_since + BREAKING_TIME);
    if (!failed && !(connecting && now >= candidate->began + HEAD_START) && !is_displaced(candidate))
        return connecting ? candidate->began + HEAD_START : NEVER;
    if (now < candidate->dial->next_listing)
        return candidate->dial->next_listing;
    if (interfaces_find(interfaces_of(candidate), &candidate->params.to)) {
        candidate->has_alternatives = true;
    } else {
        list_alternatives(candidate);
        candidate->dial->next_listing = now + LISTING_GAP;
    }
    return NEVER;
}
