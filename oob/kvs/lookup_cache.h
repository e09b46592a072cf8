/* This keeps lookups that ran out of time, and may be repeated. The request of each stays open, and once
 * answered goes on as a watch, so that its answer is never left behind by a change. That answer serves one
 * later lookup which would otherwise run out of time too. */
#pragma once

#include "oob/peer/peer.h"

enum { LOOKUP_CACHE_MAX = 1024 };

struct lookup_cache {
    struct map by_name;
    struct list unanswered; /* both in the order of joining */
    struct list answered;
};

void lookup_cache_free(struct oob *oob);

/* These drop what is known, since something that this process has seen or done may be newer: of one value; of
 * one value unless it has this version; and of a range of owners, where RH_ANY_PEER is the server. */
void lookup_cache_drop(struct oob *oob, rh_peer owner, const char *name);
void lookup_cache_doubt(struct oob *oob, rh_peer owner, const char *name, uint64_t version);
void lookup_cache_drop_owners(struct oob *oob, rh_peer first, rh_peer last);
