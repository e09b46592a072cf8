/* This server computes without pause, while clients read its tensor with gets. It never waits or polls,
 * because the library's own threads admit clients and serve them. Each step's tensor is a separate region, so
 * a client either reads one whole step or is refused.
 *
 * Run it with RAILHEAD_KEY set. It prints its URI for tensor_client, and runs until SIGINT or SIGTERM. */
#include "tensor.h"

#include <err.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

enum { STEPS_KEPT = 8, PASSES = 20, TIMEOUT_MS = 30000 };

static float tensors[STEPS_KEPT][ELEMENTS];
static rh_region *regions[STEPS_KEPT];
static atomic_bool stopping;

static void check(rh_status status)
{
    if (status != RH_OK)
        errx(1, "%s", rh_status_text(status));
}

static void stop(int signal_number)
{
    (void)signal_number;
    stopping = 1;
}

/* The computation makes several passes, so a client must not read an unfinished tensor. */
static void train(float *tensor, uint32_t step)
{
    for (uint32_t passes_left = PASSES; passes_left-- > 0;)
        for (uint32_t i = 0; i < ELEMENTS; i++)
            tensor[i] = weight(step + passes_left, i);
}

int main(void)
{
    rh_context *rh;
    rh_error why;
    signal(SIGINT, stop);
    signal(SIGTERM, stop);
    if (rh_init(&(rh_options){.flags = RH_NO_JOB | RH_NEED_JOB_KEY}, &rh, &why) != RH_OK)
        errx(1, "%s", why.message);
    printf("%s\n", rh_uri(rh));
    fflush(stdout);

    for (uint32_t step = 0; !stopping; step++) {
        size_t slot = step % STEPS_KEPT;
        if (regions[slot])
            check(rh_region_destroy(rh, regions[slot])); /* This never waits for a client. */
        train(tensors[slot], step);
        check(rh_region_create(rh, tensors[slot], sizeof tensors[slot], RH_READ, &regions[slot]));
        const struct snapshot snapshot = {rh_region_key(regions[slot]), step};
        check(rh_publish(rh, SNAPSHOT, &snapshot, sizeof snapshot));
    }

    if (rh_finalize(rh, TIMEOUT_MS, &why) != RH_OK)
        errx(1, "%s", why.message);
    return 0;
}
