/* A bootstrap method says who this process is and how rank 0 can be found, and nothing more. Methods run
 * before the event loop does, on settings that have been checked, and may block. docs/starting/ describes
 * them. */
#pragma once

#include "oob/core/platform.h"
#include "oob/naming/uri.h"

struct bootstrap_env {
    const struct settings *settings;
    const struct interfaces *interfaces;
    struct platform *platform;
    bool detect_launcher;
    const rh_group *group; /* or NULL */
};

struct job_info {
    const struct bootstrap_method *method;
    void *state;     /* the method's own */
    unsigned serial; /* how many contexts of this process a launcher has started before this one */

    char job[JOB_NAME_MAX + 1];
    int rank;
    int size;
    bool local;              /* the whole job is on this host */
    bool spans_hosts;        /* the launcher's variables show that it is not */
    char *key;               /* made for this run, in place of the settings'; or NULL */
    struct uri *root;        /* NULL if it is not known yet */
    struct uri *own;         /* where the others expect this process, or NULL if anywhere will do */
    struct port_range ports; /* if they look for it on several */
    bool met;                /* bootstrap_meet() has succeeded */
};

struct round {
    unsigned number;
    size_t capacity; /* the most that any rank shares; all give the same */
    nanos deadline;
    void *gathered; /* NULL, or what the method keeps for fetch(); the caller frees it */
};

/* All but `prepare` may be left out. */
struct bootstrap_method {
    bool needs_key; /* unless the job is local */

    /* A launcher's: sets the rank from the environment, and `size` and `spans_hosts` if they are known. */
    rh_status (*identify)(struct job_info *info, rh_error *why);

    rh_status (*prepare)(const struct bootstrap_env *env, struct job_info *info, rh_error *why);

    /* For a method that has a channel to all ranks, which others may read. Every rank calls share() in every
     * round, and it returns once all have. fetch() then gives the start of what one rank has shared in that
     * round. */
    rh_status (*share)(struct job_info *info, struct round *round, const void *bytes, size_t length,
                       rh_error *why);
    rh_status (*fetch)(struct job_info *info, const struct round *round, int rank, void *bytes, size_t length,
                       rh_error *why);

    /* For a method that has a place where URIs are left. read_root() runs on the loop, again and again until
     * this rank has registered, and gives rank 0's URI only if it is not the one that it gave before. */
    rh_status (*publish_uri)(struct job_info *info, const char *uri, rh_error *why);
    struct uri *(*read_root)(struct job_info *info);

    /* Asks the launcher to kill every rank, and need not return. */
    void (*abort)(struct job_info *info, int status, const char *message);

    /* For a launcher that must hear of an abort before any rank exits. The other ranks wait here. */
    void (*await_abort)(struct job_info *info, int status);

    void (*release)(struct job_info *info);
};

extern const struct bootstrap_method bootstrap_alone;
extern const struct bootstrap_method bootstrap_shared_directory;
extern const struct bootstrap_method bootstrap_allgather;
extern const struct bootstrap_method bootstrap_peers;
extern const struct bootstrap_method bootstrap_root;

/* Chooses a method. The caller calls job_info_free(), whatever the outcome. */
rh_status bootstrap_prepare(const struct bootstrap_env *env, struct job_info *info, rh_error *why);

/* Follows the attempt to listen, which gave `uri`, or else NULL and the failure in `why`. Even then it must
 * be called, since the others may be waiting. It can change info->key and info->root. */
rh_status bootstrap_meet(const struct bootstrap_env *env, struct job_info *info, const char *uri,
                         rh_error *why);

void job_info_free(struct job_info *info);

/* Fails unless the rank and the size are known. */
rh_status job_info_check_place(const struct job_info *info, rh_error *why);

bool uri_is_loopback(const struct uri *uri);
