#include "dataplane/rma/mapped.h"

#include "dataplane/core/guard.h"
#include "dataplane/link/shm/shared_memory.h"
#include "dataplane/rma/atomic.h"
#include "dataplane/tag/send.h"

#include <stdlib.h>

static void unmap(struct endpoint *endpoint, struct shared_memory *memory)
{
    shared_memory_unmap(memory);
    free(memory);
    endpoint->dp->rma.mapped_count--;
}

/* If anything fails, the accesses go on by frames. */
void mapped_add(struct endpoint *endpoint, int fd)
{
    struct shared_memory *memory = endpoint_is_over(endpoint) ? NULL : malloc(sizeof *memory);
    if (!memory || !shared_memory_map(memory, fd)) {
        free(memory);
        return;
    }
    endpoint->dp->rma.mapped_count++;
    mapped_remove(endpoint, memory->rkey);
    if (!map_put(&endpoint->rma.mapped, map_key(memory->rkey, 0), memory))
        unmap(endpoint, memory);
}

void mapped_remove(struct endpoint *endpoint, uint64_t rkey)
{
    struct shared_memory *memory = map_remove(&endpoint->rma.mapped, map_key(rkey, 0));
    if (memory)
        unmap(endpoint, memory);
}

void mapped_end(struct endpoint *endpoint)
{
    size_t position = 0;
    for (struct shared_memory *memory; (memory = map_next(&endpoint->rma.mapped, &position));)
        unmap(endpoint, memory);
    map_free(&endpoint->rma.mapped);
    map_free(&endpoint->rma.shared);
}

/* The start of the region here, or NULL. */
static uint8_t *admit(struct endpoint *endpoint, uint64_t rkey, unsigned rights, uint64_t end_offset)
{
    const struct shared_memory *memory = endpoint ? map_get(&endpoint->rma.mapped, map_key(rkey, 0)) : NULL;
    bool admitted = memory && (memory->rights & rights) == rights && end_offset <= memory->length &&
                    !shared_memory_is_destroyed(memory);
    return admitted ? memory->base : NULL;
}

/* The request completes with the call, and nobody can look at it before that returns. */
static rh_status report(struct endpoint *endpoint, enum request_kind kind, uint64_t length,
                        struct completion completion)
{
    if (completion_is_unsignaled(completion))
        return RH_OK;
    struct request *request = request_open(endpoint->dp, kind, endpoint->peer, completion);
    if (!request)
        return RH_NO_MEMORY;
    request->length = length;
    request->tag = completion.op->notify_tag;
    request->immediate = completion.op->immediate;
    request_complete(endpoint->dp, request);
    return RH_OK;
}

static void copy_piece(enum request_kind kind, uint8_t *remote, const struct layout *memory,
                       uint64_t position, size_t length)
{
    if (kind == REQUEST_PUT)
        layout_read(memory, position, remote, length);
    else
        layout_write(memory, position, remote, length);
}

static void copy(enum request_kind kind, uint8_t *base, const struct layout *offsets,
                 const struct layout *memory)
{
    if (layout_is_plain(offsets)) {
        copy_piece(kind, base + offsets->base, memory, 0, memory->total);
    } else {
        for (struct iov_iter iter = layout_iter(offsets, 0, memory->total); iter.left;) {
            uint64_t position = memory->total - iter.left;
            struct iovec piece = iov_iter_next(&iter);
            copy_piece(kind, base + (uintptr_t)piece.iov_base, memory, position, piece.iov_len);
        }
    }
}

NOINLINE FLATTEN bool mapped_transfer(struct dataplane *dp, enum request_kind kind,
                                      const struct target *target, struct layout *memory,
                                      struct completion completion, rh_status *status)
{
    struct endpoint *endpoint = endpoint_open_for(dp, target->peer, status);
    uint8_t *base =
        admit(endpoint, target->rkey, kind == REQUEST_PUT ? RH_WRITE : RH_READ, target->end_offset);
    if (!base)
        return false;
    bool notifies = completion.op->flags & RH_NOTIFY;
    guard_buffer(dp, memory, memory->total, kind == REQUEST_PUT ? RH_READ : RH_WRITE);
    if (memory->guarded || (notifies && !send_can_wait(endpoint)))
        return false;
    *status = report(endpoint, kind, memory->total, completion);
    if (*status != RH_OK)
        return true;
    copy(kind, base, &target->offsets, memory);

    /* A transfer that has completed comes before all later ones, on any processor. A flush has the same
     * fence. */
    if (kind == REQUEST_GET)
        atomic_thread_fence(memory_order_acquire);
    else if (!completion_is_unsignaled(completion))
        atomic_thread_fence(memory_order_seq_cst);
    ++*(kind == REQUEST_PUT ? &endpoint->counters.puts : &endpoint->counters.gets);
    if (notifies)
        send_notification(endpoint, completion.op->notify_tag, completion.op->immediate);
    return true;
}

FLATTEN bool mapped_atomic(struct dataplane *dp, const struct target *target, const rh_update *update,
                           struct completion completion, rh_status *status)
{
    struct endpoint *endpoint = endpoint_open_for(dp, target->peer, status);
    uint64_t offset = target->offsets.base;
    unsigned rights = RH_WRITE | (update->fetched ? RH_READ : 0);
    uint8_t *base = admit(endpoint, target->rkey, rights, offset + update->width);
    if (!base || offset > PTRDIFF_MAX || offset & (update->width - 1))
        return false;
    *status = report(endpoint, REQUEST_ATOMIC, update->width, completion);
    if (*status != RH_OK)
        return true;
    uint64_t old =
        atomic_update(base + offset, update->width, update->kind, update->operand, update->expected);
    struct layout variable = layout_buffer(update->fetched, update->fetched ? update->width : 0);
    atomic_store_fetched(&variable, old);
    endpoint->counters.atomics++;
    return true;
}
