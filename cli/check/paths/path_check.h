/* `railhead check --paths`: what each rail between each two hosts carries, and what is amiss.
 *
 * The first rank of each host stands for it. These delegates measure in pairs, one rail and one direction at
 * a time. Every rank then sends its findings and its settings to rank 0 through the control plane, so that
 * they arrive also where no rail does. All of it runs on one thread. */
#pragma once

#include "base/clock.h"

#include <railhead.h>
#include <stdbool.h>

enum condition { CONDITION_OK, CONDITION_SLOW, CONDITION_DEAD, CONDITION_UNREACHABLE, CONDITIONS };

enum measure {
    MEASURE_TO, /* the other delegate's number */
    MEASURE_CONDITION,
    MEASURE_LATENCY_NS,
    MEASURE_BYTES_PER_SECOND,
    MEASURE_RETRANSMITS,
    MEASURE_OWN_MBITS, /* the speeds of the two devices, or 0 */
    MEASURE_FAR_MBITS,
    MEASURES
};

enum { CAUSE_MAX = 640 };

/* Of control messages. */
enum { TAG_SETTINGS = 1, TAG_PATHS, TAG_NO_PATH };

/* A rail, a path that leads nowhere, or a host that cannot be reached at all. */
struct path_result {
    uint64_t from;
    uint64_t measures[MEASURES];
    char interface[RH_INTERFACE_MAX];
    char local[RH_ADDRESS_MAX];
    char remote[RH_ADDRESS_MAX];
    char cause[CAUSE_MAX];
};

struct path_check {
    rh_context *rh;
    int timeout_ms;
    rh_peer_info *ranks;

    rh_peer *leaders;
    int leader_count;
    int own;       /* this rank's number among them, or -1 */
    bool one_host; /* then the first two ranks are the delegates */

    struct path_result *paths; /* this rank's; at rank 0 in the end everybody's */
    size_t path_count;
    char **settings; /* at rank 0, each rank's, as from settings_diff_own() */
};

/* Runs as a rank, and returns the exit status. */
int path_check_run(int timeout_ms, bool json);

/* Adds one, about the way to the delegate `to`. It lasts until the next is added. */
struct path_result *path_check_add(struct path_check *check, int to, enum condition condition);

/* What to call a delegate: its host, or on one host its own name. */
const char *path_check_label(const struct path_check *check, uint64_t leader);
