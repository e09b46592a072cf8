/* Variables point Open MPI, MPICH and Intel MPI at Railhead's libfabric provider. */
#pragma once

#include <railhead.h>
#include <stdbool.h>

/* Sets those that the user has not. It leaves alone a library for which the user has chosen another
 * transport. It fails, and sets nothing, if this host lacks the provider. */
rh_status mpi_environment_export(const char *program, bool one_host, rh_error *why);

/* Tells whether the variables leave every library to Railhead. Ask before exporting. */
bool mpi_environment_is_unchosen(void);

/* Tells whether NAME=VALUE is a setting of libfabric or of an MPI library. */
bool mpi_environment_has(const char *entry);

/* This explains a job that was pointed at the provider and did not use it. */
#define MPI_BYPASS_ADVICE                                                                                    \
    "its MPI library may be built without libfabric, as Debian's MPICH is; FI_LOG_LEVEL=info shows what "    \
    "libfabric tried"
