#include "oob/core/env.h"

#include <stdlib.h>

void oob_fail(struct oob *oob, const rh_error *why)
{
    if (oob->failure)
        return;
    oob->failure_storage = *why;
    oob->failure = &oob->failure_storage;
    timer_soon(&oob->failure_timer);
}

void oob_fail_because(struct oob *oob, rh_status status, const char *reason)
{
    rh_error why;
    error_set(&why, status, "%s: %s", oob->label, reason);
    oob_fail(oob, &why);
}

void oob_out_of_memory(struct oob *oob)
{
    oob_fail_because(oob, RH_NO_MEMORY, "the control plane is out of memory");
}

void *oob_allocate(struct oob *oob, size_t length)
{
    void *memory = calloc(1, length);
    if (!memory)
        oob_out_of_memory(oob);
    return memory;
}

ProtobufCBinaryData oob_pack_ranks(struct oob *oob, const struct rankset *ranks)
{
    ProtobufCBinaryData packed;
    packed.data = rankset_pack(ranks, &packed.len);
    if (!packed.data)
        oob_out_of_memory(oob);
    return packed;
}
