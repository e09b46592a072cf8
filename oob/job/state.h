/* The state of the job's tree and of the protocols on it, and what they need from the layers above. */
#pragma once

#include "oob/job/abort.h"
#include "oob/job/failure_detector.h"
#include "oob/job/fence.h"
#include "oob/job/join.h"
#include "oob/job/leave.h"
#include "oob/job/membership.h"
#include "oob/job/parent_link.h"
#include "oob/job/registry.h"
#include "oob/job/tree.h"
#include "oob/listen/state.h"

/* What a fence carries. kvs/values.h describes these. */
struct fence_payload {
    void (*offer_own)(struct oob *oob);
    void (*store)(struct oob *oob, Wire__Value *const *values, size_t count, bool pass_on);
    Wire__Value **(*take_unsent)(struct oob *oob, size_t *count);
    void (*unsend)(struct oob *oob);
    void (*end_fence)(struct oob *oob);
};

struct job_hooks {
    void (*started)(struct oob *oob); /* it owes the runtime `joined` */
    void (*parent_changed)(struct oob *oob);
    struct fence_payload payload;

    /* The steps of leaving, in order. `drain_until` gives the time up to which something is worth waiting
     * for, and `judge_drain` fails if that was left undone. */
    void (*leave_began)(struct oob *oob);
    nanos (*drain_until)(const struct oob *oob);
    void (*judge_drain)(const struct oob *oob, rh_error *why);
    void (*end_sessions)(struct oob *oob);
    bool (*has_messages_out)(const struct oob *oob);
    bool (*has_sessions)(const struct oob *oob);
    /* Takes the place of those steps if the job has not started, or the control plane has failed. */
    void (*judge_unjoined)(const struct oob *oob, rh_error *why);
};

struct job_state {
    const struct job_hooks *hooks;
    struct join join;
    struct registry registry;
    struct tree tree;
    struct parent_link parent_link;
    struct membership_state membership;
    struct failure_detector failure_detector;
    struct fence fence;
    struct leave leave;
    struct aborting aborting;
    struct rankset scratch; /* for use within one function */
};

struct job_peer {
    struct child *child;  /* NULL unless it is one */
    bool awaits_redirect; /* it has registered, but its parent has not */
    nanos rejected_until; /* it would not be this rank's parent */
    nanos contested_at;   /* when another process claimed its rank */
    nanos missing_since;  /* from the tree, while the root probes it */
    bool abort_sent;
    bool abort_received;
};

/* job_state_allocate() needs the rank and the size, and is false if memory ran out. job_state_free() precedes
 * peers_free(). */
void job_state_init(struct oob *oob);
bool job_state_allocate(struct oob *oob);
void job_state_free(struct oob *oob);
