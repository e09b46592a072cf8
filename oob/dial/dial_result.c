/* This judges from a dial's attempts whether the peer is alive, dead or refusing, and explains them. */
#include "oob/dial/state.h"

#include <string.h>

/* An address that was only seen to call may be a router's. A source that this host has lost says nothing. */
bool candidate_is_proven(const struct candidate *candidate)
{
    const struct peer *peer = candidate->dial->peer;
    const struct interfaces *own = &peer->oob->interfaces;
    if (!address_same(&candidate->params.to, &peer->proven) ||
        (candidate->last_resort && candidate->params.to.port != peer->proven.port))
        return false;
    return !candidate->local.length || address_same(&candidate->local, &peer->proven_from) ||
           !interfaces_find(own, &peer->proven_from) || interfaces_find(own, &peer->proven);
}

static bool is_speculative(const struct candidate *candidate)
{
    return (candidate->last_resort || candidate->source != SOURCE_OBVIOUS) && !candidate->worked &&
           !(candidate->local.length && candidate_is_proven(candidate));
}

/* A server that does not know the peer has no say, unless it was the only way there: it may have restarted.
 * Nor has a datagram that fails, since a firewall refuses one just as a dead process's host does. */
static bool leads_somewhere(const struct candidate *candidate)
{
    if (candidate->relayed && candidate->outcome == OUTCOME_FAILED)
        return candidate->dial->peer->session->met && !candidate->dial->peer->proven.length;
    if (is_speculative(candidate))
        return false;
    if (candidate->transport != CONTROL_TCP)
        return candidate->outcome >= OUTCOME_OTHER_PROCESS;
    return candidate->outcome != OUTCOME_SKIPPED && candidate->outcome != OUTCOME_RESOLVED;
}

static bool has_stalled(const struct candidate *candidate)
{
    return oob_now(candidate->dial->peer->oob) > candidate->began + ATTEMPT_STALL;
}

static bool has_got_through(const struct candidate *candidate)
{
    const struct platform_calls *calls = candidate->dial->peer->oob->platform->calls;
    struct socket *socket = candidate->io.socket;
    return socket->calls || socket->unix_domain ||
           (!calls->in_transit(socket) && !calls->lacks_segment(socket));
}

/* Where the last attempt met another process, so will this one. A discovery attempt that gets its answer
 * leads to no connection, and so is no reason to wait. */
static bool is_held_open(const struct candidate *candidate)
{
    if (candidate->attempt < ATTEMPT_HANDSHAKE || candidate->relayed ||
        candidate->outcome >= OUTCOME_OTHER_PROCESS || proxy_may_accept(candidate))
        return false;
    if (has_stalled(candidate))
        return has_got_through(candidate);
    return !candidate->discovering && !candidate->broke_off;
}

bool dial_finds_host(const struct dial *dial)
{
    list_for_each (candidate, &dial->candidates, struct candidate, node)
        if (is_held_open(candidate))
            return true;
    return !list_empty(&dial->established);
}

/* A refusal may come from another host that has the same private address, or from a filter that dislikes the
 * source. So it counts only on the path by which the peer is known to have been reached, or if every address
 * agrees and none of them is that path's. */
bool dial_proves_death(const struct dial *dial)
{
    size_t tried = 0;
    size_t denied = 0;
    bool denied_where_proven = false;
    list_for_each (candidate, &dial->candidates, struct candidate, node) {
        tried += leads_somewhere(candidate);
        if (candidate->outcome < OUTCOME_REFUSED || candidate->outcome > OUTCOME_OTHER_PROCESS ||
            is_speculative(candidate))
            continue;
        denied += !address_same(&candidate->params.to, &dial->peer->proven);
        denied_where_proven |= candidate_is_proven(candidate);
    }
    return (denied_where_proven || (denied && denied == tried)) && !dial_finds_host(dial);
}

bool dial_proves_local_death(const struct dial *dial)
{
    list_for_each (candidate, &dial->candidates, struct candidate, node)
        if (candidate->params.unix_domain && candidate->refused)
            return dial_proves_death(dial);
    return false;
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
    bool accepted = candidate->attempt >= ATTEMPT_HANDSHAKE && !candidate->relayed;
    if (accepted && (!candidate->outcome || (lasting && has_got_through(candidate))))
        return proxy_may_accept(candidate)
                   ? PROXY_WORDS
                   : "its host accepts, but the process does not answer (it may be stopped)";
    if (candidate->outcome != OUTCOME_SKIPPED && stalls_futile_for(candidate->dial))
        return STALL_WORDS;
    if (candidate->attempt == ATTEMPT_CONNECTING &&
        (!candidate->outcome || candidate->outcome == OUTCOME_REACHED))
        return candidate->transport == CONTROL_UD ? "no answer yet" : "no answer yet " NO_ANSWER_ADVICE;
    if (candidate->outcome)
        return candidate->words;
    return candidate->attempt == ATTEMPT_RESOLVING ? "the name is being resolved" : "not tried yet";
}

/* Every address has a line, and other sources one only if they got further. */
static bool is_worth_a_line(const struct candidate *candidate)
{
    if (candidate->source == SOURCE_OBVIOUS)
        return candidate->outcome != OUTCOME_RESOLVED && (!candidate->last_resort || candidate->attempts);
    return candidate->worked || candidate->broke_off || candidate->attempt >= ATTEMPT_HANDSHAKE ||
           candidate->outcome == OUTCOME_REACHED || candidate->outcome > OUTCOME_OTHER_PROCESS;
}

static bool has_sibling(const struct candidate *candidate)
{
    list_for_each (other, &candidate->dial->candidates, struct candidate, node)
        if (other != candidate && is_worth_a_line(other) && other->transport == candidate->transport &&
            address_same(&other->params.to, &candidate->params.to))
            return true;
    return false;
}

void dial_explain(const struct dial *dial, rh_error *why)
{
    int width = 0;
    list_for_each (candidate, &dial->candidates, struct candidate, node)
        width = MAX(width, (int)strlen(candidate_label(candidate).text));
    list_for_each (candidate, &dial->candidates, struct candidate, node) {
        if (!is_worth_a_line(candidate))
            continue;
        error_append(why, "\n  %-*s  %s", width, candidate_label(candidate).text, state_of(candidate));
        if (candidate->name)
            error_append(why, "; this is %s", candidate_label(candidate->name).text);
        if (*candidate->params.device && has_sibling(candidate))
            error_append(why, "; from %s", candidate->params.device);
        else if (candidate->source == SOURCE_OTHERS)
            error_append(why, "; from %s", address_format(&candidate->params.from).text);
        if (candidate->attempts > 1)
            error_append(why, "; %u attempts", candidate->attempts);
    }
}
