/* Any MPI library. A lone message goes by the blocking calls, which are the quicker. Errors are fatal
 * there. */
#include "../contender.h"

#include <mpi.h>

static void transfer(const struct transfer *list, int count)
{
    static MPI_Request requests[TRANSFERS_MOST];
    if (count == 1 && list->sends) {
        MPI_Send(list->buffer, (int)list->size, MPI_BYTE, list->peer, 0, MPI_COMM_WORLD);
        return;
    }
    if (count == 1) {
        MPI_Recv(list->buffer, (int)list->size, MPI_BYTE, list->peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        return;
    }
    for (int i = 0; i < count; i++) {
        const struct transfer *one = &list[i];
        if (one->sends)
            MPI_Isend(one->buffer, (int)one->size, MPI_BYTE, one->peer, 0, MPI_COMM_WORLD, &requests[i]);
        else
            MPI_Irecv(one->buffer, (int)one->size, MPI_BYTE, one->peer, 0, MPI_COMM_WORLD, &requests[i]);
    }
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
}

int main(int argc, char **argv)
{
    struct contender contender = {.transfer = transfer};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &contender.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &contender.size);
    contender_main(&contender, argc, argv);
    return MPI_Finalize();
}
