#include "runtime/progress/result.h"

#include "base/error.h"
#include "dataplane/core/endpoint.h"

NOINLINE rh_status result_set(rh_result *result, rh_status status, const char *message)
{
    if (!result)
        return status;
    result->status = status;
    result->immediate = 0;
    result->peer = RH_ANY_PEER;
    result->tag = 0;
    result->length = 0;
    result->user = NULL;
    if (!message)
        message = status == RH_OK ? "" : rh_status_text(status);
    text_copy(result->message, sizeof result->message, message);
    return status;
}

void result_begin_timeout(const rh_context *rh, int timeout_ms, rh_error *why)
{
    error_set(why, RH_TIMEOUT, "%s on %s: after %g s, ", rh->identity.name, rh->identity.host,
              timeout_ms / 1000.0);
}

struct dialling {
    const struct oob *oob;
    rh_peer peer;
    rh_error *why;
};

static void explain_dialling(void *argument)
{
    const struct dialling *dialling = argument;
    oob_explain_peer(dialling->oob, dialling->peer, dialling->why);
}

void result_explain_dialling(rh_context *rh, rh_peer peer, rh_error *why)
{
    const struct endpoint *endpoint = endpoint_find(&rh->dp, peer);
    if (!why || !rh->oob || !endpoint || endpoint_is_over(endpoint) || !endpoint->rails.wanted ||
        endpoint_working_rails(endpoint))
        return;
    context_call(rh, explain_dialling, &(struct dialling){rh->oob, peer, why});
}
