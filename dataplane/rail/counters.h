/* Counters by peer and by interface. A rail counts its own traffic, which is added to both when it closes, so
 * that moving bytes touches one place only. */
#pragma once

#include "dataplane/core/endpoint.h"

/* Makes sure that the link's interface has counters. False if memory ran out. */
bool counters_prepare(struct dataplane *dp, const struct link *link);

/* The rail still has its link. */
void counters_open_rail(const struct rail *rail);
void counters_fail_rail(const struct rail *rail);
void counters_close_rail(const struct rail *rail);

/* Keeps its part in the sums, for an endpoint that is about to be freed. */
void counters_retire(const struct endpoint *endpoint);

/* `peer` may be RH_ALL_PEERS. */
void counters_of_peer(const struct dataplane *dp, rh_peer peer, rh_counters *counters);

/* False past the last interface. */
bool counters_of_interface(const struct dataplane *dp, size_t index, char name[RH_INTERFACE_MAX],
                           rh_counters *counters);

struct link_counters {
    const char *interface; /* these two last as long as the data plane */
    const char *link;
    rh_counters counters;
};

/* The same for each kind of link on each interface. */
bool counters_of_link(const struct dataplane *dp, size_t index, struct link_counters *link);

void counters_free(struct dataplane *dp);
