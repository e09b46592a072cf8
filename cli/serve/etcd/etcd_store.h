/* This is the store that keeps the records of any number of servers in one etcd cluster. */
#pragma once

#include "cli/serve/etcd/cluster.h"
#include "oob/server/store.h"

/* Comes on the event thread: with RH_OK when the directory has first been read, and with a failure if the
 * server cannot start or go on. */
typedef void etcd_outcome_fn(const rh_error *why);

/* Takes over the cluster. */
struct store *etcd_store_new(const struct etcd_cluster *cluster, const char *prefix, struct event_base *loop,
                             etcd_outcome_fn *tell);
