/* This runs Railhead through the public API, with default settings. Its own tests are `put` and `get`, in
 * windows; `put-allocated` and `get-allocated`, the same on the library's memory; and `idle-peers`, for
 * latency without and with them. */
#include "contender.h"

#include <err.h>
#include <railhead.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { IDLE_PEERS = 250, GREETING_TAG = 100, PATIENCE_MS = 60000 };

static rh_context *rh;

static void check(rh_status status)
{
    if (status != RH_OK)
        errx(EXIT_FAILURE, "%s", rh_status_text(status));
}

static bool is_busy(rh_status status)
{
    if (status == RH_BUSY)
        rh_poll(rh, 0);
    else
        check(status);
    return status == RH_BUSY;
}

static void transfer(const struct transfer *list, int count)
{
    rh_request *requests[TRANSFERS_MOST];
    for (int i = 0; i < count; i++) {
        const struct transfer *one = &list[i];
        while (is_busy(one->sends
                           ? rh_send(rh, one->peer, 0, one->buffer, one->size, &requests[i])
                           : rh_recv(rh, one->peer, 0, RH_EXACT_TAG, one->buffer, one->size, &requests[i])))
            continue;
    }
    check(count == 1 ? rh_wait(rh, requests[0], RH_FOREVER, NULL)
                     : rh_wait_all(rh, requests, (size_t)count, RH_FOREVER, NULL, NULL));
}

/* ---- Puts and gets ---- */

struct access {
    bool puts;
    rh_key key;
    void *buffer;
    size_t size;
};

static void rounds_of_accesses(void *argument, long rounds)
{
    const struct access *access = argument;
    int window = contender_window(access->size);
    rh_request *requests[METHOD_WINDOW];
    while (rh_rank(rh) == 0 && rounds-- > 0) {
        for (int i = 0; i < window; i++)
            while (is_busy(access->puts
                               ? rh_put(rh, 1, access->key, 0, access->buffer, access->size, &requests[i])
                               : rh_get(rh, 1, access->key, 0, access->buffer, access->size, &requests[i])))
                continue;
        check(rh_wait_all(rh, requests, (size_t)window, RH_FOREVER, NULL, NULL));
    }
    char done = 0;
    transfer(&(struct transfer){rh_rank(rh) == 0, !rh_rank(rh), &done, 1}, 1);
}

static void test_accesses(const char *name, void *buffer, size_t size)
{
    rh_region *region;
    if (name[strlen("put")])
        check(rh_region_allocate(rh, size, RH_READ | RH_WRITE, &(void *){NULL}, &region));
    else
        check(rh_region_create(rh, buffer, size, RH_READ | RH_WRITE, &region));
    struct access access = {!strncmp(name, "put", strlen("put")), rh_region_key(region), buffer, size};
    transfer(&(struct transfer){rh_rank(rh) == 1, !rh_rank(rh), &access.key, sizeof access.key}, 1);
    contender_print(name, size, contender_measure(rounds_of_accesses, &access) / contender_window(size));
    check(rh_region_destroy(rh, region));
}

/* ---- Idle peers. They are outside the job, since so many ranks on one host would end all spinning. ---- */

static void greet_from_outside(rh_context *outsider, const char *uri)
{
    rh_request *request;
    rh_result met;
    check(rh_peer_add(outsider, uri, NULL, &request));
    check(rh_wait(outsider, request, PATIENCE_MS, &met));
    check(rh_send(outsider, met.peer, GREETING_TAG, NULL, 0, NULL));
    check(rh_flush(outsider, met.peer, PATIENCE_MS, NULL));
}

/* One process holds them all, until its input ends. */
static int be_idle_peers(char **uris)
{
    static const char *const of_the_job[] = {"JOB", "RANK", "ROOT", "LISTEN_FD"};
    for (size_t i = 0; i < sizeof of_the_job / sizeof *of_the_job; i++) {
        char name[32];
        snprintf(name, sizeof name, "RAILHEAD_%s", of_the_job[i]);
        unsetenv(name);
    }
    setenv("RAILHEAD_SIZE", "1", 1);
    for (int i = 0; i < IDLE_PEERS; i++) {
        rh_context *outsider;
        rh_error why;
        if (rh_init(&(rh_options){.settings = (const char *[]){"log.level=off", NULL}}, &outsider, &why) !=
            RH_OK)
            errx(EXIT_FAILURE, "%s", why.message);
        greet_from_outside(outsider, uris[0]);
        greet_from_outside(outsider, uris[1]);
    }
    getchar();
    return EXIT_SUCCESS;
}

/* The pipe's other end stays open until this process exits. */
static void start_idle_peers(void)
{
    rh_peer_info *ranks;
    size_t count;
    int input[2];
    check(rh_peer_list(rh, RH_ALL_PEERS, &ranks, &count));
    pid_t child = pipe(input) ? -1 : fork();
    if (child == 0) {
        dup2(input[0], STDIN_FILENO);
        close(input[1]);
        execl("/proc/self/exe", "idle-peers", "--idle-peers", ranks[0].uri, ranks[1].uri, NULL);
    }
    if (child <= 0)
        err(EXIT_FAILURE, "cannot start the idle peers");
    free(ranks);
}

static void test_idle_peers(void *buffer, size_t size)
{
    contender_print("no-peers", size, contender_latency(buffer, size));
    if (rh_rank(rh) == 0)
        start_idle_peers();
    for (int i = 0; i < IDLE_PEERS; i++) {
        rh_request *request;
        check(rh_recv(rh, RH_ANY_PEER, GREETING_TAG, RH_EXACT_TAG, NULL, 0, &request));
        check(rh_wait(rh, request, PATIENCE_MS, NULL));
    }
    check(rh_fence(rh, PATIENCE_MS, NULL));
    sleep(2); /* for the last acknowledgements and spare credit to go back */
    contender_print("idle-peers", size, contender_latency(buffer, size));
}

static bool own_test(const char *name, void *buffer, size_t size)
{
    if (!strncmp(name, "put", strlen("put")) || !strncmp(name, "get", strlen("get"))) {
        test_accesses(name, buffer, size);
    } else if (!strcmp(name, "idle-peers")) {
        test_idle_peers(buffer, size);
    } else {
        return false;
    }
    return true;
}

int main(int argc, char **argv)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    if (argc == 4 && !strcmp(argv[1], "--idle-peers"))
        return be_idle_peers(argv + 2);
    rh_error why;
    if (rh_init(NULL, &rh, &why) != RH_OK)
        errx(EXIT_FAILURE, "%s", why.message);
    contender_main(&(struct contender){rh_rank(rh), rh_size(rh), transfer, own_test}, argc, argv);
    if (rh_fence(rh, PATIENCE_MS, &why) != RH_OK || rh_finalize(rh, PATIENCE_MS, &why) != RH_OK)
        errx(EXIT_FAILURE, "%s", why.message);
    return EXIT_SUCCESS;
}
