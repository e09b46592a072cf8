#include "dataplane/core/explain.h"

#include "base/error.h"

#include <inttypes.h>

void explain_status(const struct endpoint *endpoint, rh_status status, enum refusal refusal, rh_error *why)
{
    static const char *const causes[REFUSAL_KINDS] = {
        [REFUSAL_NO_REGION] = "it has no region with that key; the region may have been destroyed",
        [REFUSAL_RIGHTS] = "the region's rights do not allow it",
        [REFUSAL_BOUNDS] = "it goes past the end of the region",
        [REFUSAL_ALIGNMENT] = "the word's address is not a multiple of its width",
        [REFUSAL_TOO_MANY] = "too many gets are pending there",
        [REFUSAL_LEAVING] = "it is leaving the job",
        [REFUSAL_FAULT] = "its memory gives a fault there; it may be a mapped file that has shrunk",
    };
    if (refusal == REFUSAL_FAULT && status == RH_INVALID)
        error_set(why, status,
                  "the buffer of an operation with %s gives a fault; it may be a mapped file that has shrunk",
                  endpoint_name(endpoint));
    else if (causes[refusal])
        error_set(why, status, "%s refused the operation: %s", endpoint_name(endpoint), causes[refusal]);
    else if (status == endpoint->final_status.status)
        dataplane_peer_status(endpoint->dp, endpoint->peer, why);
    else
        error_set(why, status, "%s", rh_status_text(status));
}

void explain_failure(struct dataplane *dp, const struct request *request, rh_error *why)
{
    const struct endpoint *endpoint = endpoint_find(dp, request->peer);
    if (request->kind == REQUEST_EXTERNAL && request->message)
        error_set(why, request->status, "%s", request->message);
    else if (request->kind == REQUEST_EXTERNAL || !endpoint)
        error_set(why, request->status, "%s", rh_status_text(request->status));
    else if (request->status == RH_TRUNCATED)
        error_set(why, RH_TRUNCATED,
                  "the message from %s with tag %#" PRIx64 " has %" PRIu64
                  " bytes, and the buffer only %" PRIu64,
                  endpoint_name(endpoint), request->tag, request->length, request->memory.total);
    else
        explain_status(endpoint, request->status, request->refusal, why);
}

void explain_silence(const struct endpoint *endpoint, nanos duration, rh_error *why)
{
    if (endpoint->rails.stuck.buffer && endpoint->rails.stuck.resent_for) {
        error_set(why, RH_OK, "no data has got through to %s for %.0f s; still trying (" STUCK_WORDS ")",
                  endpoint_name(endpoint), clock_seconds(duration));
        return;
    }
    error_set(why, RH_OK, "%s has not answered for %.0f s; still waiting (%s)", endpoint_name(endpoint),
              clock_seconds(duration),
              endpoint_working_rails(endpoint) ? "its host answers, so it may be stopped"
                                               : "no rail to it works");
}

static const char *stage_of(const struct request *request)
{
    if (request->state == REQUEST_AWAITS_CTS)
        return "waits for a matching receive";
    if (request->state == REQUEST_WAITING && request->kind == REQUEST_SEND)
        return "waits for credit: the receiver holds all that it may";
    if (request->state == REQUEST_WAITING && request->kind == REQUEST_RECEIVE)
        return "has no matching message";
    return request->state == REQUEST_WAITING ? "waits for its answer" : "is under way";
}

void explain_wait(const struct request *request, rh_error *why)
{
    static const char *const kinds[] = {
        [REQUEST_SEND] = "a send to",      [REQUEST_RECEIVE] = "a receive from",
        [REQUEST_PUT] = "a put to",        [REQUEST_GET] = "a get from",
        [REQUEST_ATOMIC] = "an atomic at", [REQUEST_FLUSH] = "a flush of",
        [REQUEST_PULL] = "a message from", [REQUEST_GET_REPLY] = "an answer to",
    };
    const struct endpoint *endpoint = request->endpoint;
    if (request->kind == REQUEST_EXTERNAL) {
        error_append(why, "the operation is under way");
        return;
    }
    error_append(why, "%s %s", kinds[request->kind], endpoint ? endpoint_name(endpoint) : "any peer");
    if (request->kind == REQUEST_SEND || request->kind == REQUEST_RECEIVE)
        error_append(why, " with tag %#" PRIx64, request->tag);
    error_append(why, " %s", stage_of(request));
    if (endpoint && endpoint->health.unresponsive)
        error_append(why, "; the peer does not answer");
    else if (endpoint && endpoint->rails.wanted && !endpoint_working_rails(endpoint))
        error_append(why, "; no rail to the peer works yet");
}

void explain_endpoint(const struct endpoint *endpoint, rh_error *why)
{
    const struct request *oldest = list_first(&endpoint->tag.backlog, struct request, node);
    if (!oldest)
        oldest = list_first(&endpoint->flushable, struct request, in_endpoint);
    if (!oldest)
        oldest = list_first(&endpoint->moving, struct request, in_endpoint);
    if (oldest)
        explain_wait(oldest, why);
    else
        error_append(why, "%s has not acknowledged all that was sent to it", endpoint_name(endpoint));
}
