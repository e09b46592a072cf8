#include "base/error.h"

#include "base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static PRINTF_LIKE(2, 0) void append(rh_error *why, const char *format, va_list arguments)
{
    if (!why)
        return;
    size_t used = strlen(why->message);
    vsnprintf(why->message + used, sizeof why->message - used, format, arguments);
    text_sanitize_lines(why->message + used); /* it may quote a file or a peer */
}

static void begin(rh_error *why, rh_status status)
{
    if (!why)
        return;
    why->status = status;
    why->message[0] = '\0';
}

rh_status error_set(rh_error *why, rh_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    begin(why, status);
    append(why, format, arguments);
    va_end(arguments);
    return status;
}

rh_status error_set_errno(rh_error *why, int number, const char *format, ...)
{
    rh_status status = number == ENOMEM ? RH_NO_MEMORY : RH_SYSTEM;
    va_list arguments;
    va_start(arguments, format);
    begin(why, status);
    append(why, format, arguments);
    va_end(arguments);
    error_append(why, ": %s", errno_text(number));
    return status;
}

rh_status error_no_memory(rh_error *why)
{
    return error_set(why, RH_NO_MEMORY, "%s", rh_status_text(RH_NO_MEMORY));
}

void error_append(rh_error *why, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append(why, format, arguments);
    va_end(arguments);
}

rh_status error_clear(rh_error *why)
{
    begin(why, RH_OK);
    return RH_OK;
}

const char *errno_text(int number)
{
#ifdef HAVE_STRERRORDESC_NP
    const char *text = strerrordesc_np(number);
#else
    /* Only for an unknown number does it use a buffer that threads share. */
    const char *text =
        number >= 0 && number <= EHWPOISON ? strerror(number) : NULL; /* NOLINT(concurrency-mt-unsafe) */
#endif
    return text ? text : "Unknown error";
}

const char *rh_status_text(rh_status status)
{
    static const char *const texts[] = {
        [RH_OK] = "ok",
        [RH_BUSY] = "busy, try later",
        [RH_TIMEOUT] = "timed out",
        [RH_TRUNCATED] = "buffer too small",
        [RH_CANCELLED] = "cancelled",
        [RH_REFUSED] = "refused by the target",
        [RH_NOT_FOUND] = "not found",
        [RH_MISMATCH] = "the members called different collectives",
        [RH_CONFLICT] = "the value had another version",
        [RH_PEER_LEFT] = "peer left",
        [RH_PEER_UNREACHABLE] = "peer unreachable",
        [RH_PEER_LOST] = "peer lost",
        [RH_PEER_ABORTED] = "peer aborted",
        [RH_REVOKED] = "team revoked",
        [RH_EXPELLED] = "expelled from the team",
        [RH_INVALID] = "invalid argument",
        [RH_BAD_CONFIG] = "wrong settings",
        [RH_DENIED] = "access denied",
        [RH_PROTOCOL] = "protocol error",
        [RH_LIMIT] = "limit reached",
        [RH_NO_MEMORY] = "out of memory",
        [RH_SYSTEM] = "system call failed",
    };
    return (size_t)status < COUNT_OF(texts) && texts[status] ? texts[status] : "unknown status";
}
