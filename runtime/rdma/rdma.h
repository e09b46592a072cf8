/* RDMA rails, as the rest of the runtime sees them. They are set up over a TCP rail that the control plane
 * has made, which then stands by, so the control plane knows nothing of them. A thread of their own does
 * that, since verbs can block. It starts with the first TCP rail, and only on a host that has a device. */
#pragma once

#include "base/channel.h"
#include "base/text.h"
#include "config/settings.h"

struct endpoint;
struct connector;

struct rdma {
    bool considered;
    struct connector *connector; /* NULL unless the thread has started */
};

/* ---- Under the context's lock ---- */

/* A TCP rail has been attached. */
void rdma_meet(rh_context *rh, rh_peer number, const struct path *path);

/* Whether the peer has yet to tell its ports, or a rail to it is half made. A peer that does not use RDMA
 * never tells them. */
bool rdma_is_being_set_up(const rh_context *rh, rh_peer peer);

/* These two are the data plane's callbacks. */
void rdma_take_setup(void *rh, rh_peer number, const struct path *via, const uint8_t *bytes, size_t length);
void rdma_end_peer(void *rh, rh_peer number);

/* Rails that are half made may have been agreed under a key that is now withdrawn, and start again. */
void rdma_note_key_change(rh_context *rh);

/* Closes the rails for good, if the kernel would let a fork take pages from under the adapter. */
void rdma_prepare_for_fork(rh_context *rh);

/* ---- Without it ---- */

/* The first comes before the data plane is freed, and the second after. */
void rdma_stop(rh_context *rh);
void rdma_free(rh_context *rh);

/* Appends a line for each port of this host, with whether it would be used and why; or nothing, if it has no
 * device and the settings do not ask for one. */
void rdma_describe_host(const struct settings *settings, struct text *text);
