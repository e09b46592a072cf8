/* One end of a verbs reliable connection: its queue pair, and its registered memory. It has a protection
 * domain of its own, so a key that it gives out is good for this one peer. The only key that writes is the
 * incoming ring's. Calls that can fail return 0 or an errno value. */
#pragma once

#include "base/verbs/port.h"
#include "config/settings.h"
#include "dataplane/link/rdma/completion_queue.h"
#include "dataplane/link/rdma/record_ring.h"

/* Every record may be followed by one that returns credit, and the probe comes first. */
enum { RC_RECEIVES = 2 * RECORD_RING_SLOTS + 1, RC_SENDS = RECORD_RING_SLOTS + 8 };
_Static_assert(RC_RECEIVES + RC_SENDS <= MEMBER_COMPLETIONS, "a completion queue cannot overflow");

/* A completion's `work` is one of these, or else the kind of the record that was written. */
enum { WORK_RECEIVE = RECORD_KINDS, WORK_READ };

struct remote_memory {
    uint64_t address;
    uint32_t key;
};

/* What the other end needs to know. */
struct rc_address {
    uint32_t number;
    uint32_t first_sequence;
    struct remote_memory ring;
};

struct rc_pair {
    struct completion_member member;
    const struct rdma_device *device;
    struct rdma_port port;
    struct rc_address own;
    struct remote_memory their_ring;
    struct ibv_pd *domain;
    struct ibv_qp *qp;
    size_t inline_max;
    uint64_t posted; /* sends and reads */
    uint64_t completed;

    size_t ring_size;
    uint8_t *incoming;
    uint8_t *outgoing; /* what lies at an offset here is written to that offset of their ring */
    uint8_t *scratch;  /* of RECORD_LENGTH_MAX bytes, which the peer cannot reach */
    struct ibv_mr *incoming_region;
    struct ibv_mr *own_region;
};

struct rc_setup {
    struct rdma_device *device;
    struct poller *poller;
    const struct rdma_port *port;
    size_t ring_size;
    bool may_be_read; /* by the peer, where rc_pair_register() allows it */
};

/* The caller has set the member's functions. rc_pair_close() follows even a failure. */
int rc_pair_open(struct rc_pair *pair, const struct rc_setup *setup);

/* On RoCE this resolves the peer's Ethernet address, which can take a second. It needs no lock. */
int rc_pair_connect(struct rc_pair *pair, const struct rdma_port *their_port, const struct rc_address *theirs,
                    const struct settings *settings);

/* After this, the adapter touches no memory on the pair's behalf. Registrations can then be ended. */
void rc_pair_stop(struct rc_pair *pair);
void rc_pair_close(struct rc_pair *pair);

/* With IBV_ACCESS_REMOTE_READ or IBV_ACCESS_LOCAL_WRITE. NULL, with errno set, on failure. */
struct ibv_mr *rc_pair_register(struct rc_pair *pair, struct iovec memory, int access);
void rc_pair_deregister(struct rc_pair *pair, struct ibv_mr **region);

static inline bool rc_pair_can_post(const struct rc_pair *pair)
{
    return pair->posted - pair->completed < RC_SENDS;
}

int rc_pair_write(struct rc_pair *pair, size_t offset, struct record_header header);

/* `to` lies in `region`, or in the scratch memory if that is NULL. */
int rc_pair_read(struct rc_pair *pair, struct remote_memory from, struct iovec to,
                 const struct ibv_mr *region);

/* Replaces a receive that a write has used up. */
int rc_pair_receive(struct rc_pair *pair);
