/* The ways to start. Each says who this process is and where rank 0 can be found, and nothing more. They
 * run before the loop does, on settings that have been checked, and may block. */
#pragma once

#include "oob/platform.h"
#include "oob/uri.h"

struct surroundings {
    const struct settings *settings;
    const struct interfaces *interfaces;
    struct platform *platform;
    bool detect_launcher;
};

struct plan {
    char job[JOB_NAME_MAX + 1];
    int rank;
    int size;
    bool local;       /* the whole job is on this host */
    struct uri *root; /* NULL if it is not known yet */
    struct uri *own;  /* where the others expect this process, or NULL if anywhere will do */
};

struct bootstrap {
    bool (*applies)(const struct surroundings *surroundings);

    /* The plan comes with the job, rank and size of the settings. */
    rh_status (*plan)(const struct surroundings *surroundings, struct plan *plan, rh_error *why);
};

extern const struct bootstrap bootstrap_peers;
extern const struct bootstrap bootstrap_root;
extern const struct bootstrap bootstrap_alone; /* when no other applies */

/* Takes the first way that applies. The caller calls plan_free(), whatever the outcome. */
rh_status bootstrap_plan(const struct surroundings *surroundings, struct plan *plan, rh_error *why);
void plan_free(struct plan *plan);

bool uri_is_loopback(const struct uri *uri);
