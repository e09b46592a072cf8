/* outside_team OWN ALL...: a process with no job, which meets the others by the URIs in files, and sums a
 * number over a team of them all. The members are listed in the order of their files. */
#include "rank.h"

#include <stdio.h>
#include <string.h>

static rh_peer meet(rh_context *rh, const char *name)
{
    char uri[1024];
    rh_peer peer;
    await_cue(rh, name);
    FILE *file = fopen(name, "r");
    EXPECT(file && fscanf(file, "%1023s", uri) == 1 && fclose(file) == 0);
    EXPECT_OK(rh_peer_from_uri(rh, uri, &peer, NULL));
    return peer;
}

int main(int argc, char **argv)
{
    rh_context *rh = join();
    FILE *file = fopen(argv[1], "w");
    EXPECT(file && fputs(rh_uri(rh), file) >= 0 && fclose(file) == 0);
    cue(argv[1]);
    rh_peer peers[8];
    EXPECT(argc - 2 <= (int)COUNT_OF(peers));
    for (int i = 2; i < argc; i++)
        peers[i - 2] = strcmp(argv[i], argv[1]) ? meet(rh, argv[i]) : rh_rank(rh);

    rh_team *team;
    rh_request *request;
    EXPECT_OK(rh_team_create(rh, "strangers", peers, argc - 2, &team));
    int value = 1 << rh_team_rank(rh, team);
    EXPECT_OK(rh_allreduce(rh, team, &value, &value, 1, RH_INT32, RH_SUM, NULL, &request));
    await_status(rh, request, RH_OK);
    say("the sum is %d", value);
    leave(rh);
    return 0;
}
