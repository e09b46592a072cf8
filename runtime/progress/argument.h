/* Checks what callers pass, and turns it into the data plane's terms. A wrong argument is logged under the
 * function's name, since the functions that start operations return only a status. */
#pragma once

#include "dataplane/rma/initiator.h"
#include "runtime/context.h"

static inline bool argument_abi_is_known(int abi)
{
    return abi >= 1 && abi <= RH_ABI;
}

/* These log it, and return RH_INVALID. The line is out by the time that the program hears of it, unless the
 * log lags. The first is for a caller that does not hold the context's lock. */
rh_status argument_wrong(const rh_context *rh, const char *function, const char *format, ...)
    PRINTF_LIKE(3, 4) COLD;
rh_status argument_wrong_locked(rh_context *rh, const char *function, const char *format, ...)
    PRINTF_LIKE(3, 4) COLD;

static inline bool argument_context(int abi, const rh_context *rh)
{
    if (!context_is_usable(rh))
        return false;
    if (!argument_abi_is_known(abi))
        argument_wrong(rh, "railhead", "this program was built for a later version than %s", RH_VERSION);
    return argument_abi_is_known(abi);
}

/* False for a context that is not usable, or has no control plane. Not under the lock. */
bool argument_control(const rh_context *rh, const char *function);

static inline bool argument_is_buffer(const void *base, size_t length)
{
    return (base || !length) && length <= PTRDIFF_MAX && (uintptr_t)base + length >= length;
}

/* One call that starts an operation. Each check does nothing once an earlier one has failed, so a function
 * makes them all in a row and looks at `status` once. */
struct call {
    rh_context *rh;
    const char *function;
    rh_status status;
    bool retried;
    struct completion completion;
    struct layout memory;
    struct target target;
};

/* Takes the lock. `flags` are those that the operation allows; it may have a header if RH_MATCHED is one. */
void call_begin(struct call *call, rh_context *rh, const char *function, const rh_op *op, unsigned flags,
                rh_request **request);

/* The same for what delivering may depend on, which is allowed while the context is leaving. */
void call_begin_late(struct call *call, rh_context *rh, const char *function, const rh_op *op,
                     rh_request **request);

/* `also` is a further number that is allowed, or 0. */
void call_check_peer(struct call *call, rh_peer peer, rh_peer also);

void call_check_control(struct call *call);
void call_check(struct call *call, bool holds, const char *otherwise);
void call_take_buffer(struct call *call, const void *base, size_t length);
void call_take_layout(struct call *call, const rh_layout *layout);

/* These come after the local side, whose size the remote one has. */
void call_take_range(struct call *call, rh_peer peer, const rh_key *key, uint64_t offset);
void call_take_remote(struct call *call, rh_peer peer, const rh_remote *remote);

/* If the operation was told "busy" for a cause that reading may have lifted, reads and returns true. It does
 * so once for each call. */
bool call_retries(struct call *call);

/* Lets the lock go, and returns the status. */
rh_status call_end(struct call *call);

/* For the functions that start no operation. */
rh_status argument_peer(rh_context *rh, const char *function, rh_peer peer, rh_peer also);
