/* Every other rank makes a known number of accesses to rank 0, and sends it a message that it never receives.
 * Then they enter a barrier, which rank 0 enters on the cue "barrier". On the cue "abort", rank 1 aborts with
 * awkward words, and the others survive that. The cue "stop" ends them. */
#include "rank.h"

#include <unistd.h>

enum { PUTS = 3, PUT_BYTES = 1000, GETS = 2, GET_BYTES = 500, MESSAGE_BYTES = 700 };

static uint64_t memory[PUT_BYTES / sizeof(uint64_t)];

static void access_rank_0(rh_context *rh)
{
    rh_request *request;
    rh_key key = key_of(rh, 0, "memory");
    for (int i = 0; i < PUTS; i++)
        put_now(rh, 0, key, memory, PUT_BYTES);
    for (int i = 0; i < GETS; i++)
        get_now(rh, 0, key, memory, GET_BYTES);
    EXPECT_OK(
        rh_accumulate(rh, 0, key, 0, RH_ADD, RH_UINT64, 1, &(uint64_t){1}, NULL, memory, NULL, &request));
    await_status(rh, request, RH_OK);
    EXPECT_OK(rh_get(rh, 0, key, PUT_BYTES, memory, GET_BYTES, &request));
    EXPECT(rh_wait(rh, request, PATIENCE_MS, NULL) != RH_OK);
    send_now(rh, 0, 1, memory, MESSAGE_BYTES);
    rh_flush(rh, 0, PATIENCE_MS, NULL);
}

int main(void)
{
    rh_context *rh;
    rh_error why;
    if (rh_init(&(rh_options){.flags = RH_SURVIVE_ABORT}, &rh, &why) != RH_OK)
        die("%s", why.message);
    rh_team *team;
    EXPECT_OK(rh_team_of_job(rh, &team));
    if (rh_rank(rh) == 0)
        offer(rh, "memory", memory, sizeof memory, RH_READ | RH_WRITE);
    else
        access_rank_0(rh);
    fence(rh);
    say("ready");

    rh_request *barrier = NULL;
    for (nanos start = clock_now(); !cued("stop"); be_patient(start, "stop")) {
        if (!barrier && (rh_rank(rh) != 0 || cued("barrier")))
            rh_barrier(rh, team, NULL, &barrier);
        if (rh_rank(rh) == 1 && cued("abort"))
            rh_abort(rh, 7, "a \"quote\" and a \\\nthen \033[2J\t\xff \xc3\xa9");
        rh_poll(rh, 0);
        usleep(5000);
    }
    rh_finalize(rh, PATIENCE_MS, NULL);
    return 0;
}
