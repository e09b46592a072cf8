#include "collective/algorithm/lane.h"

#include "base/compiler.h"
#include "base/copy.h"

void lane_note_start(struct lane *lane, rh_peer peer, rh_status status)
{
    struct run *run = lane->run;
    if (status == TRANSFER_PENDING) {
        lane->pending++;
    } else if (UNLIKELY(status != RH_OK) && run->failure == RH_OK) {
        run->failure = status;
        run->failed_peer = peer;
    }
}

void lane_send(struct lane *lane, int rank, const void *data, size_t length)
{
    const struct transport *transport = &lane->run->env->transport;
    struct transfer transfer = {lane, lane->run->peers[rank], lane->tag, (void *)data, length, NULL};
    if (length)
        lane_note_start(lane, transfer.peer, transport->send(transport->user, &transfer));
}

void lane_receive(struct lane *lane, int rank, void *buffer, size_t length)
{
    const struct transport *transport = &lane->run->env->transport;
    struct transfer transfer = {lane, lane->run->peers[rank], lane->tag, buffer, length, NULL};
    if (length)
        lane_note_start(lane, transfer.peer, transport->receive(transport->user, &transfer));
}

void lane_receive_operand(struct lane *lane, int rank, uint8_t *result, const uint8_t *own, size_t length)
{
    uint8_t *buffer = result == own ? lane->scratch : result;
    lane->due.result = result;
    lane->due.own = own;
    lane->due.received = buffer;
    lane->due.length = length;
    lane_receive(lane, rank, buffer, length);
}

void copy_unless_same(void *to, const void *from, size_t length)
{
    if (length && to != from)
        copy_bytes(to, from, length);
}
