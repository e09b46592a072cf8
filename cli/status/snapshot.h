/* All that one run of `railhead status` has learned of a job, and what follows for each rank by itself. */
#pragma once

#include "base/clock.h"
#include "oob/core/rankset.h"
#include "proto/status.pb-c.h"

struct rank_status {
    Status__Report *first;    /* NULL until there are two */
    Status__Report *report;   /* the latest, or NULL */
    Status__Silence *silence; /* or NULL */
};

struct job_snapshot {
    char *job; /* NULL until a rank has answered */
    uint32_t size;
    uint32_t asked; /* that rank */
    bool open;
    struct rank_status *ranks;
};

enum state {
    /* Of a rank that has reported. */
    STATE_STARTING,
    STATE_RUNNING,   /* its traffic moves */
    STATE_WAITING,   /* inside the library */
    STATE_POLLING,   /* it keeps looking, and nothing comes */
    STATE_COMPUTING, /* outside the library */
    STATE_IDLE,      /* the same, and it uses no processor */
    STATE_LEAVING,

    STATE_LEFT,
    STATE_LOST,
    STATE_ABSENT,
    STATE_DEAD,
    STATE_UNRESPONSIVE,
    STATE_UNREACHABLE,
    STATE_DENIED,
    STATE_UNKNOWN,
};

/* These exit if memory runs out. */
struct rankset snapshot_no_ranks(const struct job_snapshot *snapshot);

/* Takes in an update, and returns false if it makes no sense. */
bool snapshot_update(struct job_snapshot *snapshot, const uint8_t *bytes, size_t length);
void snapshot_free(struct job_snapshot *snapshot);

/* Whether asking on would tell nothing more. Two reports must be `apart` to give rates. */
bool snapshot_is_complete(const struct job_snapshot *snapshot, nanos apart);

enum state rank_state(const struct rank_status *rank_status);
const char *state_name(enum state state);

/* Between its two reports, nothing moved and no thread computed. */
bool rank_makes_no_progress(const struct rank_status *rank_status);

/* Whether a dial, or the silence of all rails to a peer, has lasted too long to be a passing mishap. */
bool rank_dial_is_stuck(const struct rank_status *rank_status, const Status__Dial *dial);
bool rank_rails_are_stalled(const struct rank_status *rank_status, const Status__Endpoint *endpoint);

/* Empty, or 0, if it is not known. */
const char *rank_host(const struct rank_status *rank_status);
uint32_t rank_pid(const struct rank_status *rank_status);

/* These are taken between its two reports, and are 0 with only one. */
double rank_cpu_percent(const struct rank_status *rank_status);

struct rates {
    double sent;
    double received;
};

struct rates rank_rates(const struct rank_status *rank_status);
struct rates rank_rail_rates(const struct rank_status *rank_status, const Status__Endpoint *endpoint,
                             const Status__Rail *rail);

/* Such as "connected" or "peer lost". */
const char *contact_name(const Status__Endpoint *endpoint);
