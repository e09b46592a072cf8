/* Clients of field_store, which STORE names as rh_peer_add() takes it.
 *
 *   client STORE once      uses it by a lookup, a message, a put and a get
 *   client STORE again     also has operations under way from the cue `cut`, sees them fail, and starts anew
 *                          after the cue `mended`
 *   client STORE many N    N contexts use it in turn, of which every tenth dies without leaving; then one
 *                          asks the store to say what it holds */
#include "rank.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TAG = 1 };

static rh_peer meet(rh_context *rh, const char *store)
{
    rh_request *request;
    EXPECT_OK(rh_peer_add(rh, store, NULL, &request));
    return await_status(rh, request, RH_OK).peer;
}

/* Gives the store's generation. */
static long use(rh_context *rh, rh_peer store)
{
    long generation = 0;
    long echoed = 0;
    long stored = 0;
    EXPECT_OK(rh_lookup(rh, store, "generation", &generation, sizeof generation, PATIENCE_MS, NULL));
    send_now(rh, store, TAG, &generation, sizeof generation);
    receive_now(rh, store, TAG, &echoed, sizeof echoed);
    rh_key key = key_of(rh, store, "memory");
    put_now(rh, store, key, &generation, sizeof generation);
    get_now(rh, store, key, &stored, sizeof stored);
    EXPECT(echoed == generation && stored == generation);
    return generation;
}

static void see_operations_fail(rh_context *rh, rh_peer store)
{
    rh_key key = key_of(rh, store, "memory");
    say("ready");
    await_cue(rh, "cut");
    rh_layout nothing = rh_buffer(NULL, 0);
    rh_request *requests[5];
    rh_result results[COUNT_OF(requests)];
    EXPECT_OK(rh_recv(rh, store, TAG, RH_EXACT_TAG, NULL, 0, &requests[0]));
    EXPECT_OK(rh_control_recv(rh, store, TAG, RH_EXACT_TAG, &nothing, NULL, &requests[1]));
    EXPECT_OK(rh_watch(rh, store, "never", 0, &nothing, NULL, &requests[2]));
    EXPECT_OK(rh_control_send(rh, store, TAG + 1, &nothing, NULL, &requests[3]));
    EXPECT_OK(rh_put(rh, store, key, 0, "old", 4, &requests[4]));
    say("waiting");
    rh_status status = rh_wait_all(rh, requests, COUNT_OF(requests), PATIENCE_MS, results, NULL);
    EXPECT(status == RH_PEER_LOST || status == RH_PEER_UNREACHABLE);
    for (size_t i = 0; i < COUNT_OF(results); i++)
        EXPECT_STATUS(results[i].status, status);
    say("all failed: %s", results[4].message);
    await_cue(rh, "mended");
}

static void come_and_go(const char *store, bool leaves)
{
    pid_t child = leaves ? 0 : fork();
    if (child == 0) {
        rh_context *rh = join();
        use(rh, meet(rh, store));
        if (!leaves)
            _exit(EXIT_SUCCESS);
        leave(rh);
        return;
    }
    int status = -1;
    EXPECT(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static void ask_for_figures(rh_context *rh, rh_peer store)
{
    rh_layout nothing = rh_buffer(NULL, 0);
    rh_request *answered;
    EXPECT_OK(rh_control_recv(rh, store, TAG, RH_EXACT_TAG, &nothing, NULL, &answered));
    EXPECT_OK(rh_control_send(rh, store, TAG, &nothing, NULL, NULL));
    await_status(rh, answered, RH_OK);
}

int main(int argc, char **argv)
{
    EXPECT(argc >= 3);
    bool many = !strcmp(argv[2], "many");
    for (long left = many ? argument(argc, argv, 3) : 0; left > 0; left--)
        come_and_go(argv[1], left % 10);
    rh_context *rh = join();
    rh_peer store = meet(rh, argv[1]);
    if (many)
        ask_for_figures(rh, store);
    else
        say("used generation %ld", use(rh, store));
    if (strcmp(argv[2], "again") != 0) {
        leave(rh);
        return 0;
    }
    see_operations_fail(rh, store);
    rh_peer anew = meet(rh, argv[1]);
    EXPECT(anew != store && rh_send(rh, store, TAG, NULL, 0, NULL) != RH_OK);
    say("then used generation %ld", use(rh, anew));
    EXPECT(rh_finalize(rh, PATIENCE_MS, NULL) != RH_TIMEOUT);
    return 0;
}
