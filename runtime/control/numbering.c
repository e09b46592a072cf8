#include "runtime/control/numbering.h"

#include "base/error.h"
#include "dataplane/endpoint_table.h"
#include "runtime/context.h"

#include <string.h>

/* Operations can name an outsider only once it has an endpoint. */
static rh_status make_known(rh_context *rh, rh_peer peer, rh_error *why)
{
    char name[CHANNEL_PEER_NAME_MAX];
    oob_peer_name(rh->oob, peer, name);
    context_lock(rh);
    bool known = context_knows(rh, peer) || endpoint_table_meet(&rh->dp, peer, name);
    context_unlock(rh);
    return known ? error_clear(why) : error_no_memory(why);
}

rh_status peer_number_by_uri(rh_context *rh, const char *uri, rh_peer *peer, rh_error *why)
{
    rh_status status = oob_number_peer(rh->oob, uri, false, peer, why);
    if (status == RH_NOT_FOUND) {
        context_lock(rh);
        *peer = tombstones_find(rh, uri, strcspn(uri, "@"));
        context_unlock(rh);
        status = *peer == RH_ANY_PEER ? oob_number_peer(rh->oob, uri, true, peer, why) : RH_OK;
    }
    return status == RH_OK ? make_known(rh, *peer, why) : status;
}
