/* These are the two ranks of rdma.sh. Each measurement starts once there is an RDMA rail, and rank 0 prints
 * its figure:
 *
 *   bench_rdma latency|allocations|bandwidth|zero-copy COUNT
 *
 * The linker sends the library's look-ups in libibverbs through here. */
#include "allocations.h"
#include "base/clock.h"
#include "base/compiler.h"
#include "cli/bench/method.h"

#include <dlfcn.h>
#include <err.h>
#include <infiniband/verbs.h>
#include <railhead.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WORD = 8, LARGE = 1 << 20, WINDOW = 4, WARM_UP = 200, PATIENCE_MS = 30000 };

static rh_context *rh;
static char buffers[WINDOW][LARGE];

/* ---- Counting ---- */

static _Atomic uint64_t bytes_read_in_place;
static __typeof__(ibv_create_qp) *real_create_qp;
static __typeof__(ibv_post_send) *real_post_send;

__typeof__(dlsym) __real_dlsym, __wrap_dlsym;

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
    if (request->opcode == IBV_WR_RDMA_READ && request->sg_list->addr - (uintptr_t)buffers < sizeof buffers)
        bytes_read_in_place += request->sg_list->length;
    return real_post_send(qp, request, refused);
}

static struct ibv_qp *create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *attributes)
{
    if (domain->context->ops.post_send != post_send) {
        real_post_send = domain->context->ops.post_send;
        domain->context->ops.post_send = post_send;
    }
    return real_create_qp(domain, attributes);
}

void *__wrap_dlsym(void *restrict library, const char *restrict name)
{
    void *found = __real_dlsym(library, name);
    if (!found || strcmp(name, "ibv_create_qp") != 0)
        return found;
    __typeof__(ibv_create_qp) *replacement = create_qp;
    memcpy(&real_create_qp, &found, sizeof found);
    memcpy(&found, &replacement, sizeof found);
    return found;
}

/* ---- Traffic ---- */

static void require(rh_status status)
{
    if (status != RH_OK)
        errx(EXIT_FAILURE, "%s", rh_status_text(status));
}

static void transfer(rh_peer sender, size_t size, size_t count)
{
    rh_request *requests[WINDOW];
    rh_peer other = 1 - rh_rank(rh);
    for (size_t i = 0; i < count; i++)
        require(sender == other ? rh_recv(rh, other, 0, RH_EXACT_TAG, buffers[i], size, &requests[i])
                                : rh_send(rh, other, 0, buffers[i], size, &requests[i]));
    require(rh_wait_all(rh, requests, count, PATIENCE_MS, NULL, NULL));
}

static void ping_pong(size_t count)
{
    while (count--) {
        transfer(0, WORD, 1);
        transfer(1, WORD, 1);
    }
}

static bool has_rdma_rail(void)
{
    rh_rail_info rail;
    for (size_t i = 0; rh_rail_describe(rh, 1 - rh_rank(rh), i, &rail) == RH_OK; i++)
        if (!strcmp(rail.link, "rdma"))
            return true;
    return false;
}

static void warm_up(void)
{
    ping_pong(1);
    for (nanos due = clock_deadline(clock_now(), PATIENCE_MS); !has_rdma_rail(); rh_poll(rh, 10))
        if (clock_now() > due)
            errx(EXIT_FAILURE, "no RDMA rail has come up");
    ping_pong(WARM_UP);
}

/* ---- Measurements ---- */

/* This is the median in microseconds, as perftest and UCX give it. */
static double latency(size_t count)
{
    double *times = calloc(count, sizeof *times);
    if (!times)
        errx(EXIT_FAILURE, "out of memory");
    for (size_t i = 0; i < count; i++) {
        nanos start = clock_now();
        ping_pong(1);
        times[i] = (double)(clock_now() - start) / 2 / (double)MICROSECOND;
    }
    double median = method_median(times, count);
    free(times);
    return median;
}

/* The two calls mark the stretch in a trace of system calls. */
static double allocations_per_message(size_t count)
{
    uint64_t before = allocations_so_far();
    (void)getsid(0);
    ping_pong(count);
    (void)getsid(0);
    return (double)(allocations_so_far() - before) / (double)(2 * count);
}

/* This is in MiB/s, as perftest and UCX give it. Rank 0 receives. */
static double bandwidth(size_t count)
{
    transfer(1, LARGE, WINDOW);
    nanos start = clock_now();
    for (size_t i = 0; i < count; i += WINDOW)
        transfer(1, LARGE, MIN(count - i, (size_t)WINDOW));
    return (double)count / clock_seconds(clock_now() - start);
}

/* The receiver reads only what the sender has registered in place, so neither side copies these bytes. */
static double percent_without_copy(size_t count)
{
    for (size_t i = 0; i < count; i++)
        transfer(1, LARGE, 1);
    return 100 * (double)bytes_read_in_place / (double)(count * LARGE);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        double (*measure)(size_t count);
    } measurements[] = {{"latency", latency},
                        {"allocations", allocations_per_message},
                        {"bandwidth", bandwidth},
                        {"zero-copy", percent_without_copy}};
    size_t count = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
    size_t chosen = 0;
    while (count && chosen < COUNT_OF(measurements) && strcmp(argv[1], measurements[chosen].name) != 0)
        chosen++;
    if (!count || chosen == COUNT_OF(measurements))
        errx(EXIT_FAILURE, "run it on 2 ranks, with: latency|allocations|bandwidth|zero-copy COUNT");
    rh_error why;
    if (rh_init(NULL, &rh, &why) != RH_OK)
        errx(EXIT_FAILURE, "%s", why.message);
    memset(buffers, 1, sizeof buffers);
    warm_up();
    double figure = measurements[chosen].measure(count);
    if (rh_rank(rh) == 0)
        printf("{\"figure\": %.2f}\n", figure);
    require(rh_fence(rh, PATIENCE_MS, NULL));
    require(rh_finalize(rh, PATIENCE_MS, NULL));
    return EXIT_SUCCESS;
}
