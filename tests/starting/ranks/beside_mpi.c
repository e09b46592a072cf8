/* beside_mpi STEPS: each letter starts or ends one of the two libraries, and whichever are open are then
 * used.
 *
 *     m  MPI_Init()       r  rh_init()      g  rh_init() by MPI's all-gather
 *     M  MPI_Finalize()   R  rh_finalize() */
#include "rank.h"

#include <mpi.h>

static int allgather(void *user, const void *own, void *all, size_t length)
{
    return MPI_Allgather(own, (int)length, MPI_BYTE, all, (int)length, MPI_BYTE, *(MPI_Comm *)user);
}

static rh_context *join_by_mpi(void)
{
    MPI_Comm world = MPI_COMM_WORLD;
    rh_group group = {.allgather = allgather, .user = &world};
    MPI_Comm_rank(world, &group.rank);
    MPI_Comm_size(world, &group.size);
    rh_context *rh;
    rh_error why;
    if (rh_init(&(rh_options){.group = &group}, &rh, &why) != RH_OK)
        die("%s", why.message);
    return rh;
}

/* Both libraries must give one answer, at all times. */
static int rank = -1;
static int size;

static void agree(int its_rank, int its_size)
{
    EXPECT(rank < 0 || (rank == its_rank && size == its_size));
    rank = its_rank;
    size = its_size;
}

static void use_mpi(void)
{
    int own = 0;
    int count = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &own);
    EXPECT(MPI_Allreduce(&(int){1}, &count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD) == MPI_SUCCESS);
    agree(own, count);
}

static void use_railhead(rh_context *rh)
{
    agree(rh_rank(rh), rh_size(rh));
    greet(rh, rh_rank(rh) ^ 1);
    fence(rh);
}

int main(int argc, char **argv)
{
    EXPECT(argc == 2);
    rh_context *rh = NULL;
    bool mpi = false;
    for (const char *step = argv[1]; *step; step++) {
        if (*step == 'm' || *step == 'M') {
            mpi = *step == 'm';
            EXPECT((mpi ? MPI_Init(NULL, NULL) : MPI_Finalize()) == MPI_SUCCESS);
        } else if (*step == 'R') {
            leave(rh);
            rh = NULL;
        } else {
            rh = *step == 'g' ? join_by_mpi() : join();
        }
        if (mpi)
            use_mpi();
        if (rh)
            use_railhead(rh);
    }
    say("%d/%d done", rank, size);
    return 0;
}
