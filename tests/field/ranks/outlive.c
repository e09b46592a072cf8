/* outlive WATCHER VICTIM strangers|idle|busy: the watcher has operations with the victim, which the script
 * then ends or cuts off. Each must fail exactly once, and every other pair must go on.
 *
 *   strangers  the two never speak; the watcher only has a receive posted
 *   idle       they have spoken, and the watcher has a receive posted
 *   busy       the watcher keeps sends, puts and gets in flight, more than the buffers hold
 *
 * On the cue "exit" the victim exits without a goodbye, and on "finalize" with one. On "done" the rest
 * leave. */
#include "rank.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LENGTH = 4 * 1024 * 1024, TAG_DATA = 1, TAG_NEVER = 2 };
enum kind { RECEIVE, SEND, PUT, GET, KINDS };

struct watcher {
    rh_context *rh;
    rh_peer victim;
    rh_key key;
    char *memory; /* a part for each kind */
    rh_queue *queue;
    bool running[KINDS];
};

static rh_status start(struct watcher *watcher, enum kind kind)
{
    rh_layout layout = rh_buffer(watcher->memory + (size_t)kind * LENGTH, LENGTH);
    rh_remote remote = rh_remote_range(watcher->key, (uint64_t)kind * LENGTH, LENGTH);
    rh_op op = {.queue = watcher->queue, .user = &watcher->running[kind]};
    rh_context *rh = watcher->rh;
    rh_status status;
    if (kind == RECEIVE)
        status = rh_recv_with(rh, watcher->victim, TAG_NEVER, RH_EXACT_TAG, &layout, &op, NULL);
    else if (kind == SEND)
        status = rh_send_with(rh, watcher->victim, TAG_DATA, &layout, &op, NULL);
    else if (kind == PUT)
        status = rh_put_with(rh, watcher->victim, &remote, &layout, &op, NULL);
    else
        status = rh_get_with(rh, watcher->victim, &remote, &layout, &op, NULL);
    watcher->running[kind] = status == RH_OK;
    return status;
}

/* Starts each operation again until it fails. */
static void watch(struct watcher *watcher, int kinds)
{
    static const char *const names[KINDS] = {"receive", "send", "put", "get"};
    for (int kind = 0; kind < kinds; kind++)
        EXPECT_OK(start(watcher, (enum kind)kind));
    say("watching");
    rh_result result;
    size_t count;
    for (int failed = 0; failed < kinds;) {
        EXPECT_OK(rh_queue_read(watcher->rh, watcher->queue, &result, 1, PATIENCE_MS, &count));
        enum kind kind = (enum kind)((bool *)result.user - watcher->running);
        EXPECT(watcher->running[kind]);
        watcher->running[kind] = false;
        rh_status status = result.status == RH_OK ? start(watcher, kind) : result.status;
        if (status == RH_OK)
            continue;
        say("%s failed: %s: %s", names[kind], rh_status_text(status), result.message);
        EXPECT_STATUS(rh_peer_status(watcher->rh, watcher->victim, NULL), status);
        failed++;
    }
    EXPECT_STATUS(rh_queue_read(watcher->rh, watcher->queue, &result, 1, 100, &count), RH_TIMEOUT);
    EXPECT(start(watcher, SEND) == rh_peer_status(watcher->rh, watcher->victim, NULL));
    cue("failed");
}

static void discard(rh_context *rh, const rh_message *message, void *memory)
{
    rh_layout layout = rh_buffer((char *)memory + (size_t)SEND * LENGTH, LENGTH);
    rh_request *never_read;
    if (message->claim)
        rh_recv_claimed(rh, message->claim, &layout, NULL, &never_read);
}

/* Returns only if it is still alive when the watcher has given up on it. */
static void be_victim(rh_context *rh, void *memory)
{
    EXPECT_OK(rh_handler_set(rh, TAG_DATA, discard, memory));
    for (nanos start = clock_now(); !cued("failed"); be_patient(start, "the end")) {
        if (cued("finalize"))
            leave(rh);
        if (cued("finalize") || cued("exit"))
            _exit(EXIT_SUCCESS);
        rh_poll(rh, 5);
    }
}

/* Between all pairs of ranks that are neither gone nor cut off from one another. */
static void greet_the_rest(rh_context *rh, rh_peer watcher, rh_peer victim)
{
    rh_peer rank = rh_rank(rh);
    await_cue(rh, "greet");
    for (rh_peer peer = 0; peer < rh_size(rh); peer++) {
        bool with_victim = rank == victim || peer == victim;
        bool cut = with_victim && (!cued("victim-lives") || rank == watcher || peer == watcher);
        if (peer != rank && !cut)
            greet(rh, peer);
    }
    say("greeted the rest");
}

int main(int argc, char **argv)
{
    EXPECT(argc == 4);
    signal(SIGPIPE, SIG_DFL);
    rh_peer watching = argument(argc, argv, 1);
    struct watcher watcher = {
        .rh = join(), .victim = argument(argc, argv, 2), .memory = calloc(KINDS, LENGTH)};
    rh_context *rh = watcher.rh;
    rh_peer rank = rh_rank(rh);
    EXPECT(watcher.memory);
    offer(rh, "memory", watcher.memory, (size_t)KINDS * LENGTH, RH_READ | RH_WRITE);
    watcher.key = key_of(rh, watcher.victim, "memory");
    if (strcmp(argv[3], "strangers") != 0 && (rank == watching || rank == watcher.victim))
        greet(rh, watching + watcher.victim - rank);
    fence(rh);
    say("ready");

    EXPECT_OK(rh_queue_create(rh, &watcher.queue));
    if (rank == watching)
        watch(&watcher, strcmp(argv[3], "busy") == 0 ? KINDS : RECEIVE + 1);
    else if (rank == watcher.victim)
        be_victim(rh, watcher.memory);
    greet_the_rest(rh, watching, watcher.victim);
    await_cue(rh, "done");
    rh_finalize(rh, 1000, NULL); /* it may say that what was meant for the victim is undelivered */
    free(watcher.memory);
    return 0;
}
