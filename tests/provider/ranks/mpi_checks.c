/* This is an MPI program for any MPI. It checks messages, collectives and each kind of window against what
 * arithmetic says, in rounds until the file `stop` exists if its argument is "repeat". Other arguments make a
 * rank misbehave. */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LONGEST = 300000, ELEMENTS = 700, ABORT_CODE = 42 };

static int rank;
static int size;
static int next;
static int previous;
static int out[LONGEST];
static int in[LONGEST];

static void require(bool condition, int line)
{
    if (condition)
        return;
    fprintf(stderr, "rank %d fails at line %d\n", rank, line);
    MPI_Abort(MPI_COMM_WORLD, 1);
}
#define REQUIRE(condition) require(condition, __LINE__)

static int element(int owner, int round, int index)
{
    return owner * 1000003 + round * 7 + index;
}

static void fill(int round, int count)
{
    for (int i = 0; i < count; i++)
        out[i] = element(rank, round, i);
}

static void check_from(int owner, const int *elements, int round, int count)
{
    for (int i = 0; i < count; i++)
        REQUIRE(elements[i] == element(owner, round, i));
}

static void check_messages(int round)
{
    for (int count = 1; count <= LONGEST; count *= 23) {
        MPI_Request request;
        MPI_Status status;
        int arrived;
        fill(round, count);
        MPI_Issend(out, count, MPI_INT, next, count % 1000, MPI_COMM_WORLD, &request);
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        MPI_Get_count(&status, MPI_INT, &arrived);
        REQUIRE(status.MPI_SOURCE == previous && status.MPI_TAG == count % 1000 && arrived == count);
        MPI_Recv(in, LONGEST, MPI_INT, previous, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        MPI_Wait(&request, &status);
        check_from(previous, in, round, count);
    }
}

static void check_collectives(int round)
{
    fill(round, LONGEST);
    MPI_Allreduce(out, in, LONGEST, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    check_from(size - 1, in, round, LONGEST);
    MPI_Bcast(out, LONGEST, MPI_INT, round % size, MPI_COMM_WORLD);
    check_from(round % size, out, round, LONGEST);
}

/* `ours` is this rank's memory in the window, and `theirs` the next rank's displacement. */
static void check_window(MPI_Win window, int *ours, MPI_Aint theirs, int round)
{
    fill(round, ELEMENTS);
    MPI_Win_fence(0, window);
    MPI_Put(out, ELEMENTS, MPI_INT, next, theirs, ELEMENTS, MPI_INT, window);
    MPI_Win_fence(0, window);
    check_from(previous, ours, round, ELEMENTS);
    MPI_Win_fence(0, window);
    MPI_Accumulate(out, ELEMENTS, MPI_INT, next, theirs, ELEMENTS, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);

    int old;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window);
    MPI_Get(in, ELEMENTS, MPI_INT, next, theirs, ELEMENTS, MPI_INT, window);
    MPI_Win_flush(next, window);
    MPI_Fetch_and_op(&(int){1}, &old, MPI_INT, next, theirs, MPI_SUM, window);
    MPI_Win_unlock(next, window);
    for (int i = 0; i < ELEMENTS; i++)
        REQUIRE(in[i] == 2 * out[i]);
    REQUIRE(old == in[0]);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void check_windows(int round)
{
    static int memory[ELEMENTS];
    MPI_Win window;
    MPI_Win_create(memory, sizeof memory, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    check_window(window, memory, 0, round);
    MPI_Win_free(&window);

    int *allocated;
    MPI_Win_allocate(sizeof memory, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &allocated, &window);
    check_window(window, allocated, 0, round);
    MPI_Win_free(&window);

    MPI_Aint ours;
    MPI_Aint theirs;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_attach(window, memory, sizeof memory);
    MPI_Get_address(memory, &ours);
    MPI_Sendrecv(&ours, 1, MPI_AINT, previous, 0, &theirs, 1, MPI_AINT, next, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    check_window(window, memory, theirs, round + 1);
    MPI_Win_detach(window, memory);
    MPI_Win_free(&window);
}

static int count_neighbours(void)
{
    MPI_Comm host;
    int count;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &count);
    MPI_Comm_free(&host);
    return count;
}

/* The last rank does it, while the others wait for a message from it. */
static void misbehave(const char *how)
{
    if (rank < size - 1)
        MPI_Recv(in, 1, MPI_INT, size - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else if (!strcmp(how, "abort"))
        MPI_Abort(MPI_COMM_WORLD, ABORT_CODE);
    else if (!strcmp(how, "idle"))
        pause();
    else
        _exit((int)strtol(how, NULL, 10));
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    int neighbours = count_neighbours();
    bool repeats = argc > 1 && !strcmp(argv[1], "repeat");
    if (argc > 1 && !repeats)
        misbehave(argv[1]);
    for (int round = 0, last = false; !last; round++) {
        last = !repeats || access("stop", F_OK) == 0;
        MPI_Bcast(&last, 1, MPI_INT, 0, MPI_COMM_WORLD);
        check_messages(round);
        check_collectives(round);
        check_windows(round);
    }
    if (rank == 0)
        printf("%d ranks passed, %d on the first host\n", size, neighbours);
    MPI_Finalize();
    return 0;
}
