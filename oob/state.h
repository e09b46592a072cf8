/* The inside of the control plane: one struct with a part for each module, and the few helpers that all of
 * them use. Only files in oob/ include it, and everything here happens on the loop's thread.
 *
 * Modules share one habit. An event records a fact and sets a timer; the timer's `review` then compares the
 * facts with what is wanted, and acts. So no module runs inside itself, and what follows a broken connection
 * is the ordinary code, run again. */
#pragma once

#include "base/error.h"
#include "oob/auth/keyring.h"
#include "oob/bootstrap/bootstrap.h"
#include "oob/dial/control.h"
#include "oob/dial/mtu.h"
#include "oob/dynamic/name_client.h"
#include "oob/dynamic/relay.h"
#include "oob/interface_monitor.h"
#include "oob/job/abort.h"
#include "oob/job/failure_detector.h"
#include "oob/job/fence.h"
#include "oob/job/join.h"
#include "oob/job/leave.h"
#include "oob/job/membership.h"
#include "oob/job/parent_link.h"
#include "oob/job/registry.h"
#include "oob/job/tree.h"
#include "oob/kvs/lookup_cache.h"
#include "oob/kvs/name_changes.h"
#include "oob/kvs/name_server.h"
#include "oob/kvs/values.h"
#include "oob/listen/accept.h"
#include "oob/listen/datagrams.h"
#include "oob/listen/listen.h"
#include "oob/naming/card.h"
#include "oob/oob.h"
#include "oob/peer/peer.h"
#include "oob/routing/route.h"
#include "oob/routing/user_messages.h"
#include "oob/status/status_server.h"

struct oob {
    struct platform *platform;
    const struct settings *settings;
    const struct logger *log;
    struct oob_callbacks callbacks;
    struct timers timers;

    struct plan plan;
    struct oob_identity identity;
    uint32_t rank;
    uint32_t size;
    uint64_t incarnation;
    uint64_t run; /* 0 until the root has told it */
    char name[LOG_NAME_MAX];
    char label[CHANNEL_PEER_NAME_MAX]; /* such as "train.3 on node2" */
    struct keyring keys;

    struct interfaces interfaces; /* replaced when they change, so nothing keeps a pointer into them */
    struct monitor monitor;
    struct listening listening;
    struct datagrams datagrams;
    struct callers callers;
    struct desk desk;
    struct dialling dialling;
    struct path_mtus path_mtus;
    struct list connections;
    struct peers peers;

    struct join join;
    struct registry registry;
    struct tree tree;
    struct uplink uplink;
    struct news news;
    struct rollcall rollcall;
    struct fence fence;
    struct values values;
    struct retries retries;
    struct leave leave;
    struct aborting aborting;
    struct routing routing;
    struct post post;
    struct associations associations;
    struct server server;
    struct changes changes;
    struct directory directory;
    struct relay relay;

    struct rankset scratch; /* for use within one function, across no call into another module */

    rh_error *failure; /* NULL, or why the control plane has stopped */
    rh_error failure_storage;
    struct timer collapse;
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
