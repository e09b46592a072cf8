/* The ranks run allreduces and check every element, while a thread in each breaks all of its TCP connections
 * again and again. The program has no code for recovery. Run it with: railhead run -n 4 ./resets */
#include <err.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <pthread.h>
#include <railhead.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum { ELEMENTS = 1 << 16, FAILURES_WANTED = 60, DESCRIPTORS = 1024, PAUSE_US = 200000, TIMEOUT_MS = 60000 };

static atomic_int finished;

static void *break_connections(void *unused)
{
    for (; !finished; usleep(PAUSE_US)) {
        for (int fd = STDERR_FILENO + 1; fd < DESCRIPTORS; fd++) {
            struct sockaddr_storage peer = {0};
            socklen_t length = sizeof peer;
            if (!getpeername(fd, (struct sockaddr *)&peer, &length) &&
                (peer.ss_family == AF_INET || peer.ss_family == AF_INET6))
                shutdown(fd, SHUT_RDWR);
        }
    }
    return unused;
}

static void sum(rh_context *rh, int64_t *values, size_t count)
{
    rh_team *team;
    rh_request *request;
    rh_status status = rh_team_of_job(rh, &team);
    if (status == RH_OK)
        status = rh_allreduce(rh, team, values, values, count, RH_INT64, RH_SUM, NULL, &request);
    if (status != RH_OK)
        errx(1, "%s", rh_status_text(status));
    rh_result result;
    if (rh_wait(rh, request, TIMEOUT_MS, &result) != RH_OK)
        errx(1, "%s", result.message);
}

static void sum_and_check(rh_context *rh, int64_t step)
{
    static int64_t values[ELEMENTS];
    int64_t size = rh_size(rh);
    for (int64_t i = 0; i < ELEMENTS; i++)
        values[i] = (rh_rank(rh) + 1) * (step + i);
    sum(rh, values, ELEMENTS);
    for (int64_t i = 0; i < ELEMENTS; i++)
        if (values[i] != size * (size + 1) / 2 * (step + i))
            errx(1, "element %" PRId64 " of step %" PRId64 " is wrong", i, step);
}

int main(void)
{
    /* Ranks on one host would share memory. This makes them talk as ranks on different hosts do. */
    const char *settings[] = {"links=tcp", "security=encrypt", NULL};
    rh_context *rh;
    rh_error why;
    if (rh_init(&(rh_options){.settings = settings}, &rh, &why) != RH_OK)
        errx(1, "%s", why.message);
    pthread_t breaker;
    if (rh_size(rh) < 2 || pthread_create(&breaker, NULL, break_connections, NULL))
        errx(1, "this needs two ranks or more, and a thread in each");

    int64_t steps = 0;
    int64_t totals[2] = {0};
    while (totals[0] < (int64_t)FAILURES_WANTED * rh_size(rh)) {
        sum_and_check(rh, steps++);
        rh_counters counters;
        rh_peer_counters(rh, RH_ALL_PEERS, &counters);
        totals[0] = (int64_t)counters.rails_failed;
        totals[1] = (int64_t)counters.frames_resent;
        sum(rh, totals, 2);
    }
    finished = 1;
    pthread_join(breaker, NULL);
    if (rh_rank(rh) == 0)
        printf("Connections broke %" PRId64 " times, and %" PRId64 " frames were sent again.\n"
               "All %" PRId64 " allreduces of 512 KiB were right.\n",
               totals[0] / 2, totals[1], steps);
    if (rh_finalize(rh, TIMEOUT_MS, &why) != RH_OK)
        errx(1, "%s", why.message);
    return 0;
}
