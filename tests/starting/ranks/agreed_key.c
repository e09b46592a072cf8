/* agreed_key FOLDER: greets a rank, and writes the key that the job has agreed on to FOLDER/RANK.key. No call
 * gives that key, so the program is linked with --wrap=bootstrap_meet. */
#include "rank.h"

#include "oob/bootstrap/bootstrap.h"

#include <limits.h>
#include <stdio.h>

__typeof__(bootstrap_meet) real_meet __asm__("__real_bootstrap_meet");
__typeof__(bootstrap_meet) watched_meet __asm__("__wrap_bootstrap_meet");

static const char *folder;

rh_status watched_meet(const struct bootstrap_env *surroundings, struct job_info *plan, const char *uri,
                       rh_error *why)
{
    rh_status status = real_meet(surroundings, plan, uri, why);
    if (status != RH_OK)
        return status;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%d.key", folder, plan->rank);
    FILE *file = fopen(path, "we");
    EXPECT(file && plan->key && fprintf(file, "%s\n", plan->key) > 0 && fclose(file) == 0);
    return RH_OK;
}

int main(int argc, char **argv)
{
    EXPECT(argc == 2);
    folder = argv[1];
    rh_context *rh = join();
    greet(rh, rh_size(rh) - 1 - rh_rank(rh));
    fence(rh);
    leave(rh);
    return 0;
}
