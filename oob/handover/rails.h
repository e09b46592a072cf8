/* This serves the data plane's request for rails to one peer. It dials them, asks the peer to dial back,
 * hands them over, and decides when the peer is unreachable. The calls for rails in oob.h are here too. */
#pragma once

#include "oob/dial/dial.h"

struct rail_request {
    bool wanted;      /* by the data plane */
    bool asked;       /* by the peer, which cannot dial */
    bool called_back; /* the peer has been asked to dial, since there last was a rail */
    nanos began;      /* when the dialling did */
    nanos asked_at;   /* it was last asked to dial, or else `began` */
    unsigned answers; /* such requests that it has taken in a row, while calls to it went unanswered */
    struct timer timer;
};

void rails_init(struct peer *peer);
void rails_stop(struct peer *peer);

/* Acts on the requests that came before the job had started. */
void rails_start(struct peer *peer);

void rails_adopt(struct peer *peer, uint64_t id, struct device_pair devices, struct socket *socket);

void rails_take_dial_back(struct peer *peer);
void rails_take_overloaded(struct peer *peer);
void rails_take_drop(struct peer *peer, const Wire__Failure *drop);

/* What a peer is told when the process with this label has given up on it for this reason. */
void rails_describe_drop(const char *label, rh_status reason, rh_error *why);
