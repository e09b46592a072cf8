/* Two ranks exchange messages under a 1 kHz timer without SA_RESTART and with the default SIGPIPE, calling
 * system() meanwhile. Each leaves a forked child behind, which stays until the cue "release". */
#include "rank.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

enum { LENGTH = 512 * 1024, ROUNDS = 40, TICKS = 300, SHORT_WAIT_MS = 50 };

static volatile sig_atomic_t ticks;

static void tick(int number)
{
    (void)number;
    ticks++;
}

static void start_timer(void)
{
    signal(SIGPIPE, SIG_DFL);
    EXPECT(sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, NULL) == 0);
    EXPECT(setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL) == 0);
}

static void leave_child_behind(void)
{
    pid_t child = fork();
    EXPECT(child >= 0);
    if (child > 0)
        return;
    say("child %d", (int)getpid());
    await_cue(NULL, "release");
    _exit(EXIT_SUCCESS);
}

static void exchange(rh_context *rh, uint64_t round, void *out, void *in)
{
    rh_peer other = 1 - rh_rank(rh);
    rh_request *request;
    pattern_fill(out, LENGTH, round);
    EXPECT_OK(rh_send(rh, other, 0, out, LENGTH, &request));
    if (round == ROUNDS / 2)
        leave_child_behind();
    if (round % 10 == 0) /* NOLINTNEXTLINE(cert-env33-c): the call is what is tested */
        EXPECT(system("! ls -l /proc/self/fd | grep socket:") == 0);
    receive_now(rh, other, 0, in, LENGTH);
    await_status(rh, request, RH_OK);
    EXPECT(pattern_matches(in, LENGTH, round));
}

/* A signal must neither cut a wait short nor start it afresh. */
static void wait_in_vain(rh_context *rh)
{
    nanos start = clock_now();
    EXPECT_STATUS(rh_probe(rh, RH_ANY_PEER, 1, RH_EXACT_TAG, SHORT_WAIT_MS, NULL, NULL), RH_TIMEOUT);
    EXPECT(clock_now() - start >= SHORT_WAIT_MS * MILLISECOND);
}

int main(void)
{
    start_timer();
    rh_context *rh = join();
    void *out = patterned(LENGTH, 0);
    void *in = patterned(LENGTH, 0);
    for (uint64_t round = 1; round <= ROUNDS; round++)
        exchange(rh, round, out, in);
    for (nanos start = clock_now(); ticks < TICKS; be_patient(start, "the timer"))
        wait_in_vain(rh);
    wait_in_vain(rh);
    fence(rh);
    leave(rh);
    free(in);
    free(out);

    struct sigaction action;
    EXPECT(sigaction(SIGPIPE, NULL, &action) == 0 && action.sa_handler == SIG_DFL);
    return 0;
}
