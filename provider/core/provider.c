#include "core/provider.h"

#include <stdio.h>

struct fi_provider provider = {.version = FI_VERSION(PROVIDER_MAJOR, PROVIDER_MINOR), .name = PROVIDER_NAME};

ssize_t provider_enosys(void)
{
    return -FI_ENOSYS;
}

int provider_errno(rh_status status)
{
    switch (status) {
    case RH_OK:
        return 0;
    case RH_BUSY:
        return FI_EAGAIN;
    case RH_TRUNCATED:
        return FI_ETRUNC;
    case RH_CANCELLED:
        return FI_ECANCELED;
    case RH_REFUSED:
        return FI_EACCES;
    case RH_NOT_FOUND:
        return FI_ENOMSG;
    case RH_PEER_LEFT:
        return FI_ESHUTDOWN;
    case RH_PEER_UNREACHABLE:
        return FI_EHOSTUNREACH;
    case RH_PEER_LOST:
        return FI_ECONNRESET;
    case RH_PEER_ABORTED:
        return FI_ECONNABORTED;
    case RH_INVALID:
    case RH_BAD_CONFIG:
        return FI_EINVAL;
    case RH_DENIED:
        return FI_EKEYREJECTED;
    case RH_NO_MEMORY:
        return FI_ENOMEM;
    default:
        return FI_EIO;
    }
}

const char *provider_strerror(int status, const void *diagnosis, char *buffer, size_t capacity)
{
    const char *text = diagnosis ? diagnosis : rh_status_text((rh_status)status);
    if (!buffer || !capacity)
        return text;
    snprintf(buffer, capacity, "%s", text);
    return buffer;
}

bool provider_copy_out(void *buffer, size_t *capacity, const void *value, size_t size)
{
    bool fits = size <= *capacity;
    if (buffer)
        memcpy(buffer, value, fits ? size : *capacity);
    *capacity = size;
    return fits && buffer;
}
