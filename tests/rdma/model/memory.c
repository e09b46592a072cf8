/* Protection domains and registered memory. */
#include "state.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { POPULATE_READ = 22, POPULATE_WRITE = 23 }; /* for madvise(), from Linux 5.14 on */

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    lock();
    if (context_of(context)->failed)
        return refuse(EIO);
    struct domain *domain = allocate(sizeof *domain);
    domain->verbs.context = context;
    context_of(context)->users++;
    unlock();
    return &domain->verbs;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    lock();
    require(!((struct domain *)pd)->users, "a domain is freed after its registrations and queue pairs");
    context_of(pd->context)->users--;
    unlock();
    free(pd);
    return 0;
}

static size_t page_offset(const void *memory)
{
    return (uintptr_t)memory % (size_t)getpagesize();
}

static size_t pinned_bytes(const void *memory, size_t length)
{
    size_t page = (size_t)getpagesize();
    return (page_offset(memory) + length + page - 1) / page * page;
}

static bool can_pin(uint8_t *memory, size_t length, bool writable)
{
    int advice = writable ? POPULATE_WRITE : POPULATE_READ;
    uint8_t *start = memory - page_offset(memory);
    return madvise(start, 0, advice) || !madvise(start, pinned_bytes(memory, length), advice);
}

static unsigned access_to(const struct region *region, const void *memory, size_t length)
{
    uintptr_t start = (uintptr_t)region->verbs.addr;
    bool overlaps = (uintptr_t)memory < start + region->verbs.length && start < (uintptr_t)memory + length;
    return overlaps ? region->access | MODEL_REGISTERED : 0;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    require(length, "a registration is not empty");
    require(access & IBV_ACCESS_LOCAL_WRITE ||
                !(access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)),
            "remote write access comes with local write access");
    bool is_mapped = can_pin(addr, length, access & IBV_ACCESS_LOCAL_WRITE);
    lock();
    if (context_of(pd->context)->failed || !is_mapped)
        return refuse(is_mapped ? EIO : EFAULT);
    struct device *device = (struct device *)pd->context->device;
    if (device->locked_bytes + pinned_bytes(addr, length) > device->lockable_bytes)
        return refuse(ENOMEM);
    device->locked_bytes += pinned_bytes(addr, length);
    struct region *region = allocate(sizeof *region);
    region->verbs = (struct ibv_mr){.context = pd->context, .pd = pd, .addr = addr, .length = length};
    region->verbs.lkey = ++model.last_number;
    region->verbs.rkey = ++model.last_number;
    region->access = (unsigned)access;
    LIST_INSERT_HEAD(&model.regions, region, node);
    ((struct domain *)pd)->users++;
    if (model.watched_memory)
        model.counts.watched_access |= access_to(region, model.watched_memory, model.watched_memory_length);
    unlock();
    return &region->verbs;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    lock();
    LIST_REMOVE((struct region *)mr, node);
    ((struct domain *)mr->pd)->users--;
    ((struct device *)mr->context->device)->locked_bytes -= pinned_bytes(mr->addr, mr->length);
    unlock();
    free(mr);
    return 0;
}

uint8_t *memory_at(const struct ibv_pd *domain, struct ibv_sge piece, unsigned access)
{
    bool is_remote = access & (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE);
    const struct region *region;
    LIST_FOREACH (region, &model.regions, node) {
        if (piece.lkey != (is_remote ? region->verbs.rkey : region->verbs.lkey))
            continue;
        uint64_t offset = piece.addr - (uintptr_t)region->verbs.addr;
        require(region->verbs.pd == domain, "a key belongs to the queue pair's domain");
        require((region->access & access) == access, "a registration allows the access");
        require(offset <= region->verbs.length && piece.length <= region->verbs.length - offset,
                "an access lies within its registration");
        return (uint8_t *)region->verbs.addr + offset;
    }
    require(false, is_remote ? "an rkey is registered until the access is over"
                             : "an lkey is registered until the work has completed");
    return NULL;
}

unsigned model_access_to(const void *memory, size_t length)
{
    unsigned access = 0;
    lock();
    const struct region *region;
    LIST_FOREACH (region, &model.regions, node)
        access |= access_to(region, memory, length);
    unlock();
    return access;
}
