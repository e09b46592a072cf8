/* The libfabric provider "railhead". Each endpoint is a Railhead context in no job, and the provider only
 * translates: matching, buffering, connecting and recovery are the library's.
 *
 * This file has what libfabric calls first, and what every object shares. */
#pragma once

#include <railhead.h>
#include <rdma/fabric.h>
#include <rdma/providers/fi_prov.h>
#include <stdatomic.h>
#include <stdbool.h>

#define PROVIDER_NAME "railhead"

extern struct fi_provider provider;

struct fabric {
    struct fid_fabric fid;
    atomic_int users;
};

/* Callers jump through the tables of operations unchecked, so each slot that is not offered holds this. It
 * reads no argument, and its result suits both int and ssize_t. */
ssize_t provider_lacks(void);
#define UNSUPPORTED ((void *)provider_lacks)

#define FID_OPS(close_function, bind_function, control_function)                                             \
    {                                                                                                        \
        .size = sizeof(struct fi_ops), .close = (close_function), .bind = (bind_function),                   \
        .control = (control_function), .ops_open = UNSUPPORTED, .tostr = UNSUPPORTED, .ops_set = UNSUPPORTED \
    }

/* The positive libfabric error that is nearest in meaning. */
int provider_errno(rh_status status);

/* For fi_cq_strerror() and fi_eq_strerror(): the diagnosis, or else the words for the status. */
const char *provider_strerror(int status, const void *diagnosis, char *buffer, size_t capacity);

/* Copies what fits, and stores the whole size in `*capacity`. False if not all did. */
bool provider_give(void *buffer, size_t *capacity, const void *value, size_t size);
