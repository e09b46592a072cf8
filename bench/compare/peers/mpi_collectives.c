/* mpi_collectives NAME BYTES: the counterpart of `railhead bench NAME --size BYTES --json`, for any MPI
 * library. */
#include "../../../cli/bench/method.h"

#include <err.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum kind { ALLREDUCE, BROADCAST, ALLGATHER, REDUCE_SCATTER, ALLTOALL, BARRIER, KINDS };

static const char *const names[KINDS] = {"allreduce",      "broadcast", "allgather",
                                         "reduce_scatter", "alltoall",  "barrier"};

static enum kind kind;
static int count;
static float *input;
static float *output;

static int call(void)
{
    switch (kind) {
    case ALLREDUCE:
        return MPI_Allreduce(input, output, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    case BROADCAST:
        return MPI_Bcast(output, count, MPI_FLOAT, 0, MPI_COMM_WORLD);
    case ALLGATHER:
        return MPI_Allgather(input, count, MPI_FLOAT, output, count, MPI_FLOAT, MPI_COMM_WORLD);
    case REDUCE_SCATTER:
        return MPI_Reduce_scatter_block(input, output, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    case ALLTOALL:
        return MPI_Alltoall(input, count, MPI_FLOAT, output, count, MPI_FLOAT, MPI_COMM_WORLD);
    default:
        return MPI_Barrier(MPI_COMM_WORLD);
    }
}

static void run(void *unused, long rounds)
{
    while (rounds-- > 0)
        call();
}

static double largest(void *unused, double own)
{
    MPI_Allreduce(MPI_IN_PLACE, &own, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return own;
}

static float *ones(size_t length)
{
    float *values = malloc((length + 1) * sizeof *values);
    if (!values)
        err(1, "malloc");
    for (size_t i = 0; i < length; i++)
        values[i] = 1;
    return values;
}

int main(int argc, char **argv)
{
    int rank;
    int size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    while (argc == 3 && kind < KINDS && strcmp(names[kind], argv[1]) != 0)
        kind++;
    if (argc != 3 || kind == KINDS)
        errx(2, "usage: mpi_collectives NAME BYTES");
    if (size == 2)
        method_pin(rank, 1);

    count = atoi(argv[2]) / (int)sizeof(float);
    size_t blocks = kind >= ALLGATHER && kind <= ALLTOALL ? (size_t)size : 1;
    input = ones(blocks * (size_t)count);
    output = ones(blocks * (size_t)count);
    double seconds = method_measure_together(run, largest, NULL);
    if (rank == 0)
        printf("{\"value\": %.3f}\n", seconds * 1e6);
    return MPI_Finalize();
}
