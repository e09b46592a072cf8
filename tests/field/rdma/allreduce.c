/* allreduce LARGEST: sums vectors of up to so many words until the cue "stop", and compares every word. Rank
 * 0 says how long each round took in which a rail failed. */
#include "../ranks/rank.h"

#include <inttypes.h>
#include <stdlib.h>

static uint64_t word_of(uint64_t round, size_t index)
{
    return (round << 32 | index) * 0x9e3779b97f4a7c15;
}

/* The first word counts the ranks that have seen the cue. Returns whether any has. */
static bool run_round(rh_context *rh, rh_team *team, uint64_t round, uint64_t *words, size_t count)
{
    uint64_t size = (uint64_t)rh_size(rh);
    words[0] = cued("stop");
    for (size_t i = 1; i < count; i++)
        words[i] = word_of(round, i) * (uint64_t)(rh_rank(rh) + 1);
    rh_request *request;
    EXPECT_OK(rh_allreduce(rh, team, words, words, count, RH_UINT64, RH_SUM, NULL, &request));
    await_status(rh, request, RH_OK);
    for (size_t i = 1; i < count; i++)
        EXPECT(words[i] == word_of(round, i) * (size * (size + 1) / 2));
    return words[0];
}

int main(int argc, char **argv)
{
    size_t largest = (size_t)argument(argc, argv, 1);
    const size_t counts[] = {2, 100, largest / 16, largest};
    uint64_t *words = patterned(largest * sizeof *words, 0);
    rh_context *rh = join();
    rh_team *team;
    EXPECT_OK(rh_team_of_job(rh, &team));
    uint64_t round = 0;
    uint64_t failures = 0;
    for (bool stops = false; !stops; round++) {
        nanos start = clock_now();
        stops = run_round(rh, team, round, words, counts[round % COUNT_OF(counts)]);
        uint64_t failed = counters_of(rh, RH_ALL_PEERS).rails_failed;
        if (rh_rank(rh) == 0 && failed > failures)
            say("a round with a failure took %" PRId64 " ms", (clock_now() - start) / MILLISECOND);
        failures = failed;
    }
    if (rh_rank(rh) == 0)
        say("{\"rounds\": %" PRIu64 ", \"failures\": %" PRIu64 "}", round, failures);
    fence(rh);
    leave(rh);
    free(words);
    return 0;
}
