/* A probe is one call to a process, to ask for its status. It races every address, first by the kernel's
 * choice of route and then from each source address and device, and never retries one that has failed. Unlike
 * a dial it needs no control plane, and leaves no trace in either side's peer table. */
#pragma once

#include "oob/auth/keyring.h"
#include "oob/core/timer.h"
#include "oob/naming/uri.h"
#include "proto/control.pb-c.h"
#include "proto/status.pb-c.h"

struct probe;

struct probe_params {
    struct timers *timers;
    const struct keyring *keys; /* outlives the probe, as does `job` */
    const char *job;            /* with `rank`, whom to expect; empty for any process */
    uint32_t rank;
    uint64_t incarnation; /* or 0 for any */

    /* Comes once: with a socket whose handshake has ended, or with NULL when every address has failed. The
     * callee owns the socket, and may free the probe. */
    void (*ended)(void *owner, struct socket *socket);
    void *owner;
};

/* NULL if memory ran out. Addresses are to be added before the loop runs again. */
struct probe *probe_new(const struct probe_params *params);
void probe_free(struct probe *probe);

/* `host` is resolved if `address` has only a port. */
void probe_add(struct probe *probe, const char *host, struct address address);
void probe_add_uri(struct probe *probe, const struct uri *uri);

/* Adds the contacts that may lead to the card's process from a host with these interfaces. */
void probe_add_card(struct probe *probe, const Wire__Card *card, const struct interfaces *interfaces);

/* What the attempts show so far. It appends a line for each address. */
Status__Cause probe_explain(const struct probe *probe, rh_error *why);
