#include "dataplane/link/shm/cma.h"

#include "dataplane/core/layout.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { BATCH_PIECES = 64, SMALLEST_PAGE = 4096 };

/* Stretches of equal length on both sides, with a spare place for the secret. */
struct batch {
    size_t count;
    uint64_t secret;
    struct iovec from[BATCH_PIECES + 1];
    struct iovec to[BATCH_PIECES + 1];
};

/* The secret is read last, and the writer wipes it before it takes its memory back. So finding it shows that
 * the bytes before it were the right process's, and still valid. */
static int copy_in(const struct cma_peer *cma_peer, struct batch *batch)
{
    batch->secret = 0;
    size_t count = batch->count + 1;
    batch->from[batch->count] =
        (struct iovec){layout_pointer(cma_peer->secret_address), sizeof batch->secret};
    batch->to[batch->count] = (struct iovec){&batch->secret, sizeof batch->secret};
    ssize_t copied = process_vm_readv(cma_peer->pid, batch->to, count, batch->from, count, 0);
    if (copied < 0)
        return -errno;
    if ((size_t)copied != iov_length(batch->to, count))
        return -EFAULT;
    return batch->secret == cma_peer->secret ? 0 : -ECONNRESET;
}

/* Within one user and one pid namespace only: the reader may be sent to any of the writer's memory. */
void cma_prove(struct cma_peer *cma_peer, struct ring *incoming, int socket)
{
    struct ring_memory *memory = incoming->memory;
    struct ucred peer;
    socklen_t length = sizeof peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &length) || peer.uid != geteuid() ||
        peer.pid != memory->pid)
        return;
    *cma_peer = (struct cma_peer){peer.pid, memory->secret, memory->secret_address};
    struct batch nothing = {0};
    if (copy_in(cma_peer, &nothing))
        cma_peer->pid = 0;
    else
        atomic_store(&memory->may_use_cma, 1);
}

static void fault_in(struct iovec piece)
{
    const volatile char *bytes = piece.iov_base;
    for (size_t at = 0; at < piece.iov_len; at += SMALLEST_PAGE - (uintptr_t)(bytes + at) % SMALLEST_PAGE)
        (void)bytes[at];
}

bool cma_make(struct ring *outgoing, struct iovec piece)
{
    if (!ring_has_room(outgoing))
        return false;
    fault_in(piece);
    return ring_write_cma(outgoing, piece);
}

int cma_fetch(const struct cma_peer *cma_peer, struct ring *incoming, struct iov_iter *to)
{
    if (!cma_peer->pid)
        return -EPROTO;
    if (atomic_load(&incoming->memory->recalled))
        return -ECONNRESET;
    struct batch batch;
    batch.count = 0;
    for (; to->left && batch.count < BATCH_PIECES && ring_front(incoming) == RING_CMA; batch.count++) {
        struct iovec piece = iov_iter_take(to, incoming->open.left);
        batch.to[batch.count] = piece;
        batch.from[batch.count] = (struct iovec){layout_pointer(incoming->open.address), piece.iov_len};
        ring_consume(incoming, piece.iov_len);
    }
    int error = copy_in(cma_peer, &batch);
    for (size_t i = 0; error && i < batch.count; i++)
        memset(batch.to[i].iov_base, 0, batch.to[i].iov_len);
    return error;
}
