/* A diagnosis combines the ranks' reports to say what is wrong, and who waits for whom. */
#pragma once

#include "cli/status/snapshot.h"

enum { FINDINGS_MOST = 32 };

struct finding {
    const char *kind;     /* Scripts read this word. */
    bool trouble;         /* The job is not healthy. */
    struct rankset ranks; /* The finding points at these. */
    rh_error text;        /* This may hold any bytes from peers. */
    rh_error attempts;    /* attempts_next() parses this. */
};

struct diagnosis {
    const struct job_snapshot *snapshot;
    uint64_t fence;            /* Some rank waits at this fence, counted from 1; 0 means none. */
    struct rankset stragglers; /* These ranks have not reached it. */
    bool healthy;
    size_t count;
    struct finding findings[FINDINGS_MOST]; /* Trouble comes first. */
};

/* A wait counts as stuck once it has lasted `patience`. */
void diagnose(struct diagnosis *diagnosis, const struct job_snapshot *snapshot, nanos patience);
void diagnosis_free(struct diagnosis *diagnosis);

/* ---- For deadlock.c ---- */

/* Returns NULL once there are FINDINGS_MOST findings. */
struct finding *diagnosis_add(struct diagnosis *diagnosis, const char *kind, bool trouble);

/* Returns whether nothing moves, and this wait has lasted `patience` while messages with other tags came. */
bool wait_is_mismatched(const struct rank_status *rank_status, const Status__Wait *wait, nanos patience);

/* Adds a finding for each cycle of waits, and to `deadlocked` every rank that can never go on. */
void deadlock_find(struct diagnosis *diagnosis, nanos patience, struct rankset *deadlocked);
