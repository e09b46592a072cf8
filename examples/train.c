/* Trains a classifier by data-parallel logistic regression, and goes on when ranks die or come back.
 *
 * Link it with -lm. Run it with:
 *   export RAILHEAD_KEY=$(railhead keygen); railhead run -n 4 --keep-going ./train
 * Kill any rank, and start a replacement with the command that the survivors print. */
#include <err.h>
#include <math.h>
#include <railhead.h>
#include <stdio.h>
#include <stdlib.h>

enum { FEATURES = 32, BATCH = 4096, STEPS = 3000 };

static rh_context *rh;
static rh_request *request;
static rh_result result;
static struct {
    float weights[FEATURES], step;
} model;

/* Waits for the operation that a call has started. Returns false if the team has lost a member. */
static int done(rh_status status)
{
    if (status == RH_OK)
        status = rh_wait(rh, request, RH_FOREVER, &result);
    if (status != RH_OK && status != RH_REVOKED)
        errx(1, "%s: %s", rh_status_text(status), result.message);
    return status == RH_OK;
}

/* Adds one sample's gradient, and after that whether it was classified rightly. */
static void learn(unsigned seed, float sums[FEATURES + 1])
{
    float x[FEATURES], truth = 0, score = 0;
    for (int i = 0; i < FEATURES; i++) {
        x[i] = (float)(rand_r(&seed) % 2001 - 1000) / 1000;
        truth += x[i] * (float)(i % 5 - 2);
        score += x[i] * model.weights[i];
    }
    for (int i = 0; i < FEATURES; i++)
        sums[i] += x[i] * (1 / (1 + expf(-score)) - (float)(truth > 0));
    sums[FEATURES] += (float)((score > 0) == (truth > 0));
}

/* The allreduce is uniform, so either all survivors take the step or none does. */
static int take_step(rh_team *team)
{
    float sums[FEATURES + 1] = {0};
    for (int sample = rh_team_rank(rh, team), size = rh_team_size(rh, team); sample < BATCH; sample += size)
        learn((unsigned)model.step * BATCH + (unsigned)sample, sums);
    rh_op uniform = {.flags = RH_UNIFORM};
    if (!done(rh_allreduce(rh, team, sums, sums, FEATURES + 1, RH_FLOAT32, RH_SUM, &uniform, &request)))
        return 0;
    for (int i = 0; i < FEATURES; i++)
        model.weights[i] -= sums[i] / BATCH;
    if ((int)++model.step % 500 == 0)
        printf("step %.0f on %d ranks: %.2f%% right\n", model.step, rh_team_size(rh, team),
               sums[FEATURES] * 100 / BATCH);
    return 1;
}

int main(int argc, char **argv)
{
    rh_error why;
    rh_team *team, *next;
    setlinebuf(stdout);
    if (rh_init(&(rh_options){.flags = argc > 1 ? RH_NO_JOB : 0}, &rh, &why) != RH_OK)
        errx(1, "%s", why.message);
    if (argc > 1 ? !done(rh_peer_add(rh, argv[1], NULL, &request)) ||
                       !done(rh_team_join(rh, result.peer, "job", &team, NULL, &request))
                 : rh_team_of_job(rh, &team) != RH_OK)
        errx(1, "there is no team to join");
    for (;; rh_team_destroy(rh, team), team = next) {
        next = NULL; /* Rank 0 is the oldest member, so it has the model. */
        int well = done(rh_broadcast(rh, team, &model, sizeof model, RH_UINT8, 0,
                                     &(rh_op){.flags = RH_UNIFORM}, &request));
        while (well && !next && model.step < STEPS)
            well = take_step(team) && done(rh_team_admit(rh, team, &next, NULL, &request));
        if (well && !next)
            break;
        if (!well && done(rh_team_shrink(rh, team, &next, NULL, &request)) && rh_team_rank(rh, next) == 0)
            printf("step %.0f: a rank is lost; replace it with: %s '%s'\n", model.step, argv[0], rh_uri(rh));
    }
    return rh_finalize(rh, 10000, NULL) == RH_TIMEOUT;
}
