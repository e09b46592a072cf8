
#include "oob/dial/state.h"

#include <stdlib.h>
#include <string.h>

#define KEPT_FOR (600 * SECOND) /* after which full segments are tried again, as RFC 4821 advises */

/* What fits Ethernet, IPv6's least MTU, and IPv4's; and the least that Linux allows. */
static const uint16_t SEGMENT_SIZES[] = {1440, 1220, 536, 88};

static void path_mtu_free(struct path_mtu *mtu)
{
    list_remove(&mtu->node);
    free(mtu);
}

static struct path_mtu *find(const struct candidate *candidate)
{
    struct oob *oob = candidate->dial->peer->oob;
    list_for_each (mtu, &oob->dialling->path_mtus, struct path_mtu, node) {
        if (oob_now(oob) >= mtu->expires)
            path_mtu_free(mtu);
        else if (address_same(&mtu->params.to, &candidate->params.to) &&
                 !strcmp(mtu->params.device, candidate->params.device))
            return mtu;
    }
    return NULL;
}

void mtu_choose(struct candidate *candidate)
{
    const struct path_mtu *mtu = find(candidate);
    candidate->params.segment = mtu ? mtu->params.segment : 0;
}

/* Each step takes time, so it must be worth it. */
static uint16_t size_below(size_t lost)
{
    for (size_t i = 0; i < COUNT_OF(SEGMENT_SIZES); i++)
        if (SEGMENT_SIZES[i] < lost - lost / 10)
            return SEGMENT_SIZES[i];
    return 0;
}

bool mtu_lower(struct candidate *candidate, size_t lost)
{
    struct oob *oob = candidate->dial->peer->oob;
    struct path_mtu *mtu = find(candidate);
    uint16_t smaller = size_below(lost);
    if (mtu && mtu->params.segment <= smaller)
        return true; /* another attempt has got there first */
    if (mtu)
        path_mtu_free(mtu);
    mtu = smaller ? oob_allocate(oob, sizeof *mtu) : NULL;
    if (!mtu)
        return false;
    *mtu = (struct path_mtu){.params = candidate->params, .expires = oob_now(oob) + KEPT_FOR};
    mtu->params.segment = smaller;
    list_append(&oob->dialling->path_mtus, &mtu->node);
    return true;
}

void mtu_confirm(struct candidate *candidate)
{
    struct peer *peer = candidate->dial->peer;
    struct oob *oob = peer->oob;
    struct path_mtu *mtu = candidate->params.segment ? find(candidate) : NULL;
    if (!mtu || mtu->confirmed)
        return;
    mtu->confirmed = true;
    log_write(oob->log, oob->dialling->warned_of_mtu ? RH_LOG_INFO : RH_LOG_WARN,
              "the path to %s at %s drops large packets " MTU_ADVICE "; using segments of %u bytes",
              peer_name(peer).text, candidate_label(candidate).text, candidate->params.segment);
    oob->dialling->warned_of_mtu = true;
}
