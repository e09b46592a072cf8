/* The public calls for regions, puts, gets and atomics. A region's handle is its rkey. */
#include "base/error.h"
#include "base/random.h"
#include "dataplane/core/handle.h"
#include "dataplane/rma/region.h"
#include "runtime/progress/argument.h"

static void check_region(struct call *call, void *base, size_t length, unsigned rights, rh_region **region)
{
    call_check(call, region, "there is nowhere to put the region");
    call_check(call,
               rights & (RH_READ | RH_WRITE) && !(rights & ~(unsigned)(RH_READ | RH_WRITE | RH_BY_ADDRESS)),
               "the rights must be RH_READ, RH_WRITE or both");
    call_take_buffer(call, base, length);
}

/* With `allocates`, it sets `*base`. */
static rh_status create_with_random_key(struct call *call, bool allocates, void **base, size_t length,
                                        unsigned rights, rh_region **region)
{
    if (call->status != RH_OK)
        return call_end(call);
    struct dataplane *dp = &call->rh->dp;
    uint64_t rkey = 0;
    do {
        if (!random_fill(&rkey, sizeof rkey))
            call->status = RH_SYSTEM;
        else if (!rkey)
            call->status = RH_BUSY;
        else
            call->status = allocates ? region_allocate(dp, rkey, length, rights, base)
                                     : region_create(dp, rkey, *base, length, rights);
    } while (call->status == RH_BUSY);
    if (call->status == RH_SYSTEM)
        log_error(&call->rh->log, "%s: %s", call->function, errno_text(errno));
    *region = call->status == RH_OK ? handle_from_id(rkey) : NULL;
    return call_end(call);
}

rh_status rh_region_create(rh_context *rh, void *base, size_t length, unsigned rights, rh_region **region)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    struct call call;
    call_begin(&call, rh, "rh_region_create", NULL, 0, NULL);
    check_region(&call, base, length, rights, region);
    return create_with_random_key(&call, false, &base, length, rights, region);
}

rh_status rh_region_allocate(rh_context *rh, size_t length, unsigned rights, void **base, rh_region **region)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    struct call call;
    call_begin(&call, rh, "rh_region_allocate", NULL, 0, NULL);
    call_check(&call, base, "there is nowhere to put the address");
    call_check(&call, !(rights & RH_BY_ADDRESS), "an allocated region cannot be reached by address");
    check_region(&call, NULL, 0, rights, region);
    return create_with_random_key(&call, true, base, length, rights, region);
}

/* No rkey is 0. */
static uint64_t rkey_for(uint64_t number)
{
    return number + 1;
}

rh_status rh_region_create_numbered(rh_context *rh, uint64_t number, void *base, size_t length,
                                    unsigned rights, rh_region **region)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    struct call call;
    call_begin(&call, rh, "rh_region_create_numbered", NULL, 0, NULL);
    call_check(&call, rkey_for(number), "the number may not be UINT64_MAX");
    check_region(&call, base, length, rights, region);
    if (call.status != RH_OK)
        return call_end(&call);
    call.status = region_create(&rh->dp, rkey_for(number), base, length, rights);
    *region = call.status == RH_OK ? handle_from_id(rkey_for(number)) : NULL;
    return call_end(&call);
}

rh_key rh_key_from_number(uint64_t number)
{
    return frame_key_of(rkey_for(number));
}

rh_key rh_region_key(const rh_region *region)
{
    return frame_key_of(handle_id(region));
}

rh_status rh_region_destroy(rh_context *rh, rh_region *region)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    context_lock(rh);
    if (region_is_being_read(&rh->dp, handle_id(region)))
        wait_look(rh);
    rh_status status = region_destroy(&rh->dp, handle_id(region));
    context_unlock(rh);
    return status == RH_OK ? RH_OK : argument_wrong(rh, "rh_region_destroy", "there is no such region");
}

typedef rh_status transfer_fn(struct dataplane *dp, struct target *target, struct layout *memory,
                              struct completion completion);

static rh_status transfer_checked(struct call *call, transfer_fn *transfer)
{
    struct dataplane *dp = &call->rh->dp;

    /* A rail's speed is measured from the moment that it is given bulk. */
    if (call->status == RH_OK && call->memory.total > dp->copy_limit)
        dp->now = clock_now();
    while (call->status == RH_OK) {
        call->status = transfer(dp, &call->target, &call->memory, call->completion);
        if (!call_retries(call))
            break;
    }
    return call_end(call);
}

FLATTEN rh_status rh_put(rh_context *rh, rh_peer peer, rh_key key, uint64_t offset, const void *data,
                         size_t length, rh_request **request)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    struct call call;
    call_begin(&call, rh, "rh_put", NULL, 0, request);
    call_take_buffer(&call, data, length);
    call_check_peer(&call, peer, 0);
    call_take_range(&call, peer, &key, offset);
    return transfer_checked(&call, rma_put);
}

rh_status rh_put_with_abi(int abi, rh_context *rh, rh_peer peer, const rh_remote *target,
                          const rh_layout *data, const rh_op *op, rh_request **request)
{
    if (!argument_context(abi, rh))
        return RH_INVALID;
    struct call call;
    call_begin(&call, rh, "rh_put_with", op, RH_NOTIFY, request);
    call_take_layout(&call, data);
    call_check_peer(&call, peer, 0);
    call_take_remote(&call, peer, target);
    return transfer_checked(&call, rma_put);
}

FLATTEN rh_status rh_get(rh_context *rh, rh_peer peer, rh_key key, uint64_t offset, void *buffer,
                         size_t length, rh_request **request)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    struct call call;
    call_begin(&call, rh, "rh_get", NULL, 0, request);
    call_take_buffer(&call, buffer, length);
    call_check_peer(&call, peer, 0);
    call_take_range(&call, peer, &key, offset);
    return transfer_checked(&call, rma_get);
}

rh_status rh_get_with_abi(int abi, rh_context *rh, rh_peer peer, const rh_remote *source,
                          const rh_layout *buffer, const rh_op *op, rh_request **request)
{
    if (!argument_context(abi, rh))
        return RH_INVALID;
    struct call call;
    call_begin(&call, rh, "rh_get_with", op, RH_NOTIFY, request);
    call_take_layout(&call, buffer);
    call_check_peer(&call, peer, 0);
    call_take_remote(&call, peer, source);
    return transfer_checked(&call, rma_get);
}

rh_status rh_atomic_abi(int abi, rh_context *rh, rh_peer peer, rh_key key, uint64_t offset,
                        const rh_update *update, const rh_op *op, rh_request **request)
{
    if (!argument_context(abi, rh))
        return RH_INVALID;
    struct call call;
    call_begin(&call, rh, "rh_atomic", op, 0, request);
    call_check_peer(&call, peer, 0);
    call_check(&call, update, "the update is NULL");
    call_check(&call, !update || (unsigned)update->kind <= RH_COMPARE_SWAP,
               "there is no such kind of update");
    call_check(&call, !update || update->width == 4 || update->width == 8, "the width must be 4 or 8");
    const struct target target = {.peer = peer, .rkey = frame_rkey_of(&key), .offsets.base = offset};
    while (call.status == RH_OK) {
        call.status = rma_atomic(&rh->dp, &target, update, call.completion);
        if (!call_retries(&call))
            break;
    }
    return call_end(&call);
}

rh_status rh_accumulate(rh_context *rh, rh_peer peer, rh_key key, uint64_t offset, rh_atomic_kind kind,
                        rh_type type, size_t count, const void *operands, const void *expected, void *fetched,
                        const rh_op *op, rh_request **request)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    const struct accumulation accumulation = {kind, type, count, operands, expected, fetched};
    unsigned width = accumulation_width(&accumulation);
    struct call call;
    call_begin(&call, rh, "rh_accumulate", op, 0, request);
    call_check_peer(&call, peer, 0);
    call_check(&call, width, "there is no such kind of update for that type");
    call_check(&call, count && count <= RH_ACCUMULATE_MAX / MAX(width, 1U),
               "the elements must have 1 to 4,096 bytes");
    call_check(&call, operands || !accumulation_has_operands(&accumulation), "the operands are NULL");
    call_check(&call, expected || !accumulation_has_expected(&accumulation),
               "the expected elements are NULL");
    const struct target target = {.peer = peer, .rkey = frame_rkey_of(&key), .offsets.base = offset};
    while (call.status == RH_OK) {
        call.status = rma_accumulate(&rh->dp, &target, &accumulation, call.completion);
        if (!call_retries(&call))
            break;
    }
    return call_end(&call);
}
