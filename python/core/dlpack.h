/* The parts of the DLPack ABI, version 1, that a consumer of processor memory reads. */
#pragma once

#include <stdint.h>

#define DLPACK_CAPSULE "dltensor_versioned"
#define DLPACK_UNVERSIONED_CAPSULE "dltensor" /* it points to a struct that begins with the tensor */

enum { DLPACK_MAJOR = 1 };
enum { DLPACK_CPU = 1, DLPACK_CUDA_HOST = 3, DLPACK_ROCM_HOST = 11 };
enum { DLPACK_INT, DLPACK_UINT, DLPACK_FLOAT, DLPACK_BFLOAT = 4, DLPACK_COMPLEX, DLPACK_BOOL };
enum { DLPACK_READ_ONLY = 1 << 0, DLPACK_IS_COPY = 1 << 1 };

struct dlpack_tensor {
    void *data;
    int32_t device_type;
    int32_t device_id;
    int32_t dimensions;
    uint8_t code;
    uint8_t bits;
    uint16_t lanes;
    const int64_t *shape;
    const int64_t *strides; /* in elements; NULL if the rows are compact */
    uint64_t byte_offset;
};

struct dlpack_versioned {
    uint32_t major;
    uint32_t minor;
    void *manager;
    void (*deleter)(struct dlpack_versioned *self);
    uint64_t flags;
    struct dlpack_tensor tensor;
};
