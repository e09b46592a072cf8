/* An Unreliable Datagram queue pair with its registered buffers. All receives but the one being read are kept
 * posted. Sends are copied, and their completions are collected by later sends, so only a receive wakes
 * anyone. */
#pragma once

#include "oob/sys/ud/handles.h"
#include "oob/transport/datagram_socket.h"

struct queue_pair {
    struct adapter *adapter;
    struct handles *handles;
    struct ib_address address;
    struct ibv_comp_channel *channel;
    struct ibv_cq *receive_cq;
    struct ibv_cq *send_cq;
    struct ibv_qp *qp;
    bool broken; /* by a failed request, until it has been started again */

    uint32_t depth; /* buffers in each direction */
    size_t stride;
    uint8_t *buffers; /* those for receiving first */
    struct ibv_mr *region;
    int64_t lent; /* the buffer that is being read, or -1 */

    uint64_t posted; /* counts of sends, which complete in order */
    uint64_t completed;
    struct handle **in_use; /* by the send in each buffer */
};

/* Call queue_pair_close() in any case. */
rh_status queue_pair_open(struct queue_pair *pair, struct handles *handles, const struct settings *settings,
                          rh_error *why);
void queue_pair_close(struct queue_pair *pair);

/* Drops all that is posted, and so releases the handles of the sends. Not while a datagram is being read. */
void queue_pair_restart(struct queue_pair *pair);

/* As for a datagram socket. */
int queue_pair_send(struct queue_pair *pair, const struct ib_address *to, const uint8_t *bytes,
                    size_t length);
bool queue_pair_receive(struct queue_pair *pair, struct datagram *datagram);

/* Once the channel is readable. The next receive makes it so again, but not those that are waiting
 * already. */
void queue_pair_rearm(struct queue_pair *pair);
