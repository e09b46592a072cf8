/* threads: four threads of one process become a job, by an all-gather of their own, and with no settings. */
#include "rank.h"

#include <pthread.h>
#include <string.h>

enum { SIZE = 4 };

static pthread_barrier_t barrier;
static const void *offers[SIZE];

static int allgather(void *user, const void *own, void *all, size_t length)
{
    offers[*(int *)user] = own;
    pthread_barrier_wait(&barrier);
    for (size_t rank = 0; rank < SIZE; rank++)
        memcpy((char *)all + rank * length, offers[rank], length);
    pthread_barrier_wait(&barrier);
    return 0;
}

static int fail_with_7(void *user, const void *own, void *all, size_t length)
{
    (void)user;
    (void)own;
    (void)all;
    (void)length;
    return 7;
}

static rh_status open_with(rh_group group, const char *setting, rh_context **rh, rh_error *why)
{
    return rh_init(&(rh_options){.group = &group, .settings = (const char *[]){setting, NULL}}, rh, why);
}

static void *run(void *argument)
{
    int rank = *(int *)argument;
    rh_group group = {rank, SIZE, allgather, argument};
    rh_context *rh;
    rh_error why;
    EXPECT(open_with(group, rank ? NULL : "listen_fd=900", &rh, &why) != RH_OK);
    EXPECT(strstr(why.message, "descriptor 900"));

    EXPECT_OK(open_with(group, NULL, &rh, &why));
    EXPECT(rh_rank(rh) == rank && rh_local_rank(rh) == rank && rh_local_size(rh) == SIZE);
    greet(rh, rank ^ 1);
    fence(rh);
    leave(rh);
    return NULL;
}

int main(void)
{
    rh_context *rh;
    rh_error why;
    EXPECT_STATUS(open_with((rh_group){0, 2, NULL, NULL}, NULL, &rh, &why), RH_INVALID);
    EXPECT_STATUS(open_with((rh_group){2, 2, allgather, NULL}, NULL, &rh, &why), RH_INVALID);
    EXPECT_STATUS(open_with((rh_group){1, 2, fail_with_7, NULL}, NULL, &rh, &why), RH_SYSTEM);
    EXPECT(strstr(why.message, "all-gather failed with 7"));

    pthread_barrier_init(&barrier, NULL, SIZE);
    pthread_t threads[SIZE];
    int ranks[SIZE];
    for (int rank = 0; rank < SIZE; rank++) {
        ranks[rank] = rank;
        EXPECT(pthread_create(&threads[rank], NULL, run, &ranks[rank]) == 0);
    }
    for (int rank = 0; rank < SIZE; rank++)
        pthread_join(threads[rank], NULL);
    return 0;
}
