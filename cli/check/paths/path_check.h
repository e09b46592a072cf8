/* `railhead check --paths` measures each rail between each two hosts, and reports what is wrong. The first
 * rank of each host is its leader. The leaders measure in pairs, one rail and one direction at a time. Every
 * rank then sends its results and its settings to rank 0 through the control plane, so that they arrive even
 * where no rail works. All of this runs on one thread. */
#pragma once

#include "base/clock.h"

#include <railhead.h>
#include <stdbool.h>

enum condition { CONDITION_OK, CONDITION_SLOW, CONDITION_DEAD, CONDITION_UNREACHABLE, CONDITIONS };

enum measure {
    MEASURE_TO, /* This is the other leader's index. */
    MEASURE_CONDITION,
    MEASURE_IS_RDMA,
    MEASURE_LATENCY_NS,
    MEASURE_BYTES_PER_SECOND,
    MEASURE_RETRANSMITS,
    MEASURE_OWN_MBITS, /* These two are the speeds of the devices, or 0. */
    MEASURE_FAR_MBITS,
    MEASURES
};

/* Orders two measures, which are uint64_t, for qsort(). */
int measure_compare(const void *one, const void *other);

enum { CAUSE_MAX = 640 };

/* These are the tags of control messages. */
enum { TAG_SETTINGS = 1, TAG_PATHS, TAG_NO_PATH };

/* A result describes a rail, a dead path, or a host that cannot be reached at all. */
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
    int own;       /* This is this rank's index in `leaders`, or -1. */
    bool one_host; /* If so, the first two ranks are the leaders. */

    struct path_result *paths; /* Rank 0 ends up with every rank's. */
    size_t path_count;
    char **settings; /* Rank 0 keeps each rank's settings_diff_own() here. */
};

/* Runs as a rank, and returns the exit status. */
int path_check_run(int timeout_ms, bool json);

/* Adds a result for the path to the leader `to`. The pointer is valid until the next call. */
struct path_result *path_check_add(struct path_check *check, int to, enum condition condition);

/* Returns a leader's host name, or its rank's name if the job has only one host. */
const char *path_check_label(const struct path_check *check, uint64_t leader);
