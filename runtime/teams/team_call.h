/* What the public calls on a team have in common, on top of argument.h. */
#pragma once

#include "collective/team.h"
#include "runtime/progress/argument.h"

/* Returns the team, or NULL if the call has failed, now or earlier. */
static inline struct team *call_take_team(struct call *call, const rh_team *handle)
{
    struct team *team = team_from_handle(&call->rh->collectives.teams, handle);
    call_check(call, team, "there is no such team");
    return call->status == RH_OK ? team : NULL;
}

/* Returns the owner for an operation, or NULL in the same way. */
static inline struct request *call_open_request(struct call *call)
{
    if (call->status != RH_OK)
        return NULL;
    struct request *request = request_open(&call->rh->dp, REQUEST_EXTERNAL, RH_ANY_PEER, call->completion);
    if (!request)
        call->status = RH_NO_MEMORY;
    return request;
}

/* Ends the call. `started` is false if there is no request, or no memory for its operation. */
static inline rh_status call_end_with(struct call *call, struct request *request, bool started)
{
    if (started) {
        collectives_track(call->rh, request);
    } else if (request) {
        request_discard(&call->rh->dp, request);
        call->status = RH_NO_MEMORY;
    }
    return call_end(call);
}
