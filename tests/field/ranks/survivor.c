/* survivor LENGTH [SEED KILLS]: runs allreduces of LENGTH integers until a cue, and goes on without members
 * that are lost. It prints each team that it gets, and in the end a hash of the outcomes that all survivors
 * share.
 *
 * With a seed, a timer kills one rank after another, each at a random moment, and the run ends after KILLS.
 */
#include "rank.h"

#include "base/hash.h"

#include <signal.h>
#include <stdlib.h>
#include <time.h>

static rh_context *rh;
static rh_team *team;
static uint64_t completed;
static uint64_t agreed; /* the last collective that every survivor is known to have completed */
static uint64_t history;
static uint64_t member_sum;

static rh_result finish(rh_status status, rh_request *const *request)
{
    rh_result result;
    EXPECT_OK(status);
    if (rh_wait(rh, *request, PATIENCE_MS, &result) == RH_TIMEOUT)
        die("%s", result.message);
    if (result.status == RH_EXPELLED) {
        say("out: %s", result.message);
        exit(0);
    }
    return result;
}

static void take_team(rh_team *next)
{
    if (team)
        EXPECT_OK(rh_team_destroy(rh, team));
    team = next;
    member_sum = 0;
    for (int rank = 0; rank < rh_team_size(rh, team); rank++)
        member_sum += hash_add((uint64_t)rh_team_peer(rh, team, rank), 0);
    history = hash_add(hash_add(history, member_sum), completed);
}

static void shrink(const rh_result *failure)
{
    if (failure->status != RH_REVOKED)
        die("%s", failure->message);
    rh_team *next;
    rh_request *request;
    rh_result result = finish(rh_team_shrink(rh, team, &next, NULL, &request), &request);
    if (result.status != RH_OK)
        die("%s", result.message);
    EXPECT(result.tag == completed || (result.tag == completed - 1 && result.tag >= agreed));
    size_t lost;
    EXPECT_OK(rh_team_lost(rh, team, NULL, 0, &lost));
    EXPECT((int)lost == rh_team_size(rh, team) - rh_team_size(rh, next));
    agreed = completed = result.tag;
    take_team(next);
    say("team of %d after collective %llu, history %llx", rh_team_size(rh, team),
        (unsigned long long)completed, (unsigned long long)history);
}

/* Returns whether all wish to stop, which element 0 counts. */
static bool step(uint64_t *data, size_t length, bool uniform, bool wishes_to_stop)
{
    uint64_t own = hash_add((uint64_t)rh_rank(rh), 0);
    data[0] = wishes_to_stop;
    for (size_t i = 1; i < length; i++)
        data[i] = own * (i + completed);
    rh_request *request;
    rh_op op = {.flags = uniform ? RH_UNIFORM : 0};
    rh_result result =
        finish(rh_allreduce(rh, team, data, data, length, RH_UINT64, RH_SUM, &op, &request), &request);
    for (size_t i = 1; i < length && (uniform || result.status == RH_OK); i++)
        EXPECT(data[i] == (result.status == RH_OK ? member_sum : own) * (i + completed));
    if (result.status != RH_OK) {
        shrink(&result);
        return false;
    }
    EXPECT(result.tag == ++completed);
    agreed = uniform ? completed : agreed;
    return uniform && data[0] == (uint64_t)rh_team_size(rh, team);
}

static void die_within(uint64_t random)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec when = {.it_value.tv_nsec = 1 + (long)(random % (1000000U << random / 7 % 4))};
    EXPECT(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 && timer_settime(timer, 0, &when, NULL) == 0);
}

/* The victims are the ranks from a random one on. Two are armed at a time, so that some die during a
 * recovery. */
static void arm_if_due(uint64_t seed, int kills)
{
    static bool armed;
    int size = rh_size(rh);
    int turn = (rh_rank(rh) + (int)(hash_add(seed, 0) % (unsigned)size)) % size;
    if (armed || turn >= kills || turn > size - rh_team_size(rh, team) + 1 || completed < 2)
        return;
    armed = true;
    die_within(hash_add(seed, (uint64_t)turn + 1));
}

int main(int argc, char **argv)
{
    size_t length = (size_t)argument(argc, argv, 1);
    int kills = argc > 2 ? (int)argument(argc, argv, 3) : 0;
    uint64_t *data = calloc(length, sizeof *data);
    rh_team *whole;
    rh = join();
    EXPECT(data);
    EXPECT_OK(rh_team_of_job(rh, &whole));
    take_team(whole);
    for (bool stops = false; !stops;) {
        if (kills)
            arm_if_due((uint64_t)argument(argc, argv, 2), kills);
        bool wishes_to_stop = kills ? rh_team_size(rh, team) == rh_size(rh) - kills : cued("stop");
        stops = step(data, completed % 3 ? length : 2, completed % 4 < 2, wishes_to_stop);
        if (completed == 3 && !kills)
            say("running");
    }
    rh_counters counters = counters_of(rh, RH_ALL_PEERS);
    say("%llu rails failed", (unsigned long long)counters.rails_failed);
    say("finished with %d after %llu, history %llx", rh_team_size(rh, team), (unsigned long long)completed,
        (unsigned long long)history);
    rh_finalize(rh, PATIENCE_MS, NULL);
    free(data);
    return 0;
}
