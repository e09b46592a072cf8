/* fi_getinfo() returns what the provider supports, narrowed to what the application asks for. */
#pragma once

#include "core/provider.h"

enum {
    INFO_INJECT_SIZE = 16 << 10,
    INFO_IOV_LIMIT = 1024,
    INFO_QUEUE_SIZE = 65536, /* This limits pending transmissions; receives have no limit. */
    INFO_TAG_BITS = 62,
};

/* libfabric 2 warns about these names, but programs for 1.x still use them. */
enum { INFO_MR_BASIC = 1 << 0, INFO_MR_SCALABLE = 1 << 1 };

#define INFO_TX_FLAGS                                                                                        \
    (FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE |          \
     FI_MATCH_COMPLETE)
#define INFO_RX_FLAGS (FI_COMPLETION | FI_MULTI_RECV | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE)

int info_get(uint32_t version, const char *node, const char *service, uint64_t flags,
             const struct fi_info *hints, struct fi_info **info);

/* Tells whether the provider supports all that `hints` asks for. If not, libfabric's log says why at level
 * info. */
bool info_fits(const struct fi_info *hints);
