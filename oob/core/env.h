/* This defines struct oob, which all layers of the control plane share. Everything here happens on the event
 * thread.
 *
 * Each layer keeps its own state in a struct that its state.h defines, and calls only the layers below it. It
 * reports upwards through a table of hooks, which wiring.c fills in.
 *
 * Modules share one habit. An event records a fact and sets a timer; the timer's `review` then compares the
 * facts with what is wanted, and acts. So no module runs inside itself, and what follows a broken connection
 * is the ordinary code, run again. */
#pragma once

#include "base/error.h"
#include "base/rankset.h"
#include "oob/core/timer.h"
#include "oob/oob.h"

enum { ALIAS_MAX = 32 };

struct oob {
    struct platform *platform;
    const struct settings *settings;
    const struct logger *log;
    struct oob_callbacks callbacks;
    struct timers timers;
    struct interfaces interfaces; /* replaced when they change, so nothing keeps a pointer into them */
    struct list connections;

    struct oob_identity identity;
    uint32_t rank;
    uint32_t size;
    uint64_t incarnation;
    uint64_t run; /* 0 until the root has told it */
    char name[LOG_NAME_MAX];
    char label[CHANNEL_PEER_NAME_MAX]; /* such as "train.3 on node2" */
    char alias[ALIAS_MAX]; /* the job by which other servers know it; empty unless there are any */

    bool joined; /* and has not failed since */
    bool leaving;
    bool said_goodbye;
    rh_error *failure; /* NULL, or why the control plane has stopped */
    rh_error failure_storage;
    struct timer failure_timer;

    /* The layers' own state, from the bottom up. */
    struct keyring *keys;
    struct job_info *job_info;
    struct peers *peers;
    struct dialling *dialling;
    struct listening *listening;
    struct job_state *job;
    struct router *router;
    struct kvs *kvs;
    struct dynamic *dynamic;
    struct server *server;
    struct status_server *status_server;
    struct monitor *monitor;
};

static inline nanos oob_now(const struct oob *oob)
{
    return timers_now(&oob->timers);
}

/* It goes on while the process is suspended, so it can order what different processes did. */
static inline nanos oob_real_time(const struct oob *oob)
{
    return oob->platform->calls->now(oob->platform);
}

/* Whether the job's ranks come and go as they please, with no tree. */
static inline bool oob_is_open(const struct oob *oob)
{
    return oob->settings->membership == MEMBERSHIP_OPEN;
}

/* Stops the control plane, soon: everything under way fails with this diagnosis, and every peer is gone. */
void oob_fail(struct oob *oob, const rh_error *why);
/* The same, with this process's label before the reason. */
void oob_fail_because(struct oob *oob, rh_status status, const char *reason);

/* Zeroed memory, or NULL after oob_out_of_memory(). */
void *oob_allocate(struct oob *oob, size_t length);

/* The caller frees the data. Empty after oob_out_of_memory(). */
ProtobufCBinaryData oob_pack_ranks(struct oob *oob, const struct rankset *ranks);

static inline void unpack_ranks(struct rankset *ranks, ProtobufCBinaryData packed)
{
    rankset_unpack(ranks, packed.data, packed.len);
}

/* A status from the wire, as one that means failure. */
static inline rh_status failure_status(uint32_t status)
{
    return status >= RH_PEER_LEFT && status <= RH_SYSTEM ? (rh_status)status : RH_PROTOCOL;
}
