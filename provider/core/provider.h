/* In the libfabric provider "railhead", each endpoint is a Railhead context in no job. The provider only
 * translates: the library matches, buffers, connects and recovers.
 *
 * This header has what every object shares. */
#pragma once

#include <railhead.h>
#include <rdma/fabric.h>
#include <rdma/providers/fi_prov.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

/* libfabric's headers have these two before 2.0. */
#ifndef container_of
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#endif
#ifndef count_of
#define count_of(array) (sizeof(array) / sizeof((array)[0]))
#endif

#define PROVIDER_NAME "railhead"

extern struct fi_provider provider;

struct fabric {
    struct fid_fabric fid;
    atomic_int refcount;
};

/* Callers jump through the tables of operations unchecked, so each slot that is not offered holds this. It
 * reads no argument, and its result suits both int and ssize_t. */
ssize_t provider_enosys(void);
#define UNSUPPORTED ((void *)provider_enosys)

#define FID_OPS(close_function, bind_function, control_function)                                             \
    {                                                                                                        \
        .size = sizeof(struct fi_ops), .close = (close_function), .bind = (bind_function),                   \
        .control = (control_function), .ops_open = UNSUPPORTED, .tostr = UNSUPPORTED, .ops_set = UNSUPPORTED \
    }

/* Returns the positive libfabric error that is nearest in meaning. */
int provider_errno(rh_status status);

/* Returns the diagnosis, or else the text of the status, for fi_cq_strerror() and fi_eq_strerror(). */
const char *provider_strerror(int status, const void *diagnosis, char *buffer, size_t capacity);

/* Copies what fits, and stores the whole size in `*capacity`. Returns false if it was truncated. */
bool provider_copy_out(void *buffer, size_t *capacity, const void *value, size_t size);
