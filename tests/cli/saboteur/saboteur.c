/* Linked into a copy of the railhead command, between `check` and the library. Rank 1 commits the one fault
 * that the variable SABOTAGE names, once. */
#include <railhead.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* Longer than what `check` says besides its user messages, and short enough to be copied by the call. */
enum { PARCEL_MIN = 64, USER_MESSAGE_MAX = 200, TAG_VOID = 1 };

__typeof__(rh_send) __real_rh_send, __wrap_rh_send;
__typeof__(rh_put) __real_rh_put, __wrap_rh_put;
__typeof__(rh_get_with_abi) __real_rh_get_with_abi, __wrap_rh_get_with_abi;
__typeof__(rh_atomic_abi) __real_rh_atomic_abi, __wrap_rh_atomic_abi;

static bool strikes(rh_context *rh, rh_peer peer, const char *fault)
{
    static bool struck;
    const char *wanted = getenv("SABOTAGE");
    if (struck || rh_rank(rh) != 1 || peer == 1 || !wanted || strcmp(wanted, fault) != 0)
        return false;
    struck = true;
    return true;
}

/* Sends a message only after the next one. */
static struct {
    bool waiting;
    uint64_t tag;
    char data[USER_MESSAGE_MAX];
    size_t length;
} late;

static rh_status pretend_to_send(rh_context *rh, rh_request **request)
{
    return __real_rh_send(rh, rh_rank(rh), TAG_VOID, NULL, 0, request);
}

rh_status __wrap_rh_send(rh_context *rh, rh_peer peer, uint64_t tag, const void *data, size_t length,
                         rh_request **request)
{
    if (length >= PARCEL_MIN && length <= USER_MESSAGE_MAX) {
        if (strikes(rh, peer, "flip"))
            ((char *)data)[length - 1] ^= 0x10;
        if (strikes(rh, peer, "shorten"))
            length--;
        if (strikes(rh, peer, "drop"))
            return pretend_to_send(rh, request);
        if (strikes(rh, peer, "double"))
            __real_rh_send(rh, peer, tag, data, length, NULL);
        if (strikes(rh, peer, "reorder")) {
            late.waiting = true;
            late.tag = tag;
            late.length = length;
            memcpy(late.data, data, length);
            return pretend_to_send(rh, request);
        }
    }
    if (!data && strikes(rh, peer, "drop-end"))
        return pretend_to_send(rh, request);
    rh_status status = __real_rh_send(rh, peer, tag, data, length, request);
    if (late.waiting)
        __real_rh_send(rh, peer, late.tag, late.data, late.length, NULL);
    late.waiting = false;
    return status;
}

rh_status __wrap_rh_put(rh_context *rh, rh_peer peer, rh_key key, uint64_t offset, const void *data,
                        size_t length, rh_request **request)
{
    if (length && strikes(rh, peer, "flip-put"))
        ((char *)data)[length / 2] ^= 1;
    return __real_rh_put(rh, peer, key, offset, data, length, request);
}

rh_status __wrap_rh_get_with_abi(int abi, rh_context *rh, rh_peer peer, const rh_remote *source,
                                 const rh_layout *buffer, const rh_op *op, rh_request **request)
{
    rh_remote shifted = *source;
    if (strikes(rh, peer, "shift-get"))
        shifted.offset++;
    return __real_rh_get_with_abi(abi, rh, peer, &shifted, buffer, op, request);
}

rh_status __wrap_rh_atomic_abi(int abi, rh_context *rh, rh_peer peer, rh_key key, uint64_t offset,
                               const rh_update *update, const rh_op *op, rh_request **request)
{
    if (strikes(rh, peer, "double-atomic")) {
        __real_rh_atomic_abi(abi, rh, peer, key, offset, update, NULL, NULL);
        rh_flush(rh, peer, RH_FOREVER, NULL);
    }
    return __real_rh_atomic_abi(abi, rh, peer, key, offset, update, op, request);
}
