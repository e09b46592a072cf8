/* Measures collectives of floats among all ranks of a job, out of place. All ranks make the same calls, on
 * one thread. A failure prints its diagnosis and exits. */
#pragma once

#include <railhead.h>

enum measured_collective {
    MEASURE_ALLREDUCE,
    MEASURE_BROADCAST,
    MEASURE_ALLGATHER,
    MEASURE_REDUCE_SCATTER,
    MEASURE_ALLTOALL,
    MEASURE_BARRIER,
};

/* Returns the seconds for one call. `size` is the bytes of the vector, or of each rank's block. */
double collectives_measure(rh_context *rh, enum measured_collective kind, size_t size);
