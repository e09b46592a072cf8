/* The public calls that look at peers, or give up on them. */
#include "base/error.h"
#include "dataplane/dump.h"
#include "dataplane/endpoint_table.h"
#include "dataplane/rail/counters.h"
#include "runtime/progress/argument.h"

rh_status rh_peer_status(rh_context *rh, rh_peer peer, rh_error *why)
{
    if (!context_is_usable(rh))
        return error_set(why, RH_INVALID, "rh_peer_status: the context is NULL");
    context_lock(rh);
    rh_status status = context_knows(rh, peer) ? dataplane_peer_status(&rh->dp, peer, why)
                                               : error_set(why, RH_INVALID, "there is no such peer");
    context_unlock(rh);
    return status;
}

static void abort_peer(struct call *call, rh_peer peer, const char *words)
{
    rh_context *rh = call->rh;
    call_check_peer(call, peer, 0);
    rh_status absent = RH_OK;
    struct endpoint *endpoint = call->status == RH_OK ? endpoint_for(&rh->dp, peer, &absent) : NULL;
    if (absent == RH_NO_MEMORY && !endpoint)
        call->status = absent;
    if (!endpoint)
        return;
    endpoint_fail(endpoint, RH_PEER_ABORTED, "%s by this process", words);
    dataplane_run_deferred(&rh->dp);
    rh_error why;
    dataplane_peer_status(&rh->dp, peer, &why);
    control_ops_fail(rh, peer, &why);
}

rh_status rh_peer_abort(rh_context *rh, rh_peer peer)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    struct call call;
    call_begin(&call, rh, "rh_peer_abort", NULL, 0, NULL);
    abort_peer(&call, peer, "was aborted");
    return call_end(&call);
}

rh_status rh_peer_remove(rh_context *rh, rh_peer peer)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    struct call call;
    call_begin(&call, rh, "rh_peer_remove", NULL, 0, NULL);
    abort_peer(&call, peer, "was removed");
    if (call.status == RH_OK) {
        endpoint_table_drop_messages(&rh->dp, peer);
        control_rx_drop_peer(rh, peer);
        control_tx_forget_peer(&rh->control_tx, peer);
    }
    return call_end(&call);
}

struct stray_count {
    const struct oob *oob;
    rh_counters *counters;
};

static void count_strays(void *argument)
{
    const struct stray_count *work = argument;
    work->counters->strays = oob_strays(work->oob);
}

rh_status rh_peer_counters_abi(int abi, rh_context *rh, rh_peer peer, rh_counters *counters)
{
    if (!argument_context(abi, rh))
        return RH_INVALID;
    if (!counters)
        return argument_wrong(rh, "rh_peer_counters", "there is nowhere to put the counters");
    context_lock(rh);
    rh_status status = argument_peer(rh, "rh_peer_counters", peer, RH_ALL_PEERS);
    if (status == RH_OK)
        counters_of_peer(&rh->dp, peer, counters);
    context_unlock(rh);
    if (peer == RH_ALL_PEERS && rh->oob)
        event_thread_call(&rh->event_thread, count_strays, &(struct stray_count){rh->oob, counters});
    return status;
}

rh_status rh_interface_counters_abi(int abi, rh_context *rh, size_t index, char name[RH_INTERFACE_MAX],
                                    rh_counters *counters)
{
    if (!argument_context(abi, rh))
        return RH_INVALID;
    if (!name || !counters)
        return argument_wrong(rh, "rh_interface_counters",
                              "there is nowhere to put the name or the counters");
    context_lock(rh);
    bool found = counters_of_interface(&rh->dp, index, name, counters);
    context_unlock(rh);
    return found ? RH_OK : RH_NOT_FOUND;
}

struct dumping {
    rh_context *rh;
    rh_peer peer;
    struct text text;
};

static void dump_one(struct dumping *dumping, const struct endpoint *endpoint)
{
    dump_endpoint(endpoint, &dumping->text);
    if (endpoint_is_self(endpoint) || !dumping->rh->oob)
        return;
    rh_error dialling = {0};
    oob_explain_peer(dumping->rh->oob, endpoint->peer, &dialling);
    if (dialling.message[0])
        text_add(&dumping->text, "%s\n", dialling.message + 1);
}

/* On the event thread, where both planes can be seen at one moment. */
static void dump(void *argument)
{
    struct dumping *dumping = argument;
    rh_context *rh = dumping->rh;
    context_lock(rh);
    text_add(&dumping->text, "%s on %s\n", rh->identity.uri, rh->identity.host);
    size_t heading = dumping->text.length;
    list_for_each (endpoint, &rh->dp.all, struct endpoint, in_all)
        if (dumping->peer == RH_ALL_PEERS || dumping->peer == endpoint->peer)
            dump_one(dumping, endpoint);
    if (dumping->text.length == heading)
        text_add(&dumping->text, "%s\n",
                 dumping->peer == RH_ALL_PEERS ? "no peer has been used" : "that peer has not been used");
    context_unlock(rh);
}

rh_status rh_dump(rh_context *rh, rh_peer peer, char **text)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    if (!text)
        return argument_wrong(rh, "rh_dump", "there is nowhere to put the text");
    context_lock(rh);
    rh_status status = argument_peer(rh, "rh_dump", peer, RH_ALL_PEERS);
    context_unlock(rh);
    if (status != RH_OK)
        return status;
    struct dumping dumping = {.rh = rh, .peer = peer};
    event_thread_call(&rh->event_thread, dump, &dumping);
    *text = text_finish(&dumping.text);
    return *text ? RH_OK : RH_NO_MEMORY;
}
