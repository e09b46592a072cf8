/* What a dial's attempts show about the peer, for verdicts and for people. */
#include "oob/candidate.h"
#include "oob/state.h"

#include <string.h>

/* A server that does not know the peer has no say, unless it was the only way there: it may have restarted.
 * Nor has a datagram that fails, since a firewall refuses one just as a dead process's host does. */
static bool leads_somewhere(const struct candidate *candidate)
{
    if (candidate->relayed && candidate->outcome == OUTCOME_FAILED)
        return candidate->dial->peer->association->met && !candidate->dial->peer->proven.length;
    if (candidate->transport != CONTROL_TCP)
        return candidate->outcome >= OUTCOME_OTHER_PROCESS;
    return candidate->outcome != OUTCOME_SKIPPED && candidate->outcome != OUTCOME_RESOLVED;
}

static bool has_stalled(const struct candidate *candidate)
{
    return oob_now(candidate->dial->peer->oob) > candidate->began + ATTEMPT_STALL;
}

/* Where the last attempt met another process, so will this one. A scout that gets its answer leads to no
 * connection, and so is no reason to wait. */
bool dial_finds_host(const struct dial *dial)
{
    list_for_each (candidate, &dial->candidates, struct candidate, node)
        if (candidate->attempt >= ATTEMPT_GREETING && !candidate->relayed &&
            candidate->outcome < OUTCOME_OTHER_PROCESS && (!candidate->scouting || has_stalled(candidate)))
            return true;
    return !list_empty(&dial->held);
}

/* A refusal may come from another host that has the same private address. So it counts only where the peer
 * is known to have been, or if every address agrees. */
bool dial_proves_death(const struct dial *dial)
{
    size_t tried = 0;
    size_t denied = 0;
    bool denied_where_proven = false;
    list_for_each (candidate, &dial->candidates, struct candidate, node) {
        tried += leads_somewhere(candidate);
        if (candidate->outcome < OUTCOME_REFUSED || candidate->outcome > OUTCOME_OTHER_PROCESS)
            continue;
        denied++;
        denied_where_proven |= address_same(&candidate->route.to, &dial->peer->proven);
    }
    return denied && (denied_where_proven || denied == tried) && !dial_finds_host(dial);
}

rh_status dial_refusal(const struct dial *dial)
{
    rh_status status = RH_OK;
    list_for_each (candidate, &dial->candidates, struct candidate, node) {
        if (!leads_somewhere(candidate))
            continue;
        if (candidate->outcome < OUTCOME_OTHER_PROCESS)
            return RH_OK;
        if (status != RH_PROTOCOL)
            status = candidate->outcome == OUTCOME_OTHER_VERSION ? RH_PROTOCOL : RH_DENIED;
    }
    return status;
}

static const char *state_of(const struct candidate *candidate)
{
    bool lasting = has_stalled(candidate);
    if (candidate->relayed && candidate->attempt && !candidate->outcome)
        return "no answer yet";
    if (candidate->attempt >= ATTEMPT_GREETING && !candidate->relayed && (lasting || !candidate->outcome))
        return "its host accepts, but the process does not answer (it may be stopped)";
    if (candidate->attempt == ATTEMPT_CONNECTING &&
        (!candidate->outcome || candidate->outcome == OUTCOME_REACHED))
        return candidate->transport == CONTROL_UD ? "no answer yet" : "no answer yet " NO_ANSWER_ADVICE;
    if (candidate->outcome)
        return candidate->words;
    return candidate->attempt == ATTEMPT_RESOLVING ? "the name is being resolved" : "not tried yet";
}

static bool has_sibling(const struct candidate *candidate)
{
    list_for_each (other, &candidate->dial->candidates, struct candidate, node)
        if (other != candidate && other->transport == candidate->transport &&
            address_same(&other->route.to, &candidate->route.to))
            return true;
    return false;
}

void dial_explain(const struct dial *dial, rh_error *why)
{
    int width = 0;
    list_for_each (candidate, &dial->candidates, struct candidate, node)
        width = MAX(width, (int)strlen(candidate_label(candidate).text));
    list_for_each (candidate, &dial->candidates, struct candidate, node) {
        if (candidate->outcome == OUTCOME_RESOLVED)
            continue;
        error_append(why, "\n  %-*s  %s", width, candidate_label(candidate).text, state_of(candidate));
        if (candidate->name)
            error_append(why, "; this is %s", candidate_label(candidate->name).text);
        if (*candidate->route.device && has_sibling(candidate))
            error_append(why, "; from %s", candidate->route.device);
        if (candidate->attempts > 1)
            error_append(why, "; %u attempts", candidate->attempts);
    }
}
