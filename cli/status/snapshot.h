/* A snapshot is all that one query has learned of a job. The rank_*() functions interpret one rank's part. */
#pragma once

#include "base/clock.h"
#include "base/rankset.h"
#include "proto/status.pb-c.h"

struct rank_status {
    Status__Report *first;    /* This is NULL until there are two reports. */
    Status__Report *report;   /* This is the latest, or NULL. */
    Status__Silence *silence; /* This says why the rank does not report, or is NULL. */
};

struct job_snapshot {
    char *job; /* This is NULL until a rank has answered. */
    uint32_t size;
    uint32_t asked; /* This is the rank that answered. */
    bool open;
    struct rank_status *ranks;
};

enum state {
    /* A rank that has reported is in one of these. */
    STATE_STARTING,
    STATE_RUNNING,   /* Its traffic moves. */
    STATE_WAITING,   /* It waits inside the library. */
    STATE_POLLING,   /* It keeps polling, and nothing arrives. */
    STATE_COMPUTING, /* It is busy outside the library. */
    STATE_IDLE,      /* It is outside the library, and uses no processor. */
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

/* Returns an empty set of the job's size, or exits if memory runs out. */
struct rankset snapshot_no_ranks(const struct job_snapshot *snapshot);

/* Applies an update, and returns false if it is invalid. */
bool snapshot_update(struct job_snapshot *snapshot, const uint8_t *bytes, size_t length);
void snapshot_free(struct job_snapshot *snapshot);

/* Returns whether asking again would tell nothing more. Two reports must be `apart` to give rates. */
bool snapshot_is_complete(const struct job_snapshot *snapshot, nanos apart);

enum state rank_state(const struct rank_status *rank_status);
const char *state_name(enum state state);

/* Returns whether nothing moved and no thread computed between its two reports. */
bool rank_makes_no_progress(const struct rank_status *rank_status);

/* These return whether a dial, or the silence of all rails to a peer, has lasted too long to be transient. */
bool rank_dial_is_stuck(const struct rank_status *rank_status, const Status__Dial *dial);
bool rank_rails_are_stalled(const struct rank_status *rank_status, const Status__Endpoint *endpoint);

/* These return "" and 0 if the answer is not known. */
const char *rank_host(const struct rank_status *rank_status);
uint32_t rank_pid(const struct rank_status *rank_status);

/* These are measured between its two reports, and are 0 with only one. */
double rank_cpu_percent(const struct rank_status *rank_status);

struct rates {
    double sent;
    double received;
};

struct rates rank_rates(const struct rank_status *rank_status);
struct rates rank_rail_rates(const struct rank_status *rank_status, const Status__Endpoint *endpoint,
                             const Status__Rail *rail);

/* Returns a text such as "connected" or "peer lost". */
const char *contact_name(const Status__Endpoint *endpoint);
