/* What the ranks' reports say together: what is wrong, who waits for whom, and who is to blame. */
#pragma once

#include "cli/status/snapshot.h"

enum { FINDINGS_MOST = 32 };

struct finding {
    const char *kind;     /* a word for scripts */
    bool trouble;         /* the job is not healthy */
    struct rankset ranks; /* those that it points at */
    rh_error text;        /* may hold any bytes from peers */
    rh_error attempts;    /* for attempts_next() */
};

struct diagnosis {
    const struct job_snapshot *snapshot;
    uint64_t fence;            /* counted from 1: the one at which some rank waits, or 0 */
    struct rankset stragglers; /* those that have not reached it */
    bool healthy;
    size_t count;
    struct finding findings[FINDINGS_MOST]; /* trouble first */
};

/* A wait counts as stuck once it has lasted `patience`. */
void diagnose(struct diagnosis *diagnosis, const struct job_snapshot *snapshot, nanos patience);
void diagnosis_free(struct diagnosis *diagnosis);

/* ---- For deadlock.c ---- */

/* NULL once there are enough. */
struct finding *diagnosis_add(struct diagnosis *diagnosis, const char *kind, bool trouble);

/* Whether nothing moves, and this wait has lasted `patience` while messages with other tags have come. */
bool wait_is_mismatched(const struct rank_status *rank_status, const Status__Wait *wait, nanos patience);

/* Adds a finding for each cycle of waits, and to `deadlocked` every rank that can never go on. */
void deadlock_find(struct diagnosis *diagnosis, nanos patience, struct rankset *deadlocked);
