/* A launcher whose ranks are on other hosts, or use MPI, tells its user's `railhead status` the key, and
 * where some of the ranks listen. It sends four lines of NAME=VALUE over an admin socket
 * (oob/sys/admin_socket.h), and then one for each MPI rank: a 1 if it has finalized or else a 0, and its
 * endpoint's URI, if any. */
#pragma once

#include "base/text.h"
#include "config/settings.h"

struct admin_socket;

/* The socket is named like a rank's, with this suffix in place of the rank. */
#define DISCOVERY_SUFFIX ".launcher"

struct discovery_rank {
    bool finalized;
    char *uri; /* This is that of its latest endpoint, or NULL. */
};

struct discovery_ranks {
    struct discovery_rank *items;
    uint32_t count;
};

struct discovery_info {
    const char *root; /* This is NULL until it is known. */
    enum security security;
    struct text others; /* This is one URI, whose addresses belong to different ranks. */
    size_t count;
    struct discovery_ranks mpi;
};

/* Returns the port on which this rank of the job listens, or 0 if it does not yet. Agents call this. */
int discovery_find_port(int rank);

/* Adds a rank's address. `host` is written as ssh takes it. */
void discovery_add(struct discovery_info *info, const char *host, uint16_t port);

/* Returns a listening socket for the launcher to poll, or -1. */
int discovery_open(void);

/* Answers one client, which gets a second to read, and frees `info`. Returns false if the socket must be
 * closed. */
bool discovery_answer(int admin_socket, struct discovery_info *info);

/* On success the caller frees the settings, which have `root` and may have `peers`, and the ranks. */
rh_status discovery_ask(const struct admin_socket *admin_socket, nanos timeout, struct settings *settings,
                        struct discovery_ranks *mpi, rh_error *why);
void discovery_ranks_free(struct discovery_ranks *ranks);
