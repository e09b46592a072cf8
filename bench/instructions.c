/* This passes 10,000 messages of 8 bytes between two ranks of one process, for Valgrind to count:
 *
 *   valgrind --tool=callgrind --toggle-collect=pass_messages\* bench_instructions [shm|tcp]
 *
 * One thread drives both ranks, and each message has come before it is waited for, so nothing spins. */
#include <err.h>
#include <railhead.h>
#include <stdio.h>

enum { WINDOWS = 100, WINDOW = 100, TAG = 1, TIMEOUT_MS = 60000 };

static void check(rh_status status)
{
    if (status != RH_OK)
        errx(1, "%s", rh_status_text(status));
}

static rh_context *open_rank(const char *rank, const char *link)
{
    char links[32];
    snprintf(links, sizeof links, "links=%s", link);
    const rh_options options = {
        .flags = RH_NO_ENVIRONMENT | RH_NO_LAUNCHER,
        .yaml = "{size: 2, network: {include: lo}}",
        .settings = (const char *[]){rank, links, NULL},
    };
    rh_context *rh;
    rh_error why;
    if (rh_open(&options, &rh, &why) != RH_OK)
        errx(1, "%s", why.message);
    return rh;
}

static void pass_window(rh_context *sender, rh_context *receiver)
{
    uint64_t words[WINDOW];
    rh_request *received[WINDOW];
    for (int i = 0; i < WINDOW; i++)
        check(rh_recv(receiver, 0, TAG, RH_EXACT_TAG, &words[i], sizeof *words, &received[i]));
    for (uint64_t i = 0; i < WINDOW; i++)
        check(rh_send(sender, 1, TAG, &i, sizeof i, NULL));
    check(rh_poll(sender, 0));
    for (int i = 0; i < WINDOW; i++)
        check(rh_wait(receiver, received[i], TIMEOUT_MS, NULL));
}

static __attribute__((noinline)) void pass_messages(rh_context *sender, rh_context *receiver)
{
    for (int i = 0; i < WINDOWS; i++)
        pass_window(sender, receiver);
}

int main(int argc, char **argv)
{
    const char *link = argc > 1 ? argv[1] : "shm";
    rh_context *ranks[] = {open_rank("rank=0", link), open_rank("rank=1", link)};
    rh_request *joined[2];
    for (int i = 0; i < 2; i++)
        check(rh_join(ranks[i], rh_uri(ranks[0]), &joined[i]));
    for (int i = 0; i < 2; i++)
        check(rh_wait(ranks[i], joined[i], TIMEOUT_MS, NULL));
    for (int i = 0; i < WINDOWS; i++)
        pass_window(ranks[0], ranks[1]);
    pass_messages(ranks[0], ranks[1]);
    for (int i = 0; i < 2; i++)
        check(rh_finalize(ranks[i], TIMEOUT_MS, NULL));
    return 0;
}
