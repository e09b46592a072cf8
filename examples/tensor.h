/* This header holds what tensor_server and tensor_client agree on. */
#pragma once

#include <railhead.h>

enum { ELEMENTS = 1 << 18 };

/* The server publishes its latest snapshot under this name. */
#define SNAPSHOT "weights"

struct snapshot {
    rh_key key;
    uint32_t step;
};

/* This formula takes the place of a real model, so that a client can check the values. */
static inline float weight(uint32_t step, uint32_t index)
{
    return (float)((step * 7919 + index) % 65521) / 256;
}
