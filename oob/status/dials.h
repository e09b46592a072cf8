/* This reports the dials that have yet to succeed, for `railhead status` and `railhead check --paths`. Only
 * the loop's thread may use these. */
#pragma once

#include "oob/peer/peer.h"
#include "proto/status.pb-c.h"

enum { DIALS_MOST = 8 };

/* All that a report's list of dials points to. */
struct dials {
    Status__Dial items[DIALS_MOST], *list[DIALS_MOST];
    struct peer_label names[DIALS_MOST];
    rh_error attempts[DIALS_MOST];
};

/* Adds the oldest to the report. */
void dials_report(const struct oob *oob, struct dials *dials, Status__Report *report);

/* Whether a rail to this peer has failed at every address, and its host has given no sign of life for
 * `stall_timeout`. If so, it appends a line for each address. */
bool dials_find_no_path(const struct oob *oob, rh_peer number, nanos stall_timeout, rh_error *why);
