/* The targets are the processes through which a job can be queried. They follow from the user's arguments. */
#pragma once

#include "cli/discovery/discovery.h"
#include "config/settings.h"
#include "oob/naming/uri.h"
#include "oob/sys/admin_socket.h"

struct query_target {
    struct uri *uri; /* This is NULL for a socket on this host. */
    struct admin_socket admin_socket;
};

struct query_targets {
    struct query_target *items; /* The best comes first. */
    size_t count;
    char job[JOB_NAME_MAX + 1]; /* This is set if the job was found on this host. */
    bool one_process;           /* The user named one process, and not its job. */
    struct settings settings;   /* These give the key. */
    struct discovery_ranks mpi; /* An MPI job has these in place of `items`. */
};

struct job_selector {
    const char *word; /* This is a URI, a YAML file, a job, a rank's name, a pid, or NULL. */
    const char *job;  /* Without a word, this job is looked for on this host; it may be NULL. */
    const char *file; /* This is a file of settings, or NULL. */
    nanos timeout;    /* A launcher gets this long to answer. */
};

/* Returns RH_NOT_FOUND if no such job runs on this host. Call query_targets_free() even after a failure. */
rh_status query_targets_find(struct query_targets *targets, struct job_selector selector, rh_error *why);
void query_targets_free(struct query_targets *targets);
