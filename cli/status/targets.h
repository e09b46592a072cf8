/* The processes through which a job may be asked, from what the user gave. */
#pragma once

#include "config/settings.h"
#include "oob/naming/uri.h"
#include "oob/sys/admin_socket.h"

struct query_target {
    struct uri *uri; /* NULL for a door */
    struct door door;
};

struct query_targets {
    struct query_target *items; /* the best first */
    size_t count;
    char job[JOB_NAME_MAX + 1]; /* if it was found on this host */
    bool one_process;           /* was named, and not its job */
    struct settings settings;   /* for the key */
};

struct job_selector {
    const char *word; /* a URI, a YAML file, a job, a rank's name or a pid; or NULL */
    const char *job;  /* to look for on this host, if there is no word; or NULL */
    const char *file; /* of settings, or NULL */
    nanos patience;   /* with a launcher that is asked for directions */
};

/* RH_NOT_FOUND if no such job runs on this host. query_targets_free() follows even a failure. */
rh_status query_targets_find(struct query_targets *targets, struct job_selector selector, rh_error *why);
void query_targets_free(struct query_targets *targets);
